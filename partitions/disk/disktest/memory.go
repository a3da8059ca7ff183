// Package disktest owns a file system in memory that can lose power, fill up and fail on
// demand. Callers owe it paths whose parents they have made; "/" exists.
//
// It is not a supported API; only the root package is.
package disktest

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/troupe/troupe/partitions/disk"
)

// Operation names a method of disk.FS or disk.File.
type Operation string

// The operations that can be counted and made to fail.
const (
	Open     Operation = "open"
	Create   Operation = "create"
	ReadDir  Operation = "readdir"
	Mkdir    Operation = "mkdir"
	Rename   Operation = "rename"
	Remove   Operation = "remove"
	SyncDir  Operation = "syncdir"
	Read     Operation = "read"
	Write    Operation = "write"
	Truncate Operation = "truncate"
	Sync     Operation = "sync"
	Size     Operation = "size"
)

// Memory is a disk.Volume that knows which of its bytes and names have been synced.
type Memory struct {
	mutex     sync.Mutex
	root      *node
	boot      int // Files opened under an earlier boot, or by an earlier process, are dead.
	locks     map[string]*lock
	fault     func(Operation, string) error
	counts    map[Operation]int
	bytesRead int64
	// opened counts the open files of each node.
	opened   map[*node]int
	capacity int64
}

// node is a folder if it has entries, and otherwise a file.
type node struct {
	entries, syncedEntries map[string]*node
	data, syncedData       []byte
	// rows take the place of data in a database, and are always synced.
	rows map[string][]byte
}

func newFolder() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

// NewMemory returns an empty file system.
func NewMemory() *Memory {
	return &Memory{root: newFolder(), counts: map[Operation]int{}, locks: map[string]*lock{}, opened: map[*node]int{}, capacity: Unlimited}
}

// SetFault has fault asked before every operation, which fails with the error
// that it returns. A write that fails stores the first half of its bytes. fault
// must not call the file system; nil removes it.
func (m *Memory) SetFault(fault func(operation Operation, path string) error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.fault = fault
}

// FailNext fails the next such operation on a path that ends in suffix.
func (m *Memory) FailNext(operation Operation, suffix string, err error) {
	m.SetFault(func(attempted Operation, path string) error {
		if attempted != operation || !strings.HasSuffix(path, suffix) {
			return nil
		}
		m.fault = nil
		return err
	})
}

// Count returns how often an operation has been attempted.
func (m *Memory) Count(operation Operation) int {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.counts[operation]
}

// BytesRead returns the bytes read from all files so far.
func (m *Memory) BytesRead() int64 {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.bytesRead
}

// OpenFiles returns how many files are open.
func (m *Memory) OpenFiles() (count int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, files := range m.opened {
		count += files
	}
	return count
}

// attempt counts an operation and returns its injected fault, if any.
func (m *Memory) attempt(operation Operation, path string) error {
	m.counts[operation]++
	if m.fault == nil {
		return nil
	}
	return pathError(operation, path, m.fault(operation, path))
}

func pathError(operation Operation, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(operation), Path: path, Err: err}
}

// locate returns the folder that holds path and its name there. The root is
// the entry "" of a folder that nothing else can reach.
func (m *Memory) locate(path string) (folder *node, name string, err error) {
	folder = &node{entries: map[string]*node{"": m.root}}
	for part := range strings.FieldsFuncSeq(filepath.Join("/", path), func(r rune) bool { return r == '/' }) {
		if folder = folder.entries[name]; folder == nil {
			return nil, "", syscall.ENOENT
		}
		if folder.entries == nil {
			return nil, "", syscall.ENOTDIR
		}
		name = part
	}
	return folder, name, nil
}

// at runs an operation on the place that path names, under the mutex.
func (m *Memory) at(operation Operation, path string, do func(folder *node, name string) error) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if err := m.attempt(operation, path); err != nil {
		return err
	}
	folder, name, err := m.locate(path)
	if err == nil {
		err = do(folder, name)
	}
	return pathError(operation, path, err)
}

func (m *Memory) inFolder(operation Operation, path string, do func(folder *node)) error {
	return m.at(operation, path, func(parent *node, name string) error {
		switch folder := parent.entries[name]; {
		case folder == nil:
			return syscall.ENOENT
		case folder.entries == nil:
			return syscall.ENOTDIR
		default:
			do(folder)
			return nil
		}
	})
}

// Open implements disk.FS.
func (m *Memory) Open(path string) (disk.File, error) { return m.open(Open, path) }

// Create implements disk.FS.
func (m *Memory) Create(path string) (disk.File, error) { return m.open(Create, path) }

func (m *Memory) open(operation Operation, path string) (opened disk.File, err error) {
	err = m.at(operation, path, func(folder *node, name string) error {
		target := folder.entries[name]
		switch {
		case target == nil && operation == Open:
			return syscall.ENOENT
		case target == nil:
			target = &node{}
			folder.entries[name] = target
		case target.entries != nil:
			return syscall.EISDIR
		case operation == Create:
			target.data = nil
		}
		m.opened[target]++
		opened = &file{memory: m, node: target, path: path, boot: m.boot}
		return nil
	})
	return opened, err
}

// ReadDir implements disk.FS.
func (m *Memory) ReadDir(path string) (names []string, err error) {
	err = m.inFolder(ReadDir, path, func(folder *node) { names = slices.Sorted(maps.Keys(folder.entries)) })
	return names, err
}

// SyncDir implements disk.FS.
func (m *Memory) SyncDir(path string) error {
	return m.inFolder(SyncDir, path, func(folder *node) { folder.syncedEntries = maps.Clone(folder.entries) })
}

// Mkdir implements disk.FS.
func (m *Memory) Mkdir(path string) error {
	return m.at(Mkdir, path, func(folder *node, name string) error {
		if folder.entries[name] != nil {
			return syscall.EEXIST
		}
		folder.entries[name] = newFolder()
		return nil
	})
}

// Rename implements disk.FS.
func (m *Memory) Rename(from, to string) error {
	return m.at(Rename, from, func(folder *node, name string) error {
		moved := folder.entries[name]
		if moved == nil {
			return syscall.ENOENT
		}
		destination, newName, err := m.locate(to)
		if err != nil {
			return err
		}
		if replaced := destination.entries[newName]; replaced != nil && replaced.entries != nil {
			return syscall.EEXIST
		}
		delete(folder.entries, name)
		destination.entries[newName] = moved
		return nil
	})
}

// Remove implements disk.FS.
func (m *Memory) Remove(path string) error {
	return m.at(Remove, path, func(folder *node, name string) error {
		switch target := folder.entries[name]; {
		case target == nil:
			return syscall.ENOENT
		case len(target.entries) > 0:
			return syscall.ENOTEMPTY
		}
		delete(folder.entries, name)
		return nil
	})
}

// RemoveAll implements disk.FS.
func (m *Memory) RemoveAll(path string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if err := m.attempt(Remove, path); err != nil {
		return err
	}
	if folder, name, err := m.locate(path); err == nil {
		delete(folder.entries, name)
	}
	return nil
}
