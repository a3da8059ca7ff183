package log

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/troupe/troupe/partitions/batch"
)

// A snapshot is Kafka's version 1: a header, then entries. Kafka writes one
// entry for each producer; we write one for each retained batch, oldest first,
// and one with no sequence if the producer's last batch has none. Then comes a
// trailer that the checksum covers and Kafka ignores: for each producer in turn,
// the broker's time when it last wrote, and after those the holds.
const (
	snapshotVersion      = 1
	snapshotChecksumFrom = 6

	// recentSnapshots is how many are kept besides those at segment bases.
	recentSnapshots = 2
)

type snapshotHeader struct {
	Version int16
	CRC     uint32
	Entries uint32
}

type snapshotEntry struct {
	ProducerID             batch.ProducerID
	Epoch                  batch.ProducerEpoch
	LastSequence           batch.Sequence
	LastOffset             batch.Offset
	OffsetDelta            int32
	Timestamp              batch.Timestamp
	CoordinatorEpoch       batch.LeaderEpoch
	TransactionFirstOffset batch.Offset
}

func (ps *producers) encode() []byte {
	var entries []snapshotEntry
	var lastSeen []int64
	for _, id := range slices.Sorted(maps.Keys(ps.byID)) {
		p := ps.byID[id]
		lastSeen = append(lastSeen, int64(p.lastSeen))
		add := func(b Stored, last batch.Sequence) {
			entries = append(entries, snapshotEntry{
				ProducerID: id, Epoch: p.epoch, LastSequence: last,
				LastOffset: b.EndOffset - 1, OffsetDelta: int32(b.EndOffset - 1 - b.BaseOffset), Timestamp: b.Timestamp,
				CoordinatorEpoch: p.coordinatorEpoch, TransactionFirstOffset: p.transactionStart,
			})
		}
		for _, b := range p.batches[:p.count] {
			add(b.Stored, b.last)
		}
		if p.endsUnsequenced() {
			add(p.latest, batch.NoSequence)
		}
	}
	data := appendFixed(nil, snapshotHeader{Version: snapshotVersion, Entries: uint32(len(entries))})
	data = appendFixed(appendFixed(appendFixed(data, entries), lastSeen), ps.holds)
	binary.BigEndian.PutUint32(data[snapshotChecksumFrom-crc32.Size:], crc32.Checksum(data[snapshotChecksumFrom:], castagnoli))
	return data
}

// decodeProducers is the inverse of encode. It reports false for any other bytes.
func decodeProducers(data []byte) (producers, bool) {
	var header snapshotHeader
	n, err := binary.Decode(data, binary.BigEndian, &header)
	if err != nil || header.Version != snapshotVersion ||
		header.CRC != crc32.Checksum(data[snapshotChecksumFrom:], castagnoli) ||
		int(header.Entries) > len(data)/binary.Size(snapshotEntry{}) {
		return producers{}, false
	}
	entries := make([]snapshotEntry, header.Entries)
	m, err := binary.Decode(data[n:], binary.BigEndian, entries)
	if err != nil {
		return producers{}, false
	}
	trailer := data[n+m:]
	ps := producers{byID: map[batch.ProducerID]*producer{}}
	for _, e := range entries {
		p := ps.byID[e.ProducerID]
		if p == nil {
			p = &producer{epoch: e.Epoch, coordinatorEpoch: e.CoordinatorEpoch, transactionStart: e.TransactionFirstOffset}
			read, err := binary.Decode(trailer, binary.BigEndian, &p.lastSeen)
			if err != nil || e.ProducerID < 0 {
				return producers{}, false
			}
			ps.byID[e.ProducerID], trailer = p, trailer[read:]
			if p.inTransaction() {
				ps.open = append(ps.open, p.transactionStart)
			}
		}
		p.latest = Stored{BaseOffset: e.LastOffset - batch.Offset(e.OffsetDelta), EndOffset: e.LastOffset + 1, Timestamp: e.Timestamp}
		if e.LastSequence != batch.NoSequence {
			p.add(producedBatch{Stored: p.latest, first: (e.LastSequence - batch.Sequence(e.OffsetDelta)) & (1<<31 - 1), last: e.LastSequence})
		}
	}
	slices.Sort(ps.open)
	ps.holds = make([]hold, len(trailer)/binary.Size(hold{}))
	read, err := binary.Decode(trailer, binary.BigEndian, ps.holds)
	return ps, err == nil && read == len(trailer)
}

