// Package bus carries messages between brokers over embedded NATS servers, and
// lets an observer watch them. It knows nothing of Kafka.
//
// A node publishes only to its own server. Its peers dial that server and
// subscribe to what is addressed to them, on two lanes: control and data. So a
// slow peer never blocks a sender, and records never delay a vote.
//
// Callers must expect any message to be lost, repeated or delayed: each needs
// an epoch by which a stale one is dropped, and a sender that tries again.
//
// It is not a supported API; only the root package is.
package bus

import (
	"fmt"
	"io"
	"math"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/troupe/troupe/bus/buffer"
)

// NodeID names a broker on the bus. Ids start at 1.
type NodeID int32

func (id NodeID) String() string { return fmt.Sprintf("broker %d", int32(id)) }

// Message is the header of something sent: a pointer to a plain struct with
// integer CBOR keys. Unknown keys and kinds are ignored, so that neighbouring
// releases can run together.
type Message interface {
	// Kind names the message's type on the wire and in traces.
	Kind() string
	// Summary is called only while someone is tracing.
	Summary() Summary
}

// Body is the raw bytes that follow a header. It is read only when its turn to
// be sent comes, so a queued body that lives in a file costs no memory. If it
// cannot be read by then, its message is lost.
type Body interface {
	io.ReaderAt
	Size() int
}

// Stream names messages that must stay in order, such as one partition's.
// The streams to a peer take turns, so a large message delays only its own.
type Stream string

// Delivery is what arrives with a message. The handler owns a control message's Body,
// and has a data message's only until Done.
type Delivery struct {
	From NodeID
	Body []byte

	// held is the receiving lane's count of bytes not yet consumed, of which
	// charge belong to this delivery. Control messages have none.
	held   *inbound
	charge atomic.Int64
	memory *buffer.Buffer
}

// Done gives the sender back the credit that a data message took. Handlers of
// data messages owe one call for each; further calls do nothing.
func (d *Delivery) Done() {
	if charge := d.charge.Swap(0); charge > 0 {
		d.memory.Recycle()
		d.held.release(charge)
	}
}

// Endpoint is what a broker's parts ask of the bus. Node is the real one, and
// describes each method.
type Endpoint interface {
	ID() NodeID
	Tracer() *Tracer

	Register(kind string, handler Handler)
	OnRefused(notify func(NodeID))
	Describe(describe func(asker NodeID) []byte)

	JoinCluster(id string)
	Remember(id NodeID, address string, former ...string)
	Forget(id NodeID)
	Contacts() map[NodeID]Contact
	Ask(id NodeID, patience time.Duration, reply func(Presence, error))

	Send(to NodeID, message Message)
	SendBytes(to NodeID, stream Stream, message Message, body []byte)
	SendData(to NodeID, stream Stream, message Message, body Body)
}

// Handler takes a message whose header is as Encode made it. It must not keep the header.
type Handler func(header []byte, delivery *Delivery) error

// Encode returns a message's header as it crosses the bus.
func Encode(message Message) []byte { return encode(message) }

// Handle makes receive the handler for messages of type M. It runs on the
// lane's goroutine, and so must only hand the message over. All handlers are
// set before Start.
func Handle[M any, P interface {
	*M
	Message
}](node Endpoint, receive func(P, *Delivery)) {
	HandleKind(node, P(new(M)).Kind(), receive)
}

// HandleKind is Handle for a type that carries messages of several kinds.
func HandleKind[M any, P interface {
	*M
	Message
}](node Endpoint, kind string, receive func(P, *Delivery)) {
	node.Register(kind, func(header []byte, delivery *Delivery) error {
		message := P(new(M))
		if err := headerDecoder.Unmarshal(header, message); err != nil {
			return err
		}
		receive(message, delivery)
		return nil
	})
}

// headerDecoder takes back whatever encode gives. Headers carry clients' text and
// lists, and one that was dropped here would leave its client to time out.
var headerDecoder, _ = cbor.DecOptions{
	UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
}.DecMode()

// encode is for our own plain structs, which cannot fail to encode.
func encode(value any) []byte {
	encoded, err := cbor.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", value, err))
	}
	return encoded
}
