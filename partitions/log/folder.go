package log

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

const (
	logSuffix       = ".log"
	indexSuffix     = ".index"
	timeIndexSuffix = ".timeindex"
	abortsSuffix    = ".txnindex"
	summarySuffix   = ".summary"
	snapshotSuffix  = ".snapshot"

	boundsName  = "log-bounds"
	epochsName  = "leader-epoch-checkpoint"
	resetName   = "log-reset"
	stateName   = "recovery-point"
	suspectName = "suspect"

	offsetDigits = 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func fileName(offset batch.Offset, suffix string) string {
	return fmt.Sprintf("%0*d%s", offsetDigits, offset, suffix)
}

// parseFileName is the inverse of fileName. The suffix is "" for any other name.
func parseFileName(name string) (offset batch.Offset, suffix string) {
	if len(name) <= offsetDigits {
		return 0, ""
	}
	number, err := strconv.ParseUint(name[:offsetDigits], 10, 63)
	if err != nil {
		return 0, ""
	}
	return batch.Offset(number), name[offsetDigits:]
}

// folder is a log's folder, which knows whether its names are durable.
type folder struct {
	cache *disk.Cache
	files disk.FS
	path  string
	// suffix ends every name. The cleaner writes its drafts through such a folder.
	suffix string

	namesSynced   bool // No file has come or gone since the last sync.
	ownNameSynced bool
}

func (f *folder) pathOf(name string) string { return filepath.Join(f.path, name+f.suffix) }

// create makes the folder, unsynced, and reports whether it was missing.
func (f *folder) create() (bool, error) {
	err := f.files.Mkdir(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = disk.MkdirAll(f.files, filepath.Dir(f.path)); err == nil {
			err = f.files.Mkdir(f.path)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

func (f *folder) handle(name string) *disk.Handle { return f.cache.Handle(f.pathOf(name)) }

// createFile makes a file, or empties it.
func (f *folder) createFile(name string) error {
	f.namesSynced = false
	file, err := f.files.Create(f.pathOf(name))
	if err != nil {
		return err
	}
	return file.Close()
}

// read returns a file's content, which is empty if the file is missing.
func (f *folder) read(name string) ([]byte, error) {
	data, err := disk.ReadFile(f.files, f.pathOf(name))
	return data, ignoreMissing(err)
}

// replace writes a file atomically.
func (f *folder) replace(name string, data []byte, sync bool) error {
	f.namesSynced = false
	return disk.WriteAtomic(f.files, f.pathOf(name), data, sync)
}

// drafts returns the same folder for another goroutine, under names that Open removes.
func (f *folder) drafts() *folder {
	return &folder{cache: f.cache, files: f.files, path: f.path, suffix: disk.TemporarySuffix}
}

// adopt has each draft replace the file that it is named after, unsynced.
func (f *folder) adopt(names ...string) error {
	for _, name := range names {
		f.namesSynced = false
		if err := f.files.Rename(f.drafts().pathOf(name), f.pathOf(name)); err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) remove(names ...string) error {
	for _, name := range names {
		f.namesSynced = false
		if err := ignoreMissing(f.files.Remove(f.pathOf(name))); err != nil {
			return err
		}
	}
	return nil
}

// syncFiles syncs those of the named files that exist. Like syncNames, it
// touches nothing that the log's owner changes.
func (f *folder) syncFiles(names ...string) error {
	for _, name := range names {
		if err := ignoreMissing(disk.SyncFile(f.files, f.pathOf(name))); err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) syncNames(ownNameToo bool) error {
	if err := f.files.SyncDir(f.path); err != nil || !ownNameToo {
		return err
	}
	return f.files.SyncDir(filepath.Dir(f.path))
}

// sync makes the folder and the names in it durable, unless they already are.
func (f *folder) sync() error {
	if f.namesSynced {
		return nil
	}
	if err := f.syncNames(!f.ownNameSynced); err != nil {
		return err
	}
	f.namesSynced, f.ownNameSynced = true, true
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// sealedVersion is the version of the summary, recovery-point and log-bounds files.
const sealedVersion = 1

// seal encodes a struct of fixed size, between a version and a CRC-32C.
func seal[T any](value *T) []byte {
	data := appendFixed([]byte{sealedVersion}, value)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// unseal is the inverse of seal. It reports false for any other bytes.
func unseal[T any](data []byte) (value T, ok bool) {
	end := 1 + binary.Size(&value)
	if len(data) != end+crc32.Size || data[0] != sealedVersion ||
		binary.BigEndian.Uint32(data[end:]) != crc32.Checksum(data[:end], castagnoli) {
		return value, false
	}
	_, err := binary.Decode(data[1:end], binary.BigEndian, &value)
	return value, err == nil
}

func appendFixed[T any](data []byte, value T) []byte {
	data, err := binary.Append(data, binary.BigEndian, value)
	if err != nil {
		panic(fmt.Sprintf("log: %T has no fixed size: %v", value, err))
	}
	return data
}
