package log

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/troupe/troupe/partitions/batch"
)

// Unsynced returns how many records a loss of power could take.
func (l *Log) Unsynced() int64 { return int64(l.EndOffset() - l.state.RecoveryPoint) }

// Sync makes every record and epoch durable. Unless a file has been added since
// the last one, it costs one fdatasync. If it fails the log is marked suspect.
func (l *Log) Sync() error {
	if l.failure != nil || l.state.Clean {
		return l.failure
	}
	if err := l.synced(l.syncRecords()); err != nil {
		return err
	}
	l.state.RecoveryPoint = l.EndOffset()
	return l.state.save(l.folder)
}

func (l *Log) syncRecords() error {
	for _, s := range l.segmentsFrom(l.state.RecoveryPoint) {
		if err := s.file.Sync(); err != nil {
			return err
		}
	}
	if l.epochsUnsynced {
		if err := l.folder.syncFiles(epochsName, stateName); err != nil {
			return err
		}
		l.epochsUnsynced = false
	}
	return l.folder.sync()
}

// settledNames returns what must be synced, besides the segment itself, for
// recovery to pass over it.
func (s *segment) settledNames() []string {
	return append(s.derivedNames(), fileName(s.End, snapshotSuffix))
}

// settle syncs every file of a log that has just been checkpointed, and then
// records the clean stop.
func (l *Log) settle() error {
	for _, s := range l.segments {
		if !s.settled {
			if err := l.folder.syncFiles(s.settledNames()...); err != nil {
				return err
			}
		}
	}
	if err := l.syncRecords(); err != nil {
		return err
	}
	l.state.Reached, l.state.Epoch = l.EndOffset(), l.LatestEpoch()
	l.state.RecoveryPoint, l.state.SettledPoint, l.state.Clean = l.EndOffset(), l.EndOffset(), true
	if err := l.state.writeSynced(l.folder); err != nil {
		return err
	}
	return l.folder.sync()
}

// synced passes on the outcome of a sync, through syncFailed if it failed.
func (l *Log) synced(err error) error {
	if err != nil {
		return l.syncFailed(err)
	}
	return nil
}

// syncFailed stops the log, because the kernel may have dropped the pages that
// it could not write, and a second sync would then succeed without them. For the
// same reason the next Open must not count on the page cache.
func (l *Log) syncFailed(err error) error {
	err = fmt.Errorf("a sync failed, so records may be lost; check the disk: %w", err)
	l.state.Boot, l.state.Clean = boot{}, false
	return l.fail(errors.Join(err, l.MarkSuspect(err.Error()), l.state.save(l.folder)))
}

// SyncJob syncs rolled segments away from the log's goroutine, so that recovery
// after a loss of power has little to verify.
type SyncJob struct {
	folder   *folder
	era      *era
	end      batch.Offset
	segments []*segment
	others   []string

	done bool
	err  error
}

// SealedSync returns a job if a rolled segment is unsynced and no job is out,
// and otherwise nil. The job must come back through Synced, even if it fails.
func (l *Log) SealedSync() *SyncJob {
	sealed := len(l.segments) - 1
	if sealed < 1 || l.segments[sealed-1].settled || l.syncJob != nil || l.failure != nil {
		return nil
	}
	// Syncing the state keeps the durable recovery point at most one job behind.
	l.syncJob = &SyncJob{folder: l.folder, era: l.era, end: l.active().base, others: []string{epochsName, stateName}}
	for _, s := range l.segments[:sealed] {
		if !s.settled {
			l.syncJob.segments = append(l.syncJob.segments, s)
			l.syncJob.others = append(l.syncJob.others, s.settledNames()...)
		}
	}
	return l.syncJob
}

// Run does the job, on any goroutine. Files that the log has removed in the
// meantime are no error.
func (j *SyncJob) Run() error {
	j.err, j.done = j.run(), true
	if errors.Is(j.err, fs.ErrNotExist) && !j.era.stillHolds(j.end) {
		j.err = nil
	}
	return j.err
}

func (j *SyncJob) run() error {
	for _, s := range j.segments {
		if err := s.file.Sync(); err != nil && !errors.Is(err, fs.ErrClosed) {
			return err
		}
	}
	if err := j.folder.syncFiles(j.others...); err != nil {
		return err
	}
	return j.folder.syncNames(true)
}

// Synced takes a job back. It advances the recovery point, unless the log was
// truncated in between. If the job failed, so does Synced, as Sync would have.
// A job that came from another Log is ignored.
func (l *Log) Synced(job *SyncJob) error {
	if job != l.syncJob {
		return nil
	}
	l.syncJob = nil
	switch {
	case l.failure != nil:
		return l.failure
	case job.err != nil:
		return l.syncFailed(job.err)
	case !job.done || job.era != l.era:
		return nil
	}
	for _, s := range job.segments {
		s.settled = true
	}
	l.state.RecoveryPoint, l.state.SettledPoint = max(l.state.RecoveryPoint, job.end), job.end
	return l.state.save(l.folder)
}
