package transaction

import (
	"cmp"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	firstResend = 100 * time.Millisecond
	lastResend  = time.Second
	// parkPatience is how long a request waits for the last transaction's markers.
	// They take about a millisecond, and a client that is turned away backs off for
	// a hundred.
	parkPatience = time.Second
)

// Ending is markers that are due.
type Ending struct {
	ID     string
	Serial Serial
	Marker batch.Marker
	// Partitions has no repeats.
	Partitions []catalog.PartitionID
	// catalog is that of the step, so no later enlistment can be judged by an older one.
	catalog *catalog.Catalog
}

func (t *Transaction) end(call *End, step *shard.Step) error {
	outcome := &call.In
	ended := t.state == completeCommit || t.state == completeAbort
	// Version 1 has no way to tell a retry from an end with nothing to end.
	retry := ended && outcome.Producer == t.producer && !outcome.BumpsEpoch
	if outcome.BumpsEpoch {
		retry = ended && outcome.Producer == t.predecessor && outcome.Producer != batch.NoProducer
	}
	if err := t.check(outcome.Producer); err != nil && (!retry || !outcome.BumpsEpoch) {
		return err
	}
	switch {
	case retry && outcome.Commit == (t.state == completeCommit):
		if outcome.BumpsEpoch && t.renewIfExhausted(outcome.Spare) {
			t.store(step)
		}
		call.Answer(step, t.producer, nil)
	case t.state == ongoing, outcome.BumpsEpoch && !outcome.Commit && !retry:
		// In version 2 a producer cannot know whether a write has opened a
		// transaction, so it may abort when there is none.
		call.Answer(step, t.prepare(outcome, step), nil)
	default:
		return refusal.New(kerr.InvalidTxnState, "the transaction is in state %v, and cannot be ended so", t.state)
	}
	return nil
}

// prepare decides the outcome, and returns the producer of the next transaction.
func (t *Transaction) prepare(outcome *Outcome, step *shard.Step) (next batch.Producer) {
	if t.state != ongoing {
		t.began = timestampOf(step.Now)
	}
	if !outcome.Commit {
		decision := step.Decide("transaction-aborted", "its producer asked for it", "a transaction of producer %d ends, with partitions=%d", t.producer.ID, len(t.partitions))
		decision.Level, decision.Facts = slog.LevelDebug, t.interruption(Requested, shard.Client{})
	}
	if t.bumpsEpoch = outcome.BumpsEpoch; t.bumpsEpoch {
		t.predecessor = t.producer
		t.producer.Epoch++
	}
	if next = t.producer; next.Epoch == math.MaxInt16 {
		t.nextID, next = outcome.Spare, batch.Producer{ID: outcome.Spare}
	}
	if outcome.Commit {
		t.decide(prepareCommit, step)
	} else {
		t.decide(prepareAbort, step)
	}
	return next
}

// abort ends a transaction over its producer's head. The markers carry a new epoch,
// which fences the producer in every partition. Only heir may ask for that epoch.
func (t *Transaction) abort(cause string, facts bus.Facts, heir batch.Producer, step *shard.Step) {
	step.Decide("transaction-aborted", cause, "epoch %d of producer %d ends, with partitions=%d", t.producer.Epoch, t.producer.ID, len(t.partitions)).Facts = facts
	t.predecessor = heir
	t.producer.Epoch++
	t.decide(prepareAbort, step)
}

func (t *Transaction) decide(state State, step *shard.Step) {
	t.state, t.resendIn = state, firstResend
	t.store(step)
	t.drive(step)
}

// drive sends the markers that are missing, once the decision is committed.
func (t *Transaction) drive(step *shard.Step) {
	ending := Ending{
		ID: t.id, Serial: t.serial, catalog: step.Catalog,
		Marker: batch.Marker{Producer: t.producer, Commit: t.state == prepareCommit, CoordinatorEpoch: step.Epoch},
	}
	for _, where := range t.places() {
		if topic := step.Catalog.TopicNamed(where.topic); topic != nil && topic.Partition(where.index) != nil {
			ending.Partitions = append(ending.Partitions, catalog.PartitionID{Topic: topic.ID, Index: where.index})
		} else {
			delete(t.partitions, where)
		}
	}
	if len(t.partitions) == 0 {
		t.complete(step)
		return
	}
	t.resendAt, t.resendIn = step.Now.Add(t.resendIn), min(2*t.resendIn, lastResend)
	step.WakeAt(t.resendAt)
	step.Replies = append(step.Replies, func(err error) {
		if err == nil {
			t.sendMarkers(ending)
		}
	})
}

func (t *Transaction) marked(news *Marked, step *shard.Step) {
	if !t.ending() || news.Producer != t.producer.ID || news.Serial != t.serial {
		return
	}
	for _, id := range news.Partitions {
		if topic := step.Catalog.Topic(id.Topic); topic != nil {
			delete(t.partitions, place{topic.Name, id.Index})
		}
	}
	if len(t.partitions) == 0 {
		t.complete(step)
	}
}

func (t *Transaction) complete(step *shard.Step) {
	if t.state == prepareCommit {
		t.state = completeCommit
	} else {
		t.state = completeAbort
	}
	if t.partitions = nil; t.nextID != batch.NoProducerID {
		t.producer, t.nextID = batch.Producer{ID: t.nextID}, batch.NoProducerID
	}
	t.store(step)
	waiting := t.parked
	t.parked = nil
	for _, next := range waiting {
		t.Serve(next.request, step)
	}
}

// parked is a request that came while the markers were being written.
type parked struct {
	request Request
	until   time.Time
}

func (t *Transaction) park(request Request, step *shard.Step) {
	t.parked = append(t.parked, parked{request, step.Now.Add(parkPatience)})
	step.WakeAt(step.Now.Add(parkPatience))
}

func (t *Transaction) expireParked(step *shard.Step) {
	for len(t.parked) > 0 && step.Due(t.parked[0].until) {
		t.parked[0].request.reject(step, refusal.New(kerr.ConcurrentTransactions, "the last transaction still awaits %d markers", len(t.partitions)))
		t.parked = t.parked[1:]
	}
}

// Close implements shard.Machine.
func (t *Transaction) Close(err error) {
	for _, waiting := range t.parked {
		waiting.request.Fail(err)
	}
}

func (t *Transaction) places() []place {
	return slices.SortedFunc(maps.Keys(t.partitions), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index))
	})
}

func (t *Transaction) byTopic() map[string][]int32 {
	indexes := map[string][]int32{}
	for _, where := range t.places() {
		indexes[where.topic] = append(indexes[where.topic], where.index)
	}
	return indexes
}
