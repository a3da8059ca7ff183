package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	ballastName = "ballast"
	// maxBallast is enough for the small files that deleting records has to write first.
	maxBallast = 2 << 20
)

// Reserve is a Volume that watches its free space, and keeps a ballast file in the data
// directory. A write that finds the disk full takes its room from the ballast, so that a
// broker can free space even after another program has used the last byte. Dispensable
// files get only the first half of it.
type Reserve struct {
	Volume
	dir         string
	bytes       int64
	dispensable func(path string) bool

	// exhausted bars dispensable writes, which would take what is freed for the others.
	exhausted atomic.Bool

	mutex sync.Mutex
	low   bool
	// whole means that the ballast is known to have its full size.
	whole bool
}

// NewReserve returns a volume that counts as full with less than so many bytes free.
func NewReserve(volume Volume, dir string, bytes int64, dispensable func(path string) bool) *Reserve {
	return &Reserve{Volume: volume, dir: dir, bytes: bytes, dispensable: dispensable}
}

func (r *Reserve) ballastPath() string { return filepath.Join(r.dir, ballastName) }

func (r *Reserve) ballastSize() int64 { return min(r.bytes/4, maxBallast) }

// Review reports whether the volume is full, and restores the ballast if there is room.
// A full volume stays so until an eighth more than the reserve is free, or it would
// change with every write. The caller must hold the data directory.
func (r *Reserve) Review() (full bool, free int64, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if free, err = r.Free(r.dir); err != nil {
		return r.low, 0, err
	}
	r.low = free < r.bytes || r.low && free-r.bytes < r.bytes/8
	if free >= 2*r.ballastSize() {
		r.exhausted.Store(false)
		if !r.whole {
			err = r.restoreBallast()
			r.whole = err == nil
		}
	}
	return r.low, free, err
}

func (r *Reserve) restoreBallast() error {
	if size, err := FileSize(r.Volume, r.ballastPath()); err == nil && size == r.ballastSize() {
		return nil
	}
	file, err := r.Volume.Create(r.ballastPath())
	if err != nil {
		return err
	}
	_, err = file.WriteAt(make([]byte, r.ballastSize()), 0)
	return errors.Join(err, file.Close())
}

// withRoom repeats a write for as long as it lacks room, and the ballast can give some.
func (r *Reserve) withRoom(dispensable bool, size int, write func() error) error {
	err := write()
	for errors.Is(err, syscall.ENOSPC) && r.shed(dispensable, int64(size)) {
		err = write()
	}
	return err
}

// shed gives up only a slice, since whatever filled the disk may take the rest at once.
func (r *Reserve) shed(dispensable bool, wanted int64) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if free, err := r.Free(r.dir); err != nil || free-wanted >= r.bytes {
		return false // It is not bytes that are lacking.
	}
	r.low, r.whole = true, false
	half := r.ballastSize() / 2
	held, _ := FileSize(r.Volume, r.ballastPath()) // There may be none.
	kept := max(held-max(wanted, r.ballastSize()/32), 0)
	if dispensable && kept < half {
		return false
	}
	if kept < half {
		r.exhausted.Store(true)
	}
	file, err := r.Volume.Open(r.ballastPath())
	return err == nil && errors.Join(file.Truncate(kept), file.Close()) == nil && kept < held
}

// Open implements FS.
func (r *Reserve) Open(path string) (File, error) {
	file, err := r.Volume.Open(path)
	return r.wrap(file, path), err
}

// Create implements FS.
func (r *Reserve) Create(path string) (file File, err error) {
	err = r.withRoom(false, 0, func() (err error) { file, err = r.Volume.Create(path); return err })
	return r.wrap(file, path), err
}

// Mkdir implements FS.
func (r *Reserve) Mkdir(path string) error {
	return r.withRoom(false, 0, func() error { return r.Volume.Mkdir(path) })
}

// Rename implements FS.
func (r *Reserve) Rename(from, to string) error {
	return r.withRoom(false, 0, func() error { return r.Volume.Rename(from, to) })
}

// OpenDatabase implements Volume.
func (r *Reserve) OpenDatabase(path string) (Database, error) {
	database, err := r.Volume.OpenDatabase(path)
	if err != nil {
		return nil, err
	}
	return reservedDatabase{database, r}, nil
}

type reservedDatabase struct {
	Database
	reserve *Reserve
}

func (d reservedDatabase) Commit(changes map[string][]byte) error {
	return d.reserve.withRoom(false, 0, func() error { return d.Database.Commit(changes) })
}

// reservedFile never repeats a Sync, since a second may succeed without the pages.
type reservedFile struct {
	File
	reserve     *Reserve
	path        string
	dispensable bool
}

func (r *Reserve) wrap(file File, path string) File {
	if file == nil {
		return nil
	}
	return keepSendfile(&reservedFile{File: file, reserve: r, path: path, dispensable: r.dispensable(path)}, file)
}

// keepSendfile gives a wrapped file the descriptor of the file inside it, if that has one.
func keepSendfile(wrapped, file File) File {
	if descriptor, ok := file.(syscall.Conn); ok {
		return struct {
			File
			syscall.Conn
		}{wrapped, descriptor}
	}
	return wrapped
}

func (f *reservedFile) WriteAt(p []byte, offset int64) (n int, err error) {
	if f.dispensable && f.reserve.exhausted.Load() {
		return 0, &fs.PathError{Op: "write", Path: f.path, Err: syscall.ENOSPC}
	}
	err = f.reserve.withRoom(f.dispensable, len(p), func() (err error) { n, err = f.File.WriteAt(p, offset); return err })
	return n, err
}
