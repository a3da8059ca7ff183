package batch

import (
	"encoding/binary"
	"hash/crc32"
)

// EndsWithin tells a damaged length, which no checksum covers, from a torn write.
// It takes bytes that begin with a header whose length reaches past them, and
// reports whether the batch ends within them all the same: its checksum fits up to
// a place where another batch could begin, or its successor is there and sound.
func EndsWithin(b []byte) bool {
	var (
		end         = Batch(b).Header().EndOffset()
		stored      = binary.BigEndian.Uint32(b[checksumAt:])
		sum, summed = uint32(0), attributesAt
		verified    int // No byte is verified twice, whatever the records hold.
	)
	for at := HeaderSize; at <= len(b); at++ {
		rest := b[at:]
		if len(rest) > magicAt && (rest[magicAt] != magic || Offset(int64At(rest, baseOffsetAt)) < end) {
			continue
		}
		if sum, summed = crc32.Update(sum, castagnoli, b[summed:at]), at; sum == stored {
			return true
		}
		if at >= verified && len(rest) > magicAt && Offset(int64At(rest, baseOffsetAt)) == end {
			if next, _, err := Next(rest); err == nil {
				if next.Verify() == nil {
					return true
				}
				verified = at + len(next)
			}
		}
	}
	return false
}
