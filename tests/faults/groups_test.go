package faults_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/replica"
)

// committer commits rising offsets for one group. After any error it reads before
// it writes again, so that no later commit hides the loss of an earlier one.
type committer struct {
	// audits counts those reads.
	acked, audits atomic.Int64
}

func (r *rig) committer(groupID string) *committer {
	c, lines := new(committer), []*line{r.line(1), r.line(2), r.line(3)}
	at, doubtful, sent := 0, true, int64(0)
	c.acked.Store(-1)
	r.repeat(0, func() {
		if !doubtful {
			sent++
			if doubtful = lines[at].commit(groupID, sent) != nil; !doubtful {
				c.acked.Store(sent)
			}
			return
		}
		found, err := lines[at].committed(groupID)
		if doubtful = err != nil; doubtful {
			at = (at + 1) % len(lines)
			time.Sleep(5 * time.Millisecond)
			return
		}
		if found.offset < c.acked.Load() || found.offset > sent {
			r.t.Errorf("%s is at offset %d, after %d was acknowledged and %d sent", groupID, found.offset, c.acked.Load(), sent)
		}
		c.audits.Add(1)
	})
	return c
}

func TestKillingTheCoordinatorAndThenAllLosesNoAcknowledgedCommit(t *testing.T) {
	r := startGroupRig(t)
	r.coordinateOn(all...)
	var committers []*committer
	for i := range 4 {
		committers = append(committers, r.committer(fmt.Sprint("group-", i)))
	}
	survive := func(fault func()) {
		audits := map[*committer]int64{}
		for _, c := range committers {
			from := c.acked.Load()
			r.eventually("more commits are acknowledged", func() bool { return c.acked.Load() > from+20 })
			audits[c] = c.audits.Load()
		}
		fault()
		for _, c := range committers {
			r.eventually("the offset is read back", func() bool { return c.audits.Load() > audits[c] })
		}
	}
	for range 2 {
		coordinator := r.coordinator().broker
		survive(func() { r.kill(coordinator) })
		r.start(coordinator)
		r.awaitISR(group.Topic, all...)
	}
	survive(func() {
		r.kill(all...)
		r.start(all...)
	})
}

// stableGroups makes a group of each protocol, and commits for it.
func (l *line) stableGroups(session time.Duration) map[*member]position {
	groups := map[*member]position{l.classicMember("classic", session): {5, 7}, l.consumerMember("consumer"): {6, -1}}
	for m, at := range groups {
		require.NoError(l.rig.t, l.commitAs(m, at))
	}
	return groups
}

func TestStableGroupsKeepTheirGenerationAndLeaderEpochsThroughAFailover(t *testing.T) {
	r := startGroupRig(t)
	groups := r.coordinateOn(all...).stableGroups(2 * patience)
	for _, fault := range []func(){
		func() { r.kill(1) },
		func() {
			r.start(1)
			r.awaitISR(group.Topic, all...)
			r.stop(2)
		},
		func() {
			r.kill(1, 3)
			r.start(all...)
			r.awaitISR(group.Topic, all...)
		},
	} {
		fault()
		successor := r.coordinator()
		for m, at := range groups {
			successor.requireIntact(m, at)
			groups[m] = position{at.offset + 1, at.leaderEpoch}
			require.NoError(t, successor.commitAs(m, groups[m]))
		}
	}
}

func TestNewCoordinatorDropsTheMembersThatNeverComeBack(t *testing.T) {
	r := startGroupRig(t, "group.consumer.session.timeout.ms=1000")
	first := r.coordinateOn(all...)
	first.classicMember("classic", time.Second)
	first.consumerMember("consumer")
	r.kill(1)
	successor := r.line(2)
	for _, groupID := range []string{"classic", "consumer"} {
		r.eventually("the group is empty, and takes a reset", func() bool { return successor.commit(groupID, 0) == nil })
	}
}

