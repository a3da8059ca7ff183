package faults_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
)

func TestFounderWaitsUntilEveryPeerSaysThereIsNoCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	r.launch(1, 2)
	r.awaitLog("broker=1", "waiting for broker 3", "whether a cluster exists")
	require.False(t, r.logged("founded"))
	require.False(t, r.running[1].Serving())

	r.launch(3)
	r.awaitReady(all...)
	// Every peer has its vote by now, so any one of them can be lost.
	r.kill(1)
	r.controller()
	r.create("t", []id{2, 3})
}

func TestDataDirectoryOfAnotherClusterIsRefused(t *testing.T) {
	r := startRig(t, 3)
	stranger := newRig(t, 1)
	stranger.start(1)
	stranger.stop(1)

	r.stop(1)
	r.options[1].DataDir = stranger.options[1].DataDir
	r.launch(1)
	require.ErrorContains(t, r.running[1].AwaitReady(r.ctx), "but brokers 2 and 3 are in cluster")
}

func TestLoneBrokerWithoutItsMetadataKeepsItsPartitions(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	r.write("t", "precious")
	r.stop(1)
	require.NoError(t, os.Remove(filepath.Join(r.options[1].DataDir, "metadata.db")))
	r.launch(1)
	require.ErrorContains(t, r.running[1].AwaitReady(r.ctx), "has lost its metadata.db")
	require.Contains(t, string(r.segment(1, "t")), "precious")
}

func TestBrokerThatMissedACompactedLogCatchesUpFromASnapshot(t *testing.T) {
	r := startRig(t, 3)
	r.create("deleted", all)
	r.write("deleted", "old")
	r.stop(3)
	_, err := kadm.NewClient(r.client()).DeleteTopic(r.ctx, "deleted")
	require.NoError(t, err)
	r.create("kept", all)
	r.write("kept", "a")
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	for range 600 {
		require.NoError(t, r.running[1].Controller().Do(ctx, controller.Command{AllocateProducers: &controller.AllocateProducers{}})[0].Err)
	}

	before := len(r.log.String())
	r.start(3)
	require.Regexp(t, `restored snapshot.*broker=3`, r.log.String()[before:])
	r.awaitISR("kept", all...)
	r.awaitSameLogs("kept", all...)
	r.eventually("the deleted topic's folders are gone", func() bool {
		return !slices.ContainsFunc(all, func(n id) bool { return r.folder(n, "deleted") != "" })
	})

	// The compacted stores must open, too.
	r.kill(all...)
	r.start(all...)
	r.expect("kept", "a")
	require.Greater(t, int(r.running[3].Catalog().Current().Cluster.NextProducerID), 600*controller.ProducerBlockSize)
}

func TestTopicMadeAgainUnderItsOldNameStartsEmpty(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "old")
	_, err := kadm.NewClient(r.client()).DeleteTopic(r.ctx, "t")
	require.NoError(t, err)
	r.eventually("every broker has forgotten the topic", func() bool {
		return !slices.ContainsFunc(all, func(n id) bool { return r.running[n].Catalog().Current().TopicNamed("t") != nil })
	})
	r.create("t", all)
	r.write("t", "new")
	r.expect("t", "new")
}

func TestBrokersPastTheFifthServeWithoutAVote(t *testing.T) {
	r := startRig(t, 6)
	r.create("t", []id{6, 5, 4})
	r.write("t", "a")
	voters := 1 // The founder.
	for _, n := range r.ids() {
		if r.logged(n.String() + " becomes a voter") {
			voters++
		}
	}
	require.Equal(t, 5, voters)
}

func TestClusterRestartsAtOtherAddresses(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "a")
	r.kill(all...)
	for n, options := range r.options {
		options.Listen, options.Bus = freeAddress(), freeAddress()
		options.Peers[n] = options.Bus
	}
	r.start(all...)
	r.awaitPartition("t", "is whole", func(p *catalog.Partition) bool { return len(p.ISR) == 3 })
	r.write("t", "b")
	r.expect("t", "a", "b")
}

func TestAcknowledgedMetadataSurvivesAPowerLossEverywhere(t *testing.T) {
	r, disks := startOnVolumes(t, 3)
	r.create("t", all, "flush.messages=1")
	r.write("t", "a")
	r.alter("t", "retention.ms", "-1")
	r.losePower(disks, all...)
	r.start(all...)
	for _, n := range all {
		require.Equal(t, "-1", r.running[n].Catalog().Current().TopicNamed("t").Configs["retention.ms"])
	}
	r.expect("t", "a")
}

func TestBrokerWithDamagedMetadataStaysOutUntilThatIsRemoved(t *testing.T) {
	r := startRig(t, 3)
	r.create("precious", all)
	r.write("precious", "a")
	r.kill(1)
	store := filepath.Join(r.options[1].DataDir, "metadata.db")
	sound, err := os.ReadFile(store)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(store, bytes.ReplaceAll(sound, []byte("precious"), []byte("preciouS")), 0o600))

	started, err := broker.Start(*r.options[1])
	if err == nil {
		err = started.AwaitReady(r.ctx)
		started.Kill()
	}
	require.ErrorContains(t, err, "metadata.db")
	r.write("precious", "b")

	require.NoError(t, os.Remove(store))
	r.start(1)
	r.awaitISR("precious", all...)
	r.awaitSameLogs("precious", all...)
	r.expect("precious", "a", "b")
}
