package protocol

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// racks are those of brokers 1, 2 and 3 in startRacked.
var racks = []string{"east", "west", "north"}

const rackAware = "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector"

func startRacked(t *testing.T, settings ...string) *cluster {
	started, err := troupe.Start(bounded(t), troupe.Config{Racks: racks, Settings: briskSettings(settings...)})
	require.NoError(t, err)
	racked := &cluster{Cluster: started}
	t.Cleanup(racked.mustClose)
	return racked
}

func inRack(rack string, request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.Rack = rack
	return request
}

// awaitWatermark waits until a broker serves partition 0 up to that offset.
func (c *conn) awaitWatermark(tp topic, offset int64) *conn {
	eventually(c.t, "the high watermark", func() bool { return c.fetch(tp.fetchRequest(0))[0].HighWatermark == offset })
	return c
}

func TestFollowerServesConsumersFromVersion11(t *testing.T) {
	leader, tp := trio.newTopic(t, 1)
	leader.store(tp, values("a", "b"))
	follower := trio.dial(t, 3).awaitWatermark(tp, 2)
	eachVersion(t, kmsg.Fetch, func(t *testing.T, version int16) {
		result := follower.fetch(at(version, tp.fetchRequest(0)))[0]
		if version < 11 {
			requireCode(t, kerr.NotLeaderForPartition, result.ErrorCode)
		} else {
			require.Equal(t, []string{"a", "b"}, batchtest.Values(result.RecordBatches))
		}
	})

	follower.send(polling(1, tp.fetchRequest(2)))
	follower.requireQuiet()
	leader.store(tp, values("c"))
	require.Equal(t, []string{"c"}, batchtest.Values(follower.fetched()[0].RecordBatches))
}

func TestLeaderNamesTheReplicaInTheConsumersRack(t *testing.T) {
	racked := startRacked(t, rackAware)
	leader, tp := racked.newTopic(t, 1)
	leader.store(tp, values("a"))
	for _, version := range []int16{11, 12, 18} {
		for rack, want := range map[string]int32{"west": 2, "north": 3, "east": -1, "south": -1, "": -1} {
			result := leader.fetch(at(version, polling(1, inRack(rack, tp.fetchRequest(0)))))[0]
			requireCode(t, nil, result.ErrorCode)
			require.Equal(t, want, result.PreferredReadReplica, rack)
			require.Equal(t, want == -1, len(result.RecordBatches) > 0, rack)
			require.EqualValues(t, 1, result.HighWatermark)
		}
	}

	s, _ := leader.openSession(18, inRack("west", tp.fetchRequest(1)))
	require.EqualValues(t, 2, s.next(inRack("west", unchanged())).Topics[0].Partitions[0].PreferredReadReplica, "a session repeats it")

	follower := racked.dial(t, 2).awaitWatermark(tp, 1)
	for _, rack := range racks {
		require.EqualValues(t, -1, follower.fetch(inRack(rack, tp.fetchRequest(0)))[0].PreferredReadReplica, "a follower serves any rack")
	}
	beyond := follower.fetch(inRack("west", tp.fetchRequest(2)))[0]
	requireCode(t, kerr.NotLeaderForPartition, beyond.ErrorCode)
	require.EqualValues(t, 1, beyond.PreferredReadReplica)
	requireCode(t, kerr.OffsetOutOfRange, leader.fetch(inRack("west", tp.fetchRequest(2)))[0].ErrorCode)
}

// lastSource notes the broker from which a client last read a batch.
type lastSource struct{ atomic.Int32 }

func (s *lastSource) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, _ kgo.FetchBatchMetrics) {
	s.Store(broker.NodeID)
}

func TestClientReadsFromItsRackUntilThatFollowerFallsBehind(t *testing.T) {
	for _, rule := range []string{"isr", "quorum"} {
		t.Run(rule, func(t *testing.T) {
			racked := startRacked(t, rackAware, "troupe.commit.rule="+rule, "replica.lag.time.max.ms=1000", "transaction.state.log.num.partitions=1")
			leader, tp := racked.newTopic(t, 1)
			writer := racked.client(t, kgo.TransactionalID("writer"), kgo.MetadataMinAge(10*time.Millisecond))
			for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
				require.NoError(t, writer.BeginTransaction())
				require.NoError(t, writer.ProduceSync(bounded(t), &kgo.Record{Topic: tp.name, Value: fmt.Append(nil, "committed=", outcome)}).FirstErr())
				require.NoError(t, writer.EndTransaction(bounded(t), outcome))
			}
			racked.dial(t, 2).awaitWatermark(tp, 4)
			eventually(t, "the leader to name broker 2", func() bool {
				return leader.fetch(inRack("west", tp.fetchRequest(0)))[0].PreferredReadReplica == 2
			})

			source := new(lastSource)
			reader := racked.client(t, reading(tp.name, start), kgo.Rack("west"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
				kgo.WithHooks(source), kgo.FetchMaxWait(2*patience))
			require.Equal(t, "committed=true", string(poll(t, reader, 1)[0].Value))
			require.EqualValues(t, 2, source.Load())

			require.NoError(t, racked.Drop(bounded(t), 1, 2, "push"))
			leader.store(tp, values("missed by the follower"))
			require.Equal(t, "missed by the follower", string(poll(t, reader, 1)[0].Value))
			require.EqualValues(t, 1, source.Load())
		})
	}
}
