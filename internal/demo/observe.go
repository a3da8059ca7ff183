package demo

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/internal/why"
	"github.com/troupe/troupe/partitions/batch"
)

func (s *stage) survey(query inspect.Query) *inspect.Cluster {
	query.Patience = patience
	cluster, err := inspect.Survey(s.ctx, s.cluster.BusAddr(), query)
	s.check("survey the cluster", err)
	return cluster
}

// decision waits for one of a kind, about the demo's topic, whose text has these words. It returns the latest.
func (s *stage) decision(kind, words string) (latest bus.Event) {
	s.await(fmt.Sprintf("a broker makes a decision of kind %q", kind), func() bool {
		for _, broker := range s.survey(inspect.Query{Latest: true}).Brokers {
			for _, e := range broker.Latest {
				if e.About["topic"] == orders && e.Kind == kind && strings.Contains(e.Detail+e.Cause, words) && e.Time.After(latest.Time) {
					latest = e
				}
			}
		}
		return !latest.Time.IsZero()
	})
	return latest
}

func (s *stage) partition(topic string) (found *inspect.Partition) {
	name := inspect.PartitionName{Topic: topic}
	s.await(topic+" exists", func() bool {
		found = s.survey(inspect.Query{Partitions: []inspect.PartitionName{name}}).Partition(name)
		return found != nil
	})
	return found
}

func inSync(p *inspect.Partition) (brokers []int32) {
	for _, id := range p.Catalog.ISR {
		brokers = append(brokers, int32(id))
	}
	slices.Sort(brokers)
	return brokers
}

// awaitISR waits until each of these brokers tells clients that they are the in-sync replicas.
func (s *stage) awaitISR(topic string, isr ...int32) { s.awaitWord(isr, topic, isr) }

func (s *stage) awaitWord(tellers []int32, topic string, isr []int32) {
	isr = slices.Sorted(slices.Values(isr))
	asker := s.client("admin")
	defer asker.crash()
	for _, broker := range tellers {
		s.await(fmt.Sprintf("%s is in sync on %s", topic, some("broker", isr)), func() bool {
			request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
			response, err := request.RequestWith(s.ctx, asker.SeedBrokers()[broker-1])
			return err == nil && len(response.Topics[0].Partitions) > 0 &&
				slices.Equal(slices.Sorted(slices.Values(response.Topics[0].Partitions[0].ISR)), isr)
		})
	}
}

// stored reads a replica from its files, so it works for a broker that is down too.
func (s *stage) stored(broker int32, topic string) (all values) {
	dataDir := os.DirFS(s.cluster.DataDir())
	segments, err := fs.Glob(dataDir, fmt.Sprintf("broker-%d/partitions/%s-0.*/*.log", broker, topic))
	s.check("find a replica's files", err)
	for _, segment := range segments {
		rest, _ := fs.ReadFile(dataDir, segment) // A truncation may have removed it since.
		for {
			var next batch.Batch
			if next, rest, err = batch.Next(rest); err != nil {
				break // The rest is yet to be written.
			}
			records, err := next.Records()
			s.check("read a replica's records", err)
			for _, record := range records {
				all = append(all, string(record.Value))
			}
		}
	}
	return all
}

func (s *stage) awaitStored(value string, brokers ...int32) {
	for _, broker := range brokers {
		s.await(fmt.Sprintf("broker %d has stored %s", broker, value), func() bool { return slices.Contains(s.stored(broker, orders), value) })
	}
}

// showLogs tells what each replica's files hold.
func (s *stage) showLogs() {
	var logs []string
	for _, replica := range s.partition(orders).Replicas {
		logs = append(logs, fmt.Sprintf("%v has [%v]", replica.Broker, s.stored(int32(replica.Broker), orders)))
	}
	s.say("on disk", "%s", strings.Join(logs, ", "))
}

// tap gathers the cluster's trace.
type tap struct {
	mu     sync.Mutex
	events []bus.Event
}

// trace returns once every broker is being traced, which its traffic with its peers shows.
func (s *stage) trace() *tap {
	observer, err := bus.Observe(s.ctx, s.cluster.BusAddr(), false)
	s.check("trace the cluster", err)
	var (
		t         tap
		gathering sync.WaitGroup
	)
	gathering.Go(func() {
		for events, err := observer.Next(); err == nil; events, err = observer.Next() {
			t.mu.Lock()
			t.events = append(t.events, events...)
			t.mu.Unlock()
		}
	})
	s.atEnd(func() {
		observer.Close()
		gathering.Wait()
	})
	for _, broker := range observer.Brokers() {
		s.traced(&t, fmt.Sprint("anything from ", broker), func(e bus.Event) bool { return e.Broker == broker })
	}
	return &t
}

func (t *tap) find(wanted func(bus.Event) bool) []bus.Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.events), func(e bus.Event) bool { return !wanted(e) })
}

// traced waits for an event, and returns the first such.
func (s *stage) traced(t *tap, what string, wanted func(bus.Event) bool) bus.Event {
	s.await("the trace shows "+what, func() bool { return len(t.find(wanted)) > 0 })
	return t.find(wanted)[0]
}

// awaitCommitted waits until the leader knows that an offset is committed, which a new one may not at first.
func (s *stage) awaitCommitted(offset int64) {
	s.await(fmt.Sprintf("offset %d is committed", offset), func() bool { return int64(s.partition(orders).HighWatermark) > offset })
}

// why tells what `troupe why` says on one matter: the first sentence that has each of these words.
// It waits for them all, since some trouble is named only once it has lasted.
func (s *stage) why(ask func() (why.Answer, error), words ...string) {
	var sentences []string
	s.await(fmt.Sprintf("troupe why says %q", words), func() bool {
		answer, err := ask()
		s.check("ask why", err)
		all := slices.Concat(answer.Findings, answer.History)
		sentences = nil
		for _, word := range words {
			if at := slices.IndexFunc(all, func(sentence string) bool { return strings.Contains(sentence, word) }); at >= 0 {
				sentences = append(sentences, all[at])
			}
		}
		return len(sentences) == len(words)
	})
	s.say("troupe why", "%s", strings.Join(sentences, " "))
}

func (s *stage) whyPartition(words ...string) {
	s.why(func() (why.Answer, error) { return why.Partition(s.ctx, s.cluster.BusAddr(), orders, 0) }, words...)
}

func (s *stage) whyGroup(group string, words ...string) {
	s.why(func() (why.Answer, error) { return why.Group(s.ctx, s.cluster.BusAddr(), group) }, words...)
}
