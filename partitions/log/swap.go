package log

import (
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/partitions/batch"
)

// ErrOvertaken is the failure of a job whose segments were deleted or cut.
var ErrOvertaken = errors.New("the log lost segments while they were being cleaned")

// Swap takes a job back after a Run, and puts its drafts in the place of their
// sources. If it reports more, the job is still out and must Run again. A job that
// failed is no error here; its Report says so. One from another Log is ignored.
func (l *Log) Swap(job *CleanJob, now time.Time) (more bool, err error) {
	if job != l.cleanJob {
		return false, nil
	}
	l.cleanJob = nil
	switch {
	case l.failure != nil:
		return false, l.failure
	case job.era != l.era || job.report.To < l.bounds.Base,
		job.report.From < l.bounds.Base && len(l.bounds.unmarked()) > 0: // The job may not have kept their markers.
		job.report.Failure = ErrOvertaken
	case job.err != nil:
		job.report.Failure = job.err
	default:
		if err := l.swap(job, now); err != nil {
			return false, l.fail(err)
		}
		if len(job.sources) > 0 {
			l.cleanJob = job
		}
		return l.cleanJob != nil, nil
	}
	job.discardDrafts()
	return false, nil
}

// NoticeDamage treats a job's failure as Read does its own: damage marks and stops
// the log, and the next Open repairs it. It returns nil for any other failure.
func (l *Log) NoticeDamage(failure error) error {
	_ = l.noticeDamage(failure)
	return l.failure
}

// swap replaces each group by one rename, of the draft over the group's first
// segment. Open removes the others once it finds that they overlap.
func (l *Log) swap(job *CleanJob, now time.Time) error {
	if err := l.beginChange(); err != nil {
		return err
	}
	drafted := slices.DeleteFunc(slices.Clone(job.done), func(g group) bool { return g.draft == nil })
	if len(drafted) > 0 {
		if err := l.makeWayFor(drafted, job); err != nil {
			return err
		}
		for _, g := range drafted {
			if err := l.retire(g.sources[0].segment, now); err != nil {
				return err
			}
			if err := l.folder.adopt(g.draft.draftNames()...); err != nil {
				return err
			}
		}
		if err := l.synced(l.folder.sync()); err != nil {
			return err
		}
	}
	for _, g := range drafted {
		if err := l.takeIn(g, now); err != nil {
			return err
		}
	}
	for _, g := range job.done {
		job.count(g)
	}
	l.state.CleanPoint = max(l.state.CleanPoint, min(job.report.To, job.sieve.mapped))
	return errors.Join(l.state.save(l.folder), l.pruneSnapshots())
}

// makeWayFor durably allows the drafts' gaps, and removes what would describe them
// wrongly: summaries, aborts, and the snapshots that await a purged marker.
func (l *Log) makeWayFor(drafted []group, job *CleanJob) error {
	next, markersBelow := l.bounds, batch.Offset(0)
	for _, g := range drafted {
		next.Gaps = Gaps{Below: max(next.Gaps.Below, l.decisionsEnd(max(g.end(), job.sieve.mapped))), Purged: max(next.Gaps.Purged, g.purgedBelow)}
		markersBelow = max(markersBelow, g.markersBelow)
		if err := l.folder.remove(fileName(g.draft.base, summarySuffix), g.draft.aborts.name); err != nil {
			return err
		}
	}
	for len(l.snapshots) > 0 && l.snapshots[0] < markersBelow {
		if err := l.removeSnapshot(0); err != nil {
			return err
		}
	}
	if markersBelow > 0 {
		l.latestPurge = Purge{Count: l.latestPurge.Count + 1, Below: markersBelow}
	}
	if err := l.saveBounds(next); err != nil {
		return err
	}
	return l.synced(l.folder.sync())
}

// takeIn makes a segment of a draft that has been renamed.
func (l *Log) takeIn(g group, now time.Time) error {
	s := newSegment(l.folder, g.draft.base)
	s.extent, s.firstAppend, s.lastAppend = g.draft.extent, g.draft.firstAppend, g.draft.lastAppend
	s.offsets.written, s.times.written = g.draft.offsets.written, g.draft.times.written
	s.aborts.written, s.aborts.reach, s.aborts.sums = g.draft.aborts.written, g.draft.aborts.reach, g.draft.aborts.sums
	for _, merged := range g.sources[1:] {
		if err := l.remove(merged.segment, now); err != nil {
			return err
		}
	}
	at := slices.Index(l.segments, g.sources[0].segment)
	l.segments = slices.Replace(l.segments, at, at+len(g.sources), s)
	return l.summarize(s)
}

func (j *CleanJob) count(g group) {
	r := &j.report
	r.To, r.Removed, r.Purged = g.end(), r.Removed+g.removed, r.Purged+g.purged
	r.SegmentsBefore, r.SegmentsAfter = r.SegmentsBefore+len(g.sources), r.SegmentsAfter+1
	for _, s := range g.sources {
		r.BytesBefore += s.Size
	}
	if g.draft != nil {
		r.BytesAfter += g.draft.Size
	} else {
		r.BytesAfter += g.sources[0].Size
	}
}
