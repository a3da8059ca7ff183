package batch

import (
	"encoding/binary"
	"math"
	"slices"
)

// Filter returns a copy of a stored batch, in its codec, with only the records
// that keep marks, of which there must be some. Every record keeps its offset and
// timestamp, and the batch its range of offsets and sequences. The horizon, unless
// it is NoTimestamp, becomes the batch's delete horizon (KIP-534).
func (b Batch) Filter(keep []bool, horizon Timestamp) (Batch, error) {
	header := b.Header()
	records := b.scan(header.Codec, pace{limit: storedLimit, tokens: decoding})
	defer records.close()

	out := newEncoder(b, header.Codec, math.MaxInt32)
	base, greatest, count := horizon, NoTimestamp, 0
	for _, kept := range keep {
		head := records.head()
		if !kept {
			records.skip(head)
			continue
		}
		timestamp := header.BaseTimestamp + Timestamp(head.timestampDelta)
		if count++; count == 1 && horizon == NoTimestamp {
			base = timestamp
		}
		greatest, head.timestampDelta = max(greatest, timestamp), int64(timestamp-base)
		records.copyRecord(out, head)
	}
	filtered, err := out.finish(header.Codec, records.err)
	if err != nil {
		return nil, unreadable(&header, err)
	}
	if !header.LogAppendTime {
		filtered.setMaxTimestamp(greatest)
	}
	filtered.setContent(count, base, horizon != NoTimestamp)
	return filtered, nil
}

// Emptied returns a batch with no record, which still speaks for this one's
// offsets, leader epoch and producer. It needs only the header's bytes.
func (b Batch) Emptied() Batch {
	empty := slices.Clone(b[:HeaderSize])
	binary.BigEndian.PutUint32(empty[lengthAt:], HeaderSize-prefixSize)
	empty[flagsAt] &^= codecMask
	empty.setContent(0, NoTimestamp, false)
	return empty
}

// setContent completes the header of a batch that has lost records, and seals it.
func (b Batch) setContent(count int, base Timestamp, isHorizon bool) {
	binary.BigEndian.PutUint32(b[countAt:], uint32(count))
	binary.BigEndian.PutUint64(b[baseTimestampAt:], uint64(base))
	if b[flagsAt] &^= deleteHorizonFlag; isHorizon {
		b[flagsAt] |= deleteHorizonFlag
	}
	b.seal()
}
