package faults_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/catalog"
)

// leaveTwoBehind has "t" led by broker 1, with r0 to r2 on brokers 1 and 3, and only r0 on broker 2.
func leaveTwoBehind(t *testing.T) *rig {
	r := startRig(t, 3, "replica.lag.time.max.ms=3600000")
	r.create("t", all, "troupe.commit.rule=quorum")
	r.write("t", "r0")
	r.awaitStored(2, "t", "r0")
	r.drop(1, "push", 2)
	r.write("t", "r1", "r2")
	return r
}

func TestUnderTheQuorumRuleTwoOfThreeCommitAtOnce(t *testing.T) {
	r := leaveTwoBehind(t)
	readable, err := r.fetch(1, "t")
	require.NoError(t, err)
	require.Equal(t, []string{"r0", "r1", "r2"}, readable)
	require.NotContains(t, string(r.segment(2, "t")), "r1")
	require.Equal(t, all, r.awaitLeader("t", 1).ISR)
	r.heal(1)
	r.awaitSameLogs("t", all...)
}

func TestUnderTheQuorumRuleTheMostCompleteFollowerLeads(t *testing.T) {
	r := leaveTwoBehind(t)
	r.kill(1)
	r.awaitLeader("t", 3)
	r.write("t", "r3")
	r.expect("t", "r0", "r1", "r2", "r3")
}

func TestUnderTheQuorumRuleAWipedReplicaIsNoWitness(t *testing.T) {
	r := leaveTwoBehind(t)
	r.drop(1, "push", 2, 3)
	r.kill(3)
	require.NoError(t, os.RemoveAll(r.folder(3, "t")))
	r.start(3)
	r.awaitPartition("t", "broker 3 to be distrusted", func(p *catalog.Partition) bool { return len(p.Distrusted) > 0 })
	r.kill(1)
	r.awaitLog("offline", "the quorum rule needs 2")
	r.start(1)
	r.write("t", "r3")
	r.expect("t", "r0", "r1", "r2", "r3")
}

func TestCommitRuleChangesUnderLoad(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	load := r.load("t")
	for i, rule := range []string{"quorum", "isr", "quorum"} {
		r.alter("t", "troupe.commit.rule", rule)
		r.kill(all[i])
		load.awaitProgress()
		r.start(all[i])
		r.awaitISR("t", all...)
	}
	load.verify()
	require.Equal(t, 2, r.awaitISR("t", all...).Quorum)
}
