package log

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sort"

	"github.com/troupe/troupe/partitions/batch"
)

// AbortedTransaction tells a consumer to skip a producer's batches, from First up
// to that producer's next marker.
type AbortedTransaction struct {
	Producer batch.ProducerID
	First    batch.Offset
}

// abort is an entry of a .txnindex file, where it follows a version of 0.
type abort struct {
	AbortedTransaction
	// Last is the marker's offset. Every transaction that began below Stable had
	// ended by then.
	Last, Stable batch.Offset
}

const (
	abortVersionSize = 2
	abortEntrySize   = abortVersionSize + 4*8
)

func decodeAbort(raw []byte) abort {
	field := func(i int) batch.Offset { return batch.Offset(binary.BigEndian.Uint64(raw[abortVersionSize+8*i:])) }
	return abort{AbortedTransaction{Producer: batch.ProducerID(field(0)), First: field(1)}, field(2), field(3)}
}

// abortIndex lists the transactions that a segment's markers abort. It has no file
// while it is empty. An entry must never outlast its marker, or a consumer would
// skip that producer's next transaction too.
type abortIndex struct {
	index
	reach
	// sums has a checksum for each block of entries, once the file is verified. A flipped
	// bit that was believed would show an aborted transaction, or hide a committed one.
	sums []uint32
}

// blockEntries is how many entries are read, and checked, at a time.
const blockEntries = 32

var errAbortsDamaged = errors.New("an index of aborted transactions is damaged")

// reach spares a search the files that have nothing for it.
type reach struct {
	// Earliest is at or below the first offset of every entry.
	Earliest batch.Offset
	// OpenSince is where the oldest transaction began that was open at the segment's end.
	OpenSince batch.Offset
}

func newAbortIndex(f *folder, name string) abortIndex {
	x := abortIndex{index: newIndex(f, name, abortEntrySize), reach: reach{Earliest: noneOpen, OpenSince: noneOpen}}
	x.optional, x.verified = true, true
	return x
}

func (x *abortIndex) reset() error {
	_ = x.file.Close() // Its content is not wanted.
	*x = newAbortIndex(x.folder, x.name)
	return x.folder.remove(x.name)
}

func (x *abortIndex) add(entry abort) {
	place := x.count()
	x.pending = appendFixed(binary.BigEndian.AppendUint16(x.pending, 0), entry)
	x.Earliest = min(x.Earliest, entry.First)
	if !x.verified {
		return
	}
	if place%blockEntries == 0 {
		x.sums = append(x.sums, 0)
	}
	last := &x.sums[len(x.sums)-1]
	*last = crc32.Update(*last, castagnoli, x.pending[len(x.pending)-abortEntrySize:])
}

// verify reports whether the file holds what was written to it, and notes its sums.
func (x *abortIndex) verify() (bool, error) {
	if x.verified {
		return true, nil
	}
	sound, err := x.index.verify()
	x.sums = nil
	for first := int64(0); sound && err == nil && first < x.count(); first += blockEntries {
		var raw []byte
		raw, err = x.readBlock(first / blockEntries)
		x.sums = append(x.sums, crc32.Checksum(raw, castagnoli))
	}
	x.verified = sound && err == nil
	return x.verified, err
}

func (x *abortIndex) readBlock(number int64) ([]byte, error) {
	raw := make([]byte, min(x.count()-number*blockEntries, blockEntries)*abortEntrySize)
	_, err := x.ReadAt(raw, number*blockEntries*abortEntrySize)
	return raw, err
}

// abortReader reads the entries of a verified index, and keeps the block that it is in.
type abortReader struct {
	*abortIndex
	number int64
	block  []byte
	err    error
}

func (r *abortReader) at(i int64) abort {
	if r.err == nil && (r.block == nil || r.number != i/blockEntries) {
		r.number = i / blockEntries
		r.block, r.err = r.readBlock(r.number)
		if errors.Is(r.err, io.EOF) || r.err == nil && crc32.Checksum(r.block, castagnoli) != r.sums[r.number] {
			r.err = errAbortsDamaged
		}
	}
	if r.err != nil {
		return abort{}
	}
	return decodeAbort(r.block[i%blockEntries*abortEntrySize:])
}

