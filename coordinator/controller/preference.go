package controller

// The elections that nothing forces: those that go to the preferred leader, and those
// that a client asks for.

import (
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
	"github.com/troupe/troupe/partitions/replica"
)

// electPreferred gives each partition back to its first replica, if that is in sync.
func (r *round) electPreferred() {
	moved := 0
	const cause = "auto.leader.rebalance.enable is on, and the preferred leader is in sync"
	for partition := range r.draft.Partitions() {
		if partition.Leader != partition.Replicas[0] && r.prefer(partition, cause) {
			moved++
		}
	}
	if moved > 0 {
		r.decide(slog.LevelInfo, "preferred-leaders", nil, cause, "%s moved", count(moved, "leader"))
	}
}

// prefer reports whether a partition's first replica, which does not lead, is fit to.
func (r *round) prefer(partition *catalog.Partition, cause string) bool {
	if !slices.Contains(partition.ISR, partition.Replicas[0]) {
		return false
	}
	p := r.revision(partition, cause)
	switch {
	case partition.Quorum == 0:
		p.Leader = partition.Replicas[0]
	case partition.Leader != catalog.NoBroker && partition.HasWitnesses(r.draft.Active):
		p.Leader = catalog.NoBroker // It may lack committed records, so it must stand for election.
	default:
		return false
	}
	r.settle(p)
	return true
}

// electOnRequest may only open a ballot, so the caller looks to the catalog for the result.
func (r *round) electOnRequest(command *Elect) error {
	partition := r.draft.Partition(command.Partition)
	switch {
	case partition == nil:
		return refusal.New(kerr.UnknownTopicOrPartition, "the topic has been deleted")
	case partition.LeaderEpoch != command.LeaderEpoch:
		// This may be a repeat, which must not lose records in some later outage.
		return nil
	case !command.Needed(partition):
		return refusal.New(kerr.ElectionNotNeeded, "%v leads the partition already", partition.Leader)
	case !command.Unclean:
		if !r.prefer(partition, "a client asked for the preferred leader") {
			return command.Unavailable(partition)
		}
	case !slices.ContainsFunc(partition.Replicas, r.draft.Active):
		return command.Unavailable(partition)
	default:
		p := r.revision(partition, "a client asked for an unclean election")
		open := r.ballotOf(p)
		open.forcedAmong = nil
		for _, id := range keep(partition.Replicas, r.draft.Active) {
			open.forcedAmong = append(open.forcedAmong, replica.Member{ID: id, Epoch: r.draft.Broker(id).Epoch})
		}
		r.settle(p)
	}
	return nil
}

// Needed reports whether a partition lacks the leader that the election is for.
func (e *Elect) Needed(partition *catalog.Partition) bool {
	return partition.Leader == catalog.NoBroker || !e.Unclean && partition.Leader != partition.Replicas[0]
}

// Unavailable is the refusal of an election that has come to nothing.
func (e *Elect) Unavailable(partition *catalog.Partition) error {
	if e.Unclean {
		return refusal.New(kerr.EligibleLeadersNotAvailable, "no replica, on %s, could be elected", words.Brokers(partition.Replicas))
	}
	return refusal.New(kerr.PreferredLeaderNotAvailable, "%v is not in sync, or could not safely be elected", partition.Replicas[0])
}
