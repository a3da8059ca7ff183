// Package disk owns what stands between a broker and its files: a small file
// system interface that tests can replace, a cache that bounds open files, the
// locked, versioned data directory, and a reserve of free space.
//
// Nothing is durable until it is synced. Callers owe a Sync for a file's bytes
// and a SyncDir for its name.
//
// It is not a supported API; only the root package is.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// TemporarySuffix ends the name of a file that WriteAtomic has yet to rename.
// One that a crash left behind can be removed.
const TemporarySuffix = ".tmp"

// FS is a file system. It is safe for concurrent use, and its errors match
// fs.ErrNotExist and fs.ErrExist as those of package os do.
type FS interface {
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// Create is like Open, but makes the file or empties it.
	Create(path string) (File, error)
	// ReadDir returns the names in a folder, sorted.
	ReadDir(path string) ([]string, error)
	// Mkdir makes one folder, whose parent must exist.
	Mkdir(path string) error
	Rename(from, to string) error
	Remove(path string) error
	RemoveAll(path string) error
	// SyncDir makes the creations, renames and removals in a folder durable.
	SyncDir(path string) error
}

// Volume is a file system that can hold a data directory.
type Volume interface {
	FS
	// Lock keeps other processes from the same call until it is closed, or this
	// process ends. They get ErrLocked.
	Lock(path string) (io.Closer, error)
	// OpenDatabase opens a database, or creates an empty one.
	OpenDatabase(path string) (Database, error)
	// Free returns how many more bytes a user without privileges can store under a path.
	Free(path string) (int64, error)
}

// Failure returns the file operation that an error comes from, or nil if there is none.
func Failure(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed
	}
	if failed, ok := errors.AsType[*os.LinkError](err); ok {
		return failed
	}
	return nil
}

// ErrLocked means that another process holds a lock.
var ErrLocked = errors.New("locked by another process")

// File is an open file. It has no offset of its own, so goroutines can share it.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	// Sync makes the file's bytes and size durable, but not its name.
	Sync() error
	Size() (int64, error)
}

// ReadFile returns the whole of a file.
func ReadFile(files FS, path string) ([]byte, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	data := make([]byte, size)
	if err == nil && size > 0 {
		_, err = file.ReadAt(data, 0)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	return data, nil
}

// FileSize returns the size of the file that a path now leads to.
func FileSize(files FS, path string) (int64, error) {
	file, err := files.Open(path)
	if err != nil {
		return 0, err
	}
	size, err := file.Size()
	return size, errors.Join(err, file.Close())
}

// WriteAtomic replaces a file, so that a reader or a killed process finds the
// old content or the new. With sync that also holds when power is lost, and the
// new content is durable on return. Without it, a loss of power may leave the
// file empty or torn. A path has one writer at a time.
func WriteAtomic(files FS, path string, data []byte, sync bool) error {
	temporary := path + TemporarySuffix
	file, err := files.Create(temporary)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, 0)
	if err == nil && sync {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = files.Rename(temporary, path)
	}
	if err != nil {
		_ = files.Remove(temporary) // The first error is the one to report.
		return err
	}
	if sync {
		return files.SyncDir(filepath.Dir(path))
	}
	return nil
}

// SyncFile makes durable what has been written to a file, through any handle.
func SyncFile(files FS, path string) error {
	file, err := files.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// MkdirAll makes a folder and its missing parents, and syncs the name of each
// that it made.
func MkdirAll(files FS, path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	err := files.Mkdir(path)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		if err = MkdirAll(files, parent); err == nil {
			err = files.Mkdir(path)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return files.SyncDir(parent)
}
