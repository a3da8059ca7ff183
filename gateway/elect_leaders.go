package gateway

// ElectLeaders, versions 0 to 2.
//
// Unlike Kafka, an unclean election falls on the most complete live log, and so the reply
// waits until the replicas have said which that is.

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

const (
	preferredElection = 0
	uncleanElection   = 1
)

var errUndecided = refusal.New(kerr.RequestTimedOut, "the election is open, but not every replica that it needs has answered")

func (c *connection) electLeaders(ctx context.Context, message *kmsg.ElectLeadersRequest) kmsg.Response {
	g, response := c.gateway, message.ResponseKind().(*kmsg.ElectLeadersResponse)
	refused := c.authorize(access.Alter, access.Cluster)
	if response.ErrorCode = codeOf(refused); message.Topics != nil && len(message.Topics) == 0 {
		return response
	}
	if refused == nil && message.ElectionType != preferredElection && message.ElectionType != uncleanElection {
		refused = refusal.New(kerr.InvalidRequest, "%d is no type of election", message.ElectionType)
		response.ErrorCode = codeOf(refused)
	}
	view, kind := g.options.Catalog.Current(), controller.Elect{Unclean: message.ElectionType == uncleanElection}
	topics := message.Topics
	if topics == nil && refused == nil {
		topics = inNeedOf(&kind, view)
	}

	var commands []controller.Command
	var results []*kmsg.ElectLeadersResponseTopicPartition
	for _, topic := range topics {
		partitions := make([]kmsg.ElectLeadersResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Topic, Partitions: partitions})
		for i, index := range topic.Partitions {
			id, err := topicByName(view, topic.Topic).partition(index)
			if refused != nil {
				err = refused
			}
			partitions[i].Partition = index
			if partitions[i].ErrorCode, partitions[i].ErrorMessage = explain(err); err == nil {
				elect := &controller.Elect{Partition: id, LeaderEpoch: view.Partition(id).LeaderEpoch, Unclean: kind.Unclean}
				commands, results = append(commands, controller.Command{Elect: elect}), append(results, &partitions[i])
			}
		}
	}
	for i, outcome := range g.command(ctx, commands) {
		err := outcome.Err
		if err == nil {
			err = g.awaitElection(ctx, commands[i].Elect)
		}
		if message.Topics != nil || !errors.Is(err, kerr.ElectionNotNeeded) {
			results[i].ErrorCode, results[i].ErrorMessage = explain(err)
		}
	}
	return response
}

// inNeedOf lists every topic, with those of its partitions that need the election.
func inNeedOf(election *controller.Elect, view *catalog.Catalog) (topics []kmsg.ElectLeadersRequestTopic) {
	for _, topic := range view.Topics() {
		wanted := kmsg.ElectLeadersRequestTopic{Topic: topic.Name}
		for _, partition := range topic.Partitions {
			if election.Needed(partition) {
				wanted.Partitions = append(wanted.Partitions, partition.ID.Index)
			}
		}
		topics = append(topics, wanted)
	}
	return topics
}

func (g *Gateway) awaitElection(ctx context.Context, election *controller.Elect) error {
	view, err := g.options.Catalog.Await(ctx, func(view *catalog.Catalog) bool {
		partition := view.Partition(election.Partition)
		return partition == nil || partition.LeaderEpoch > election.LeaderEpoch && partition.Leader != catalog.NoBroker
	})
	if err != nil {
		return errUndecided
	}
	switch partition := view.Partition(election.Partition); {
	case partition == nil:
		return errUnknownTopic
	case election.Needed(partition):
		return election.Unavailable(partition)
	}
	return nil
}
