package faults_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
)

var all = []id{1, 2, 3}

func TestProducerIDsAreNeverGivenOutTwice(t *testing.T) {
	r := startRig(t, 3)
	given := map[int64]bool{}
	for range 3 {
		for _, n := range all {
			for range 3 {
				answer := r.ask(n, kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse)
				require.Zero(t, answer.ErrorCode)
				require.False(t, given[answer.ProducerID], "id %d was given out before", answer.ProducerID)
				given[answer.ProducerID] = true
			}
		}
		r.kill(all...)
		r.start(all...)
	}
}

func TestStoredBatchesCarryTheProducerIDAndRisingSequences(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	client := r.client()
	for _, value := range []string{"a", "b", "c"} {
		require.NoError(t, (<-r.send(client, "t", value)).Err)
	}
	producer, _, err := client.ProducerID(r.ctx)
	require.NoError(t, err)
	rest := r.segment(1, "t")
	for sequence := range batch.Sequence(3) {
		var stored batch.Batch
		stored, rest, err = batch.Next(rest)
		require.NoError(t, err)
		require.EqualValues(t, producer, stored.Header().ProducerID)
		require.Equal(t, sequence, stored.Header().BaseSequence)
	}
}

func TestRetryAfterTheLeaderDiesBeforeAcknowledging(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options []kgo.Opt
		offset  int64
		stored  []string
	}{
		"is stored once with idempotence": {offset: 1, stored: []string{"m1", "m2", "m3"}},
		"is stored twice without":         {options: []kgo.Opt{kgo.DisableIdempotentWrite()}, offset: 2, stored: []string{"m1", "m2", "m2", "m3"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t, 3)
			r.create("t", all)
			client := r.client(c.options...)
			require.NoError(t, (<-r.send(client, "t", "m1")).Err)

			r.drop(2, "ack", 1)
			m2 := r.send(client, "t", "m2")
			r.awaitStored(2, "t", "m2")
			r.kill(1)

			retried := <-m2
			require.NoError(t, retried.Err)
			require.Equal(t, c.offset, retried.Record.Offset)
			require.NoError(t, (<-r.send(client, "t", "m3")).Err)
			r.expect("t", c.stored...)
		})
	}
}

func TestRetryAfterALostReplyIsStoredOnce(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	var lost atomic.Int32
	r.running[1].Gateway().LoseReplies(func(key kmsg.Key) bool { return key == kmsg.Produce && lost.Add(1) <= 2 })
	r.write("t", "a", "b")
	r.expect("t", "a", "b")
	r.awaitLog("duplicate", "dropped a retry of offsets [0,1)")
	r.awaitLog("retry 2 of producer")
}

// requireLastFiveKnown retries sequences 2 to 6, which are at those offsets.
func requireLastFiveKnown(r *rig, leader id) {
	r.t.Helper()
	for sequence := 2; sequence <= 6; sequence++ {
		offset, err := r.produce(leader, "t", kgo.AllISRAcks(), sequenced(9, sequence))
		require.NoError(r.t, err)
		require.EqualValues(r.t, sequence, offset)
	}
	for _, sequence := range []int{1, 8} {
		_, err := r.produce(leader, "t", kgo.AllISRAcks(), sequenced(9, sequence))
		require.ErrorIs(r.t, err, kerr.OutOfOrderSequenceNumber)
	}
	r.expect("t", "s0", "s1", "s2", "s3", "s4", "s5", "s6")
}

func writeSevenBatches(r *rig) {
	for sequence := range 7 {
		_, err := r.produce(1, "t", kgo.AllISRAcks(), sequenced(9, sequence))
		require.NoError(r.t, err)
	}
}

func TestNewLeaderKnowsAProducersLastFiveBatches(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	writeSevenBatches(r)
	r.kill(1)
	r.awaitLeader("t", 2)
	requireLastFiveKnown(r, 2)
}

