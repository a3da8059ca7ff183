package consumer

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

func (m *member) heard(session time.Duration, step *shard.Step) {
	m.expiresAt = step.Now.Add(session)
	step.WakeAt(m.expiresAt)
}

func (g *Group) leave(request *Request, step *shard.Step) (*Response, error) {
	m, err := g.find(request.MemberID, request.InstanceID)
	if err != nil {
		return nil, err
	}
	if Epoch(request.MemberEpoch) == pauseEpoch {
		// Its partitions wait for its next run, until its session ends.
		g.noteExit(report.Paused, m, "stopped, and keeps its place as a static member", step)
		kept := holding{}
		for partition := range m.assigned {
			kept[partition] = joinEpoch
		}
		g.advance(m, progress{epoch: pauseEpoch, previousEpoch: m.epoch, assigned: kept}, step)
	} else {
		g.remove(m, step)
		g.review(g.noteExit(report.Left, m, "left", step), step)
	}
	response := kmsg.NewPtrConsumerGroupHeartbeatResponse()
	response.MemberID, response.MemberEpoch = &request.MemberID, request.MemberEpoch
	return response, nil
}

// Leave serves LeaveGroup, by which an operator removes members under either
// protocol. It returns the outcome for each.
func (g *Group) Leave(leaving []kmsg.LeaveGroupRequestMember, step *shard.Step) []error {
	outcomes, change := make([]error, len(leaving)), report.Change{}
	for i, named := range leaving {
		id := named.MemberID
		if static := g.static[orEmpty(named.InstanceID)]; id == "" && static != nil {
			id = static.id
		}
		var m *member
		if m, outcomes[i] = g.find(id, named.InstanceID); m != nil {
			g.remove(m, step)
			change = g.noteExit(report.Removed, m, "was removed by an operator", step)
		}
	}
	if change.Cause != "" {
		g.review(change, step)
	}
	return outcomes
}

// Resume gives every member a whole session, and its whole time to revoke.
func (g *Group) Resume(step *shard.Step) {
	g.reindex()
	for _, m := range g.members {
		if m.heard(g.settings.SessionTimeout, step); m.state == unrevoked {
			m.mustRevoke(step)
		}
	}
}

// Tick drops those who are out of time.
func (g *Group) Tick(step *shard.Step) {
	var change report.Change
	for _, m := range g.ordered() {
		switch {
		case step.Due(m.expiresAt):
			change = g.expel(m, report.MissedHeartbeats, fmt.Sprintf("sent no heartbeat for group.consumer.session.timeout.ms (%v)", words.Duration(g.settings.SessionTimeout)), step)
		case !m.revokeBy.IsZero() && step.Due(m.revokeBy):
			change = g.expel(m, report.MissedRevocation, fmt.Sprintf("did not give up its partitions within max.poll.interval.ms (%v)", words.Duration(m.rebalanceTimeout)), step)
		}
	}
	if change.Cause != "" {
		g.review(change, step)
	}
}

func (g *Group) expel(m *member, trigger report.Trigger, fault string, step *shard.Step) report.Change {
	change := g.change(trigger, m, fmt.Sprintf("%v %s", m, fault), step)
	g.remove(m, step)
	step.Decide("member-dropped", "it "+fault, "%v, of %v", m, m.client).Facts = bus.NewFacts(change)
	return change
}

// AdmitCommit checks who commits offsets. A commit that was on its way while the
// member's epoch moved on is taken for the partitions that it has held all along.
func (g *Group) AdmitCommit(id string, epoch Epoch, knowsEpochs bool, partitions []catalog.PartitionID) error {
	if epoch < 0 && len(g.members) == 0 {
		return nil // It is an operator's, or a consumer's that assigns itself partitions.
	}
	m, err := g.find(id, nil)
	switch {
	case err != nil:
		return err
	case !knowsEpochs:
		return refusal.New(kerr.UnsupportedVersion, "a member of a consumer group must use OffsetCommit version 9 or later")
	case epoch == m.epoch:
		return nil
	case epoch > m.epoch:
		return m.stale(epoch)
	}
	for _, partition := range partitions {
		since, held := m.assigned[partition]
		if !held {
			since, held = m.revoking[partition]
		}
		if !held || epoch < since {
			return m.stale(epoch)
		}
	}
	return nil
}

// AdmitFetch checks who fetches offsets. Anyone may who names no member.
func (g *Group) AdmitFetch(id *string, epoch Epoch) error {
	if id == nil && epoch < 0 {
		return nil
	}
	m, err := g.find(orEmpty(id), nil)
	if err == nil && epoch != m.epoch {
		return m.stale(epoch)
	}
	return err
}

func (m *member) stale(epoch Epoch) error {
	return refusal.New(kerr.StaleMemberEpoch, "the member's epoch is %d, not %d", m.epoch, epoch)
}
