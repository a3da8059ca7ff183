package log

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// retainedBatches is how many requests an idempotent producer may have in flight.
	retainedBatches = 5

	// sweepInterval is Kafka's producer.id.expiration.check.interval.ms.
	sweepInterval = 10 * time.Minute

	// A partition with all the producers that it may have forgets them sooner. This
	// is still well past the time for which clients retry a batch.
	crowdedExpiration    = 15 * time.Minute
	crowdedSweepInterval = 10 * time.Second
)

// Stored says where a producer's batch went.
type Stored struct {
	BaseOffset, EndOffset batch.Offset
	Timestamp             batch.Timestamp // The batch's greatest.
}

type producedBatch struct {
	Stored
	first, last batch.Sequence
}

// producer is what the log knows of a producer's latest epoch.
type producer struct {
	epoch            batch.ProducerEpoch
	coordinatorEpoch batch.LeaderEpoch // Of its last marker.
	// batches are its latest run of consecutive sequences, oldest first. A marker
	// has no sequence, nor has what a coordinator writes, so there may be none.
	batches [retainedBatches]producedBatch
	count   int
	latest  Stored // Its last batch of any kind.

	transactionStart batch.Offset    // Or NoOffset.
	lastSeen         batch.Timestamp // By the broker's clock: a record's may say anything.
}

func (p *producer) lastSequence() batch.Sequence {
	if p.count == 0 {
		return batch.NoSequence
	}
	return p.batches[p.count-1].last
}

func (p *producer) nextSequence() batch.Sequence { return p.lastSequence().Add(1) }

func (p *producer) inTransaction() bool { return p.transactionStart != batch.NoOffset }

func (p *producer) endsUnsequenced() bool {
	return p.count == 0 || p.batches[p.count-1].Stored != p.latest
}

func (p *producer) expired(now batch.Timestamp, expiration time.Duration) bool {
	return int64(now-p.lastSeen) >= expiration.Milliseconds() && !p.inTransaction()
}

func (p *producer) fence(stale batch.Producer) error {
	return refusal.New(kerr.InvalidProducerEpoch, "producer %d sent epoch %d, but epoch %d has replaced it", stale.ID, stale.Epoch, p.epoch)
}

func (p *producer) add(b producedBatch) {
	if p.count == retainedBatches {
		p.count = copy(p.batches[:], p.batches[1:])
	}
	p.batches[p.count] = b
	p.count++
}

// producers is the state that detects duplicates and gaps, and knows the open
// transactions. Leaders, followers and replays all build it with apply, so they agree.
type producers struct {
	byID map[batch.ProducerID]*producer
	transactions
	lastSweep batch.Timestamp
}

// apply takes the log's next batch, whose bytes it needs only for a marker. It
// reports whether that aborts a transaction.
func (ps *producers) apply(h *batch.Header, b batch.Batch, now batch.Timestamp, expiration time.Duration) (entry abort, aborts bool) {
	if h.ProducerID < 0 {
		return entry, false
	}
	p := ps.byID[h.ProducerID]
	if p == nil {
		if ps.byID == nil {
			ps.byID = map[batch.ProducerID]*producer{}
		}
		p = &producer{coordinatorEpoch: batch.NoLeaderEpoch, transactionStart: batch.NoOffset}
		ps.byID[h.ProducerID] = p
	} else if p.epoch != h.ProducerEpoch || h.BaseSequence >= 0 && p.nextSequence() != h.BaseSequence || p.expired(now, expiration) {
		// A jump in sequence means that the leader had forgotten the producer.
		p.count = 0
	}
	p.epoch, p.lastSeen = h.ProducerEpoch, now
	p.latest = Stored{BaseOffset: h.BaseOffset, EndOffset: h.EndOffset(), Timestamp: h.MaxTimestamp}
	if h.Control {
		return p.mark(b, h, &ps.transactions)
	}
	if h.BaseSequence >= 0 {
		p.add(producedBatch{Stored: p.latest, first: h.BaseSequence, last: h.LastSequence()})
	}
	// A batch that compaction has emptied may have outlived its marker.
	if h.Transactional && h.Count > 0 && !p.inTransaction() {
		p.transactionStart, ps.open = h.BaseOffset, append(ps.open, h.BaseOffset)
	}
	return entry, false
}

// replay applies the cursor's batch, or leaves the cursor with an error. A header
// counts only once its checksum holds, or damage would live on in the snapshots.
func (ps *producers) replay(c *cursor, now batch.Timestamp, expiration time.Duration) (entry abort, aborts bool) {
	b, sound := c.batch()
	if !sound {
		return entry, false
	}
	return ps.apply(&c.header, b, now, expiration)
}

