package gateway

// DescribeTopicPartitions, version 0: Metadata by the page, with eligible leaders (KIP-966).
//
// Unlike Kafka, no last known leader is kept, since the most complete log is elected instead.

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

// maxPagePartitions is Kafka's max.request.partition.size.limit.
const maxPagePartitions = 2000

func startDescribeTopicPartitions(c *connection, r *request, message *kmsg.DescribeTopicPartitionsRequest) task {
	cost := min(catalogCost(c.gateway.options.Catalog.Current()), 2*maxPagePartitions*entryCost) + len(message.Topics)*entryCost
	return c.describe(r, cost, func() kmsg.Response { return c.describeTopicPartitions(message) })
}

func (c *connection) describeTopicPartitions(message *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	view := c.gateway.options.Catalog.Current()
	response := message.ResponseKind().(*kmsg.DescribeTopicPartitionsResponse)
	add := func(name string, err error) *kmsg.DescribeTopicPartitionsResponseTopic {
		described := kmsg.NewDescribeTopicPartitionsResponseTopic()
		described.Topic, described.ErrorCode = &name, codeOf(err)
		response.Topics = append(response.Topics, described)
		return &response.Topics[len(response.Topics)-1]
	}
	var names []string
	for _, topic := range message.Topics {
		names = append(names, topic.Topic)
	}
	cursor := cmp.Or(message.Cursor, new(kmsg.DescribeTopicPartitionsRequestCursor))
	if cursor.Partition < 0 || message.Cursor != nil && len(names) > 0 && !slices.Contains(names, cursor.Topic) {
		for _, name := range names {
			add(name, kerr.InvalidRequest)
		}
		return response
	}
	if len(names) == 0 {
		for topic := range view.UnorderedTopics() {
			if c.may(access.Describe, access.Topic(topic.Name)) {
				names = append(names, topic.Name)
			}
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name < cursor.Topic })
	slices.Sort(names)

	// Those that are refused take no room, and no cursor points at one.
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		err := c.authorize(access.Describe, access.Topic(name))
		if err != nil {
			add(name, err)
		}
		return err != nil
	})

	room := min(max(int(message.ResponsePartitionLimit), 1), maxPagePartitions)
	for _, name := range names {
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		ref := topicByName(view, name)
		described := add(name, cmp.Or(catalog.ValidateTopicName(name), ref.err))
		if described.IsInternal, described.AuthorizedOperations = isInternal(name), c.operationsOn(access.Topic(name)); ref.err != nil {
			continue
		}
		described.TopicID = ref.topic.ID
		partitions := ref.topic.Partitions
		if name == cursor.Topic {
			partitions = partitions[min(int(cursor.Partition), len(partitions)):]
		}
		for _, partition := range partitions {
			if room == 0 {
				response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: partition.ID.Index}
				return response
			}
			described.Partitions, room = append(described.Partitions, c.describePartition(view, partition)), room-1
		}
	}
	return response
}

func (c *connection) describePartition(view *catalog.Catalog, partition *catalog.Partition) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	described := kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition: partition.ID.Index, LeaderID: int32(catalog.NoBroker), LeaderEpoch: int32(partition.LeaderEpoch),
		Replicas: convert[int32](partition.Replicas), ISR: convert[int32](partition.ISR),
		EligibleLeaderReplicas: convert[int32](partition.Eligible), LastKnownELR: []int32{},
	}
	if reachable(view, c.listenerName(), partition.Leader) {
		described.LeaderID = int32(partition.Leader)
	}
	for _, id := range partition.Replicas {
		if !reachable(view, c.listenerName(), id) {
			described.OfflineReplicas = append(described.OfflineReplicas, int32(id))
		}
	}
	return described
}
