package log

import (
	"errors"
	"math"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

// extent is what is known of a segment's batches up to some position.
type extent struct {
	Size int64
	End  batch.Offset

	MaxTimestamp       batch.Timestamp
	MaxTimestampOffset batch.Offset // The last offset of the first batch that has it.

	IndexedPosition  int64           // Of the offset index's last entry, or 0.
	IndexedTimestamp batch.Timestamp // Of the time index's last entry, or NoTimestamp.

	Horizon batch.Timestamp // No batch has an earlier delete horizon.
	// Transactional is false only if no batch is a transaction's, or a marker.
	Transactional bool
}

func emptyExtent(base batch.Offset) extent {
	return extent{End: base, MaxTimestamp: batch.NoTimestamp, IndexedTimestamp: batch.NoTimestamp, Horizon: math.MaxInt64}
}

// summary is the content of a .summary file. It describes a prefix of its
// segment, and is removed before any of that prefix is.
type summary struct {
	Extent                  extent
	FirstAppend, LastAppend batch.Timestamp
	Offsets, Times, Aborts  digest
	Reach                   reach
	Epochs                  uint32 // The checksum of the epochs that start in that prefix.
}

// possible reports whether a segment at this base could have such a summary.
func (s *summary) possible(base batch.Offset) bool {
	e := &s.Extent
	return min(e.Size, s.Offsets.Size, s.Times.Size, s.Aborts.Size) >= 0 &&
		base <= e.End && e.End-base <= math.MaxInt32+1 && (e.Size == 0) == (e.End == base)
}

// segment is one .log file and its indexes.
type segment struct {
	base batch.Offset
	file *disk.Handle
	extent
	offsets, times          index
	aborts                  abortIndex
	firstAppend, lastAppend batch.Timestamp // By the broker's clock.

	summarized bool // The summary file describes the whole segment.
	settled    bool // Every file of the segment is synced.
}

func newSegment(f *folder, base batch.Offset) *segment {
	return &segment{
		base:    base,
		file:    f.handle(fileName(base, logSuffix)),
		extent:  emptyExtent(base),
		offsets: newIndex(f, fileName(base, indexSuffix), offsetEntrySize),
		times:   newIndex(f, fileName(base, timeIndexSuffix), timeEntrySize),
		aborts:  newAbortIndex(f, fileName(base, abortsSuffix)),
	}
}

// derivedNames returns the files that can be rebuilt from the segment.
func (s *segment) derivedNames() []string {
	return []string{fileName(s.base, summarySuffix), s.offsets.name, s.times.name, s.aborts.name}
}

func (s *segment) names() []string { return append(s.derivedNames(), fileName(s.base, logSuffix)) }

// release closes the files. Only a sync makes a promise, so a failed close breaks none.
func (s *segment) release() {
	_ = s.file.Close()
	s.releaseIndexes()
}

func (s *segment) releaseIndexes() {
	_ = errors.Join(s.offsets.file.Close(), s.times.file.Close(), s.aborts.file.Close())
}

// forget empties the sparse indexes and the extent, for the batches to be noted anew.
func (s *segment) forget() error {
	s.extent, s.summarized, s.settled = emptyExtent(s.base), false, false
	return errors.Join(s.offsets.reset(), s.times.reset())
}

// note accounts for the batch that lies at s.Size, and indexes it as Kafka would.
func (s *segment) note(h *batch.Header, indexInterval int) {
	last := h.EndOffset() - 1
	if h.MaxTimestamp > s.MaxTimestamp && h.Count > 0 {
		s.MaxTimestamp, s.MaxTimestampOffset = h.MaxTimestamp, last
	}
	s.Transactional = s.Transactional || h.Transactional
	if h.DeleteHorizon {
		s.Horizon = min(s.Horizon, h.BaseTimestamp)
	}
	if s.Size-s.IndexedPosition > int64(indexInterval) {
		s.offsets.add(indexEntry{key: int64(last - s.base), value: s.Size})
		s.IndexedPosition = s.Size
		if s.MaxTimestamp > s.IndexedTimestamp {
			s.times.add(indexEntry{key: int64(s.MaxTimestamp), value: int64(s.MaxTimestampOffset - s.base)})
			s.IndexedTimestamp = s.MaxTimestamp
		}
	}
	s.Size += int64(h.Size)
	s.End = h.EndOffset()
	s.summarized, s.settled = false, false
}

// noteUpTo notes the batches between s.Size and position.
func (s *segment) noteUpTo(position int64, indexInterval int) error {
	c := s.cursor(s.Size, position, scanWindow)
	for c.next() {
		s.note(&c.header, indexInterval)
		if err := s.flushFullIndexes(); err != nil {
			return err
		}
	}
	return c.err
}

func (s *segment) flushFullIndexes() error {
	if len(s.offsets.pending) < indexRun*offsetEntrySize && len(s.aborts.pending) < indexRun*abortEntrySize {
		return nil
	}
	return s.flushIndexes()
}

func (s *segment) flushIndexes() error {
	return errors.Join(s.offsets.flush(), s.times.flush(), s.aborts.flush())
}

// indexedBelow splits the offset index after the batches that end at or below end.
func (s *segment) indexedBelow(end batch.Offset) (split, error) {
	return s.offsets.search(func(e indexEntry) bool { return e.key < int64(end-s.base) })
}

// seek returns a cursor on the first batch that holds offset or a later one,
// which the segment must have.
func (l *Log) seek(s *segment, offset batch.Offset) (*cursor, error) {
	if err := l.ensureIndexes(s); err != nil {
		return nil, err
	}
	indexed, err := s.indexedBelow(offset + 1)
	if err != nil {
		return nil, err
	}
	c := s.cursor(indexed.last.value, s.Size, lookupWindow)
	// No checksum covers the offsets, and a wrong one would have us skip a batch.
	for end := s.base; c.next(); end = c.header.EndOffset() {
		if indexed.count > 0 && c.position == indexed.last.value {
			end = s.base + batch.Offset(indexed.last.key) - batch.Offset(c.header.LastOffsetDelta)
		}
		if err := checkContinues(&c.header, end, 0, l.bounds.Gaps); err != nil {
			c.reject(err)
		} else if c.header.EndOffset() > s.End {
			c.reject(errors.New("a batch passes its end offset"))
		} else if c.header.EndOffset() > offset {
			return c, nil
		}
	}
	if c.err == nil {
		c.reject(errors.New("its batches stop short of its end offset"))
	}
	return nil, c.err
}

// indexPoint is a segment as it stood just after an indexed batch, except that
// Size is that batch's position. Noting the batches from there completes it.
type indexPoint struct {
	extent
	offsetEntries, timeEntries int64
}

// indexPointBelow returns the last index point that ends at or below end.
func (s *segment) indexPointBelow(end batch.Offset) (indexPoint, error) {
	point := indexPoint{extent: emptyExtent(s.base)}
	offsets, err := s.indexedBelow(end)
	if err != nil || offsets.count == 0 {
		return point, err
	}
	times, err := s.times.search(func(e indexEntry) bool { return e.value <= offsets.last.key })
	point.offsetEntries, point.timeEntries = offsets.count, times.count
	point.Size, point.IndexedPosition = offsets.last.value, offsets.last.value
	if times.count > 0 {
		point.MaxTimestamp, point.MaxTimestampOffset = batch.Timestamp(times.last.key), s.base+batch.Offset(times.last.value)
		point.IndexedTimestamp = point.MaxTimestamp
	}
	return point, err
}

// rewind forgets the batches from a boundary on. It leaves the .log file alone.
func (s *segment) rewind(to boundary, indexInterval int) error {
	point, err := s.indexPointBelow(to.offset)
	if err != nil {
		return err
	}
	if s.aborts.count() > 0 {
		if err := s.aborts.keepBelow(to.offset); err != nil {
			return err
		}
	}
	point.Horizon, point.Transactional = s.Horizon, s.Transactional
	s.extent, s.summarized, s.settled = point.extent, false, false
	if err := errors.Join(s.offsets.keep(point.offsetEntries), s.times.keep(point.timeEntries)); err != nil {
		return err
	}
	return s.noteUpTo(to.position, indexInterval)
}

// summarize writes out a segment's indexes, and a summary of it as it stands.
func (l *Log) summarize(s *segment) error {
	if s.summarized {
		return nil
	}
	if err := s.flushIndexes(); err != nil {
		return err
	}
	s.offsets.pending, s.times.pending, s.aborts.pending = nil, nil, nil
	l.state.SettledPoint = min(l.state.SettledPoint, s.base)
	err := l.folder.replace(fileName(s.base, summarySuffix), seal(&summary{
		Extent:      s.extent,
		FirstAppend: s.firstAppend,
		LastAppend:  s.lastAppend,
		Offsets:     s.offsets.written,
		Times:       s.times.written,
		Aborts:      s.aborts.written,
		Reach:       s.aborts.reach,
		Epochs:      l.epochs.between(s.base, s.End).checksum(),
	}), false)
	s.summarized, s.settled = err == nil, false
	return err
}

// ensureIndexes must precede a search of a segment's indexes. It checks those
// that an earlier run wrote, once, and rebuilds them if they are damaged.
func (l *Log) ensureIndexes(s *segment) error {
	if l.failure != nil {
		return l.failure // It may have left an index half built.
	}
	offsetsSound, offsetsErr := s.offsets.verify()
	timesSound, timesErr := s.times.verify()
	if err := errors.Join(offsetsErr, timesErr); err != nil || offsetsSound && timesSound {
		return err
	}
	if err := l.beginChange(); err != nil {
		return err
	}
	whole := s.extent
	err := s.forget()
	if err == nil {
		err = s.noteUpTo(whole.Size, l.settings.IndexIntervalBytes)
	}
	if err != nil {
		s.extent = whole
		return l.fail(l.noticeDamage(err))
	}
	return ifRoom(l.summarize(s))
}
