package gateway

// Fetch, versions 4 to 18. From version 7 it may belong to a session, from 11 a follower
// may serve it, and from 13 topics are named by id.
//
// Unlike Kafka:
//   - Every fetch is a consumer's, whatever its replica id.
//   - A follower that is out of sync, or lacks the offset, sends its consumer back to the leader.
//   - A long poll lasts a minute at most, and one over many partitions ends early if
//     such polls hold too much memory.
//   - A long poll gets no records of a topic that its client has lost the right to read meanwhile.
//   - A session serves only the principal that opened it.

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/internal/admission"
	"github.com/troupe/troupe/gateway/internal/fetchsession"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
	"github.com/troupe/troupe/partitions/replica"
)

const (
	firstFetchFromFollower = 11
	firstFetchByID         = 13
	firstFetchWithHints    = 16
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
	errFetchUnanswered = refusal.New(kerr.NotLeaderForPartition, "the partition's replica did not answer in time")
)

// fetch is a Fetch request in flight. It asks all its partitions at once. If they
// hold too little it waits, and asks again only those whose watch wakes it.
type fetch struct {
	connection *connection
	request    *request
	bell       *bell
	held       admission.Item
	turn       fetchsession.Turn
	vicinity   vicinity
	isolation  replica.Isolation
	// minBytes is 0 for a fetch that does not wait.
	minBytes, maxBytes int
	// limit holds if limited. A fetch that is withheld gets no records, not even one batch.
	limit             access.Limit
	limited, withheld bool
	// judgedBy are the ACLs under which it began.
	judgedBy access.ACLs
	// queued is set while it waits for the memory to begin, and overdue once it has been given that.
	queued  task
	overdue *time.Timer
	// partitions is laid out once. Those of result are parts of it, until the reply is made.
	partitions []fetchPartition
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

func (b *bell) ring(place int) {
	if f := b.fetch.Load(); f != nil {
		f.wake(&f.partitions[place])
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

// notable reports an answer that the client must act on, though it has no records.
func (p *fetchPartition) notable() bool {
	return p.err != nil || p.fetched.Diverged != nil || p.fetched.Preferred != nil
}

func startFetch(c *connection, r *request, message *kmsg.FetchRequest) task {
	now, wait, isolation := time.Now(), min(millis(message.MaxWaitMillis), maxPoll), replica.Isolation(message.IsolationLevel)
	f := &fetch{
		connection: c, request: r, bell: new(bell), vicinity: c.vicinityOf(message.Rack), isolation: isolation,
		maxBytes:  min(max(int(message.MaxBytes), 0), c.gateway.options.Settings.FetchMaxBytes, maxFetchBytes),
		waitUntil: now.Add(wait),
		result:    fetchResponse{version: r.version, readCommitted: isolation == replica.ReadCommitted},
	}
	if f.ration(now); wait > 0 {
		f.minBytes = min(int(message.MinBytes), f.maxBytes)
	}
	f.bell.fetch.Store(f)
	f.held.Evict = f.evict

	var err error
	if f.turn, err = c.gateway.fetchSessions.Begin(sessionRequest(message, c.client.Principal), &c.fetcher, now); err != nil {
		f.refuse(err)
	} else {
		f.beginOnceAffordable()
	}
	return f
}

// refuse ends a fetch that has asked no partition, for an error of its session.
func (f *fetch) refuse(err error) { f.result.code, f.urgent = codeOf(err), true }

func (f *fetch) begin() {
	wanted, err := f.turn.Partitions()
	if err != nil {
		f.refuse(err)
		return
	}
	if f.giveUpAt = time.Now().Add(replicaPatience); f.giveUpAt.Before(f.waitUntil) {
		f.giveUpAt = f.waitUntil
	}
	known, cost := f.plan(wanted)
	f.awaited, f.unheard, f.urgent = len(known), len(known), len(known) == 0
	f.connection.traceFetch(f.request, f.result.topics)
	f.connection.gateway.memory.polls.Hold(&f.held, cost)
	f.ask(known)
}

// plan lays out the result, and returns the partitions that exist. As in Kafka
// the others do not cut the wait short, or their client would spin.
func (f *fetch) plan(wanted []fetchsession.Partition) (known []*fetchPartition, cost int) {
	view := f.connection.gateway.options.Catalog.Current()
	f.partitions, f.judgedBy = make([]fetchPartition, len(wanted)), view.ACLs
	for first, end := 0, 0; first < len(wanted); first = end {
		topic := wanted[first].Topic
		var ref topicRef
		if f.request.version >= firstFetchByID {
			ref = topicByID(view, topic.Value().ID)
		} else {
			ref = topicByName(view, topic.Value().Name)
		}
		ref = f.connection.authorizeTopic(access.Read, ref)
		for ; end < len(wanted) && wanted[end].Topic == topic; end++ {
			if p := f.prepare(end, ref, &wanted[end]); p != nil {
				known = append(known, p)
			}
		}
		f.result.topics = append(f.result.topics, fetchTopic{name: ref.name, id: topic.Value().ID, partitions: f.partitions[first:end]})
		cost += len(ref.name) + (1+end-first)*polledPartitionCost
	}
	return known, cost
}

// prepare fills in one of the partitions, and returns it if it exists.
func (f *fetch) prepare(place int, topic topicRef, wanted *fetchsession.Partition) *fetchPartition {
	p, bell := &f.partitions[place], f.bell
	p.index = wanted.Index
	p.query = replica.Fetch{
		CurrentLeaderEpoch: wanted.CurrentLeaderEpoch, LastFetchedEpoch: wanted.LastFetchedEpoch,
		Isolation: f.isolation, Offset: wanted.Offset, MaxBytes: min(max(int(wanted.MaxBytes), 0), f.maxBytes),
		AnyReplica: f.request.version >= firstFetchFromFollower, Nearby: f.vicinity.others,
	}
	if p.query.Partition, p.err = topic.partition(wanted.Index); p.err != nil {
		return nil
	}
	p.err = errFetchUnanswered
	p.query.Reply = func(fetched replica.Fetched, err error) { f.hear(p, fetched, err) }
	if f.minBytes > 0 {
		p.query.Watch = replica.Watch{Owner: replica.WatchOwner(f.connection.id), Over: bell.over, Wake: func() { bell.ring(place) }}
	}
	return p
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
	f.urgent = f.urgent || fetched.More || p.notable()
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
	if f.overdue != nil {
		f.overdue.Stop()
	}
}

func (f *fetch) advance(now time.Time) (bool, time.Time) {
	if f.queued != nil {
		if begun, _ := f.queued.advance(now); !begun {
			return false, time.Time{}
		}
		f.queued = nil
	}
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
		// The shelf accounts for the wait.
		f.request.work.Release()
		f.request.answer.Release()
		again, f.woken, f.awaited = f.woken, nil, len(f.woken)
	}
	return again, f.sealed, f.waitUntil
}

func (f *fetch) reply(c *connection, r *request) error {
	hints, allowance := c.leaderHints(), fetchAllowance{remaining: f.maxBytes, started: f.withheld}
	if hints.view.ACLs != f.judgedBy {
		f.authorizeAgain()
	}
	for i := range f.partitions {
		p := &f.partitions[i]
		if p.err != nil {
			f.explain(p, &hints)
		} else if p.fetched.Records = allowance.take(p.fetched.Records, p.query.MaxBytes); p.fetched.Records.Size() == 0 {
			p.fetched.Aborted = nil
		} else {
			c.gateway.topicCounters.of(hints.view, p.query.Partition.Topic).fetchedBytes.Add(uint64(p.fetched.Records.Size()))
		}
	}
	f.result.leaders = hints.brokers
	c.traceFetched(r, f.result.topics)
	if f.result.code == 0 {
		f.finishSession(time.Now())
	}
	start := c.ready.begin(r)
	throttleAt := len(c.ready.bytes)
	f.result.appendTo(&c.ready)
	if size := c.ready.end(start); f.limited {
		f.throttleFetch(size, c.ready.bytes[throttleAt:])
	}
	return nil
}

func (f *fetch) authorizeAgain() {
	for _, topic := range f.result.topics {
		if !slices.ContainsFunc(topic.partitions, func(p fetchPartition) bool { return p.heard }) {
			continue
		}
		if err := f.connection.authorize(access.Read, access.Topic(topic.name)); err != nil {
			for i := range topic.partitions {
				topic.partitions[i].err = err
			}
		}
	}
}

// explain gives a partition that has failed its code, and says where else to ask.
func (f *fetch) explain(p *fetchPartition, hints *leaderHints) {
	p.code = fetchStorageError.apply(codeOf(p.err), f.request.version)
	p.fetched = replica.Fetched{
		HighWatermark: batch.NoOffset, LastStableOffset: batch.NoOffset, LogStartOffset: batch.NoOffset, Preferred: f.wayBack(hints.view, p),
	}
	misdirected := p.code == kerr.NotLeaderForPartition.Code || p.code == kerr.FencedLeaderEpoch.Code
	if misdirected && f.request.version >= firstFetchWithHints {
		p.leader = hints.find(p.query.Partition, p.code)
	}
}

// fetchAllowance shares a reply's bytes among its partitions, in their order.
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
