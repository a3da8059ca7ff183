package protocol

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/batch/batchtest"
)

func sizes(partitions []kmsg.FetchResponseTopicPartition) (sizes []int) {
	for _, partition := range partitions {
		sizes = append(sizes, len(partition.RecordBatches))
	}
	return sizes
}

func TestFetchReturnsRecordsAndNeverNullOrARedirect(t *testing.T) {
	c, tp := trio.newTopic(t, 4)
	large := strings.Repeat("0123456789", 50_000)
	c.store(tp, values("a", "b"), values(large))
	eachVersion(t, kmsg.Fetch, func(t *testing.T, version int16) {
		request := at(version, tp.fetchRequest(0, 0, 0, 5, 0))
		request.IsolationLevel = int8(version % 2)
		request.Topics = append(request.Topics, topic{"missing", [16]byte{9}}.fetchRequest(0).Topics...)
		topics := ask[*kmsg.FetchResponse](trio.dial(t, 1), request).Topics
		results := slices.Concat(topics[0].Partitions, topics[1].Partitions)

		unknownTopic := kerr.UnknownTopicOrPartition
		if version >= 13 {
			unknownTopic = kerr.UnknownTopicID
		}
		for i, want := range []struct {
			code   *kerr.Error
			end    int64
			values []string
		}{
			{nil, 2, []string{"a", "b"}}, {nil, 1, []string{large}}, {nil, 0, nil},
			{kerr.OffsetOutOfRange, -1, nil}, {kerr.UnknownTopicOrPartition, -1, nil}, {unknownTopic, -1, nil},
		} {
			got := results[i]
			requireCode(t, want.code, got.ErrorCode, "result %d", i)
			require.NotNil(t, got.RecordBatches)
			require.True(t, slices.Equal(want.values, batchtest.Values(got.RecordBatches)))
			require.Equal(t, want.end, got.HighWatermark)
			require.Equal(t, want.end, got.LastStableOffset)
			require.EqualValues(t, -1, got.PreferredReadReplica)
			require.EqualValues(t, -1, got.DivergingEpoch.EndOffset)
			require.EqualValues(t, -1, got.CurrentLeader.LeaderID)
			if version >= 5 {
				require.Equal(t, min(want.end, 0), got.LogStartOffset)
			}
		}
	})
}

func TestFirstBatchComesWholeWhateverTheLimits(t *testing.T) {
	c, tp := trio.newTopic(t, 3)
	big := sized(500_000)
	c.store(tp, values("read already"), big, big)
	c.store(tp, values("read already"), big, big)
	request := tp.fetchRequest(2, 0, 0)
	request.MaxBytes = 1000
	for i := range 3 {
		request.Topics[0].Partitions[i].PartitionMaxBytes = 1000
	}
	require.Equal(t, []int{0, len(big), 0}, sizes(c.fetch(request)))
}

func TestFetchIsCappedForEachPartitionAndAsAWhole(t *testing.T) {
	c, tp := trio.newTopic(t, 3)
	one := sized(1000)
	for range 4 {
		c.store(tp, one, one, one)
	}
	request := tp.fetchRequest(0, 0, 0)
	request.Topics[0].Partitions[0].PartitionMaxBytes = int32(2 * len(one))
	require.Equal(t, []int{2 * len(one), 4 * len(one), 4 * len(one)}, sizes(c.fetch(request)))
	request.MaxBytes = int32(5 * len(one))
	require.Equal(t, []int{2 * len(one), 3 * len(one), 0}, sizes(c.fetch(request)))
}

func TestBrokerCapsAFetchOfManyPartitionsAndStarvesNone(t *testing.T) {
	const partitions = 100
	c, tp := strict.newTopic(t, partitions)
	one := sized(10_000)
	c.store(tp, slices.Repeat([][]byte{one}, partitions)...)

	offsets := make([]int64, partitions)
	for unread := partitions; unread > 0; {
		total := 0
		for i, size := range sizes(c.fetch(tp.fetchRequest(offsets...))) {
			offsets[i] += int64(size / len(one))
			total += size
		}
		require.Equal(t, min(unread, strictFetchBytes/len(one))*len(one), total)
		unread -= total / len(one)
	}
	require.Equal(t, slices.Repeat([]int64{1}, partitions), offsets)
}

func TestLongPollWaitsOutItsTime(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	c.store(tp, values("too little"))
	for offset, minBytes := range []int32{1000, 1} {
		// The second partition does not exist, which is no reason to answer early.
		request := tp.fetchRequest(int64(offset), 0)
		request.MinBytes, request.MaxWaitMillis = minBytes, 150
		began := time.Now()
		results := c.fetch(request)
		require.GreaterOrEqual(t, time.Since(began), 150*time.Millisecond)
		require.Len(t, batchtest.Values(results[0].RecordBatches), 1-offset)
	}
}

func TestLongPollWakesOnceItHasItsMinimum(t *testing.T) {
	producer, tp := trio.newTopic(t, 2)
	consumer, one := trio.dial(t, 1), sized(100)
	consumer.send(polling(int32(4*len(one)), tp.fetchRequest(0, 0)))
	consumer.requireQuiet()
	producer.store(tp, one)
	producer.store(tp, one)
	consumer.requireQuiet()
	producer.store(tp, one, one)
	require.Equal(t, []int{3 * len(one), len(one)}, sizes(consumer.fetched()))
}

func TestLongPollMissesNoWrite(t *testing.T) {
	producer, tp := strict.newTopic(t, 1)
	consumer := strict.dial(t, 1)
	for offset := range int64(300) {
		consumer.send(polling(1, tp.fetchRequest(offset)))
		producer.send(tp.produceRequest(values("a")))
		require.Equal(t, offset+1, consumer.fetched()[0].HighWatermark)
		producer.produced()
	}
}

func TestLongPollEndsWithItsTopic(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	c.send(polling(1, tp.fetchRequest(0)))
	c.requireQuiet()
	requireCode(t, nil, trio.dial(t, 1).delete(deleteRequest(tp.name))[0].ErrorCode)
	requireCode(t, kerr.NotLeaderForPartition, c.fetched()[0].ErrorCode)
	requireCode(t, kerr.UnknownTopicID, c.fetch(polling(1, tp.fetchRequest(0)))[0].ErrorCode)
}

func TestSlowRequestHoldsBackThoseBehindIt(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	c.send(polling(1, tp.fetchRequest(0)), tp.produceRequest(values("behind")), versionsRequest(3))
	c.requireQuiet()
	trio.dial(t, 1).store(tp, values("elsewhere"))
	require.Equal(t, []string{"elsewhere"}, batchtest.Values(c.fetched()[0].RecordBatches))
	require.EqualValues(t, 1, c.produced().BaseOffset)
	receive[*kmsg.ApiVersionsResponse](c)
}

func TestFetchChecksTheClientsEpochs(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	c.store(tp, values("a", "b"))
	epoch := c.describe(tp.name).Partitions[0].LeaderEpoch

	request := polling(1, tp.fetchRequest(5))
	asked := &request.Topics[0].Partitions[0]
	asked.CurrentLeaderEpoch, asked.LastFetchedEpoch = epoch, epoch
	diverged := c.fetch(request)[0].DivergingEpoch
	require.Equal(t, epoch, diverged.Epoch)
	require.EqualValues(t, 2, diverged.EndOffset)

	asked.CurrentLeaderEpoch++
	requireCode(t, kerr.UnknownLeaderEpoch, c.fetch(request)[0].ErrorCode)
}
