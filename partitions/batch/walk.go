package batch

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/refusal"
)

// storedLimit is what a stored batch may decompress to: it was admitted under
// some max.message.bytes, which is an int32.
const storedLimit = math.MaxInt32

// Entry is what a log needs to know of a record.
type Entry struct {
	Offset    Offset
	Timestamp Timestamp
	// Key is nil for a record that has none. It is valid only during the visit.
	Key       []byte
	Tombstone bool
}

// Walk visits a stored batch's records in order, until visit returns false. It
// holds no value in memory. visit must not read another compressed batch.
func (b Batch) Walk(visit func(Entry) bool) error {
	header := b.Header()
	records := b.scan(header.Codec, pace{limit: storedLimit, tokens: decoding})
	defer records.close()
	var scratch []byte
	for range header.Count {
		head := records.head()
		entry := Entry{Offset: header.BaseOffset + Offset(head.offsetDelta), Timestamp: header.MaxTimestamp}
		if !header.LogAppendTime {
			entry.Timestamp = header.BaseTimestamp + Timestamp(head.timestampDelta)
		}
		entry.Key = records.key(&scratch)
		entry.Tombstone = !records.field(head.end)
		records.skip(head)
		if records.err != nil {
			return unreadable(&header, records.err)
		}
		if !visit(entry) {
			break
		}
	}
	return nil
}

func unreadable(header *Header, cause error) error {
	return refusal.New(kerr.CorruptMessage, "the record batch at offset %d cannot be read: %v", header.BaseOffset, cause)
}

// key reads a key in place or, since a decoder reuses its chunk, into scratch.
func (s *scanner) key(scratch *[]byte) []byte {
	length := s.varint(32)
	switch {
	case length < 0:
		return nil
	case length == 0:
		return []byte{}
	case s.decoder == nil && length <= int64(len(s.window)):
		return s.take(length)
	}
	key := (*scratch)[:0]
	for int64(len(key)) < length && s.err == nil {
		key = append(key, s.take(length-int64(len(key)))...)
	}
	*scratch = key
	return key
}
