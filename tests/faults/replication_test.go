package faults_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/partitions/catalog"
)

func TestSlowFollowerLeavesTheISRAndReturnsWhenCaughtUp(t *testing.T) {
	r := startRig(t, 3, "replica.lag.time.max.ms=1500")
	r.create("t", all)
	r.write("t", "r0")
	r.drop(1, "push", 3)

	// Only its exit from the ISR can let these be acknowledged.
	r.write("t", "r1", "r2")
	r.awaitISR("t", 1, 2)
	r.awaitLog("isr=[1,2]", "broker 3 has been behind", "replica.lag.time.max.ms")
	require.NotContains(t, string(r.segment(3, "t")), "r1")
	r.expect("t", "r0", "r1", "r2")

	r.heal(1)
	r.awaitISR("t", all...)
	r.awaitSameLogs("t", all...)
}

func TestConsumersReadOnlyUpToTheHighWatermark(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "committed")
	r.drop(1, "push", 3)
	_, err := r.produce(1, "t", kgo.LeaderAck(), values("on two of three"))
	require.NoError(t, err)
	r.awaitStored(2, "t", "on two of three")

	readable, err := r.fetch(1, "t")
	require.NoError(t, err)
	require.Equal(t, []string{"committed"}, readable)
	r.heal(1)
	r.expect("t", "committed", "on two of three")
}

func TestAcksOneIsLostWithItsLeaderAndAcksAllIsNot(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "acks=all")
	r.drop(1, "push", 2, 3)
	offset, err := r.produce(1, "t", kgo.LeaderAck(), values("acks=1"))
	require.NoError(t, err)
	require.EqualValues(t, 1, offset)

	r.kill(1)
	r.write("t", "next")
	r.expect("t", "acks=all", "next")
	r.start(1)
	r.awaitISR("t", all...)
	r.awaitSameLogs("t", all...)
	r.awaitLog("truncation", "dropped offsets [1,2)")
}

func TestAcksAllIsRefusedAndNothingCommitsBelowMinInSyncReplicas(t *testing.T) {
	r := startRig(t, 3)
	r.create("strict", all, "min.insync.replicas=3")
	r.create("default", all)
	r.write("strict", "three copies")
	for _, n := range all {
		require.Contains(t, string(r.segment(n, "strict")), "three copies")
	}
	r.kill(3)
	r.awaitISR("strict", 1, 2)
	r.write("default", "two copies are enough here")

	_, err := r.produce(1, "strict", kgo.AllISRAcks(), values("refused"))
	require.ErrorIs(t, err, kerr.NotEnoughReplicas)
	_, err = r.produce(1, "strict", kgo.LeaderAck(), values("two copies"))
	require.NoError(t, err)
	r.awaitStored(2, "strict", "two copies")
	readable, err := r.fetch(1, "strict")
	require.NoError(t, err)
	require.Equal(t, []string{"three copies"}, readable)

	r.alter("strict", "min.insync.replicas", "2")
	r.expect("strict", "three copies", "two copies")
}

func TestTopicWithOneReplicaWorksWithTheDefaults(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{2})
	r.write("t", "a")
	r.kill(2)
	r.awaitLeader("t", catalog.NoBroker)
	r.start(2)
	r.write("t", "b")
	r.expect("t", "a", "b")
}

// loseTheOnlyInSyncReplica leaves "t" with a dead leader that has a and b, and
// a live follower that has only a.
func loseTheOnlyInSyncReplica(r *rig, configs ...string) {
	r.create("t", []id{1, 2}, append(configs, "min.insync.replicas=1")...)
	r.write("t", "a")
	r.stop(2)
	r.write("t", "b")
	r.drop(1, "push", 2)
	r.start(2)
	r.kill(1)
}

func TestWithoutUncleanElectionThePartitionWaitsForItsLeader(t *testing.T) {
	r := startRig(t, 3)
	loseTheOnlyInSyncReplica(r)
	require.Equal(t, []id{1}, r.awaitLeader("t", catalog.NoBroker).Eligible)
	_, err := r.produce(2, "t", kgo.LeaderAck(), values("refused"))
	require.ErrorIs(t, err, kerr.NotLeaderForPartition)

	r.start(1)
	r.write("t", "c")
	r.expect("t", "a", "b", "c")
}

