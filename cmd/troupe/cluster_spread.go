package main

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// awaitKnown lets whatever runs next ask any broker. The plan is carried out already, so
// a broker that is slow to hear of it is no failure.
func (m *mover) awaitKnown(plan *movePlan) {
	ctx, cancel := context.WithTimeout(m.command.Context, greetTimeout)
	defer cancel()
	for _, witness := range plan.witnesses {
		for pause := time.Millisecond; ; pause = min(2*pause, retryPause) {
			if known, err := plan.knownTo(ctx, m.client.kafka.Broker(int(witness.ID))); known || err != nil {
				break
			}
			time.Sleep(pause)
		}
	}
}

func (plan *movePlan) knownTo(ctx context.Context, broker kmsg.Requestor) (bool, error) {
	cluster, err := (&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true}).RequestWith(ctx, broker)
	if err != nil {
		return false, err
	}
	if plan.Removes != nil && slices.ContainsFunc(cluster.Brokers, func(b kmsg.DescribeClusterResponseBroker) bool { return b.NodeID == *plan.Removes }) {
		return false, nil
	}
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
	if err != nil {
		return false, err
	}
	targets := map[topicPartition][]int32{}
	for _, move := range plan.Moves {
		targets[topicPartition{move.Topic, move.Partition}] = move.To
	}
	for _, answer := range metadata.Topics {
		topic := readTopic(answer)
		for _, partition := range topic.partitions {
			if target, moved := targets[topicPartition{topic.Name, partition.Partition}]; moved && len(lacking(partition.Replicas, target))+len(lacking(target, partition.Replicas)) > 0 {
				return false, nil
			}
		}
	}
	return true, nil
}
