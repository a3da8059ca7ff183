package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	// chunkBytes is how much is decompressed or compressed at a time. It is
	// also the block size that Java's snappy writes.
	chunkBytes = 32 << 10

	// maxPooledBytes is the largest buffer worth keeping for the next batch.
	maxPooledBytes = 8 << 20

	// maxSnappyRatio follows from the format: 3 bytes copy at most 64.
	maxSnappyRatio = 22
)

var errTooLarge = errors.New("the records decompress past the limit")

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// A decoder yields the decompressed records of one batch, a chunk at a time.
// It keeps each codec's state from one batch to the next.
type decoder struct {
	tokens         chan struct{} // where its token goes back to
	limit, decoded int64

	stream io.Reader // nil for snappy, which has blocks instead
	blocks snappyBlocks
	input  bytes.Reader
	chunk  []byte

	gzip       *gzip.Reader
	lz4        *lz4.Reader
	zstd       *zstd.Decoder
	zstdFrames []byte
	zstdWindow int64 // the widest that zstd has been asked to hold
}

func acquireDecoder(tokens chan struct{}) *decoder {
	tokens <- struct{}{}
	d := decoders.Get().(*decoder)
	d.tokens = tokens
	return d
}

func (d *decoder) release() {
	tokens := d.tokens
	d.input.Reset(nil)
	d.blocks = snappyBlocks{}
	if max(int64(cap(d.chunk)), int64(cap(d.zstdFrames)), d.zstdWindow) <= maxPooledBytes {
		decoders.Put(d)
	}
	<-tokens
}

func (d *decoder) open(codec Codec, payload []byte, limit int64) (err error) {
	d.limit, d.decoded, d.stream = limit, 0, nil
	d.input.Reset(payload)
	switch codec {
	case Gzip:
		if d.gzip == nil {
			d.gzip = new(gzip.Reader)
		}
		d.stream = d.gzip
		return d.gzip.Reset(&d.input)
	case Snappy:
		d.blocks, err = splitSnappy(payload)
		return err
	case LZ4:
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.stream = d.lz4
		d.lz4.Reset(&d.input)
		return checkLZ4Frame(payload)
	case Zstd:
		return d.openZstd(payload)
	default:
		return fmt.Errorf("%v is not a compression that Kafka defines", codec)
	}
}

func (d *decoder) openZstd(payload []byte) error {
	d.zstdFrames = append(d.zstdFrames[:0], payload...)
	window, err := narrowZstdWindows(d.zstdFrames, d.limit)
	if err != nil {
		return err
	}
	d.zstdWindow = max(d.zstdWindow, window)
	if d.zstd == nil {
		// With a concurrency of 1 it starts no goroutine, so it needs no Close.
		if d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
			return err
		}
	}
	d.stream = d.zstd
	d.input.Reset(d.zstdFrames)
	return d.zstd.Reset(&d.input)
}

// next returns the next chunk, which is valid until the next call and may be
// empty, or io.EOF.
func (d *decoder) next() ([]byte, error) {
	if d.stream == nil {
		return d.nextSnappyBlock()
	}
	chunk := d.buffer(chunkBytes)
	n, err := d.stream.Read(chunk)
	if d.decoded += int64(n); d.decoded > d.limit {
		return nil, errTooLarge
	}
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil // The next read says so again.
	}
	return chunk[:n], err
}

// nextSnappyBlock decodes a block whole, since it may copy from anywhere in
// itself. The length that it claims is checked before memory is set aside.
func (d *decoder) nextSnappyBlock() ([]byte, error) {
	block, err := d.blocks.next()
	if err != nil {
		return nil, err
	}
	length, err := snappy.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if d.decoded += int64(length); d.decoded > d.limit {
		return nil, errTooLarge
	}
	if length > maxSnappyRatio*len(block) {
		return nil, snappy.ErrCorrupt
	}
	// Plain Decode also takes S2's extensions, which no other client can read.
	return snappy.DecodeStrict(d.buffer(length), block)
}

func (d *decoder) buffer(size int) []byte {
	if cap(d.chunk) < size {
		d.chunk = make([]byte, size)
	}
	return d.chunk[:size]
}
