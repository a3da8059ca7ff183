package disk

import (
	"errors"
	"io"
	"os"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// The process's umask narrows these, as it does for Kafka's files.
const (
	fileMode   = 0o666
	folderMode = 0o777
)

// OS is the real file system. Its files also implement syscall.Conn.
var OS Volume = osFS{}

type osFS struct{}

func (osFS) Open(path string) (File, error) { return openFile(path, 0) }

func (osFS) Create(path string) (File, error) { return openFile(path, os.O_CREATE|os.O_TRUNC) }

func (osFS) Mkdir(path string) error { return os.Mkdir(path, folderMode) }

func (osFS) Rename(from, to string) error { return os.Rename(from, to) }

func (osFS) Remove(path string) error { return os.Remove(path) }

func (osFS) RemoveAll(path string) error { return os.RemoveAll(path) }

func (osFS) ReadDir(path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

func (osFS) SyncDir(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (osFS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path)
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = ErrLocked
	}
	return lock, err
}

func (osFS) Free(path string) (int64, error) {
	_, free, err := Capacity(path)
	return free, err
}

// Capacity returns the size of the real file system under a path, and what Free would.
func Capacity(path string) (total, free int64, err error) {
	var stats unix.Statfs_t
	if err := unix.Statfs(path, &stats); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	return int64(stats.Blocks) * blockSize(&stats), int64(stats.Bavail) * blockSize(&stats), nil
}

type osFile struct{ *os.File }

func openFile(path string, flags int) (File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|flags, fileMode)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (f osFile) Sync() error { return syncData(f.File) }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
