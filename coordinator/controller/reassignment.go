package controller

// A move adds its new replicas as learners, which count for nothing until they enter the
// ISR. A further member never endangers a committed record: the quorum rule merely needs
// one more witness. It is taking members away that needs care, since enough of those that
// stay must hold every record. Under the ISR rule the ISR says so. Under the quorum rule it
// does not, so the leader is given an epoch in which to show it.

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// Reassign gives a partition other replicas, in place of any move that is under way.
type Reassign struct {
	Topic  string             `cbor:"1,keyasint"`
	Index  int32              `cbor:"2,keyasint"`
	Target []catalog.BrokerID `cbor:"3,keyasint,omitempty"`
	// Cancel makes the target the replicas that the partition had before its move.
	Cancel bool `cbor:"4,keyasint,omitempty"`
	// KeepFactor refuses a target with another number of replicas.
	KeepFactor bool `cbor:"5,keyasint,omitempty"`
}

func (r *round) reassign(command *Reassign) error {
	topic := r.draft.TopicNamed(command.Topic)
	if topic == nil {
		return refusal.New(kerr.UnknownTopicOrPartition, "there is no such topic")
	}
	partition := topic.Partition(command.Index)
	if partition == nil {
		return refusal.New(kerr.UnknownTopicOrPartition, "the topic has no such partition")
	}
	was := catalog.Move{Original: partition.Replicas, Target: partition.Replicas}
	if partition.Move != nil {
		was = *partition.Move
	}
	target, cause := command.Target, askedByClient
	if command.Cancel {
		if target, cause = was.Original, "a client cancelled its move"; partition.Move == nil {
			return refusal.New(kerr.NoReassignmentInProgress, "the partition is not being moved")
		}
	}
	switch err := r.checkReplicas(int(command.Index), target); {
	case err != nil:
		return err
	case command.KeepFactor && !command.Cancel && len(target) != len(was.Target):
		return refusal.New(kerr.InvalidReplicationFactor, "the replication factor would go from %d to %d", len(was.Target), len(target))
	case slices.Equal(target, was.Target):
		return nil
	}

	p := r.revision(partition, cause)
	r.announceMove(p, "moves from %s to %s", catalog.FormatBrokers(partition.Replicas), catalog.FormatBrokers(target))
	p.drop(without(was.Learners, target...))
	added := without(target, p.Replicas...)
	p.Move = &catalog.Move{Original: was.Original, Target: target, Learners: slices.Concat(among(was.Learners, target), added)}
	p.Replicas = slices.Concat(target, slices.Sorted(slices.Values(without(p.Replicas, target...))))
	p.ISR, p.Distrusted = among(p.Replicas, p.ISR), slices.Concat(p.Distrusted, added)
	p.Assigned = maps.Collect(maps.All(p.Assigned))
	for _, id := range added {
		p.Assigned[id] = r.draft.Version
	}
	p.touched, p.newEpoch = true, p.newEpoch || was.Parting || len(added) > 0
	r.load = nil
	r.settle(p)
	return nil
}

// advanceMove takes the next step of a move, and reports whether that ended it.
func (r *round) advanceMove(p *revision) (ended bool) {
	if p.Move == nil {
		return false
	}
	ready := r.readyToEnd(p)
	switch {
	case len(p.Adding()) == 0 && len(p.Removing()) == 0 && len(p.Move.Target) == len(p.Move.Original),
		ready && (p.Quorum == 0 || len(p.Removing()) == 0):
		r.endMove(p)
		return true
	case p.Leader != catalog.NoBroker && ready != p.Move.Parting:
		move := *p.Move
		move.Parting = ready
		p.Move, p.newEpoch = &move, true
	}
	return false
}

// readyToEnd is Kafka's condition, and also that the partition can go on committing.
func (r *round) readyToEnd(p *revision) bool {
	after := catalog.Partition{ID: p.ID, Replicas: p.Move.Target, Quorum: min(p.Quorum, len(p.Move.Target))}
	needed := r.draft.MinISR(&after)
	switch {
	case len(after.Replicas) < len(p.Move.Original):
		needed = len(after.Replicas)
	case p.Quorum > 0 && !slices.Contains(after.Replicas, p.Leader):
		needed = max(needed, after.Witnesses())
	}
	return p.Leader != catalog.NoBroker && p.Quorum == p.WantedQuorum &&
		len(without(p.Adding(), p.ISR...)) == 0 && len(among(p.ISR, after.Replicas)) >= needed
}

func (r *round) endMove(p *revision) {
	if len(p.Adding()) > 0 || len(p.Removing()) > 0 {
		p.cause = "the replicas that it was moved to are in sync"
	}
	p.drop(p.Removing())
	p.Move, p.Quorum, p.touched = nil, min(p.Quorum, len(p.Replicas)), true
	p.minISR = r.draft.MinISR(&p.Partition)
	r.announceMove(p, "is now on %s", catalog.FormatBrokers(p.Replicas))
}

// drop takes replicas away. The new epoch voids all that they have acknowledged or reported.
func (p *revision) drop(ids []catalog.BrokerID) {
	if len(ids) == 0 {
		return
	}
	p.Replicas, p.ISR = without(p.Replicas, ids...), without(p.ISR, ids...)
	p.Eligible, p.Distrusted = without(p.Eligible, ids...), without(p.Distrusted, ids...)
	p.Assigned = maps.Clone(p.Assigned)
	maps.DeleteFunc(p.Assigned, func(id catalog.BrokerID, _ catalog.Version) bool { return slices.Contains(ids, id) })
	if p.newEpoch = true; slices.Contains(ids, p.Leader) {
		p.Leader = catalog.NoBroker
	}
}

// promote makes a member of a learner that has entered the ISR.
func (p *revision) promote(id catalog.BrokerID) {
	if p.Learns(id) {
		move := *p.Move
		move.Learners = without(move.Learners, id)
		p.Move = &move
	}
}

func (r *round) announceMove(p *revision, format string, args ...any) {
	about := catalog.About(r.draft.Topic(p.ID.Topic).Name, p.ID.Index)
	r.decide(slog.LevelInfo, "reassignment", about, p.cause, "the partition "+format, args...).Subject = p.ID.Subject()
}