func TestWithUncleanElectionAStaleFollowerLeads(t *testing.T) {
	r := startRig(t, 3)
	loseTheOnlyInSyncReplica(r, "unclean.leader.election.enable=true")
	r.write("t", "c")
	r.expect("t", "a", "c")
	r.awaitLog("election", "records from offset 1 on", "may be lost")
	r.awaitMetrics(map[string]float64{"unclean_leader_elections_total": 1})

	r.start(1)
	r.awaitISR("t", 1, 2)
	r.awaitSameLogs("t", 1, 2)
	r.expect("t", "a", "c")
}

func TestOperatorCanForceAnElectionByTurningUncleanOn(t *testing.T) {
	r := startRig(t, 3)
	loseTheOnlyInSyncReplica(r)
	r.awaitLeader("t", catalog.NoBroker)
	r.alter("t", "unclean.leader.election.enable", "true")
	r.expect("t", "a")
}

func TestEligibleReplicaLeadsWhenTheLastInSyncOneDies(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2})
	r.write("t", "a")
	r.stop(2)
	require.Equal(t, []id{2}, r.awaitISR("t", 1).Eligible)
	r.drop(1, "push", 2) // So that it cannot rejoin the ISR.
	r.start(2)
	r.kill(1)
	r.awaitLeader("t", 2)
	r.alter("t", "min.insync.replicas", "1")
	r.expect("t", "a")
}

func TestKillingEachBrokerInTurnAndThenAllLosesAndRepeatsNothing(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	load := r.load("t")
	for _, n := range all {
		r.kill(n)
		load.awaitProgress()
		r.start(n)
		r.awaitISR("t", all...)
	}
	r.kill(all...)
	r.start(all...)
	load.verify()
	r.awaitSameLogs("t", all...)
}

// With a session that never expires, only the handover can let writes go on.
func TestGracefulStopHandsOverLeadershipAndTheController(t *testing.T) {
	r := startRig(t, 3, "broker.session.timeout.ms=600000", "replica.lag.time.max.ms=600000")
	r.create("t", all)
	load := r.load("t")
	for _, n := range all {
		stopping := r.running[n]
		r.stop(n)
		last := stopping.Controller().Applied().Current()
		require.True(t, last.Broker(n).Stopped)
		require.NotContains(t, last.TopicNamed("t").Partitions[0].ISR, n)
		require.NotEqual(t, n, r.controller())
		load.awaitProgress()
		r.start(n)
		r.awaitISR("t", all...)
	}
	load.verify()
	require.False(t, r.logged("refuses connections"), "nobody should have been taken for dead")
}

func TestWatermarkComesBackAfterARestartWithoutNewWrites(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "a", "b")
	r.kill(all...)
	r.start(all...)
	r.expect("t", "a", "b")
}

func TestRestartedLeaderServesWhatWasCommittedWhileItIsShortOfFollowers(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2})
	r.write("t", "a", "b")
	r.stop(2)
	r.stop(1)
	r.start(1)
	r.awaitISR("t", 1)
	r.expect("t", "a", "b")
}

func TestBatchesLargerThanTheBusCreditReplicate(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all, "max.message.bytes=16000000")
	huge := string(make([]byte, 9<<20))
	for range 2 {
		_, err := r.produce(1, "t", kgo.AllISRAcks(), values(huge))
		require.NoError(t, err)
	}
	require.Greater(t, len(r.segment(3, "t")), 18<<20)
	r.awaitSameLogs("t", all...)
}

func TestPreferredLeaderGetsItsPartitionBack(t *testing.T) {
	r := startRig(t, 3, "auto.leader.rebalance.enable=true", "leader.imbalance.check.interval.seconds=1")
	r.create("t", all)
	load := r.load("t")
	r.kill(1)
	r.awaitLeader("t", 2)
	r.start(1)
	r.awaitLeader("t", 1)
	load.verify()
}
