package controller

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/replica"
)

func (c *cluster) move(target ...id) {
	require.NoError(c.t, c.do(Command{Reassign: &Reassign{Topic: "t", Target: target, Cancel: target == nil}}).Err)
}

func (c *cluster) expectOn(moving bool, replicas ...id) {
	require.Equal(c.t, replicas, c.partition().Replicas)
	require.Equal(c.t, moving, c.partition().Move != nil)
}

func TestMoveEndsOnceItsNewReplicasAreInSync(t *testing.T) {
	c := newCluster(t, 5)
	c.create(ids{1, 2, 3})
	c.move(5, 2, 4)
	c.expectOn(true, 5, 2, 4, 1, 3)
	require.Equal(t, [2]ids{{4, 5}, {1, 3}}, [2]ids{c.partition().Adding(), c.partition().Removing()})
	c.catchUp(4)
	c.expect(1, ids{1, 2, 3, 4}, nil)
	c.catchUp(5)
	c.expectOn(false, 5, 2, 4)
	c.expect(5, ids{2, 4, 5}, nil)
}

func TestMoveWaitsUntilThoseThatStayCanCommit(t *testing.T) {
	c := newCluster(t, 4)
	c.create(ids{1, 2, 3})
	c.kill(2, 3)
	c.move(2, 3, 4)
	c.catchUp(4)
	c.expectOn(true, 2, 3, 4, 1)
	c.start(3)
	c.catchUp(3)
	c.expectOn(false, 2, 3, 4)
}

func TestFewerReplicasMustAllBeInSync(t *testing.T) {
	c := newCluster(t, 4)
	c.create(ids{1, 2, 3, 4})
	c.kill(3)
	c.move(1, 2, 3)
	c.expectOn(true, 1, 2, 3, 4)
}

func TestSingleReplicaGoesOnCommittingWhileItIsMoved(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1})
	c.move(1, 2, 3)
	require.Equal(t, 1, c.catalog.MinISR(c.partition()))
	c.catchUp(2)
	c.catchUp(3)
	require.Equal(t, 2, c.catalog.MinISR(c.partition()))
}

func TestCancellationDropsLearnersAtOnceButKeepsACopyThatIsNeeded(t *testing.T) {
	c := newCluster(t, 5)
	c.create(ids{1, 2, 3})
	c.move(5, 4, 1)
	c.catchUp(4)
	c.kill(2, 3)
	c.move()
	c.expectOn(true, 1, 2, 3, 4)
	c.start(2)
	c.catchUp(2)
	c.expectOn(false, 1, 2, 3)
	require.Empty(t, c.partition().Assigned)
	require.ErrorIs(t, c.do(Command{Reassign: &Reassign{Topic: "t", Cancel: true}}).Err, kerr.NoReassignmentInProgress)
}

func TestNewOrderNeedsNeitherALeaderNorAnEpoch(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2})
	c.kill(1, 2)
	epoch := c.partition().LeaderEpoch
	c.move(2, 1)
	c.expectOn(false, 2, 1)
	require.Equal(t, epoch, c.partition().LeaderEpoch)
}

func TestReplicaThatReturnsIsAnotherOne(t *testing.T) {
	c := newCluster(t, 4)
	c.create(ids{1, 2, 3})
	c.move(1, 2, 4)
	first := c.partition().Assigned[4]
	c.move()
	c.move(1, 2, 4)
	require.Greater(t, c.partition().Assigned[4], first)
}

func TestBadMovesAreRefused(t *testing.T) {
	c := newCluster(t, 4)
	c.create(ids{1, 2, 3})
	for command, want := range map[*Reassign]error{
		{Topic: "absent", Target: ids{1}}:                 kerr.UnknownTopicOrPartition,
		{Topic: "t", Index: 1, Target: ids{1}}:            kerr.UnknownTopicOrPartition,
		{Topic: "t"}:                                      kerr.InvalidReplicaAssignment,
		{Topic: "t", Target: ids{1, 1}}:                   kerr.InvalidReplicaAssignment,
		{Topic: "t", Target: ids{1, 9}}:                   kerr.InvalidReplicaAssignment,
		{Topic: "t", Target: ids{1, 4}, KeepFactor: true}: kerr.InvalidReplicationFactor,
	} {
		require.ErrorIs(t, c.do(Command{Reassign: command}).Err, want, "%+v", command)
	}
	c.expectOn(false, 1, 2, 3)
}

func TestLearnerIsNoWitnessAndIsNotAwaited(t *testing.T) {
	c := newCluster(t, 4)
	c.create(ids{1, 2, 3}, "troupe.commit.rule=quorum")
	c.move(2, 3, 4)
	c.kill(4, 1)
	c.answer(2, 1, 10)
	c.answer(3, 1, 10)
	c.expect(2, ids{2, 3}, nil)
}

func TestQuorumRuleDropsReplicasOnlyOnTheLeadersWord(t *testing.T) {
	c := newCluster(t, 4)
	c.create(ids{1, 2, 3}, "troupe.commit.rule=quorum")
	c.move(2, 3, 4)
	epoch := c.partition().LeaderEpoch
	c.catchUp(4)
	c.expectOn(true, 2, 3, 4, 1)
	require.True(t, c.partition().Parting())
	require.Equal(t, epoch+1, c.partition().LeaderEpoch)
	require.Equal(t, 3, c.partition().Witnesses())

	c.ask(1, replica.Petition{Plea: replica.AdoptRule})
	c.expectOn(false, 2, 3, 4)
	c.answer(2, epoch, 7)
	c.answer(4, epoch+1, 9)
	c.answer(3, epoch+1, 9)
	c.expect(3, ids{2, 3, 4}, nil)
}

func TestPartingIsCalledOffWhenThoseThatStayCouldNotCommit(t *testing.T) {
	c := newCluster(t, 4)
	c.create(ids{1, 2, 3}, "troupe.commit.rule=quorum")
	c.move(1, 2, 4)
	c.catchUp(4)
	late := c.petition(1, replica.Petition{Plea: replica.AdoptRule})
	c.kill(4)
	require.False(t, c.partition().Parting())
	require.Error(t, c.do(late).Err)
	c.expectOn(true, 1, 2, 4, 3)
}
