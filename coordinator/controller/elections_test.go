package controller

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

const nobody = catalog.NoBroker

func TestOnlyThoseWhoseExitLeftTheISRShortAreEligible(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	c.kill(1)
	c.expect(2, ids{2, 3}, nil)
	c.kill(3)
	c.expect(2, ids{2}, ids{3})
	c.kill(2)
	c.expect(nobody, nil, ids{2, 3})

	c.start(1)
	c.expect(nobody, nil, ids{2, 3})
	c.start(3)
	c.expect(3, ids{3}, ids{2})
	c.catchUp(1)
	c.expect(3, ids{1, 3}, nil)
}

func TestReplicaThatMayHaveLostDataIsNotElected(t *testing.T) {
	for name, change := range map[string]func(*Register){
		"after a power loss": afterPowerLoss,
		"with a new disk":    wiped,
		"with a lower default minimum as well": func(command *Register) {
			command.MayHaveLostData, command.MinInSyncReplicas = true, 1
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3)
			c.create(ids{1, 2})
			c.kill(2, 1)
			c.start(1, change)
			c.expect(nobody, nil, ids{2})
			c.start(2)
			require.Equal(t, id(2), c.partition().Leader)
		})
	}
}

func TestLoweringTheMinimumEndsEligibilityOnceWritesCanCommit(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2})
	c.kill(2)
	c.expect(1, ids{1}, ids{2})
	c.alter("min.insync.replicas", "1")
	c.expect(1, ids{1}, nil)
}

func TestFollowerThatRestartedSinceItsAckDoesNotEnter(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	c.start(3)
	held := c.petition(1, replica.Petition{Plea: replica.AlterISR, Enter: []replica.Member{c.member(3)}})
	c.start(3)
	require.NoError(t, c.do(held).Err)
	c.expect(1, ids{1, 2}, nil)
	require.ErrorIs(t, c.do(held).Err, kerr.InvalidUpdateVersion, "the leader must be able to tell that the petition is settled")
}

func TestPetitionFromAnEarlierEpochChangesNothing(t *testing.T) {
	for want, meanwhile := range map[*kerr.Error]func(*cluster){
		kerr.StaleBrokerEpoch:     func(c *cluster) { c.start(1) },
		kerr.FencedLeaderEpoch:    func(c *cluster) { c.ask(1, replica.Petition{Plea: replica.NewEpoch}) },
		kerr.InvalidUpdateVersion: func(c *cluster) { c.kill(3) },
		kerr.UnknownTopicOrPartition: func(c *cluster) {
			c.do(Command{DeleteTopic: &DeleteTopic{ID: c.partition().ID.Topic}})
			c.create(ids{1, 2, 3})
		},
	} {
		c := newCluster(t, 3)
		c.create(ids{1, 2, 3})
		held := c.petition(1, replica.Petition{Plea: replica.AlterISR, Leave: ids{2}})
		meanwhile(c)
		before := c.catalog
		require.ErrorIs(t, c.do(held).Err, want)
		require.Same(t, before, c.catalog)
	}
}

func TestOnlyTheLeaderMayAlterTheISR(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	require.ErrorIs(t, c.do(c.petition(2, replica.Petition{Plea: replica.AlterISR, Leave: ids{1}})).Err, kerr.NotLeaderForPartition)
}

func TestCutOffLeaderWhoseFollowersFallSilentOneByOneHandsOver(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	c.ask(1, replica.Petition{Plea: replica.AlterISR, Leave: ids{2}, Silent: ids{2}})
	c.expect(1, ids{1, 3}, nil)
	c.ask(1, replica.Petition{Plea: replica.AlterISR, Leave: ids{3}, Silent: ids{2, 3}})
	c.expect(3, ids{3}, ids{1})
	require.Contains(t, c.cause("election"), "broker 1 cannot reach its followers on brokers 2 and 3")
}

func TestLeaderStaysWhenTheControllerCannotHearItsFollowersEither(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	c.down[2], c.down[3] = true, true
	c.pass(sessionTimeout)
	c.ask(1, replica.Petition{Plea: replica.AlterISR, Leave: ids{2, 3}, Silent: ids{2, 3}})
	c.expect(1, ids{1}, ids{2, 3})
}

func TestCutOffLeaderHandsOverToAnEligibleFollowerOnceTheControllerHearsIt(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	c.down[2], c.down[3] = true, true
	c.pass(sessionTimeout)
	c.ask(1, replica.Petition{Plea: replica.AlterISR, Leave: ids{2}, Silent: ids{2}})
	c.ask(1, replica.Petition{Plea: replica.AlterISR, Leave: ids{3}, Silent: ids{2, 3}})
	c.ask(1, replica.Petition{Plea: replica.AlterISR, Silent: ids{2, 3}})
	c.expect(1, ids{1}, ids{3})

	c.down[2], c.down[3] = false, false
	c.pass(sessionTimeout)
	c.ask(1, replica.Petition{Plea: replica.AlterISR, Silent: ids{2, 3}})
	c.expect(3, ids{3}, ids{1})
}

