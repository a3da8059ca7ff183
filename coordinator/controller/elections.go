package controller

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/catalog"
)

// revision is a partition while one event is applied to it. Its slices are
// replaced, never changed, since the catalog shares them.
type revision struct {
	catalog.Partition
	was    *catalog.Partition
	minISR int
	cause  string
	// level is how loudly a change is logged. One that follows from a broker's
	// coming or going is quiet, since that is logged once for all partitions.
	level slog.Level
	// newEpoch ends the leader epoch even if the leader stays.
	newEpoch bool
	// touched moves the partition epoch on even if nothing else changes.
	touched bool
	// lastResort is elected only if nobody else can be.
	lastResort catalog.BrokerID
	// unclean means that its new leader may lack committed records.
	unclean bool
}

// The tags of decisions about a partition. An election may change the ISR too, so no kind counts these.
const (
	TagISRShrink       = "isr-shrink"
	TagISRExpansion    = "isr-expansion"
	TagUncleanElection = "unclean-election"
)

// Revised is the facts of a decision about a partition.
type Revised struct {
	Was, Now *catalog.Partition
	// Unclean means that its new leader may lack committed records.
	Unclean bool
}

func (p *revision) tags() (tags []string) {
	if len(without(among(p.was.ISR, p.Replicas), p.ISR...)) > 0 {
		tags = append(tags, TagISRShrink)
	}
	if len(without(p.ISR, p.was.ISR...)) > 0 {
		tags = append(tags, TagISRExpansion)
	}
	if p.unclean {
		tags = append(tags, TagUncleanElection)
	}
	return tags
}

func (r *round) revision(partition *catalog.Partition, cause string) *revision {
	return &revision{Partition: *partition, was: partition, minISR: r.draft.MinISR(partition), cause: cause, level: slog.LevelDebug}
}

// revise applies an event to each partition that a broker holds.
func (r *round) revise(broker catalog.BrokerID, cause string, event func(*revision)) {
	for partition := range r.draft.Partitions() {
		if slices.Contains(partition.Replicas, broker) {
			p := r.revision(partition, cause)
			event(p)
			r.settle(p)
		}
	}
}

// exit takes replicas out of the ISR. If that leaves it below the minimum,
// nothing more can commit, so they keep all committed records and stay eligible.
func (p *revision) exit(ids ...catalog.BrokerID) {
	leaving := among(p.ISR, ids)
	p.ISR = without(p.ISR, ids...)
	if len(p.ISR) < p.minISR && p.Quorum == 0 {
		p.Eligible = slices.Concat(p.Eligible, leaving)
	}
	if slices.Contains(ids, p.Leader) {
		p.Leader, p.newEpoch = catalog.NoBroker, true
	}
}

func (p *revision) enter(id catalog.BrokerID) {
	p.ISR = keep(p.Replicas, func(replica catalog.BrokerID) bool { return replica == id || slices.Contains(p.ISR, replica) })
	p.Eligible, p.Distrusted = without(p.Eligible, id), without(p.Distrusted, id)
	p.promote(id)
}

// distrust keeps every safe election from resting on a replica that has left the ISR.
func (p *revision) distrust(id catalog.BrokerID) {
	p.Eligible, p.Distrusted = without(p.Eligible, id), append(without(p.Distrusted, id), id)
}

// seat follows the partition's settings, and finds a leader if one is needed and a safe one exists.
func (r *round) seat(p *revision) {
	if wanted := r.draft.WantedQuorum(&p.Partition); wanted != p.WantedQuorum {
		p.WantedQuorum, p.newEpoch = wanted, true
	}
	if p.Leader == catalog.NoBroker {
		r.elect(p)
	}
}

// settle draws the consequences of an event, and stores the result.
func (r *round) settle(p *revision) {
	if r.seat(p); r.advanceMove(p) {
		r.seat(p)
	}
	if len(p.ISR) >= p.minISR || p.Quorum > 0 {
		p.Eligible = nil
	}
	p.newEpoch = p.newEpoch || p.Leader != p.was.Leader
	setsChanged := !slices.Equal(p.ISR, p.was.ISR) || !slices.Equal(p.Eligible, p.was.Eligible) || !slices.Equal(p.Distrusted, p.was.Distrusted)
	if !p.newEpoch && !setsChanged && !p.touched {
		return
	}
	p.Epoch++
	if p.newEpoch {
		p.LeaderEpoch++
	}
	r.draft.PutPartition(p.Partition)
	if p.Leader == catalog.NoBroker {
		r.ballotOf(p)
	} else {
		delete(r.ballots, p.ID)
	}
	explained := len(r.decisions)
	if r.explain(p); len(r.decisions) > explained {
		decision := &r.decisions[explained]
		decision.Tags, decision.Subject = p.tags(), p.ID.Subject()
		decision.Facts = bus.NewFacts(Revised{Was: p.was, Now: &p.Partition, Unclean: p.unclean})
	}
}

