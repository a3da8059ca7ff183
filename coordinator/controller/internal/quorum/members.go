package quorum

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// Member is one of the quorum.
type Member struct {
	ID    ID
	Voter bool
	// CaughtUp is known only to the leader: the member has all that is applied here.
	CaughtUp bool
	// Stored is known only to the leader too: the last index that the member has confirmed.
	Stored uint64
}

// Members lists the voters and learners, by id.
func (n *Node) Members() (members []Member) {
	n.raw.WithProgress(func(id uint64, kind raft.ProgressType, progress tracker.Progress) {
		members = append(members, Member{ID: ID(id), Voter: kind == raft.ProgressTypePeer, CaughtUp: progress.Match >= n.applied, Stored: progress.Match})
	})
	return members
}

// Step is one change of members.
type Step = raftpb.ConfChangeType

// A member joins as a learner, so that it cannot stall commits while it catches up.
const (
	AddLearner = raftpb.ConfChangeAddLearnerNode
	Promote    = raftpb.ConfChangeAddNode
	Remove     = raftpb.ConfChangeRemoveNode
)

// ProposeStep adds a change of members to a settled leader's log.
func (n *Node) ProposeStep(step Step, id ID) error {
	return n.raw.ProposeConfChange(&raftpb.ConfChange{Type: &step, NodeId: new(uint64(id))})
}
