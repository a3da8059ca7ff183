package controller

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"log/slog"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

const askedByClient = "a client asked for it"

func (r *round) createTopic(command *CreateTopic) Outcome {
	if made := r.draft.TopicNamed(command.Name); made != nil && made.ID == topicID(command.Seed, made.Created) {
		return Outcome{Topic: made.ID, Partitions: int32(len(made.Partitions)), ReplicationFactor: int16(len(made.Partitions[0].Replicas))}
	}
	if err := r.checkNewName(command.Name); err != nil {
		return Outcome{Err: err}
	}
	if err := config.ValidateTopic(command.Configs); err != nil {
		return Outcome{Err: err}
	}
	assignment, err := r.assign(command)
	if err == nil {
		err = r.checkRoom(command.Name, len(assignment))
	}
	if err != nil {
		return Outcome{Err: err}
	}
	id := topicID(command.Seed, r.draft.Version)
	outcome := Outcome{Topic: id, Partitions: int32(len(assignment)), ReplicationFactor: int16(len(assignment[0]))}
	if command.ValidateOnly {
		return outcome
	}

	r.decide(slog.LevelInfo, "topic-created", map[string]string{"topic": command.Name}, askedByClient,
		"%s with %s of %s", command.Name, count(len(assignment), "partition"), count(len(assignment[0]), "replica"))
	r.configure(catalog.Topic{ID: id, Name: command.Name, Created: r.draft.Version}, command.Configs)
	r.addPartitions(id, assignment)
	r.warnOfQuorumOfOne(id)
	if r.lookalikes != nil {
		r.lookalikes[unified(command.Name)] = true
	}
	return outcome
}

// topicID mixes in the version, since a repeat of the command may come after its
// topic was deleted. Under the old id it would inherit logs and start their
// epochs anew.
func topicID(seed catalog.TopicID, created catalog.Version) catalog.TopicID {
	tail := seed[len(seed)-8:]
	binary.BigEndian.PutUint64(tail, binary.BigEndian.Uint64(tail)+uint64(created))
	return seed
}

func (r *round) checkNewName(name string) error {
	if err := catalog.ValidateTopicName(name); err != nil {
		return err
	}
	if r.draft.TopicNamed(name) != nil {
		return refusal.New(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name) // Tools print this as it is.
	}
	if !strings.ContainsAny(name, "._") {
		return nil
	}
	if r.lookalikes == nil {
		r.lookalikes = map[string]bool{}
		for topic := range r.draft.UnorderedTopics() {
			r.lookalikes[unified(topic.Name)] = true
		}
	}
	if r.lookalikes[unified(name)] {
		// The other is not named, since the client may have no right to describe it.
		return refusal.New(kerr.InvalidTopicException, "topic %q differs from an existing one only in '.' and '_'", name)
	}
	return nil
}

// unified is a name as Kafka's metrics spell it. Kafka refuses two topics that
// they cannot tell apart.
func unified(name string) string { return strings.ReplaceAll(name, ".", "_") }

// configure stores a topic with validated overrides.
func (r *round) configure(topic catalog.Topic, overrides map[string]string) {
	for _, warning := range config.Ineffective(newlySet(topic.Configs, overrides)) {
		r.decide(slog.LevelWarn, "config", map[string]string{"topic": topic.Name}, askedByClient, "%s", warning)
	}
	topic.Configs, topic.MinInSyncReplicas, topic.CommitRule = overrides, 0, ""
	if _, overridden := overrides["troupe.commit.rule"]; overridden {
		topic.CommitRule = r.settings.Topic(overrides).CommitRule
	}
	if _, overridden := overrides["min.insync.replicas"]; overridden {
		topic.MinInSyncReplicas = r.settings.Topic(overrides).MinInSyncReplicas
	}
	r.draft.PutTopic(topic)
}

func (r *round) warnOfQuorumOfOne(id catalog.TopicID) {
	if topic := r.draft.Topic(id); topic.Partitions[0].WantedQuorum == 1 {
		r.decide(slog.LevelWarn, "config", map[string]string{"topic": topic.Name}, "troupe.commit.rule is quorum, and min.insync.replicas is 1",
			"a record of %s commits on its leader alone, so a partition is offline while its leader is away; raise min.insync.replicas", topic.Name)
	}
}

func (r *round) alterTopic(command *AlterTopic) error {
	topic := r.draft.TopicNamed(command.Name)
	switch {
	case command.Name == "":
		return refusal.New(kerr.InvalidRequest, "topics have no default resource; alter the brokers' default")
	case topic == nil:
		// As in Kafka, what is wrong with the request comes first.
		_, err := r.shared().AlterTopic(nil, command.Changes)
		return cmp.Or(catalog.ValidateTopicName(command.Name), err, refusal.New(kerr.UnknownTopicOrPartition, "topic %q does not exist", command.Name))
	}
	changes := command.Changes
	if command.Replace {
		changes = config.Replacing(topic.Configs, changes)
	}
	overrides, err := r.shared().AlterTopic(topic.Configs, changes)
	if err != nil || command.ValidateOnly || maps.Equal(overrides, topic.Configs) {
		return err
	}
	r.decide(slog.LevelInfo, "topic-altered", map[string]string{"topic": topic.Name}, askedByClient, "%s now overrides %v", topic.Name, formatOverrides(overrides))
	r.configure(*topic, overrides)
	for _, partition := range topic.Partitions {
		r.settle(r.revision(partition, fmt.Sprintf("the configs of %s changed", topic.Name)))
	}
	r.warnOfQuorumOfOne(topic.ID)
	return nil
}

func (r *round) deleteTopic(id catalog.TopicID) {
	topic := r.draft.Topic(id)
	if topic == nil {
		return
	}
	r.decide(slog.LevelInfo, "topic-deleted", map[string]string{"topic": topic.Name}, askedByClient, "%s", topic.Name)
	for _, partition := range topic.Partitions {
		delete(r.ballots, partition.ID)
	}
	r.draft.DeleteTopic(id)
	delete(r.lookalikes, unified(topic.Name))
	r.load = nil
}