func (r *round) explain(p *revision) {
	sets := "isr=" + catalog.FormatBrokers(p.ISR)
	if len(p.Eligible) > 0 {
		sets += " eligible=" + catalog.FormatBrokers(p.Eligible)
	}
	if p.Quorum > 0 && len(p.Distrusted) > 0 {
		sets += " distrusted=" + catalog.FormatBrokers(p.Distrusted)
	}
	about, leaderless := catalog.About(r.draft.Topic(p.ID.Topic).Name, p.ID.Index), p.Leader == catalog.NoBroker
	switch {
	case leaderless && p.Quorum > 0 && !p.HasWitnesses(r.draft.Active):
		r.decide(slog.LevelWarn, "offline", about, p.cause, "no replica can safely lead epoch %d: the quorum rule needs %d of %s alive and trusted; %s",
			p.LeaderEpoch, p.Witnesses(), words.Brokers(p.Members()), sets)
	case p.newEpoch && leaderless && p.Quorum > 0:
		r.decide(slog.LevelDebug, "ballot", about, p.cause, "epoch %d has no leader until %d replicas have told how complete their logs are; %s",
			p.LeaderEpoch, p.Witnesses(), sets)
	case p.newEpoch && leaderless:
		r.decide(slog.LevelWarn, "offline", about, p.cause, "no replica can safely lead epoch %d; %s", p.LeaderEpoch, sets)
	case p.newEpoch:
		r.decide(p.level, "election", about, p.cause, "%v leads epoch %d; %s", p.Leader, p.LeaderEpoch, sets)
	case p.Quorum != p.was.Quorum && p.Quorum > 0:
		r.decide(slog.LevelInfo, "commit-rule", about, p.cause, "a record now commits once any %d replicas hold it", p.Quorum)
	case p.Quorum != p.was.Quorum:
		r.decide(slog.LevelInfo, "commit-rule", about, p.cause, "a record now commits once all in-sync replicas hold it")
	case !slices.Equal(p.ISR, p.was.ISR) || !slices.Equal(p.Eligible, p.was.Eligible):
		r.decide(p.level, "isr", about, p.cause, "%s, was %s", sets, catalog.FormatBrokers(p.was.ISR))
	}
}

// elect tries each way to a leader, the safest first. Answers count only in the epoch that they were given in.
func (r *round) elect(p *revision) {
	answersStand := !p.newEpoch && p.was.Leader == catalog.NoBroker
	if p.Quorum == 0 {
		r.electSafely(p)
	} else if answersStand {
		r.electByQuorum(p)
	}
	if p.Leader == catalog.NoBroker && answersStand && r.ballotOf(p).graceEnds.IsZero() {
		r.electMostComplete(p)
	}
}

// electSafely picks a replica that is known to hold every committed record.
func (r *round) electSafely(p *revision) {
	candidates := p.ISR
	if len(candidates) == 0 {
		candidates = keep(p.Replicas, func(id catalog.BrokerID) bool { return slices.Contains(p.Eligible, id) && r.draft.Active(id) })
	}
	if others := without(candidates, p.lastResort); len(others) > 0 {
		candidates = others
	}
	if len(candidates) > 0 {
		p.Leader = candidates[0]
		p.enter(p.Leader)
	}
}

func keep(ids []catalog.BrokerID, wanted func(catalog.BrokerID) bool) (kept []catalog.BrokerID) {
	for _, id := range ids {
		if wanted(id) {
			kept = append(kept, id)
		}
	}
	return kept
}

// among keeps the order of ids.
func among(ids, wanted []catalog.BrokerID) []catalog.BrokerID {
	return keep(ids, func(id catalog.BrokerID) bool { return slices.Contains(wanted, id) })
}

func without(ids []catalog.BrokerID, unwanted ...catalog.BrokerID) []catalog.BrokerID {
	return keep(ids, func(id catalog.BrokerID) bool { return !slices.Contains(unwanted, id) })
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
