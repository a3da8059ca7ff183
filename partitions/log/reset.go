package log

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

// Reset durably drops all that the log holds, and has it go on from an origin. A
// crash leaves it done or not begun, never a prefix of the log: that would lack
// the records for whose sake compaction removed earlier ones.
func (l *Log) Reset(origin Origin, now time.Time) error {
	if l.failure != nil {
		return l.failure
	}
	if err := l.reset(origin, timestampOf(now)); err != nil {
		return l.fail(err)
	}
	return l.Sync()
}

// Rebase is Reset to the origin of a source with these gaps, whose log is known to
// end every transaction that the origin has open.
func (l *Log) Rebase(origin Origin, source Gaps, now time.Time) error {
	if err := l.Reset(origin, now); err != nil || len(l.producers.open) == 0 {
		return err
	}
	return l.inheritGaps(source)
}

func (l *Log) reset(origin Origin, now batch.Timestamp) error {
	origin.Producers = slices.Clone(origin.Producers)
	next := bounds{Origin: origin, Start: origin.Base}
	// This is the reset. Whatever a crash leaves of the rest, Open does.
	if err := disk.WriteAtomic(l.folder.files, l.folder.pathOf(resetName), next.encode(), true); err != nil {
		return err
	}
	l.era = l.era.close(0)
	l.tail.reset()
	for _, s := range l.segments {
		s.release()
	}
	l.segments, l.snapshots, l.holes = nil, nil, nil
	if err := l.finishReset(next); err != nil {
		return err
	}
	if err := l.saveEpochs(origin.epochs()); err != nil {
		return err
	}
	return l.rebuildProducers(now)
}

// resumeReset finishes a reset that an earlier run began, if there is one.
func (l *Log) resumeReset() error {
	data, err := disk.ReadFile(l.folder.files, l.folder.pathOf(resetName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	next, ok := decodeBounds(data)
	if !ok {
		next, l.recovery.Damage = bounds{Origin: NoOrigin}, resetName+" is damaged"
		if err := l.MarkSuspect(l.recovery.Damage); err != nil {
			return err
		}
	}
	// A killed run may not have synced the file's name.
	if err := l.synced(l.folder.sync()); err != nil {
		return err
	}
	return l.finishReset(next)
}

// finishReset leaves the folder with new bounds and nothing of the old log. It can
// be repeated from any point, and the file that asks for it goes last.
func (l *Log) finishReset(next bounds) error {
	names, err := l.folder.files.ReadDir(l.folder.path)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		_, suffix := parseFileName(name)
		return suffix == "" || strings.HasSuffix(name, disk.TemporarySuffix) // A job may be writing its drafts.
	})
	if err := l.folder.remove(append(names, epochsName)...); err != nil {
		return err
	}
	l.state.state = state{Boot: l.state.Boot, ActiveBase: batch.NoOffset, Epoch: batch.NoLeaderEpoch, Bounded: true}
	if err := l.synced(l.state.writeSynced(l.folder)); err != nil {
		return err
	}
	if err := l.writeBounds(next); err != nil {
		return err
	}
	if err := l.folder.remove(resetName); err != nil {
		return err
	}
	return l.synced(l.folder.sync())
}
