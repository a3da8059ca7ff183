package catalog

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

// TopicID tells a topic from any other that ever had its name.
type TopicID [16]byte

// NewTopicID draws an id whose text does not start with a dash, which Kafka's
// tools would take for a flag.
func NewTopicID() TopicID {
	for {
		var id TopicID
		_, _ = rand.Read(id[:]) // It never fails.
		if id.String()[0] != '-' {
			return id
		}
	}
}

// String spells the id as Kafka does.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Topic is a topic's settings and partitions.
type Topic struct {
	ID   TopicID `cbor:"1,keyasint"`
	Name string  `cbor:"2,keyasint"`
	// Created is the version in which the topic first appeared.
	Created Version `cbor:"3,keyasint"`
	// Configs holds the settings that override the brokers' defaults.
	Configs map[string]string `cbor:"4,keyasint,omitempty"`
	// MinInSyncReplicas is that override as a number, or 0 if there is none.
	MinInSyncReplicas int `cbor:"5,keyasint,omitempty"`
	// CommitRule is that override, or "".
	CommitRule config.CommitRule `cbor:"6,keyasint,omitempty"`
	// Growth tells the command that last added partitions from any other.
	Growth uint64 `cbor:"7,keyasint,omitempty"`
	// Partitions are by index. A Change carries them apart from their topic.
	Partitions []*Partition `cbor:"-"`
}

// Partition returns the partition with that index, or nil.
func (t *Topic) Partition(index int32) *Partition {
	if index < 0 || int(index) >= len(t.Partitions) {
		return nil
	}
	return t.Partitions[index]
}

// PartitionID names a partition for good.
type PartitionID struct {
	Topic TopicID `cbor:"1,keyasint"`
	Index int32   `cbor:"2,keyasint"`
}

// Compare orders partitions, so that those from a map can be visited in one order.
func (id PartitionID) Compare(other PartitionID) int {
	return cmp.Or(compareTopicIDs(id.Topic, other.Topic), cmp.Compare(id.Index, other.Index))
}

// Subject files the decisions about a partition, apart from those about any other that had its name.
func (id PartitionID) Subject() bus.Subject {
	return bus.Subject("partition " + id.Topic.String() + "/" + strconv.Itoa(int(id.Index)))
}

// PartitionEpoch counts the changes to a partition, its leader's included.
type PartitionEpoch int32

// Partition says who holds a partition and who may lead it.
type Partition struct {
	ID PartitionID `cbor:"1,keyasint"`
	// Created is the version in which the partition first appeared.
	Created Version `cbor:"11,keyasint"`
	// Replicas begins with the preferred leader.
	Replicas []BrokerID `cbor:"2,keyasint"`
	// Leader is in the ISR, or is NoBroker.
	Leader      BrokerID          `cbor:"3,keyasint"`
	LeaderEpoch batch.LeaderEpoch `cbor:"4,keyasint"`
	Epoch       PartitionEpoch    `cbor:"5,keyasint"`
	// ISR holds only active brokers. Under the ISR rule each has every committed record.
	ISR []BrokerID `cbor:"6,keyasint"`
	// Eligible are those whose exit left the ISR below its minimum. Nothing
	// commits until it is back there, so they have every committed record too
	// (KIP-966). The quorum rule has none.
	Eligible []BrokerID `cbor:"7,keyasint,omitempty"`
	// Quorum is how many replicas hold each committed record under the quorum rule, and
	// 0 under the ISR rule. Elections go by it.
	Quorum int `cbor:"8,keyasint,omitempty"`
	// WantedQuorum is what the settings ask for, and changes only with the leader epoch.
	// While it differs from Quorum, nothing commits.
	WantedQuorum int `cbor:"9,keyasint,omitempty"`
	// Distrusted may have lost records since they were last in the ISR, so their short
	// logs prove nothing.
	Distrusted []BrokerID `cbor:"10,keyasint,omitempty"`
	// Move is nil unless the replicas are being reassigned.
	Move *Move `cbor:"12,keyasint,omitempty"`
	// Assigned has the version in which a move brought a replica. That tells it from any
	// earlier one on the same broker.
	Assigned map[BrokerID]Version `cbor:"13,keyasint,omitempty"`
}

// MayBeElected reports whether a safe election could fall on a replica.
func (p *Partition) MayBeElected(id BrokerID) bool {
	return p.Quorum > 0 && !p.Learns(id) || slices.Contains(p.ISR, id) || slices.Contains(p.Eligible, id)
}

// Witnesses is how many replicas it takes to be sure of including one of every quorum.
func (p *Partition) Witnesses() int { return len(p.Members()) - p.Quorum + 1 }

// HasWitnesses reports whether enough trusted replicas are active for a safe election by the quorum rule.
func (p *Partition) HasWitnesses(active func(BrokerID) bool) bool {
	found := 0
	for _, id := range p.Members() {
		if active(id) && !slices.Contains(p.Distrusted, id) {
			found++
		}
	}
	return found >= p.Witnesses()
}

// About labels a partition in a trace.
func About(topic string, index int32) map[string]string {
	return map[string]string{"topic": topic, "partition": strconv.Itoa(int(index))}
}

// Mention adds a partition to those that an event of a trace names.
func Mention(also []bus.Mention, topic string, index int32) []bus.Mention {
	if last := len(also) - 1; last >= 0 && also[last].Role == "topic" && also[last].Name == topic {
		also[last].Partitions = append(also[last].Partitions, index)
		return also
	}
	return append(also, bus.Mention{Role: "topic", Name: topic, Partitions: []int32{index}})
}

const maxTopicNameLength = 249

// MetadataTopic is the name under which Kafka keeps its own metadata log. No
// topic may take it.
const MetadataTopic = "__cluster_metadata"

// ValidateTopicName applies Kafka's rules, which also make a name safe in a path.
func ValidateTopicName(name string) error {
	illegal := func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
	}
	switch {
	case name == "":
		return refusal.New(kerr.InvalidTopicException, "a topic's name cannot be empty")
	case name == "." || name == "..":
		return refusal.New(kerr.InvalidTopicException, "a topic cannot be named %q", name)
	case len(name) > maxTopicNameLength:
		return refusal.New(kerr.InvalidTopicException, "a topic's name has at most %d characters, not %d", maxTopicNameLength, len(name))
	case strings.ContainsFunc(name, illegal):
		return refusal.New(kerr.InvalidTopicException, "topic name %q may hold only ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}
