package log

import (
	"time"

	"github.com/troupe/troupe/partitions/batch"
)

// Truncate cuts the log at the batch boundary at or below end. An epoch that starts
// at the new end is kept, since the log still has all that it began with. A cut
// below the start offset lowers it. One below the origin leaves a new log, and so
// does one into the gaps, since what it takes may be why older records are gone.
//
// If records go, the cut is synced: old batches that came back after a loss of
// power could otherwise interleave with new ones and pass for one history.
func (l *Log) Truncate(end batch.Offset, now time.Time) error {
	if l.failure != nil {
		return l.failure
	}
	if end < max(l.bounds.Base, min(l.bounds.Gaps.Below, l.EndOffset())) {
		return l.Reset(NoOrigin, now)
	}
	if cut := l.segmentsFrom(end); len(cut) > 0 {
		if err := l.truncateRecords(cut[0], end, timestampOf(now)); err != nil {
			return l.fail(l.noticeDamage(err))
		}
		if err := l.Vouch(); err != nil {
			return err
		}
		return l.Sync()
	}
	return nil
}

func (l *Log) truncateRecords(s *segment, end batch.Offset, now batch.Timestamp) error {
	c, err := l.seek(s, end)
	if err != nil {
		return err
	}
	s.aborts.verified = false // What is kept gets a new checksum, which must not vouch for damage.
	if err := l.ensureAborts(s); err != nil {
		return err
	}
	to := boundary{offset: c.header.BaseOffset, position: c.position}
	l.era = l.era.close(to.offset)
	l.tail.reset()
	if err := l.cut(to.offset, s, to.position); err != nil {
		return err
	}
	if to.position > 0 {
		if err := s.rewind(to, l.settings.IndexIntervalBytes); err != nil {
			return err
		}
	}
	if err := l.ClampBounds(); err != nil {
		return err
	}
	if err := l.saveEpochs(l.epochs.below(to.offset + 1)); err != nil {
		return err
	}
	if err := l.rebuildProducers(now); err != nil {
		return err
	}
	s.aborts.OpenSince = l.producers.oldest()
	return ifRoom(l.checkpoint())
}

// cut durably removes everything from a position in a segment on, where the
// records below end stop. At position 0 the segment itself goes; s may be nil if
// no bytes do. Its extent and indexes are left to the caller.
//
// First goes all that vouches for the doomed records, then the records from the
// last backwards. So a crash leaves a longer log, never one that looks damaged.
func (l *Log) cut(end batch.Offset, s *segment, position int64) error {
	keep := len(l.segments)
	for s != nil && keep > 0 && (l.segments[keep-1].base > s.base || l.segments[keep-1] == s && position == 0) {
		keep--
	}
	if err := l.disown(end, keep); err != nil {
		return err
	}
	for len(l.segments) > keep {
		last := l.active()
		last.release()
		l.segments = l.segments[:len(l.segments)-1]
		if err := l.folder.remove(last.names()...); err != nil {
			return err
		}
		if err := l.synced(l.folder.sync()); err != nil {
			return err
		}
	}
	if position > 0 {
		if err := s.file.Truncate(position); err != nil {
			return err
		}
	}
	return l.finishCut()
}

// finishCut syncs as much of a cut as was made, by this run or a killed one.
func (l *Log) finishCut() error {
	if !l.state.Cutting {
		return nil
	}
	if len(l.segments) > 0 {
		if err := l.synced(l.active().file.Sync()); err != nil {
			return err
		}
	}
	if err := l.synced(l.folder.sync()); err != nil {
		return err
	}
	l.state.Cutting = false
	return nil
}

// disown durably withdraws every claim that the log reaches past end, or has
// more than keep segments.
func (l *Log) disown(end batch.Offset, keep int) error {
	l.state.Clean, l.state.Cutting = false, true
	if end < l.state.Reached {
		l.state.Reached, l.state.Epoch = end, l.epochs.below(end+1).latest()
	}
	l.state.RecoveryPoint, l.state.CleanPoint = min(l.state.RecoveryPoint, end), min(l.state.CleanPoint, end)
	l.state.ActiveBase = batch.NoOffset
	if keep > 0 {
		s := l.segments[keep-1]
		l.state.ActiveBase, s.summarized = s.base, false
		if err := l.folder.remove(fileName(s.base, summarySuffix)); err != nil {
			return err
		}
	}
	if err := l.removeSnapshotsPast(end); err != nil {
		return err
	}
	if err := l.synced(l.state.writeSynced(l.folder)); err != nil {
		return err
	}
	return l.synced(l.folder.sync())
}