func TestCoordinatorThatCannotFinishLoadingSaysSo(t *testing.T) {
	r := startGroupRig(t)
	first := r.coordinateOn(all...)
	groups := first.stableGroups(2 * patience)
	// The successor will have a record that it cannot commit, and must not pass over.
	r.drop(1, "push", 3)
	r.drop(2, "push", 3)
	unanswered := inBackground(func() error { return first.commit("late", 9) })
	r.awaitStored(2, group.Topic, stamp("late", 9))
	r.kill(1)
	require.Error(t, <-unanswered)

	loading := r.line(2)
	r.eventually("the successor loads", func() bool { return errors.Is(loading.commit("any", 1), kerr.CoordinatorLoadInProgress) })
	for m, at := range groups {
		_, err := loading.committed(m.group)
		require.ErrorIs(t, err, kerr.CoordinatorLoadInProgress)
		require.ErrorIs(t, loading.commitAs(m, at), kerr.CoordinatorLoadInProgress)
		if m.session == 0 {
			require.ErrorIs(t, loading.heartbeat(m), kerr.CoordinatorLoadInProgress)
			continue
		}
		require.NoError(t, loading.heartbeat(m), "an error would make it join again")
		require.ErrorIs(t, loading.join(m), kerr.CoordinatorLoadInProgress)
		require.ErrorIs(t, loading.sync(m), kerr.RebalanceInProgress)
	}
	for _, code := range []int16{
		r.ask(2, kmsg.NewPtrListGroupsRequest()).(*kmsg.ListGroupsResponse).ErrorCode,
		r.ask(2, &kmsg.DescribeGroupsRequest{Groups: []string{"classic"}}).(*kmsg.DescribeGroupsResponse).Groups[0].ErrorCode,
		r.ask(2, &kmsg.DeleteGroupsRequest{Groups: []string{"late"}}).(*kmsg.DeleteGroupsResponse).Groups[0].ErrorCode,
	} {
		require.ErrorIs(t, kerr.ErrorForCode(code), kerr.CoordinatorLoadInProgress)
	}

	r.heal(2)
	require.EqualValues(t, 9, loading.awaitCommitted("late").offset)
	for m, at := range groups {
		loading.requireIntact(m, at)
	}
}

func TestCommitThatIsTruncatedIsNeverAcknowledgedOrRead(t *testing.T) {
	r := startGroupRig(t)
	controller := r.controller()
	deposed, successor := others(all, controller)[0], others(all, controller)[1]
	first := r.coordinateOn(deposed, successor, controller)
	require.NoError(t, errors.Join(first.commit("g", 1), first.commit("bystander", 2)))

	// It is fenced while it still hears everyone, and so turns straight into a follower.
	r.running[deposed].Node().Drop(func(_ id, message bus.Message) bool { return message.Kind() == "push" || message.Kind() == "heartbeat" })
	writer, reader := r.line(deposed), r.line(deposed)
	commit := inBackground(func() error { return writer.commit("g", 99) })
	r.awaitStored(deposed, group.Topic, stamp("g", 99))
	read := inBackground(func() error {
		_, err := reader.committed("g")
		return err
	})
	_, err := first.committed("bystander")
	require.ErrorIs(t, err, kerr.NotCoordinator, "no follower confirms it, and a successor may have later offsets")

	next := r.line(successor)
	require.EqualValues(t, 1, next.awaitCommitted("g").offset)
	// These take the high watermark past the offset that the lost commit had.
	require.NoError(t, errors.Join(next.commit("bystander", 3), next.commit("bystander", 4)))
	r.heal(deposed)
	r.awaitISR(group.Topic, all...)
	r.awaitSameLogs(group.Topic, all...)
	require.NotContains(t, string(r.segment(deposed, group.Topic)), stamp("g", 99))
	require.ErrorIs(t, <-commit, kerr.NotCoordinator)
	require.ErrorIs(t, <-read, kerr.NotCoordinator)

	r.kill(successor)
	require.EqualValues(t, 1, first.awaitCommitted("g").offset, "it leads again, and must have forgotten")
}

func TestCutOffCoordinatorSendsItsMembersAway(t *testing.T) {
	r := startGroupRig(t)
	first := r.coordinateOn(all...)
	groups := first.stableGroups(2 * patience)
	parked := first.parkJoin(first.classicMember("rebalancing", 2*patience))
	r.cut(1, 2, 3)

	require.ErrorIs(t, <-parked, kerr.NotCoordinator)
	successor := r.line(2)
	for m, at := range groups {
		successor.requireIntact(m, at)
		require.NoError(t, successor.commitAs(m, position{offset: 100}))
		r.eventually("the member is sent away", func() bool { return errors.Is(first.heartbeat(m), kerr.NotCoordinator) })
		r.eventually("a reader is sent away", func() bool {
			_, err := first.committed(m.group)
			require.Error(t, err, "its offset is out of date")
			return errors.Is(err, kerr.NotCoordinator)
		})
	}
}

func TestBelowMinInSyncReplicasCommitsAreRefusedAndNobodyIsExpelled(t *testing.T) {
	const session = 1500 * time.Millisecond
	r := startGroupRig(t, fmt.Sprint("group.consumer.session.timeout.ms=", session.Milliseconds()))
	coordinator := r.coordinateOn(1, 2)
	groups, beats := coordinator.stableGroups(session), r.line(1)
	beat := func() {
		for m := range groups {
			_ = beats.heartbeat(m) // It may be refused. requireIntact sees what came of it.
		}
	}
	silence := r.repeat(50*time.Millisecond, beat)
	r.kill(2)
	r.awaitISR(group.Topic, 1)
	r.eventually("the coordinator has noticed", func() bool {
		_, err := coordinator.consumerHeartbeat(&member{group: "consumer", id: "stranger", epoch: 1})
		return errors.Is(err, kerr.CoordinatorNotAvailable)
	})

	silence()
	time.Sleep(session + session/4) // The sessions must pass, for nothing to come of it.
	for m, at := range groups {
		require.ErrorIs(t, coordinator.commitAs(m, position{offset: 99}), kerr.CoordinatorNotAvailable)
		require.Equal(t, at, coordinator.awaitCommitted(m.group))
	}
	require.ErrorIs(t, coordinator.join(&member{group: "new", session: session}), kerr.CoordinatorNotAvailable)

	r.repeat(50*time.Millisecond, beat)
	r.start(2)
	r.eventually("commits are taken again", func() bool { return coordinator.commit("new", 1) == nil })
	for m, at := range groups {
		coordinator.requireIntact(m, at)
		require.NoError(t, coordinator.commitAs(m, position{offset: 100}))
	}
}

