package gateway

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

const shareTopic = "__share_group_state"

// isInternal reports whether a topic is one that only coordinators write to.
func isInternal(name string) bool {
	return name == group.Topic || name == transaction.Topic || name == shareTopic
}

// These name nothing, since the reply already does, and a request may draw
// thousands of them.
var (
	errUnknownTopic     = refusal.New(kerr.UnknownTopicOrPartition, "there is no such topic")
	errUnknownTopicID   = refusal.New(kerr.UnknownTopicID, "no topic has this id")
	errUnknownPartition = refusal.New(kerr.UnknownTopicOrPartition, "the topic has no such partition")
)

// topicRef is a topic as a request names it, and what the catalog has for that.
type topicRef struct {
	// name is the id's text for an unknown id.
	name string
	// topic is nil if, and only if, err is not.
	topic *catalog.Topic
	err   error
}

func topicByName(view *catalog.Catalog, name string) topicRef {
	if topic := view.TopicNamed(name); topic != nil {
		return topicRef{name: topic.Name, topic: topic}
	}
	return topicRef{name: name, err: errUnknownTopic}
}

func topicByID(view *catalog.Catalog, id catalog.TopicID) topicRef {
	if topic := view.Topic(id); topic != nil {
		return topicRef{name: topic.Name, topic: topic}
	}
	return topicRef{name: id.String(), err: errUnknownTopicID}
}

func (t topicRef) unknownID() bool { return errors.Is(t.err, errUnknownTopicID) }

// denied reports whether the topic is hidden from the client, whether or not it exists.
func (t topicRef) denied() bool { return errors.Is(t.err, kerr.TopicAuthorizationFailed) }

func (t topicRef) partition(index int32) (catalog.PartitionID, error) {
	if t.err != nil {
		return catalog.PartitionID{}, t.err
	}
	if t.topic.Partition(index) == nil {
		return catalog.PartitionID{}, errUnknownPartition
	}
	return catalog.PartitionID{Topic: t.topic.ID, Index: index}, nil
}

// leaderHints tells a client that came to the wrong broker where to go, which
// saves it a Metadata request (KIP-951).
//
// A wrong hint is worse than none: franz-go's producer takes one that brings no news for a sign
// that its metadata is right, and puts off a refresh. So a broker that is out of touch gives
// none, and one that says it does not lead never names itself.
type leaderHints struct {
	view       *catalog.Catalog
	connection *connection
	// brokers are the leaders named so far.
	brokers []node
}

func (c *connection) leaderHints() leaderHints {
	return leaderHints{view: c.gateway.options.Catalog.Current(), connection: c}
}

// find returns a partition that was refused with this code, or nil if it has no leader to name.
func (h *leaderHints) find(id catalog.PartitionID, code int16) *catalog.Partition {
	options, listener, partition := &h.connection.gateway.options, h.connection.listenerName(), h.view.Partition(id)
	switch {
	case partition == nil, !reachable(h.view, listener, partition.Leader),
		partition.Leader == options.Broker && code == kerr.NotLeaderForPartition.Code,
		time.Since(options.Controller.LastHeard()) > options.Settings.SessionTimeout:
		return nil
	}
	if leader, _ := nodeOn(listener, h.view.Broker(partition.Leader)); !slices.Contains(h.brokers, leader) {
		h.brokers = append(h.brokers, leader)
	}
	return partition
}

// topicSettings saves resolving a topic's configs for every batch.
type topicSettings struct {
	mu sync.Mutex
	// resolved holds only topics of the catalog at version, so that those which
	// are altered or deleted drop out.
	version  catalog.Version
	resolved map[*catalog.Topic]*config.Topic
}

func (s *topicSettings) of(defaults *config.Broker, view *catalog.Catalog, topic *catalog.Topic) *config.Topic {
	if len(topic.Configs) == 0 {
		return defaults.Topic(nil)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if view.Version < s.version {
		return defaults.Topic(topic.Configs) // The defaults may have changed since.
	}
	if view.Version > s.version || s.resolved == nil {
		s.version, s.resolved = view.Version, map[*catalog.Topic]*config.Topic{}
	}
	settings := s.resolved[topic]
	if settings == nil {
		settings = defaults.Topic(topic.Configs)
		s.resolved[topic] = settings
	}
	return settings
}

// repeated tells, for each key, whether several of the items have it.
func repeated[T any, K comparable](items []T, key func(T) K) map[K]bool {
	seen := make(map[K]bool, len(items))
	for _, item := range items {
		k := key(item)
		_, again := seen[k]
		seen[k] = again
	}
	return seen
}

// distinct drops, in place, each item whose key an earlier one has.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := make(map[K]bool, len(items))
	return slices.DeleteFunc(items, func(item T) bool {
		k := key(item)
		again := seen[k]
		seen[k] = true
		return again
	})
}

// convert copies a list of ids to another type.
func convert[To, From ~int32](ids []From) []To {
	converted := make([]To, len(ids))
	for i, id := range ids {
		converted[i] = To(id)
	}
	return converted
}

// itself is the key of an item that is its own.
func itself(name string) string { return name }
