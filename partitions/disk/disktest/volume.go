package disktest

import (
	"io"
	"io/fs"
	"maps"
	"syscall"

	"github.com/troupe/troupe/partitions/disk"
)

// EndProcess closes every file and frees every lock, as the death of a process
// does. What it wrote stays in the page cache.
func (m *Memory) EndProcess() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.endProcess()
}

func (m *Memory) endProcess() {
	m.boot++
	clear(m.opened)
	clear(m.locks)
}

// Damage changes a file behind its users' backs, in the page cache and on the disk alike.
func (m *Memory) Damage(path string, change func(data []byte) []byte) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	folder, name, err := m.locate(path)
	if err != nil {
		return err
	}
	target := folder.entries[name]
	if target == nil {
		return fs.ErrNotExist
	}
	target.data, target.syncedData = change(target.data), change(target.syncedData)
	return nil
}

// Lock implements disk.Volume.
func (m *Memory) Lock(path string) (io.Closer, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.locks[path] != nil {
		return nil, disk.ErrLocked
	}
	m.locks[path] = &lock{m, path}
	return m.locks[path], nil
}

type lock struct {
	memory *Memory
	path   string
}

func (l *lock) Close() error {
	l.memory.mutex.Lock()
	defer l.memory.mutex.Unlock()
	if l.memory.locks[l.path] == l {
		delete(l.memory.locks, l.path)
	}
	return nil
}

// OpenDatabase implements disk.Volume. A commit counts as a Write, before which
// nothing is stored, and then a Sync, before which everything is.
func (m *Memory) OpenDatabase(path string) (opened disk.Database, err error) {
	err = m.at(Open, path, func(folder *node, name string) error {
		if folder.entries[name] == nil {
			folder.entries[name] = &node{rows: map[string][]byte{}}
		}
		if folder.entries[name].rows == nil {
			return syscall.EINVAL
		}
		m.opened[folder.entries[name]]++
		opened = database{&file{memory: m, node: folder.entries[name], path: path, boot: m.boot}}
		return nil
	})
	return opened, err
}

type database struct{ *file }

func (d database) Load() (rows map[string][]byte, err error) {
	err = d.run(Read, func() { rows = maps.Clone(d.node.rows) })
	return rows, err
}

func (d database) Commit(changes map[string][]byte) error {
	var full bool
	if err := d.run(Write, func() {
		// As in bbolt, the new values are stored before the old are freed.
		if full = sizeOfRows(changes) > d.memory.free(); full {
			return
		}
		for key, value := range changes {
			if d.node.rows[key] = value; value == nil {
				delete(d.node.rows, key)
			}
		}
	}); err != nil {
		return err
	}
	if full {
		return pathError(Write, d.path, syscall.ENOSPC)
	}
	return d.Sync()
}
