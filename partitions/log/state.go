package log

import (
	"crypto/sha256"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

// boot is a kernel boot id at a fixed size. The zero boot is unknown.
type boot [sha256.Size]byte

func bootOf(id string) boot {
	if id == "" {
		return boot{}
	}
	return sha256.Sum256([]byte(id))
}

func (b boot) sharesPageCacheWith(other boot) bool { return b != boot{} && b == other }

// state is the content of the recovery-point file. It is overwritten in place
// and seldom synced: an older or unreadable state only makes recovery trust less.
type state struct {
	// Boot is the boot whose page cache holds all that was written.
	Boot boot
	// RecoveryPoint is the offset below which every record is synced. It rises
	// after that sync. When it falls, it is synced before the log is cut.
	RecoveryPoint batch.Offset
	// SettledPoint is the offset below which the files beside each segment are
	// synced too. It only spares work: those files are checked before use.
	SettledPoint batch.Offset
	// Reached is an end that the log has had, and Epoch its latest epoch as of then. They
	// hold while the page cache does, and tell a file that was cut short from a torn write.
	Reached batch.Offset
	Epoch   batch.LeaderEpoch
	// ActiveBase is the base of the last segment, or NoOffset if there is none.
	ActiveBase batch.Offset
	// CleanPoint is the offset below which no two records share a key. It rises
	// after the cleaner's work is synced, and falls as RecoveryPoint does.
	CleanPoint batch.Offset
	// Bounded says that there is a log-bounds file, so that its loss is noticed.
	Bounded bool
	// Cutting says that records may have been removed without that being synced.
	Cutting bool
	// Clean says that no file has changed since Close synced them all.
	Clean bool
}

// stateFile is the state as it should be, and its file.
type stateFile struct {
	state
	saved state
	torn  bool         // A write failed, so the file may match nothing.
	file  *disk.Handle // Nil until there is a file to write to.
}

// startFresh sets the state of a log that holds nothing, which needs no file.
func (s *stateFile) startFresh(current boot) {
	s.state = state{Boot: current, ActiveBase: batch.NoOffset, Epoch: batch.NoLeaderEpoch}
	s.saved = s.state
}

func (s *stateFile) load(f *folder) error {
	data, err := f.read(stateName)
	if err != nil {
		return err
	}
	loaded, ok := unseal[state](data)
	if !ok {
		s.startFresh(boot{})
		s.Cutting = len(data) > 0 // An unreadable state may have said so.
		return nil
	}
	s.state, s.saved, s.file = loaded, loaded, f.handle(stateName)
	return nil
}

// save writes the state if it has changed.
func (s *stateFile) save(f *folder) error {
	if s.state == s.saved && !s.torn {
		return nil
	}
	return s.write(f)
}

func (s *stateFile) write(f *folder) error {
	if s.file == nil {
		if err := f.createFile(stateName); err != nil {
			return err
		}
		s.file = f.handle(stateName)
	}
	_, err := s.file.WriteAt(seal(&s.state), 0)
	s.saved, s.torn = s.state, err != nil
	return err
}

func (s *stateFile) writeSynced(f *folder) error {
	if err := s.write(f); err != nil {
		return err
	}
	return s.file.Sync()
}

func (s *stateFile) release() {
	if s.file != nil {
		_ = s.file.Close() // Only a sync makes a promise.
	}
}

// Vouch must precede any word to others of how far the log has got. It costs one small
// write, after which recovery will notice if the log has become shorter.
func (l *Log) Vouch() error {
	if l.failure != nil || l.state.Clean {
		return l.failure
	}
	l.state.Reached, l.state.Epoch = l.EndOffset(), l.LatestEpoch()
	return l.state.save(l.folder)
}
