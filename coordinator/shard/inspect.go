package shard

import (
	"context"
	"slices"
	"sync"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
)

// Subject files the decisions about a machine.
func Subject(noun, key string) bus.Subject { return bus.Subject(noun + " " + key) }

// Inspection is what a broker's machines showed of themselves.
type Inspection[V any] struct {
	Seen map[string]V
	// Unseen are the machines that were wanted and did not answer, and Unheard the
	// partitions whose shards did not, as one that is still loading does not.
	Unseen  []string
	Unheard []int32
}

// Selection chooses machines: those with these keys, and any that Also accepts.
type Selection[S any] struct {
	Keys []string
	Also func(summary S) bool
}

// Inspect calls view inside each selected machine's actor, and waits no longer than
// ctx. It passes no journal, so it works while nothing commits, and may show what
// a failover would take back: it is for people, never for clients.
func Inspect[R Request, S comparable, V any](
	ctx context.Context, r *Runtime[R, S], selection Selection[S], view func(Machine[R, S], *catalog.Catalog) V,
) Inspection[V] {
	found := Inspection[V]{Seen: map[string]V{}}
	c := r.Replicas.Served().Current()
	topic := c.TopicNamed(r.Topic)
	if topic == nil {
		return found
	}
	keys := keysByPartition(topic, selection.Keys)

	// Each answer is a function that is run here, so that a late one touches nothing.
	answers := newInbox()
	shards, machines, awaited := map[int32]bool{}, map[string]bool{}, 0
	look := func(key string) *glance[R, S] {
		return &glance[R, S]{ctx: ctx, done: sync.OnceFunc(func() { answers.put(func() { awaited-- }) }), at: func(machine Machine[R, S]) {
			seen := view(machine, c)
			answers.put(func() { found.Seen[key] = seen })
		}}
	}
	for _, partition := range topic.Partitions {
		if partition.Leader != r.Broker || (selection.Also == nil && keys[partition] == nil) {
			continue
		}
		shards[partition.ID.Index] = true
		if shard, err := r.shardOf(partition); err == nil {
			awaited++
			shard.Send(&tour[R, S]{
				ctx:       ctx,
				selection: Selection[S]{Keys: keys[partition], Also: selection.Also},
				visit: func(key string) *glance[R, S] {
					answers.put(func() { machines[key], awaited = true, awaited+1 })
					return look(key)
				},
				toured: func() { answers.put(func() { delete(shards, partition.ID.Index) }) },
				done:   sync.OnceFunc(func() { answers.put(func() { awaited-- }) }),
			})
		}
	}
	for awaited > 0 && ctx.Err() == nil {
		answers.run(ctx)
	}
	for _, key := range sortedKeys(machines) {
		if _, seen := found.Seen[key]; !seen {
			found.Unseen = append(found.Unseen, key)
		}
	}
	found.Unheard = sortedKeys(shards)
	return found
}

// keysByPartition has each key once, since each costs its machine a whole view.
func keysByPartition(topic *catalog.Topic, keys []string) map[*catalog.Partition][]string {
	sorted := map[*catalog.Partition][]string{}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		partition := PartitionFor(topic, key)
		sorted[partition] = append(sorted[partition], key)
	}
	return sorted
}

// inbox is a queue that never blocks an actor. It holds a few entries for each machine.
type inbox struct {
	mu      sync.Mutex
	waiting []func()
	filled  chan struct{}
}

func newInbox() *inbox { return &inbox{filled: make(chan struct{}, 1)} }

func (i *inbox) put(answer func()) {
	i.mu.Lock()
	i.waiting = append(i.waiting, answer)
	i.mu.Unlock()
	select {
	case i.filled <- struct{}{}:
	default:
	}
}

func (i *inbox) run(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-i.filled:
	}
	i.mu.Lock()
	waiting := i.waiting
	i.waiting = nil
	i.mu.Unlock()
	for _, answer := range waiting {
		answer()
	}
}

// tour asks a shard to pass a glance to each selected machine.
type tour[R Request, S comparable] struct {
	ctx          context.Context
	selection    Selection[S]
	visit        func(key string) *glance[R, S]
	toured, done func()
}

// Refuse implements actors.Request.
func (t *tour[R, S]) Refuse() { t.done() }

func (s *shard[R, S]) guide(t *tour[R, S]) {
	defer t.done()
	if s.seats == nil || t.ctx.Err() != nil {
		return
	}
	for _, key := range t.selection.Keys {
		if seat := s.seats[key]; seat != nil && (seat.exists || seat.uncommitted > 0) {
			seat.actor.Send(t.visit(key))
		}
	}
	if also := t.selection.Also; also != nil {
		for key, seat := range s.seats {
			if seat.exists && also(seat.summary) {
				seat.actor.Send(t.visit(key))
			}
		}
	}
	t.toured()
}

// glance looks at one machine, unless ctx has ended and nobody waits for what it would see.
type glance[R Request, S comparable] struct {
	ctx  context.Context
	at   func(Machine[R, S])
	done func()
}

// Refuse implements actors.Request.
func (g *glance[R, S]) Refuse() { g.done() }

func (o *occupant[R, S]) show(g *glance[R, S]) {
	defer g.done()
	if o.machine != nil && g.ctx.Err() == nil {
		g.at(o.machine)
	}
}
