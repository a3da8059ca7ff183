package faults_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

func TestPanicInOneReplicaLeavesOtherPartitionsServing(t *testing.T) {
	r := startRig(t, 3)
	r.create("crashing", all)
	r.create("bystander", all)
	crashing, bystander := r.load("crashing"), r.load("bystander")

	r.crash(1, replica.ActorName("crashing", 0))
	r.awaitPartition("crashing", "has a new epoch", func(p *catalog.Partition) bool { return p.LeaderEpoch > 0 })
	r.awaitLog("actor panicked", "replica crashing/0", "stack=")
	crashing.awaitProgress()
	r.crash(2, replica.ActorName("crashing", 0))
	r.awaitLog("broker=2", "replica crashing/0 restarts")

	crashing.verify()
	bystander.verify()
	require.Zero(t, r.awaitISR("bystander", all...).Epoch, "nothing about the other partition should have changed")
	r.awaitSameLogs("crashing", all...)
}

func TestWriteParkedInAReplicaThatPanicsGetsARetriableError(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "first")
	r.drop(2, "ack", 1)
	answer := make(chan error)
	go func() {
		_, err := r.produce(1, "t", kgo.AllISRAcks(), values("parked"))
		answer <- err
	}()
	r.awaitStored(2, "t", "parked")
	r.crash(1, replica.ActorName("t", 0))
	require.ErrorIs(t, <-answer, kerr.NotLeaderForPartition)
}

func TestParkedFetchRegistersAgainAfterItsReplicaRestarts(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	r.write("t", "before")
	consumer := r.client(kgo.ConsumeTopics("t"), kgo.FetchMaxWait(10*patience))
	require.Len(t, consumer.PollFetches(r.ctx).Records(), 1)
	r.crash(1, replica.ActorName("t", 0))
	r.write("t", "after")
	records := consumer.PollFetches(r.ctx).Records()
	require.Len(t, records, 1)
	require.Equal(t, "after", string(records[0].Value))
}

func TestEveryKindOfActorCanPanicUnderLoad(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	load := r.load("t")
	for _, actor := range []string{producer.ActorName(0), "producers", "gateway", "housekeeper", "partitions"} {
		r.crash(1, actor)
		r.awaitLog("broker=1", actor+" restarts")
		load.awaitProgress()
	}
	for _, n := range all {
		r.crash(n, controller.ActorName)
	}
	r.eventually("the controllers have restarted", func() bool {
		return r.logged("broker=1", "controller restarts") && r.logged("broker=2", "controller restarts") && r.logged("broker=3", "controller restarts")
	})
	r.controller()
	r.create("afterwards", all)
	load.verify()
}

func TestReplicaThatKeepsCrashingHandsOnItsLeadership(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "a")
	r.eventually("it has crashed often enough", func() bool {
		r.crash(1, "replica t/0")
		return r.logged("election", "times in a row")
	})
	r.expect("t", "a")
}
