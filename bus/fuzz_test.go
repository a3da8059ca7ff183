package bus

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/fuzztest"
)

// ear is the receiving end of a lane, with no server behind it.
type ear struct {
	*lane
	arrivals []arrival
}

func newEar(id laneID) *ear {
	node := NewNode(nil, 1, "", slog.New(slog.DiscardHandler))
	node.JoinCluster("ours")
	e := &ear{lane: newPeer(node, 2).lanes[id]}
	Handle(node, func(n *note, delivery *Delivery) { e.arrivals = append(e.arrivals, arrival{n.Text, delivery}) })
	return e
}

// consume requires that all credit comes back once every delivery is done.
func (e *ear) consume(t *testing.T) {
	for _, arrived := range e.arrivals {
		arrived.Done()
	}
	if in := e.inbound.Load(); in != nil {
		require.Equal(t, in.seen, in.report().Freed)
		require.LessOrEqual(t, len(in.partial), maxSplit)
	}
}

func envelopeAt(start position) []byte {
	return appendEnvelopeHeader(nil, &envelopeHeader{Cluster: "ours", Session: 1, Start: start})
}

// FuzzEnvelopes gives a lane any envelopes, each of them twice. They may cost only
// what their size allows, and a repeat delivers nothing.
func FuzzEnvelopes(f *testing.F) {
	header := encode(&note{Text: "hello"})
	message := slices.Concat(header, []byte("body"))
	piece := func(id uint64, size, from, to int) []byte {
		return append((&frame{kind: "note", id: id, headerSize: len(header), size: size, offset: from, length: to - from}).appendTo(nil), message[from:to]...)
	}
	first := piece(1, len(message), 0, 3)
	f.Add(fuzztest.Join(append(envelopeAt(0), piece(1, len(message), 0, len(message))...)), true)
	f.Add(fuzztest.Join(append(envelopeAt(0), first...), append(envelopeAt(position(len(first))), piece(1, len(message), 3, len(message))...)), true)
	f.Add(fuzztest.Join(appendEnvelopeHeader(nil, &envelopeHeader{Cluster: "ours", Credit: [laneCount]credit{{Session: 1, Freed: 9}}, SilenceMillis: 5})), false)
	claims := envelopeAt(0)
	for id := range uint64(2 * maxSplit) {
		claims = append(claims, piece(id, maxMessageBytes, 0, 1)...)
	}
	f.Add(fuzztest.Join(claims), true)

	f.Fuzz(func(t *testing.T, input []byte, data bool) {
		e, envelopes := newEar(map[bool]laneID{false: controlLane, true: dataLane}[data]), fuzztest.Split(input)
		allocated := fuzztest.Allocated(func() {
			for _, envelope := range envelopes {
				e.receive(envelope)
				delivered := len(e.arrivals)
				e.receive(envelope)
				require.Len(t, e.arrivals, delivered)
			}
		})
		require.Less(t, allocated, 64<<10+500*len(input))
		e.consume(t)
	})
}

// FuzzLane has a real outbox pack messages, and loses, repeats and delays its
// envelopes. What arrives is whole, and in its stream's order.
func FuzzLane(f *testing.F) {
	f.Add([]byte{0, 0, 1, 1, 0, 2}, []byte{})
	f.Add([]byte{0, 4, 1, 4, 2, 4, 3, 4, 4, 4, 5, 4, 0, 1}, []byte{})
	f.Add([]byte{0, 4, 1, 3, 0, 1, 1, 4}, []byte{0, 1, 2, 3})
	pattern := patterned(3 * envelopeBytes)

	f.Fuzz(func(t *testing.T, messages, fates []byte) {
		var (
			out     outbox
			streams []int
			bodies  [][]byte
		)
		for choices := fuzztest.Choices(messages); len(choices) > 0 && len(bodies) < 12; {
			stream, number := choices.Below(maxSplit+2), len(bodies)
			body := pattern[number:][:fuzztest.Pick(&choices, 0, 100, envelopeBytes-40, envelopeBytes+1, 2*envelopeBytes+50)]
			header := encode(&note{Text: fmt.Sprint(number)})
			out.add(Stream(rune('a'+stream)), &outgoing{
				frame: frame{kind: "note", headerSize: len(header), size: len(header) + len(body)}, header: header, body: inMemory{bytes.NewReader(body)},
			})
			streams, bodies = append(streams, stream), append(bodies, body)
		}

		e, lossless := newEar(dataLane), true
		var late [][]byte
		for choices := fuzztest.Choices(fates); len(out.turns) > 0; {
			out.grant(out.position())
			envelope := out.pack(envelopeAt(out.position()))
			switch fuzztest.Pick(&choices, "sent", "lost", "repeated", "late") {
			case "sent":
				e.receive(envelope)
			case "repeated":
				for _, copied := range slices.Concat([][]byte{envelope, envelope}, late) {
					e.receive(copied)
				}
			case "late":
				late, lossless = append(late, envelope), false
			default:
				lossless = false
			}
		}
		e.receive(envelopeAt(out.position()))

		next := map[int]int{}
		for _, arrived := range e.arrivals {
			number, err := strconv.Atoi(arrived.text)
			require.NoError(t, err)
			require.True(t, bytes.Equal(bodies[number], arrived.Body), "the body of message %d differs", number)
			require.GreaterOrEqual(t, number, next[streams[number]])
			next[streams[number]] = number + 1
		}
		require.True(t, !lossless || len(e.arrivals) == len(bodies), "%d of %d messages arrived", len(e.arrivals), len(bodies))
		e.consume(t)
		require.Equal(t, out.position(), e.inbound.Load().report().Freed)
		require.Empty(t, e.inbound.Load().partial)
	})
}
