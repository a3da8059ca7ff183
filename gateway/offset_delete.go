package gateway

// OffsetDelete, version 0.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

func startOffsetDelete(c *connection, r *request, message *kmsg.OffsetDeleteRequest) task {
	view := c.gateway.options.Catalog.Current()
	var partitions []catalog.PartitionID
	refused, refs := c.checkGroup(access.Delete, message.Group), make([]topicRef, len(message.Topics))
	for i, topic := range message.Topics {
		refs[i] = c.committable(topicByName(view, topic.Topic), refused)
		for _, partition := range topic.Partitions {
			if id, err := refs[i].partition(partition.Partition); err == nil {
				partitions = append(partitions, id)
			}
		}
	}
	response := message.ResponseKind().(*kmsg.OffsetDeleteResponse)
	asking := newConsultation(c, r, response)
	consult(asking, message.Group, partitions, refused, func(subscribed map[catalog.TopicID]bool, err error) {
		if response.ErrorCode = codeOf(err); err != nil {
			return
		}
		for i, topic := range message.Topics {
			result := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				id, err := refs[i].partition(partition.Partition)
				if subscribed[id.Topic] {
					err = kerr.GroupSubscribedToTopic
				}
				result.Partitions = append(result.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: partition.Partition, ErrorCode: codeOf(err)})
			}
			response.Topics = append(response.Topics, result)
		}
	})
	return asking.begin()
}