func TestPanicInOneGroupDisturbsNoOther(t *testing.T) {
	r := startGroupRig(t)
	coordinator := r.coordinateOn(all...)
	groups := coordinator.stableGroups(2 * patience)
	// A rebalance lives only in memory, so this one would not outlast a reload.
	bystander := coordinator.classicMember("bystander", 2*patience)
	undisturbed, steady := coordinator.parkJoin(bystander), r.committer("steady")
	r.eventually("commits are acknowledged", func() bool { return steady.acked.Load() > 0 })

	for m, at := range groups {
		var parked <-chan error
		if m.session > 0 {
			parked = coordinator.parkJoin(m)
		}
		r.crash(1, group.ActorName(m.group))
		r.awaitLog(m.group + `\" restarts`)
		if parked != nil {
			require.ErrorIs(t, <-parked, kerr.NotCoordinator)
		}
		coordinator.requireIntact(m, at)
		require.NoError(t, coordinator.commitAs(m, position{offset: 100}))
	}
	require.NoError(t, errors.Join(coordinator.join(bystander), <-undisturbed))
	require.EqualValues(t, 1, steady.audits.Load(), "none of its commits should have failed")
}

func TestGroupsOutliveAPanicInAnyActorAboveOrBelowThem(t *testing.T) {
	r := startGroupRig(t)
	coordinator := r.coordinateOn(all...)
	groups, steady := coordinator.stableGroups(2*patience), r.committer("steady")
	for _, actor := range []string{"group shard 0", "groups", replica.ActorName(group.Topic, 0)} {
		parked := coordinator.parkJoin(coordinator.classicMember("rebalancing before "+actor, 2*patience))
		r.crash(1, actor)
		require.ErrorIs(t, <-parked, kerr.NotCoordinator, actor)
		r.awaitLog("broker=1", actor+" restarts")
		for m, at := range groups {
			coordinator.requireIntact(m, at)
		}
		from := steady.acked.Load()
		r.eventually("commits are acknowledged again", func() bool { return steady.acked.Load() > from+5 })
	}
}

func TestCommitsOfSeveralGroupsShareABatch(t *testing.T) {
	const groups = 12
	r := startGroupRig(t)
	r.coordinateOn(all...)
	// The commits gather behind the first appends, which cannot commit yet.
	r.drop(1, "push", 2)
	var answers []<-chan error
	for i := range groups {
		own, groupID := r.line(1), fmt.Sprint("group-", i)
		answers = append(answers, inBackground(func() error { return own.commit(groupID, 1) }))
		r.eventually("the commit has arrived", func() bool { return r.running[1].Actors().Find(group.ActorName(groupID)) != nil })
	}
	r.heal(1)
	for _, answer := range answers {
		require.NoError(t, <-answer)
	}

	var sizes []int
	for rest := r.segment(2, group.Topic); len(rest) > 0; {
		stored, after, err := batch.Next(rest)
		require.NoError(t, err)
		sizes, rest = append(sizes, len(batchtest.Records(stored))), after
	}
	require.Len(t, batchtest.Records(r.segment(2, group.Topic)), groups, "each group has one record")
	require.GreaterOrEqual(t, slices.Max(sizes), groups/2, "the batches hold %v", sizes)
}

func TestCoordinatorThatCannotReadItsLogHandsOnItsLeadershipAndIsRepaired(t *testing.T) {
	for _, actor := range []string{"group shard 0", group.ActorName("billing")} {
		t.Run(actor, func(t *testing.T) {
			r := startGroupRig(t)
			require.NoError(t, r.coordinateOn(all...).commit("billing", 7))
			r.flipValue(1, group.Topic, stamp("billing", 7))

			r.crash(1, actor)
			r.awaitLeader(group.Topic, 2)
			r.awaitLog("election", "broker 1 may have lost data")
			require.EqualValues(t, 7, r.line(2).awaitCommitted("billing").offset)
			r.awaitISR(group.Topic, all...)
			r.awaitSameLogs(group.Topic, all...)
		})
	}
}
