package consumer

import (
	"iter"
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/catalog"
)

// consumerMemberType tells a member of this protocol from a classic one.
const consumerMemberType = 1

// Describe answers ConsumerGroupDescribe.
func (g *Group) Describe(c *catalog.Catalog) *kmsg.ConsumerGroupDescribeResponseGroup {
	described := kmsg.NewConsumerGroupDescribeResponseGroup()
	described.Group, described.Epoch, described.AssignmentEpoch, described.AssignorName = g.id, int32(g.epoch), int32(g.assignmentEpoch), g.assignor()
	_, described.State = g.Listing()
	for _, m := range g.ordered() {
		// A partition is the member's until it says that it has given it up.
		held := holding{}
		maps.Copy(held, m.assigned)
		maps.Copy(held, m.revoking)
		described.Members = append(described.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.id, InstanceID: orNull(m.instanceID), RackID: orNull(m.rackID), MemberEpoch: int32(m.epoch),
			ClientID: m.client.ID, ClientHost: m.client.Host, SubscribedTopics: m.topics, SubscribedTopicRegex: new(m.pattern),
			Assignment: describe(held.sorted(), c), TargetAssignment: describe(m.target, c), MemberType: consumerMemberType,
		})
	}
	return &described
}

func describe(partitions []catalog.PartitionID, c *catalog.Catalog) (described kmsg.Assignment) {
	for id, indexes := range byTopic(partitions) {
		if topic := c.Topic(id); topic != nil {
			described.TopicPartitions = append(described.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: id, Topic: topic.Name, Partitions: indexes})
		}
	}
	return described
}

// byTopic groups sorted partitions.
func byTopic(partitions []catalog.PartitionID) iter.Seq2[catalog.TopicID, []int32] {
	return func(yield func(catalog.TopicID, []int32) bool) {
		for rest := partitions; len(rest) > 0; {
			topic := rest[0].Topic
			var indexes []int32
			for ; len(rest) > 0 && rest[0].Topic == topic; rest = rest[1:] {
				indexes = append(indexes, rest[0].Index)
			}
			if !yield(topic, indexes) {
				return
			}
		}
	}
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
