package consumer

import (
	"fmt"
	"log/slog"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
)

// Report says who the members are, and whom a rebalance is waiting for.
func (g *Group) Report() report.Group {
	told := report.Group{Generation: int32(g.epoch), Topics: g.topics.Names()}
	for _, m := range g.ordered() {
		member := g.reportOn(m)
		switch {
		case m.epoch == pauseEpoch:
			member.Owes, member.Due = report.Return, m.expiresAt
		case m.state == unrevoked:
			member.Owes, member.Due = report.Revoke, m.revokeBy
		case m.epoch != g.assignmentEpoch:
			member.Owes, member.Due = report.Heartbeat, m.expiresAt
		}
		told.Members = append(told.Members, member)
	}
	return told
}

func (g *Group) reportOn(m *member) report.Member {
	told := report.Member{
		ID: m.id, InstanceID: m.instanceID, Client: m.client, SessionTimeout: g.settings.SessionTimeout, RebalanceTimeout: m.rebalanceTimeout,
	}
	if !m.expiresAt.IsZero() {
		told.Heard = m.expiresAt.Add(-told.SessionTimeout)
	}
	return told
}

// change describes what a member did. This protocol lets a client give no reason.
func (g *Group) change(trigger report.Trigger, m *member, cause string, step *shard.Step) report.Change {
	change := report.Change{Cause: cause, Trigger: trigger, Generation: int32(g.epoch), First: g.epoch == firstEpoch, ConsumerProtocol: true}
	if m != nil {
		if change.Member = g.reportOn(m).Clipped(); !m.joinedAt.IsZero() {
			change.Tenure = step.Now.Sub(m.joinedAt)
		}
	}
	return change
}

// noteExit is quiet, since the rebalance that follows is logged with the same cause.
func (g *Group) noteExit(trigger report.Trigger, m *member, how string, step *shard.Step) report.Change {
	change := g.change(trigger, m, fmt.Sprintf("%v %s", m, how), step)
	decision := step.Decide("member-left", change.Cause, "%v, of %v", m, m.client)
	decision.Level, decision.Facts = slog.LevelDebug, bus.NewFacts(change)
	return change
}

func (p profile) subscription() map[string]bool {
	names := map[string]bool{}
	for _, name := range p.topics {
		names[name] = true
	}
	if p.pattern != "" {
		names["/"+p.pattern+"/"] = true
	}
	return names
}
