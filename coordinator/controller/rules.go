package controller

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

// firstRebalance is how soon a new controller first looks at preferred leaders.
// A whole cluster that restarts comes up with its leaders bunched together.
const firstRebalance = 5 * time.Second

// rules is what the active controller knows beside the catalog. None of it is
// durable: a successor learns it again from heartbeats and reports.
type rules struct {
	self     catalog.BrokerID
	settings *config.Broker
	// since is when this controller took over, or last came out of a stall. No
	// broker is blamed for heartbeats that are missing from before then.
	since    time.Time
	sessions map[catalog.BrokerID]*session
	// ballots has one for each leaderless partition that this controller has had to do with.
	ballots     map[catalog.PartitionID]*ballot
	rebalanceAt time.Time
}

func newRules(self catalog.BrokerID, settings *config.Broker, now time.Time) *rules {
	return &rules{
		self: self, settings: settings, since: now,
		sessions:    map[catalog.BrokerID]*session{},
		ballots:     map[catalog.PartitionID]*ballot{},
		rebalanceAt: now.Add(min(firstRebalance, settings.LeaderImbalanceCheckInterval)),
	}
}

// round is the decisions that go into one change of the catalog. The next round
// starts only when this one is committed, so each decides on the true state, and
// all that arrives meanwhile shares one write.
type round struct {
	*rules
	draft    *catalog.Draft
	now      time.Time
	contacts map[catalog.BrokerID]bus.Contact
	// voters are those of the metadata quorum.
	voters []catalog.BrokerID
	// decisions are announced once the change is committed.
	decisions []bus.Decision
	// load is counted when placement first needs it.
	load map[catalog.BrokerID]*load
	// lookalikes has each topic's unified name, once that is needed.
	lookalikes map[string]bool
}

// begin starts a round with what the passing of time asks for.
func (r *rules) begin(current *catalog.Catalog, contacts map[catalog.BrokerID]bus.Contact, now time.Time) *round {
	round := &round{rules: r, draft: current.Edit(), now: now, contacts: contacts}
	round.reviewSessions()
	round.reviewBallots()
	if r.settings.AutoLeaderRebalance && !now.Before(r.rebalanceAt) {
		r.rebalanceAt = now.Add(r.settings.LeaderImbalanceCheckInterval)
		round.electPreferred()
	}
	return round
}

// execute decides a command. The outcome may be told once the round is committed.
func (r *round) execute(command Command) (outcome Outcome) {
	switch {
	case command.CreateTopic != nil:
		outcome = r.createTopic(command.CreateTopic)
	case command.DeleteTopic != nil:
		r.deleteTopic(command.DeleteTopic.ID)
	case command.AlterTopic != nil:
		outcome.Err = r.alterTopic(command.AlterTopic)
	case command.GrowTopic != nil:
		outcome.Err = r.growTopic(command.GrowTopic)
	case command.AlterBroker != nil:
		outcome.Err = r.alterBroker(command.AlterBroker)
	case command.Elect != nil:
		outcome.Err = r.electOnRequest(command.Elect)
	case command.Reassign != nil:
		outcome.Err = r.reassign(command.Reassign)
	case command.RemoveBroker != nil:
		outcome.Err = r.removeBroker(command.RemoveBroker)
	case command.AlterUser != nil:
		outcome.Err = r.alterUser(command.AlterUser)
	case command.AlterACLs != nil:
		outcome.Err = r.alterACLs(command.AlterACLs)
	case command.AlterQuota != nil:
		outcome.Err = r.alterQuota(command.AlterQuota)
	case command.AllocateProducers != nil:
		cluster := r.draft.Cluster
		outcome.FirstProducerID = cluster.NextProducerID
		cluster.NextProducerID += ProducerBlockSize
		r.draft.SetCluster(cluster)
	case command.Register != nil:
		if outcome.Err = r.register(command.Register); errors.Is(outcome.Err, kerr.InvalidUpdateVersion) {
			outcome.Registered = r.draft.LastRegistration(command.Register.Broker.ID).Epoch
		}
	case command.Petition != nil:
		outcome.Err = r.hear(command.Petition)
	default:
		outcome.Err = refusal.New(kerr.UnsupportedVersion, "the controller, %v, runs a release that lacks this command", r.self)
	}
	return outcome
}

// decide returns the decision, to which the caller may add until the next call.
func (r *round) decide(level slog.Level, kind string, about map[string]string, cause, format string, args ...any) *bus.Decision {
	summary := bus.Summary{About: about, Detail: fmt.Sprintf(format, args...)}
	r.decisions = append(r.decisions, bus.Decision{Kind: kind, Summary: summary, Cause: cause, Level: level})
	return &r.decisions[len(r.decisions)-1]
}
