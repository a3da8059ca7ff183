// Package inspect asks every broker what it knows, over the bus, and puts the answers
// together. It needs no metadata quorum.
package inspect

import (
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
)

// Cluster is the cluster as its brokers described it at one moment.
type Cluster struct {
	Time       time.Time   `json:"time"`
	ID         string      `json:"cluster_id"`
	Quorum     Quorum      `json:"quorum"`
	Brokers    []Broker    `json:"brokers"`
	Partitions []Partition `json:"partitions,omitempty"`
	Groups     []Group     `json:"groups,omitempty"`
}

// Quorum is the state of the metadata quorum.
type Quorum struct {
	// Controller is 0 while no broker that answered is, or hears, an active one.
	Controller bus.NodeID   `json:"controller"`
	Voters     []bus.NodeID `json:"voters"`
	Lost       bool         `json:"lost"`
}

// Broker is one broker, whether or not it answered.
type Broker struct {
	ID      bus.NodeID `json:"id"`
	Address string     `json:"address"`
	// Silence says why it gave no answer, or is "".
	Silence  string  `json:"silence,omitempty"`
	Fenced   bool    `json:"fenced"`
	DiskFull bool    `json:"disk_full"`
	Actors   []Actor `json:"actors,omitempty"`
}

// Actor is a node of a broker's supervision tree.
type Actor struct {
	Name     string `json:"name"`
	Restarts int    `json:"restarts,omitempty"`
	// LastFailure is the cause of the latest restart, and Down that the next is still awaited.
	LastFailure string  `json:"last_failure,omitempty"`
	Down        bool    `json:"down,omitempty"`
	Children    []Actor `json:"children,omitempty"`
}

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
}

// Replica is one copy of a partition. Its offsets are -1 if it gave no answer.
type Replica struct {
	Broker bus.NodeID   `json:"broker"`
	InSync bool         `json:"in_sync"`
	Start  batch.Offset `json:"start_offset"`
	End    batch.Offset `json:"end_offset"`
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
