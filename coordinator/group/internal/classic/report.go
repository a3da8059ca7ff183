package classic

import (
	"github.com/troupe/troupe/coordinator/group/report"
)

// Report says who the members are, and whom a rebalance is waiting for.
func (g *Group) Report() report.Group {
	told := report.Group{Generation: int32(g.generation), Expected: len(g.pending)}
	if g.gathering != nil {
		told.Gathering = g.deadline
	}
	for _, m := range g.ordered() {
		member := m.report()
		switch {
		case g.state == PreparingRebalance && m.joining == nil:
			member.Owes, member.Due = report.Join, g.deadline
		case g.state == CompletingRebalance && m.id == g.leader:
			member.Owes, member.Due = report.Assign, g.deadline
		}
		told.Members = append(told.Members, member)
	}
	return told
}

func (m *member) report() report.Member {
	told := report.Member{ID: m.id, Client: m.client, SessionTimeout: m.sessionTimeout, RebalanceTimeout: m.rebalanceTimeout}
	if m.instanceID != nil {
		told.InstanceID = *m.instanceID
	}
	if m.joining == nil && m.syncing == nil && !m.newcomer {
		told.Heard = m.expiresAt.Add(-m.sessionTimeout)
	}
	return told
}
