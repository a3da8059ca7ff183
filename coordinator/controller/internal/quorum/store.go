package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/partitions/disk"
)

const (
	hardStateKey = "hard-state"
	snapshotKey  = "snapshot"
	identityKey  = "identity"
	// entryPrefix is followed by a big-endian index.
	entryPrefix = "entry "
)

// Store is a member's durable state. Every write is synced before it returns.
// It is safe for concurrent use.
type Store struct {
	db disk.Database

	mu       sync.Mutex
	identity []byte
	// entries holds the index of each entry that may be stored.
	entries map[uint64]bool
}

// OpenStore opens or creates the store at path, and refuses one that is damaged.
func OpenStore(volume disk.Volume, path string) (*Store, error) {
	db, err := volume.OpenDatabase(path)
	if err != nil {
		return nil, err
	}
	store := &Store{db: db}
	if _, err = store.load(); err == nil {
		// Votes that are synced to a file whose name is not could still be lost.
		err = volume.SyncDir(filepath.Dir(path))
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return store, nil
}

// Close releases the file.
func (s *Store) Close() error { return s.db.Close() }

// Identity returns what SetIdentity stored, or nil. It lives here so that a
// member's id cannot outlive the votes that were cast under it.
func (s *Store) Identity() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identity
}

// SetIdentity replaces the identity.
func (s *Store) SetIdentity(identity []byte) error {
	return s.commit(changes{identityKey: seal(identity)}, func(uint64) bool { return false })
}

// Reset makes the store that of a new member. With a founding state, that
// member is the only voter of a new quorum; without, it waits to be added to one.
func (s *Store) Reset(identity []byte, id ID, founding []byte) error {
	next := changes{identityKey: seal(identity), snapshotKey: nil, hardStateKey: nil}
	if founding != nil {
		first := new(uint64(1))
		metadata := &raftpb.SnapshotMetadata{Index: first, Term: first, ConfState: &raftpb.ConfState{Voters: []uint64{uint64(id)}}}
		next.put(snapshotKey, &raftpb.Snapshot{Data: founding, Metadata: metadata})
		next.put(hardStateKey, &raftpb.HardState{Term: first, Commit: first})
	}
	return s.commit(next, func(uint64) bool { return true })
}

// Changes returns the snapshot and every change after it, committed or not.
func (s *Store) Changes() (changes [][]byte, err error) {
	memory, err := s.load()
	if err != nil {
		return nil, err
	}
	if snapshot, _ := memory.Snapshot(); !raft.IsEmptySnap(snapshot) {
		changes = append(changes, snapshot.GetData())
	}
	first, _ := memory.FirstIndex()
	last, _ := memory.LastIndex()
	if last < first {
		return changes, nil
	}
	entries, err := memory.Entries(first, last+1, math.MaxUint64)
	for _, entry := range entries {
		if entry.GetType() == raftpb.EntryNormal && len(entry.GetData()) > 0 {
			changes = append(changes, entry.GetData())
		}
	}
	return changes, err
}

// write is one transaction of the store.
type write struct {
	hardState *raftpb.HardState
	// snapshot replaces the entries that it covers, and with discardAll the rest too.
	snapshot   *raftpb.Snapshot
	discardAll bool
	// entries replace any from the first of them on.
	entries []*raftpb.Entry
}

func (s *Store) save(w write) error {
	next := changes{}
	next.put(hardStateKey, w.hardState)
	if w.snapshot != nil {
		next.put(snapshotKey, w.snapshot)
	}
	for _, entry := range w.entries {
		next.put(entryKey(entry.GetIndex()), entry)
	}
	return s.commit(next, func(index uint64) bool {
		return w.discardAll || index <= w.snapshot.GetMetadata().GetIndex() || (len(w.entries) > 0 && index >= w.entries[0].GetIndex())
	})
}

// commit also deletes the doomed entries, unless it replaces them.
func (s *Store) commit(next changes, doomed func(index uint64) bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for index := range s.entries {
		if doomed(index) && next[entryKey(index)] == nil {
			next[entryKey(index)] = nil
		}
	}
	err := s.db.Commit(next)
	for key, value := range next {
		switch index, isEntry := indexOf(key); {
		case isEntry && value != nil:
			s.entries[index] = true // A commit that fails may be stored all the same.
		case err != nil:
		case isEntry:
			delete(s.entries, index)
		case key == identityKey:
			s.identity = value[:len(value)-crc32.Size]
		}
	}
	return err
}

// load reads the whole store, which compaction keeps small.
func (s *Store) load() (*raft.MemoryStorage, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := s.db.Load()
	if err != nil {
		return nil, err
	}
	snapshot, hardState, memory := new(raftpb.Snapshot), new(raftpb.HardState), raft.NewMemoryStorage()
	s.identity, err = unseal(rows[identityKey])
	if err := errors.Join(err, decode(rows[snapshotKey], snapshot), decode(rows[hardStateKey], hardState)); err != nil {
		return nil, err
	}
	if !raft.IsEmptySnap(snapshot) {
		err = memory.ApplySnapshot(snapshot)
	}
	if err := errors.Join(err, memory.SetHardState(hardState)); err != nil {
		return nil, err
	}
	s.entries = map[uint64]bool{}
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		if key == hardStateKey || key == snapshotKey || key == identityKey {
			continue
		}
		index, isEntry := indexOf(key)
		if !isEntry {
			// No checksum covers a key, and its row would pass for one that was never written.
			return nil, fmt.Errorf("it has the unknown key %q", key)
		}
		entry := new(raftpb.Entry)
		if err = decode(rows[key], entry); err != nil {
			return nil, fmt.Errorf("entry %d: %w", index, err)
		}
		if last, _ := memory.LastIndex(); entry.GetIndex() != index || index != last+1 {
			return nil, fmt.Errorf("entry %d follows entry %d", entry.GetIndex(), last)
		}
		if err := memory.Append([]*raftpb.Entry{entry}); err != nil {
			return nil, err
		}
		s.entries[index] = true
	}
	return memory, nil
}

func entryKey(index uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(entryPrefix), index))
}

func indexOf(key string) (index uint64, isEntry bool) {
	if encoded, found := strings.CutPrefix(key, entryPrefix); found && len(encoded) == 8 {
		return binary.BigEndian.Uint64([]byte(encoded)), true
	}
	return 0, false
}

type changes map[string][]byte

func (c changes) put(key string, message proto.Message) {
	encoded, err := proto.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", message, err))
	}
	c[key] = seal(encoded)
}

func decode(stored []byte, message proto.Message) error {
	encoded, err := unseal(stored)
	if err != nil {
		return err
	}
	return proto.Unmarshal(encoded, message)
}

// seal appends a checksum, which the database gives to none of its values. A member
// that read a flipped bit as fact could lead, and pass it on to the others.
func seal(value []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(value), crc32.ChecksumIEEE(value))
}

// unseal is the inverse of seal. It returns nil for a key that has no value.
func unseal(stored []byte) ([]byte, error) {
	if stored == nil {
		return nil, nil
	}
	size := len(stored) - crc32.Size
	if size < 0 || crc32.ChecksumIEEE(stored[:size]) != binary.BigEndian.Uint32(stored[size:]) {
		return nil, errors.New("a checksum does not match")
	}
	return stored[:size], nil
}
