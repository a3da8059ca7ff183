package classic

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
)

// Report says who the members are, and whom a rebalance is waiting for.
func (g *Group) Report() report.Group {
	told := report.Group{Generation: int32(g.generation), Expected: len(g.pending), Topics: g.topics.Names()}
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

// change describes what a member did, with the reason that its client gave, if it gave one.
func (g *Group) change(trigger report.Trigger, m *member, cause string, reason *string, step *shard.Step) report.Change {
	change := report.Change{Cause: cause, Trigger: trigger, Member: m.report().Clipped(), Generation: int32(g.generation), First: g.generation == 0}
	if reason != nil && *reason != "" {
		change.Reason = fmt.Sprintf("%.255s", *reason)
		change.Cause += fmt.Sprintf(", saying %q", change.Reason)
	}
	if !m.joinedAt.IsZero() {
		change.Tenure = step.Now.Sub(m.joinedAt)
	}
	if g.protocol != nil {
		change.Assignor = fmt.Sprintf("%.255s", *g.protocol)
	}
	return change
}

// explainRejoin works out why a member asks for a rebalance, which the protocol need not say.
func (g *Group) explainRejoin(m *member, request *kmsg.JoinGroupRequest, step *shard.Step) report.Change {
	before, after := map[string]bool{}, map[string]bool{}
	var topics report.Change
	resubscribed := g.protocolType == ConsumerProtocol && addTopics(before, m.protocols) && addTopics(after, request.Protocols) &&
		report.Compare(&topics, before, after)
	trigger, cause := report.Rejoined, fmt.Sprintf("%v joined again, as after giving up partitions", m)
	// It is the leader that watches the topics.
	switch changed := topics; {
	case (resubscribed || m.id == g.leader) && g.topics != nil && report.Compare(&changed, g.topics, g.existingTopics(step)):
		trigger, topics, cause = report.TopicsChanged, changed, fmt.Sprintf("%v joined again, since a topic was created or deleted", m)
	case resubscribed:
		trigger, cause = report.Resubscribed, fmt.Sprintf("%v changed its subscription", m)
	case m.id == g.leader:
		cause = fmt.Sprintf("%v, the leader, joined again", m)
	}
	change := g.change(trigger, m, cause, request.Reason, step)
	change.Added, change.Removed = topics.Added, topics.Removed
	return change
}

func (g *Group) existingTopics(step *shard.Step) report.Topics {
	names, _ := g.Subscriptions(step.Catalog)
	return report.Existing(names, step.Catalog)
}
