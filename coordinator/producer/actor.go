package producer

import (
	"fmt"
	"log/slog"
	"strconv"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// What a session receives, beside a *write and what markers.go names.
type (
	produce struct {
		*replica.Produce
		within Transactional
	}
	putOff struct {
		partition catalog.PartitionID
		header    batch.Header
	}
	stored struct {
		partition catalog.PartitionID
		epoch     batch.ProducerEpoch
	}
	enlisted struct{ *transaction.EnlistReply }
	// flush queues behind what is already in the mailbox, so that it all shares a message.
	flush struct{}
)

// Refuse implements actors.Request.
func (enlisted) Refuse() {}

// Refuse implements actors.Request.
func (putOff) Refuse() {}

// ActorName names the actor of a producer's session.
func ActorName(id batch.ProducerID) string { return fmt.Sprintf("session %d", id) }

// sessionActor is the one path from all of a producer's connections, and from its
// transaction's coordinator, to the replicas. So its batches stay in order even
// across a reconnection, and stay in order with its markers.
type sessionActor struct {
	*Service
	id   batch.ProducerID
	self *actors.Ref
	session

	enlistments enlistments
	endings     endings

	flushQueued, tickRequested bool
}

func (a *sessionActor) Start(ctx *actors.Context) error {
	a.self, a.enlistments, a.endings = ctx.Self(), newEnlistments(transaction.Ticket(a.System.Random()>>1)), newEndings()
	return nil
}

func (a *sessionActor) Receive(message any) error {
	switch message := message.(type) {
	case produce:
		a.forward(message.Produce, message.within)
	case putOff:
		a.admit(message.partition, message.header)
	case stored:
		a.confirm(message.partition, message.epoch)
	case *write:
		a.enlist(message)
	case enlisted:
		a.enlistments.answered(message.EnlistReply, a.historyOf(a.id))
	case *markersDue:
		a.mark(message)
	case markerWritten:
		a.endings.written(message, a.historyOf(a.id))
	case *operatorMarker:
		a.markForOperator(message)
	case flush:
		a.flushQueued = false
		a.endings.acknowledge(func(to catalog.BrokerID, news *transaction.Marked) {
			news.Catalog = a.Replicas.Served().Current()
			a.Node.Send(to, news)
		})
		a.askCoordinators()
	case actors.Tick:
		a.tickRequested = false
		a.askCoordinators()
	}
	if !a.flushQueued && len(a.enlistments.unasked)+len(a.endings.settled) > 0 {
		a.flushQueued = true
		a.self.Send(flush{})
	}
	if !a.tickRequested && len(a.enlistments.questions) > 0 {
		a.tickRequested = true
		a.ticker.Request(a.self)
	}
	return nil
}

func (a *sessionActor) Stop(error) { a.enlistments.close() }

func (a *sessionActor) forward(request *replica.Produce, within Transactional) {
	header, partition := request.Batch.Header(), request.Partition
	passage := a.admit(partition, header)
	if passage.retry {
		a.noteRetry(partition, header)
	}
	// In version 2 of the protocol each transaction counts from 0, so any other batch has an earlier one.
	follows := header.Transactional && within.Manner == transaction.Implied && header.BaseSequence != 0
	request.Overtaking = passage.overtaking || follows
	if reply, self := request.Reply, a.self; passage.unconfirmed {
		request.Reply = func(produced replica.Produced, err error) {
			if err == nil {
				self.Send(stored{partition: partition, epoch: header.ProducerEpoch})
			}
			reply(produced, err)
		}
	}
	if !header.Transactional {
		a.Replicas.Send(request)
		return
	}
	a.enlist(&write{
		Transactional: within, partition: partition, producer: batch.Producer{ID: a.id, Epoch: header.ProducerEpoch}, fail: request.Fail,
		proceed: func(enlistedIn batch.LeaderEpoch) {
			request.EnlistedIn = &enlistedIn
			a.Replicas.Send(request)
		},
	})
}

func (a *sessionActor) enlist(w *write) {
	if leaderEpoch, leads := a.leaderEpoch(w.partition); leads {
		a.enlistments.admit(w, leaderEpoch)
	} else {
		w.fail(errNotLeader)
	}
}

func (s *Service) leaderEpoch(id catalog.PartitionID) (epoch batch.LeaderEpoch, leads bool) {
	partition := s.Replicas.Served().Current().Partition(id)
	if partition == nil || partition.Leader != s.Node.ID() {
		return batch.NoLeaderEpoch, false
	}
	return partition.LeaderEpoch, true
}

func (a *sessionActor) askCoordinators() {
	topic := a.Replicas.Served().Current().TopicNamed(transaction.Topic)
	for _, request := range a.enlistments.due(a.System.Now()) {
		if topic != nil {
			request.Catalog = a.Replicas.Served().Current()
			a.Node.Send(shard.PartitionFor(topic, string(request.ID)).Leader, request)
		}
	}
}

func (a *sessionActor) mark(due *markersDue) {
	self := a.self
	for _, target := range a.endings.take(due, a.historyOf(a.id), &a.enlistments) {
		a.writeMarker(target, due.Marker, func(err error) { self.Send(markerWritten{due, target.Partition, err}) })
	}
}

func (a *sessionActor) markForOperator(request *operatorMarker) {
	leaderEpoch, leads := a.leaderEpoch(request.partition)
	if !leads {
		request.Refuse()
		return
	}
	a.enlistments.end(request.partition)
	a.writeMarker(transaction.Target{Partition: request.partition, LeaderEpoch: leaderEpoch}, request.marker, request.reply)
}

// writeMarker goes through the coordinator where a partition has one, since that
// must be its only writer.
func (s *Service) writeMarker(target transaction.Target, marker batch.Marker, reply func(error)) {
	switch topic := s.Replicas.Served().Current().Topic(target.Partition.Topic); {
	case topic == nil || topic.Name == transaction.Topic:
		reply(errNotLeader)
	case topic.Name == group.Topic:
		s.Groups.WriteMarker(target.Partition, target.LeaderEpoch, marker, reply)
	default:
		s.Replicas.Send(&replica.WriteMarker{
			Partition: target.Partition, LeaderEpoch: target.LeaderEpoch, Marker: marker,
			Reply: func(_ replica.Produced, err error) { reply(err) },
		})
	}
}

func (a *sessionActor) noteRetry(partition catalog.PartitionID, header batch.Header) {
	topic := a.Replicas.Served().Current().Topic(partition.Topic)
	if topic == nil {
		return
	}
	about := catalog.About(topic.Name, partition.Index)
	about["producer"] = strconv.FormatInt(int64(header.ProducerID), 10)
	a.Node.Tracer().Decide(bus.Decision{
		Kind: "retry", Level: slog.LevelDebug, Subject: partition.Subject(), Cause: fmt.Sprintf("sequence %d has passed this broker before", header.BaseSequence),
		Summary: bus.Summary{About: about, Detail: fmt.Sprintf("retry %d of producer %d", a.retries, header.ProducerID)},
	})
}
