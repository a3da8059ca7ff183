package controller

import (
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

func (r *round) growTopic(command *GrowTopic) error {
	topic := r.draft.TopicNamed(command.Name)
	if topic == nil {
		return refusal.New(kerr.UnknownTopicOrPartition, "topic %q does not exist", command.Name)
	}
	had, factor := len(topic.Partitions), topic.Partitions[0].Factor()
	added, assignment := int(command.Count)-had, command.Assignment
	var err error
	switch {
	case topic.Growth == command.Nonce:
		return nil
	case added <= 0:
		return refusal.New(kerr.InvalidPartitions, "%s has %s already, so %d would be no increase", topic.Name, count(had, "partition"), command.Count)
	case isCoordinators(topic.Name):
		return refusal.New(kerr.InvalidRequest, "%s cannot grow, since its number of partitions decides where each id's state is kept", topic.Name)
	case assignment == nil:
		assignment, err = r.assign(&CreateTopic{Partitions: int32(added), ReplicationFactor: int16(factor)})
	case len(assignment) != added:
		return refusal.New(kerr.InvalidReplicaAssignment, "%s would be added, but the assignment is for %d", count(added, "partition"), len(assignment))
	default:
		err = r.checkAssignment(assignment, had, factor)
	}
	if err == nil {
		err = r.checkRoom(topic.Name, added)
	}
	if err != nil || command.ValidateOnly {
		return err
	}
	r.decide(slog.LevelInfo, "topic-altered", map[string]string{"topic": topic.Name}, askedByClient,
		"%s grows from %s to %d", topic.Name, count(had, "partition"), command.Count)
	grown := *topic
	grown.Growth = command.Nonce
	r.draft.PutTopic(grown)
	r.addPartitions(topic.ID, assignment)
	return nil
}

func (r *round) addPartitions(id catalog.TopicID, assignment [][]catalog.BrokerID) {
	first := len(r.draft.Topic(id).Partitions)
	for i, replicas := range assignment {
		isr := keep(replicas, r.draft.Active)
		partition := catalog.Partition{
			ID: catalog.PartitionID{Topic: id, Index: int32(first + i)}, Created: r.draft.Version, Replicas: replicas, Leader: isr[0], ISR: isr,
		}
		partition.Quorum = r.draft.WantedQuorum(&partition)
		// A broker that is away will come back without the folder, which is then no news.
		partition.WantedQuorum, partition.Distrusted = partition.Quorum, without(replicas, isr...)
		r.draft.PutPartition(partition)
		r.addLoad(replicas)
	}
}

func isCoordinators(topic string) bool {
	return topic == "__consumer_offsets" || topic == "__transaction_state"
}
