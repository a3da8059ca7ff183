package bus

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhatIsSentBeforeTheLinkIsUpArrives(t *testing.T) {
	one, two := startPair(t)
	one.SendData(2, "s", &note{Text: "records"}, bodyOf(2*creditBytes))
	arrived := next(t, two.arrivals)
	require.Equal(t, NodeID(1), arrived.From)
	require.True(t, bytes.Equal(patterned(2*creditBytes), arrived.Body))
}

func TestControlMessagePassesADataLaneThatIsOutOfCredit(t *testing.T) {
	one, two := startPair(t)
	for range 8 {
		one.SendData(2, "s", &note{Text: "records"}, bodyOf(maxCharge))
	}
	for range creditBytes / maxCharge {
		next(t, two.arrivals)
	}
	one.Send(2, &note{Text: "vote"})
	passed := creditBytes / maxCharge
	for next(t, two.arrivals).text != "vote" {
		passed++
	}
	require.Less(t, passed, 8)
}

func TestNewcomerIsDialedBackAtTheAddressItGives(t *testing.T) {
	member, newcomer := newStation(t, 1, "ours"), newStation(t, 4, "ours")
	member.start()
	newcomer.start(member)
	newcomer.reach(member)
	member.reach(newcomer)
}

func TestDeadPeerIsReportedAtOnceAndFoundAgainElsewhere(t *testing.T) {
	one, two := newStation(t, 1, "ours"), newStation(t, 2, "ours")
	one.start()
	two.start(one)
	two.reach(one)
	require.False(t, one.Contacts()[2].Refused)
	two.stop()
	require.Equal(t, NodeID(2), next(t, one.refusals))
	require.True(t, one.Contacts()[2].Refused)

	moved := newStation(t, 2, "ours")
	moved.start(one)
	moved.reach(one)
	require.False(t, one.Contacts()[2].Refused)
}

func TestPeerIsFoundThoughItsOldAddressHasPassedToAnother(t *testing.T) {
	for name, squatter := range map[string]struct {
		id             NodeID
		cluster, cause string
	}{
		"another broker":                  {3, "ours", "is the bus of broker 3, not of broker 2"},
		"its namesake in another cluster": {2, "theirs", `belongs to cluster "theirs"`},
	} {
		t.Run(name, func(t *testing.T) {
			one, other := newStation(t, 1, "ours"), newStation(t, squatter.id, squatter.cluster)
			other.start()
			one.start()
			one.Remember(2, other.address)
			one.awaitComplaint(2, squatter.cause)

			two := newStation(t, 2, "ours")
			two.start(one)
			two.reach(one)
		})
	}
}

func TestForeignClusterIsNeitherHeardNorCountedAsContact(t *testing.T) {
	w := newWire()
	w.send("s", "ours no more", nil)
	w.from.node.JoinCluster("theirs")
	heard := w.to.lanes[dataLane].heard.get()
	envelopes, _ := w.drain(w.deliver)
	require.Equal(t, 1, envelopes)
	require.Empty(t, w.arrivals)
	require.Equal(t, heard, w.to.lanes[dataLane].heard.get())
	require.Contains(t, w.to.complaint, `belongs to cluster "theirs", not to "ours"`)
}

func TestLinkCutOneWayIsSilentAtBothEnds(t *testing.T) {
	one, two := startPair(t)
	one.reach(two)
	two.Impair(Impairment{Peer: 1, Deaf: true})
	eventually(t, func() bool {
		return time.Since(one.Contacts()[2].Last) > 3*HeartbeatInterval && time.Since(two.Contacts()[1].Last) > 3*HeartbeatInterval
	})
	healed := time.Now()
	two.Impair()
	eventually(t, func() bool { return one.Contacts()[2].Last.After(healed) && two.Contacts()[1].Last.After(healed) })
}

func TestAskNeedsNoClusterAndNamesAWrongAddress(t *testing.T) {
	newcomer, member := newStation(t, 1, ""), newStation(t, 2, "ours")
	member.Describe(func(asker NodeID) []byte { return []byte("for " + asker.String()) })
	member.start()
	require.NoError(t, newcomer.Start(map[NodeID]string{2: member.address, 3: member.address}))

	presence, err := newcomer.ask(t.Context(), 2)
	require.NoError(t, err)
	require.Equal(t, "ours", presence.Cluster)
	require.Equal(t, "for broker 1", string(presence.Description))
	_, err = newcomer.ask(t.Context(), 3)
	require.ErrorContains(t, err, "is the bus of broker 2, not of broker 3; check --peers")
}