// latestSnapshot returns the offset of the latest snapshot. With none it
// returns the base, whose producers are in the origin.
func (l *Log) latestSnapshot() batch.Offset {
	if len(l.snapshots) == 0 {
		return l.bounds.Base
	}
	return l.snapshots[len(l.snapshots)-1]
}

func (l *Log) takeSnapshot() error {
	end := l.EndOffset()
	if end == l.latestSnapshot() {
		return nil
	}
	if err := l.folder.replace(fileName(end, snapshotSuffix), l.producers.encode(), false); err != nil {
		return err
	}
	l.snapshots = append(l.snapshots, end)
	l.active().settled = false
	return nil
}

func (l *Log) removeSnapshot(i int) error {
	if err := l.folder.remove(fileName(l.snapshots[i], snapshotSuffix)); err != nil {
		return err
	}
	l.snapshots = slices.Delete(l.snapshots, i, i+1)
	return nil
}

func (l *Log) pruneSnapshots() error {
	for i := len(l.snapshots) - recentSnapshots - 1; i >= 0; i-- {
		if later := l.segmentsFrom(l.snapshots[i]); later[0].base == l.snapshots[i] {
			continue
		}
		if err := l.removeSnapshot(i); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) removeSnapshotsPast(end batch.Offset) error {
	for len(l.snapshots) > 0 && l.latestSnapshot() > end {
		if err := l.removeSnapshot(len(l.snapshots) - 1); err != nil {
			return err
		}
	}
	return nil
}

// loadSnapshot returns the producers as of the latest sound snapshot at or below
// end, and its offset. It removes the damaged ones that it passes.
func (l *Log) loadSnapshot(end batch.Offset) (producers, batch.Offset, error) {
	for i, offset := range slices.Backward(l.snapshots) {
		if offset > end {
			continue
		}
		data, err := l.folder.read(fileName(offset, snapshotSuffix))
		if loaded, ok := decodeProducers(data); ok || err != nil {
			return loaded, offset, err
		}
		if err := l.removeSnapshot(i); err != nil {
			return producers{}, 0, err
		}
	}
	return *l.bounds.producers(), l.bounds.Base, nil
}

// producersAt replays the log from a snapshot up to a batch boundary. When a
// replayed batch arrived is not stored, so it counts as arriving now: that can
// keep a producer for longer than its expiry, but never forgets one early.
func (l *Log) producersAt(end batch.Offset, now batch.Timestamp) (producers, error) {
	ps, from, err := l.loadSnapshot(end)
	if err != nil {
		return ps, err
	}
	for _, s := range l.segmentsFrom(from) {
		if max(from, s.base) >= end {
			break
		}
		c, err := l.seek(s, from)
		if err != nil {
			return ps, err
		}
		c.window = scanWindow
		for more := true; more && c.header.EndOffset() <= end; more = c.next() {
			ps.replay(c, now, l.settings.ProducerIDExpiration)
		}
		if c.err == nil && c.header.EndOffset() > s.End {
			// No checksum covers the offsets, and a wrong one would end the replay early.
			c.reject(errors.New("a batch passes its end offset"))
		}
		if c.err != nil {
			return ps, c.err
		}
	}
	ps.sweep(now, l.settings)
	return ps, nil
}

func (l *Log) rebuildProducers(now batch.Timestamp) (err error) {
	l.producers, err = l.producersAt(l.EndOffset(), now)
	return err
}
