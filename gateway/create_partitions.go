package gateway

// CreatePartitions, versions 0 to 3.
//
// Unlike Kafka, the topics of the coordinators cannot grow.

import (
	"context"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

func (c *connection) createPartitions(ctx context.Context, message *kmsg.CreatePartitionsRequest) kmsg.Response {
	name := func(topic kmsg.CreatePartitionsRequestTopic) string { return topic.Topic }
	twice := repeated(message.Topics, name)
	topics := distinct(message.Topics, name)

	response := message.ResponseKind().(*kmsg.CreatePartitionsResponse)
	response.Topics = make([]kmsg.CreatePartitionsResponseTopic, len(topics))
	var commands []controller.Command
	var results []*kmsg.CreatePartitionsResponseTopic
	view, room := c.gateway.options.Catalog.Current(), controller.MaxNewPartitions
	for i, topic := range topics {
		result := &response.Topics[i]
		if result.Topic = topic.Topic; twice[topic.Topic] {
			result.ErrorCode, result.ErrorMessage = explain(errTopicRepeated)
			continue
		}
		if result.ErrorCode, result.ErrorMessage = explain(c.authorize(access.Alter, access.Topic(topic.Topic))); result.ErrorCode != 0 {
			continue
		}
		added := partitionsToPlace(view, topic)
		if added > room {
			result.ErrorCode, result.ErrorMessage = explain(errTooManyPartitions)
			continue
		}
		room -= added
		grow := &controller.GrowTopic{Nonce: rand.Uint64() | 1, Name: topic.Topic, Count: topic.Count, ValidateOnly: message.ValidateOnly}
		if topic.Assignment != nil {
			grow.Assignment = make([][]catalog.BrokerID, len(topic.Assignment))
		}
		for index, assigned := range topic.Assignment {
			grow.Assignment[index] = convert[catalog.BrokerID](assigned.Replicas)
		}
		commands, results = append(commands, controller.Command{GrowTopic: grow}), append(results, result)
	}
	for i, outcome := range c.gateway.command(ctx, commands) {
		results[i].ErrorCode, results[i].ErrorMessage = explain(outcome.Err)
	}
	return response
}

// partitionsToPlace is 0 for a count that the controller refuses out of hand. A topic
// that this broker has yet to hear of counts as empty.
func partitionsToPlace(view *catalog.Catalog, wanted kmsg.CreatePartitionsRequestTopic) int {
	added := int(wanted.Count)
	if topic := view.TopicNamed(wanted.Topic); topic != nil {
		added -= len(topic.Partitions)
	}
	if added < 0 || added > controller.MaxNewPartitions {
		return 0
	}
	return added
}
