package consumer

import (
	"github.com/troupe/troupe/coordinator/group/report"
)

// Report says who the members are, and whom a rebalance is waiting for.
func (g *Group) Report() report.Group {
	told := report.Group{Generation: int32(g.epoch)}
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
