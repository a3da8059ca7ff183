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

// setThrottle gives the rate to all brokers, as their default, and lists every replica of the topics.
// kafka-reassign-partitions does neither, so by that a later run knows a throttle for ours.
func (m *mover) setThrottle(moves []move) error {
	if m.throttle == 0 || len(moves) == 0 {
		return nil
	}
	for _, move := range moves {
		m.throttled = slices.Compact(append(m.throttled, move.Topic))
	}
	if err := m.configure(kmsg.ConfigResourceTypeBroker, []string{""}, throttledRates, new(strconv.FormatInt(m.throttle, 10))); err != nil {
		return err
	}
	return m.configure(kmsg.ConfigResourceTypeTopic, m.throttled, throttledReplicas, new("*"))
}

// clearThrottle also ends that of a run which was interrupted. Left on, it would slow every
// replica that has to catch up.
func (m *mover) clearThrottle(topics []string) error {
	ours, err := m.throttledEarlier(topics)
	if ours = slices.Compact(slices.Sorted(slices.Values(append(ours, m.throttled...)))); err != nil || len(ours) == 0 {
		return err
	}
	if err := m.configure(kmsg.ConfigResourceTypeTopic, ours, throttledReplicas, nil); err != nil {
		return err
	}
	m.throttled = nil
	if err := m.configure(kmsg.ConfigResourceTypeBroker, []string{""}, throttledRates, nil); err != nil {
		return err
	}
	_, err = fmt.Fprintf(m.command.App.ErrWriter, "lifted the throttle on %s\n", counted(len(ours), "topic"))
	return err
}

func (m *mover) throttledEarlier(topics []string) ([]string, error) {
	defaults, err := m.withAll(kmsg.ConfigResourceTypeBroker, []string{""}, throttledRates, func(value string) bool { return value != "" })
	if err != nil || len(defaults) == 0 {
		return nil, err
	}
	return m.withAll(kmsg.ConfigResourceTypeTopic, topics, throttledReplicas, func(value string) bool { return value == "*" })
}

// withAll returns the resources in which each of the settings has such a value.
func (m *mover) withAll(kind kmsg.ConfigResourceType, resources, settings []string, wanted func(string) bool) (found []string, err error) {
	for some := range slices.Chunk(resources, movesInRequest) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range some {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: settings})
		}
		response, err := request.RequestWith(m.command.Context, m.client)
		if err != nil {
			return nil, err
		}
		for _, result := range response.Resources {
			if err := refused(result.ErrorCode, result.ErrorMessage); err != nil && result.ErrorCode != kerr.UnknownTopicOrPartition.Code {
				return nil, fmt.Errorf("cannot look for a throttle to lift: %w", err)
			}
			unlike := func(setting kmsg.DescribeConfigsResponseResourceConfig) bool {
				return setting.Value == nil || !wanted(*setting.Value)
			}
			if len(result.Configs) == len(settings) && !slices.ContainsFunc(result.Configs, unlike) {
				found = append(found, result.ResourceName)
			}
		}
	}
	return found, nil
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
