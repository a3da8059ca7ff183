package trace

import (
	"slices"

	"github.com/troupe/troupe/bus"
)

const (
	// lookBack is how many events are kept until the write is known. Its request comes before the
	// append that gives it its offset, and where clocks differ even its acks may.
	lookBack = 1 << 14
	// maxPushes bounds the steps of a write that is pushed again and again.
	maxPushes = 64
)

// Pursuit picks the steps of one write out of a trace. A request, its append and its reply
// share an id. The rest are found by the offsets that they cover, in the append's leader epoch.
type Pursuit struct {
	// Filter says which writes may be chosen.
	Filter *Filter
	// Offset chooses the write that holds it. If it is nil, the first request is chosen.
	Offset *int64

	recent []*bus.Event
	// chosen is the request or the append.
	chosen     *bus.Event
	passedOver bool

	// stored is the append, or the decision that the batch is a duplicate.
	request, stored, watermark, answer *bus.Event
	pushes, acks                       []*bus.Event
	// passed has the steps which a later one of their kind shows to have happened.
	passed map[step]bool
	// holes has the brokers of which events were missed, and ended says why no step can follow.
	holes []bus.NodeID
	ended string
}

// step is a kind of event, and the follower that it goes to or comes from, if any.
type step struct{ kind, follower string }

// Note takes an event that is too early for its write to be chosen.
func (p *Pursuit) Note(event *bus.Event) { p.take(event, false) }

// Take takes the next event.
func (p *Pursuit) Take(event *bus.Event) { p.take(event, true) }

func (p *Pursuit) take(event *bus.Event, eligible bool) {
	if event.Kind == kindTopicDeleted {
		// Its successor of the same name will have the same epochs and offsets.
		p.recent = slices.DeleteFunc(p.recent, func(e *bus.Event) bool { return e.About[roleTopic] == event.About[roleTopic] })
		if p.chosen != nil && p.chosen.About[roleTopic] == event.About[roleTopic] {
			p.ended = "the topic was deleted"
		}
	}
	if event.Write == nil && event.Offsets == nil && event.Kind != bus.KindMissed {
		return
	}
	if p.stored == nil {
		p.recent = appendWithin(p.recent, event, lookBack)
	}
	if p.chosen == nil {
		admitted := p.Filter.Admits(event)
		if !admitted || !eligible || !p.chooses(event) {
			p.passedOver = p.passedOver || admitted && p.Offset != nil && event.Kind == kindAppend && event.Offsets != nil && event.Offsets.From > *p.Offset
			return
		}
		p.chosen, p.passed = event, map[step]bool{}
	}
	wasStored := p.stored != nil
	if p.match(event); p.stored != nil && !wasStored {
		for _, earlier := range p.recent[:len(p.recent)-1] {
			// A duplicate waits only for what is still to happen to its original.
			if p.stored.Kind == kindAppend || earlier.Write != nil {
				p.match(earlier)
			}
		}
		p.recent = nil
	}
}

func (p *Pursuit) chooses(event *bus.Event) bool {
	if p.Offset == nil {
		return event.Kind == kindProduce && event.Write != nil
	}
	return event.Kind == kindAppend && event.Offsets != nil && event.Offsets.From <= *p.Offset && *p.Offset < event.Offsets.To
}

func (p *Pursuit) match(event *bus.Event) {
	chosen := p.chosen
	switch {
	case event.Kind == bus.KindMissed:
		if !slices.Contains(p.holes, event.Broker) {
			p.holes = append(p.holes, event.Broker)
		}
	case event == chosen, event.Write != nil && chosen.Write != nil && event.Write.ID != 0 && event.Write.ID == chosen.Write.ID && event.Broker == chosen.Broker:
		switch {
		case event.Kind == kindProduce:
			p.request = event
		case event.Kind == kindReply, event.Kind == kindHangUp:
			p.answer = event
		case event.Offsets != nil:
			p.stored = event
		}
	case p.stored != nil && event.Offsets != nil && p.ended == "" &&
		event.About[roleTopic] == chosen.About[roleTopic] && event.About[rolePartition] == chosen.About[rolePartition]:
		p.matchOffsets(event)
	}
}

