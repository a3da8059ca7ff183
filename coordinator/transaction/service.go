// Package transaction coordinates transactions: who holds a transactional id,
// which partitions its open transaction has written to, and how that ends.
//
// Transaction is the rules, a shard.Machine. Service runs one in an actor for each
// id whose partition of __transaction_state this broker leads. The other half is
// the producer's sessions, through which every write and every marker passes.
//
// It is not a supported API; only the root package is.
package transaction

import (
	"context"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// Topic holds every transactional id.
	Topic = "__transaction_state"
	noun  = "transaction"
)

// ActorName names a transactional id's actor.
func ActorName(id string) string { return shard.ActorName(noun, id) }

// Options are the parts of a broker that its transactions use.
type Options struct {
	Node     bus.Endpoint
	System   *actors.System
	Replicas shard.Replicas
	Settings *config.Transactions
}

// Service is a broker's transaction coordinator. It is safe for concurrent use.
type Service struct {
	Options
	runtime *shard.Runtime[Request, Listing]
}

// NewService takes the coordinator's messages from a node that has not yet started.
func NewService(options Options) *Service {
	s := &Service{Options: options}
	s.runtime = shard.New(shard.Options[Request, Listing]{
		Broker: s.Node.ID(), System: s.System, Tracer: s.Node.Tracer(), Replicas: s.Replicas,
		Noun: noun, Topic: Topic, SweepInterval: s.Settings.ExpirationCheckInterval, MaxBytes: s.Settings.MaxBytes, Owner: Owner,
		New: func(id string) shard.Machine[Request, Listing] { return New(id, s.Settings, s.sendMarkers) },
	})
	bus.Handle(s.Node, s.enlist)
	bus.Handle(s.Node, func(news *Marked, _ *bus.Delivery) {
		call := &marked{ID: string(news.ID), In: news}
		call.Reply = func(struct{}, error) {} // If it is lost, the markers are sent again.
		s.runtime.Send(call)
	})
	return s
}

// Start coordinates transactions, once the broker's replicas run.
func (s *Service) Start() { s.runtime.Start() }

// Close stops a service that has started.
func (s *Service) Close() { s.runtime.Close() }

// Send hands a call to its transactional id. It never blocks, and the caller owns
// the deadline. A client's calls do not cross the bus: in version 1 of the protocol
// an EndTxn that was delayed there could end the next transaction.
func (s *Service) Send(request Request) { s.runtime.Send(request) }

// List returns the transactional ids that this broker coordinates.
func (s *Service) List(ctx context.Context) (map[string]Listing, error) { return s.runtime.List(ctx) }

func (s *Service) enlist(request *EnlistRequest, delivery *bus.Delivery) {
	call, from := &Enlist{ID: string(request.ID), In: request.Enlistment}, delivery.From
	call.Reply = func(serial Serial, err error) {
		reply := &EnlistReply{ID: request.ID, Ticket: request.Ticket, Producer: request.Enlistment.Producer.ID, Serial: serial}
		reply.Code, reply.Message = refusal.Of(err)
		reply.Catalog, reply.asked = s.Replicas.Served().Current(), request.Enlistment.Partitions
		s.Node.Send(from, reply)
	}
	s.runtime.Send(call)
}

func (s *Service) sendMarkers(ending Ending) {
	byLeader := ending.address()
	for _, leader := range slices.Sorted(maps.Keys(byLeader)) {
		byLeader[leader].Catalog = ending.catalog
		s.Node.Send(leader, byLeader[leader])
	}
}

// address sorts markers by the brokers that lead their partitions. It returns none
// if the catalog has deposed the coordinator, whose successor may have moved on to
// a later transaction before those leaders took over.
func (e Ending) address() map[catalog.BrokerID]*Markers {
	c := e.catalog
	topic := c.TopicNamed(Topic)
	if topic == nil || shard.PartitionFor(topic, e.ID).LeaderEpoch != e.Marker.CoordinatorEpoch {
		return nil
	}
	byLeader := map[catalog.BrokerID]*Markers{}
	for _, id := range e.Partitions {
		if partition := c.Partition(id); partition != nil && partition.Leader != catalog.NoBroker {
			if byLeader[partition.Leader] == nil {
				byLeader[partition.Leader] = &Markers{ID: Name(e.ID), Serial: e.Serial, Marker: e.Marker}
			}
			markers := byLeader[partition.Leader]
			markers.Targets = append(markers.Targets, Target{Partition: id, LeaderEpoch: partition.LeaderEpoch})
		}
	}
	return byLeader
}
