package protocol

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const preferred, unclean = 0, 1

func (c *conn) elect(kind int8, name string) int16 {
	request := newest(&kmsg.ElectLeadersRequest{ElectionType: kind, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: name, Partitions: []int32{0}}}})
	return ask[*kmsg.ElectLeadersResponse](c, request).Topics[0].Partitions[0].ErrorCode
}

func TestPreferredLeaderIsElectedOnRequestOnceItIsInSync(t *testing.T) {
	t.Parallel()
	own := ownCluster(t, 3, map[string]string{"auto.leader.rebalance.enable": "false"})
	leader, byISR := own.newTopic(t, 1)
	_, byQuorum := own.newTopic(t, 1, "troupe.commit.rule=quorum")
	leader.store(byISR, values("kept"))
	leader.store(byQuorum, values("kept"))
	c := own.dial(t, 2).await(byQuorum)
	requireCode(t, kerr.ElectionNotNeeded, c.elect(preferred, byISR.name))
	requireCode(t, kerr.ElectionNotNeeded, c.elect(unclean, byISR.name))
	requireCode(t, kerr.UnknownTopicOrPartition, c.elect(preferred, "missing"))
	requireCode(t, kerr.InvalidRequest, c.elect(2, byISR.name))

	require.NoError(t, own.Kill(bounded(t), 1))
	requireCode(t, kerr.PreferredLeaderNotAvailable, c.elect(preferred, byISR.name))
	require.NoError(t, own.Restart(bounded(t), 1))
	for _, tp := range []topic{byISR, byQuorum} {
		eventually(t, "a whole ISR", func() bool { return len(c.describe(tp.name).Partitions[0].ISR) == 3 })
		require.NotEqualValues(t, 1, c.describe(tp.name).Partitions[0].Leader)
	}

	// With no topics, the request is for all that need it.
	requireCode(t, nil, c.elect(preferred, byQuorum.name))
	elected := ask[*kmsg.ElectLeadersResponse](c, at(0, kmsg.NewPtrElectLeadersRequest())).Topics
	require.ElementsMatch(t, []kmsg.ElectLeadersResponseTopic{
		{Topic: byISR.name, Partitions: make([]kmsg.ElectLeadersResponseTopicPartition, 1)}, {Topic: byQuorum.name},
	}, elected)
	leader = own.dial(t, 1)
	for _, tp := range []topic{byISR, byQuorum} {
		require.EqualValues(t, 1, c.describe(tp.name).Partitions[0].Leader)
		eventually(t, "the record", func() bool { return leader.fetch(tp.fetchRequest(0))[0].HighWatermark == 1 })
	}
}

func TestUncleanElectionOnRequestGivesUpWhatOnlyTheAbsentHold(t *testing.T) {
	t.Parallel()
	own := ownCluster(t, 3, nil)
	c, wanted := own.dial(t, 3), topicSpec(freshName(), -1, -1, "min.insync.replicas=1")
	wanted.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1, 2}}}
	tp := topic{wanted.Topic, c.create(createRequest(wanted))[0].TopicID}
	leader := own.dial(t, 1).await(tp)
	leader.store(tp, values("kept"))
	require.NoError(t, own.StopReplicas(bounded(t), 2))
	leader.store(tp, values("lost"))
	require.NoError(t, own.StopReplicas(bounded(t), 1))
	requireCode(t, kerr.EligibleLeadersNotAvailable, c.elect(unclean, tp.name))

	require.NoError(t, own.Restart(bounded(t), 2))
	offline := ask[*kmsg.DescribeTopicPartitionsResponse](c, kmsg.NewPtrDescribeTopicPartitionsRequest()).Topics[0].Partitions[0]
	require.EqualValues(t, -1, offline.LeaderID)
	require.Equal(t, []int32{1}, offline.EligibleLeaderReplicas)

	requireCode(t, nil, c.elect(unclean, tp.name))
	require.EqualValues(t, 2, c.describe(tp.name).Partitions[0].Leader)
	leader = own.dial(t, 2)
	eventually(t, "the first record", func() bool { return leader.fetch(tp.fetchRequest(0))[0].HighWatermark == 1 })
	own.log.await(t, "a client asked for an unclean election; records from offset 1 on")
}
