package gateway

// DescribeProducers, version 0. As in Kafka, a follower answers too, from its own log.
//
// Unlike Kafka, a partition that is named twice is answered once.

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/replica"
)

func startDescribeProducers(c *connection, _ *request, message *kmsg.DescribeProducersRequest) task {
	response := message.ResponseKind().(*kmsg.DescribeProducersResponse)
	wanted := map[string][]int32{}
	for _, topic := range message.Topics {
		if _, seen := wanted[topic.Topic]; !seen {
			response.Topics = append(response.Topics, kmsg.DescribeProducersResponseTopic{Topic: topic.Topic})
		}
		wanted[topic.Topic] = append(wanted[topic.Topic], topic.Partitions...)
	}

	view := c.gateway.options.Catalog.Current()
	answers := newGathering(c, response, replicaPatience)
	for i := range response.Topics {
		topic := &response.Topics[i]
		illegal, ref := catalog.ValidateTopicName(topic.Topic), c.topicFor(access.Read, view, topic.Topic)
		indexes := slices.Compact(slices.Sorted(slices.Values(wanted[topic.Topic])))
		topic.Partitions = make([]kmsg.DescribeProducersResponseTopicPartition, len(indexes))
		for j, index := range indexes {
			result := &topic.Partitions[j]
			id, err := ref.partition(index)
			err = cmp.Or(illegal, err)
			if result.Partition, result.ErrorCode = index, codeOf(err); err != nil {
				continue
			}
			result.ErrorCode = kerr.RequestTimedOut.Code
			answers.expect()
			c.gateway.options.Replicas.Send(&replica.DescribeProducers{Partition: id, Reply: func(producers []log.ProducerState, err error) {
				answers.record(func() { result.ErrorCode, result.ActiveProducers = codeOf(err), activeProducers(producers) })
			}})
		}
	}
	answers.start()
	return answers
}

func activeProducers(producers []log.ProducerState) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) {
	for _, p := range producers {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: int64(p.ID), ProducerEpoch: int32(p.Epoch), LastSequence: int32(p.LastSequence), LastTimestamp: int64(p.LastTimestamp),
			CoordinatorEpoch: int32(p.CoordinatorEpoch), CurrentTxnStartOffset: int64(p.TransactionStart),
		})
	}
	return active
}
