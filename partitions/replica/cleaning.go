package replica

// Every replica compacts its own log, in its own time. A follower that finds its
// leader to have purged tombstones or markers which it never got starts again from
// nothing, so no replica has to wait for one that is away.

import (
	"errors"
	"log/slog"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
)

// ReviewCleaning has CleaningDue look again, for what only time has changed.
func (r *Replica) ReviewCleaning(now time.Time) error {
	r.consideredEnd = batch.NoOffset
	return r.log.RollIfOverdue(now)
}

// CleaningDue reports whether Clean has a job. It is cheap enough to follow every
// event: it says so once for each segment that becomes cleanable, and each review.
func (r *Replica) CleaningDue(now time.Time) bool {
	if !r.view.Settings.Compact {
		return false
	}
	end := r.log.CleanableEnd(r.highWatermark)
	if end == r.consideredEnd {
		return false
	}
	r.consideredEnd = end
	return r.log.CleaningCause(r.cleanLimits(now), now) != ""
}

// Clean returns a job, or nil. After each Run it must come back through Cleaned.
func (r *Replica) Clean(keyBytes int64, now time.Time) *log.CleanJob {
	return r.log.Clean(r.cleanLimits(now), keyBytes, now)
}

// cleanLimits holds tombstones and markers for a follower that is on its way to them,
// which might otherwise start again for ever. Safety does not rest on it.
func (r *Replica) cleanLimits(now time.Time) log.CleanLimits {
	limits := log.CleanLimits{Committed: r.highWatermark, Purge: r.highWatermark}
	if r.leader != nil {
		for _, follower := range r.leader.followers {
			if r.leader.reachable(follower) && r.view.Active[follower.id] == follower.epoch && now.Sub(follower.movedAt) <= r.view.MaxLag {
				limits.Purge = min(limits.Purge, follower.end)
			}
		}
	}
	return limits
}

// Cleaned takes in what a job has done, and reports whether it must run again.
func (r *Replica) Cleaned(job *log.CleanJob, now time.Time) (more bool, err error) {
	if more, err = r.log.Swap(job, now); more || err != nil {
		return more, err
	}
	report := job.Report()
	switch {
	case report.Failure == nil:
		r.consideredEnd = batch.NoOffset // There may be keys left for another pass.
		r.effects.Decide(r.decision("compaction", slog.LevelInfo, report.Cause,
			"cleaned offsets [%d,%d); removed=%d purged=%d segments=%d→%d bytes=%d→%d", report.From, report.To,
			report.Removed, report.Purged, report.SegmentsBefore, report.SegmentsAfter, report.BytesBefore, report.BytesAfter))
	case errors.Is(report.Failure, log.ErrOvertaken):
		r.consideredEnd = batch.NoOffset
	default:
		r.effects.Decide(r.decision("compaction", slog.LevelError, report.Failure.Error(), "gave up at offset %d, until the next review", report.To))
		return false, r.log.NoticeDamage(report.Failure)
	}
	return false, nil
}
