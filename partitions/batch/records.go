package batch

import (
	"encoding/binary"
	"errors"
	"io"
)

var (
	errTruncated     = errors.New("the records end early")
	errVarint        = errors.New("a varint is too long")
	errRecordLength  = errors.New("a record's fields do not add up to its length")
	errHeaderCount   = errors.New("a record has a negative number of headers")
	errNullHeaderKey = errors.New("a record header has a null key")
	errTrailingBytes = errors.New("bytes follow the last of the declared records")
)

// recordHead is the fields of a record that come before its key.
type recordHead struct {
	length         int64 // of the record, after this field
	attributes     byte
	timestampDelta int64
	offsetDelta    int64
	end            int64 // the scanner's position after the record
}

// A scanner walks a batch's records without keeping them, so a record may be
// larger than any buffer. After its first error it reads zeros.
type scanner struct {
	window  []byte   // read next
	filled  int64    // bytes that have entered the window
	decoder *decoder // refills the window; nil if the batch is not compressed
	err     error
}

// scan starts at the first record. The caller must close the scanner. It fails
// with errTooLarge once more than the pace's limit is decompressed.
func (b Batch) scan(codec Codec, pace pace) scanner {
	payload := b[HeaderSize:]
	if codec == None {
		return scanner{window: payload, filled: int64(len(payload))}
	}
	decoder := acquireDecoder(pace.tokens)
	return scanner{decoder: decoder, err: decoder.open(codec, payload, pace.limit)}
}

func (s *scanner) close() {
	if s.decoder != nil {
		s.decoder.release()
	}
}

func (s *scanner) position() int64 { return s.filled - int64(len(s.window)) }

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err, s.window = err, nil
	}
}

// more reports whether any byte is left, and leaves at least one in the window
// if so.
func (s *scanner) more() bool { return len(s.window) > 0 || s.refill() }

func (s *scanner) refill() bool {
	for len(s.window) == 0 && s.decoder != nil && s.err == nil {
		chunk, err := s.decoder.next()
		if errors.Is(err, io.EOF) {
			break
		}
		s.window, s.filled = chunk, s.filled+int64(len(chunk))
		if err != nil {
			s.fail(err)
		}
	}
	return len(s.window) > 0
}

// take returns up to n of the next bytes, and none only after an error.
func (s *scanner) take(n int64) []byte {
	if !s.more() {
		s.fail(errTruncated)
		return nil
	}
	n = min(n, int64(len(s.window)))
	taken := s.window[:n]
	s.window = s.window[n:]
	return taken
}

func (s *scanner) byte() byte {
	if !s.more() {
		s.fail(errTruncated)
		return 0
	}
	next := s.window[0]
	s.window = s.window[1:]
	return next
}

// varint reads a zigzag varint of at most that many bits.
func (s *scanner) varint(bits uint) int64 {
	// Nearly all take a byte or two, and a record has six.
	if w := s.window; len(w) >= 2 {
		if w[0] < 0x80 {
			s.window = w[1:]
			return unzigzag(uint64(w[0]))
		}
		if w[1] < 0x80 {
			s.window = w[2:]
			return unzigzag(uint64(w[0]&0x7f) | uint64(w[1])<<7)
		}
	}
	return s.longVarint(bits)
}

func unzigzag(zigzag uint64) int64 { return int64(zigzag>>1) ^ -int64(zigzag&1) }

func (s *scanner) longVarint(bits uint) int64 {
	var zigzag uint64
	for shift := uint(0); shift < bits; shift += 7 {
		next := s.byte()
		if bits-shift < 7 && next>>(bits-shift) != 0 {
			break
		}
		zigzag |= uint64(next&0x7f) << shift
		if next < 0x80 {
			return unzigzag(zigzag)
		}
	}
	s.fail(errVarint)
	return 0
}

func (s *scanner) head() (head recordHead) {
	head.length = s.varint(32)
	head.end = s.position() + head.length
	if s.decoder != nil && head.end > s.decoder.limit {
		s.fail(errTooLarge)
	}
	head.attributes = s.byte()
	head.timestampDelta = s.varint(64)
	head.offsetDelta = s.varint(32)
	return head
}

// field skips a key or a value, and reports whether it was there or null.
func (s *scanner) field(end int64) bool {
	length := s.varint(32)
	if s.position()+max(length, 0) > end {
		s.fail(errRecordLength)
	}
	if 0 <= length && length <= int64(len(s.window)) {
		s.window = s.window[length:]
		return true
	}
	for left := length; left > 0 && s.err == nil; {
		left -= int64(len(s.take(left)))
	}
	return length >= 0
}

// body skips the rest of the record that head began, checking its structure.
func (s *scanner) body(head recordHead) (hasKey bool) {
	hasKey = s.field(head.end)
	s.field(head.end)
	headers := s.varint(32)
	if headers < 0 {
		s.fail(errHeaderCount)
	}
	for ; headers > 0 && s.err == nil; headers-- {
		if !s.field(head.end) {
			s.fail(errNullHeaderKey)
		}
		s.field(head.end)
	}
	if s.position() != head.end {
		s.fail(errRecordLength)
	}
	return hasKey
}

// skip passes over the rest of the record that head began.
func (s *scanner) skip(head recordHead) {
	if s.position() > head.end {
		s.fail(errRecordLength)
	}
	for s.position() < head.end && s.err == nil {
		s.take(head.end - s.position())
	}
}

// copyRecord copies to out the well-formed record that head began, whose deltas
// may have been changed since.
func (s *scanner) copyRecord(out *encoder, head recordHead) {
	left := head.end - s.position()

	var buffer [1 + binary.MaxVarintLen64 + binary.MaxVarintLen32]byte
	fields := append(buffer[:0], head.attributes)
	fields = binary.AppendVarint(fields, head.timestampDelta)
	fields = binary.AppendVarint(fields, head.offsetDelta)

	var length [binary.MaxVarintLen64]byte
	out.write(binary.AppendVarint(length[:0], int64(len(fields))+left))
	out.write(fields)
	for left > 0 && s.err == nil && out.err == nil {
		chunk := s.take(left)
		out.write(chunk)
		left -= int64(len(chunk))
	}
}
