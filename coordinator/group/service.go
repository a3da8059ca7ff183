// Package group coordinates consumer groups: their members, under the classic
// protocol or the consumer protocol, and their offsets.
//
// Group is the rules, a shard.Machine. Service runs one in an actor for each group
// whose partition of __consumer_offsets this broker leads.
//
// It is not a supported API; only the root package is.
package group

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/internal/consumer"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

const (
	// Topic holds every group.
	Topic = "__consumer_offsets"
	noun  = "group"
)

// ActorName names a group's actor.
func ActorName(id string) string { return shard.ActorName(noun, id) }

// Options are the parts of a broker that its groups use.
type Options struct {
	Node     bus.Endpoint
	System   *actors.System
	Replicas shard.Replicas
	Settings *config.Groups
}

// Service is a broker's group coordinator. It is safe for concurrent use.
type Service struct {
	Options
	runtime            *shard.Runtime[Request, Listing]
	heartbeats         *shard.Courier[*kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse]
	consumerHeartbeats *shard.Courier[*consumer.Request, *consumer.Response]
}

// NewService takes the groups' messages from a node that has not yet started.
func NewService(options Options) *Service {
	s := &Service{Options: options}
	s.runtime = shard.New(shard.Options[Request, Listing]{
		Broker: s.Node.ID(), System: s.System, Tracer: s.Node.Tracer(), Replicas: s.Replicas,
		Noun: noun, Topic: Topic, SweepInterval: s.Settings.RetentionCheckInterval, MaxBytes: s.Settings.MaxBytes, Owner: Owner,
		New: func(id string) shard.Machine[Request, Listing] { return New(id, s.Settings, uuid.NewString) },
	})
	s.heartbeats = newCourier[*kmsg.HeartbeatResponse](s, "group-heartbeat", func(beat *kmsg.HeartbeatRequest) (string, string) {
		return beat.Group, fmt.Sprintf("member=%.200q generation=%d", beat.MemberID, beat.Generation)
	})
	s.consumerHeartbeats = newCourier[*consumer.Response](s, "consumer-group-heartbeat", func(beat *consumer.Request) (string, string) {
		return beat.Group, fmt.Sprintf("member=%.200q epoch=%d", beat.MemberID, beat.MemberEpoch)
	})
	return s
}

func newCourier[A kmsg.Response, Q kmsg.Request](s *Service, kind string, describe func(Q) (group, detail string)) *shard.Courier[Q, A] {
	var prototype Q
	return shard.NewCourier(shard.CourierOptions[Q, A]{
		Node: s.Node, Host: s.System, Kind: kind, Key: kmsg.Key(prototype.Key()), Patience: s.Settings.CommitTimeout,
		Summarize: func(beat Q) bus.Summary {
			group, detail := describe(beat)
			return bus.Summary{About: map[string]string{noun: group}, Detail: detail, Heartbeat: true}
		},
		Serve: func(client shard.Client, beat Q, reply func(A, error)) {
			call := &Call[Q, A]{Client: client, In: beat}
			call.Group, _ = describe(beat)
			call.Reply = reply
			s.runtime.Send(call)
		},
	})
}

// Start coordinates groups, once the broker's replicas run.
func (s *Service) Start() { s.runtime.Start() }

// Close stops a service that has started.
func (s *Service) Close() { s.runtime.Close() }

// Send hands a call to its group. It never blocks. The answer may come late, or
// while nothing commits never: the caller owns the deadline.
func (s *Service) Send(request Request) { s.runtime.Send(request) }

// SendInTransaction is Send for a commit that its producer's session has enlisted.
func (s *Service) SendInTransaction(call *CommitOffsets, leaderEpoch batch.LeaderEpoch) {
	s.runtime.SendInTransaction(call, shard.Enlistment{Producer: *call.In.Producer, LeaderEpoch: leaderEpoch})
}

// WriteMarker ends a transaction in a partition of Topic.
func (s *Service) WriteMarker(id catalog.PartitionID, leaderEpoch batch.LeaderEpoch, marker batch.Marker, reply func(error)) {
	s.runtime.WriteMarker(id, leaderEpoch, marker, reply)
}

// List returns the groups that this broker coordinates, by id.
func (s *Service) List(ctx context.Context) (map[string]Listing, error) { return s.runtime.List(ctx) }

// Heartbeat takes a classic member's heartbeat across the bus to its group.
func (s *Service) Heartbeat(client shard.Client, beat *kmsg.HeartbeatRequest, reply func(*kmsg.HeartbeatResponse, error)) {
	s.heartbeats.Ask(s.Node.ID(), client, beat, func(response *kmsg.HeartbeatResponse, err error) {
		if errors.Is(err, kerr.CoordinatorLoadInProgress) {
			err = nil // As in Kafka: the member will get a whole session once the group is loaded.
		}
		reply(response, err)
	})
}

// ConsumerHeartbeat is Heartbeat for the consumer protocol.
func (s *Service) ConsumerHeartbeat(client shard.Client, beat *consumer.Request, reply func(*consumer.Response, error)) {
	if err := consumer.Validate(beat, s.Settings.Consumer.Assignors); err != nil {
		reply(nil, err)
		return
	}
	s.consumerHeartbeats.Ask(s.Node.ID(), client, beat, reply)
}
