package bus

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

// An envelope is one NATS message:
//
//	format version, 1 byte
//	envelopeHeader, CBOR
//	frames, each: kind length, kind, id, header size, size, offset, length, bytes
//
// A frame's numbers are uvarints. Its bytes are a piece, or all, of a message's
// CBOR header followed by its body. An envelope with no frame is a heartbeat.
const formatVersion = 1

// maxMessageBytes bounds what a receiver will reassemble: a Kafka batch's
// length is an int32.
const maxMessageBytes = 1<<31 - 1

// session names one run of a node's lanes to one peer. Positions count from 0 in each.
type session uint64

// position counts the frame bytes that a lane has sent in its session.
type position int64

type envelopeHeader struct {
	Cluster string  `cbor:"1,keyasint"`
	Session session `cbor:"2,keyasint"`
	// Start is where this envelope's frames begin. One that is past the end of
	// the last envelope shows a loss, and frees the lost bytes' credit.
	Start position `cbor:"3,keyasint"`

	// The rest travels on the control lane only.

	Credit [laneCount]credit `cbor:"4,keyasint,omitzero"`
	// SilenceMillis is how long the sender has not heard the receiver, so that
	// a link cut one way is noticed at both ends.
	SilenceMillis int64 `cbor:"5,keyasint,omitempty"`
}

// credit says how much of a lane's traffic its receiver no longer holds. It is
// cumulative, so losing one report costs nothing.
type credit struct {
	_       struct{} `cbor:",toarray"`
	Session session
	Freed   position
}

type frame struct {
	kind string
	// id joins the pieces of one message.
	id               uint64
	headerSize, size int
	offset, length   int
}

var errMalformedFrame = errors.New("malformed frame")

func appendEnvelopeHeader(dst []byte, header *envelopeHeader) []byte {
	return append(append(dst, formatVersion), encode(header)...)
}

func parseEnvelope(data []byte) (header envelopeHeader, frames []byte, err error) {
	if len(data) == 0 || data[0] != formatVersion {
		return header, nil, fmt.Errorf("envelope is not in format %d; run neighbouring releases only", formatVersion)
	}
	frames, err = cbor.UnmarshalFirst(data[1:], &header)
	return header, frames, err
}

// overhead bounds what appendTo appends.
func (f *frame) overhead() int {
	return 1 + len(f.kind) + binary.MaxVarintLen64 + 4*binary.MaxVarintLen32
}

func (f *frame) appendTo(dst []byte) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(len(f.kind))), f.kind...)
	dst = binary.AppendUvarint(dst, f.id)
	for _, number := range [...]int{f.headerSize, f.size, f.offset, f.length} {
		dst = binary.AppendUvarint(dst, uint64(number))
	}
	return dst
}

func parseFrame(data []byte) (f frame, piece, rest []byte, err error) {
	kindSize, n := binary.Uvarint(data)
	if n <= 0 || kindSize > uint64(len(data)-n) {
		return f, nil, nil, errMalformedFrame
	}
	f.kind, data = string(data[n:n+int(kindSize)]), data[n+int(kindSize):]
	if f.id, n = binary.Uvarint(data); n <= 0 {
		return f, nil, nil, errMalformedFrame
	}
	data = data[n:]
	for _, field := range [...]*int{&f.headerSize, &f.size, &f.offset, &f.length} {
		number, n := binary.Uvarint(data)
		if n <= 0 || number > maxMessageBytes {
			return f, nil, nil, errMalformedFrame
		}
		*field, data = int(number), data[n:]
	}
	if f.length > len(data) || f.headerSize > f.size || f.offset+f.length > f.size {
		return f, nil, nil, errMalformedFrame
	}
	return f, data[:f.length:f.length], data[f.length:], nil
}
