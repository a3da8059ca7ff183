package replica

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors"
)

// swept is a sweep's message to one replica. A mailbox holds at most one of a
// kind, however short the interval and however slow the replica.
type swept struct{ queued *atomic.Bool }

func (s swept) queue() bool { return !s.queued.Swap(true) }

func (s swept) done() { s.queued.Store(false) }

// Refuse implements actors.Request.
func (s swept) Refuse() { s.done() }

type (
	// expire has a replica apply retention.
	expire struct{ swept }
	// reviewCleaning has it consider its log for compaction.
	reviewCleaning struct{ swept }

	retentionDue struct{}
	cleaningDue  struct{}
	scrubDue     struct{}
	// spaceWanted has retention applied ahead of its time.
	spaceWanted struct{}
)

// leastCleanerBackoff keeps a log.cleaner.backoff.ms of 0 from taking a core.
const leastCleanerBackoff = 10 * time.Millisecond

// sweeper keeps the time for all of a broker's replicas, so that an idle one
// needs no timer. A replica with nothing to do touches no file and stays idle.
type sweeper struct {
	*Service
	ctx *actors.Context
}

func (s *sweeper) Start(ctx *actors.Context) error {
	s.ctx = ctx
	ctx.After(s.Settings.RetentionCheckInterval, retentionDue{})
	ctx.After(s.live().CleanerBackoff, cleaningDue{})
	if s.Settings.ScrubRate > 0 {
		ctx.After(min(s.Settings.ScrubInterval, firstScrubAfter), scrubDue{})
	}
	return nil
}

func (s *sweeper) Receive(message any) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch message.(type) {
	case retentionDue:
		s.ctx.After(s.Settings.RetentionCheckInterval, message)
		s.expire()
	case spaceWanted:
		s.expire()
	case cleaningDue:
		s.ctx.After(max(s.live().CleanerBackoff, leastCleanerBackoff), message)
		for _, slot := range s.orderedSlots() {
			if due := (reviewCleaning{swept{&slot.reviewQueued}}); slot.view.Load().Settings.Compact && due.queue() {
				slot.actor.Load().Send(due)
			}
		}
	case scrubDue:
		s.ctx.After(s.Settings.ScrubInterval, message)
		// A round starts anywhere, or restarts could keep it from ever reaching the last logs.
		slots := s.orderedSlots()
		first := s.System.Random() % uint64(max(len(slots), 1))
		for _, slot := range slices.Concat(slots[first:], slots[:first]) {
			if due := (scrubWanted{swept{&slot.scrubQueued}}); due.queue() {
				slot.actor.Load().Send(due)
			}
		}
	}
	return nil
}

func (s *sweeper) expire() {
	for _, slot := range s.orderedSlots() {
		view, due := slot.view.Load(), expire{swept{&slot.expireQueued}}
		if view.Settings.Delete && view.Partition.Leader == s.self.ID && due.queue() {
			slot.actor.Load().Send(due)
		}
	}
}

func (*sweeper) Stop(error) {}
