package gateway

// CreateTopics, versions 2 to 7. What concerns the request as a whole is checked
// here, and each topic by the controller.

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

var (
	errNameReserved      = refusal.New(kerr.InvalidRequest, "the name %s is reserved", catalog.MetadataTopic)
	errTopicRepeated     = refusal.New(kerr.InvalidRequest, "the request names this topic more than once")
	errTooManyPartitions = refusal.New(kerr.PolicyViolation, "one request may create at most %d partitions", controller.MaxNewPartitions)
)

func (c *connection) createTopics(ctx context.Context, message *kmsg.CreateTopicsRequest) kmsg.Response {
	name := func(topic kmsg.CreateTopicsRequestTopic) string { return topic.Topic }
	twice := repeated(message.Topics, name)
	topics := distinct(message.Topics, name)
	tooMany := c.gateway.countPartitions(topics) > controller.MaxNewPartitions

	response := message.ResponseKind().(*kmsg.CreateTopicsResponse)
	response.Topics = make([]kmsg.CreateTopicsResponseTopic, len(topics))
	var commands []controller.Command
	var results []*kmsg.CreateTopicsResponseTopic
	var flaws []error
	for i, topic := range topics {
		result := &response.Topics[i]
		result.Default()
		result.Topic, result.Configs = topic.Topic, []kmsg.CreateTopicsResponseTopicConfig{}
		switch {
		case tooMany:
			result.ErrorCode, result.ErrorMessage = explain(errTooManyPartitions)
		case twice[topic.Topic]:
			result.ErrorCode, result.ErrorMessage = explain(errTopicRepeated)
		case topic.Topic == catalog.MetadataTopic:
			result.ErrorCode, result.ErrorMessage = explain(errNameReserved)
		default:
			if result.ErrorCode, result.ErrorMessage = explain(c.authorizeCreation(topic.Topic)); result.ErrorCode != 0 {
				continue
			}
			create, flaw := newCreateTopic(topic)
			create.ValidateOnly = message.ValidateOnly || flaw != nil
			commands, results, flaws = append(commands, controller.Command{CreateTopic: create}), append(results, result), append(flaws, flaw)
		}
	}
	for i, outcome := range c.gateway.command(ctx, commands) {
		if flaws[i] != nil && !comesBefore(outcome.Err, flaws[i]) {
			outcome.Err = flaws[i]
		}
		c.fillCreated(results[i], commands[i].CreateTopic, outcome)
	}
	return response
}

// creationFaults are in the order in which Kafka looks for them.
var creationFaults = []error{
	kerr.InvalidTopicException, kerr.TopicAlreadyExists, kerr.InvalidConfig, kerr.InvalidRequest, kerr.InvalidReplicaAssignment,
}

func comesBefore(err, other error) bool {
	for _, fault := range creationFaults {
		if errors.Is(other, fault) {
			break
		}
		if errors.Is(err, fault) {
			return true
		}
	}
	return false
}

func (g *Gateway) countPartitions(topics []kmsg.CreateTopicsRequestTopic) (total int64) {
	for _, topic := range topics {
		switch {
		case len(topic.ReplicaAssignment) > 0:
			total += int64(len(topic.ReplicaAssignment))
		case topic.NumPartitions == -1:
			total += int64(g.options.Settings.NumPartitions)
		default:
			total += int64(max(topic.NumPartitions, 0))
		}
	}
	return total
}

// newCreateTopic leaves out what a command cannot express, and returns that as a flaw. The
// controller is still asked, since it may find a fault that Kafka would name first.
func newCreateTopic(topic kmsg.CreateTopicsRequestTopic) (create *controller.CreateTopic, flaw error) {
	create = &controller.CreateTopic{
		Seed: catalog.NewTopicID(), Name: topic.Topic, Partitions: topic.NumPartitions, ReplicationFactor: topic.ReplicationFactor,
		Configs: map[string]string{},
	}
	// Whatever the flaw, the controller must not place partitions that countPartitions passed over.
	if len(topic.ReplicaAssignment) > 0 {
		create.Assignment = make([][]catalog.BrokerID, len(topic.ReplicaAssignment))
	}
	for _, setting := range topic.Configs {
		if setting.Value == nil {
			return create, refusal.New(kerr.InvalidConfig, "the value of %s is null; leave the setting out to get its default", quote(setting.Name))
		}
		create.Configs[setting.Name] = *setting.Value
	}
	for _, assigned := range topic.ReplicaAssignment {
		index := int(assigned.Partition)
		if index < 0 || index >= len(create.Assignment) || create.Assignment[index] != nil {
			return create, refusal.New(kerr.InvalidReplicaAssignment,
				"the assignment must name each partition from 0 to %d once, but partition %d breaks that", len(create.Assignment)-1, index)
		}
		create.Assignment[index] = convert[catalog.BrokerID](assigned.Replicas)
	}
	return create, nil
}

func (c *connection) fillCreated(result *kmsg.CreateTopicsResponseTopic, create *controller.CreateTopic, outcome controller.Outcome) {
	if result.ErrorCode, result.ErrorMessage = explain(outcome.Err); outcome.Err != nil {
		return
	}
	if result.TopicID = outcome.Topic; !c.may(access.DescribeConfigs, access.Topic(create.Name)) {
		result.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return
	}
	result.NumPartitions, result.ReplicationFactor = outcome.Partitions, outcome.ReplicationFactor
	for _, entry := range c.gateway.topicConfigs(c.gateway.options.Catalog.Current(), create.Configs) {
		result.Configs = append(result.Configs,
			kmsg.CreateTopicsResponseTopicConfig{Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, Source: int8(entry.Source)})
	}
}
