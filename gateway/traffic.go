package gateway

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

// LatencyBounds are the upper bounds, inclusive, by which requests are counted.
var LatencyBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Traffic is what a gateway has served since it started.
type Traffic struct {
	Connections int
	// FailedLogins counts connections, by TLS or by SASL, and Denials the operations that ACLs have refused.
	FailedLogins, Denials uint64
	// ThrottledSeconds is how long clients have been told to wait, all together, for each kind of quota.
	ThrottledSeconds map[access.Flow]float64
	// Requests has every API that is served, and Topics every topic that exists.
	Requests map[kmsg.Key]Latencies
	Topics   map[string]TopicTraffic
}

// Latencies says how long an API's requests took, from their first bytes until their replies were made.
type Latencies struct {
	// Counts is in step with LatencyBounds, and its last is for those past them all.
	Counts  [len(LatencyBounds) + 1]uint64
	Seconds float64
}

// TopicTraffic counts what clients wrote to a topic and read from it, as it was stored: compressed, and with its headers.
type TopicTraffic struct{ ProducedRecords, ProducedBytes, RefusedBatches, FetchedBytes uint64 }

// Traffic reads the counters.
func (g *Gateway) Traffic() Traffic {
	traffic := Traffic{Connections: g.door.Count(), Requests: map[kmsg.Key]Latencies{}, Topics: map[string]TopicTraffic{}}
	traffic.FailedLogins, traffic.Denials = g.refusals.failedLogins.Load(), g.refusals.denials.Load()
	traffic.ThrottledSeconds = map[access.Flow]float64{}
	for flow := range g.refusals.throttled {
		traffic.ThrottledSeconds[access.Flow(flow)] = float64(g.refusals.throttled[flow].Load()) / 1e3
	}
	for _, served := range g.apis {
		counter := &g.latencies[served.key]
		read := Latencies{Seconds: float64(counter.microseconds.Load()) / 1e6}
		for i := range read.Counts {
			read.Counts[i] = counter.counts[i].Load()
		}
		traffic.Requests[served.key] = read
	}
	for _, topic := range g.topicCounters.refresh(g.options.Catalog.Current()).byID {
		traffic.Topics[topic.name] = TopicTraffic{
			ProducedRecords: topic.producedRecords.Load(), ProducedBytes: topic.producedBytes.Load(),
			RefusedBatches: topic.refusedBatches.Load(), FetchedBytes: topic.fetchedBytes.Load(),
		}
	}
	return traffic
}

type refusalCounters struct {
	failedLogins, denials atomic.Uint64
	// throttled is in milliseconds, by flow.
	throttled [len(access.Rates{})]atomic.Int64
}

type latencyCounter struct {
	counts [len(LatencyBounds) + 1]atomic.Uint64
	// Nanoseconds would overflow within weeks, under some thousands of long polls.
	microseconds atomic.Int64
}

func (c *latencyCounter) observe(took time.Duration) {
	bucket, _ := slices.BinarySearch(LatencyBounds[:], took)
	c.counts[bucket].Add(1)
	c.microseconds.Add(took.Round(time.Microsecond).Microseconds())
}

type topicCounter struct {
	name                                                         string
	producedRecords, producedBytes, refusedBatches, fetchedBytes atomic.Uint64
}

func (c *topicCounter) countProduced(records int32, size int, err error) {
	if err != nil {
		c.refusedBatches.Add(1)
		return
	}
	c.producedRecords.Add(uint64(records))
	c.producedBytes.Add(uint64(size))
}

// topicCounters has a counter for each topic of some catalog. It is replaced whole, so
// that counting takes no lock.
type topicCounters struct {
	mu      sync.Mutex
	current atomic.Pointer[topicCounterSet]
}

type topicCounterSet struct {
	version catalog.Version
	byID    map[catalog.TopicID]*topicCounter
}

// of returns a topic's counter. The topic is in view, unless it was deleted before that.
func (t *topicCounters) of(view *catalog.Catalog, id catalog.TopicID) *topicCounter {
	if set := t.current.Load(); set != nil {
		if counter := set.byID[id]; counter != nil {
			return counter
		}
	}
	if counter := t.refresh(view).byID[id]; counter != nil {
		return counter
	}
	return new(topicCounter) // Nobody reads that of a deleted topic.
}

func (t *topicCounters) refresh(view *catalog.Catalog) *topicCounterSet {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.current.Load()
	if old == nil {
		old = new(topicCounterSet)
	} else if old.version >= view.Version {
		return old
	}
	set := &topicCounterSet{version: view.Version, byID: make(map[catalog.TopicID]*topicCounter, len(old.byID))}
	for topic := range view.UnorderedTopics() {
		if set.byID[topic.ID] = old.byID[topic.ID]; set.byID[topic.ID] == nil {
			set.byID[topic.ID] = &topicCounter{name: topic.Name}
		}
	}
	t.current.Store(set)
	return set
}
