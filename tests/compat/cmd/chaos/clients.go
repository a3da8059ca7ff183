package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/checker"
	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const (
	plainTopic     = "plain"
	compactedTopic = "compacted"
	// ledgerTopic is written in transactions, and copied by the pipelines.
	ledgerTopic = "ledger"
	partitions  = 3

	// tick sets every client's pace. A run of more than mostTicks is slowed in
	// proportion, which bounds its history and its files.
	tick      = 150 * time.Millisecond
	mostTicks = 12_000
)

// A protocol is one of the two ways to be in a group.
type protocol struct {
	name    string
	options []kgo.Opt
}

var protocols = []protocol{{"classic", nil}, {"consumer", []kgo.Opt{kgo.ServerSideBalancer()}}}

func (p protocol) pipeline() checker.Pipeline {
	return checker.Pipeline{Group: "pipeline-" + p.name, From: ledgerTopic, To: "copies-" + p.name}
}

func (p protocol) commitsKind() string { return "offset commits by members, " + p.name + " protocol" }
func (p protocol) copiesKind() string  { return "records through a pipeline, " + p.name + " protocol" }

func (p protocol) join(group, topic string) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(3 * time.Second), kgo.RebalanceTimeout(5 * time.Second), kgo.HeartbeatInterval(500 * time.Millisecond),
	}, p.options...)
}

func topics() map[string]checker.Topic {
	all := map[string]checker.Topic{plainTopic: {}, compactedTopic: {Compacted: true}, ledgerTopic: {}}
	for _, p := range protocols {
		all[p.pipeline().To] = checker.Topic{}
	}
	return all
}

func topicNames() []string { return slices.Sorted(maps.Keys(topics())) }

func allPartitions() (all []checker.Partition) {
	for _, topic := range topicNames() {
		for index := range int32(partitions) {
			all = append(all, checker.Partition{Topic: topic, Index: index})
		}
	}
	return all
}

// createTopics gives them segments so small that faults meet rolls and compactions.
func createTopics(ctx context.Context, c *cluster.Cluster) error {
	for _, name := range topicNames() {
		configs := map[string]string{"internal.segment.bytes": "65536"}
		if topics()[name].Compacted {
			configs = map[string]string{
				"internal.segment.bytes": "4096", "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "3000",
			}
		}
		if err := c.CreateTopic(ctx, name, partitions, configs); err != nil {
			return err
		}
	}
	// A lookup creates an internal topic.
	_, groupErr := c.Coordinator(ctx, "any")
	_, transactionErr := c.TransactionCoordinator(ctx, "any")
	if err := errors.Join(groupErr, transactionErr); err != nil {
		return err
	}
	// A broker that went down before it had made a folder could not tell that from damage.
	return cluster.Await(ctx, func() error {
		for _, b := range c.Brokers {
			for _, topic := range append(topicNames(), "__consumer_offsets", "__transaction_state") {
				for index := range int32(partitions) {
					if !b.HasFolder(topic, index) {
						return fmt.Errorf("%s has no folder for %s/%d", b, topic, index)
					}
				}
			}
		}
		return nil
	})
}

// clients is what all the clients of a trial share.
type clients struct {
	cluster *cluster.Cluster
	history *checker.History
	tally   *tally
	tick    time.Duration
	began   time.Time
	// fail ends the trial.
	fail   func(error)
	serial atomic.Int64

	mu sync.Mutex
	// groups holds every group that has tried to commit.
	groups map[string]bool
}

func newClients(c *cluster.Cluster, tally *tally, duration time.Duration, fail func(error)) *clients {
	history := &checker.History{Topics: topics()}
	for _, p := range protocols {
		history.Pipelines = append(history.Pipelines, p.pipeline())
	}
	return &clients{
		cluster: c, history: history, tally: tally, tick: max(tick, duration/mostTicks),
		began: time.Now(), fail: fail, groups: map[string]bool{},
	}
}

// unique returns a name that nothing else in the trial has.
func (c *clients) unique(prefix string) string { return fmt.Sprintf("%s-%d", prefix, c.serial.Add(1)) }

// impatience makes a client give up on a request within a fault, and send it again.
func impatience(more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(time.Second), kgo.FetchMaxWait(time.Second),
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }),
		kgo.AlwaysRetryEOF(), // A broker killed during a first request would pass for one that wants SASL.
	}, more...)
}

// connect returns a client that lasts no longer than ctx.
func (c *clients) connect(ctx context.Context, options ...kgo.Opt) *kgo.Client {
	client, err := load.NewProducer(c.cluster, append(impatience(options...), kgo.WithContext(ctx))...)
	if err != nil {
		panic(err) // It only checks the options.
	}
	return client
}

// A shift is the clients that write during one round.
type shift struct {
	// over is closed when they should finish what they have begun, and return.
	over    chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup
}

func (c *clients) startWriters(ctx context.Context) *shift {
	s := &shift{over: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.working.Go(func() { c.produce(s, c.plainWrites) })
	s.working.Go(func() { c.produce(s, c.keyedWrites) })
	s.working.Go(func() { c.bookmark(s) })
	for i := range 2 {
		s.keep(func() { c.transact(s, fmt.Sprint("transactor-", i)) })
	}
	for _, p := range protocols {
		s.keep(func() { c.visit(s, p) })
		for i := range 2 {
			s.keep(func() { c.copy(s, p, fmt.Sprint("copier-", p.name, "-", i)) })
		}
	}
	return s
}

// keep starts a client again whenever it returns, as its supervisor would.
func (s *shift) keep(client func()) {
	s.working.Go(func() {
		for s.rest(tick) {
			client()
		}
	})
}

// rest waits about so long, and reports whether there is more to do.
func (s *shift) rest(about time.Duration) bool {
	select {
	case <-time.After(about/2 + rand.N(about)):
		return true
	case <-s.over:
	case <-s.ctx.Done():
	}
	return false
}

// finish lets the clients have their last answers.
func (s *shift) finish() error {
	close(s.over)
	deadline := time.AfterFunc(patience, s.cancel)
	s.working.Wait()
	if !deadline.Stop() {
		return fmt.Errorf("a client still had no answer after %s", patience)
	}
	return nil
}

func (s *shift) abandon() {
	s.cancel()
	s.working.Wait()
}
