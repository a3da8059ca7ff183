package replica

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
)

// Watermark is a high watermark as it is kept across a restart, so that a leader
// can serve what was committed even while it is short of followers. Losing one
// costs only that.
type Watermark struct {
	Offset batch.Offset `cbor:"1,keyasint"`
	// Epoch is that of the record before Offset. It shows whether the log still
	// holds the records that were committed, or others that took their offsets.
	Epoch batch.LeaderEpoch `cbor:"2,keyasint"`
	// Assigned tells, in a checkpoint, a replica from one that was moved away before it came.
	Assigned catalog.Version `cbor:"3,keyasint,omitempty"`
}

// Watermark returns the replica's high watermark.
func (r *Replica) Watermark() Watermark {
	if r.highWatermark == r.log.StartOffset() {
		return Watermark{}
	}
	return Watermark{Offset: r.highWatermark, Epoch: r.log.EpochAt(r.highWatermark - 1)}
}

func (w Watermark) within(log *log.Log) batch.Offset {
	if w.Offset > log.StartOffset() && w.Offset <= log.EndOffset() && log.EpochAt(w.Offset-1) == w.Epoch {
		return w.Offset
	}
	return log.StartOffset()
}

// A checkpoint holds all of a broker's watermarks: a format version, CBOR, and
// a CRC-32 of both.
type checkpoint map[catalog.PartitionID]Watermark

const checkpointFormat = 1

var checkpointDecoder, _ = cbor.DecOptions{MaxMapPairs: math.MaxInt32}.DecMode()

func (c checkpoint) encode() ([]byte, error) {
	encoded, err := cbor.Marshal(c)
	encoded = append([]byte{checkpointFormat}, encoded...)
	return binary.BigEndian.AppendUint32(encoded, crc32.ChecksumIEEE(encoded)), err
}

func decodeCheckpoint(data []byte) (checkpoint, error) {
	body := len(data) - crc32.Size
	if body < 1 || data[0] != checkpointFormat || crc32.ChecksumIEEE(data[:body]) != binary.BigEndian.Uint32(data[body:]) {
		return nil, errors.New("the file is incomplete, as after a loss of power, or damaged")
	}
	var c checkpoint
	if err := checkpointDecoder.Unmarshal(data[1:body], &c); err != nil {
		return nil, err
	}
	return c, nil
}
