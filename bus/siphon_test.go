package bus

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// saying is a server that says only what is in its reader.
type saying struct {
	net.Conn
	io.Reader
}

func (s saying) Read(p []byte) (int, error) { return s.Reader.Read(p) }

func TestSiphonTakesItsSubjectAndPassesAllElseUnchanged(t *testing.T) {
	message := func(head, payload string) string { return fmt.Sprintf("%s %d\r\n%s\r\n", head, len(payload), payload) }
	decoy, full := message("MSG ours 2", "decoy"), string(patterned(envelopeBytes))
	others := []string{
		"INFO {}\r\n", "PING\r\n", message("MSG ours.not 1", decoy), message("HMSG inbox 3 4", "\r\n"+decoy),
		message("MSG theirs 2", strings.Repeat(decoy, serverRead)), "PONG\r\n",
	}
	ours := []string{"", "PING\r\n", decoy, full, full, "last"}
	var said strings.Builder
	for i := range ours {
		said.WriteString(others[i] + message("MSG ours 2", ours[i]))
	}
	for _, chop := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		var taken []string
		passed, err := io.ReadAll(newSiphon(saying{Reader: chop(strings.NewReader(said.String()))}, "ours", new(Gate), func(payload []byte) {
			taken = append(taken, string(payload))
		}))
		require.NoError(t, err)
		require.True(t, strings.Join(others, "") == string(passed))
		require.Equal(t, ours, taken)
	}
}

func TestSiphonNeitherWaitsNorOvertakesWhatItLeftToTheQueue(t *testing.T) {
	for name, first := range map[string]string{"too large": string(patterned(3 * serverRead)), "paused": "first"} {
		var (
			said  bytes.Buffer
			gate  Gate
			taken []string
		)
		s := newSiphon(saying{Reader: &said}, "ours", &gate, func(payload []byte) { taken = append(taken, string(payload)) })
		isLeft := func(payload string) bool {
			fmt.Fprintf(&said, "MSG ours 2 %d\r\n%s\r\n", len(payload), payload)
			passed, err := io.ReadAll(s)
			require.NoError(t, err)
			return len(passed) > 0
		}
		if name == "paused" {
			gate.Shut()
		}
		require.True(t, isLeft(first), name)
		gate.Open()
		require.True(t, isLeft("second"), name)
		s.takeQueued([]byte(first), nil)
		s.takeQueued([]byte("second"), nil)
		require.False(t, isLeft("third"), name)
		require.Equal(t, []string{first, "second", "third"}, taken, name)
	}
}

func TestSiphonTakesNothingOfAMessageThatIsCutShortOrMalformed(t *testing.T) {
	for _, said := range []string{"MSG ours 2 5\r\nfour", "MSG ours 2 -1\r\n\r\n", "MSG ours 2 many\r\n", "MSG ours \r\n", strings.Repeat("x", 3*serverRead)} {
		n, err := newSiphon(saying{Reader: strings.NewReader(said)}, "ours", new(Gate), func([]byte) { t.Error("it took a message") }).Read(make([]byte, 10))
		require.Error(t, err)
		require.Zero(t, n)
	}
}

func TestEnvelopeOfAnySizeIsPublishedInOneOfTheServersReads(t *testing.T) {
	p := publisher{subject: controlLane.subject(1<<31-1, 1<<31-1)}
	for _, size := range []int{1, 9, 10, serverRead - lineRoom - 3, serverRead - lineRoom - 2, envelopeBytes - 100, envelopeBytes} {
		envelope := append(p.blank(), patterned(size)...)
		framed := p.frame(len(envelope))
		line, rest, _ := bytes.Cut(framed, []byte(lineEnd))
		require.Equal(t, []string{"PUB", p.subject, fmt.Sprint(size)}, strings.Fields(string(line)))
		require.True(t, bytes.Equal(append(patterned(size), lineEnd...), rest))
		require.LessOrEqual(t, len(framed), serverRead)
		require.Equal(t, size >= serverRead-lineRoom-2, len(framed) == serverRead, "an envelope of %d bytes", size)
	}
}

func TestLanesRecoverWhenTheServerDropsEveryConnection(t *testing.T) {
	one, two := startPair(t)
	one.reach(two)
	clients, err := one.server.nats.Connz(nil)
	require.NoError(t, err)
	for _, client := range clients.Conns {
		_ = one.server.nats.DisconnectClientByID(client.Cid) // It may have gone with its twin.
	}
	eventually(t, func() bool {
		one.SendData(2, "s", &note{Text: "again"}, bodyOf(10))
		for len(two.arrivals) > 0 {
			if (<-two.arrivals).text == "again" {
				return true
			}
		}
		return false
	})
}

// BenchmarkLane sends bodies to a node with a server of its own, with a stream's window of them on their way.
func BenchmarkLane(b *testing.B) {
	for _, guard := range []Guard{{}, newTrust(b).guard("broker", brokerSecret)} {
		for _, size := range []int{1 << 10, 16 << 10, 256 << 10} {
			b.Run(fmt.Sprintf("tls=%t/body=%d", guard.TLS != nil, size), func(b *testing.B) {
				one, two := startGuardedPair(b, guard, guard)
				body, window := bodyOf(size), min(StreamWindow/size, 32)
				for range window {
					one.SendData(2, "s", &note{}, body)
				}
				b.SetBytes(int64(size))
				b.ReportAllocs()
				for b.Loop() {
					(<-two.arrivals).Done()
					one.SendData(2, "s", &note{}, body)
				}
			})
		}
	}
}
