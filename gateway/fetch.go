package gateway

// Fetch, versions 4 to 18. From version 13 topics are named by id.
//
// Unlike Kafka:
//   - Sessions are declined, with session id 0, so every fetch is a full one.
//   - Every fetch is a consumer's, whatever its replica id, and only a leader serves it.
//   - A long poll lasts a minute at most, and one over many partitions ends early if
//     such polls hold too much memory.

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/internal/admission"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
	"github.com/troupe/troupe/partitions/replica"
)

const (
	firstFetchByID      = 13
	firstFetchWithHints = 16
	// maxFetchBytes keeps a reply's length within an int32, whatever fetch.max.bytes is.
	maxFetchBytes = 1 << 30
	// polledPartitionCost is about what a long poll holds for each topic and partition.
	polledPartitionCost = 512
	// maxPoll bounds a long poll. A client that sent another request before it hung up
	// is not seen to have gone until the poll has been answered.
	maxPoll = time.Minute
	// maxRest is the most of an evicted poll's wait that its connection sits out.
	maxRest = 5 * time.Second
)

var (
	fetchStorageError = substitute{kerr.KafkaStorageError, 6, kerr.NotLeaderForPartition}

	// Java's consumer takes REQUEST_TIMED_OUT in a fetch for a fatal error.
	errFetchUnanswered = refusal.New(kerr.NotLeaderForPartition, "the partition's leader did not answer in time")
)

// fetch is a Fetch request in flight. It asks all its partitions at once. If they
// hold too little it waits, and asks again only those whose watch wakes it.
type fetch struct {
	connection *connection
	request    *request
	bell       *bell
	held       admission.Item
	minBytes   int
	maxBytes   int
	// waitUntil ends the long poll; by giveUpAt every replica should have answered.
	waitUntil, giveUpAt time.Time

	mu     sync.Mutex
	result fetchResponse
	// awaited counts the answers on their way, and unheard the partitions that
	// have yet to give their first.
	awaited, unheard int
	woken            []*fetchPartition
	bytes            int
	// urgent is set by an answer that the client should hear without delay.
	urgent bool
	// evicted ends the long poll.
	evicted bool
	// sealed means that result belongs to the actor again.
	sealed bool
}

// bell is all that a watch knows of its fetch. A quiet partition may keep the watch
// for long after the reply, and must not keep the fetch.
type bell struct{ fetch atomic.Pointer[fetch] }

func (b *bell) over() bool { return b.fetch.Load() == nil }

func (b *bell) ring(topic, partition int) {
	if f := b.fetch.Load(); f != nil {
		f.wake(&f.result.topics[topic].partitions[partition])
	}
}

// fetchPartition is one partition of a fetch, and the latest answer for it.
type fetchPartition struct {
	index int32
	// query is copied for each time that it is asked.
	query   replica.Fetch
	heard   bool
	fetched replica.Fetched
	err     error

	// These are set when the reply is made.
	code   int16
	leader *catalog.Partition
}

func startFetch(c *connection, r *request, message *kmsg.FetchRequest) task {
	now, wait := time.Now(), min(millis(message.MaxWaitMillis), maxPoll)
	f := &fetch{
		connection: c, request: r, bell: new(bell),
		maxBytes:  min(max(int(message.MaxBytes), 0), c.gateway.options.Settings.FetchMaxBytes, maxFetchBytes),
		waitUntil: now.Add(wait),
		giveUpAt:  now.Add(max(wait, replicaPatience)),
		result:    fetchResponse{version: r.version, readCommitted: replica.Isolation(message.IsolationLevel) == replica.ReadCommitted},
	}
	f.minBytes = min(int(message.MinBytes), f.maxBytes)
	f.bell.fetch.Store(f)
	f.held.Evict = f.evict

	// Epoch 0 asks for a new session and -1 for none. Any other continues one.
	if r.version >= 7 && message.SessionEpoch != 0 && message.SessionEpoch != -1 {
		f.result.code, f.urgent = kerr.FetchSessionIDNotFound.Code, true
		return f
	}
	known, entries := f.plan(message)
	f.awaited, f.unheard, f.urgent = len(known), len(known), len(known) == 0
	c.traceFetch(r, f.result.topics)
	c.gateway.memory.polls.Hold(&f.held, entries*polledPartitionCost)
	f.ask(known)
	return f
}

// plan lays out the result, and returns the partitions that exist. As in Kafka
// the others do not cut the wait short, or their client would spin; and one that is
// named twice is read once.
func (f *fetch) plan(message *kmsg.FetchRequest) (known []*fetchPartition, entries int) {
	view, bell := f.connection.gateway.options.Catalog.Current(), f.bell
	over, seen := bell.over, map[catalog.PartitionID]bool{}
	f.result.topics = make([]fetchTopic, len(message.Topics))
	for i, wanted := range message.Topics {
		ref := topicByName(view, wanted.Topic)
		if message.Version >= firstFetchByID {
			ref = topicByID(view, wanted.TopicID)
		}
		wanted.Partitions = slices.DeleteFunc(wanted.Partitions, func(asked kmsg.FetchRequestTopicPartition) bool {
			id, err := ref.partition(asked.Partition)
			again := err == nil && seen[id]
			seen[id] = true
			return again
		})
		entries += 1 + len(wanted.Partitions)
		partitions := make([]fetchPartition, len(wanted.Partitions))
		f.result.topics[i] = fetchTopic{name: ref.name, id: wanted.TopicID, partitions: partitions}
		for j, asked := range wanted.Partitions {
			p := &partitions[j]
			p.index = asked.Partition
			p.query = replica.Fetch{
				CurrentLeaderEpoch: batch.LeaderEpoch(asked.CurrentLeaderEpoch),
				LastFetchedEpoch:   batch.LeaderEpoch(asked.LastFetchedEpoch),
				Isolation:          replica.Isolation(message.IsolationLevel),
				Offset:             batch.Offset(asked.FetchOffset),
				MaxBytes:           min(max(int(asked.PartitionMaxBytes), 0), f.maxBytes),
			}
			if p.query.Partition, p.err = ref.partition(asked.Partition); p.err != nil {
				continue
			}
			p.err = errFetchUnanswered
			p.query.Reply = func(fetched replica.Fetched, err error) { f.hear(p, fetched, err) }
			if message.MaxWaitMillis > 0 && f.minBytes > 0 {
				p.query.Watch = replica.Watch{Owner: replica.WatchOwner(f.connection.id), Over: over, Wake: func() { bell.ring(i, j) }}
			}
			known = append(known, p)
		}
	}
	return known, entries
}

