package faults_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/partitions/replica"
)

// fewShards spares a test the partitions that it has no use for.
const fewShards = "transaction.state.log.num.partitions=1"

// scribe writes to the topic "t" in transactions.
type scribe struct {
	*rig
	name   string
	client *kgo.Client
	open   bool
}

func (r *rig) scribe(name string) *scribe {
	return &scribe{rig: r, name: name, client: r.client(kgo.TransactionalID(name), kgo.TransactionTimeout(2*patience))}
}

// put stores a batch for each KEY=VALUE, and begins a transaction if none is open.
func (s *scribe) put(records ...string) *scribe {
	s.t.Helper()
	if !s.open {
		require.NoError(s.t, s.client.BeginTransaction())
		s.open = true
	}
	for _, record := range records {
		key, value, _ := strings.Cut(record, "=")
		require.NoError(s.t, s.client.ProduceSync(s.ctx, &kgo.Record{Topic: "t", Key: []byte(key), Value: []byte(value)}).FirstErr())
	}
	return s
}

// end returns once the marker, which must get this offset, is committed at the leader,
// and the coordinator has stored that it is. One that died sooner would send it again.
func (s *scribe) end(outcome kgo.TransactionEndTry, leader id, offset int64) {
	s.t.Helper()
	require.NoError(s.t, s.client.EndTransaction(s.ctx, outcome))
	s.open = false
	s.eventually("the marker is committed", func() bool { return s.offsetFor(leader, replica.ReadUncommitted, int64(replica.Latest)) == offset+1 })
	s.eventually("the transaction is complete", func() bool {
		response, err := (&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.name}}).RequestWith(s.ctx, s.client)
		return err == nil && strings.HasPrefix(response.TransactionStates[0].State, "Complete")
	})
}

// offsetFor asks one broker ListOffsets for "t", until it has an answer.
func (r *rig) offsetFor(n id, isolation replica.Isolation, timestamp int64) (offset int64) {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = timestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = int8(isolation)
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	client := r.client(kgo.SeedBrokers(r.options[n].Listen))
	defer client.Close()
	r.eventually("ListOffsets is answered", func() bool {
		response, err := request.RequestWith(r.ctx, client.SeedBrokers()[0])
		require.NoError(r.t, err)
		offset = response.Topics[0].Partitions[0].Offset
		return response.Topics[0].Partitions[0].ErrorCode == 0
	})
	return offset
}

// readCommitted consumes [from, end) of "t", and spells each record as OFFSET:KEY=VALUE.
// The offset before end must hold a record or a marker.
func (r *rig) readCommitted(from, end int64) (records []string) {
	client := r.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset().At(from)}}))
	defer client.Close()
	for from < end {
		require.NoError(r.t, r.ctx.Err(), "read %v, up to offset %d", records, from)
		client.PollFetches(r.ctx).EachRecord(func(record *kgo.Record) {
			if from = record.Offset + 1; !record.Attrs.IsControl() {
				records = append(records, fmt.Sprintf("%d:%s=%s", record.Offset, record.Key, record.Value))
			}
		})
	}
	return records
}

func (r *rig) describeProducers(n id, partitions ...int32) []kmsg.DescribeProducersResponseTopicPartition {
	request := kmsg.NewPtrDescribeProducersRequest()
	request.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: partitions}}
	return r.ask(n, request).(*kmsg.DescribeProducersResponse).Topics[0].Partitions
}

