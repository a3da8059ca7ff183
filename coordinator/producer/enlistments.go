package producer

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	askInterval = 200 * time.Millisecond
	// enlistPatience is how long writes wait for a coordinator before their client
	// is told to try again.
	enlistPatience = 3 * time.Second
)

// errUnverified has a code that every producer retries.
var errUnverified = refusal.New(kerr.NotEnoughReplicas, "the transaction's coordinator has not confirmed that the partition is part of it")

// Transactional says which transaction a write claims to be part of.
type Transactional struct {
	ID string
	// Manner is Verified or Implied, by the version of the request.
	Manner transaction.Manner
}

// write is a batch or a commit of offsets, in a transaction. One of its two
// functions is called.
type write struct {
	Transactional
	partition catalog.PartitionID
	producer  batch.Producer
	proceed   func(enlistedIn batch.LeaderEpoch)
	fail      func(error)
}

// Refuse implements actors.Request.
func (w *write) Refuse() { w.fail(errUnverified) }

// enlistments lets a producer write to a partition only between the coordinator's
// word that it is in the open transaction and that transaction's marker. A write
// after the marker would open a transaction that nothing ever ends (KIP-890).
//
// It can promise that because markers pass here too, for as long as one leader
// epoch lasts. To forget an enlistment is always safe: the coordinator is asked again.
type enlistments struct {
	byPartition map[catalog.PartitionID]*enlistment
	// unasked are those that no question covers yet.
	unasked    []*enlistment
	questions  map[transaction.Ticket]*question
	lastTicket transaction.Ticket
}

type enlistment struct {
	Transactional
	partition   catalog.PartitionID
	producer    batch.Producer
	leaderEpoch batch.LeaderEpoch

	// Writes wait until the coordinator has confirmed it.
	confirmed bool
	waiting   []*write
}

type question struct {
	request         *transaction.EnlistRequest
	about           []*enlistment
	askAt, giveUpAt time.Time
}

// newEnlistments starts its tickets at a random number, so that a late reply to an
// earlier session matches none.
func newEnlistments(firstTicket transaction.Ticket) enlistments {
	return enlistments{
		byPartition: map[catalog.PartitionID]*enlistment{}, questions: map[transaction.Ticket]*question{}, lastTicket: firstTicket,
	}
}

// admit takes a write to a partition that this broker leads in leaderEpoch.
func (e *enlistments) admit(w *write, leaderEpoch batch.LeaderEpoch) {
	known := e.byPartition[w.partition]
	switch {
	case known != nil && w.producer.Epoch < known.producer.Epoch:
		if !known.confirmed {
			w.fail(errUnverified)
		} else {
			w.fail(refusal.New(kerr.InvalidProducerEpoch, "the producer's epoch is now %d", known.producer.Epoch))
		}
		return
	case known == nil || known.producer != w.producer || known.leaderEpoch != leaderEpoch:
		if known != nil {
			e.forget(known, errUnverified)
		}
		known = &enlistment{Transactional: w.Transactional, partition: w.partition, producer: w.producer, leaderEpoch: leaderEpoch}
		e.byPartition[w.partition], e.unasked = known, append(e.unasked, known)
	}
	if known.confirmed {
		w.proceed(known.leaderEpoch)
	} else {
		known.waiting = append(known.waiting, w)
	}
}

func (e *enlistments) forget(known *enlistment, reason error) {
	if e.byPartition[known.partition] == known {
		delete(e.byPartition, known.partition)
	}
	for _, w := range known.waiting {
		w.fail(reason)
	}
	known.waiting = nil
}

// due returns the requests to send now. Partitions that came together share one.
func (e *enlistments) due(now time.Time) (requests []*transaction.EnlistRequest) {
	var last *question
	for _, next := range e.unasked {
		// One partition that was never announced must not fail those that were.
		if last == nil || next.Manner == transaction.Verified || last.about[0].Transactional != next.Transactional || last.about[0].producer != next.producer {
			e.lastTicket++
			last = &question{giveUpAt: now.Add(enlistPatience), request: &transaction.EnlistRequest{
				ID: transaction.Name(next.ID), Ticket: e.lastTicket, Enlistment: transaction.Enlistment{Producer: next.producer, Manner: next.Manner},
			}}
			e.questions[e.lastTicket] = last
		}
		last.about = append(last.about, next)
		asked := &last.request.Enlistment
		asked.Partitions, asked.LeaderEpochs = append(asked.Partitions, next.partition), append(asked.LeaderEpochs, next.leaderEpoch)
	}
	e.unasked = nil
	for _, ticket := range slices.Sorted(maps.Keys(e.questions)) {
		if q := e.questions[ticket]; !now.Before(q.giveUpAt) {
			e.abandon(ticket, errUnverified)
		} else if !now.Before(q.askAt) {
			q.askAt, requests = now.Add(askInterval), append(requests, q.request)
		}
	}
	return requests
}

func (e *enlistments) abandon(ticket transaction.Ticket, reason error) {
	for _, known := range e.questions[ticket].about {
		e.forget(known, reason)
	}
	delete(e.questions, ticket)
}

func (e *enlistments) answered(reply *transaction.EnlistReply, past *history) {
	q, err := e.questions[reply.Ticket], refusal.From(reply.Code, reply.Message)
	switch {
	case q == nil, kerr.IsRetriable(err), errors.Is(err, kerr.ConcurrentTransactions):
		return // It is asked again.
	case errors.Is(err, kerr.ProducerFenced):
		// That code is only for answers from a coordinator.
		e.abandon(reply.Ticket, refusal.New(kerr.InvalidProducerEpoch, "%v", err))
		return
	case err != nil:
		e.abandon(reply.Ticket, err)
		return
	case !past.reach(reply.Serial) || past.decided:
		// The marker has overtaken the answer, or the answer is from a coordinator
		// that has been deposed. It is asked again.
		return
	}
	delete(e.questions, reply.Ticket)
	for _, known := range q.about {
		for _, w := range known.waiting {
			w.proceed(known.leaderEpoch)
		}
		known.confirmed, known.waiting = true, nil
	}
}

// end notes a marker that is about to be written.
func (e *enlistments) end(partition catalog.PartitionID) {
	if known := e.byPartition[partition]; known != nil && known.confirmed {
		delete(e.byPartition, partition)
	}
}

func (e *enlistments) close() {
	for _, id := range slices.SortedFunc(maps.Keys(e.byPartition), catalog.PartitionID.Compare) {
		e.forget(e.byPartition[id], errUnverified)
	}
}
