package classic

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/refusal"
)

// Syncer waits for the outcome of a SyncGroup.
type Syncer = shard.Caller[*kmsg.SyncGroupResponse]

// Sync answers or parks a SyncGroup. If it returns an error, it has done neither.
func (g *Group) Sync(request *kmsg.SyncGroupRequest, caller *Syncer, step *shard.Step) error {
	m, err := g.findIn(Generation(request.Generation), request.MemberID, request.InstanceID)
	switch {
	case err != nil:
		return err
	case differ(request.ProtocolType, &g.protocolType), differ(request.Protocol, g.protocol):
		return refusal.New(kerr.InconsistentGroupProtocol, "the member names a protocol that the generation did not choose")
	case g.state == PreparingRebalance:
		return errRebalancing
	case g.state != Stable && m.id == g.leader:
		size := 0
		for _, assigned := range request.GroupAssignment {
			size += len(assigned.MemberAssignment)
		}
		if err := step.CheckGrowth(size - g.assignedBytes); err != nil {
			return err
		}
		g.assignedBytes = size
	}
	m.rejectSync(errRebalancing, step) // The client has given up on that one.
	m.syncing, m.owesSync = caller, false
	switch {
	case g.state == Stable:
		g.answerSync(m, step)
	case m.id == g.leader:
		g.assign(request.GroupAssignment, step)
	}
	return nil
}

func differ(a, b *string) bool { return a != nil && b != nil && *a != *b }

// assign makes the group stable. Nobody hears of it before it is committed, so a
// new coordinator knows every assignment that is being acted on.
func (g *Group) assign(assignments []kmsg.SyncGroupRequestGroupAssignment, step *shard.Step) {
	for _, m := range g.members {
		m.assignment = nil
	}
	for _, assigned := range assignments {
		if m := g.members[assigned.MemberID]; m != nil {
			m.assignment = assigned.MemberAssignment
		}
	}
	g.enter(Stable, step)
	g.store(step)
	for _, m := range g.ordered() {
		g.answerSync(m, step)
	}
	step.Decide("group-stable", fmt.Sprintf("its leader, %v, has assigned the work", g.members[g.leader]),
		"generation %d has members=%d protocol=%.200q", g.generation, len(g.members), *g.protocol,
	).Facts = bus.NewFacts(report.Settled{Generation: int32(g.generation), Members: len(g.members)})
}

func (g *Group) answerSync(m *member, step *shard.Step) {
	if m.syncing != nil {
		response := kmsg.NewPtrSyncGroupResponse()
		response.ProtocolType, response.Protocol, response.MemberAssignment = new(g.protocolType), g.protocol, m.assignment
		m.syncing.Answer(step, response, nil)
		m.syncing = nil
		m.heard(step)
	}
}

func (m *member) rejectSync(reason error, step *shard.Step) {
	if m.syncing != nil {
		m.syncing.Reject(step, reason)
		m.syncing = nil
		m.heard(step)
	}
}
