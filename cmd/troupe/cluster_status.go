package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/certificates"
)

func clusterStatusCommand() *cli.Command {
	var o busOptions
	return clientCommand(&cli.Command{
		Name: "status", Usage: "show the quorum, the brokers, and the partitions that are short of replicas",
		Description: "Asks every broker over the bus. With --bootstrap-server and no --bus it asks as a Kafka client,\n" +
			"which cannot see disks or the quorum.",
		Flags: o.flagsButTLS(),
	}, func(c *cli.Context, cl *client) error { return showClusterStatus(c, cl, o) })
}

type clusterStatus struct {
	ClusterID      string         `json:"cluster_id"`
	Controller     *int32         `json:"controller"`
	Brokers        []brokerStatus `json:"brokers"`
	TopicCount     int            `json:"topic_count"`
	PartitionCount int            `json:"partition_count"`
	// A partition is in at most one of these.
	UnderReplicated []troubledPartition `json:"under_replicated"`
	Offline         []troubledPartition `json:"offline"`
	// QuorumLost and a broker's DiskFull are left out where they are not known.
	QuorumLost *bool `json:"quorum_lost,omitempty"`
	// internal names the brokers' own topics, which the counts include.
	internal []string
	moving   int
	// headline says what is wrong with the quorum, and doubts why the status may be out of date.
	headline, doubts []string
}

type brokerStatus struct {
	ID           int32  `json:"id"`
	Address      string `json:"address"`
	Fenced       bool   `json:"fenced"`
	Reachable    bool   `json:"reachable"`
	LeaderCount  int    `json:"leader_count"`
	ReplicaCount int    `json:"replica_count"`
	DiskFull     *bool  `json:"disk_full,omitempty"`
	// idle means that it runs, and does not serve clients.
	idle bool
}

type troubledPartition struct {
	Topic string `json:"topic"`
	partitionState
}

// showClusterStatus never turns to a default address once it has been given another,
// since that may be another cluster's.
func showClusterStatus(c *cli.Context, cl *client, o busOptions) error {
	o.tls = certificates.Files{Certificate: c.String("tls-cert"), Key: c.String("tls-key"), Authorities: c.String("tls-ca")}
	ctx, err := o.withCredentials(c)
	if err != nil {
		return err
	}
	var status clusterStatus
	switch busGiven, kafkaGiven := c.IsSet("bus"), c.IsSet("bootstrap-server"); {
	case kafkaGiven && !busGiven:
		status, err = askStatus(c.Context, cl)
	case busGiven && !kafkaGiven:
		status, err = surveyStatus(ctx, o.address)
		err = surveyFailure(err)
	default:
		var unreachable error
		if status, unreachable = surveyStatus(ctx, o.address); unreachable != nil {
			if status, err = askStatus(c.Context, cl); err != nil && errors.As(unreachable, new(bus.Denial)) {
				err = surveyFailure(unreachable) // The cluster is there, which Kafka's error would hide.
			}
			status.doubts = append(status.doubts, surveyFailure(unreachable).Error())
		}
	}
	if err != nil {
		return err
	}
	if cl.json {
		warn(c, status.headline...)
	}
	defer warn(c, status.doubts...) // A lost quorum is named first.
	return cl.print(status)
}

// askStatus is the view of one broker, as a Kafka client gets it.
func askStatus(ctx context.Context, cl *client) (status clusterStatus, err error) {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	cluster, err := request.RequestWith(ctx, cl)
	if err != nil {
		return status, err
	}
	if err := refused(cluster.ErrorCode, cluster.ErrorMessage); err != nil {
		return status, err
	}
	topics, err := cl.topics(ctx)
	if err != nil {
		return status, err
	}
	status = clusterStatus{ClusterID: cluster.ClusterID, Controller: known(cluster.ControllerID), Brokers: []brokerStatus{}}
	for _, broker := range cluster.Brokers {
		status.Brokers = append(status.Brokers, brokerStatus{
			ID: broker.NodeID, Address: net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))), Fenced: broker.IsFenced,
		})
	}
	status.noteMoves(ctx, cl, topics)
	status.count(topics)
	status.probe(ctx, cl)
	return status, rootCause(ctx.Err())
}

