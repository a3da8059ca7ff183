package controller

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/catalog"
)

// maxVoters is the most brokers that vote. The rest learn the catalog only.
const maxVoters = 5

// newRaftID makes an id for a new metadata store. Its upper half is the broker
// id, so that any raft message can be routed without a table.
func newRaftID(broker catalog.BrokerID, random uint64) catalog.RaftID {
	return catalog.RaftID(uint64(broker)<<32 | random>>32)
}

func brokerOf(id quorum.ID) catalog.BrokerID { return catalog.BrokerID(id >> 32) }

func voters(members []quorum.Member) []quorum.Member {
	return slices.DeleteFunc(slices.Clone(members), func(member quorum.Member) bool { return !member.Voter })
}

func brokersOf(members []quorum.Member) []catalog.BrokerID {
	ids := make([]catalog.BrokerID, len(members))
	for i, member := range members {
		ids[i] = brokerOf(member.ID)
	}
	return ids
}

// membershipStep is one move of the quorum towards the brokers in the catalog.
type membershipStep struct {
	step     quorum.Step
	id       quorum.ID
	decision bus.Decision
}

// nextMembershipStep returns nil when the quorum is as it should be. A wiped
// voter goes before its successor comes: while both counted, a majority would
// need a vote that can never be cast.
func nextMembershipStep(current *catalog.Catalog, self quorum.ID, members []quorum.Member) *membershipStep {
	step := func(step quorum.Step, id quorum.ID, what, cause string) *membershipStep {
		summary := bus.Summary{Detail: fmt.Sprintf("%v %s", brokerOf(id), what)}
		return &membershipStep{step: step, id: id, decision: bus.Decision{Kind: "quorum", Summary: summary, Cause: cause}}
	}
	for _, member := range members {
		switch broker := current.LastRegistration(brokerOf(member.ID)); {
		case broker == nil || member.ID == self:
		case broker.Removed:
			return step(quorum.Remove, member.ID, "leaves the metadata quorum", "it was removed")
		case quorum.ID(broker.RaftID) != member.ID:
			return step(quorum.Remove, member.ID, "loses its old place in the metadata quorum", "it has another data directory")
		}
	}
	for _, broker := range current.Brokers() {
		id := quorum.ID(broker.RaftID)
		switch at := slices.IndexFunc(members, func(member quorum.Member) bool { return member.ID == id }); {
		case at < 0:
			return step(quorum.AddLearner, id, "joins the metadata quorum as a learner", "it registered")
		case !members[at].Voter && members[at].CaughtUp && !broker.Fenced && len(voters(members)) < maxVoters:
			return step(quorum.Promote, id, "becomes a voter", "it has caught up")
		}
	}
	return nil
}

// completeFounding lets a new cluster serve once its first voters have all joined.
func (r *round) completeFounding() {
	if cluster := r.draft.Cluster; cluster.Founders > 0 && min(len(r.voters), len(r.draft.Brokers())) >= cluster.Founders {
		cluster.Founders = 0
		r.draft.SetCluster(cluster)
	}
}

// Quorum is the metadata quorum as its leader sees it.
type Quorum struct {
	Leader catalog.BrokerID `cbor:"1,keyasint"`
	Term   uint64           `cbor:"2,keyasint"`
	// Committed counts the entries of the log.
	Committed int64          `cbor:"3,keyasint"`
	Members   []QuorumMember `cbor:"4,keyasint"`
}

// QuorumMember is a voter or a learner.
type QuorumMember struct {
	Broker catalog.BrokerID `cbor:"1,keyasint"`
	RaftID catalog.RaftID   `cbor:"2,keyasint"`
	Voter  bool             `cbor:"3,keyasint"`
	// Stored counts the entries that it has confirmed, and HeardMillis is the Unix time at
	// which it was last heard. Either is -1 if this leader does not know.
	Stored      int64 `cbor:"4,keyasint"`
	HeardMillis int64 `cbor:"5,keyasint"`
}

func (o *office) describeQuorum(members []quorum.Member, r *round) *Quorum {
	described := &Quorum{Leader: o.self, Term: o.term, Committed: int64(o.node.Applied())}
	for _, member := range members {
		id := brokerOf(member.ID)
		described.Members = append(described.Members, QuorumMember{
			Broker: id, RaftID: catalog.RaftID(member.ID), Voter: member.Voter,
			Stored: cmp.Or(int64(member.Stored), -1), HeardMillis: max(r.contact(id).Last.UnixMilli(), -1),
		})
	}
	return described
}
