// Package catalog is an immutable view of a cluster's brokers, topics, leaders,
// users, ACLs and quotas. Every broker derives the same sequence of catalogs by applying the
// controller's changes. Nothing reached from a Catalog may be modified; a Draft
// makes the next one, sharing whatever it leaves alone.
//
// It is not a supported API; only the root package is.
package catalog

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/config"
)

// Version counts the changes that a catalog reflects.
type Version int64

// Cluster is what the catalog holds beside brokers and topics.
type Cluster struct {
	ID string `cbor:"1,keyasint"`
	// Founders is how many voters a new cluster waits for before it serves. It
	// is 0 once they have all joined.
	Founders int `cbor:"2,keyasint,omitempty"`
	// MinInSyncReplicas is the default for topics. It is kept here, and not read
	// from each broker's settings, because elections are safe only if the
	// controller and every leader use the same number.
	MinInSyncReplicas int `cbor:"3,keyasint"`
	// CommitRule is the default for topics, and is kept here for the same reason.
	CommitRule config.CommitRule `cbor:"5,keyasint,omitempty"`
	// NextProducerID is the lowest id that no broker has been given.
	NextProducerID batch.ProducerID `cbor:"4,keyasint"`
	// RecoveredAt is the Unix time of its last recovery from a survivor, or 0.
	RecoveredAt int64 `cbor:"6,keyasint,omitempty"`
}

// Catalog is the cluster's metadata at one version.
type Catalog struct {
	Version Version
	Cluster Cluster
	// Overrides is nil until a broker setting is first altered.
	Overrides *Overrides
	Users     access.Users
	ACLs      access.ACLs
	Quotas    access.Quotas

	// size counts the brokers that have not been removed.
	size    int
	brokers map[BrokerID]*Broker
	topics  map[TopicID]*Topic
	names   map[string]*Topic
}

// Empty returns the catalog of a broker that has yet to learn anything.
func Empty() *Catalog {
	return &Catalog{brokers: map[BrokerID]*Broker{}, topics: map[TopicID]*Topic{}, names: map[string]*Topic{}}
}

// Broker returns a registered broker, or nil.
func (c *Catalog) Broker(id BrokerID) *Broker {
	if broker := c.brokers[id]; broker != nil && !broker.Removed {
		return broker
	}
	return nil
}

// LastRegistration is Broker, for one that has been removed too.
func (c *Catalog) LastRegistration(id BrokerID) *Broker { return c.brokers[id] }

// Size is the number of brokers by which defaults go.
func (c *Catalog) Size() int { return max(c.size, c.Cluster.Founders) }

// Active reports whether a broker is registered and not fenced.
func (c *Catalog) Active(id BrokerID) bool {
	broker := c.brokers[id]
	return broker != nil && !broker.Fenced
}

// Brokers returns every registered broker, fenced or not, by id.
func (c *Catalog) Brokers() []*Broker {
	return slices.DeleteFunc(c.LastRegistrations(), func(broker *Broker) bool { return broker.Removed })
}

// LastRegistrations is Brokers, with those that have been removed.
func (c *Catalog) LastRegistrations() []*Broker {
	return slices.SortedFunc(maps.Values(c.brokers), func(a, b *Broker) int { return cmp.Compare(a.ID, b.ID) })
}

// Topic returns the topic with that id, or nil.
func (c *Catalog) Topic(id TopicID) *Topic { return c.topics[id] }

// TopicNamed returns the topic with that name, or nil.
func (c *Catalog) TopicNamed(name string) *Topic { return c.names[name] }

// Topics returns every topic, by name.
func (c *Catalog) Topics() []*Topic {
	return slices.SortedFunc(maps.Values(c.topics), func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
}

// UnorderedTopics is Topics without the cost of sorting.
func (c *Catalog) UnorderedTopics() iter.Seq[*Topic] { return maps.Values(c.topics) }

// LacksTopicOf reports whether a topic has been deleted since an earlier catalog.
func (c *Catalog) LacksTopicOf(earlier *Catalog) bool {
	for id := range earlier.topics {
		if c.topics[id] == nil {
			return true
		}
	}
	return false
}

// Partition returns a partition, or nil.
func (c *Catalog) Partition(id PartitionID) *Partition {
	if topic := c.topics[id.Topic]; topic != nil {
		return topic.Partition(id.Index)
	}
	return nil
}

// Partitions yields every partition, by topic name and index.
func (c *Catalog) Partitions() iter.Seq[*Partition] {
	return func(yield func(*Partition) bool) {
		for _, topic := range c.Topics() {
			for _, partition := range topic.Partitions {
				if !yield(partition) {
					return
				}
			}
		}
	}
}

// MinISR is the number of in-sync replicas that a commit needs. As in Kafka it
// is capped at the number of replicas, so that a topic with one replica works.
func (c *Catalog) MinISR(partition *Partition) int {
	return min(c.MinInSyncReplicas(c.topics[partition.ID.Topic]), partition.Factor())
}

// MinInSyncReplicas is a topic's setting, with no cap.
func (c *Catalog) MinInSyncReplicas(topic *Topic) int {
	return cmp.Or(topic.MinInSyncReplicas, c.Cluster.MinInSyncReplicas)
}

// WantedQuorum is the Quorum that a partition's settings ask for. Where a commit
// needs every replica the two rules agree, and the ISR rule elects sooner.
func (c *Catalog) WantedQuorum(partition *Partition) int {
	rule := cmp.Or(c.topics[partition.ID.Topic].CommitRule, c.Cluster.CommitRule)
	if minimum := c.MinISR(partition); rule == config.QuorumRule && minimum < partition.Factor() {
		return minimum
	}
	return 0
}
