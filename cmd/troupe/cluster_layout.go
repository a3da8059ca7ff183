package main

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/internal/balance"
	"github.com/troupe/troupe/partitions/catalog"
)

// layout is where a cluster's replicas are, and where they are going.
type layout struct {
	serving    []balance.Broker
	fenced     []catalog.BrokerID
	topics     []string
	partitions []placement
}

type placement struct {
	partitionState
	name topicPartition
	// target is its replicas, unless it is moving.
	target []int32
	moving bool
	// adding are the replicas that its move brings.
	adding []int32
}

func (m *mover) layout() (*layout, error) {
	ctx, request := m.command.Context, kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	cluster, err := request.RequestWith(ctx, m.client)
	if err != nil {
		return nil, err
	}
	if err := refused(cluster.ErrorCode, cluster.ErrorMessage); err != nil {
		return nil, err
	}
	now := new(layout)
	for _, broker := range cluster.Brokers {
		switch id := catalog.BrokerID(broker.NodeID); {
		case broker.IsFenced:
			now.fenced = append(now.fenced, id)
		case broker.Rack == nil:
			now.serving = append(now.serving, balance.Broker{ID: id})
		default:
			now.serving = append(now.serving, balance.Broker{ID: id, Rack: *broker.Rack})
		}
	}
	// The moves are read first, so that one which ends meanwhile is still seen by its target.
	moves, err := m.client.moves(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := m.client.topics(ctx)
	for _, topic := range topics {
		now.topics = append(now.topics, topic.Name)
		for _, state := range topic.partitions {
			p := placement{partitionState: state, name: topicPartition{topic.Name, state.Partition}, target: state.Replicas}
			if move, moving := moves[p.name]; moving {
				p.target, p.moving, p.adding = lacking(move.Replicas, move.RemovingReplicas), true, move.AddingReplicas
			}
			now.partitions = append(now.partitions, p)
		}
	}
	return now, err
}

func (cl *client) moves(ctx context.Context) (map[topicPartition]kmsg.ListPartitionReassignmentsResponseTopicPartition, error) {
	response, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	moves := map[topicPartition]kmsg.ListPartitionReassignmentsResponseTopicPartition{}
	for _, topic := range response.Topics {
		for _, move := range topic.Partitions {
			moves[topicPartition{topic.Topic, move.Partition}] = move
		}
	}
	return moves, refused(response.ErrorCode, response.ErrorMessage)
}

func (l *layout) targets() (targets []balance.Partition) {
	for _, p := range l.partitions {
		targets = append(targets, balance.Partition{Topic: p.name.Topic, Index: p.Partition, Replicas: asIDs[catalog.BrokerID](p.target)})
	}
	return targets
}

func (l *layout) moving() []placement {
	return slices.DeleteFunc(slices.Clone(l.partitions), func(p placement) bool { return !p.moving })
}

// logSizes has the bytes of each replica whose broker would tell.
type logSizes map[topicPartition]map[int32]int64

// sizes serves only to show how much there is to copy, so a broker that does not answer is passed over.
func (m *mover) sizes(now *layout) logSizes {
	ctx, cancel := context.WithTimeout(m.command.Context, greetTimeout)
	defer cancel()
	sizes := logSizes{}
	for _, broker := range now.serving {
		response, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, m.client.kafka.Broker(int(broker.ID)))
		if err != nil {
			continue
		}
		for _, dir := range response.Dirs {
			for _, topic := range dir.Topics {
				for _, log := range topic.Partitions {
					name := topicPartition{topic.Topic, log.Partition}
					if sizes[name] == nil {
						sizes[name] = map[int32]int64{}
					}
					sizes[name][int32(broker.ID)] = log.Size
				}
			}
		}
	}
	return sizes
}

// toCopy is how much some replicas lack of the largest.
func (s logSizes) toCopy(name topicPartition, replicas []int32) (bytes int64) {
	var largest int64
	for _, size := range s[name] {
		largest = max(largest, size)
	}
	for _, id := range replicas {
		bytes += largest - s[name][id]
	}
	return bytes
}

func lacking(ids, unwanted []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}

func asIDs[To, From ~int32](ids []From) []To {
	converted := make([]To, len(ids))
	for i, id := range ids {
		converted[i] = To(id)
	}
	return converted
}
