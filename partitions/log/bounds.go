package log

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

// Origin is where a log's first segment begins, and all that is kept of the
// records before it. Another log can be Reset to it and go on from there.
type Origin struct {
	Base batch.Offset `cbor:"1,keyasint"`
	// Epoch is that of the record before Base, and began at EpochStart.
	Epoch      batch.LeaderEpoch `cbor:"2,keyasint"`
	EpochStart batch.Offset      `cbor:"3,keyasint"`
	// Producers is a snapshot as of Base, or empty. It must not be changed.
	Producers []byte `cbor:"4,keyasint,omitempty"`
}

// NoOrigin is the origin of a log that begins at offset 0.
var NoOrigin = Origin{Epoch: batch.NoLeaderEpoch}

func (o *Origin) epochs() epochs {
	if o.Epoch == batch.NoLeaderEpoch {
		return nil
	}
	return epochs{{epoch: o.Epoch, start: o.EpochStart}}
}

func (o *Origin) producers() *producers {
	loaded, _ := decodeProducers(o.Producers) // There may be none.
	return &loaded
}

// originAt returns an origin that has no producers.
func originAt(base batch.Offset, known epochs) Origin {
	before := known.below(base)
	if len(before) == 0 {
		return NoOrigin
	}
	last := before[len(before)-1]
	return Origin{Base: base, Epoch: last.epoch, EpochStart: last.start}
}

// Origin returns the log's origin.
func (l *Log) Origin() Origin { return l.bounds.Origin }

// Gaps says what compaction may have taken from a log, or from the one that it
// was copied from. The zero Gaps is that of a log which lacks nothing.
type Gaps struct {
	// Below ends the offsets that may be missing, and the records that made them so.
	Below batch.Offset `cbor:"1,keyasint,omitempty"`
	// Purged ends the tombstones that may be missing though nothing replaced
	// them, and the markers. No record in the log is of a key that a tombstone below
	// it deleted.
	Purged batch.Offset `cbor:"2,keyasint,omitempty"`
}

// Gaps returns the log's gaps.
func (l *Log) Gaps() Gaps { return l.bounds.Gaps }

// MissesTombstones reports whether copying on from a source could leave a deleted
// key in the log, or a transaction without its end: the source has purged tombstones
// or markers that we have not reached, and we may hold what they were about.
func (l *Log) MissesTombstones(source Gaps) bool {
	return (l.EndOffset() > l.bounds.Base || len(l.producers.open) > 0) && source.Purged > max(l.EndOffset(), l.bounds.Gaps.Purged)
}

// inheritGaps must precede an append of a source's batches. It costs nothing for
// a log that has passed the source's gaps.
func (l *Log) inheritGaps(source Gaps) error {
	next, end := l.bounds, l.EndOffset()
	if end < source.Below {
		next.Gaps.Below = max(next.Gaps.Below, source.Below)
	}
	if end < max(source.Purged, next.Gaps.Purged) {
		next.Gaps.Purged = max(source.Purged, end)
	}
	if next.Gaps == l.bounds.Gaps {
		return nil
	}
	return l.writeBounds(next)
}

// bounds is the content of the log-bounds file. None of it can be rebuilt from
// the segments, so it is synced before they change.
type bounds struct {
	Origin
	// Start lies between Base and the log's end.
	Start batch.Offset
	// Gaps pass the log's end only while it is being copied from one leader.
	Gaps Gaps
}

// boundsHeader is sealed at the head of the file. The producers follow it.
type boundsHeader struct {
	Base, Start, EpochStart batch.Offset
	Epoch                   batch.LeaderEpoch
	Gaps                    Gaps
	Producers               uint32 // Their checksum.
}

func (b *bounds) header() boundsHeader {
	return boundsHeader{
		Base: b.Base, Start: b.Start, EpochStart: b.EpochStart, Epoch: b.Epoch, Gaps: b.Gaps,
		Producers: crc32.Checksum(b.Producers, castagnoli),
	}
}

func (b *bounds) encode() []byte { return append(seal(new(b.header())), b.Producers...) }

func decodeBounds(data []byte) (bounds, bool) {
	split := min(len(data), 1+binary.Size(boundsHeader{})+crc32.Size)
	h, ok := unseal[boundsHeader](data[:split])
	b := bounds{Origin: Origin{Base: h.Base, Epoch: h.Epoch, EpochStart: h.EpochStart, Producers: data[split:]}, Start: h.Start, Gaps: h.Gaps}
	return b, ok && b.header() == h && b.possible()
}

func (b *bounds) possible() bool {
	return 0 <= b.Base && b.Base <= b.Start && (b.Epoch == batch.NoLeaderEpoch || b.Epoch >= 0 && 0 <= b.EpochStart && b.EpochStart < b.Base)
}

// saveBounds durably replaces the bounds, if they differ.
func (l *Log) saveBounds(next bounds) error {
	if next.header() == l.bounds.header() {
		return nil
	}
	return l.writeBounds(next)
}

func (l *Log) writeBounds(next bounds) error {
	if err := l.beginChange(); err != nil {
		return err
	}
	if err := disk.WriteAtomic(l.folder.files, l.folder.pathOf(boundsName), next.encode(), true); err != nil {
		return l.fail(err) // The file may be the old or the new.
	}
	l.folder.namesSynced = l.folder.ownNameSynced // WriteAtomic synced all but that one.
	if err := l.synced(l.folder.sync()); err != nil {
		return err
	}
	l.bounds, l.state.Bounded = next, true
	return l.fail(l.state.save(l.folder))
}

// ClampBounds withdraws what the bounds say of offsets past the end. It must
// follow a change of leader, under whom those offsets may hold other records.
func (l *Log) ClampBounds() error {
	next, end := l.bounds, l.EndOffset()
	next.Start, next.Gaps = min(next.Start, end), Gaps{Below: min(next.Gaps.Below, end), Purged: min(next.Gaps.Purged, end)}
	return l.saveBounds(next)
}
