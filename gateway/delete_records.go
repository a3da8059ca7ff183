package gateway

// DeleteRecords, versions 0 to 2.
//
// Unlike Kafka, a new leader whose high watermark may be stale answers
// LEADER_NOT_AVAILABLE, on which clients ask again, where that watermark would
// decide the outcome.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/replica"
)

func startDeleteRecords(c *connection, _ *request, message *kmsg.DeleteRecordsRequest) task {
	timeout := millis(message.TimeoutMillis)
	if timeout <= 0 {
		timeout = replicaPatience
	}
	view := c.gateway.options.Catalog.Current()
	response := message.ResponseKind().(*kmsg.DeleteRecordsResponse)
	answers := newGathering(c, response, timeout)
	for _, topic := range message.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: results})
		ref := c.topicFor(access.Delete, view, topic.Topic)
		for i, partition := range topic.Partitions {
			result := &results[i]
			result.Partition, result.LowWatermark = partition.Partition, int64(batch.NoOffset)
			id, err := ref.partition(partition.Partition)
			if err == nil && isInternal(topic.Topic) {
				err = kerr.InvalidTopicException
			}
			if result.ErrorCode = codeOf(err); err != nil {
				continue
			}

			result.ErrorCode = kerr.RequestTimedOut.Code
			answers.expect()
			c.gateway.options.Replicas.Send(&replica.DeleteRecords{
				Partition: id, Below: batch.Offset(partition.Offset), Until: answers.deadline,
				Reply: func(start batch.Offset, err error) {
					answers.record(func() {
						if result.ErrorCode = codeOf(err); err == nil {
							result.LowWatermark = int64(start)
						}
					})
				},
			})
		}
	}
	answers.start()
	return answers
}