// noteMoves asks only if a partition seems short. For a user who may not ask, it stays so.
func (s *clusterStatus) noteMoves(ctx context.Context, cl *client, topics []topicState) {
	short := func(p partitionState) bool { return len(p.ISR) < len(p.Replicas) }
	if !slices.ContainsFunc(topics, func(topic topicState) bool { return slices.ContainsFunc(topic.partitions, short) }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	moves, _ := cl.moves(ctx)
	s.moving = len(moves)
	for _, topic := range topics {
		for i, partition := range topic.partitions {
			topic.partitions[i].arriving = len(moves[topicPartition{topic.Name, partition.Partition}].AddingReplicas)
		}
	}
}

// probe greets every broker. Fencing takes a metadata quorum, so a broker that
// has lost its own goes on describing the cluster as it last was.
func (s *clusterStatus) probe(ctx context.Context, cl *client) {
	addresses, reachable := make([]string, len(s.Brokers)), map[string]bool{}
	for i, broker := range s.Brokers {
		addresses[i] = broker.Address
	}
	greetings := cl.greet(ctx, addresses)
	for range addresses {
		answer := <-greetings
		reachable[answer.address] = answer.err == nil
	}
	answering := 0
	for i, broker := range s.Brokers {
		if s.Brokers[i].Reachable = reachable[broker.Address]; reachable[broker.Address] {
			answering++
		} else if !broker.Fenced {
			s.doubts = append(s.doubts, fmt.Sprintf("broker %d does not answer at %s and has not been fenced, so this view may be stale", broker.ID, broker.Address))
		}
	}
	if 2*answering <= len(s.Brokers) {
		// A broker that knows of no controller names itself, so that clients have somewhere to ask.
		s.Controller = nil
		s.headline = []string{"The metadata quorum may be lost: half or more of the brokers do not answer. " +
			"Without it no broker is fenced, no leader is elected and no topic is changed. With --bus this command can tell for sure."}
	}
}

// count sums up the topics, for the cluster and for each of its brokers.
func (s *clusterStatus) count(topics []topicState) {
	s.TopicCount, s.UnderReplicated, s.Offline = len(topics), []troubledPartition{}, []troubledPartition{}
	leaders, replicas := map[int32]int{}, map[int32]int{}
	for _, topic := range topics {
		s.PartitionCount += topic.PartitionCount
		if topic.Internal {
			s.internal = append(s.internal, topic.Name)
		}
		for _, partition := range topic.partitions {
			for _, broker := range partition.Replicas {
				replicas[broker]++
			}
			if partition.Leader == nil {
				s.Offline = append(s.Offline, troubledPartition{topic.Name, partition})
				continue
			}
			leaders[*partition.Leader]++
			if len(partition.ISR) < len(partition.Replicas)-partition.arriving {
				s.UnderReplicated = append(s.UnderReplicated, troubledPartition{topic.Name, partition})
			}
		}
	}
	for i, broker := range s.Brokers {
		s.Brokers[i].LeaderCount, s.Brokers[i].ReplicaCount = leaders[broker.ID], replicas[broker.ID]
	}
	slices.SortFunc(s.Brokers, func(a, b brokerStatus) int { return cmp.Compare(a.ID, b.ID) })
}

func (s clusterStatus) describe(p *page) {
	for _, sentence := range s.headline {
		p.row(sentence)
	}
	if len(s.headline) > 0 {
		p.gap()
	}
	p.row("Cluster", textOrDash(s.ClusterID))
	p.row("Controller", orDash(s.Controller))
	if len(s.internal) > 0 {
		p.row("Topics", fmt.Sprintf("%d (%d internal)", s.TopicCount, len(s.internal)))
	} else {
		p.row("Topics", s.TopicCount)
	}
	p.row("Partitions", s.PartitionCount)
	p.row("Under-replicated", len(s.UnderReplicated))
	if p.row("Offline", len(s.Offline)); s.moving > 0 {
		p.row("Being moved", s.moving)
	}
	p.gap()
	p.row("BROKER", "ADDRESS", "STATE", "LEADERS", "REPLICAS")
	for _, broker := range s.Brokers {
		state := "serving"
		if broker.Fenced {
			state = "fenced"
		} else if !broker.Reachable {
			state = "unreachable"
		} else if broker.idle {
			state = "not serving"
		}
		if broker.DiskFull != nil && *broker.DiskFull {
			state += ", disk full"
		}
		p.row(broker.ID, textOrDash(broker.Address), state, broker.LeaderCount, broker.ReplicaCount)
	}
	// One stopped broker leaves all 50 partitions of an internal topic short, which would bury the rest.
	shown, folded := slices.Clone(s.Offline), map[string]int{}
	for _, partition := range s.UnderReplicated {
		if slices.Contains(s.internal, partition.Topic) {
			folded[partition.Topic]++
		} else {
			shown = append(shown, partition)
		}
	}
	for i, partition := range shown {
		if i == 0 {
			p.gap()
			p.row("TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR")
		}
		p.row(partition.Topic, partition.Partition, partition.leaderCell(), idList(partition.Replicas), idList(partition.ISR))
	}
	for _, topic := range slices.Sorted(maps.Keys(folded)) {
		p.gap()
		p.line("%s has %s; \"troupe topic describe\" shows which.", topic, counted(folded[topic], "under-replicated partition"))
	}
}
