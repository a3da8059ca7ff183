package differential_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A batch is a record batch in the making, which a script may spoil.
type batch struct {
	kmsg.RecordBatch
	records []kmsg.Record
}

// A batch's attributes, and the places of its fields.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40

	lengthAt, afterLength = 8, 12
	crcAt, afterCRC       = 17, 21
)

var codecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}

// newBatch has so many records, 10 ms apart.
func newBatch(count int) *batch {
	b := &batch{RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: int32(count - 1), NumRecords: int32(count),
		FirstTimestamp: then, MaxTimestamp: then + 10*int64(count-1), ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}}
	for i := range count {
		b.records = append(b.records, kmsg.Record{
			OffsetDelta: int32(i), TimestampDelta64: 10 * int64(i), Key: fmt.Append(nil, "key ", i), Value: fmt.Append(nil, "value ", i),
		})
	}
	return b
}

func (b *batch) later(millis int64) *batch {
	b.FirstTimestamp += millis
	b.MaxTimestamp += millis
	return b
}

func (b *batch) flagged(attributes int16) *batch {
	b.Attributes |= attributes
	return b
}

// from makes the batch a producer's, and part of its transaction if it has a transactional id.
func (b *batch) from(p producer, sequence int32) *batch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = p.id, p.epoch, sequence
	if p.name != "" {
		b.Attributes |= transactionalBit
	}
	return b
}

// bytes encodes the records too, unless the script has set Records itself.
func (b *batch) bytes() []byte {
	whole := b.RecordBatch
	if whole.Records == nil {
		for _, record := range b.records {
			record.Length = int32(len(record.AppendTo(nil)) - 1) // A length of 0 takes one byte.
			whole.Records = record.AppendTo(whole.Records)
		}
		if codec := int(b.Attributes & codecBits); codec > 0 && codec < len(codecs) {
			compressor, _ := kgo.DefaultCompressor(codecs[codec]) // It fails only for an unknown codec.
			whole.Records, _ = compressor.Compress(new(bytes.Buffer), whole.Records)
		}
	}
	encoded := whole.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-afterLength))
	binary.BigEndian.PutUint32(encoded[crcAt:], checksum(encoded))
	return encoded
}

func checksum(encoded []byte) uint32 {
	return crc32.Checksum(encoded[afterCRC:], crc32.MakeTable(crc32.Castagnoli))
}

// A fetchedBatch is what a consumer makes of a batch. Its size and checksum are left out,
// since they depend on the compressor and the producer's id.
type fetchedBatch struct {
	Header  kmsg.RecordBatch
	Records []kmsg.Record
	Fault   string
}

// readBatches drops a last batch that is cut short, as a consumer does.
func readBatches(data []byte) []fetchedBatch {
	batches := []fetchedBatch{}
	for len(data) >= afterLength {
		size := afterLength + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > len(data) {
			break
		}
		var b fetchedBatch
		if err := b.read(data[:size]); err != nil {
			b.Fault = err.Error()
		}
		b.Header.Length, b.Header.CRC, b.Header.Records = 0, 0, nil
		batches, data = append(batches, b), data[size:]
	}
	return batches
}

var decompressor = kgo.DefaultDecompressor()

func (b *fetchedBatch) read(encoded []byte) error {
	if err := b.Header.ReadFrom(encoded); err != nil {
		return err
	}
	if uint32(b.Header.CRC) != checksum(encoded) {
		return fmt.Errorf("the checksum of batch %d is wrong", b.Header.FirstOffset)
	}
	plain, err := decompressor.Decompress(b.Header.Records, kgo.CompressionCodecType(b.Header.Attributes&codecBits))
	for err == nil && len(plain) > 0 {
		length, n := kbin.Varint(plain)
		if n <= 0 || length < 0 || n+int(length) > len(plain) {
			return fmt.Errorf("a record of batch %d has a wrong length", b.Header.FirstOffset)
		}
		var record kmsg.Record
		err = record.ReadFrom(plain[:n+int(length)])
		b.Records, plain = append(b.Records, record), plain[n+int(length):]
	}
	return err
}
