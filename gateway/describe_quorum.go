package gateway

// DescribeQuorum, versions 0 to 2.
//
// The quorum is etcd's raft, so an offset is an index of its log, the leader epoch is its
// term, a directory id is a raft id, and a member's one listener is its bus.

import (
	"context"
	"encoding/binary"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

func (c *connection) describeQuorum(ctx context.Context, message *kmsg.DescribeQuorumRequest) kmsg.Response {
	g, response := c.gateway, message.ResponseKind().(*kmsg.DescribeQuorumResponse)
	if response.ErrorCode, response.ErrorMessage = explain(c.authorize(access.Describe, access.Cluster)); response.ErrorCode != 0 {
		return response
	}
	for _, topic := range message.Topics {
		described := kmsg.DescribeQuorumResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			described.Partitions = append(described.Partitions,
				kmsg.DescribeQuorumResponseTopicPartition{Partition: partition.Partition, ErrorCode: kerr.UnknownTopicOrPartition.Code})
		}
		response.Topics = append(response.Topics, described)
	}
	if topics := response.Topics; len(topics) != 1 || topics[0].Topic != catalog.MetadataTopic ||
		len(topics[0].Partitions) != 1 || topics[0].Partitions[0].Partition != 0 {
		return response
	}

	outcome := g.command(ctx, []controller.Command{{DescribeQuorum: &controller.DescribeQuorum{}}})[0]
	if response.ErrorCode, response.ErrorMessage = explain(outcome.Err); outcome.Err != nil {
		response.Topics = nil
		return response
	}
	quorum, view := outcome.Quorum, g.options.Catalog.Current()
	log := &response.Topics[0].Partitions[0]
	log.ErrorCode, log.LeaderID, log.LeaderEpoch, log.HighWatermark = 0, int32(quorum.Leader), int32(quorum.Term), quorum.Committed
	for _, member := range quorum.Members {
		state := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
		state.ReplicaID, state.LogEndOffset = int32(member.Broker), member.Stored
		binary.BigEndian.PutUint64(state.ReplicaDirectoryID[8:], uint64(member.RaftID))
		if state.LastFetchTimestamp = member.HeardMillis; member.Stored >= quorum.Committed {
			state.LastCaughtUpTimestamp = member.HeardMillis
		}
		if !member.Voter {
			log.Observers = append(log.Observers, state)
			continue
		}
		log.CurrentVoters = append(log.CurrentVoters, state)
		if broker := view.Broker(member.Broker); broker != nil {
			response.Nodes = append(response.Nodes, busNode(broker))
		}
	}
	return response
}

func busNode(broker *catalog.Broker) kmsg.DescribeQuorumResponseNode {
	// The broker has listened there, so the address is well formed.
	host, portText, _ := net.SplitHostPort(broker.Bus)
	port, _ := strconv.ParseUint(portText, 10, 16)
	return kmsg.DescribeQuorumResponseNode{
		NodeID: int32(broker.ID), Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: "BUS", Host: host, Port: uint16(port)}},
	}
}
