package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/internal/why"
)

// surveyStatus asks every broker over the bus, which one that cannot join its cluster answers too.
func surveyStatus(ctx context.Context, bus string) (clusterStatus, error) {
	cluster, err := inspect.Survey(ctx, bus, inspect.Query{AllPartitions: true, Patience: greetTimeout})
	if err != nil {
		return clusterStatus{}, err
	}
	if cluster.Silent() {
		return clusterStatus{}, fmt.Errorf("there is no metadata quorum, since no broker answers at %s or its peers; bring them back, or see \"troupe fault list\"", bus)
	}
	status := clusterStatus{ClusterID: cluster.ID, QuorumLost: &cluster.Quorum.Lost}
	if id := cluster.Quorum.Controller; id != 0 {
		status.Controller = new(int32(id))
	}
	quorum := why.Quorum(cluster)
	status.headline = slices.Concat(quorum.Findings, quorum.Advice)
	for _, broker := range cluster.Brokers {
		told := brokerStatus{ID: int32(broker.ID), Address: broker.Address, Fenced: broker.Fenced, Reachable: broker.Silence == ""}
		if told.Reachable {
			told.DiskFull, told.idle = &broker.DiskFull, !broker.Serving
		} else if !broker.Fenced {
			status.doubts = append(status.doubts, fmt.Sprintf("%v does not answer (%s) and has not been fenced, so this view may be stale", broker.ID, broker.Silence))
		}
		status.Brokers = append(status.Brokers, told)
	}
	var topics []topicState
	for _, partition := range cluster.Partitions {
		if partition.Index == 0 {
			topics = append(topics, topicState{topicSummary: topicSummary{
				Name: partition.Topic, PartitionCount: cluster.PartitionCounts[partition.Topic],
				Internal: partition.Topic == group.Topic || partition.Topic == transaction.Topic,
			}})
		}
		state := partitionState{Partition: partition.Index, Leader: known(int32(partition.Leader)), LeaderEpoch: int32(partition.LeaderEpoch), ISR: []int32{}}
		if state.arriving = len(partition.Catalog.Adding()); partition.Catalog.Move != nil {
			status.moving++
		}
		for _, replica := range partition.Replicas {
			if state.Replicas = append(state.Replicas, int32(replica.Broker)); replica.InSync {
				state.ISR = append(state.ISR, int32(replica.Broker))
			}
		}
		topic := &topics[len(topics)-1]
		topic.partitions = append(topic.partitions, state)
	}
	status.count(topics)
	return status, nil
}