// sweep frees expired producers. Unless the partition is crowded it only saves
// memory: lookups check for themselves.
func (ps *producers) sweep(now batch.Timestamp, settings *config.Topic) {
	expiration, interval := settings.ProducerIDExpiration, sweepInterval
	if len(ps.byID) >= settings.MaxProducers {
		expiration, interval = min(expiration, crowdedExpiration), crowdedSweepInterval
	}
	if since := int64(now - ps.lastSweep); since >= 0 && since < min(expiration, interval).Milliseconds() {
		return
	}
	ps.lastSweep = now
	maps.DeleteFunc(ps.byID, func(_ batch.ProducerID, p *producer) bool { return p.expired(now, expiration) })
}

// checkRoom is for a producer that the log does not know. One that is past its first
// batch has written here before, and is not to blame for the crowd that displaced it.
func (l *Log) checkRoom(h *batch.Header, now time.Time) error {
	room := l.settings.MaxProducers
	if h.BaseSequence > 0 {
		room *= 2
	}
	if l.producers.sweep(timestampOf(now), l.settings); len(l.producers.byID) < room {
		return nil
	}
	return refusal.New(kerr.ThrottlingQuotaExceeded, "%d producers have written to the partition in the last %v; "+
		"keep each producer for longer, or raise troupe.partition.max.producers", len(l.producers.byID), min(l.settings.ProducerIDExpiration, crowdedExpiration))
}

func (l *Log) liveProducer(id batch.ProducerID, now time.Time) *producer {
	if p := l.producers.byID[id]; p != nil && !p.expired(timestampOf(now), l.settings.ProducerIDExpiration) {
		return p
	}
	return nil
}

// KnowsProducer reports whether CheckSequence holds a producer to one sequence. It
// does for one that it knows only by a marker, which must start at 0.
func (l *Log) KnowsProducer(id batch.ProducerID, now time.Time) bool {
	return l.liveProducer(id, now) != nil
}

// CheckSequence decides whether a leader may append a batch. If the batch
// repeats one of its producer's last five, it returns where the original went.
// An error is a refusal.
func (l *Log) CheckSequence(h batch.Header, now time.Time) (original Stored, duplicate bool, err error) {
	if h.ProducerID < 0 {
		return Stored{}, false, nil
	}
	var expected batch.Sequence
	p := l.liveProducer(h.ProducerID, now)
	switch {
	case p == nil && l.EndOffset() > 0:
		// Its state may have expired, so nothing says what comes next (KIP-360).
		// In a log that never held a record, a later batch has overtaken the first.
		return Stored{}, false, l.checkRoom(&h, now)
	case p != nil && h.ProducerEpoch < p.epoch:
		return Stored{}, false, p.fence(batch.Producer{ID: h.ProducerID, Epoch: h.ProducerEpoch})
	case p != nil && h.ProducerEpoch == p.epoch:
		for _, b := range p.batches[:p.count] {
			if b.first == h.BaseSequence && b.last == h.LastSequence() {
				return b.Stored, true, nil
			}
		}
		expected = p.nextSequence()
	}
	if h.BaseSequence != expected {
		return Stored{}, false, refusal.New(kerr.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d in epoch %d, but %d comes next", h.ProducerID, h.BaseSequence, h.ProducerEpoch, expected)
	}
	if p != nil && p.inTransaction() && !h.Transactional {
		return Stored{}, false, refusal.New(kerr.InvalidTxnState,
			"producer %d sent a batch outside the transaction that it has had open since offset %d", h.ProducerID, p.transactionStart)
	}
	return Stored{}, false, nil
}

// ProducerState describes a producer. What it has none of is -1.
type ProducerState struct {
	batch.Producer
	LastSequence     batch.Sequence
	LastTimestamp    batch.Timestamp
	CoordinatorEpoch batch.LeaderEpoch
	TransactionStart batch.Offset
}

// Producers returns those that have not expired, in order of id.
func (l *Log) Producers(now time.Time) (states []ProducerState) {
	for _, id := range slices.Sorted(maps.Keys(l.producers.byID)) {
		if p := l.liveProducer(id, now); p != nil {
			states = append(states, ProducerState{
				Producer: batch.Producer{ID: id, Epoch: p.epoch}, LastSequence: p.lastSequence(), LastTimestamp: p.latest.Timestamp,
				CoordinatorEpoch: p.coordinatorEpoch, TransactionStart: p.transactionStart,
			})
		}
	}
	return states
}
