package disktest

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"syscall"
)

// ErrNoEffect is a fault after which even a write has stored nothing.
var ErrNoEffect = errors.New("the disk was not reached")

type file struct {
	memory *Memory
	node   *node
	path   string
	boot   int
	closed bool
}

func (f *file) dead() bool { return f.closed || f.boot != f.memory.boot }

// run locks the file system, and calls do unless the operation is to fail.
func (f *file) run(operation Operation, do func()) error {
	f.memory.mutex.Lock()
	defer f.memory.mutex.Unlock()
	if f.dead() {
		return pathError(operation, f.path, fs.ErrClosed)
	}
	err := f.memory.attempt(operation, f.path)
	if err == nil {
		do()
	}
	return err
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.run(Read, func() {
		n = copy(p, f.node.data[min(offset, int64(len(f.node.data))):])
		f.memory.bytesRead += int64(n)
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	f.memory.mutex.Lock()
	defer f.memory.mutex.Unlock()
	if f.dead() {
		return 0, pathError(Write, f.path, fs.ErrClosed)
	}
	err := f.memory.attempt(Write, f.path)
	if errors.Is(err, ErrNoEffect) {
		p = nil
	} else if err != nil {
		p = p[:len(p)/2]
	}
	if excess := max(offset+int64(len(p)-len(f.node.data)), 0) - f.memory.free(); excess > 0 {
		p, err = p[:max(int64(len(p))-excess, 0)], pathError(Write, f.path, syscall.ENOSPC)
	}
	if len(p) > 0 {
		f.node.data = resize(f.node.data, max(len(f.node.data), int(offset)+len(p)))
		copy(f.node.data[offset:], p)
	}
	return len(p), err
}

func (f *file) Truncate(size int64) error {
	return f.run(Truncate, func() { f.node.data = resize(f.node.data, int(size)) })
}

func (f *file) Sync() error {
	return f.run(Sync, func() { f.node.syncedData = slices.Clone(f.node.data) })
}

func (f *file) Size() (size int64, err error) {
	err = f.run(Size, func() { size = int64(len(f.node.data)) })
	return size, err
}

func (f *file) Close() error {
	f.memory.mutex.Lock()
	defer f.memory.mutex.Unlock()
	if f.dead() {
		return pathError("close", f.path, fs.ErrClosed)
	}
	f.closed = true
	if f.memory.opened[f.node]--; f.memory.opened[f.node] == 0 {
		delete(f.memory.opened, f.node)
	}
	return nil
}

func resize(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}
