package log

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/troupe/troupe/bus/buffer"
	"github.com/troupe/troupe/partitions/disk"
)

const (
	offsetEntrySize = 8  // A batch's relative last offset, and its position.
	timeEntrySize   = 12 // The greatest timestamp so far, and its batch's relative last offset.
	indexValueSize  = 4

	// indexRun is how many entries wait in memory before they are written.
	indexRun = 128
	// searchWindow is the most of an index that a search reads at once.
	searchWindow = 8 << 10
)

// indexEntry is an entry of either index. Keys and values both rise.
type indexEntry struct{ key, value int64 }

// digest identifies the content of an index file. Kafka's indexes carry no
// checksum, so the segment's summary keeps it.
type digest struct {
	Size int64
	CRC  uint32
}

// index is one of a segment's sparse indexes, searched on disk.
type index struct {
	folder    *folder
	name      string
	file      *disk.Handle
	entrySize int64
	optional  bool // Its file is made for the first entry.

	written  digest
	pending  []byte // The entries that follow those written.
	verified bool   // The file is known to match written.
}

func newIndex(f *folder, name string, entrySize int64) index {
	return index{folder: f, name: name, file: f.handle(name), entrySize: entrySize}
}

// reset empties the index, and makes its file if that is missing.
func (x *index) reset() error {
	_ = x.file.Close() // It may be open on a file that has been removed.
	*x = newIndex(x.folder, x.name, x.entrySize)
	x.verified = true
	return x.folder.createFile(x.name)
}

// resume takes the file to start with what a summary describes, and drops the
// rest. It reports false if the file is too short. The content is checked when
// first needed, so that opening a log reads no index.
func (x *index) resume(described digest) (bool, error) {
	size, err := x.file.Size()
	if x.optional {
		err = ignoreMissing(err)
	}
	if err != nil || size < described.Size {
		return false, ignoreMissing(err)
	}
	x.written, x.verified = described, x.optional && described.Size == 0
	if size > described.Size {
		err = x.file.Truncate(described.Size)
	}
	return true, err
}

// verify reports whether the file holds what was written to it.
func (x *index) verify() (bool, error) {
	if x.verified {
		return true, nil
	}
	found, err := x.digestOf(x.written.Size)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	x.verified = found == x.written
	return x.verified, nil
}

func (x *index) digestOf(size int64) (digest, error) {
	sum := crc32.New(castagnoli)
	read, err := io.Copy(sum, io.NewSectionReader(x.file, 0, size))
	return digest{Size: read, CRC: sum.Sum32()}, err
}

func (x *index) count() int64 { return (x.written.Size + int64(len(x.pending))) / x.entrySize }

func (x *index) add(entry indexEntry) {
	if x.entrySize == timeEntrySize {
		x.pending = binary.BigEndian.AppendUint64(x.pending, uint64(entry.key))
	} else {
		x.pending = binary.BigEndian.AppendUint32(x.pending, uint32(entry.key))
	}
	x.pending = binary.BigEndian.AppendUint32(x.pending, uint32(entry.value))
}

func (x *index) flush() error {
	if len(x.pending) == 0 {
		return nil
	}
	if x.optional && x.written.Size == 0 {
		if err := x.folder.createFile(x.name); err != nil {
			return err
		}
	}
	if _, err := x.file.WriteAt(x.pending, x.written.Size); err != nil {
		return err
	}
	x.written.Size += int64(len(x.pending))
	x.written.CRC = crc32.Update(x.written.CRC, castagnoli, x.pending)
	x.pending = x.pending[:0]
	return nil
}

// ReadAt reads entries that the index has, whether written or pending.
func (x *index) ReadAt(p []byte, position int64) (int, error) {
	written := min(max(x.written.Size-position, 0), int64(len(p)))
	if written > 0 {
		if n, err := x.file.ReadAt(p[:written], position); err != nil {
			return n, err
		}
	}
	return int(written) + copy(p[written:], x.pending[max(position-x.written.Size, 0):]), nil
}

// at returns an entry, which it reads into scratch.
func (x *index) at(i int64, scratch []byte) (indexEntry, error) {
	raw := scratch[:x.entrySize]
	_, err := x.ReadAt(raw, i*x.entrySize)
	return x.decode(raw), err
}

// decode returns the entry that raw begins with.
func (x *index) decode(raw []byte) indexEntry {
	entry := indexEntry{value: int64(binary.BigEndian.Uint32(raw[x.entrySize-indexValueSize:]))}
	if x.entrySize == timeEntrySize {
		entry.key = int64(binary.BigEndian.Uint64(raw))
	} else {
		entry.key = int64(binary.BigEndian.Uint32(raw))
	}
	return entry
}

// split is where a search divides an index: count entries come before it, of
// which last is the last, and next comes after it. Either is zero if absent.
type split struct {
	count      int64
	last, next indexEntry
}

// search splits the index after the entries for which before holds. It reads single
// entries until those that are left take one read, which costs about as much as two of them.
func (x *index) search(before func(indexEntry) bool) (found split, err error) {
	scratch := buffer.New(searchWindow)
	defer scratch.Recycle()
	var window []byte
	for first, end := int64(0), x.count(); found.count < end; {
		if left := (end - found.count) * x.entrySize; window == nil && left <= searchWindow {
			window, first = scratch.Bytes[:left], found.count
			_, err = x.ReadAt(window, first*x.entrySize)
		}
		var entry indexEntry
		middle := (found.count + end) / 2
		if window != nil {
			entry = x.decode(window[(middle-first)*x.entrySize:])
		} else {
			entry, err = x.at(middle, scratch.Bytes)
		}
		switch {
		case err != nil:
			return split{}, err
		case before(entry):
			found.count, found.last = middle+1, entry
		default:
			end, found.next = middle, entry
		}
	}
	return found, nil
}

// keep drops all but the first count entries.
func (x *index) keep(count int64) error {
	if err := x.flush(); err != nil {
		return err
	}
	kept, err := x.digestOf(count * x.entrySize)
	if err != nil {
		return err
	}
	x.written = kept
	return x.file.Truncate(kept.Size)
}
