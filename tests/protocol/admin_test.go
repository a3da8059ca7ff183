package protocol

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func growRequest(name string, count int32, assignment ...[]int32) *kmsg.CreatePartitionsRequest {
	grown := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
	for _, replicas := range assignment {
		grown.Assignment = append(grown.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return newest(&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{grown}})
}

func (c *conn) grow(request *kmsg.CreatePartitionsRequest) int16 {
	return ask[*kmsg.CreatePartitionsResponse](c, request).Topics[0].ErrorCode
}

func TestAddedPartitionsTakeWritesAndTheOldOnesKeepTheirs(t *testing.T) {
	eachVersion(t, kmsg.CreatePartitions, func(t *testing.T, version int16) {
		c, tp := trio.newTopic(t, 1)
		c.store(tp, values("old"))
		requireCode(t, nil, c.grow(at(version, growRequest(tp.name, 2, []int32{1, 3, 2}))))
		requireCode(t, nil, c.grow(at(version, growRequest(tp.name, 4))))
		partitions := c.describe(tp.name).Partitions
		require.Len(t, partitions, 4)
		require.Equal(t, []int32{1, 3, 2}, partitions[1].Replicas)
		require.ElementsMatch(t, []int32{1, 2, 3}, partitions[3].ISR)

		c.send(tp.produceRequest(values("a"), values("b")))
		for _, result := range receive[*kmsg.ProduceResponse](c).Topics[0].Partitions {
			requireCode(t, nil, result.ErrorCode)
			require.EqualValues(t, 1-result.Partition, result.BaseOffset)
		}
	})
}

func TestCreatePartitionsRefusesAsKafkaDoesAndChangesNothing(t *testing.T) {
	c, tp := trio.newTopic(t, 2)
	trial, twice := growRequest(tp.name, 3), growRequest(tp.name, 3)
	trial.ValidateOnly, twice.Topics = true, append(twice.Topics, twice.Topics...)
	for request, want := range map[*kmsg.CreatePartitionsRequest]*kerr.Error{
		trial: nil, twice: kerr.InvalidRequest,
		growRequest("missing", 3):                 kerr.UnknownTopicOrPartition,
		growRequest(tp.name, 2):                   kerr.InvalidPartitions,
		growRequest(tp.name, -1):                  kerr.InvalidPartitions,
		growRequest(tp.name, 1<<31-1):             kerr.PolicyViolation,
		growRequest(tp.name, 4, []int32{1, 2, 3}): kerr.InvalidReplicaAssignment,
		growRequest(tp.name, 3, []int32{1, 2}):    kerr.InvalidReplicaAssignment,
		growRequest(tp.name, 3, []int32{1, 2, 2}): kerr.InvalidReplicaAssignment,
		growRequest(tp.name, 3, []int32{1, 2, 9}): kerr.InvalidReplicaAssignment,
	} {
		requireCode(t, want, c.grow(request), request.Topics)
	}
	require.Len(t, c.describe(tp.name).Partitions, 2)
}

func TestOneCreatePartitionsAddsALimitedNumberOverAllItsTopics(t *testing.T) {
	c, request := trio.dial(t, 1), growRequest("", 0)
	request.ValidateOnly, request.Topics = true, nil
	for _, count := range []int32{6001, 6001, 4001} {
		_, tp := trio.newTopic(t, 1)
		request.Topics = append(request.Topics, kmsg.CreatePartitionsRequestTopic{Topic: tp.name, Count: count})
	}
	results := ask[*kmsg.CreatePartitionsResponse](c, request).Topics
	for i, want := range []*kerr.Error{nil, kerr.PolicyViolation, nil} {
		requireCode(t, want, results[i].ErrorCode, i)
	}
}

func TestTopicPartitionsAreDescribedByThePage(t *testing.T) {
	c, first := trio.newTopic(t, 3)
	second := first.name + "-next"
	requireCode(t, nil, c.create(createRequest(topicSpec(second, 1, 1)))[0].ErrorCode)
	request := &kmsg.DescribeTopicPartitionsRequest{
		ResponsePartitionLimit: 2, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: second}, {Topic: "absent"}, {Topic: first.name}},
	}
	page := ask[*kmsg.DescribeTopicPartitionsResponse](c, request)
	requireCode(t, kerr.UnknownTopicOrPartition, page.Topics[0].ErrorCode)
	require.Len(t, page.Topics, 2)
	require.Equal(t, kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition: 1, LeaderID: 1, Replicas: []int32{1, 2, 3}, ISR: []int32{1, 2, 3}, EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
	}, page.Topics[1].Partitions[1])
	require.Equal(t, &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: first.name, Partition: 2}, page.NextCursor)

	request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: first.name, Partition: 2}
	page = ask[*kmsg.DescribeTopicPartitionsResponse](c, request)
	require.Len(t, page.Topics[0].Partitions, 1)
	require.EqualValues(t, 2, page.Topics[0].Partitions[0].Partition)
	require.Equal(t, second, *page.Topics[1].Topic)
	require.Nil(t, page.NextCursor)

	request.Cursor.Topic = "unlisted"
	requireCode(t, kerr.InvalidRequest, ask[*kmsg.DescribeTopicPartitionsResponse](c, request).Topics[0].ErrorCode)
}

