package bus

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// wire joins the data lanes of two nodes with no server between them, so that a
// test decides what becomes of each envelope.
type wire struct {
	from, to *peer // The sender's view of the receiver, and the reverse.
	arrivals []arrival
	// paused keeps the receiver from finishing with what arrives.
	paused bool
}

func newWire() *wire {
	end := func(id, other NodeID) *peer {
		node := NewNode(nil, id, "", slog.New(slog.DiscardHandler))
		node.JoinCluster("ours")
		node.peers.Store(&map[NodeID]*peer{other: newPeer(node, other)})
		return node.peer(other)
	}
	w := &wire{from: end(1, 2), to: end(2, 1)}
	Handle(w.to.node, func(n *note, delivery *Delivery) {
		if !w.paused {
			kept := &Delivery{From: delivery.From, Body: bytes.Clone(delivery.Body)}
			delivery.Done()
			delivery = kept
		}
		w.arrivals = append(w.arrivals, arrival{n.Text, delivery})
	})
	w.beat()
	return w
}

func (w *wire) send(stream Stream, text string, body Body) {
	w.from.node.SendData(2, stream, &note{Text: text}, body)
}

// pack returns the sender's next envelope, and whether it has frames.
func (w *wire) pack() ([]byte, bool) {
	lane := w.from.lanes[dataLane]
	header := appendEnvelopeHeader(nil, lane.header())
	envelope := lane.outbox.pack(header)
	return envelope, len(envelope) > len(header)
}

// deliver hands an envelope over, and brings the receiver's credit back.
func (w *wire) deliver(envelope []byte) {
	w.to.lanes[dataLane].receive(envelope)
	w.from.lanes[controlLane].receive(appendEnvelopeHeader(nil, w.to.lanes[controlLane].header()))
}

func (w *wire) beat() { w.deliver(appendEnvelopeHeader(nil, w.from.lanes[dataLane].header())) }

// drain takes envelopes until the sender has no more that it may send.
func (w *wire) drain(carry func(envelope []byte)) (envelopes, size int) {
	for envelope, more := w.pack(); more; envelope, more = w.pack() {
		envelopes, size = envelopes+1, size+len(envelope)
		carry(envelope)
	}
	return envelopes, size
}

func lose([]byte) {}

func (w *wire) texts() (texts []string) {
	for _, arrived := range w.arrivals {
		texts = append(texts, arrived.text)
	}
	return texts
}

func (w *wire) unfinished() int { return len(w.to.lanes[dataLane].inbound.Load().partial) }

func TestWaitingMessagesShareAnEnvelopeAndKeepTheirOrder(t *testing.T) {
	w := newWire()
	var sent []string
	for i := range 100 {
		sent = append(sent, fmt.Sprint(i))
		w.send("s", sent[i], bodyOf(500))
	}
	envelopes, _ := w.drain(w.deliver)
	require.Equal(t, 1, envelopes)
	require.Equal(t, sent, w.texts())
}

func TestMessageOfAnySizeArrivesWholeInEnvelopesThatNATSReadsAtOnce(t *testing.T) {
	for _, size := range []int{0, 1, envelopeBytes, 2*envelopeBytes - 64, 2 * envelopeBytes, 3*creditBytes + 1} {
		w := newWire()
		w.send("s", "before", bodyOf(100))
		w.send("s", "it", bodyOf(size))
		w.drain(func(envelope []byte) {
			require.LessOrEqual(t, len(envelope), envelopeBytes)
			w.deliver(envelope)
		})
		require.Equal(t, []string{"before", "it"}, w.texts())
		require.True(t, bytes.Equal(patterned(size), w.arrivals[1].Body), "a body of %d bytes", size)
	}
}

func TestPausedReceiverIsSentNoMoreThanTheCredit(t *testing.T) {
	w := newWire()
	w.paused = true
	for range 200 {
		w.send("s", "", bodyOf(64<<10))
	}
	_, size := w.drain(w.deliver)
	require.InDelta(t, creditBytes, size, envelopeBytes)

	w.paused = false
	for _, held := range w.arrivals {
		held.Done()
		held.Done() // A second call must not free the bytes again.
	}
	require.Zero(t, w.to.lanes[dataLane].inbound.Load().held)
	w.beat()
	w.drain(w.deliver)
	require.Len(t, w.arrivals, 200)
}

func TestHugeMessageAtAPausedReceiverLeavesCreditForOthers(t *testing.T) {
	w := newWire()
	w.paused = true
	w.send("slow", "huge", bodyOf(2*creditBytes))
	w.drain(w.deliver)
	w.send("other", "small", bodyOf(1))
	w.drain(w.deliver)
	require.Equal(t, []string{"huge", "small"}, w.texts())
}

func TestLostEnvelopesFreeTheirCredit(t *testing.T) {
	w := newWire()
	for i := range 100 {
		w.send("s", fmt.Sprint(i), bodyOf(64<<10))
	}
	_, size := w.drain(lose)
	require.InDelta(t, creditBytes, size, envelopeBytes)
	w.beat()
	w.drain(w.deliver)
	require.Contains(t, w.texts(), "99")
}

