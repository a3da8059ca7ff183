package gateway

// AlterPartitionReassignments, versions 0 and 1, and ListPartitionReassignments, version 0.
//
// Unlike Kafka, a cancellation restores the order of the replicas too. It is never refused
// or unclean: new replicas stay until enough of the old ones are in sync.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

func (c *connection) alterReassignments(ctx context.Context, message *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	if response.ErrorCode, response.ErrorMessage = explain(c.authorize(access.Alter, access.Cluster)); response.ErrorCode == 0 {
		response.AllowReplicationFactorChange = message.AllowReplicationFactorChange
	}
	var commands []controller.Command
	var results []*kmsg.AlterPartitionAssignmentsResponseTopicPartition
	for _, topic := range message.Topics {
		partitions := make([]kmsg.AlterPartitionAssignmentsResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic, Partitions: partitions})
		for i, wanted := range topic.Partitions {
			if partitions[i].Partition = wanted.Partition; response.ErrorCode != 0 {
				partitions[i].ErrorCode, partitions[i].ErrorMessage = response.ErrorCode, response.ErrorMessage
				continue
			}
			reassign := &controller.Reassign{
				Topic: topic.Topic, Index: wanted.Partition, Target: convert[catalog.BrokerID](wanted.Replicas),
				Cancel: wanted.Replicas == nil, KeepFactor: !message.AllowReplicationFactorChange,
			}
			commands, results = append(commands, controller.Command{Reassign: reassign}), append(results, &partitions[i])
		}
	}
	for i, outcome := range c.gateway.command(ctx, commands) {
		results[i].ErrorCode, results[i].ErrorMessage = explain(outcome.Err)
	}
	return response
}

func (c *connection) listReassignments(message *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	asked := map[string][]int32{}
	for _, topic := range message.Topics {
		asked[topic.Topic] = append(asked[topic.Topic], topic.Partitions...)
	}
	response := message.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	if response.ErrorCode, response.ErrorMessage = explain(c.authorize(access.Describe, access.Cluster)); response.ErrorCode != 0 {
		return response
	}
	for _, topic := range c.gateway.options.Catalog.Current().Topics() {
		moving, indexes := kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic.Name}, asked[topic.Name]
		slices.Sort(indexes)
		for _, partition := range topic.Partitions {
			if _, named := slices.BinarySearch(indexes, partition.ID.Index); partition.Move != nil && (named || message.Topics == nil) {
				moving.Partitions = append(moving.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: partition.ID.Index, Replicas: convert[int32](partition.Replicas),
					AddingReplicas: convert[int32](partition.Adding()), RemovingReplicas: convert[int32](partition.Removing()),
				})
			}
		}
		if len(moving.Partitions) > 0 {
			response.Topics = append(response.Topics, moving)
		}
	}
	return response
}
