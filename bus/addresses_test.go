package bus

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhichAddressIsDialed(t *testing.T) {
	sources := map[string]addressSource{"peers": configured, "says": introduced, "catalog": remembered}
	for story, want := range map[string]string{
		"catalog=a":                            "a",
		"says=b catalog=a":                     "b",
		"catalog=a says=b catalog=a":           "b",
		"catalog=a says=b catalog=c":           "b",
		"catalog=a says=b catalog=c miss":      "c",
		"peers=c says=c catalog=a catalog=b":   "c",
		"peers=c catalog=a catalog=b miss":     "c",
		"peers=a catalog=b left=a miss":        "a",
		"peers=a catalog=b left=a miss miss":   "b",
		"peers=a catalog=b left=a miss says=c": "c",
		"peers=a says=a says=b catalog=b miss": "b",
		"peers=proxy says=a catalog=b miss":    "proxy",
		"peers=a":                              "a",
		"peers=a says=a says=b":                "b",
		"peers=a catalog=a says=b":             "b",
		"peers=a says=b catalog=a":             "b",
		"peers=a catalog=a catalog=b":          "b",
		"peers=a catalog=b left=a":             "b",
		"peers=a catalog=a says=b says=a":      "a",
		"peers=proxy catalog=a says=a says=b":  "proxy",
		"peers=proxy says=b catalog=b left=a":  "proxy",
		"peers=proxy catalog=a catalog=b":      "proxy",
		"peers=proxy catalog=a says=a peers=a": "a",
	} {
		var known addresses
		for event := range strings.FieldsSeq(story) {
			switch word, address, _ := strings.Cut(event, "="); word {
			case "left":
				known.had(address)
			case "miss":
				known.miss()
			default:
				known.set(address, sources[word])
			}
		}
		require.Equal(t, want, known.current(), story)
	}
}

func TestAPeerThatHasMovedIsFoundThoughPeersIsStale(t *testing.T) {
	one, two := startPair(t)
	two.reach(one)
	eventually(t, one.peer(2).linked.Load)
	one.Remember(2, two.address)
	two.stop()

	moved := newStation(t, 2, "ours")
	moved.start(one)
	moved.reach(one)
	one.reach(moved)
}

func TestAPeerThatMovedWhileWeWereAwayIsFoundFromOurRecords(t *testing.T) {
	one, left, moved := newStation(t, 1, "ours"), newStation(t, 2, "ours"), newStation(t, 2, "ours")
	moved.start()
	one.start(left)
	one.Remember(2, moved.address, left.address)
	moved.reach(one)
}

func TestASecondProcessWithAnIDDisplacesTheFirstOnlyOnceThatIsSilent(t *testing.T) {
	t.Parallel()
	one, first := startPair(t)
	eventually(t, func() bool { return one.peer(2).linked.Load() && first.peer(1).linked.Load() })

	second := newStation(t, 2, "ours")
	second.start(one)
	second.log.await(t, "it hears another broker 2, at "+first.address)
	one.awaitDials(6)
	require.Equal(t, 1, strings.Count(one.log.String(), "level=WARN"), one.log.String())
	require.Contains(t, one.log.String(), `caller="broker 2 at `+second.address+`" cause="a second process claims to be broker 2`)
	require.Equal(t, first.address, one.peerAddresses()[2])
	first.reach(one)

	// Its connections stay open, as do those of a machine that has lost its power.
	first.Gate().Shut()
	second.reach(one)
	first.Gate().Open()
}

func TestANewcomerOfAnotherClusterIsNamedOnceAndNotDialed(t *testing.T) {
	member, stranger := newStation(t, 1, "ours"), newStation(t, 4, "theirs")
	member.start()
	stranger.start(member)
	member.log.await(t, `caller="broker 4 at `+stranger.address+`" cause="it belongs to cluster \"theirs\", not to \"ours\"`)
	member.awaitDials(6)
	require.Equal(t, 1, strings.Count(member.log.String(), "level=WARN"), member.log.String())
	require.Equal(t, 1, strings.Count(stranger.log.String(), "level=WARN"), stranger.log.String())
	require.Empty(t, member.Contacts())
}

func TestAnotherClustersDataDoesNotTakeTheAddressOfAPeerThatIsDown(t *testing.T) {
	one, two := startPair(t)
	two.stop()
	next(t, one.refusals)

	stranger := newStation(t, 2, "")
	stranger.ComeFrom("theirs")
	stranger.start(one)
	one.log.await(t, `caller="broker 2 at `+stranger.address+`" cause="it belongs to cluster \"theirs\"`)
	require.Equal(t, two.address, one.peerAddresses()[2])
}

func TestAForgottenPeerIsHungUpOnAndCanBeLearnedOfAgain(t *testing.T) {
	one, two := startPair(t)
	// A lane that began again from 0 in the same session would take as much to be heard.
	one.SendData(2, "s", &note{Text: "records"}, bodyOf(creditBytes))
	next(t, two.arrivals).Done()
	eventually(t, two.peer(1).linked.Load)
	subscribed := func() bool { return two.server.nats.GlobalAccount().SubscriptionInterest(dataLane.subject(2, 1)) }
	eventually(t, subscribed)

	one.Forget(2)
	one.Forget(1)
	eventually(t, func() bool { return !subscribed() })
	require.Empty(t, one.Contacts())
	require.Empty(t, one.refusals)
	one.reach(one)

	one.Remember(2, two.address)
	two.reach(one)
	eventually(t, func() bool {
		one.SendData(2, "s", &note{Text: "again"}, bodyOf(1))
		return len(two.arrivals) > 0
	})
}
