package controller

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
	"github.com/troupe/troupe/partitions/replica"
)

// hear decides what a replica asks for its partition.
func (r *round) hear(petition *replica.Petition) error {
	from, partition := petition.From.ID, r.draft.Partition(petition.Partition)
	restsOnISR := petition.Plea == replica.AlterISR || petition.Plea == replica.AdoptRule
	switch broker := r.draft.Broker(from); {
	case partition == nil || !slices.Contains(partition.Replicas, from):
		return refusal.New(kerr.UnknownTopicOrPartition, "%v holds no such partition", from)
	case broker.Epoch != petition.From.Epoch:
		return refusal.New(kerr.StaleBrokerEpoch, "%v has registered again since", from)
	case petition.Plea != replica.LostData && petition.LeaderEpoch != partition.LeaderEpoch:
		return refusal.New(kerr.FencedLeaderEpoch, "the leader epoch is now %d", partition.LeaderEpoch)
	case (restsOnISR || petition.Plea == replica.NewEpoch) && partition.Leader != from:
		return refusal.New(kerr.NotLeaderForPartition, "%v does not lead epoch %d", from, partition.LeaderEpoch)
	case restsOnISR && petition.PartitionEpoch != partition.Epoch:
		return refusal.New(kerr.InvalidUpdateVersion, "the partition epoch is now %d", partition.Epoch)
	}

	p := r.revision(partition, petition.Cause)
	p.level = slog.LevelWarn
	switch petition.Plea {
	case replica.AlterISR:
		r.alterISR(p, petition)
	case replica.AdoptRule:
		if p.Quorum, p.touched = p.WantedQuorum, true; p.Parting() {
			p.level = slog.LevelDebug
			r.endMove(p)
		}
	case replica.NewEpoch:
		p.newEpoch, p.level = true, slog.LevelInfo
	case replica.StepDown:
		p.exit(from)
		p.lastResort = from
	case replica.LostData:
		p.exit(from)
		p.distrust(from)
		// The new epoch voids all that the replica has acknowledged or reported.
		p.newEpoch, p.cause = true, fmt.Sprintf("%v may have lost data: %s", from, petition.Cause)
	case replica.ReportLog:
		if p.Leader == catalog.NoBroker {
			r.ballotOf(p).answers[from] = petition
		}
	default:
		return refusal.New(kerr.UnsupportedVersion, "the controller, %v, runs a release that lacks %v", r.self, petition.Plea)
	}
	r.settle(p)
	return nil
}

// alterISR grants what it can. The partition epoch moves on even if that is
// nothing, which is how the leader knows that no copy of this petition can be
// granted later.
func (r *round) alterISR(p *revision, petition *replica.Petition) {
	p.touched = true
	for _, member := range petition.Enter {
		// A follower that has restarted since its ack may have lost what it acked.
		if r.draft.Active(member.ID) && r.draft.Broker(member.ID).Epoch == member.Epoch {
			p.enter(member.ID)
		}
	}
	heardByUs := keep(petition.Silent, func(id catalog.BrokerID) bool { return r.healthy(r.draft.Broker(id)) })
	successor := slices.ContainsFunc(heardByUs, p.MayBeElected) && (p.Quorum == 0 || p.HasWitnesses(r.draft.Active))
	if staying := len(without(p.ISR, petition.Leave...)); staying < p.minISR && len(heardByUs) >= p.minISR && successor {
		// These followers are well, and enough to commit. It is the leader that is cut off.
		p.cause = fmt.Sprintf("%v cannot reach its followers on %s, though the controller can", p.Leader, words.Brokers(heardByUs))
		p.lastResort = p.Leader
		p.exit(append(without(petition.Leave, heardByUs...), p.Leader)...)
		return
	}
	if len(petition.Leave) == 0 {
		p.level = slog.LevelDebug
	}
	p.exit(petition.Leave...)
}