func TestAbortedRecordsStayHiddenAcrossSegmentsRestartsAndLeaders(t *testing.T) {
	r := startRig(t, 3, fewShards)
	r.create("t", all, "internal.segment.bytes=160")
	a, b := r.scribe("a"), r.scribe("b")
	a.put("a=no", "a=no")
	b.put("b=yes").end(kgo.TryCommit, 1, 3)
	a.put("a=no", "a=no", "a=no").end(kgo.TryAbort, 1, 7)
	a.put("a=yes").end(kgo.TryCommit, 1, 9)
	require.Greater(t, len(r.segments(1, "t")), 3)
	check := func() {
		require.Equal(t, []string{"2:b=yes", "8:a=yes"}, r.readCommitted(0, 10))
		require.Equal(t, []string{"8:a=yes"}, r.readCommitted(5, 10))
	}
	check()

	r.stop(1)
	r.awaitLeader("t", 2)
	check()

	r.kill(2, 3)
	r.start(all...)
	check()
}

func TestListOffsetsEndsAtTheLastStableOffsetEvenAfterARestartWithNoWrite(t *testing.T) {
	r := startRig(t, 1, fewShards)
	r.create("t", []id{1})
	r.put(1, "t", "old=1") // Its timestamp is years back.
	began := time.Now().UnixMilli()
	a := r.scribe("a").put("a=1", "a=2")
	offsets := func(isolation replica.Isolation) []int64 {
		return []int64{
			r.offsetFor(1, isolation, int64(replica.Latest)), r.offsetFor(1, isolation, began), min(r.offsetFor(1, isolation, int64(replica.MaxTimestamp)), 1),
		}
	}
	for _, restart := range []func(){func() {}, func() { r.kill(1); r.start(1) }, func() { r.stop(1); r.start(1) }} {
		restart()
		require.Equal(t, []int64{3, 1, 1}, offsets(replica.ReadUncommitted))
		require.Equal(t, []int64{1, -1, 0}, offsets(replica.ReadCommitted))
	}

	// The consumer's long poll would outlast the test.
	reader := r.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeTopics("t"), kgo.FetchMaxWait(time.Hour))
	first := reader.PollFetches(r.ctx)
	require.Equal(t, 1, first.NumRecords())
	require.EqualValues(t, 1, first[0].Topics[0].Partitions[0].LastStableOffset)
	require.EqualValues(t, 3, first[0].Topics[0].Partitions[0].HighWatermark)
	a.end(kgo.TryCommit, 1, 3)
	require.Equal(t, 2, reader.PollFetches(r.ctx).NumRecords())

	r.kill(1)
	r.start(1)
	require.Equal(t, []int64{4, 1, 1}, offsets(replica.ReadCommitted))
}

func TestEveryReplicaDescribesItsProducers(t *testing.T) {
	r := startRig(t, 3, fewShards)
	r.create("t", []id{1, 2})
	began := time.Now().UnixMilli()
	a := r.scribe("a")
	a.put("a=1").end(kgo.TryCommit, 1, 1)
	a.put("a=2")
	producer, epoch, err := a.client.ProducerID(r.ctx)
	require.NoError(t, err)
	for _, n := range []id{1, 2} {
		described := r.describeProducers(n, 0, 0, 7)
		require.Len(t, described, 2)
		require.Equal(t, kerr.UnknownTopicOrPartition.Code, described[1].ErrorCode)
		require.Len(t, described[0].ActiveProducers, 1)
		active := described[0].ActiveProducers[0]
		require.Equal(t, []int64{producer, int64(epoch), 2}, []int64{active.ProducerID, int64(active.ProducerEpoch), active.CurrentTxnStartOffset})
		require.GreaterOrEqual(t, active.LastTimestamp, began)
		require.GreaterOrEqual(t, min(active.LastSequence, active.CoordinatorEpoch), int32(0))
	}
	require.Equal(t, kerr.NotLeaderForPartition.Code, r.describeProducers(3, 0)[0].ErrorCode)
}