func TestFailingReplicaLeadsAgainOnlyIfNobodyElseCan(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2})
	c.ask(1, replica.Petition{Plea: replica.AlterISR, Leave: ids{2}})
	c.ask(1, replica.Petition{Plea: replica.StepDown})
	c.expect(2, ids{2}, ids{1})
	c.kill(1)
	c.ask(2, replica.Petition{Plea: replica.StepDown})
	c.expect(2, ids{2}, ids{1})
}

func (c *cluster) report(from id, epoch batch.LeaderEpoch, end batch.Offset) {
	c.ask(from, replica.Petition{Plea: replica.ReportLog, Log: replica.EpochEnd{Epoch: epoch, End: end}})
}

func withNoSafeReplica(t *testing.T) *cluster {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	for n := id(1); n <= 3; n++ {
		c.start(n, afterPowerLoss)
	}
	c.expect(nobody, nil, nil)
	return c
}

func TestWithNoSafeReplicaAllAreAwaitedAndTheLatestEpochBeatsTheLongestLog(t *testing.T) {
	c := withNoSafeReplica(t)
	c.report(1, 0, 900)
	c.report(2, 1, 50)
	c.expect(nobody, nil, nil)
	c.report(3, 1, 40)
	c.expect(2, ids{2}, nil)
}

func TestReportIsVoidOnceItsReplicaMayHaveLostMore(t *testing.T) {
	for _, loss := range []func(*cluster){
		func(c *cluster) { c.start(1, afterPowerLoss) },
		func(c *cluster) { c.ask(1, replica.Petition{Plea: replica.LostData}) },
	} {
		c := withNoSafeReplica(t)
		c.report(1, 0, 900)
		loss(c)
		c.report(2, 0, 50)
		c.report(3, 0, 40)
		c.expect(nobody, nil, nil)
		c.report(1, 0, 0)
		c.expect(2, ids{2}, nil)
	}
}

func TestUncleanElectionWaitsOnlyForTheLivingAndSaysWhatMayBeLost(t *testing.T) {
	c := withNoSafeReplica(t)
	c.kill(1)
	c.report(2, 0, 40)
	c.report(3, 0, 50)
	c.expect(nobody, nil, nil)
	c.alter("unclean.leader.election.enable", "true")
	c.report(2, 0, 40)
	c.expect(3, ids{3}, nil)
	require.Contains(t, c.cause("election"), "records from offset 50 on, and any others that are only on broker 1")
}

func TestPreferredLeaderReturnsOnlyOnceItIsInSync(t *testing.T) {
	c := newCluster(t, 3, "auto.leader.rebalance.enable=true", "leader.imbalance.check.interval.seconds=1")
	c.create(ids{1, 2, 3})
	c.start(1)
	c.pass(sessionTimeout)
	c.expect(2, ids{2, 3}, nil)
	c.catchUp(1)
	c.pass(sessionTimeout)
	c.expect(1, ids{1, 2, 3}, nil)
}

// The model commits a record whenever the ISR is large enough, so holders is as
// small as it can be.
func TestWhateverHappensOnlyAHolderOfEveryCommittedRecordIsTrusted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, holders := newCluster(t, 4), ids{1, 2, 3, 4}
		c.create(holders)
		for range 60 {
			n, was := id(rapid.IntRange(1, 4).Draw(t, "broker")), c.partition()
			following := was.Leader != nobody && was.Leader != n && c.catalog.Active(n)
			switch event := rapid.IntRange(0, 9).Draw(t, "event"); {
			case event == 0:
				c.kill(n)
			case event == 1:
				c.start(n)
			case event == 2:
				c.start(n, afterPowerLoss)
				holders = without(holders, n)
			case event == 3:
				c.alter("min.insync.replicas", rapid.SampledFrom([]string{"1", "2", "3", "5"}).Draw(t, "minimum"))
			case event == 4:
				c.ask(n, replica.Petition{Plea: replica.StepDown})
			case event == 5:
				c.ask(n, replica.Petition{Plea: replica.LostData})
				holders = without(holders, n)
			case event == 6 && following:
				c.ask(was.Leader, replica.Petition{Plea: replica.AlterISR, Leave: ids{n}, Silent: without(was.Replicas, was.Leader)})
			case following:
				c.catchUp(n)
				holders = append(holders, n)
			}

			p := c.partition()
			require.Empty(t, without(slices.Concat(p.ISR, p.Eligible), holders...))
			require.Equal(t, p.ISR, keep(p.ISR, c.catalog.Active))
			require.Equal(t, p.Eligible, without(p.Eligible, p.ISR...))
			if p.Leader == nobody {
				require.Empty(t, slices.Concat(p.ISR, keep(p.Eligible, c.catalog.Active)), "somebody could lead")
			} else {
				require.Contains(t, p.ISR, p.Leader)
			}
			if p.Leader != was.Leader {
				require.Greater(t, p.LeaderEpoch, was.LeaderEpoch)
			}
			if len(p.ISR) >= c.catalog.MinISR(p) {
				holders = slices.Clone(p.ISR)
			}
		}
	})
}