// countBelow counts the entries whose markers lie below an offset.
func (r *abortReader) countBelow(offset batch.Offset) int64 {
	return int64(sort.Search(int(r.count()), func(i int) bool { return r.at(int64(i)).Last >= offset }))
}

// keepBelow drops the entries whose markers do not lie below an offset.
func (x *abortIndex) keepBelow(offset batch.Offset) error {
	entries := abortReader{abortIndex: x}
	kept := entries.countBelow(offset)
	if entries.err != nil {
		return entries.err
	}
	err := x.keep(kept)
	x.verified = false
	return err
}

// overlapping visits, in the order of their markers, the entries that overlap [from, to).
func (x *abortIndex) overlapping(from, to batch.Offset, visit func(abort)) error {
	if x.Earliest >= to {
		return nil
	}
	entries := abortReader{abortIndex: x}
	for i := entries.countBelow(from); i < x.count(); i++ {
		entry := entries.at(i)
		if entries.err == nil && entry.First < to {
			visit(entry)
		}
		if entries.err != nil || entry.Stable >= to {
			break
		}
	}
	return entries.err
}

// deciding returns the segments that have the marker of every transaction which
// overlaps [from, to) and has ended.
func (l *Log) deciding(from, to batch.Offset) []*segment {
	segments := l.segmentsFrom(from)
	if last := slices.IndexFunc(segments, func(s *segment) bool { return s.stableEnd() >= to }); last >= 0 {
		return segments[:last+1]
	}
	return segments
}

// stableEnd is the last stable offset of a log that ends with this segment.
func (s *segment) stableEnd() batch.Offset { return min(s.End, s.aborts.OpenSince) }

// AbortedIn returns the aborted transactions that overlap a region, which must
// just have been read.
func (l *Log) AbortedIn(region Region) ([]AbortedTransaction, error) {
	found, err := l.abortedIn(region)
	if errors.Is(err, errAbortsDamaged) {
		for _, s := range l.deciding(region.from, region.end) {
			s.aborts.verified = false
		}
		return l.abortedIn(region)
	}
	return found, err
}

func (l *Log) abortedIn(region Region) (found []AbortedTransaction, err error) {
	if region.size == 0 {
		return nil, nil
	}
	for _, s := range l.deciding(region.from, region.end) {
		if s.aborts.Earliest >= region.end {
			continue
		}
		if err := l.ensureAborts(s); err != nil {
			return nil, err
		}
		if err := s.aborts.overlapping(region.from, region.end, func(entry abort) { found = append(found, entry.AbortedTransaction) }); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// ensureAborts is ensureIndexes for the index of aborted transactions.
func (l *Log) ensureAborts(s *segment) error {
	if l.failure != nil {
		return l.failure
	}
	if sound, err := s.aborts.verify(); sound || err != nil {
		return err
	}
	if err := l.beginChange(); err != nil {
		return err
	}
	if err := l.rebuildAborts(s); err != nil {
		return l.fail(l.noticeDamage(err))
	}
	return ifRoom(l.summarize(s))
}

// rebuildAborts replays segments, in order, to make their indexes anew. No time
// passes in that replay, since an open transaction never expires.
func (l *Log) rebuildAborts(segments ...*segment) (err error) {
	var ps producers
	replayed := batch.NoOffset
	for _, s := range segments {
		s.summarized, s.settled = false, false
		if err := s.aborts.reset(); err != nil {
			return err
		}
		if !s.Transactional {
			s.aborts.OpenSince = l.openBefore(s)
			continue
		}
		if replayed != s.base {
			if ps, err = l.producersAt(s.base, 0); err != nil {
				return err
			}
		}
		c := s.cursor(0, s.Size, scanWindow)
		for c.next() {
			if entry, aborts := ps.replay(c, 0, l.settings.ProducerIDExpiration); aborts {
				s.aborts.add(entry)
			}
			if err := s.flushFullIndexes(); err != nil {
				return err
			}
		}
		if c.err != nil {
			return c.err
		}
		s.aborts.OpenSince, replayed = ps.oldest(), s.End
	}
	return nil
}

func (l *Log) openBefore(s *segment) batch.Offset {
	if at := slices.Index(l.segments, s); at > 0 {
		return l.segments[at-1].aborts.OpenSince
	}
	return l.bounds.producers().oldest()
}