// ask must not be called with the lock held, since an answer may come at once.
func (f *fetch) ask(partitions []*fetchPartition) {
	queries := make([]replica.Fetch, len(partitions))
	for i, p := range partitions {
		queries[i] = p.query
		f.connection.gateway.options.Replicas.Send(&queries[i])
	}
}

// hear takes a replica's answer, on any goroutine.
func (f *fetch) hear(p *fetchPartition, fetched replica.Fetched, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed {
		return
	}
	if !p.heard {
		f.unheard--
	}
	f.bytes += fetched.Records.Size() - p.fetched.Records.Size()
	p.heard, p.fetched, p.err = true, fetched, err
	f.urgent = f.urgent || err != nil || fetched.More || fetched.Diverged != nil
	if f.awaited--; f.awaited == 0 {
		f.connection.nudge()
	}
}

// wake notes, on any goroutine, that a partition has changed.
func (f *fetch) wake(p *fetchPartition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed {
		return
	}
	if f.woken = append(f.woken, p); len(f.woken) == 1 && f.awaited == 0 {
		f.connection.nudge()
	}
}

// evict may be called on any goroutine.
func (f *fetch) evict() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.evicted = true
	f.connection.nudge()
}

// end lets go of what a long poll holds.
func (f *fetch) end() {
	f.bell.fetch.Store(nil)
	f.connection.gateway.memory.polls.Hold(&f.held, 0)
}

func (f *fetch) advance(now time.Time) (bool, time.Time) {
	again, done, deadline := f.decide(now)
	if f.ask(again); done {
		f.end()
	}
	return done, deadline
}

func (f *fetch) decide(now time.Time) (again []*fetchPartition, done bool, deadline time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.unheard > 0:
		f.sealed = !now.Before(f.giveUpAt)
		return nil, f.sealed, f.giveUpAt
	case !now.Before(f.waitUntil), f.connection.closing, f.awaited == 0 && (f.urgent || f.bytes >= f.minBytes):
		f.sealed = true
	case f.evicted:
		// Its next poll would evict another at once, and so on without end.
		f.connection.window.Rest(now.Add(min(f.waitUntil.Sub(now), maxRest)))
		f.sealed = true
	case f.awaited == 0:
		f.request.work.Release() // The shelf accounts for the wait.
		again, f.woken, f.awaited = f.woken, nil, len(f.woken)
	}
	return again, f.sealed, f.waitUntil
}

func (f *fetch) reply(c *connection, r *request) error {
	hints := leaderHints{view: c.gateway.options.Catalog.Current(), listener: c.listenerName()}
	allowance := fetchAllowance{remaining: f.maxBytes}
	for _, topic := range f.result.topics {
		for i := range topic.partitions {
			p := &topic.partitions[i]
			if p.err == nil {
				if p.fetched.Records = allowance.take(p.fetched.Records, p.query.MaxBytes); p.fetched.Records.Size() == 0 {
					p.fetched.Aborted = nil
				} else {
					c.gateway.topicCounters.of(hints.view, p.query.Partition.Topic).fetchedBytes.Add(uint64(p.fetched.Records.Size()))
				}
				continue
			}
			p.fetched = replica.Fetched{HighWatermark: batch.NoOffset, LastStableOffset: batch.NoOffset, LogStartOffset: batch.NoOffset}
			p.code = fetchStorageError.apply(codeOf(p.err), r.version)
			misdirected := p.code == kerr.NotLeaderForPartition.Code || p.code == kerr.FencedLeaderEpoch.Code
			if misdirected && r.version >= firstFetchWithHints {
				p.leader = hints.find(p.query.Partition)
			}
		}
	}
	f.result.leaders = hints.brokers
	c.traceFetched(r, f.result.topics)
	start := c.ready.begin(r)
	f.result.appendTo(&c.ready)
	c.ready.end(start)
	return nil
}

// fetchAllowance shares a reply's bytes among its partitions, in request order.
type fetchAllowance struct {
	remaining int
	started   bool
}

// take returns what may be sent of records. The reply's first batch is sent whole
// whatever its size, so that a consumer always advances (KIP-74).
func (a *fetchAllowance) take(records log.Region, partitionLimit int) log.Region {
	limit := min(partitionLimit, a.remaining)
	if first := records.FirstBatchSize(); first > limit {
		if a.started {
			return log.Region{}
		}
		limit = first
	}
	records = records.Prefix(limit)
	a.remaining = max(a.remaining-records.Size(), 0)
	a.started = a.started || records.Size() > 0
	return records
}
