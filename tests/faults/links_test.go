package faults_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
)

func TestCutOffLeaderIsReplacedAndItsWaitingWriteFails(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "a")
	r.cut(1, 2, 3)
	_, err := r.produce(1, "t", kgo.AllISRAcks(), values("never committed"))
	require.ErrorIs(t, err, kerr.NotLeaderForPartition)
	_, err = r.fetch(1, "t")
	require.ErrorIs(t, err, kerr.NotLeaderForPartition)

	r.awaitLeader("t", 2, 2, 3)
	r.awaitLog("broker 1 is fenced", "no heartbeat")
	_, err = r.produce(2, "t", kgo.AllISRAcks(), values("b"))
	require.NoError(t, err)

	r.heal(1)
	r.awaitLeader("t", 2)
	r.awaitISR("t", all...)
	r.awaitSameLogs("t", all...)
	r.expect("t", "a", "b")
}

func TestFollowerThatCannotHearItsLeaderLeavesTheISR(t *testing.T) {
	r := startRig(t, 3, "replica.lag.time.max.ms=600000")
	controller := r.controller()
	leader, deaf := others(all, controller)[0], others(all, controller)[1]
	r.create("t", []id{leader, deaf, controller})
	load := r.load("t")
	r.running[deaf].Node().Impair(bus.Impairment{Peer: leader, Deaf: true})
	r.awaitPartition("t", "has lost its deaf follower", func(p *catalog.Partition) bool { return !slices.Contains(p.ISR, deaf) })
	load.awaitProgress()
	r.heal(deaf)
	r.awaitISR("t", all...)
	load.verify()
}

func TestLeaderThatCannotReachItsFollowersHandsOver(t *testing.T) {
	r := startRig(t, 4)
	replicas := others(r.ids(), r.controller())
	r.create("t", replicas)
	load := r.load("t")
	r.cut(replicas[0], replicas[1:]...)
	r.awaitISR("t", replicas[1:]...)
	load.verify()
}

func TestLeaderHandsOverToFollowersThatReturnOutOfItsReach(t *testing.T) {
	r := startRig(t, 5)
	replicas := others(r.ids(), r.controller())[:3]
	leader, followers := replicas[0], replicas[1:]
	r.create("t", replicas)
	r.write("t", "a")
	for _, n := range followers {
		r.stop(n)
	}
	r.cut(leader, followers...)
	r.awaitISR("t", leader)

	r.launch(followers...)
	r.awaitISR("t", followers...)
	r.write("t", "b")
	r.expect("t", "a", "b")
}

func TestHealthyPartitionServesWhileTheQuorumIsDown(t *testing.T) {
	r := startRig(t, 5)
	r.create("t", []id{1, 2})
	r.create("needs-a-dead-follower", all)
	load := r.load("t")
	r.kill(3, 4, 5)
	// This shows that the leader has gone a whole session without a controller.
	r.eventually("the other partition stops serving", func() bool {
		_, err := r.fetch(1, "needs-a-dead-follower")
		return errors.Is(err, kerr.NotLeaderForPartition)
	})
	load.verify()
}

func TestDeadBrokerIsFencedWithoutWaitingForItsSession(t *testing.T) {
	r := startRig(t, 3, "broker.session.timeout.ms=600000", "replica.lag.time.max.ms=600000")
	victim := r.controller()
	r.create("t", append([]id{victim}, others(all, victim)...))
	load := r.load("t")
	r.kill(victim)
	load.verify()
	r.awaitLog("is fenced", "its bus port refuses connections")
}
