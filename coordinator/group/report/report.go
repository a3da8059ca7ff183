// Package report is what groups of either protocol tell people: how they stand, and
// the facts of their decisions.
//
// It is not a supported API; only the root package is.
package report

import (
	"time"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
)

// Group is a group as its coordinator holds it.
type Group struct {
	Type, State string
	// Generation is a classic group's, or a consumer group's epoch.
	Generation int32
	Members    []Member
	// Gathering is when a first rebalance stops waiting for more members, or zero.
	Gathering time.Time
	// Expected counts the clients that were given a member id and have yet to join with it.
	Expected int
	// Topics are those that the members subscribe to, as far as that is known.
	Topics  []string
	Offsets []Offset
	// Pending has the producers whose open transactions hold offsets of the group.
	Pending []batch.ProducerID
}

// Offset is a committed position.
type Offset struct {
	_         struct{} `cbor:",toarray"`
	Topic     string
	Partition int32
	Committed batch.Offset
}

// Member is a member of a group.
type Member struct {
	ID, InstanceID string
	Client         shard.Client
	// RebalanceTimeout is the client's max.poll.interval.ms.
	SessionTimeout, RebalanceTimeout time.Duration
	// Heard is when its session was last renewed.
	Heard time.Time
	// Owes is what the group waits for it to do, and Due when it will be dropped for not doing it.
	Owes Duty
	Due  time.Time
}

// Duty is a step of a rebalance.
type Duty string

// What a member may owe its group.
const (
	// Join and Assign are a classic member's, and Assign only the leader's.
	Join   Duty = "join"
	Assign Duty = "assign"
	// Revoke is to give up partitions, and Heartbeat to come and learn of a new assignment.
	Revoke    Duty = "revoke"
	Heartbeat Duty = "heartbeat"
	// Return is owed by a static member that has stopped.
	Return Duty = "return"
)
