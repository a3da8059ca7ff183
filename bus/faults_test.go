package bus

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// arrive skips what reach has left on its way.
func (s *station) arrive(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		got := next(t, s.arrivals).text
		for strings.HasPrefix(got, reachPrefix) {
			got = next(t, s.arrivals).text
		}
		require.Equal(t, text, got)
	}
}

func TestDelayedMessagesComeLateAndInOrder(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	one.reach(two)
	const delay = 50 * time.Millisecond
	one.Impair(Impairment{Delay: delay, Kinds: []string{"note"}}, Impairment{Drop: true, Kinds: []string{"other"}}, Impairment{Peer: 3, Drop: true})
	began := time.Now()
	var texts []string
	for i := range 200 {
		texts = append(texts, fmt.Sprint(i))
		one.Send(2, &note{Text: texts[i]})
	}
	two.arrive(t, texts[0])
	require.GreaterOrEqual(t, time.Since(began), delay)
	two.arrive(t, texts[1:]...)
}

func TestDelayHoldsOnlySoMuchAndHealingLetsItGo(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	one.reach(two)
	one.Impair(Impairment{Delay: time.Hour})
	body := make([]byte, maxQueuedBytes/3)
	for _, text := range []string{"first", "second", "too much"} {
		one.SendBytes(2, "", &note{Text: text}, body)
	}
	one.Impair()
	one.Send(2, &note{Text: "after"})
	two.arrive(t, "first", "second", "after")
}

func TestHealingLetsGoAMessageThatWasJustBeingDelayed(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	one.reach(two)
	one.Impair(Impairment{Delay: time.Hour})
	one.Drop(func(NodeID, Message) bool { // This is asked in the middle of a send.
		one.Impair()
		return false
	})
	one.Send(2, &note{Text: "caught"})
	two.arrive(t, "caught")
}

func TestPausedNodeIsSilentAndLosesNothing(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	one.reach(two)
	two.reach(one)
	// A link that is still being made is given up when the peer proves paused, and what is sent between two tries is lost.
	eventually(t, func() bool { return one.peer(2).linked.Load() && two.peer(1).linked.Load() })
	two.Gate().Shut()
	one.Send(2, &note{Text: "to it"})
	two.Send(1, &note{Text: "from it"})
	_, err := one.ask(t.Context(), 2)
	require.ErrorContains(t, err, "does not answer")
	eventually(t, func() bool { return time.Since(one.peer(2).heard()) > 3*HeartbeatInterval })
	require.False(t, one.Contacts()[2].Refused)
	for len(two.arrivals) > 0 {
		require.NotEqual(t, "to it", (<-two.arrivals).text)
	}
	two.Gate().Open()
	two.arrive(t, "to it")
	one.arrive(t, "from it")
}

func TestNodeThatClosesIsRefusedThoughItsServerRunsOn(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	two.reach(one)
	for len(one.refusals) > 0 {
		<-one.refusals
	}
	two.Close()
	require.Equal(t, NodeID(2), next(t, one.refusals))
	roster, err := Roster(t.Context(), two.address)
	require.NoError(t, err)
	require.Equal(t, map[NodeID]string{1: one.address, 2: two.address}, roster)

	two.Node = NewNode(two.server, 2, two.address, slog.New(slog.DiscardHandler))
	two.JoinCluster("ours")
	two.start(one)
	two.reach(one)
	require.False(t, one.Contacts()[2].Refused)
}
