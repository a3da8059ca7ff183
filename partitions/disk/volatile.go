package disk

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
)

// rebootName is a file in a data directory that has been through LosePower. It outlasts
// the process, whose successor would otherwise take the kernel's word that nothing was lost.
const rebootName = ".reboot"

// BootIDOf returns the id of the boot that a data directory is in, given the kernel's.
func BootIDOf(files FS, dir, kernel string) string {
	reboot, err := ReadFile(files, filepath.Join(dir, rebootName))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return kernel
	case err != nil || kernel == "":
		return ""
	}
	return kernel + "+" + string(reboot)
}

// Volatile is a Volume that knows which bytes it has been given and not asked to sync,
// and so can lose them as a loss of power would. What a file held when first opened
// counts as synced, and so do names and truncations, which a disk may always store early.
type Volatile struct {
	Volume
	dir string

	mutex   sync.Mutex
	entries map[string]*tracked
}

// NewVolatile returns a volume that keeps track of what is written through it to a data directory.
func NewVolatile(volume Volume, dir string) *Volatile {
	return &Volatile{Volume: volume, dir: dir, entries: map[string]*tracked{}}
}

// tracked is a file that has been opened, or a folder on the way to one.
type tracked struct {
	entries map[string]*tracked // It is nil for a file. The volume's mutex guards it.

	// size is how much of the file is synced. An append only loads it.
	size atomic.Int64
	// mutex is held across whatever changes size or overwritten.
	mutex sync.Mutex
	// overwritten is how the file began when it was synced, as far as it has been overwritten since.
	overwritten []byte
}

// place returns the entries of the folder that holds a path, and the path's name there.
// The caller holds the mutex.
func (v *Volatile) place(path string) (entries map[string]*tracked, name string) {
	within, _ := filepath.Rel(v.dir, path) // Every path is made by joining names to dir.
	names := strings.Split(within, string(filepath.Separator))
	entries = v.entries
	for _, folder := range names[:len(names)-1] {
		if entries[folder] == nil {
			entries[folder] = &tracked{entries: map[string]*tracked{}}
		}
		entries = entries[folder].entries
	}
	return entries, names[len(names)-1]
}

// Open implements FS.
func (v *Volatile) Open(path string) (File, error) { return v.open(path, v.Volume.Open, false) }

// Create implements FS.
func (v *Volatile) Create(path string) (File, error) { return v.open(path, v.Volume.Create, true) }

func (v *Volatile) open(path string, open func(string) (File, error), emptied bool) (File, error) {
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	v.mutex.Lock()
	entries, name := v.place(path)
	synced := entries[name]
	if synced == nil {
		synced = new(tracked)
		synced.size.Store(size)
		entries[name] = synced
	}
	v.mutex.Unlock()
	if emptied {
		synced.mutex.Lock()
		synced.cutLocked(0)
		synced.mutex.Unlock()
	}
	return keepSendfile(&volatileFile{File: file, synced: synced}, file), nil
}

// Rename implements FS.
func (v *Volatile) Rename(from, to string) error {
	err := v.Volume.Rename(from, to)
	if err == nil {
		v.replace(to, v.replace(from, nil))
	}
	return err
}

// Remove implements FS.
func (v *Volatile) Remove(path string) error { return v.remove(path, v.Volume.Remove) }

// RemoveAll implements FS.
func (v *Volatile) RemoveAll(path string) error { return v.remove(path, v.Volume.RemoveAll) }

func (v *Volatile) remove(path string, remove func(string) error) error {
	err := remove(path)
	if err == nil {
		v.replace(path, nil)
	}
	return err
}

func (v *Volatile) replace(path string, with *tracked) (was *tracked) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	entries, name := v.place(path)
	was = entries[name]
	if entries[name] = with; with == nil {
		delete(entries, name)
	}
	return was
}

// LosePower puts the data directory, which nobody may be using, into a new boot, and takes every
// file in it back to what was synced. It returns how many bytes that took off their ends.
func (v *Volatile) LosePower() (lost int64, err error) {
	// This comes first, so that no file is ever short in the boot that wrote it.
	if err := WriteAtomic(v.Volume, filepath.Join(v.dir, rebootName), []byte(uuid.NewString()), true); err != nil {
		return 0, err
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	defer clear(v.entries)
	return v.revert(v.dir, &tracked{entries: v.entries})
}

func (v *Volatile) revert(path string, synced *tracked) (lost int64, err error) {
	if synced.entries != nil {
		for name, entry := range synced.entries {
			bytes, failure := v.revert(filepath.Join(path, name), entry)
			lost, err = lost+bytes, errors.Join(err, failure)
		}
		return lost, err
	}
	file, err := v.Volume.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	size, err := file.Size()
	if lost = max(size-synced.size.Load(), 0); lost > 0 {
		err = file.Truncate(size - lost)
	}
	if err == nil && len(synced.overwritten) > 0 {
		_, err = file.WriteAt(synced.overwritten, 0)
	}
	return lost, errors.Join(err, file.Close())
}

func (t *tracked) cutLocked(size int64) {
	t.size.Store(min(t.size.Load(), size))
	t.overwritten = t.overwritten[:min(int64(len(t.overwritten)), size)]
}

type volatileFile struct {
	File
	synced *tracked
}

func (f *volatileFile) WriteAt(p []byte, offset int64) (int, error) {
	if t := f.synced; offset < t.size.Load() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		saved := int64(len(t.overwritten))
		if end := min(offset+int64(len(p)), t.size.Load()); end > saved {
			old := make([]byte, end-saved)
			n, err := f.ReadAt(old, saved)
			if err != nil && !errors.Is(err, io.EOF) {
				return 0, err
			}
			t.overwritten = append(t.overwritten, old[:n]...)
		}
	}
	return f.File.WriteAt(p, offset)
}

func (f *volatileFile) Truncate(size int64) error {
	f.synced.mutex.Lock()
	defer f.synced.mutex.Unlock()
	err := f.File.Truncate(size)
	if err == nil {
		f.synced.cutLocked(size)
	}
	return err
}

func (f *volatileFile) Sync() error {
	f.synced.mutex.Lock()
	defer f.synced.mutex.Unlock()
	size, err := f.Size() // What is appended during the sync may miss it.
	if err == nil {
		err = f.File.Sync()
	}
	if err == nil {
		f.synced.size.Store(size)
		f.synced.overwritten = nil
	}
	return err
}
