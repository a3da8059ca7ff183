package log

import (
	"slices"
	"time"

	"github.com/troupe/troupe/partitions/disk"
)

// retiredFile is a segment that has lost its name, and is held open for the
// regions that were read from it.
type retiredFile struct {
	file  *disk.Handle
	until time.Time
}

func (r retiredFile) close() { _ = r.file.Close() } // Nothing in it is needed any more.

// retire must precede the removal or replacement of a segment's files.
func (l *Log) retire(s *segment, now time.Time) error {
	s.releaseIndexes()
	l.retired = append(l.retired, retiredFile{file: s.file, until: now.Add(l.settings.FileDeleteDelay)})
	return s.file.Orphan()
}

// remove retires a segment and removes its files, unsynced.
func (l *Log) remove(s *segment, now time.Time) error {
	if err := l.retire(s, now); err != nil {
		return err
	}
	return l.folder.remove(s.names()...)
}

// ReclaimDue returns when Reclaim next has work, or false if it has none.
func (l *Log) ReclaimDue() (due time.Time, ok bool) {
	if len(l.retired) == 0 {
		return due, false
	}
	return l.retired[0].until, true
}

// Reclaim returns a job that frees the space of the segments which left the log
// file.delete.delay.ms ago, or of all that have left. That is slow for large files,
// so it may run on any goroutine. Their regions go stale.
func (l *Log) Reclaim(now time.Time, all bool) (job func()) {
	count := 0
	for count < len(l.retired) && (all || !l.retired[count].until.After(now)) {
		count++
	}
	due := slices.Clone(l.retired[:count])
	l.retired = slices.Delete(l.retired, 0, count)
	return func() {
		for _, retired := range due {
			retired.close()
		}
	}
}
