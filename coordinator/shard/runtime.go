package shard

import (
	"context"
	"math"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
	"github.com/troupe/troupe/partitions/replica"
)

var (
	errNotCoordinator = refusal.New(kerr.NotCoordinator, "this broker is not the coordinator, or has just stopped being it")
	errLoading        = refusal.New(kerr.CoordinatorLoadInProgress, "the coordinator is reading its state from its log")
	errStalled        = refusal.New(kerr.CoordinatorNotAvailable,
		"the coordinator cannot commit: its partition has fewer in-sync replicas than min.insync.replicas")
	errBacklog = refusal.New(kerr.CoordinatorNotAvailable, "the coordinator has too many writes that await their commit")
)

// Replicas is a broker's replicas, as replica.Service runs them.
type Replicas interface {
	Send(replica.Request)
	Served() *catalog.Feed
	StepDown(partition *catalog.Partition, why string)
}

// Options say what a runtime keeps, and where.
type Options[R Request, S comparable] struct {
	Broker   catalog.BrokerID
	System   *actors.System
	Tracer   *bus.Tracer
	Replicas Replicas

	// Noun is what one machine is called, such as "group".
	Noun          string
	Topic         string
	SweepInterval time.Duration
	// MaxBytes is the memory at which the machines of all its shards are too many.
	MaxBytes int64
	// Owner returns the key of the machine that a record's key belongs to. It
	// reports false for a kind of record that this release does not know.
	Owner func(recordKey []byte) (key string, known bool)
	New   func(key string) Machine[R, S]
}

// Runtime runs a shard for each partition of its topic that the broker leads.
// It is safe for concurrent use.
type Runtime[R Request, S comparable] struct {
	Options[R, S]
	supervisor *actors.Ref
	room       room

	// Only the supervisor writes shards.
	mu     sync.RWMutex
	shards map[catalog.PartitionID]*actors.Ref
}

// New returns a runtime that coordinates nothing until Start.
func New[R Request, S comparable](options Options[R, S]) *Runtime[R, S] {
	return &Runtime[R, S]{Options: options, shards: map[catalog.PartitionID]*actors.Ref{}}
}

// Start follows the catalog, once the broker's replicas do.
func (r *Runtime[R, S]) Start() {
	r.supervisor = r.System.Spawn(actors.Spec{Name: r.Noun + "s", New: func() actors.Actor { return &supervisor[R, S]{Runtime: r} }})
	r.Replicas.Served().Follow(func() { r.supervisor.Send(review{}) })
}

// Close stops a runtime that has started, and fails all that waits on it.
func (r *Runtime[R, S]) Close() { r.System.Stop(r.supervisor) }

// PartitionFor returns the partition of a coordinator's topic that holds a key.
// It is the one that Kafka would choose, which operators' scripts work out too.
func PartitionFor(topic *catalog.Topic, key string) *catalog.Partition {
	return topic.Partitions[IndexFor(key, len(topic.Partitions))]
}

// IndexFor is PartitionFor, for a topic of that many partitions.
func IndexFor(key string, partitions int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		hash = 0
	}
	return max(hash, -hash) % int32(partitions)
}

// Send hands a request to its machine. It never blocks.
func (r *Runtime[R, S]) Send(request R) { r.send(asked[R]{request: request}) }

func (r *Runtime[R, S]) send(message asked[R]) {
	request := message.request
	topic := r.Replicas.Served().Current().TopicNamed(r.Topic)
	if topic == nil {
		request.Fail(errNotCoordinator)
		return
	}
	if shard, err := r.shardOf(PartitionFor(topic, request.Key())); err != nil {
		request.Fail(err)
	} else {
		shard.Send(message)
	}
}

func (r *Runtime[R, S]) shardOf(partition *catalog.Partition) (*actors.Ref, error) {
	if partition.Leader != r.Broker {
		return nil, errNotCoordinator
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if shard := r.shards[partition.ID]; shard != nil {
		return shard, nil
	}
	return nil, errLoading
}

// List returns the committed summary of every machine that this broker runs.
func (r *Runtime[R, S]) List(ctx context.Context) (map[string]S, error) {
	all := map[string]S{}
	topic := r.Replicas.Served().Current().TopicNamed(r.Topic)
	if topic == nil {
		return all, nil
	}
	for _, partition := range topic.Partitions {
		if partition.Leader != r.Broker {
			continue
		}
		shard, err := r.shardOf(partition)
		if err != nil {
			return nil, err
		}
		request := listing[S]{into: all, done: make(chan error, 1)}
		shard.Send(request)
		select {
		case err = <-request.done:
		case <-ctx.Done():
			err = errLoading
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// asked is a request on its way to its shard.
type asked[R Request] struct {
	request R
	// enlistment is nil outside a transaction.
	enlistment *Enlistment
}

// Refuse implements actors.Request.
func (a asked[R]) Refuse() { a.request.Fail(errNotCoordinator) }

// listing lends a shard a map to add its summaries to.
type listing[S any] struct {
	into map[string]S
	done chan error
}

// Refuse implements actors.Request.
func (l listing[S]) Refuse() {
	select {
	case l.done <- errLoading:
	default:
	}
}
