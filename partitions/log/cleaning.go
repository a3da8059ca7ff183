package log

// Compaction, in five files. This one decides when to clean, cleaner.go does it
// on another goroutine, sieve.go says what is kept, outcomes.go knows what became
// of each transaction, and swap.go takes the result in.

import (
	"fmt"
	"sort"
	"time"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/batch"
)

// CleanLimits is what a log's owner allows the cleaner.
type CleanLimits struct {
	// Committed ends the records that may be cleaned, or may replace others.
	Committed batch.Offset
	// Purge ends the tombstones and markers that may be dropped.
	Purge batch.Offset
}

// sealedBelow returns the segments that have rolled and end at or below limit.
func (l *Log) sealedBelow(limit batch.Offset) []*segment {
	sealed := l.segments[:max(len(l.segments)-1, 0)]
	return sealed[:sort.Search(len(sealed), func(i int) bool { return sealed[i].End > limit })]
}

// CleanableEnd returns where the segments end that have rolled, and are committed
// and synced, as are the markers of all their transactions. A record that a loss of
// power could take, or make undecided again, must not replace another.
func (l *Log) CleanableEnd(committed batch.Offset) batch.Offset {
	cleanable := l.sealedBelow(min(committed, l.state.RecoveryPoint))
	if len(cleanable) > 0 {
		cleanable = l.sealedBelow(cleanable[len(cleanable)-1].stableEnd())
	}
	if len(cleanable) > 0 {
		return cleanable[len(cleanable)-1].End
	}
	return l.bounds.Base
}

// overdue reports whether a record has waited too long for the cleaner.
func (l *Log) overdue(appended, now batch.Timestamp) bool {
	return l.settings.Compact && olderThan(appended, l.settings.MaxCompactionLag, now)
}

// RollIfOverdue lets the cleaner at an active segment that is older than
// max.compaction.lag.ms, though nothing more is written.
func (l *Log) RollIfOverdue(now time.Time) error {
	if len(l.segments) == 0 || l.active().Size == 0 || !l.overdue(l.active().firstAppend, timestampOf(now)) {
		return nil
	}
	if err := l.beginChange(); err != nil {
		return err
	}
	return l.roll()
}

// CleaningCause says why the log should be cleaned, or is "" if it need not be.
func (l *Log) CleaningCause(limits CleanLimits, now time.Time) string {
	_, cause := l.chooseSegments(limits, timestampOf(now))
	return cause
}

func (l *Log) chooseSegments(limits CleanLimits, now batch.Timestamp) (chosen []*segment, cause string) {
	if !l.settings.Compact || l.failure != nil || l.cleanJob != nil || len(l.Holes()) > 0 {
		return nil, ""
	}
	cleanable := l.sealedBelow(l.CleanableEnd(limits.Committed))
	clean := cleanable[:min(len(l.sealedBelow(l.state.CleanPoint)), len(cleanable))]
	dirty := cleanable[len(clean):]
	for i, s := range dirty {
		if lag := l.settings.MinCompactionLag; lag > 0 && !olderThan(s.newest(), lag, now) {
			dirty = dirty[:i]
			break
		}
	}
	if len(dirty) > 0 {
		chosen = cleanable[:len(clean)+len(dirty)]
		if ratio := float64(sizeOf(dirty)) / float64(sizeOf(chosen)); ratio > l.settings.MinDirtyRatio {
			return chosen, fmt.Sprintf("the dirty ratio, %.2f, is above min.cleanable.dirty.ratio (%v)", ratio, l.settings.MinDirtyRatio)
		}
		if l.overdue(dirty[0].firstAppend, now) {
			return chosen, fmt.Sprintf("records have waited for max.compaction.lag.ms (%v)", words.Duration(l.settings.MaxCompactionLag))
		}
	}
	for _, s := range clean {
		if s.End <= limits.Purge && s.Horizon <= now {
			return clean, "tombstones or markers have outlived delete.retention.ms"
		}
	}
	return nil, ""
}

// Clean returns a job if the log should be cleaned and no job is out, and
// otherwise nil. The job keeps at most keyBytes of keys in memory. After each
// Run it must come back through Swap, even if it fails.
func (l *Log) Clean(limits CleanLimits, keyBytes int64, now time.Time) *CleanJob {
	chosen, cause := l.chooseSegments(limits, timestampOf(now))
	if cause == "" {
		return nil
	}
	job := &CleanJob{
		drafts: l.folder.drafts(), settings: l.settings, gaps: l.bounds.Gaps, era: l.era,
		sieve:  l.newSieve(limits.Purge, keyBytes, timestampOf(now)),
		report: CleanReport{Cause: cause, From: chosen[0].base, To: chosen[0].base},
	}
	for _, s := range chosen {
		job.sources = append(job.sources, &source{segment: s, extent: s.extent, openSince: s.aborts.OpenSince, firstAppend: s.firstAppend, newest: s.newest()})
	}
	job.sieve.outcomes, job.err = l.outcomesBelow(chosen[len(chosen)-1].End)
	job.unmeasured = l.bounds.unmarked()
	l.cleanJob = job
	return job
}
