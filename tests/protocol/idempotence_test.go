package protocol

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

func (c *conn) newProducer() batch.ProducerID {
	response := ask[*kmsg.InitProducerIDResponse](c, newest(kmsg.NewPtrInitProducerIDRequest()))
	requireCode(c.t, nil, response.ErrorCode)
	return batch.ProducerID(response.ProducerID)
}

// numbered returns a batch whose one value is its sequence.
func numbered(id batch.ProducerID, sequence int, timestamps ...batch.Timestamp) []byte {
	return batchtest.Build(batchtest.Spec{
		Values: []string{strconv.Itoa(sequence)}, Timestamps: timestamps,
		Producer: &batchtest.Producer{ID: id, Sequence: batch.Sequence(sequence)},
	})
}

func TestEveryProducerGetsAnIDOfItsOwn(t *testing.T) {
	given := map[int64]bool{}
	eachVersion(t, kmsg.InitProducerID, func(t *testing.T, version int16) {
		for broker := 1; broker <= 3; broker++ {
			response := ask[*kmsg.InitProducerIDResponse](trio.dial(t, broker), at(version, kmsg.NewPtrInitProducerIDRequest()))
			requireCode(t, nil, response.ErrorCode)
			require.GreaterOrEqual(t, response.ProducerID, int64(0))
			require.Zero(t, response.ProducerEpoch)
			require.NotContains(t, given, response.ProducerID)
			given[response.ProducerID] = true
		}
	})
}

func TestInitProducerIdRefusesWhatItCannotServe(t *testing.T) {
	for want, requests := range map[*kerr.Error][]kmsg.InitProducerIDRequest{
		kerr.InvalidRequest: {{TransactionalID: new(""), ProducerID: -1, ProducerEpoch: -1}, {ProducerID: 4, ProducerEpoch: -1}},
	} {
		for _, request := range requests {
			response := ask[*kmsg.InitProducerIDResponse](trio.dial(t, 1), newest(&request))
			requireCode(t, want, response.ErrorCode)
			require.EqualValues(t, -1, response.ProducerID)
			require.EqualValues(t, -1, response.ProducerEpoch)
		}
	}
}

func TestAnyOfFiveRequestsInFlightMayBeRetriedAndAGapIsRefused(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	id := c.newProducer()
	pipeline := func(c *conn, sequences ...int) {
		for _, sequence := range sequences {
			c.send(tp.produceRequest(numbered(id, sequence)))
		}
		for _, sequence := range sequences {
			result := c.produced()
			requireCode(t, nil, result.ErrorCode)
			require.EqualValues(t, sequence, result.BaseOffset)
		}
	}
	pipeline(c, 0, 1, 2, 3, 4)
	retry := trio.dial(t, 1)
	pipeline(retry, 0, 1, 2, 3, 4)
	pipeline(retry, 3, 0)

	requireRefused(t, kerr.OutOfOrderSequenceNumber, retry.produce(tp.produceRequest(numbered(id, 6))))
	pipeline(retry, 4, 5, 6)
	require.Equal(t, []string{"0", "1", "2", "3", "4", "5", "6"}, batchtest.Values(c.stored(tp)))
}

func TestProducerIsRememberedWhateverItsClockSays(t *testing.T) {
	for _, timestamp := range []batch.Timestamp{batch.NoTimestamp, batch.Timestamp(time.Now().AddDate(-1, 0, 0).UnixMilli())} {
		c, tp := trio.newTopic(t, 1)
		id := c.newProducer()
		for _, sequence := range []int{0, 1, 0, 1} {
			require.EqualValues(t, sequence, c.store(tp, numbered(id, sequence, timestamp)))
		}
	}
}

func TestNewPartitionStartsAtSequenceZeroAndSequencesWrap(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	requireRefused(t, kerr.OutOfOrderSequenceNumber, c.produce(tp.produceRequest(numbered(c.newProducer(), 17))))
	c.store(tp, values("a"))
	id := c.newProducer()
	require.EqualValues(t, 1, c.store(tp, numbered(id, math.MaxInt32)))
	require.EqualValues(t, 2, c.store(tp, numbered(id, 0)))
}

func TestFirstBatchThatWentToAFollowerIsNotOvertakenAtTheLeader(t *testing.T) {
	leader, tp := trio.newTopic(t, 1)
	id := leader.newProducer()
	first, second := tp.produceRequest(numbered(id, 0)), tp.produceRequest(numbered(id, 1))
	requireRefused(t, kerr.NotLeaderForPartition, trio.dial(t, 2).await(tp).produce(first))
	requireRefused(t, kerr.OutOfOrderSequenceNumber, leader.produce(second))
	requireCode(t, nil, leader.produce(first).ErrorCode)
	requireCode(t, nil, leader.produce(second).ErrorCode)
	require.Equal(t, []string{"0", "1"}, batchtest.Values(leader.stored(tp)))
}

func TestBatchMaySpanTheWrapOfSequences(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	c.store(tp, values("a"))
	id := c.newProducer()
	spanning := batchtest.Build(batchtest.Spec{Values: []string{"b", "c", "d"}, Producer: &batchtest.Producer{ID: id, Sequence: math.MaxInt32 - 1}})
	require.EqualValues(t, 1, c.store(tp, spanning))
	requireRefused(t, kerr.OutOfOrderSequenceNumber, c.produce(tp.produceRequest(numbered(id, 0))))
	require.EqualValues(t, 4, c.store(tp, numbered(id, 1)))
	require.EqualValues(t, 1, c.store(tp, spanning), "a retry")
}
