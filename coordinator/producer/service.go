// Package producer gives idempotent producers their ids, and runs a session for
// each one that is writing to this broker.
//
// It is not a supported API; only the root package is.
package producer

import (
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
	"github.com/troupe/troupe/partitions/replica"
)

var errNotLeader = refusal.New(kerr.NotLeaderForPartition, "this broker does not lead the partition")

// Options are the parts of a broker that its producer sessions use.
type Options struct {
	Node       bus.Endpoint
	System     *actors.System
	Replicas   *replica.Service
	Groups     *group.Service
	Controller *controller.Service
	// Expiration returns how long an idle producer is remembered.
	Expiration func() time.Duration
}

// Service is safe for concurrent use.
type Service struct {
	Options
	ticker *actors.Ticker
	ids    block

	mu sync.Mutex
	// supervisor is nil until Start.
	supervisor *actors.Ref
	sessions   map[batch.ProducerID]*entry
	histories  map[batch.ProducerID]*history
}

// NewService takes the sessions' messages from a node that has not yet started.
func NewService(options Options) *Service {
	s := &Service{
		Options: options, ticker: options.System.NewTicker(askInterval / 2),
		sessions: map[batch.ProducerID]*entry{}, histories: map[batch.ProducerID]*history{},
	}
	bus.Handle(s.Node, func(reply *transaction.EnlistReply, _ *bus.Delivery) { s.deliver(reply.Producer, enlisted{reply}) })
	bus.Handle(s.Node, func(markers *transaction.Markers, delivery *bus.Delivery) {
		s.deliver(markers.Marker.Producer.ID, &markersDue{delivery.From, markers})
	})
	return s
}

// Start spawns the sessions' supervisor.
func (s *Service) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.supervisor = s.System.Spawn(actors.Spec{Name: "producers", New: func() actors.Actor { return &supervisor{Service: s} }})
}

// Close stops a service that has started.
func (s *Service) Close() { s.System.Stop(s.supervisor) }

// Produce sends a batch to its replica, through its producer's session if it has
// a producer. It never blocks, and keeps each producer's batches in order. Only a
// transactional batch needs within.
func (s *Service) Produce(request *replica.Produce, within Transactional) {
	if id := request.Batch.Header().ProducerID; id == batch.NoProducerID {
		s.Replicas.Send(request)
	} else {
		s.deliver(id, produce{request, within})
	}
}

// PutOff tells a session of a batch that was refused on its way there, and will be
// sent again. Those that follow it must not start the producer's sequence meanwhile.
func (s *Service) PutOff(partition catalog.PartitionID, header batch.Header) {
	if header.ProducerID != batch.NoProducerID {
		s.deliver(header.ProducerID, putOff{partition, header})
	}
}

// CommitOffsets sends a group the offsets of a transaction, through its producer's session.
func (s *Service) CommitOffsets(call *group.CommitOffsets, within Transactional) {
	topic := s.Replicas.Served().Current().TopicNamed(group.Topic)
	if topic == nil {
		call.Fail(kerr.NotCoordinator)
		return
	}
	s.deliver(call.In.Producer.ID, &write{
		Transactional: within, partition: shard.PartitionFor(topic, call.Group).ID, producer: *call.In.Producer,
		proceed: func(enlistedIn batch.LeaderEpoch) { s.Groups.SendInTransaction(call, enlistedIn) },
		fail: func(err error) {
			switch {
			case errors.Is(err, errNotLeader):
				err = kerr.NotCoordinator
			case errors.Is(err, errUnverified):
				err = kerr.CoordinatorLoadInProgress
			}
			call.Fail(err)
		},
	})
}

// WriteMarker ends a producer's transaction in one partition, whatever its
// coordinator thinks. It calls reply once, on any goroutine.
func (s *Service) WriteMarker(partition catalog.PartitionID, marker batch.Marker, reply func(error)) {
	caller := &shard.Caller[struct{}]{Reply: func(_ struct{}, err error) { reply(err) }}
	s.deliver(marker.Producer.ID, &operatorMarker{partition, marker, caller.Fail})
}

func (s *Service) historyOf(id batch.ProducerID) *history {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.histories[id] == nil {
		s.histories[id] = new(history)
	}
	s.histories[id].usedAt = s.System.Now()
	return s.histories[id]
}
