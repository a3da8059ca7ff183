package replica

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
)

// greetingInterval is how long a follower waits for an answer to its greeting.
const greetingInterval = 500 * time.Millisecond

// follower is a replica's state while another leads, for one epoch.
type follower struct {
	*Replica
	// reconciled means that the leader has found our log to be a prefix of its
	// own. That stays true for the epoch, and nothing is appended before it is.
	reconciled bool
	greetedAt  time.Time

	// round is that of the latest push; ackDue and resend are what we owe for it.
	round          Round
	ackDue, resend bool
	rollCall       RollCall
	// acked is the end that the latest ack gave.
	acked batch.Offset
	// refused is where the last push ended that was not sound.
	refused batch.Offset

	// leaderWatermark is the highest that a push has carried, which may be past our end.
	leaderWatermark batch.Offset
	// readAt is when a consumer was last served.
	readAt time.Time
}

func (r *Replica) follow(now time.Time) error {
	r.follower = &follower{Replica: r}
	// The leader takes a greeting's end offset for an ack.
	if err := r.syncIfDue(now); err != nil {
		return err
	}
	r.follower.greet(now)
	return nil
}

func (f *follower) greet(now time.Time) {
	f.greetedAt = now
	f.effects.Send(f.view.Partition.Leader, &Greeting{Route: f.route(f.view.Self.Epoch), Last: f.last()})
}

func (f *follower) idle() bool { return f.reconciled || f.view.silent(f.view.Partition.Leader) }

func (f *follower) tick(now time.Time) {
	if !f.idle() && now.Sub(f.greetedAt) >= greetingInterval {
		f.greet(now)
	}
}

func (f *follower) receive(message Message, batches []byte, now time.Time) error {
	forUs := message.route().FollowerEpoch == f.view.Self.Epoch
	switch message := message.(type) {
	case *Invite:
		if !f.reconciled {
			f.greet(now)
		}
	case *Diverged:
		if forUs && !f.reconciled && message.Greeted == f.last() {
			return f.truncate(message.Leader, now)
		}
	case *Push:
		if forUs {
			return f.store(message, batches, now)
		}
	}
	return nil
}

// truncate cuts the log where the leader epochs say that it diverges, and never
// at the high watermark, which may be stale (KIP-101). The leader's epoch may be
// one that we never had, so we ask again until both agree (KIP-279).
func (f *follower) truncate(leader EpochEnd, now time.Time) error {
	before := f.log.EndOffset()
	if err := f.log.Truncate(min(leader.End, f.endOfEpoch(leader.Epoch).End), now); err != nil {
		return err
	}
	if end := f.log.EndOffset(); end < before {
		level := slog.LevelInfo
		cause := fmt.Sprintf("the log of %v, which leads epoch %d, does not have them", f.view.Partition.Leader, f.view.Partition.LeaderEpoch)
		if end < f.highWatermark {
			level, cause = slog.LevelWarn, cause+fmt.Sprintf("; those below %d had been committed", f.highWatermark)
			f.highWatermark = end
		}
		f.effects.Decide(f.decision("truncation", level, cause, "dropped offsets [%d,%d)", end, before))
	}
	f.greet(now)
	return nil
}

func (f *follower) store(push *Push, batches []byte, now time.Time) error {
	// The leader pushes only once it has accepted a greeting.
	f.reconciled, f.ackDue, f.flushDue = true, true, true
	f.rollCall = max(f.rollCall, push.RollCall)
	if push.Round != f.round {
		f.round, f.resend = push.Round, false
	}
	if err := f.resetIfLeftBehind(push, now); err != nil {
		return err
	}
	if push.From != f.log.EndOffset() {
		f.resend = true
	} else if len(batches) > 0 {
		if err := f.append(push, batches, now); err != nil {
			return fmt.Errorf("store offsets [%d,%d) from %v: %w", push.From, push.To, f.view.Partition.Leader, err)
		}
	}
	end := f.log.EndOffset()
	f.leaderWatermark = max(f.leaderWatermark, push.HighWatermark)
	if committed := min(push.HighWatermark, end); committed > f.highWatermark {
		f.highWatermark = committed
		f.watches.wake()
	}
	f.log.NoteCommitted(f.highWatermark)
	// One that is still copying the leader's first segment waits until it can
	// move its start in one step, since each step is a sync. A full one cannot wait.
	if start := min(push.Start, end); f.log.StartOffset() < start && (start == push.Start || f.view.full(f.view.Self.ID)) {
		if err := f.deleteBelow(start, fmt.Sprintf("%v, which leads, has deleted them", f.view.Partition.Leader), now); err != nil {
			return err
		}
	}
	if end == push.EpochStart {
		// A new leader writes no record of its own, so without this nothing would
		// show that our log is as complete as the one that won this epoch.
		return f.log.RecordEpoch(push.LeaderEpoch)
	}
	return nil
}

// resetIfLeftBehind gives up a log that the leader's pushes cannot continue. Such
// a log lacks committed records, so it is neither in sync nor eligible.
func (f *follower) resetIfLeftBehind(push *Push, now time.Time) error {
	if err := f.log.NotePurge(push.Purge); err != nil {
		return err
	}
	switch leader, end := f.view.Partition.Leader, f.log.EndOffset(); {
	case push.Origin != nil && end < push.From:
		return f.reset(*push.Origin, push.Gaps, fmt.Sprintf("%v, which leads, has deleted the records that came next", leader), now)
	case f.log.MissesTombstones(push.Gaps):
		return f.reset(log.NoOrigin, push.Gaps, fmt.Sprintf("%v, which leads, has purged tombstones or markers that never came here, up to offset %d", leader, push.Gaps.Purged), now)
	}
	return nil
}

func (f *follower) reset(origin log.Origin, gaps log.Gaps, cause string, now time.Time) error {
	start, end := f.log.StartOffset(), f.log.EndOffset()
	if err := f.log.Rebase(origin, gaps, now); err != nil {
		return err
	}
	f.highWatermark = origin.Base
	f.watches.wake()
	f.effects.Decide(f.decision("reset", slog.LevelInfo, cause, "dropped offsets [%d,%d), to copy the log from offset %d", start, end, origin.Base))
	return nil
}

// flushed sends one ack for all the pushes since the last.
func (f *follower) flushed(now time.Time) {
	if f.ackDue {
		f.effects.Send(f.view.Partition.Leader, &Ack{
			Route: f.route(f.view.Self.Epoch), Round: f.round, RollCall: f.rollCall,
			Start: f.log.StartOffset(), End: f.log.EndOffset(), HighWatermark: f.highWatermark, Resend: f.resend, last: f.acked,
			HasReaders: now.Sub(f.readAt) <= readerMemory,
		})
		f.ackDue, f.resend, f.acked = false, false, f.log.EndOffset()
	}
}
