package classic

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
)

// gathering is the wait of a group that was empty. Members tend to start
// together, and each would otherwise cause a rebalance of its own.
type gathering struct {
	// until is the latest that it may end.
	until time.Time
	// grew means that a member has come since the deadline was set.
	grew bool
}

// rebalance makes every member join again, unless they are doing so already.
func (g *Group) rebalance(change report.Change, step *shard.Step) {
	if g.state != PreparingRebalance {
		step.Decide("rebalance", change.Cause, "generation %d ends", g.generation).Facts = bus.NewFacts(change)
		for _, m := range g.ordered() {
			if m.rejectSync(errRebalancing, step); g.state == CompletingRebalance {
				m.assignment = nil // The generation that ends gave it none.
			}
		}
		g.deadline = step.Now.Add(g.rebalanceTimeout())
		if g.state == Empty {
			g.gathering = &gathering{until: g.deadline}
			g.deadline = step.Now.Add(g.settings.InitialRebalanceDelay)
		}
		g.enter(PreparingRebalance, step)
	}
	g.completeJoinIfDue(step)
}

func (g *Group) rebalanceTimeout() (longest time.Duration) {
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

func (g *Group) completeJoinIfDue(step *shard.Step) {
	if g.state != PreparingRebalance {
		return
	}
	everyone := g.joined == len(g.members) && len(g.pending) == 0
	if (!everyone || g.gathering != nil) && !step.Due(g.deadline) {
		return
	}
	if wait := g.gathering; wait != nil && wait.grew {
		wait.grew = false
		g.deadline = step.Now.Add(min(g.settings.InitialRebalanceDelay, wait.until.Sub(step.Now)))
		if !step.Due(g.deadline) {
			return
		}
	}
	g.gathering = nil
	g.completeJoin(step)
}

// completeJoin starts the next generation with those who have come. A static
// member keeps its place until its session ends.
func (g *Group) completeJoin(step *shard.Step) {
	for _, m := range g.ordered() {
		if m.joining == nil && m.instanceID == nil {
			g.expel(m, report.MissedJoin, fmt.Sprintf("did not join the rebalance within max.poll.interval.ms (%v)", words.Duration(m.rebalanceTimeout)), step)
		}
	}
	members := g.ordered()
	if len(members) == 0 {
		g.generation, g.protocol, g.leader, g.deadline = g.generation+1, nil, "", time.Time{}
		g.members, g.static, g.supporters, g.topics, g.assignedBytes = nil, nil, nil, nil, 0
		g.enter(Empty, step)
		g.store(step)
		step.Decide("group-empty", "its last member has gone", "generation %d has no members", g.generation)
		return
	}
	g.deadline = step.Now.Add(g.rebalanceTimeout())
	if leader := g.members[g.leader]; leader == nil || leader.joining == nil {
		at := slices.IndexFunc(members, func(m *member) bool { return m.joining != nil })
		if at < 0 {
			// The first to come ends the wait, or else their sessions do.
			g.deadline = step.Now
			return
		}
		g.leader = members[at].id
	}
	step.WakeAt(g.deadline)
	g.generation, g.protocol = g.generation+1, new(g.vote())
	g.enter(CompletingRebalance, step)
	g.topics = g.existingTopics(step)
	for _, m := range members {
		m.newcomer, m.owesSync = false, true
		if m.joining != nil {
			m.heard(step)
			g.answerJoin(m, g.joinResponse(m), step)
		}
	}
}

// vote returns the protocol that most members prefer, of those that all know.
func (g *Group) vote() (winner string) {
	votes := map[string]int{}
	for _, m := range g.ordered() {
		for _, protocol := range m.protocols {
			if g.supporters[protocol.Name] == len(g.members) {
				if votes[protocol.Name]++; votes[protocol.Name] > votes[winner] {
					winner = protocol.Name
				}
				break
			}
		}
	}
	return winner
}

func (g *Group) expel(m *member, trigger report.Trigger, fault string, step *shard.Step) report.Change {
	change := g.change(trigger, m, fmt.Sprintf("%v %s", m, fault), nil, step)
	g.remove(m, errUnknownMember, step)
	step.Decide("member-dropped", "it "+fault, "%v, of %v", m, m.client).Facts = bus.NewFacts(change)
	return change
}
