package log

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/troupe/troupe/partitions/disk"
)

// Suspect reports whether the log bears the mark of possible loss, which
// outlasts restarts until it is cleared.
func (l *Log) Suspect() bool { return l.suspect }

// Unmarked reports, without opening the log, that its folder is there and bears no such mark.
func Unmarked(files disk.FS, path string) bool {
	names, err := files.ReadDir(path)
	return err == nil && !slices.Contains(names, suspectName)
}

// MarkSuspect sets the mark of possible loss, durably. The reason is stored for
// the operator; a log that is already marked keeps its first.
func (l *Log) MarkSuspect(reason string) error {
	if l.closed() {
		return l.failure
	}
	l.suspect = true
	if l.suspectSynced {
		return nil
	}
	// WriteAtomic would do, but a full disk has room for a name sooner than for
	// a reason, and it is the name that is the mark.
	path := l.folder.pathOf(suspectName)
	file, err := l.folder.files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if file, err = l.folder.files.Create(path); err == nil {
			writeReason(file, reason)
		}
	}
	if err == nil {
		err = errors.Join(file.Close(), l.folder.syncNames(true))
	}
	if err != nil {
		return fmt.Errorf("mark log %s as suspect: %w", l.folder.path, err)
	}
	l.suspectSynced = true
	return nil
}

func writeReason(file disk.File, reason string) {
	if _, err := file.WriteAt([]byte(reason+"\n"), 0); err == nil {
		_ = file.Sync() // The mark holds without its reason.
	}
}

// ClearSuspect removes the mark of possible loss, durably.
func (l *Log) ClearSuspect() error {
	if l.failure != nil || !l.suspect {
		return l.failure
	}
	l.suspectSynced = false
	if err := l.folder.remove(suspectName); err != nil {
		return err
	}
	if err := l.synced(l.folder.sync()); err != nil {
		return err
	}
	l.suspect = false
	return nil
}

func (l *Log) closed() bool { return !l.era.stillHolds(0) }

// noticeDamage passes on an error from reading a segment. If it is damage, the
// log is marked and stopped, and loses the index without which the next Open cannot
// pass over that segment. The summary stays, to say what the segment should hold.
func (l *Log) noticeDamage(err error) error {
	damage, ok := errors.AsType[*damageError](err)
	if !ok || l.failure != nil {
		return err
	}
	markErr := l.MarkSuspect(damage.Error())
	return l.fail(errors.Join(err, markErr, l.folder.remove(fileName(damage.segment, indexSuffix))))
}
