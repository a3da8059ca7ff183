package controller

import (
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/replica"
)

// Command is something asked of the active controller. One field is set. A
// command is sent again until it is answered, so each is safe to repeat.
type Command struct {
	CreateTopic       *CreateTopic       `cbor:"1,keyasint,omitempty"`
	DeleteTopic       *DeleteTopic       `cbor:"2,keyasint,omitempty"`
	AlterTopic        *AlterTopic        `cbor:"3,keyasint,omitempty"`
	AllocateProducers *AllocateProducers `cbor:"4,keyasint,omitempty"`
	Register          *Register          `cbor:"5,keyasint,omitempty"`
	Petition          *replica.Petition  `cbor:"6,keyasint,omitempty"`
	GrowTopic         *GrowTopic         `cbor:"7,keyasint,omitempty"`
	AlterBroker       *AlterBroker       `cbor:"8,keyasint,omitempty"`
	Elect             *Elect             `cbor:"9,keyasint,omitempty"`
	DescribeQuorum    *DescribeQuorum    `cbor:"10,keyasint,omitempty"`
	Reassign          *Reassign          `cbor:"11,keyasint,omitempty"`
	RemoveBroker      *RemoveBroker      `cbor:"12,keyasint,omitempty"`
	AlterUser         *AlterUser         `cbor:"13,keyasint,omitempty"`
	AlterACLs         *AlterACLs         `cbor:"14,keyasint,omitempty"`
	AlterQuota        *AlterQuota        `cbor:"15,keyasint,omitempty"`
}

// MaxNewPartitions is the most that one request may create, as in Kafka.
const MaxNewPartitions = 10_000

// CreateTopic makes a topic. The controller checks every field as Kafka does.
type CreateTopic struct {
	// Seed is drawn by the caller, which is how a repeat is told from a clash.
	// The topic's id is made from it.
	Seed catalog.TopicID `cbor:"1,keyasint"`
	Name string          `cbor:"2,keyasint"`
	// Partitions and ReplicationFactor are -1 for the default, and must be so
	// if there is an Assignment.
	Partitions        int32 `cbor:"3,keyasint"`
	ReplicationFactor int16 `cbor:"4,keyasint"`
	// Assignment lists each partition's replicas, by index.
	Assignment   [][]catalog.BrokerID `cbor:"5,keyasint,omitempty"`
	Configs      map[string]string    `cbor:"6,keyasint,omitempty"`
	ValidateOnly bool                 `cbor:"7,keyasint,omitempty"`
}

// DeleteTopic removes a topic. One that is gone already counts as removed.
type DeleteTopic struct {
	ID catalog.TopicID `cbor:"1,keyasint"`
}

// GrowTopic adds partitions to a topic, until it has Count.
type GrowTopic struct {
	// Nonce is drawn by the caller, and is not 0. By it a repeat is told from a count that is no increase.
	Nonce uint64 `cbor:"1,keyasint"`
	Name  string `cbor:"2,keyasint"`
	Count int32  `cbor:"3,keyasint"`
	// Assignment lists each new partition's replicas, or is nil.
	Assignment   [][]catalog.BrokerID `cbor:"4,keyasint"`
	ValidateOnly bool                 `cbor:"5,keyasint,omitempty"`
}

// Alter is a change of configs.
type Alter struct {
	Changes      []config.Alteration `cbor:"2,keyasint"`
	ValidateOnly bool                `cbor:"3,keyasint,omitempty"`
	// Replace deletes every override that Changes does not name.
	Replace bool `cbor:"4,keyasint,omitempty"`
}

// AlterTopic changes a topic's configs.
type AlterTopic struct {
	Name string `cbor:"1,keyasint"`
	Alter
}

// AlterBroker changes a broker's own configs, or with NoBroker those that all share.
type AlterBroker struct {
	Broker catalog.BrokerID `cbor:"1,keyasint"`
	Alter
}

// Elect asks for a partition's preferred leader, or else for any that is alive. It does
// nothing once LeaderEpoch has ended.
type Elect struct {
	Partition   catalog.PartitionID `cbor:"1,keyasint"`
	LeaderEpoch batch.LeaderEpoch   `cbor:"2,keyasint"`
	Unclean     bool                `cbor:"3,keyasint,omitempty"`
}

// DescribeQuorum asks how far each member of the metadata quorum has come.
type DescribeQuorum struct{}

// AllocateProducers reserves ProducerBlockSize producer ids.
type AllocateProducers struct{}

// ProducerBlockSize is how many producer ids a broker reserves at a time.
const ProducerBlockSize = 1000

// Register announces a broker that has just started.
type Register struct {
	// Broker lacks only its epoch.
	Broker catalog.Broker `cbor:"1,keyasint"`
	// Earlier lists the incarnations that the data directory may have
	// registered under last. If the catalog's is not among them, the directory
	// is an old copy.
	Earlier []catalog.Incarnation `cbor:"2,keyasint,omitempty"`
	// Replaces is the registration that a new data directory takes over from. A late
	// copy of the command from a disk that has been wiped since names an earlier one.
	Replaces        catalog.BrokerEpoch `cbor:"6,keyasint,omitempty"`
	MayHaveLostData bool                `cbor:"3,keyasint,omitempty"`
	// These become the cluster's defaults. A minimum of 0 stands for that of the cluster's size.
	MinInSyncReplicas int               `cbor:"4,keyasint"`
	CommitRule        config.CommitRule `cbor:"5,keyasint,omitempty"`
}

// Outcome is the answer to a command.
type Outcome struct {
	// Err carries a Kafka code: REQUEST_TIMED_OUT if no controller answered, in
	// which case the command may yet take effect.
	Err error `cbor:"-"`
	// Version is a catalog that reflects the command. This broker may not have
	// applied it yet.
	Version catalog.Version `cbor:"1,keyasint"`
	// Topic, Partitions and ReplicationFactor answer CreateTopic.
	Topic             catalog.TopicID `cbor:"5,keyasint,omitzero"`
	Partitions        int32           `cbor:"2,keyasint,omitempty"`
	ReplicationFactor int16           `cbor:"3,keyasint,omitempty"`
	// Registered comes with the refusal of a Register that does not name it in Replaces.
	Registered catalog.BrokerEpoch `cbor:"6,keyasint,omitempty"`
	// Quorum answers DescribeQuorum.
	Quorum *Quorum `cbor:"7,keyasint,omitempty"`
	// FirstProducerID answers AllocateProducers.
	FirstProducerID batch.ProducerID `cbor:"4,keyasint,omitempty"`
}
