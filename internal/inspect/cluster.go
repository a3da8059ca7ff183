package inspect

import (
	"slices"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// Cluster is the cluster as its brokers described it at one moment. Its lists are sorted.
type Cluster struct {
	Time         time.Time     `json:"time"`
	ID           string        `json:"cluster_id"`
	Quorum       Quorum        `json:"quorum"`
	Brokers      []Broker      `json:"brokers"`
	Partitions   []Partition   `json:"partitions,omitempty"`
	Groups       []Group       `json:"groups,omitempty"`
	Transactions []Transaction `json:"transactions,omitempty"`

	// PartitionCounts has each topic that was asked about, and the coordinators' topics.
	PartitionCounts map[string]int `json:"-"`
	// Sought are the producers whose transactional ids were looked for.
	Sought []batch.ProducerID `json:"-"`
	// TopicNames has every topic, if one that was named does not exist.
	TopicNames []string `json:"-"`
}

// Quorum is the state of the metadata quorum.
type Quorum struct {
	// Controller is 0 while no broker that answered is, or hears, an active one.
	Controller bus.NodeID   `json:"controller"`
	Voters     []bus.NodeID `json:"voters"`
	// Lost is false during an election that is likely to succeed.
	Lost bool `json:"lost"`
	// Silence is for how long no broker has heard a controller.
	Silence time.Duration `json:"-"`
}

// Broker is one broker, whether or not it answered.
type Broker struct {
	ID bus.NodeID `json:"id"`
	// Address is where Kafka clients connect, or "" until it has registered.
	Address string `json:"address"`
	Bus     string `json:"bus"`
	// Silence says why it gave no answer, or is "".
	Silence  string  `json:"silence,omitempty"`
	Fenced   bool    `json:"fenced"`
	DiskFull bool    `json:"disk_full"`
	Actors   []Actor `json:"actors,omitempty"`
	// Serving is false while it waits to join its cluster, and once it has begun to stop.
	Serving bool      `json:"serving"`
	Started time.Time `json:"started,omitzero"`
	// Unheard are the peers with which it is out of contact.
	Unheard []bus.NodeID `json:"unheard,omitempty"`

	// ShutDown means that it was fenced at its own request.
	ShutDown bool `json:"-"`
	// ReplicasStopped means that a fault has left it nothing but its vote.
	ReplicasStopped bool                             `json:"-"`
	Epoch           catalog.BrokerEpoch              `json:"-"`
	Limits          Limits                           `json:"-"`
	History         map[bus.Subject]bus.Recollection `json:"-"`
	Latest          []bus.Event                      `json:"-"`
	// UnheardShards gives, for a coordinator's topic, the partitions that it leads and could not report on.
	UnheardShards map[string][]int32 `json:"-"`
}

// Actor is a node of a broker's supervision tree.
type Actor = actors.Status

// Partition joins the newest catalog's word on a partition with its replicas' own.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
	// Leader is -1 while it is offline.
	Leader      bus.NodeID        `json:"leader"`
	LeaderEpoch batch.LeaderEpoch `json:"leader_epoch"`
	MinISR      int               `json:"min_insync_replicas"`
	// HighWatermark and LastStable are the leader's, or -1 if it gave no answer.
	HighWatermark batch.Offset `json:"high_watermark"`
	LastStable    batch.Offset `json:"last_stable_offset"`
	// Replicas begins with the preferred leader.
	Replicas []Replica `json:"replicas"`

	Catalog *catalog.Partition `json:"-"`
	// Created is the catalog in which it first appeared.
	Created catalog.Version `json:"-"`
	// Described means that its replicas were asked. UncleanElection is known only then.
	Described       bool `json:"-"`
	UncleanElection bool `json:"-"`
}

// Replica is one copy of a partition. Its offsets are -1 if it gave no answer.
type Replica struct {
	Broker bus.NodeID   `json:"broker"`
	InSync bool         `json:"in_sync"`
	Start  batch.Offset `json:"start_offset"`
	End    batch.Offset `json:"end_offset"`

	// A replica that is described in full has a Report, or Trouble says why its broker got none.
	Report  *replica.Report `json:"-"`
	Trouble string          `json:"-"`
}

// Group is a consumer group, as its coordinator holds it.
type Group struct {
	ID          string     `json:"id"`
	Coordinator bus.NodeID `json:"coordinator"`
	// Type is "classic" or "consumer".
	Type      string     `json:"type"`
	State     string     `json:"state"`
	Members   []Member   `json:"members"`
	Positions []Position `json:"positions"`
	// Silent means that its actor did not answer, so that nothing more is known.
	Silent bool `json:"silent,omitempty"`

	Report report.Group `json:"-"`
}

// Member is a member of a group.
type Member struct {
	ID       string `json:"id"`
	ClientID string `json:"client_id"`
	Host     string `json:"host"`
}

// Position is a group's committed offset in a partition.
type Position struct {
	Topic     string       `json:"topic"`
	Partition int32        `json:"partition"`
	Committed batch.Offset `json:"committed"`
	// Lag is the distance to the high watermark, or -1 if that is not known.
	Lag int64 `json:"lag"`
}

// Transaction is a transactional id, as its coordinator holds it.
type Transaction struct {
	ID          string     `json:"id"`
	Coordinator bus.NodeID `json:"coordinator"`
	// Silent means that its actor did not answer, so that nothing more is known.
	Silent        bool                `json:"silent,omitempty"`
	State         transaction.State   `json:"state"`
	ProducerID    batch.ProducerID    `json:"producer_id"`
	ProducerEpoch batch.ProducerEpoch `json:"producer_epoch"`
	// Began is when the latest transaction did, and Updated when the state last changed.
	Began   time.Time     `json:"began,omitzero"`
	Updated time.Time     `json:"updated,omitzero"`
	Timeout time.Duration `json:"-"`
	// Partitions are those that have yet to get their marker.
	Partitions []PartitionName `json:"partitions"`
}

// Silent reports whether no broker answered, so that nothing is known.
func (c *Cluster) Silent() bool {
	return !slices.ContainsFunc(c.Brokers, func(b Broker) bool { return b.Silence == "" })
}
