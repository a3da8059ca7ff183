package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

var errFull = errors.New("the rewritten batch is past the limit")

// A compressor is one codec's writer, which can be used again after a Reset.
type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// An encoder compresses records into a new batch. After its first error it
// writes nothing.
type encoder struct {
	compressor compressor
	pending    []byte // less than a chunk, not yet compressed
	output     bytes.Buffer
	limit      int
	err        error
}

var encoders [len(codecNames)]sync.Pool

// rewrite returns a copy of a well-formed batch in the target codec, with its
// records numbered from 0. It fails with errFull if the copy passes maxBytes.
func (b Batch) rewrite(target Codec, pace pace, maxBytes int) (Batch, error) {
	header := b.Header()
	records := b.scan(header.Codec, pace)
	defer records.close()

	out := newEncoder(b, target, maxBytes)
	for i := int32(0); i < header.Count && records.err == nil && out.err == nil; i++ {
		head := records.head()
		head.offsetDelta = int64(i)
		records.copyRecord(out, head)
	}
	rewritten, err := out.finish(target, records.err)
	if err != nil {
		return nil, err
	}
	rewritten.seal()
	return rewritten, nil
}

// newEncoder begins a batch with the header of another.
func newEncoder(like Batch, codec Codec, maxBytes int) *encoder {
	e, pooled := encoders[codec].Get().(*encoder)
	if !pooled {
		e = &encoder{compressor: newCompressor(codec), pending: make([]byte, 0, chunkBytes)}
	}
	e.pending, e.limit, e.err = e.pending[:0], maxBytes, nil
	e.output.Reset()
	e.output.Write(like[:HeaderSize])
	e.compressor.Reset((*boundedOutput)(e))
	return e
}

// finish ends the encoder's use, and returns a batch that is yet to be sealed.
func (e *encoder) finish(codec Codec, readErr error) (Batch, error) {
	e.flush()
	if err := errors.Join(readErr, e.err, e.compressor.Close()); err != nil {
		return nil, err
	}
	made := Batch(bytes.Clone(e.output.Bytes()))
	if e.output.Cap() <= maxPooledBytes {
		encoders[codec].Put(e)
	}
	binary.BigEndian.PutUint32(made[lengthAt:], uint32(len(made)-prefixSize))
	made[flagsAt] = made[flagsAt]&^codecMask | byte(codec)
	return made, nil
}

func (e *encoder) write(p []byte) {
	for len(p) > 0 {
		n := min(len(p), chunkBytes-len(e.pending))
		e.pending, p = append(e.pending, p[:n]...), p[n:]
		if len(e.pending) == chunkBytes {
			e.flush()
		}
	}
}

func (e *encoder) flush() {
	if e.err == nil && len(e.pending) > 0 {
		_, e.err = e.compressor.Write(e.pending)
	}
	e.pending = e.pending[:0]
}

// boundedOutput is the side of an encoder that its compressor writes to.
type boundedOutput encoder

func (o *boundedOutput) Write(p []byte) (int, error) {
	if o.output.Len()+len(p) > o.limit {
		return 0, errFull
	}
	return o.output.Write(p)
}

func newCompressor(codec Codec) compressor {
	var made compressor
	var err error
	switch codec {
	case None:
		made = new(plainWriter)
	case Gzip:
		made = gzip.NewWriter(nil)
	case Snappy:
		made = new(xerialWriter)
	case LZ4:
		// Every consumer sets aside a block of the declared size, 4 MiB by default.
		writer := lz4.NewWriter(nil)
		made, err = writer, writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	case Zstd:
		made, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	}
	if err != nil {
		panic(fmt.Sprintf("batch: the %v library refuses our fixed options: %v", codec, err))
	}
	return made
}

type plainWriter struct{ io.Writer }

func (w *plainWriter) Reset(out io.Writer) { w.Writer = out }

func (w *plainWriter) Close() error { return nil }

// An xerialWriter makes a snappy block of each write, framed as Java frames it.
type xerialWriter struct {
	out     io.Writer
	started bool
	block   []byte
	framed  []byte
}

func (w *xerialWriter) Reset(out io.Writer) { w.out, w.started = out, false }

func (w *xerialWriter) Write(p []byte) (int, error) {
	w.framed = w.framed[:0]
	if !w.started {
		w.framed, w.started = append(w.framed, xerialHeader...), true
	}
	w.block = snappy.Encode(w.block[:cap(w.block)], p)
	w.framed = binary.BigEndian.AppendUint32(w.framed, uint32(len(w.block)))
	w.framed = append(w.framed, w.block...)
	if _, err := w.out.Write(w.framed); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *xerialWriter) Close() error { return nil }
