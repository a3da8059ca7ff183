// Package log owns one partition's folder: its segments and their indexes, its
// leader epochs, and the state of the producers that wrote to it.
//
// The .log, .index, .timeindex, .txnindex and .snapshot files and
// leader-epoch-checkpoint are in Kafka's formats. Five more are Troupe's own: a
// .summary for each segment, which spares recovery from reading it; recovery-point,
// which says how much is synced and under which boot the rest was written;
// log-bounds, which says what has been removed on purpose; log-reset, which lasts as
// long as a Reset does; and suspect, the mark of possible loss.
// A last copy that was damaged also has a file for each Hole.
// Files appear when first needed, so an empty log is an empty folder.
//
// One goroutine owns a Log and passes in the time; only a Region and the jobs
// may go to others. An append reaches the page cache and no further. A failed
// append can be tried again, but after a failed sync or truncation, or damage
// found in a read, the log stops working: the owner must Abandon it and Open it
// again.
//
// It is not a supported API; only the root package is.
package log

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sort"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
)

// Options says where a log lives and how it behaves.
type Options struct {
	Files    *disk.Cache
	Dir      string
	Settings *config.Topic
	BootID   string // as from disk.BootID; "" if unknown
	// NextEpoch, unless 0, is the first leader epoch that has yet to begin.
	NextEpoch batch.LeaderEpoch
	// Intact means that no loss of power can explain a file that is missing or torn.
	Intact bool
	// LastCopy has recovery keep the sound batches that follow damage, at the price of
	// a Hole. Otherwise they are cut off, to be copied again.
	LastCopy bool
}

// Log is the stored records of one replica.
type Log struct {
	folder   *folder
	settings *config.Topic

	bounds bounds
	// segments are in order, each starting where the last ends. Only the last,
	// the active one, can be empty.
	segments  []*segment
	retired   []retiredFile
	tail      tail
	era       *era
	epochs    epochs
	producers producers
	holes     []Hole

	snapshots          []batch.Offset // Of the snapshot files, rising; all are in (base, end].
	bytesSinceSnapshot int64

	state          stateFile
	epochsUnsynced bool
	// These are the jobs that are out.
	syncJob  *SyncJob
	cleanJob *CleanJob

	latestPurge, sourcePurge Purge

	suspect, suspectSynced bool

	created  bool
	blank    bool
	recovery Recovery
	failure  error // Once set, every change returns it.
}

// Open opens the log in a folder, creating the folder if it is missing and
// repairing what a crash left in it. Recovery says what that took.
func Open(o Options, now time.Time) (*Log, error) {
	var damage string
	for salvaged := map[batch.Offset]bool{}; ; {
		l, err := open(o, salvaged, now)
		damage = cmp.Or(damage, l.recovery.Damage)
		if err == nil {
			l.recovery.Damage = damage
			return l, nil
		}
		l.Abandon()
		if !errors.Is(err, errSalvaged) {
			return nil, fmt.Errorf("open log %s: %w", o.Dir, err)
		}
	}
}

func open(o Options, salvaged map[batch.Offset]bool, now time.Time) (*Log, error) {
	l := &Log{
		folder:   &folder{cache: o.Files, files: o.Files.FS(), path: filepath.Clean(o.Dir)},
		settings: o.Settings,
		era:      new(era),
		bounds:   bounds{Origin: NoOrigin},
	}
	var err error
	if l.created, err = l.folder.create(); err == nil {
		if l.created {
			l.state.startFresh(bootOf(o.BootID))
		} else {
			err = l.recover(o, salvaged, now)
		}
	}
	return l, err
}

// Created reports whether Open found no folder.
func (l *Log) Created() bool { return l.created }

// Blank reports whether Open found a folder with no file, as that of a log which has never changed is.
func (l *Log) Blank() bool { return l.blank }

// Recovery reports what Open had to do.
func (l *Log) Recovery() Recovery { return l.recovery }

// Configure changes the settings, from the next append on.
func (l *Log) Configure(settings *config.Topic) { l.settings = settings }

// StartOffset returns the offset below which records count as deleted. Those in
// the first segment are still stored, and Read does not hide them.
func (l *Log) StartOffset() batch.Offset { return l.bounds.Start }

// EndOffset returns the offset that the next record will get.
func (l *Log) EndOffset() batch.Offset {
	if len(l.segments) == 0 {
		return l.bounds.Base
	}
	return l.active().End
}

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// segmentsFrom returns the segments that hold a record at or after offset.
func (l *Log) segmentsFrom(offset batch.Offset) []*segment {
	holding := l.segments
	if len(holding) > 0 && l.active().Size == 0 {
		holding = holding[:len(holding)-1]
	}
	return holding[sort.Search(len(holding), func(i int) bool { return holding[i].End > offset }):]
}

// Close syncs the log and saves all that the next Open needs in order to read
// none of it. The files are released even if that fails.
func (l *Log) Close() error {
	defer l.Abandon()
	if l.failure != nil || l.state.Clean {
		return l.failure
	}
	if err := l.checkpoint(); err != nil {
		// A full disk refuses a snapshot, but the records can still be synced.
		return errors.Join(ifRoom(err), l.Sync())
	}
	if err := l.settle(); err != nil {
		return l.syncFailed(err)
	}
	return nil
}

// Abandon releases the files and writes nothing, as if the process had died.
func (l *Log) Abandon() {
	l.era.close(batch.NoOffset)
	for _, s := range l.segments {
		s.release()
	}
	for _, retired := range l.retired {
		retired.close()
	}
	l.retired = nil
	l.state.release()
	l.failure = fmt.Errorf("log %s: %w", l.folder.path, fs.ErrClosed)
}

// fail stops all changes, because memory and files may no longer agree. It
// does nothing for nil.
func (l *Log) fail(err error) error {
	if l.failure == nil && err != nil {
		l.failure = fmt.Errorf("log %s has stopped until it is opened again: %w", l.folder.path, err)
	}
	return l.failure
}

// beginChange must precede a change to the files. It withdraws the claim of a
// clean stop, and says under which boot the change is made. So the state is a
// log's first file, and to find others without it is to find damage.
func (l *Log) beginChange() error {
	if l.failure != nil {
		return l.failure
	}
	l.state.Clean = false
	if l.state.file == nil {
		return l.state.write(l.folder)
	}
	return l.state.save(l.folder)
}
