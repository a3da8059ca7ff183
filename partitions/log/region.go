package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

// ErrStale reports a region whose log has been truncated into it, closed or
// deleted since it was read, or whose segment has been reclaimed.
var ErrStale = errors.New("the log was cut, cleaned or closed after these records were looked up")

// era is the time between two cuts of a log. Eras form a chain that is only
// added to, so any goroutine can tell what has been cut since its own began.
type era struct{ ending atomic.Pointer[eraEnding] }

type eraEnding struct {
	kept batch.Offset // What lies below survived.
	next *era
}

// close ends the era and returns the next. It must precede the cut itself.
func (e *era) close(kept batch.Offset) *era {
	ending := &eraEnding{kept: kept, next: new(era)}
	e.ending.Store(ending)
	return ending.next
}

// stillHolds reports whether the records below end are as they were in this era.
func (e *era) stillHolds(end batch.Offset) bool {
	for ending := e.ending.Load(); ending != nil; ending = ending.next.ending.Load() {
		if ending.kept < end {
			return false
		}
	}
	return true
}

// Region is a run of stored bytes. It is a value that holds no file open and is
// safe on any goroutine. The zero Region is empty.
type Region struct {
	file *disk.Handle
	era  *era
	span span
	from batch.Offset

	// Prefix lowers these two, and leaves span as it was read.
	size int
	end  batch.Offset
}

// Size returns the region's length in bytes.
func (r Region) Size() int { return r.size }

// StartOffset returns the offset from which the region was looked up.
func (r Region) StartOffset() batch.Offset { return r.from }

// EndOffset returns the offset to read from next: the end of the last batch, or
// the offset asked for if there is none. For a region that Prefix has shortened
// it counts the first batch at most.
func (r Region) EndOffset() batch.Offset { return r.end }

// FirstBatchSize returns the size of the whole first batch, or 0 if there is none.
func (r Region) FirstBatchSize() int { return int(r.span.first.position - r.span.start) }

// Prefix returns at most the first n bytes. It may cut a batch, as Kafka's
// fetches do.
func (r Region) Prefix(n int) Region {
	if n >= r.size || r.size == 0 {
		return r
	}
	r.size, r.end = max(n, 0), r.from
	if n >= r.FirstBatchSize() {
		r.end = r.span.first.offset
	}
	return r
}

// ReadAt implements io.ReaderAt. It checks for ErrStale after it has read, so
// bytes that replaced the region's never pass for them.
func (r Region) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, fmt.Errorf("read at byte %d of a region: %w", offset, fs.ErrInvalid)
	}
	n := int(min(int64(len(p)), max(int64(r.size)-offset, 0)))
	if n > 0 {
		_, err := r.file.ReadAt(p[:n], r.span.start+offset)
		if err := r.explain(err); err != nil {
			return 0, err
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// explain returns the outcome of an access to the file that has just ended.
func (r Region) explain(err error) error {
	switch {
	case !r.era.stillHolds(r.span.last.offset), errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrClosed):
		return ErrStale
	case errors.Is(err, io.EOF):
		return fmt.Errorf("a segment ends before offset %d, which it held: %w", r.span.last.offset, io.ErrUnexpectedEOF)
	}
	return err
}

// copiedTail is how much of a region's end is copied even where sendfile works.
// A copy can be checked before it leaves, so a reader never gets the whole of a
// region that went stale. It also sends a small region in a single write.
const copiedTail = 4 << 10

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// WriteTo implements io.WriterTo, by sendfile when w is a *net.TCPConn and the
// file is a real one. After an error w has fewer than Size bytes, and what it
// has may be wrong: the caller must close it.
func (r Region) WriteTo(w io.Writer) (sent int64, err error) {
	if connection, ok := w.(*net.TCPConn); ok && r.size > copiedTail {
		err := r.file.Use(func(file disk.File) (err error) {
			sent, err = sendFile(connection, file, r.span.start, int64(r.size-copiedTail))
			return err
		})
		if err := r.explain(err); err != nil {
			return sent, err
		}
	}
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	for sent < int64(r.size) {
		chunk := buffer[:min(int64(len(buffer)), int64(r.size)-sent)]
		if _, err := r.ReadAt(chunk, sent); err != nil {
			return sent, err
		}
		n, err := w.Write(chunk)
		if sent += int64(n); err != nil {
			return sent, err
		}
	}
	return sent, nil
}
