package protocol

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe"
)

// hint is where a reply says that a partition's leader is.
type hint struct {
	code          string
	leader, epoch int32
	// endpoints has "ID ADDRESS RACK" for each broker.
	endpoints []string
}

func newHint(code int16, leader, epoch int32) hint {
	return hint{code: kerr.TypedErrorForCode(code).Message, leader: leader, epoch: epoch}
}

func (h *hint) add(id int32, host string, port int32, rack *string) {
	h.endpoints = append(h.endpoints, fmt.Sprintf("%d %s %s", id, address(host, port), *rack))
}

// These ask for two partitions with one leader, who must be listed once.

func (c *conn) produceHint(version int16, tp topic) hint {
	response := ask[*kmsg.ProduceResponse](c, at(version, tp.produceRequest(values("a"), values("b"))))
	result := response.Topics[0].Partitions[0]
	h := newHint(result.ErrorCode, result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch)
	for _, broker := range response.Brokers {
		h.add(broker.NodeID, broker.Host, broker.Port, broker.Rack)
	}
	return h
}

// fetchHint asks past the end, which only a leader will judge.
func (c *conn) fetchHint(version int16, tp topic, epoch int32) hint {
	request := at(version, tp.fetchRequest(99, 99))
	request.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
	response := ask[*kmsg.FetchResponse](c, request)
	result := response.Topics[0].Partitions[0]
	h := newHint(result.ErrorCode, result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch)
	for _, broker := range response.Brokers {
		h.add(broker.NodeID, broker.Host, broker.Port, broker.Rack)
	}
	return h
}

func TestRefusalNamesTheLeaderWithItsEndpointAndRack(t *testing.T) {
	racked := startRacked(t, "auto.leader.rebalance.enable=false")
	leader, tp := racked.newTopic(t, 2)
	leader.store(tp, values("a"), values("b"))
	require.EqualValues(t, -1, leader.fetch(inRack("west", tp.fetchRequest(0)))[0].PreferredReadReplica, "no selector is set")
	oldEpoch := leader.describe(tp.name).Partitions[0].LeaderEpoch

	require.NoError(t, racked.Restart(bounded(t), 1))
	deposed, successor := racked.dial(t, 1), racked.dial(t, 2)
	epoch := successor.describe(tp.name).Partitions[0].LeaderEpoch
	require.Greater(t, epoch, oldEpoch)
	hinted := func(code *kerr.Error, given bool) hint {
		if !given {
			return hint{code.Message, -1, -1, nil}
		}
		return hint{code.Message, 2, epoch, []string{"2 " + racked.Addrs()[1] + " west"}}
	}
	eachVersion(t, kmsg.Produce, func(t *testing.T, version int16) {
		require.Equal(t, hinted(kerr.NotLeaderForPartition, version >= 10), deposed.produceHint(version, tp))
	})
	for version := int16(9); version <= served[kmsg.Fetch][1]; version++ {
		require.Equal(t, hinted(kerr.NotLeaderForPartition, version >= 16), deposed.fetchHint(version, tp, epoch), version)
		require.Equal(t, hinted(kerr.FencedLeaderEpoch, version >= 16), deposed.fetchHint(version, tp, oldEpoch), version)
		require.Equal(t, hinted(kerr.FencedLeaderEpoch, version >= 16), successor.fetchHint(version, tp, oldEpoch), version)
		require.Equal(t, hinted(kerr.UnknownLeaderEpoch, false), successor.fetchHint(version, tp, epoch+1), version)
	}
}

func TestBrokerThatIsCutOffGivesNoHintAndItsProducerFindsTheNewLeader(t *testing.T) {
	racked := startRacked(t, "broker.session.timeout.ms=1000")
	leader, tp := racked.newTopic(t, 2)
	elsewhere := topicSpec(freshName(), -1, -1)
	elsewhere.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{2}}, {Partition: 1, Replicas: []int32{2}}}
	other := topic{elsewhere.Topic, leader.create(createRequest(elsewhere))[0].TopicID}
	require.EqualValues(t, 2, leader.produceHint(13, other).leader)
	racked.dial(t, 2).await(tp)
	racked.dial(t, 3).await(tp)
	client := racked.client(t, kgo.MetadataMinAge(10*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }))
	require.NoError(t, client.ProduceSync(bounded(t), &kgo.Record{Topic: tp.name}).FirstErr())

	require.NoError(t, racked.Cut(bounded(t), 1, troupe.Every))
	require.NoError(t, client.ProduceSync(bounded(t), &kgo.Record{Topic: tp.name}).FirstErr())
	none := hint{kerr.NotLeaderForPartition.Message, -1, -1, nil}
	require.Equal(t, slices.Repeat([]hint{none}, 3), []hint{leader.produceHint(13, tp), leader.fetchHint(18, tp, -1), leader.produceHint(13, other)})
}
