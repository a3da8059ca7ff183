package log

import (
	"errors"
	"fmt"
	"io"

	"github.com/troupe/troupe/partitions/batch"
)

// A cursor reads ahead by about one index interval when it looks for a batch,
// and by much more when it goes through a whole segment.
const (
	lookupWindow = 4<<10 + batch.HeaderSize
	scanWindow   = 256 << 10
)

// damageError reports bytes in a segment that are not what was written.
type damageError struct {
	segment  batch.Offset
	position int64
	cause    error
}

func (e *damageError) Error() string {
	return fmt.Sprintf("segment %s is damaged at byte %d: %v", fileName(e.segment, logSuffix), e.position, e.cause)
}

// incomplete reports whether the segment merely ends inside a batch.
func (e *damageError) incomplete() bool { return errors.Is(e.cause, batch.ErrShort) }

// cursor steps through the batches of a segment, in the manner of bufio.Scanner.
type cursor struct {
	segment *segment
	limit   int64 // Where the last batch should end.
	window  int

	position int64 // Of the current batch.
	header   batch.Header
	err      error

	buffer         []byte
	bufferPosition int64
}

func (s *segment) cursor(position, limit int64, window int) *cursor {
	return &cursor{segment: s, position: position, limit: limit, window: window}
}

// end returns the position after the current batch.
func (c *cursor) end() int64 { return c.position + int64(c.header.Size) }

// next moves to the next batch, and reports false at the limit or on an error.
func (c *cursor) next() bool {
	if c.err != nil || c.end() == c.limit {
		return false
	}
	previous := c.header
	c.position, c.header = c.end(), batch.Header{}
	raw, ok := c.peek(batch.HeaderSize)
	if !ok {
		return false
	}
	header, err := batch.ParseHeader(raw)
	if err != nil {
		return c.reject(err)
	}
	if previous.Size > 0 && header.BaseOffset < previous.EndOffset() {
		return c.reject(fmt.Errorf("a batch at offset %d follows end offset %d", header.BaseOffset, previous.EndOffset()))
	}
	if c.header = header; c.end() > c.limit {
		return c.reject(batch.ErrShort)
	}
	return true
}

// batch returns the current batch once it has passed its checksum. It is valid
// until the next call of next.
func (c *cursor) batch() (batch.Batch, bool) {
	raw, ok := c.peek(c.header.Size)
	if !ok {
		return nil, false
	}
	if err := verify(raw, &c.header); err != nil {
		return nil, c.reject(err)
	}
	return raw, true
}

// walk visits the records of the current batch, as batch.Batch.Walk does.
func (c *cursor) walk(visit func(batch.Entry) bool) {
	if b, ok := c.batch(); ok {
		if err := b.Walk(visit); err != nil {
			c.err = fmt.Errorf("segment %s: %w", fileName(c.segment.base, logSuffix), err)
		}
	}
}

// reject stops the cursor with damage at the current batch.
func (c *cursor) reject(cause error) bool {
	c.err = &damageError{segment: c.segment.base, position: c.position, cause: cause}
	return false
}

func (c *cursor) peek(n int) ([]byte, bool) {
	if c.position+int64(n) > c.limit {
		return nil, c.reject(batch.ErrShort)
	}
	if start := int(c.position - c.bufferPosition); start+n <= len(c.buffer) {
		return c.buffer[start : start+n], true
	}
	size := int(min(int64(max(n, c.window)), c.limit-c.position))
	if size > cap(c.buffer) {
		c.buffer = make([]byte, size)
	}
	read, err := c.segment.file.ReadAt(c.buffer[:size], c.position)
	c.buffer, c.bufferPosition = c.buffer[:read], c.position
	switch {
	case read >= n:
		return c.buffer[:n], true
	case errors.Is(err, io.EOF):
		return nil, c.reject(batch.ErrShort)
	default:
		c.err = err
		return nil, false
	}
}
