package batch

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Record is what a coordinator stores. A nil Value is a tombstone.
type Record struct{ Key, Value []byte }

// Build makes an uncompressed batch from at least one record. Unless the producer
// is NoProducer, the batch is part of its transaction, and has no sequence.
func Build(records []Record, producer Producer, now Timestamp) Batch {
	if producer == NoProducer {
		return build(records, producer, 0, now)
	}
	return build(records, producer, transactionalFlag, now)
}

func build(records []Record, producer Producer, flags int16, now Timestamp) Batch {
	var payload, encoded []byte
	for delta, record := range records {
		encoded = append(encoded[:0], 0, 0) // No attributes, and the batch's own timestamp.
		encoded = binary.AppendVarint(encoded, int64(delta))
		encoded = appendField(appendField(encoded, record.Key), record.Value)
		encoded = append(encoded, 0) // No headers.
		payload = appendField(payload, encoded)
	}
	whole := kmsg.RecordBatch{
		Length: int32(HeaderSize - prefixSize + len(payload)), Magic: magic, Attributes: flags,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)), Records: payload,
		FirstTimestamp: int64(now), MaxTimestamp: int64(now),
		ProducerID: int64(producer.ID), ProducerEpoch: int16(producer.Epoch), FirstSequence: int32(NoSequence),
	}
	built := Batch(whole.AppendTo(make([]byte, 0, HeaderSize+len(payload))))
	built.seal()
	return built
}

// StandIn makes a batch that takes up the offsets in [from, to), and holds no record.
func StandIn(from, to Offset, epoch LeaderEpoch) Batch {
	empty := build(nil, NoProducer, 0, NoTimestamp)
	binary.BigEndian.PutUint32(empty[lastOffsetDeltaAt:], uint32(to-from-1))
	empty.seal()
	empty.Assign(from, epoch)
	return empty
}

func appendField(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

// Records returns copies of the batch's keys and values.
func (b Batch) Records() ([]Record, error) {
	header := b.Header()
	in := b.scan(header.Codec, pace{limit: storedLimit, tokens: decoding})
	defer in.close()
	var records []Record
	for range header.Count {
		head := in.head()
		records = append(records, Record{Key: in.copyField(), Value: in.copyField()})
		if in.skip(head); in.err != nil {
			return nil, unreadable(&header, in.err)
		}
	}
	return records, nil
}

func (s *scanner) copyField() []byte {
	length := s.varint(32)
	if length < 0 {
		return nil
	}
	field := []byte{}
	for int64(len(field)) < length && s.err == nil {
		field = append(field, s.take(length-int64(len(field)))...)
	}
	return field
}
