package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Where a record batch keeps its fields.
const (
	lengthAt, lengthEnd = 8, 12
	checksumAt          = 17
	checkedFrom         = 21
	sequenceAt          = 53
	countAt             = 57
	batchHeaderSize     = 61

	lz4Attribute = 3
)

// javaBatchBytes is the default batch.size of Kafka's own producer.
const javaBatchBytes = 16 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A shape says what a load's batches are like.
type shape struct {
	recordSize int
	// batchBytes is filled as batch.size is, after compression. With 0 a batch has one record.
	batchBytes int
	lz4        bool
}

func (s shape) String() string {
	text := fmt.Sprintf("%d B", s.recordSize)
	if s.recordSize%1024 == 0 {
		text = fmt.Sprintf("%d KiB", s.recordSize/1024)
	}
	if s.lz4 {
		text += ", lz4"
	}
	if s.batchBytes > javaBatchBytes {
		text += fmt.Sprintf(", in batches of %d KiB", s.batchBytes/1024)
	}
	return text
}

// A template is a batch's records, encoded once and sent again and again.
type template struct {
	shape
	count   int32
	records []byte
}

func (s shape) template() template {
	noise := rand.New(rand.NewPCG(1, 2))
	full := template{shape: s}
	for plain := []byte(nil); ; {
		record := kmsg.Record{OffsetDelta: full.count, Value: logLines(noise, s.recordSize)}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // A length of 0 takes one byte.
		plain = record.AppendTo(plain)
		stored := plain
		if s.lz4 {
			stored = compress(plain)
		}
		if full.count > 0 && batchHeaderSize+len(stored) > s.batchBytes {
			return full
		}
		full.count, full.records = full.count+1, stored
	}
}

// logLines returns JSON of the kind that services log, which lz4 about halves.
func logLines(noise *rand.Rand, size int) []byte {
	actions := []string{"viewed", "searched", "added", "removed", "paid", "returned"}
	var text []byte
	for len(text) < size {
		text = fmt.Appendf(text, `{"id":"%016x","user":%d,"action":%q,"item":%d,"millis":%d}`,
			noise.Uint64(), noise.IntN(1e6), actions[noise.IntN(len(actions))], noise.IntN(1e4), noise.IntN(500))
	}
	return text[:size]
}

// compress frames its blocks as Kafka's own producer does.
func compress(plain []byte) []byte {
	var frame bytes.Buffer
	writer := lz4.NewWriter(&frame)
	// These fail only if the buffer does.
	_ = writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	_, _ = writer.Write(plain)
	_ = writer.Close()
	return frame.Bytes()
}

func (t template) size() int64 { return int64(batchHeaderSize + len(t.records)) }

// values is the bytes of a batch's values, before compression.
func (t template) values() int64 { return int64(t.count) * int64(t.recordSize) }

// batch returns a producer's first batch.
func (t template) batch(producer identity) []byte {
	now := time.Now().UnixMilli()
	header := kmsg.RecordBatch{
		Length: int32(t.size() - lengthEnd), PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: t.count - 1,
		FirstTimestamp: now, MaxTimestamp: now, ProducerID: producer.id, ProducerEpoch: producer.epoch, NumRecords: t.count, Records: t.records,
	}
	if t.lz4 {
		header.Attributes = lz4Attribute
	}
	batch := header.AppendTo(nil)
	renumber(batch, producer, 0)
	return batch
}

// renumber gives a batch its sequence, and the checksum that goes with it.
func renumber(batch []byte, producer identity, sequence int32) {
	if producer == anonymous {
		sequence = -1
	}
	binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(sequence))
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[checkedFrom:], castagnoli))
}

// stamp is the last eight bytes of a plain batch's last value, which only its count of headers follows.
func stamp(batch []byte) []byte { return batch[len(batch)-9:][:8] }
