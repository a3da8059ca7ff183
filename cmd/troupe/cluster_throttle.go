package main

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	throttledRates    = []string{"leader.replication.throttled.rate", "follower.replication.throttled.rate"}
	throttledReplicas = []string{"leader.replication.throttled.replicas", "follower.replication.throttled.replicas"}
)

// setThrottle gives the rate to all brokers, as their default. kafka-reassign-partitions gives each
// broker its own, so by that default a later run knows a throttle for ours.
func (m *mover) setThrottle(moves []move) error {
	if m.throttle == 0 || len(moves) == 0 {
		return nil
	}
	var topics []string
	for _, move := range moves {
		topics = append(topics, move.Topic)
	}
	if err := m.configure(kmsg.ConfigResourceTypeBroker, []string{""}, throttledRates, new(strconv.FormatInt(m.throttle, 10))); err != nil {
		return err
	}
	return m.configure(kmsg.ConfigResourceTypeTopic, slices.Compact(topics), throttledReplicas, new("*"))
}

// clearThrottle also ends that of a run which was interrupted. Left on, it would slow every
// replica that has to catch up.
func (m *mover) clearThrottle(topics []string) error {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ConfigNames: throttledRates}}
	response, err := request.RequestWith(m.command.Context, m.client)
	if err != nil {
		return err
	}
	defaults, err := only(response.Resources)
	if err != nil {
		return err
	}
	if err := refused(defaults.ErrorCode, defaults.ErrorMessage); err != nil || len(defaults.Configs) == 0 {
		return err
	}
	if err := m.configure(kmsg.ConfigResourceTypeTopic, topics, throttledReplicas, nil); err != nil {
		return err
	}
	return m.configure(kmsg.ConfigResourceTypeBroker, []string{""}, throttledRates, nil)
}

// configure deletes the settings if value is nil.
func (m *mover) configure(kind kmsg.ConfigResourceType, resources, settings []string, value *string) error {
	var changes []kmsg.IncrementalAlterConfigsRequestResourceConfig
	for _, name := range settings {
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: value}
		if value == nil {
			change.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		changes = append(changes, change)
	}
	for some := range slices.Chunk(resources, movesInRequest) {
		request := kmsg.NewPtrIncrementalAlterConfigsRequest()
		for _, name := range some {
			request.Resources = append(request.Resources, kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name, Configs: changes})
		}
		response, err := request.RequestWith(m.command.Context, m.client)
		if err != nil {
			return err
		}
		for _, result := range response.Resources {
			if err := refused(result.ErrorCode, result.ErrorMessage); err != nil && result.ErrorCode != kerr.UnknownTopicOrPartition.Code {
				return fmt.Errorf("cannot change the throttle: %w", err)
			}
		}
	}
	return nil
}
