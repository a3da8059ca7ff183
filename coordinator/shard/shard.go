package shard

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// What a shard receives, beside asked, listing, and what journal.go names.
type (
	// news says that the catalog has changed.
	news     struct{ topicsDeleted bool }
	sweepDue struct{}
	// inIncarnation is work that belongs to one incarnation, and is dropped by
	// any later one.
	inIncarnation struct {
		owner *actors.Context
		run   func() error
	}
)

// shard is the actor for one term of one partition. It is the partition's only
// writer, and the parent of its machines' actors.
type shard[R Request, S comparable] struct {
	*Runtime[R, S]
	term
	ctx  *actors.Context
	self *actors.Ref

	// seats is nil until the log has been replayed.
	seats   map[string]*seat[R, S]
	open    openTransactions
	journal journal[R, S]
	// stalled means that the ISR is below its minimum. The machines' actors read it.
	stalled atomic.Bool
	// rebuffed means that the replica has just refused to be replayed, as one does
	// that is cut off. Clients who were told to wait would miss its successor.
	rebuffed atomic.Bool
	// resigned means that the state may differ from the log, and serves no more.
	resigned bool
}

// seat is what the shard keeps for a machine, across its actor's incarnations.
type seat[R Request, S comparable] struct {
	key   string
	shard *shard[R, S]
	actor *actors.Ref
	// first is the machine that the first incarnation takes. Later ones replay.
	first Machine[R, S]

	// Only the shard touches the rest.

	// turns counts the messages sent to the actor, and uncommitted its entries
	// in the journal.
	turns       uint64
	uncommitted int
	summary     S
	exists      bool
}

func (s *shard[R, S]) Start(ctx *actors.Context) error {
	s.ctx, s.self = ctx, ctx.Self()
	s.journal.shard = s
	began := ctx.Now()
	s.load(ctx, func(string) bool { return true }, func(replayed *replayed[R, S], err error) {
		s.self.Send(inIncarnation{ctx, func() error {
			if err == nil {
				s.begin(replayed, ctx.Now().Sub(began))
			}
			return err
		}})
	})
	return nil
}

// post may be called on any goroutine.
func (s *shard[R, S]) post(run func()) {
	s.self.Send(inIncarnation{s.ctx, func() error {
		run()
		return nil
	}})
}

func (s *shard[R, S]) begin(replayed *replayed[R, S], took time.Duration) {
	s.Replicas.Send(&replica.Tenure{Partition: s.partition, LeaderEpoch: s.epoch, Reply: func(_ struct{}, err error) {
		s.post(func() { s.resign(err) })
	}})
	s.journal.end, s.open = replayed.end, replayed.open
	s.stalled.Store(stalled(s.Replicas.Served().Current(), s.partition))
	s.seats = make(map[string]*seat[R, S], len(replayed.machines))
	for _, key := range sortedKeys(replayed.machines) {
		if _, exists := replayed.machines[key].Summary(); exists {
			s.seat(key, replayed.machines[key])
		}
	}
	s.ctx.After(s.SweepInterval, sweepDue{})

	level := slog.LevelInfo
	if len(s.seats) == 0 {
		level = slog.LevelDebug
	}
	s.decide(level, fmt.Sprintf("it leads the partition in epoch %d", s.epoch),
		"%v coordinates here: %ss=%d records=%d load-time=%v", s.Broker, s.Noun, len(s.seats), replayed.records, took.Round(time.Microsecond))
}

func (s *shard[R, S]) seat(key string, machine Machine[R, S]) *seat[R, S] {
	added := &seat[R, S]{key: key, shard: s, first: machine}
	added.summary, added.exists = machine.Summary()
	added.actor = s.ctx.Spawn(actors.Spec{
		Name: ActorName(s.Noun, key), Subject: Subject(s.Noun, key), New: func() actors.Actor { return &occupant[R, S]{seat: added} },
	})
	s.seats[key] = added
	return added
}

// ActorName names the actor of a machine.
func ActorName(noun, key string) string { return fmt.Sprintf("%s %.256q", noun, key) }

