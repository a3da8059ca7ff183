package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicSummary is the part of a topic's JSON that all commands share.
type topicSummary struct {
	Name              string `json:"name"`
	ID                string `json:"id"`
	PartitionCount    int    `json:"partition_count"`
	ReplicationFactor int    `json:"replication_factor"`
	// Internal marks a topic that only coordinators write to.
	Internal bool `json:"internal,omitempty"`
}

type topicState struct {
	topicSummary
	rawID [16]byte
	// partitions is indexed by partition number.
	partitions []partitionState
}

type partitionState struct {
	Partition int32 `json:"partition"`
	// Leader is nil while the partition is offline.
	Leader      *int32  `json:"leader"`
	LeaderEpoch int32   `json:"leader_epoch"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	// arriving counts the replicas that a move brings, where that has been asked.
	arriving int
}

// topicID writes an id as Kafka's tools do.
func topicID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// known turns Kafka's -1 into JSON's null.
func known[T int32 | int64](value T) *T {
	if value < 0 {
		return nil
	}
	return &value
}

// topics returns the named topics, or all when none is named. It creates none.
func (cl *client) topics(ctx context.Context, names ...string) ([]topicState, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	var topics []topicState
	for _, answer := range response.Topics {
		topic := readTopic(answer)
		if err := topicRefused(topic.Name, answer.ErrorCode, nil); err != nil {
			return nil, err
		}
		topics = append(topics, topic)
	}
	slices.SortFunc(topics, func(a, b topicState) int { return cmp.Compare(a.Name, b.Name) })
	return topics, nil
}

func (cl *client) topic(ctx context.Context, name string) (topicState, error) {
	topics, err := cl.topics(ctx, name)
	if err != nil {
		return topicState{}, err
	}
	return only(topics)
}

func readTopic(answer kmsg.MetadataResponseTopic) topicState {
	topic := topicState{topicSummary: topicSummary{ID: topicID(answer.TopicID), PartitionCount: len(answer.Partitions), Internal: answer.IsInternal}}
	topic.rawID = answer.TopicID
	if answer.Topic != nil {
		topic.Name = *answer.Topic
	}
	for _, p := range answer.Partitions {
		topic.ReplicationFactor = max(topic.ReplicationFactor, len(p.Replicas))
		topic.partitions = append(topic.partitions, partitionState{
			Partition: p.Partition, Leader: known(p.Leader), LeaderEpoch: p.LeaderEpoch,
			Replicas: p.Replicas, ISR: append([]int32{}, p.ISR...),
		})
	}
	slices.SortFunc(topic.partitions, func(a, b partitionState) int { return cmp.Compare(a.Partition, b.Partition) })
	return topic
}

// everyPartition is the value of a --partition that was not given.
const everyPartition = -1

// choose returns the partitions that a --partition flag names.
func (t topicState) choose(partition int32) ([]topicPartition, error) {
	switch {
	case partition == everyPartition:
		return partitionsOf(t.Name, t.PartitionCount), nil
	case int(partition) >= t.PartitionCount:
		return nil, fmt.Errorf("topic %q has no partition %d; choose from 0 to %d", t.Name, partition, t.PartitionCount-1)
	}
	return []topicPartition{{t.Name, partition}}, nil
}

// online returns the partitions that have a leader.
func (t topicState) online() (online []topicPartition) {
	for _, partition := range t.partitions {
		if partition.Leader != nil {
			online = append(online, topicPartition{t.Name, partition.Partition})
		}
	}
	return online
}

func onlinePartitions(topics map[string]topicState) map[topicPartition]bool {
	online := map[topicPartition]bool{}
	for _, topic := range topics {
		for _, partition := range topic.online() {
			online[partition] = true
		}
	}
	return online
}

// topicsByName returns every topic.
func (cl *client) topicsByName(ctx context.Context) (map[string]topicState, error) {
	topics, err := cl.topics(ctx)
	named := map[string]topicState{}
	for _, topic := range topics {
		named[topic.Name] = topic
	}
	return named, err
}

// topicConfigs returns all of a topic's configs, and those set on the topic itself.
func (cl *client) topicConfigs(ctx context.Context, topic string) (all, overrides map[string]string, err error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}
	response, err := request.RequestWith(ctx, cl)
	if err != nil {
		return nil, nil, err
	}
	answer, err := only(response.Resources)
	if err != nil {
		return nil, nil, err
	}
	all, overrides = map[string]string{}, map[string]string{}
	for _, config := range answer.Configs {
		if config.Value == nil {
			continue
		}
		all[config.Name] = *config.Value
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			overrides[config.Name] = *config.Value
		}
	}
	return all, overrides, topicRefused(topic, answer.ErrorCode, answer.ErrorMessage)
}