func TestReplicaThatMissedMarkersServesTheCommittedRecordsAndNoOthers(t *testing.T) {
	r := startRig(t, 3, fewShards, quickCleaning)
	r.create("t", all, compacted, "delete.retention.ms=0", "max.compaction.lag.ms=1")
	r.put(1, "t", "a=kept")
	a, b := r.scribe("a").put("a=aborted"), r.scribe("b").put("b=replaced")
	r.stop(2)
	a.end(kgo.TryAbort, 1, 3)
	b.end(kgo.TryCommit, 1, 4)
	a.put("c=committed").end(kgo.TryCommit, 1, 6)
	r.put(1, "t", "b=kept")
	r.eventually("both markers are purged", func() bool {
		left, _ := r.fetch(1, "t")
		return len(left) == 4
	})

	r.start(2)
	r.awaitISR("t", all...)
	r.stop(1)
	r.awaitLeader("t", 2)
	require.EqualValues(t, 8, r.offsetFor(2, replica.ReadCommitted, int64(replica.Latest)))
	require.Equal(t, []string{"0:a=kept", "5:c=committed", "7:b=kept"}, r.readCommitted(0, 8))
	require.True(t, r.logged("reset", "broker=2", "has purged"))
}

func TestPositionReachesTheEndOffsetThoughTheLastMarkerIsPurged(t *testing.T) {
	r := startRig(t, 1, fewShards, quickCleaning, "producer.id.expiration.ms=1")
	r.create("t", []id{1}, compacted, "delete.retention.ms=0", "max.compaction.lag.ms=1")
	r.put(1, "t", "a=kept")
	r.scribe("a").put("a=aborted").end(kgo.TryAbort, 1, 2)
	r.awaitLog("compaction", "purged=1")
	require.EqualValues(t, 3, r.offsetFor(1, replica.ReadCommitted, int64(replica.Latest)))

	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = 1, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = int8(replica.ReadCommitted)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	answer := &r.ask(1, request).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	require.Empty(t, answer.AbortedTransactions)
	read, position := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: 1, IsolationLevel: kgo.ReadCommitted()}, answer, kgo.DefaultDecompressor(), nil)
	require.Empty(t, read.Records)
	require.EqualValues(t, 3, position)
}

func TestNewGroupCoordinatorFindsEachTransactionsOutcomeInACompactedLog(t *testing.T) {
	r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
	for _, x := range both {
		for i, outcome := range []bool{toCommit, toCommit, toAbort} {
			x.open(fmt.Sprint(i), int64(i))
			x.must(x.ending(outcome))
		}
		x.awaitEnd(1, "0 COMMIT 1 COMMIT 2 ABORT")
	}
	r.alter(group.Topic, "delete.retention.ms", "0")
	r.alter(group.Topic, "max.compaction.lag.ms", "1")
	r.eventually("the next coordinator has the settings", func() bool {
		return r.running[3].Catalog().Current().TopicNamed(group.Topic).Configs["max.compaction.lag.ms"] == "1"
	})
	for _, x := range both {
		x.open("3", 3) // Its offset rolls the segment, and stays pending.
	}
	r.awaitLog("compaction", "broker=3", group.Topic, "purged=4")
	r.bounce(group.Topic)
	for _, x := range both {
		x.requirePending()
		x.must(x.ending(toAbort))
		x.awaitEnd(1, "0 COMMIT 1 COMMIT 2 ABORT 3 ABORT")
	}
}

func TestPositionReachesTheEndOffsetOfACompactedTopicThatEndsInACommit(t *testing.T) {
	r := startRig(t, 1, fewShards, quickCleaning)
	r.create("t", []id{1}, compacted, "delete.retention.ms=0", "max.compaction.lag.ms=1")
	r.scribe("a").put("a=replaced", "a=kept").end(kgo.TryCommit, 1, 2)
	r.eventually("the first record is cleaned", func() bool {
		left, err := r.fetch(1, "t")
		return err == nil && !slices.Contains(left, "replaced")
	})
	end := r.offsetFor(1, replica.ReadCommitted, int64(replica.Latest))
	require.EqualValues(t, 3, end)
	require.Equal(t, []string{"1:a=kept"}, r.readCommitted(0, end))
}