func (s *shard[R, S]) Receive(message any) error {
	if s.resigned {
		if request, ok := message.(actors.Request); ok {
			request.Refuse()
		}
		return nil
	}
	switch message := message.(type) {
	case asked[R]:
		if err := s.route(message); err != nil {
			message.request.Fail(err)
		}
	case *marking:
		s.mark(message)
	case *entry[R, S]:
		s.journal.add(message)
	case flush:
		s.journal.flush()
	case inIncarnation:
		if message.owner == s.ctx {
			return message.run()
		}
	case listing[S]:
		s.list(message)
	case *tour[R, S]:
		s.guide(message)
	case news:
		stalled := stalled(s.Replicas.Served().Current(), s.partition)
		if s.stalled.Load() && !stalled {
			s.broadcast(resumed) // This comes first, so that no alarm overtakes it.
		}
		if s.stalled.Store(stalled); message.topicsDeleted {
			s.broadcast(topicsDeleted)
		}
	case sweepDue:
		s.ctx.After(s.SweepInterval, sweepDue{})
		if !s.stalled.Load() {
			s.broadcast(swept)
		}
	}
	return nil
}

func (s *shard[R, S]) route(message asked[R]) error {
	key := message.request.Key()
	seat := s.seats[key]
	switch {
	case s.seats == nil && s.rebuffed.Load():
		return errNotCoordinator
	case s.seats == nil:
		return errLoading
	case !message.request.MayWrite() && (seat == nil || seat.uncommitted == 0):
		// It will not enter the journal, which the next two cases bound.
	case s.stalled.Load():
		return errStalled
	case s.journal.backlog >= maxBacklog:
		return errBacklog
	}
	next := turn[R]{occasion: requested, request: message.request, producer: batch.NoProducer}
	if message.enlistment != nil {
		if err := s.admitToTransaction(message.enlistment, key); err != nil {
			return err
		}
		next.producer = message.enlistment.Producer
	}
	if seat == nil {
		seat = s.seat(key, s.New(key))
	}
	seat.send(next)
	return nil
}

func (s *seat[R, S]) send(next turn[R]) {
	s.turns++
	next.number = s.turns
	s.actor.Send(next)
}

func (s *shard[R, S]) broadcast(occasion occasion) {
	for _, key := range sortedKeys(s.seats) {
		s.seats[key].send(turn[R]{occasion: occasion})
	}
}

func (s *shard[R, S]) list(request listing[S]) {
	if s.seats == nil {
		request.Refuse()
		return
	}
	for key, seat := range s.seats {
		if seat.exists {
			request.into[key] = seat.summary
		}
	}
	request.done <- nil
}

// publish makes known what a machine did, now that it is committed.
func (s *shard[R, S]) publish(done *entry[R, S]) {
	seat := done.seat
	if done.reports {
		seat.summary, seat.exists = done.summary, done.exists
	}
	for _, decision := range done.decisions {
		decision.About, decision.Subject = map[string]string{s.Noun: seat.key}, Subject(s.Noun, seat.key)
		s.Tracer.Decide(decision)
	}
	done.reply(nil)
	if done.reports && !seat.exists && seat.turns == done.turn && seat.uncommitted == 0 && s.seats[seat.key] == seat {
		delete(s.seats, seat.key)
		seat.actor.Stop()
	}
}

// onceConfirmed holds replies back until the replica has shown that it still leads.
func (s *shard[R, S]) onceConfirmed(replies []func(error)) func(error) {
	held := &entry[R, S]{replies: replies}
	return func(err error) {
		if err != nil {
			held.reply(err)
			return
		}
		s.Replicas.Send(&replica.Confirm{Partition: s.partition, LeaderEpoch: s.epoch, Reply: func(_ struct{}, err error) {
			if err != nil {
				held.Refuse()
			} else {
				held.reply(nil)
			}
		}})
	}
}

// resign ends a shard whose partition has stopped serving it. That is no failure:
// leaders move. If this broker still leads, the supervisor starts another.
func (s *shard[R, S]) resign(cause error) {
	s.resigned = true
	s.decide(slog.LevelDebug, cause.Error(), "%v coordinates here no longer", s.Broker)
	s.self.Stop()
}

func (s *shard[R, S]) Stop(error) {
	s.journal.fail()
	s.refuseMarkers()
}

func (s *shard[R, S]) decide(level slog.Level, cause, format string, args ...any) {
	summary := bus.Summary{About: catalog.About(s.Topic, s.partition.Index), Detail: fmt.Sprintf(format, args...)}
	s.Tracer.Decide(bus.Decision{Kind: "coordinator", Summary: summary, Cause: cause, Level: level, Subject: s.partition.Subject()})
}

func timestampOf(t time.Time) batch.Timestamp { return batch.Timestamp(t.UnixMilli()) }

// sortedKeys keeps the order of a map from deciding that of messages, which a seed could not replay.
func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