// matchOffsets goes by the write's last offset: a batch is pushed, acked and committed whole.
func (p *Pursuit) matchOffsets(event *bus.Event) {
	ours, theirs := p.stored.Offsets, event.Offsets
	if theirs.LeaderEpoch > ours.LeaderEpoch && event.Kind == kindWatermark {
		p.ended = "its leader's epoch has ended, and the same offsets may now hold other records"
	}
	if theirs.LeaderEpoch != ours.LeaderEpoch || theirs.To < ours.To {
		return
	}
	covers := theirs.From < ours.To
	switch event.Kind {
	case kindPush:
		if p.passed[step{kindPush, event.To}] = true; covers && len(p.pushes) < maxPushes {
			p.pushes = append(p.pushes, event)
		}
	case kindAck:
		// Once one has been dropped, any later one does its work.
		repeats := first(p.acks, func(ack *bus.Event) bool { return ack.From == event.From }) != nil
		if p.passed[step{kindAck, event.From}] = !event.Dropped; (covers || repeats) && p.ackOf(event.From) == nil && (!repeats || !event.Dropped) {
			p.acks = append(p.acks, event)
		}
	case kindWatermark:
		if p.passed[step{kind: kindWatermark}] = true; covers {
			p.watermark = event
		}
	}
}

func (p *Pursuit) ackOf(follower string) *bus.Event {
	return first(p.acks, func(ack *bus.Event) bool { return ack.From == follower && !ack.Dropped })
}

func (p *Pursuit) pushTo(follower string) *bus.Event {
	return first(p.pushes, func(push *bus.Event) bool { return push.To == follower })
}

func first(events []*bus.Event, wanted func(*bus.Event) bool) *bus.Event {
	if at := slices.IndexFunc(events, wanted); at >= 0 {
		return events[at]
	}
	return nil
}

// Chosen reports whether the write has been found.
func (p *Pursuit) Chosen() bool { return p.chosen != nil }

// Passed reports that the log has grown past Offset, and that its append was not seen.
func (p *Pursuit) Passed() bool { return p.passedOver && p.chosen == nil }

// Answered reports whether the write's producer has nothing more to wait for.
func (p *Pursuit) Answered() bool {
	return p.answer != nil || p.stored != nil && !p.awaitsAnswer()
}

// awaitsAnswer is false for acks=0, and for a write whose reply could not be told from others'.
func (p *Pursuit) awaitsAnswer() bool {
	write := p.chosen.Write
	return write != nil && write.ID != 0 && write.Acks != "0"
}

// Done reports whether every step that is to be expected has been seen.
func (p *Pursuit) Done() bool {
	switch {
	case !p.Answered():
		return false
	case p.stored == nil:
		return p.answer.Write.Error != "" && p.answer.Write.Error != timedOut
	case p.stored.Kind != kindAppend || p.ended != "":
		return true
	}
	return p.watermark != nil && !slices.ContainsFunc(p.stored.Offsets.Followers, func(id bus.NodeID) bool { return p.ackOf(id.String()) == nil })
}

const (
	// timedOut is the one refusal after which a batch may yet be appended.
	timedOut    = "REQUEST_TIMED_OUT"
	afterAppend = "NOT_ENOUGH_REPLICAS_AFTER_APPEND"
)

// Steps returns the write's events in their order. That is the order of the leader's clock, but
// an ack has its follower's, and so is kept after its push and before the watermark that it moved.
func (p *Pursuit) Steps() []*bus.Event {
	steps := slices.Concat([]*bus.Event{p.request, p.stored}, p.pushes, p.acks, []*bus.Event{p.watermark, p.answer})
	steps = slices.DeleteFunc(steps, func(event *bus.Event) bool { return event == nil })
	slices.SortStableFunc(steps, func(a, b *bus.Event) int {
		first, _ := p.timeOf(a)
		second, _ := p.timeOf(b)
		return first.Compare(second)
	})
	return steps
}
