package shard

import (
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/partitions/batch"
)

// occasion is why a shard sends a machine a turn.
type occasion int

const (
	requested occasion = iota
	resumed
	swept
	topicsDeleted
	transactionEnded
)

// turn is a message from the shard. Its number lets the shard drop an empty
// machine without losing a request that is on its way there.
type turn[R Request] struct {
	number   uint64
	occasion occasion
	request  R
	// producer is whose transaction a request is part of, or NoProducer.
	producer batch.Producer
	marker   batch.Marker
}

// Refuse implements actors.Request.
func (t turn[R]) Refuse() {
	if t.occasion == requested {
		t.request.Fail(errNotCoordinator)
	}
}

type alarm struct{}

// stalledRetry is how long an alarm is put off while nothing can commit.
const stalledRetry = time.Second

// occupant is the actor around one machine.
type occupant[R Request, S comparable] struct {
	seat *seat[R, S]
	ctx  *actors.Context
	// machine is nil while it is being replayed after a failure.
	machine Machine[R, S]
	// missed holds the markers that came meanwhile, which the replay may not reach.
	missed []batch.Marker

	// step outlives a panic, so that the replies in it are not lost.
	step     Step
	share    share
	lastTurn uint64
	alarm    *actors.Timer
	alarmAt  time.Time
}

func (o *occupant[R, S]) Start(ctx *actors.Context) error {
	o.ctx = ctx
	if first := o.seat.first; first != nil {
		o.seat.first = nil
		o.adopt(first)
	} else {
		o.replay()
	}
	return nil
}

func (o *occupant[R, S]) adopt(machine Machine[R, S]) {
	o.machine = machine
	for _, marker := range o.missed {
		endTransaction(machine, marker)
	}
	o.missed = nil
	if _, exists := machine.Summary(); exists {
		o.run(machine.Resume)
	}
}

// replay rebuilds this machine alone, once all that it wrote is in the log.
func (o *occupant[R, S]) replay() {
	shard, key, self, owner := o.seat.shard, o.seat.key, o.ctx.Self(), o.ctx
	loaded := func(replayed *replayed[R, S], err error) {
		if err != nil {
			// The log is the shard's, and only the shard can hand it on.
			shard.self.Send(inIncarnation{shard.ctx, func() error { return err }})
			return
		}
		self.Send(inIncarnation{owner, func() error {
			o.adopt(replayed.machine(key, shard.New))
			return nil
		}})
	}
	shard.self.Send(&entry[R, S]{seat: o.seat, replies: []func(error){func(err error) {
		if err != nil {
			return // The shard is ending, and its machines with it.
		}
		self.Send(inIncarnation{owner, func() error {
			shard.load(owner, func(other string) bool { return other == key }, loaded)
			return nil
		}})
	}}})
}

func (o *occupant[R, S]) Receive(message any) error {
	switch message := message.(type) {
	case turn[R]:
		o.lastTurn = message.number
		o.take(message)
	case *roundTrip:
		message.back()
	case *glance[R, S]:
		o.show(message)
	case alarm:
		o.alarm = nil
		// Members whose requests are being refused must not be expelled for silence.
		if o.seat.shard.stalled.Load() {
			o.wakeAt(o.ctx.Now().Add(stalledRetry))
		} else {
			o.run(o.machine.Tick)
		}
	case inIncarnation:
		if message.owner == o.ctx {
			return message.run()
		}
	}
	return nil
}

func (o *occupant[R, S]) take(t turn[R]) {
	switch {
	case o.machine == nil && t.occasion == requested:
		t.request.Fail(errLoading)
	case o.machine == nil && t.occasion == transactionEnded:
		o.missed = append(o.missed, t.marker)
	case o.machine == nil:
	case t.occasion == requested:
		o.runFor(t.producer, func(step *Step) { o.machine.Serve(t.request, step) })
	case t.occasion == transactionEnded:
		o.run(func(*Step) { endTransaction(o.machine, t.marker) })
	case t.occasion == resumed:
		o.run(o.machine.Resume)
	case t.occasion == swept:
		o.run(o.machine.Sweep)
	case t.occasion == topicsDeleted:
		o.run(o.machine.TopicsDeleted)
	}
}

func endTransaction[R Request, S comparable](machine Machine[R, S], marker batch.Marker) {
	machine.(Participant).EndTransaction(marker.Producer.ID, marker.Commit)
}

func (o *occupant[R, S]) run(event func(*Step)) { o.runFor(batch.NoProducer, event) }

// runFor has the machine take a step, and hands the outcome to the shard.
func (o *occupant[R, S]) runFor(producer batch.Producer, event func(*Step)) {
	shard := o.seat.shard
	o.step = Step{Now: o.ctx.Now(), Catalog: shard.Replicas.Served().Current(), Epoch: shard.epoch}
	shard.room.offer(&o.share, shard.MaxBytes, &o.step)
	event(&o.step)
	shard.room.announce(&o.step)
	outcome := &entry[R, S]{
		seat: o.seat, records: o.step.Records, cuts: o.step.cuts, producer: producer, replies: o.step.Replies, decisions: o.step.Decisions,
		reports: true, turn: o.lastTurn,
	}
	if o.step.Final && len(outcome.records) == 0 {
		outcome.replies = []func(error){shard.onceConfirmed(outcome.replies)}
	}
	size := 0
	if outcome.summary, outcome.exists = o.machine.Summary(); outcome.exists {
		size = machineCost + o.machine.Size()
	}
	shard.room.settle(&o.share, size, o.step.Full)
	if !o.step.Wake.IsZero() {
		o.wakeAt(o.step.Wake)
	}
	o.step = Step{}
	shard.self.Send(outcome)
}

// wakeAt leaves an earlier alarm as it is, so a heartbeat costs no timer.
func (o *occupant[R, S]) wakeAt(at time.Time) {
	if o.alarm == nil || at.Before(o.alarmAt) {
		o.alarm.Stop()
		o.alarm, o.alarmAt = o.ctx.After(at.Sub(o.ctx.Now()), alarm{}), at
	}
}

func (o *occupant[R, S]) Stop(error) {
	o.alarm.Stop()
	o.seat.shard.room.settle(&o.share, 0, false)
	for _, reply := range o.step.Replies {
		reply(errNotCoordinator)
	}
	if o.machine != nil {
		o.machine.Close(errNotCoordinator)
	}
}
