package gateway

// OffsetForLeaderEpoch, versions 2 to 4, by which a consumer learns whether what
// it has read survived an election (KIP-320).

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/replica"
)

func startOffsetForLeaderEpoch(c *connection, _ *request, message *kmsg.OffsetForLeaderEpochRequest) task {
	view := c.gateway.options.Catalog.Current()
	response := message.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	answers := newGathering(c, response, replicaPatience)
	for _, topic := range message.Topics {
		results := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic, Partitions: results})
		ref := topicByName(view, topic.Topic)
		if !c.may(access.ClusterAction, access.Cluster) {
			ref = c.authorizeTopic(access.Describe, ref)
		}
		for i, partition := range topic.Partitions {
			result := &results[i]
			result.Partition, result.LeaderEpoch, result.EndOffset = partition.Partition, int32(batch.NoLeaderEpoch), int64(batch.NoOffset)
			id, err := ref.partition(partition.Partition)
			if result.ErrorCode = codeOf(err); err != nil {
				continue
			}

			result.ErrorCode = kerr.RequestTimedOut.Code
			answers.expect()
			c.gateway.options.Replicas.Send(&replica.EndOfEpoch{
				Partition:          id,
				CurrentLeaderEpoch: batch.LeaderEpoch(partition.CurrentLeaderEpoch),
				Epoch:              batch.LeaderEpoch(partition.LeaderEpoch),
				Reply: func(end replica.EpochEnd, err error) {
					answers.record(func() { fillEpochEnd(result, end, err) })
				},
			})
		}
	}
	answers.start()
	return answers
}

func fillEpochEnd(result *kmsg.OffsetForLeaderEpochResponseTopicPartition, end replica.EpochEnd, err error) {
	if result.ErrorCode = codeOf(err); err == nil {
		result.LeaderEpoch, result.EndOffset = int32(end.Epoch), int64(end.End)
	}
}
