package classic

import (
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
)

// Heartbeat keeps a member's session alive, and tells it of a rebalance.
func (g *Group) Heartbeat(request *kmsg.HeartbeatRequest, step *shard.Step) error {
	m, err := g.findIn(Generation(request.Generation), request.MemberID, request.InstanceID)
	if err != nil {
		return err
	}
	if !m.newcomer {
		m.heard(step)
	}
	if g.state == PreparingRebalance {
		return errRebalancing
	}
	return nil
}

// AdmitCommit checks who commits offsets. A commit counts as a heartbeat. While
// members are still joining it is allowed, so that they can save their progress.
func (g *Group) AdmitCommit(id string, instanceID *string, generation Generation, step *shard.Step) error {
	if generation < 0 && g.state == Empty {
		return nil // It is an operator's, or a consumer's that assigns itself partitions.
	}
	m, err := g.findIn(generation, id, instanceID)
	switch {
	case err != nil:
		return err
	case g.state == CompletingRebalance:
		return errRebalancing
	case !m.newcomer:
		m.heard(step)
	}
	return nil
}

// CheckMember refuses whoever is not a member of the present generation.
func (g *Group) CheckMember(id string, instanceID *string, generation Generation) error {
	_, err := g.findIn(generation, id, instanceID)
	return err
}

// Leave removes members, and returns the outcome for each.
func (g *Group) Leave(leaving []kmsg.LeaveGroupRequestMember, step *shard.Step) []error {
	outcomes, change := make([]error, len(leaving)), report.Change{}
	for i, named := range leaving {
		if _, pending := g.pending[named.MemberID]; pending {
			delete(g.pending, named.MemberID)
			continue
		}
		id, trigger, how := named.MemberID, report.Left, "left"
		if id == "" && named.InstanceID != nil && g.static[*named.InstanceID] != nil {
			id, trigger, how = g.static[*named.InstanceID].id, report.Removed, "was removed by an operator"
		}
		var m *member
		if m, outcomes[i] = g.find(id, named.InstanceID); m != nil {
			change = g.change(trigger, m, fmt.Sprintf("%v %s", m, how), named.Reason, step)
			g.remove(m, errUnknownMember, step)
			decision := step.Decide("member-left", change.Cause, "%v, of %v", m, m.client)
			if decision.Facts = bus.NewFacts(change); g.state != PreparingRebalance {
				decision.Level = slog.LevelDebug // The rebalance is logged with the same cause.
			}
		}
	}
	g.carryOn(change, step)
	return outcomes
}

// carryOn follows a departure. Only a member's has a cause, and needs a rebalance.
func (g *Group) carryOn(change report.Change, step *shard.Step) {
	if change.Cause != "" {
		g.rebalance(change, step)
	} else {
		g.completeJoinIfDue(step)
	}
}

// Resume gives every member a whole session, and any rebalance its whole time.
func (g *Group) Resume(step *shard.Step) {
	for _, m := range g.members {
		if !m.newcomer {
			m.heard(step)
		}
	}
	if !g.deadline.IsZero() && g.gathering == nil {
		g.deadline = step.Now.Add(g.rebalanceTimeout())
	}
	if g.topics == nil && len(g.members) > 0 {
		g.topics = g.existingTopics(step)
	}
	if len(g.members) > g.settings.MaxSize {
		cause := fmt.Sprintf("it has more members than group.max.size (%d)", g.settings.MaxSize)
		g.rebalance(report.Change{Cause: cause, Trigger: report.TooLarge, Generation: int32(g.generation)}, step)
	}
}

// Tick drops those who are out of time.
func (g *Group) Tick(step *shard.Step) {
	maps.DeleteFunc(g.pending, func(_ string, expiry time.Time) bool { return step.Due(expiry) })
	syncOver := g.state != PreparingRebalance && !g.deadline.IsZero() && step.Due(g.deadline)
	if syncOver {
		g.deadline = time.Time{}
	}
	var change report.Change
	for _, m := range g.ordered() {
		switch {
		case syncOver && m.owesSync:
			change = g.expel(m, report.MissedSync, fmt.Sprintf("sent no SyncGroup within max.poll.interval.ms (%v)", words.Duration(m.rebalanceTimeout)), step)
		case m.newcomer && step.Due(m.expiresAt):
			change = g.expel(m, report.MissedFirstRebalance, fmt.Sprintf("waited %v for its first rebalance", words.Duration(g.settings.NewcomerPatience)), step)
		case m.joining == nil && m.syncing == nil && step.Due(m.expiresAt):
			// One that is parked cannot send heartbeats. Its answer restarts its session.
			change = g.expel(m, report.MissedHeartbeats, fmt.Sprintf("sent no heartbeat for session.timeout.ms (%v)", words.Duration(m.sessionTimeout)), step)
		}
	}
	g.carryOn(change, step)
}
