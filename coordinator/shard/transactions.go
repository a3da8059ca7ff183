package shard

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// Participant is a Machine whose records may be part of a producer's transaction.
// It learns how that ended from the marker in its own partition.
type Participant interface {
	// ReplayPending is Replay for a record of a transaction.
	ReplayPending(producer batch.ProducerID, record batch.Record) error
	// EndTransaction follows the marker, in the replay as well. It may come twice.
	EndTransaction(producer batch.ProducerID, commit bool)
}

// openTransaction lasts from a producer's first request until its marker is committed.
type openTransaction struct {
	epoch batch.ProducerEpoch
	// keys are those of the machines that take part.
	keys map[string]bool
	// ending is set once the marker has come.
	ending *marking
}

type openTransactions map[batch.ProducerID]*openTransaction

func (o openTransactions) note(producer batch.Producer, key string) {
	if o[producer.ID] == nil {
		o[producer.ID] = &openTransaction{keys: map[string]bool{}}
	}
	o[producer.ID].epoch, o[producer.ID].keys[key] = producer.Epoch, true
}

// Enlistment says that a partition was found to be in a producer's transaction.
type Enlistment struct {
	Producer batch.Producer
	// LeaderEpoch is the one in which that was found. A marker may have been
	// written in any later one.
	LeaderEpoch batch.LeaderEpoch
}

// SendInTransaction is Send for a request whose records join a transaction. A
// producer's requests and its markers must all be sent in one order.
func (r *Runtime[R, S]) SendInTransaction(request R, enlistment Enlistment) {
	r.send(asked[R]{request: request, enlistment: &enlistment})
}

// marking is a marker on its way into a shard's partition.
type marking struct {
	marker      batch.Marker
	leaderEpoch batch.LeaderEpoch
	Caller[struct{}]
}

// Refuse implements actors.Request.
func (m *marking) Refuse() { m.Fail(errNotLeader) }

var (
	errNotLeader = refusal.New(kerr.NotLeaderForPartition, "this broker has no running coordinator for the partition")
	errEnding    = refusal.New(kerr.CoordinatorLoadInProgress, "the producer's last transaction is still being ended here")
)

// WriteMarker ends a transaction in a partition, and replies once that is committed.
func (r *Runtime[R, S]) WriteMarker(id catalog.PartitionID, leaderEpoch batch.LeaderEpoch, marker batch.Marker, reply func(error)) {
	request := &marking{marker: marker, leaderEpoch: leaderEpoch}
	request.Reply = func(_ struct{}, err error) { reply(err) }
	r.mu.RLock()
	shard := r.shards[id]
	r.mu.RUnlock()
	if shard == nil {
		request.Refuse()
		return
	}
	shard.Send(request)
}

func (s *shard[R, S]) admitToTransaction(enlistment *Enlistment, key string) error {
	switch open := s.open[enlistment.Producer.ID]; {
	case enlistment.LeaderEpoch != s.epoch:
		return errNotCoordinator
	case open != nil && open.ending != nil:
		return errEnding
	}
	s.open.note(enlistment.Producer, key)
	return nil
}

// mark writes even a marker that has nothing to end here. Only its commit shows that
// we have no successor, which may have taken the transaction's records.
func (s *shard[R, S]) mark(request *marking) {
	producer := request.marker.Producer
	switch open := cmp.Or(s.open[producer.ID], &openTransaction{epoch: producer.Epoch}); {
	case s.seats == nil || request.leaderEpoch != s.epoch:
		request.Refuse()
	case producer.Epoch < open.epoch:
		request.Fail(refusal.New(kerr.InvalidProducerEpoch, "the open transaction is of producer epoch %d", open.epoch))
	case open.ending != nil || s.stalled.Load():
		request.Fail(refusal.New(kerr.NotEnoughReplicas, "the partition cannot commit the marker yet"))
	default:
		s.open[producer.ID], open.ending = open, request
		s.drain(open.keys, func() { s.journalMarker(open) })
	}
}

// drain calls then once these machines have handed over the outcome of every
// request that they have been sent, so that a marker overtakes no record.
func (s *shard[R, S]) drain(keys map[string]bool, then func()) {
	awaited := 1
	arrive := func() {
		if awaited--; awaited == 0 {
			then()
		}
	}
	for _, key := range sortedKeys(keys) {
		if seat := s.seats[key]; seat != nil {
			awaited++
			seat.actor.Send(&roundTrip{back: func() { s.post(arrive) }})
		}
	}
	arrive()
}

// roundTrip comes back from an actor's mailbox, whether or not the actor runs.
type roundTrip struct{ back func() }

// Refuse implements actors.Request.
func (r *roundTrip) Refuse() { r.back() }

func (s *shard[R, S]) journalMarker(open *openTransaction) {
	marker := open.ending.marker
	s.journal.enqueue(&entry[R, S]{marker: marker.Batch(timestampOf(s.ctx.Now())), replies: []func(error){func(err error) {
		if err != nil {
			return // Stop answers.
		}
		delete(s.open, marker.Producer.ID)
		for _, key := range sortedKeys(open.keys) {
			if seat := s.seats[key]; seat != nil {
				seat.send(turn[R]{occasion: transactionEnded, marker: marker})
			}
		}
		open.ending.Fail(nil)
	}}})
}

func (s *shard[R, S]) refuseMarkers() {
	for _, id := range sortedKeys(s.open) {
		if open := s.open[id]; open.ending != nil {
			open.ending.Refuse()
		}
	}
}
