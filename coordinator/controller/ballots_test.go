package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/replica"
)

func underQuorum(t *testing.T, replicas ids, settings ...string) *cluster {
	c := newCluster(t, len(replicas), settings...)
	c.create(replicas, "troupe.commit.rule=quorum")
	return c
}

func (c *cluster) answer(from id, epoch batch.LeaderEpoch, end batch.Offset) {
	c.ask(from, replica.Petition{Plea: replica.ReportLog, Log: replica.EpochEnd{Epoch: epoch, End: end}})
}

func TestQuorumElectionTakesTheLatestEpochAndThenTheLongestLog(t *testing.T) {
	for winner, third := range map[id]replica.EpochEnd{2: {Epoch: 3, End: 99}, 3: {Epoch: 4, End: 11}} {
		c := underQuorum(t, ids{1, 2, 3})
		c.kill(1)
		c.answer(2, 4, 10)
		c.expect(nobody, ids{2, 3}, nil)
		c.answer(3, third.Epoch, third.End)
		c.expect(winner, ids{2, 3}, nil)
		require.Contains(t, c.cause("election"), "broker 1 was fenced")
	}
}

func TestShortLogOfADistrustedReplicaProvesNothing(t *testing.T) {
	c := underQuorum(t, ids{1, 2, 3})
	c.start(3, afterPowerLoss)
	c.kill(1)
	c.answer(2, 0, 5)
	c.answer(3, 0, 0)
	c.expect(nobody, ids{2}, nil)
	require.NotEmpty(t, c.cause("offline"))
	c.start(1)
	c.answer(1, 0, 9)
	c.expect(1, ids{1, 2}, nil)
	c.catchUp(3)
	require.Empty(t, c.partition().Distrusted)
}

func TestAnswerIsVoidOnceItsBrokerHasRestarted(t *testing.T) {
	c := underQuorum(t, ids{1, 2, 3})
	c.kill(1)
	c.answer(2, 0, 5)
	c.start(2)
	c.answer(3, 0, 5)
	c.expect(nobody, ids{3}, nil)
}

func TestQuorumElectionWaitsOnlyAMomentForThePreferredReplica(t *testing.T) {
	c := underQuorum(t, ids{1, 2, 3, 4, 5}, "min.insync.replicas=3")
	c.kill(1)
	for _, n := range (ids{3, 4, 5}) {
		c.answer(n, 0, 5)
	}
	c.expect(nobody, ids{2, 3, 4, 5}, nil)
	c.pass(beatInterval)
	c.expect(3, ids{2, 3, 4, 5}, nil)
}

func TestPreferredReplicaMustStandForElectionUnderTheQuorumRule(t *testing.T) {
	c := underQuorum(t, ids{1, 2, 3}, "auto.leader.rebalance.enable=true")
	c.start(1)
	for _, n := range (ids{2, 3, 1}) {
		c.answer(n, 0, 5)
	}
	c.catchUp(1)
	c.expect(2, ids{1, 2, 3}, nil)
	c.pass(firstRebalance + time.Second)
	c.expect(nobody, ids{1, 2, 3}, nil)
	c.answer(2, 2, 8)
	c.answer(3, 2, 7)
	c.answer(1, 2, 7)
	c.expect(1, ids{1, 2, 3}, nil)
}

func TestElectionsKeepToTheOldRuleUntilTheLeaderHasAdoptedTheNew(t *testing.T) {
	c := underQuorum(t, ids{1, 2, 3})
	early := c.petition(1, replica.Petition{Plea: replica.AdoptRule})
	c.alter("troupe.commit.rule", "isr")
	require.ErrorIs(t, c.do(early).Err, kerr.FencedLeaderEpoch)
	c.expect(1, ids{1, 2, 3}, nil)

	c.kill(1)
	c.expect(nobody, ids{2, 3}, nil)
	c.answer(2, 0, 1)
	c.answer(3, 0, 2)
	c.ask(3, replica.Petition{Plea: replica.AdoptRule})
	c.kill(3)
	c.expect(2, ids{2}, ids{3})
}

func TestQuorumOfOneIsWarnedOf(t *testing.T) {
	c := underQuorum(t, ids{1, 2, 3}, "min.insync.replicas=1")
	require.Contains(t, c.cause("config"), "min.insync.replicas is 1")
}