func TestLogDirsGiveTheSizeOfEachLog(t *testing.T) {
	c, tp := trio.newTopic(t, 2)
	written := sized(1000)
	c.store(tp, written)
	eachVersion(t, kmsg.DescribeLogDirs, func(t *testing.T, version int16) {
		c, request := trio.dial(t, 2).await(tp), at(version, kmsg.NewPtrDescribeLogDirsRequest())
		request.Topics = []kmsg.DescribeLogDirsRequestTopic{{Topic: tp.name, Partitions: []int32{0, 7}}, {Topic: "missing", Partitions: []int32{0}}}
		dir := ask[*kmsg.DescribeLogDirsResponse](c, request).Dirs[0]
		require.Equal(t, trio.DataDir(), filepath.Dir(dir.Dir))
		require.Equal(t, []kmsg.DescribeLogDirsResponseDirTopic{
			{Topic: tp.name, Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{{Size: int64(len(written))}}},
		}, dir.Topics)
		if version >= 4 {
			require.Positive(t, dir.UsableBytes)
			require.Greater(t, dir.TotalBytes, dir.UsableBytes)
		}
		request.Topics = nil
		require.Contains(t, ask[*kmsg.DescribeLogDirsResponse](c, request).Dirs[0].Topics, kmsg.DescribeLogDirsResponseDirTopic{
			Topic: tp.name, Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{{Size: int64(len(written))}, {Partition: 1}},
		})
	})
}

func TestAnyBrokerDescribesTheMetadataQuorum(t *testing.T) {
	eachVersion(t, kmsg.DescribeQuorum, func(t *testing.T, version int16) {
		c, request := trio.dial(t, int(version)+1), at(version, &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
			{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)},
		}})
		response := ask[*kmsg.DescribeQuorumResponse](c, request)
		log := response.Topics[0].Partitions[0]
		requireCode(t, nil, log.ErrorCode)
		require.Len(t, log.CurrentVoters, 3)
		require.Positive(t, log.HighWatermark)
		leader := log.CurrentVoters[log.LeaderID-1]
		require.Equal(t, log.HighWatermark, leader.LogEndOffset)
		if version >= 2 {
			require.InDelta(t, time.Now().UnixMilli(), leader.LastCaughtUpTimestamp, float64(patience.Milliseconds()))
			bus := response.Nodes[2].Listeners[0]
			require.Equal(t, trio.BusAddr(), address(bus.Host, int32(bus.Port)))
		}
		request.Topics[0].Topic = "other"
		requireCode(t, kerr.UnknownTopicOrPartition, ask[*kmsg.DescribeQuorumResponse](c, request).Topics[0].Partitions[0].ErrorCode)
	})
}

func TestConfigResourcesAreListedByType(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	list := func(version int16, types ...int8) *kmsg.ListConfigResourcesResponse {
		return ask[*kmsg.ListConfigResourcesResponse](c, &kmsg.ListConfigResourcesRequest{Version: version, ResourceTypes: types})
	}
	require.Equal(t, []kmsg.ListConfigResourcesResponseConfigResource{{Name: "1", Type: 4}, {Name: "2", Type: 4}, {Name: "3", Type: 4}}, list(1, 4).ConfigResources)
	require.Contains(t, list(1).ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: tp.name, Type: 2})
	require.Empty(t, list(0).ConfigResources)
	requireCode(t, kerr.UnsupportedVersion, list(1, 3).ErrorCode)
}

func TestACLRequestsSaySecurityIsDisabled(t *testing.T) {
	eachVersion(t, kmsg.DescribeACLs, func(t *testing.T, version int16) {
		c := trio.dial(t, 1)
		requireCode(t, kerr.SecurityDisabled, ask[*kmsg.DescribeACLsResponse](c, at(version, kmsg.NewPtrDescribeACLsRequest())).ErrorCode)
		created := ask[*kmsg.CreateACLsResponse](c, at(version, &kmsg.CreateACLsRequest{Creations: make([]kmsg.CreateACLsRequestCreation, 2)}))
		requireCode(t, kerr.SecurityDisabled, created.Results[1].ErrorCode)
		deleted := ask[*kmsg.DeleteACLsResponse](c, at(version, &kmsg.DeleteACLsRequest{Filters: make([]kmsg.DeleteACLsRequestFilter, 1)}))
		requireCode(t, kerr.SecurityDisabled, deleted.Results[0].ErrorCode)
	})
}