func TestProducerStateSurvivesARestartWhateverBecomesOfItsSnapshot(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	writeSevenBatches(r)
	for _, harm := range []func(snapshot string) error{
		func(string) error { return nil },
		os.Remove,
		func(snapshot string) error { return os.Truncate(snapshot, 30) },
	} {
		r.stop(1)
		require.NoError(t, harm(filepath.Join(r.folder(1, "t"), fmt.Sprintf("%020d.snapshot", 7))))
		r.start(1)
		requireLastFiveKnown(r, 1)
	}
	require.False(t, r.logged("may have lost"), "a snapshot can be rebuilt, so losing one is no loss of data")
}

func TestSecondBatchCannotOvertakeARefusedFirstOnAUsedPartition(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2})
	r.write("t", "other")
	r.stop(2)
	r.awaitISR("t", 1)
	_, err := r.produce(1, "t", kgo.AllISRAcks(), sequenced(9000, 0))
	require.ErrorIs(t, err, kerr.NotEnoughReplicas)
	r.start(2)
	r.awaitPartition("t", "is whole", func(p *catalog.Partition) bool { return len(p.ISR) == 2 })

	_, err = r.produce(1, "t", kgo.AllISRAcks(), sequenced(9000, 1))
	require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)
	for sequence := range 2 {
		_, err = r.produce(1, "t", kgo.AllISRAcks(), sequenced(9000, sequence))
		require.NoError(t, err)
	}
	r.expect("t", "other", "s0", "s1")
}

func TestFloodOfProducerIDsStopsIdleSessionsEarlyAndLosesNoSequence(t *testing.T) {
	const perRequest = 500
	r := startRig(t, 1)
	r.create("t", []id{1})
	_, err := r.produce(1, "t", kgo.AllISRAcks(), sequenced(1, 0))
	require.NoError(t, err)
	hasSession := func() bool { return r.running[1].Actors().Find(producer.ActorName(1)) != nil }
	require.True(t, hasSession())

	client := r.client(kgo.MaxVersions(kversion.V2_8_0()))
	for first := batch.ProducerID(2); first < 20_002; first += perRequest {
		flood := kmsg.ProduceRequestTopic{Topic: "t"}
		for next := range batch.ProducerID(perRequest) {
			flood.Partitions = append(flood.Partitions, kmsg.ProduceRequestTopicPartition{Records: batchtest.Build(sequenced(first+next, 0))})
		}
		_, err := (&kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{flood}}).RequestWith(r.ctx, client.SeedBrokers()[0])
		require.NoError(t, err)
	}
	r.eventually("the idle session is stopped", func() bool { return !hasSession() })
	offset, err := r.produce(1, "t", kgo.AllISRAcks(), sequenced(1, 0))
	require.NoError(t, err)
	require.Zero(t, offset, "the retry must be recognised")
}

// A replay has no clock for a batch but its timestamp, unless it takes the broker's.
func TestProducerWithAnAncientClockIsKnownToANewLeaderAndAfterAReplay(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all, "retention.ms=-1")
	requireStoredOnce := func(sequences int) {
		leader := r.awaitPartition("t", "has a leader that runs", func(p *catalog.Partition) bool { return r.running[p.Leader] != nil }).Leader
		for sequence := range sequences {
			for i, timestamp := range []batch.Timestamp{batch.NoTimestamp, 1} {
				spec := sequenced(batch.ProducerID(7+i), sequence)
				spec.Timestamps = []batch.Timestamp{timestamp}
				offset, err := r.produce(leader, "t", kgo.AllISRAcks(), spec)
				require.NoError(t, err)
				require.EqualValues(t, 2*sequence+i, offset)
			}
		}
	}
	requireStoredOnce(1)
	r.kill(1)
	requireStoredOnce(2)
	r.kill(2, 3)
	r.start(all...)
	r.awaitISR("t", all...)
	r.expect("t", "s0", "s0", "s1", "s1")
	requireStoredOnce(3)
}
