package log

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/partitions/batch"
)

// audit is what a segment's batches are checked against. It is a copy of what the log
// believes, and so can be used on any goroutine.
type audit struct {
	segment *segment
	end     boundary
	epochs  epochs
	gaps    Gaps
}

func (l *Log) auditOf(s *segment) audit {
	return audit{segment: s, end: s.boundary(), epochs: l.epochs, gaps: l.bounds.Gaps}
}

// check verifies every field of the batches from a boundary on, until it has passed a
// position. It returns where it stopped.
func (a *audit) check(at boundary, until int64) (boundary, error) {
	c := a.segment.cursor(at.position, a.end.position, int(min(until-at.position, scanWindow)))
	for at.position < until && c.next() {
		if _, ok := c.batch(); !ok {
			break
		}
		if err := a.checkPlace(c, at.offset); err != nil {
			c.reject(err)
			break
		}
		at = boundary{offset: c.header.EndOffset(), position: c.end()}
	}
	return at, c.err
}

func (a *audit) checkPlace(c *cursor, after batch.Offset) error {
	h := &c.header
	if err := checkContinues(h, after, 0, a.gaps); err != nil {
		return err
	}
	if known := a.epochs.below(h.BaseOffset + 1).latest(); h.LeaderEpoch != known {
		return fmt.Errorf("the batch at offset %d has leader epoch %d, and was written in epoch %d", h.BaseOffset, h.LeaderEpoch, known)
	}
	if c.end() == a.end.position && h.EndOffset() != a.end.offset {
		return fmt.Errorf("its batches end at offset %d, not at %d", h.EndOffset(), a.end.offset)
	}
	return nil
}

// Inspect verifies the batches that Read would find, and at most one more.
// It fails as Read does for damage.
func (l *Log) Inspect(from batch.Offset, maxBytes int) error {
	segments := l.segmentsFrom(from)
	if len(segments) == 0 {
		return nil
	}
	c, err := l.seek(segments[0], from)
	if err == nil {
		a := l.auditOf(segments[0])
		_, err = a.check(boundary{offset: c.header.BaseOffset, position: c.position}, c.position+int64(max(maxBytes, 1)))
	}
	return l.noticeDamage(err)
}

// IsDamage reports whether an error comes from bytes that are not what was written.
func IsDamage(err error) bool {
	_, damaged := errors.AsType[*damageError](err)
	return damaged
}
