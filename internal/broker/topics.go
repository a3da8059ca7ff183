package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/nearest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

// Topic is one that must be there before a process is ready. A count of 0 is the cluster's default.
type Topic struct {
	Name                          string
	Partitions, ReplicationFactor int
	Settings                      map[string]string
}

// CheckTopics finds, without a cluster, most of what would keep the topics from being created.
func CheckTopics(topics []Topic, clusterSize int) error {
	seen := map[string]bool{}
	for _, topic := range topics {
		err := cmp.Or(catalog.ValidateTopicName(topic.Name), config.ValidateTopic(topic.Settings))
		switch {
		case err != nil:
		case topic.Name == catalog.MetadataTopic:
			err = errors.New("that name is reserved")
		case seen[topic.Name]:
			err = errors.New("it is listed twice")
		case topic.Partitions < 0 || topic.Partitions > controller.MaxNewPartitions:
			err = fmt.Errorf("it cannot have %d partitions; choose from 1 to %d", topic.Partitions, controller.MaxNewPartitions)
		case topic.ReplicationFactor < 0 || topic.ReplicationFactor > clusterSize:
			err = fmt.Errorf("it cannot have %d replicas; choose from 1 to %d, the number of brokers", topic.ReplicationFactor, clusterSize)
		}
		if seen[topic.Name] = true; err != nil {
			return topic.cannotCreate(err)
		}
	}
	return nil
}

func (t Topic) cannotCreate(err error) error {
	return fmt.Errorf("cannot create the topic %.300q: %w", t.Name, err)
}

const createPatience = time.Minute

// createTopics returns a version of the catalog that has them all. One that an earlier
// run made is left as it is.
func (b *Broker) createTopics(ctx context.Context, topics []Topic) (latest catalog.Version, err error) {
	ctx, cancel := context.WithTimeout(ctx, createPatience)
	defer cancel()
	commands := make([]controller.Command, len(topics))
	for i, topic := range topics {
		commands[i].CreateTopic = &controller.CreateTopic{
			Seed: catalog.NewTopicID(), Name: topic.Name, Configs: topic.Settings,
			Partitions: int32(cmp.Or(topic.Partitions, -1)), ReplicationFactor: int16(cmp.Or(topic.ReplicationFactor, -1)),
		}
	}
	for i, outcome := range b.core.Controller.Do(ctx, commands...) {
		topic, err := topics[i], outcome.Err
		if made := b.Catalog().Current().TopicNamed(topic.Name); made != nil && errors.Is(err, kerr.TopicAlreadyExists) {
			err = topic.differsFrom(made)
		}
		if err != nil {
			return 0, topic.cannotCreate(cmp.Or(context.Cause(ctx), err))
		}
		latest = max(latest, outcome.Version)
	}
	return latest, nil
}

func (t Topic) differsFrom(made *catalog.Topic) error {
	const remedy = "ask for it as it is, or start with new data"
	partitions, replicas := len(made.Partitions), len(made.Partitions[0].Replicas)
	if cmp.Or(t.Partitions, partitions) != partitions || cmp.Or(t.ReplicationFactor, replicas) != replicas {
		return fmt.Errorf("it exists, with partitions=%d and replicas=%d; %s", partitions, replicas, remedy)
	}
	for name, value := range t.Settings {
		if made.Configs[name] != value {
			return fmt.Errorf("it exists, without %s=%s; %s", name, value, remedy)
		}
	}
	return nil
}

// leaderPoll is how often Leader looks, since it is not always the same broker's catalog that counts.
const leaderPoll = 2 * time.Millisecond

// Leader waits until a broker here leads a partition, knows that, and is not paused.
func (p *Process) Leader(ctx context.Context, topic string, index int) (catalog.BrokerID, error) {
	for {
		newest, brokers := catalog.Empty(), p.Brokers()
		for _, b := range brokers {
			if known := b.core.Controller.Applied().Current(); known.Version > newest.Version {
				newest = known
			}
		}
		switch found := newest.TopicNamed(topic); {
		case !p.ready.Load():
			return 0, errors.New("the cluster is closed")
		case !p.Serving():
		case found == nil:
			var names []string
			for known := range newest.UnorderedTopics() {
				names = append(names, known.Name)
			}
			return 0, nearest.Unknown("topic", topic, names)
		case index < 0 || index >= len(found.Partitions):
			return 0, fmt.Errorf("the topic %q has no partition %d; choose from 0 to %d", topic, index, len(found.Partitions)-1)
		default:
			for _, b := range brokers {
				if b.leads(found.Partitions[index]) {
					return b.id, nil
				}
			}
		}
		select {
		case <-ctx.Done():
			return 0, fmt.Errorf("%s/%d has no leader: %w", topic, index, context.Cause(ctx))
		case <-time.After(leaderPoll):
		}
	}
}

func (b *Broker) leads(partition *catalog.Partition) bool {
	own := b.Catalog().Current().Partition(partition.ID)
	return partition.Leader == b.id && b.Serving() && !b.Paused() && own != nil && own.LeaderEpoch == partition.LeaderEpoch
}
