package bus

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait. It is only reached by a test that fails.
const patience = 30 * time.Second

type note struct {
	Text string `cbor:"1,keyasint"`
}

func (*note) Kind() string { return "note" }

func (n *note) Summary() Summary { return Summary{Detail: n.Text} }

type arrival struct {
	text string
	*Delivery
}

// station is a node with a server of its own, as in a process of its own.
type station struct {
	*Node
	t        testing.TB
	arrivals chan arrival
	refusals chan NodeID
	log      transcript
	stop     func()
}

// newStation prepares a node of the cluster, and leaves it to the test to start.
func newStation(t testing.TB, id NodeID, cluster string) *station {
	return newGuardedStation(t, id, cluster, Guard{})
}

func newGuardedStation(t testing.TB, id NodeID, cluster string, guard Guard) *station {
	s := &station{t: t, arrivals: make(chan arrival, 1024), refusals: make(chan NodeID, 1024)}
	logger := slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	server, err := guard.Listen("127.0.0.1:0", logger)
	require.NoError(t, err)
	s.Node = NewNode(server, id, server.Address(), logger)
	Handle(s.Node, func(n *note, delivery *Delivery) {
		select {
		case s.arrivals <- arrival{n.Text, delivery}:
		case <-s.done: // A test need not read all that it has sent.
		}
	})
	s.OnRefused(func(peer NodeID) { s.refusals <- peer })
	s.JoinCluster(cluster)
	s.stop = sync.OnceFunc(func() {
		s.Close()
		server.Close()
	})
	t.Cleanup(s.stop)
	return s
}

func (s *station) start(peers ...*station) {
	addresses := map[NodeID]string{}
	for _, peer := range peers {
		addresses[peer.id] = peer.address
	}
	require.NoError(s.t, s.Start(addresses))
}

func startPair(t testing.TB) (one, two *station) { return startGuardedPair(t, Guard{}, Guard{}) }

func startGuardedPair(t testing.TB, first, second Guard) (one, two *station) {
	one, two = newGuardedStation(t, 1, "ours", first), newGuardedStation(t, 2, "ours", second)
	one.start(two)
	two.start(one)
	return one, two
}

const reachPrefix = "reach "

var reaches atomic.Int64

// reach sends notes until one arrives, as every user of the bus must be ready to.
func (s *station) reach(to *station) {
	s.t.Helper()
	text := fmt.Sprint(reachPrefix, reaches.Add(1))
	eventually(s.t, func() bool {
		s.Send(to.id, &note{Text: text})
		for len(to.arrivals) > 0 {
			if (<-to.arrivals).text == text {
				return true
			}
		}
		return false
	})
}

func (s *station) awaitComplaint(about NodeID, text string) {
	s.t.Helper()
	peer := s.peer(about)
	eventually(s.t, func() bool {
		peer.mu.Lock()
		defer peer.mu.Unlock()
		return strings.Contains(peer.complaint, text)
	})
}

// transcript is a log that may be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *transcript) await(t testing.TB, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(l.String(), text) }, patience, time.Millisecond, "no %q in:\n%s", text, l)
}

// awaitDials returns once the station's server has taken so many more connections.
func (s *station) awaitDials(count uint64) {
	s.t.Helper()
	taken := func() uint64 {
		state, err := s.server.nats.Varz(nil)
		require.NoError(s.t, err)
		return state.TotalConnections
	}
	before := taken()
	eventually(s.t, func() bool { return taken() >= before+count })
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}

func next[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

// patterned returns bytes in which a misplaced piece shows.
func patterned(size int) []byte {
	pattern := make([]byte, 251)
	for i := range pattern {
		pattern[i] = byte(i)
	}
	return bytes.Repeat(pattern, size/len(pattern)+1)[:size]
}

func bodyOf(size int) Body { return inMemory{bytes.NewReader(patterned(size))} }
