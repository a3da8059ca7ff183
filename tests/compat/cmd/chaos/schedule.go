package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// An aim is how a strike finds its victim.
type aim int

const (
	atAnyBroker aim = iota
	atALeader
	atTheController
	aims
)

// A strike is one fault, as planned.
type strike struct {
	fault *fault
	aim   aim
	// victim and peer are lots, which choose among whatever candidates there are at the time.
	victim, peer int
	// then is the wait before the next step, and afterHealing that once this one is healed.
	then, afterHealing time.Duration
}

// An episode is some faults that overlap. All strike in turn, and then all are healed.
type episode struct {
	strikes []strike
	// healing is the order, as indexes of strikes.
	healing []int
	calm    time.Duration
}

func (e episode) length() time.Duration {
	length := e.calm
	for _, s := range e.strikes {
		length += s.then + s.afterHealing
	}
	return length
}

// A schedule plans episodes from its seed alone, whatever the cluster does.
type schedule struct {
	random *rand.Rand
	// deck deals every fault once before any comes again.
	deck []int
}

func newSchedule(seed uint64) *schedule { return &schedule{random: rand.New(rand.NewPCG(seed, 0))} }

// episodes plans the next ones, to fill a duration.
func (s *schedule) episodes(duration time.Duration) (planned []episode) {
	for duration > 0 {
		e := episode{healing: s.random.Perm(1 + s.random.IntN(3)), calm: time.Second + s.upTo(3*time.Second)}
		for range e.healing {
			e.strikes = append(e.strikes, s.strike())
		}
		planned, duration = append(planned, e), duration-e.length()
	}
	return planned
}

func (s *schedule) strike() strike {
	if len(s.deck) == 0 {
		s.deck = s.random.Perm(len(faults))
	}
	next := strike{
		fault: &faults[s.deck[0]], aim: aim(s.random.IntN(int(aims))), victim: s.random.Int(), peer: s.random.Int(),
		then: s.upTo(4 * time.Second), afterHealing: s.upTo(time.Second),
	}
	s.deck = slices.Delete(s.deck, 0, 1)
	// Some steps fall within the recovery from the one before, and the rest around the brokers' timeouts.
	if s.random.IntN(4) == 0 {
		next.then /= 20
	}
	return next
}

func (s *schedule) upTo(most time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(most)))
}
