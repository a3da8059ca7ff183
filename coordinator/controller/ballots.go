package controller

// The elections that need the replicas' word for how complete their logs are: every
// one under the quorum rule, and under the ISR rule those for which no replica is
// known to be safe.
//
// A replica answers only when it has seen the epoch end, and acknowledges nothing of
// it afterwards. It need store no promise: after a restart it serves nothing until it
// has applied its own registration, which follows that end.

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// preferenceGrace is how long an election that could be decided waits for the answer
// of a replica that it would rather elect.
const preferenceGrace = 200 * time.Millisecond

// ballot is what the replicas of a leaderless partition have answered, in one leader epoch.
type ballot struct {
	epoch   batch.LeaderEpoch
	answers map[catalog.BrokerID]*replica.Petition
	// These are from the event that ended the last epoch, if this controller decided that.
	cause      string
	level      slog.Level
	lastResort catalog.BrokerID
	// graceEnds is zero until some replica could be elected.
	graceEnds time.Time
	// forcedAmong has the replicas that were alive when a client asked for an unclean
	// election, and have been since. The request lapses with the last of them: whichever
	// replica returns first, some day, may have nothing.
	forcedAmong []replica.Member
}

func (r *round) ballotOf(p *revision) *ballot {
	if open := r.ballots[p.ID]; open == nil || open.epoch != p.LeaderEpoch {
		r.ballots[p.ID] = &ballot{
			epoch: p.LeaderEpoch, answers: map[catalog.BrokerID]*replica.Petition{}, cause: p.cause, level: p.level, lastResort: p.lastResort,
		}
	}
	return r.ballots[p.ID]
}

// reviewBallots decides the elections whose grace has ended.
func (r *round) reviewBallots() {
	var due []catalog.PartitionID
	for id, open := range r.ballots {
		if !open.graceEnds.IsZero() && !r.now.Before(open.graceEnds) {
			due = append(due, id)
		}
	}
	slices.SortFunc(due, catalog.PartitionID.Compare)
	for _, id := range due {
		r.settle(r.revision(r.draft.Partition(id), ""))
	}
}

// logsOf returns the answers that still stand. A replica that has restarted since may have another log.
func (r *round) logsOf(open *ballot) map[catalog.BrokerID]replica.EpochEnd {
	logs := map[catalog.BrokerID]replica.EpochEnd{}
	for id, answer := range open.answers {
		if answer.From.Epoch == r.draft.Broker(id).Epoch {
			logs[id] = answer.Log
		}
	}
	return logs
}

// electByQuorum picks a replica whose log is as complete as those of enough trusted
// witnesses. Each committed record is in one of theirs, and so in its own.
func (r *round) electByQuorum(p *revision) {
	open := r.ballotOf(p)
	logs := r.logsOf(open)
	vouchers := func(candidate catalog.BrokerID) []catalog.BrokerID {
		return keep(without(p.Replicas, p.Distrusted...), func(id catalog.BrokerID) bool {
			log, answered := logs[id]
			return answered && log.Compare(logs[candidate]) <= 0
		})
	}
	preferred := keep(slices.Concat(p.ISR, without(p.Replicas, p.ISR...)), r.draft.Active)
	if slices.Contains(preferred, open.lastResort) {
		preferred = append(without(preferred, open.lastResort), open.lastResort)
	}
	awaited := false
	for _, candidate := range preferred {
		log, answered := logs[candidate]
		if awaited = awaited || !answered; !answered || len(vouchers(candidate)) < p.Witnesses() {
			continue
		}
		if open.graceEnds.IsZero() {
			open.graceEnds = r.now.Add(preferenceGrace)
		}
		if !awaited || !r.now.Before(open.graceEnds) {
			p.Leader, p.level = candidate, open.level
			p.enter(candidate)
			p.cause = fmt.Sprintf("its log, which ends at offset %d, is the most complete of those of %s",
				log.End, words.Brokers(vouchers(candidate)))
			if open.cause != "" {
				p.cause = open.cause + "; " + p.cause
			}
		}
		return
	}
	open.graceEnds = time.Time{}
}

// electMostComplete is for a partition with no replica that is known to be safe.
// If any replica still has every committed record, the most complete of them all
// does; so it waits for all, unless the topic would rather lose records than wait.
func (r *round) electMostComplete(p *revision) {
	open := r.ballotOf(p)
	logs, alive := r.logsOf(open), keep(p.Replicas, r.draft.Active)
	absent := without(p.Members(), alive...)
	open.forcedAmong = slices.DeleteFunc(open.forcedAmong, func(m replica.Member) bool {
		return !r.draft.Active(m.ID) || r.draft.Broker(m.ID).Epoch != m.Epoch
	})
	forced := len(open.forcedAmong) > 0
	if len(alive) == 0 || len(without(alive, slices.Collect(maps.Keys(logs))...)) > 0 ||
		(len(absent) > 0 && !forced && !r.shared().Topic(r.draft.Topic(p.ID.Topic).Configs).UncleanLeaderElection) {
		return
	}
	p.Leader = slices.MaxFunc(alive, func(a, b catalog.BrokerID) int { return logs[a].Compare(logs[b]) })
	// A committed record is on at least so many replicas, and is safe while one of those is trusted.
	doubted, holders := among(p.Distrusted, p.Members()), cmp.Or(p.Quorum, p.minISR)
	p.ISR, p.Eligible, p.level = nil, nil, slog.LevelWarn
	p.enter(p.Leader)
	end := logs[p.Leader].End
	p.cause = fmt.Sprintf("no replica was known to have every committed record, and of all their logs this is the most complete, ending at offset %d", end)
	if p.unclean = len(doubted) >= holders; p.unclean {
		p.cause += fmt.Sprintf("; %s may have lost data, so acknowledged records from there on may be lost", words.Brokers(doubted))
	}
	if len(absent) > 0 {
		p.unclean = true
		licence := "unclean.leader.election.enable is on"
		if forced {
			licence = "a client asked for an unclean election"
		}
		p.cause = fmt.Sprintf("%s; records from offset %d on, and any others that are only on %s, may be lost",
			licence, end, words.Brokers(absent))
	}
}
