package gateway

// ListOffsets, versions 1 to 11.
//
// Unlike Kafka, every request is a consumer's, whatever its replica id.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/replica"
)

// specialTimestamps gives the first version that may ask for each negative time.
var specialTimestamps = map[batch.Timestamp]int16{
	replica.Latest:                1,
	replica.Earliest:              1,
	replica.MaxTimestamp:          7,
	replica.EarliestLocal:         8,
	replica.LatestTiered:          9,
	replica.EarliestPendingUpload: 11,
}

var offsetNotAvailable = substitute{kerr.OffsetNotAvailable, 5, kerr.LeaderNotAvailable}

func startListOffsets(c *connection, r *request, message *kmsg.ListOffsetsRequest) task {
	type named struct {
		topic string
		index int32
	}
	mentions := map[named]int{}
	for _, topic := range message.Topics {
		for _, partition := range topic.Partitions {
			mentions[named{topic.Topic, partition.Partition}]++
		}
	}

	view := c.gateway.options.Catalog.Current()
	response := message.ResponseKind().(*kmsg.ListOffsetsResponse)
	answers := newGathering(c, response, max(millis(message.TimeoutMillis), replicaPatience))
	for _, topic := range message.Topics {
		results := make([]kmsg.ListOffsetsResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: results})
		ref := c.topicFor(access.Describe, view, topic.Topic)
		for i, partition := range topic.Partitions {
			result := &results[i]
			result.Default()
			result.Partition = partition.Partition

			timestamp := batch.Timestamp(partition.Timestamp)
			id, err := ref.partition(partition.Partition)
			switch since, special := specialTimestamps[timestamp]; {
			case ref.denied():
			case mentions[named{topic.Topic, partition.Partition}] > 1:
				err = kerr.InvalidRequest
			case timestamp < 0 && (!special || r.version < since):
				err = kerr.UnsupportedVersion
			}
			if result.ErrorCode = codeOf(err); err != nil {
				continue
			}

			result.ErrorCode = kerr.RequestTimedOut.Code
			answers.expect()
			c.gateway.options.Replicas.Send(&replica.ListOffset{
				Partition: id, CurrentLeaderEpoch: batch.LeaderEpoch(partition.CurrentLeaderEpoch),
				Isolation: replica.Isolation(message.IsolationLevel), Timestamp: timestamp,
				Reply: func(found log.Found, err error) {
					answers.record(func() { fillOffset(result, r.version, found, err) })
				},
			})
		}
	}
	answers.start()
	return answers
}

func fillOffset(result *kmsg.ListOffsetsResponseTopicPartition, version int16, found log.Found, err error) {
	if result.ErrorCode = offsetNotAvailable.apply(codeOf(err), version); err == nil {
		result.Offset, result.Timestamp, result.LeaderEpoch = int64(found.Offset), int64(found.Timestamp), int32(found.Epoch)
	}
}