func TestRepeatedEnvelopeIsDeliveredOnce(t *testing.T) {
	w := newWire()
	w.send("s", "once", nil)
	envelope, _ := w.pack()
	w.deliver(envelope)
	w.deliver(envelope)
	require.Equal(t, []string{"once"}, w.texts())
}

func TestCreditForAnEarlierRunOfTheSenderIsIgnored(t *testing.T) {
	w := newWire()
	w.from.session++
	w.from.lanes[dataLane].outbox.limit = 0
	w.send("s", "waits", nil)
	w.from.lanes[controlLane].receive(appendEnvelopeHeader(nil, w.to.lanes[controlLane].header()))
	envelopes, _ := w.drain(lose)
	require.Zero(t, envelopes)
	w.beat()
	w.drain(w.deliver)
	require.Equal(t, []string{"waits"}, w.texts())
}

func TestLargeMessageDelaysOnlyItsOwnStream(t *testing.T) {
	w := newWire()
	w.send("busy", "large", bodyOf(2<<20))
	w.send("busy", "behind it", nil)
	w.send("quiet", "small", nil)
	w.drain(w.deliver)
	require.Equal(t, []string{"small", "large", "behind it"}, w.texts())
}

func TestManyLargeMessagesAreAssembledAFewAtATime(t *testing.T) {
	w, large := newWire(), bodyOf(1<<20)
	const streams = 20
	for round := range 2 {
		for stream := range streams {
			w.send(Stream(fmt.Sprint(stream)), fmt.Sprint("round ", round), large)
		}
	}
	w.send("quiet", "small", nil)
	w.drain(func(envelope []byte) {
		w.deliver(envelope)
		require.LessOrEqual(t, w.unfinished(), maxSplit)
	})
	require.Len(t, w.arrivals, 2*streams+1)
	require.Equal(t, "small", w.texts()[0])
	require.True(t, slices.IsSorted(w.texts()[1:]), "a stream had a second turn before another's first: %v", w.texts())
}

// cutShort is a body whose end can no longer be read, as after a truncation.
type cutShort struct{ Body }

func (c cutShort) Size() int { return 2 * c.Body.Size() }

func (c cutShort) ReadAt(dst []byte, offset int64) (int, error) {
	if int(offset)+len(dst) > c.Body.Size() {
		return 0, io.ErrUnexpectedEOF
	}
	return c.Body.ReadAt(dst, offset)
}

func TestMessageThatWillNeverBeWholeIsForgotten(t *testing.T) {
	for name, spoil := range map[string]func(*wire){
		"a piece is lost": func(w *wire) {
			w.send("s", "spoilt", bodyOf(2<<20))
			first, _ := w.pack()
			w.deliver(first)
			w.pack()
		},
		"its body cannot be read": func(w *wire) { w.send("s", "spoilt", cutShort{bodyOf(1 << 20)}) },
		"its sender gives up waiting for credit": func(w *wire) {
			w.send("s", "spoilt", bodyOf(2*creditBytes))
			w.drain(w.to.lanes[dataLane].receive)
			outbox, now := &w.from.lanes[dataLane].outbox, time.Now()
			outbox.dropIfStale(now)
			outbox.dropIfStale(now.Add(2 * staleAfter))
			w.beat()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWire()
			spoil(w)
			w.send("s", "sound", bodyOf(1<<20))
			w.drain(w.deliver)
			require.Equal(t, []string{"sound"}, w.texts())
			require.Zero(t, w.unfinished())
		})
	}
}

func TestFullQueueLosesWhatComesNext(t *testing.T) {
	w := newWire()
	lane, body := w.from.lanes[controlLane], make([]byte, 1<<20)
	for range 100 {
		w.from.node.SendBytes(2, "s", &note{}, body)
	}
	require.InDelta(t, maxQueuedBytes, lane.outbox.resident, float64(len(body)))
	require.LessOrEqual(t, lane.outbox.resident, maxQueuedBytes)
}

// laterNote is what a later release might make of note.
type laterNote struct {
	note
	Extra int `cbor:"2,keyasint"`
	kind  string
}

func (n *laterNote) Kind() string { return n.kind }

func TestUnknownKindsAndFieldsAreIgnored(t *testing.T) {
	w := newWire()
	w.from.node.SendData(2, "s", &laterNote{kind: "novelty"}, bodyOf(10))
	w.from.node.SendData(2, "s", &laterNote{kind: "note", note: note{Text: "understood"}, Extra: 7}, nil)
	w.drain(w.deliver)
	require.Equal(t, []string{"understood"}, w.texts())
	require.Zero(t, w.to.lanes[dataLane].inbound.Load().held)
}

func TestClientsTextCrossesEvenIfItIsNotUTF8(t *testing.T) {
	w := newWire()
	w.send("s", "caf\xe9", nil)
	w.drain(w.deliver)
	require.Equal(t, []string{"caf\xe9"}, w.texts())
}

func TestEnvelopeCutAnywhereDeliversNothing(t *testing.T) {
	sender := newWire()
	sender.send("s", "whole", bodyOf(20))
	envelope, _ := sender.pack()
	for length := range envelope {
		w := newWire()
		w.deliver(envelope[:length])
		require.Empty(t, w.arrivals, "cut to %d bytes", length)
	}
}
