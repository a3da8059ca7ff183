package compat_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// A delivery is one record's arrival at one member.
type delivery struct {
	member    string
	partition int32
	offset    int64
}

// Members come and go only when all that was read is committed, so every record
// must arrive exactly once, at the member that the coordinator says owns it.
func TestEveryClientSharesPartitionsInAGroupAndResumesFromItsCommits(t *testing.T) {
	const partitions, each = 4, 5
	ctx, c := start(t, subject, briskGroups...)
	java := startJVM(t, ctx, c)

	sideBySide(t, groupClients, func(t *testing.T, client groupClient) {
		g := newGroup(t, ctx, c, java, client.name, client.protocol, partitions)
		var mu sync.Mutex
		var got, want []delivery
		join := func(member string) (leave func()) {
			return g.join(client, member, func(partition int32, offset int64) {
				mu.Lock()
				defer mu.Unlock()
				got = append(got, delivery{member, partition, offset})
			})
		}
		// consumed waits until the members have committed the latest write.
		var end int64
		consumed := func(layout layout) {
			t.Helper()
			require.Equal(t, client.assignor, layout.assignor)
			end += each
			for member, share := range layout.shares {
				for _, partition := range share {
					for offset := end - each; offset < end; offset++ {
						want = append(want, delivery{member, partition, offset})
					}
				}
			}
			g.awaitCommitted(end)
			mu.Lock()
			defer mu.Unlock()
			require.ElementsMatch(t, want, got)
		}

		g.write(each)
		leaveFirst := join("first")
		consumed(g.awaitMembers("first"))

		leaveSecond := join("second")
		shared := g.awaitMembers("first", "second")
		require.ElementsMatch(t, []int32{0, 1, 2, 3}, slices.Concat(shared.shares["first"], shared.shares["second"]))
		g.write(each)
		consumed(shared)

		leaveFirst()
		g.write(each)
		consumed(g.awaitMembers("second"))

		leaveSecond()
		g.awaitMembers()
		g.write(each)
		join("later")
		consumed(g.awaitMembers("later"))
	})
}

func TestJavaConsumerThatStopsPollingLeavesAndItsLateCommitIsRefused(t *testing.T) {
	// No session can run out within the test, so only a member's own leaving drops it.
	const session = "600000"
	ctx, c := start(t, subject, append(briskGroups,
		"group.consumer.max.session.timeout.ms="+session, "group.consumer.session.timeout.ms="+session)...)
	java := startJVM(t, ctx, c)

	sideBySide(t, protocols, func(t *testing.T, p protocol) {
		g := newGroup(t, ctx, c, java, "idle-"+string(p), p, 1)
		settings := map[string]string{"enable.auto.commit": "false", "max.poll.interval.ms": "5000"}
		if p == classicProtocol {
			settings["session.timeout.ms"] = session
		}
		idler := g.javaMember("idler", settings)
		g.write(3)
		_, err := idler.pollFor(3)
		require.NoError(t, err)
		require.NoError(t, idler.commit(3))
		g.write(2)
		_, err = idler.pollFor(2)
		require.NoError(t, err)
		g.awaitMembers()
		awaitWhy(t, ctx, c, g.id, map[protocol]string{
			classicProtocol:  `client "idler" .* left, saying that it had not been polled within max.poll.interval.ms \(5s\)`,
			consumerProtocol: `client "idler" .* left, and gave no reason.* it broke max.poll.interval.ms \(5s\)`,
		}[p])

		// Until another member joins, the empty group would take a commit from anyone.
		heir := g.javaMember("heir", map[string]string{"enable.auto.commit": "false"})
		polls, err := heir.pollFor(2)
		require.NoError(t, err)
		require.Equal(t, []int64{3, 4}, offsetsOf(slices.Concat(polls...)))
		require.ErrorContains(t, idler.commit(5), "CommitFailedException")
		g.requireCommitted(3)
		require.NoError(t, heir.commit(5))
		g.requireCommitted(5)
	})
}

func TestJavaConsumerWithAutoOffsetResetNoneFailsWithoutAValidOffset(t *testing.T) {
	ctx, c := start(t, subject, briskGroups...)
	java := startJVM(t, ctx, c)

	sideBySide(t, protocols, func(t *testing.T, p protocol) {
		g := newGroup(t, ctx, c, java, "strict-"+string(p), p, 1)
		g.write(10)
		// first returns the offset at which a new member starts.
		first := func() (int64, error) {
			member := g.javaMember("strict", map[string]string{"auto.offset.reset": "none", "enable.auto.commit": "false"})
			polls, err := member.pollFor(1)
			require.NoError(t, member.close())
			g.awaitMembers()
			if err != nil {
				return 0, err
			}
			return polls[0][0].Offset, nil
		}
		at := func(offset int64) kadm.Offsets {
			return kadm.OffsetsList{{Topic: g.topic, At: offset, LeaderEpoch: -1}}.Offsets()
		}

		_, err := first()
		require.ErrorContains(t, err, "NoOffsetForPartitionException")

		require.NoError(t, g.admin.CommitAllOffsets(ctx, g.id, at(4)))
		offset, err := first()
		require.NoError(t, err)
		require.Equal(t, int64(4), offset)

		deleted, err := g.admin.DeleteRecords(ctx, at(5))
		require.NoError(t, err)
		require.NoError(t, deleted.Error())
		_, err = first()
		require.ErrorContains(t, err, "OffsetOutOfRangeException")
	})
}

func offsetsOf(records []record) []int64 {
	return convert(records, func(r record) int64 { return r.Offset })
}
