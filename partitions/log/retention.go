package log

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/batch"
)

// Expired returns the offset below which retention lets records go, and why. It
// counts whole segments that end at or below limit, the active one included. The
// cause is "" if there are none.
func (l *Log) Expired(limit batch.Offset, now time.Time) (below batch.Offset, cause string) {
	if !l.settings.Delete {
		return l.StartOffset(), ""
	}
	below = l.StartOffset()
	remaining := sizeOf(l.segmentsFrom(below)) // A truncation may have left a segment of deleted records.
	var bySize, byTime bool
	for _, s := range l.segmentsFrom(below) {
		tooMuch := l.settings.RetentionBytes >= 0 && remaining-s.Size >= l.settings.RetentionBytes
		if s.End > limit || !tooMuch && !olderThan(s.newest(), l.settings.RetentionTime, timestampOf(now)) {
			break
		}
		below, remaining = s.End, remaining-s.Size
		bySize, byTime = bySize || tooMuch, byTime || !tooMuch
	}
	size := fmt.Sprintf("the log is larger than retention.bytes (%d)", l.settings.RetentionBytes)
	age := fmt.Sprintf("they are older than retention.ms (%v)", words.Duration(l.settings.RetentionTime))
	switch {
	case bySize && byTime:
		cause = size + ", or " + age
	case bySize:
		cause = size
	case byTime:
		cause = age
	}
	return below, cause
}

// olderThan is safe for any timestamp, and false for an age that means never.
func olderThan(t batch.Timestamp, age time.Duration, now batch.Timestamp) bool {
	return t < now-batch.Timestamp(age.Milliseconds())
}

// newest is the time from which a segment's age is counted.
func (s *segment) newest() batch.Timestamp {
	if s.MaxTimestamp == batch.NoTimestamp {
		return s.lastAppend
	}
	return s.MaxTimestamp
}

// Size returns the bytes in all segments.
func (l *Log) Size() int64 { return sizeOf(l.segments) }

func sizeOf(segments []*segment) (size int64) {
	for _, s := range segments {
		size += s.Size
	}
	return size
}

// Deleted counts what DeleteBelow took off the disk.
type Deleted struct {
	Segments int
	Bytes    int64
}

// DeleteBelow durably raises the start offset, to at most the end offset, and
// removes the segments that then hold only deleted records.
func (l *Log) DeleteBelow(start batch.Offset, now time.Time) (Deleted, error) {
	if start > l.EndOffset() {
		panic(fmt.Sprintf("log %s: start offset %d is past end offset %d", l.folder.path, start, l.EndOffset()))
	}
	if l.failure != nil || start <= l.StartOffset() {
		return Deleted{}, l.failure
	}
	next := l.bounds
	next.Start = start
	gone := l.segmentsFrom(next.Base)
	gone = slices.Clone(gone[:len(gone)-len(l.segmentsFrom(start))])
	if len(gone) > 0 {
		next.Origin = originAt(gone[len(gone)-1].End, l.epochs)
		producers, err := l.producersAt(next.Base, timestampOf(now))
		if err != nil {
			return Deleted{}, l.noticeDamage(err)
		}
		if len(producers.byID) > 0 {
			producers.holds = nil // Only what is committed is deleted.
			next.Producers = producers.encode()
		}
	}
	// This is the deletion. Whatever a crash leaves of the rest, Open removes.
	if err := l.saveBounds(next); err != nil || len(gone) == 0 {
		return Deleted{}, err
	}
	return Deleted{Segments: len(gone), Bytes: sizeOf(gone)}, l.fail(l.dropBelowBase(gone, now))
}

func (l *Log) dropBelowBase(gone []*segment, now time.Time) error {
	base := l.bounds.Base
	l.segments = slices.Delete(l.segments, 0, len(gone))
	if len(l.segments) == 0 {
		l.tail.reset()
		l.bytesSinceSnapshot = 0
	}
	l.state.RecoveryPoint = max(l.state.RecoveryPoint, base)
	for _, s := range gone {
		if err := l.remove(s, now); err != nil {
			return err
		}
	}
	for len(l.snapshots) > 0 && l.snapshots[0] <= base {
		if err := l.removeSnapshot(0); err != nil {
			return err
		}
	}
	return l.saveEpochs(l.epochs[len(l.epochs.below(base))-1:])
}
