package consumer

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/catalog"
)

func (h holding) has(partition catalog.PartitionID) bool {
	_, held := h[partition]
	return held
}

// stillOwned reports whether a member may still be reading any of these. One that
// does not say what it owns may be.
func (h holding) stillOwned(owned []catalog.PartitionID) bool {
	return len(h) > 0 && (owned == nil || slices.ContainsFunc(owned, h.has))
}

// reconcile takes a member one step towards its target: first it gives up what is
// no longer its own, and then it gets what is free.
func (g *Group) reconcile(m *member, owned []catalog.PartitionID, resubscribed bool, step *shard.Step) {
	if !resubscribed && (g.settled(m) || m.revoking.stillOwned(owned)) {
		return
	}
	// The target may be older than the subscription.
	subscribed := map[catalog.TopicID]bool{}
	for _, topic := range g.topicsOf(m, step.Catalog) {
		subscribed[topic.ID] = true
	}
	target := slices.DeleteFunc(slices.Clone(m.target), func(partition catalog.PartitionID) bool { return !subscribed[partition.Topic] })

	next := progress{epoch: m.epoch, previousEpoch: m.previousEpoch, state: unrevoked, assigned: holding{}, revoking: holding{}}
	maps.Copy(next.revoking, m.assigned)
	for _, partition := range target {
		if since, held := m.assigned[partition]; held {
			next.assigned[partition] = since
			delete(next.revoking, partition)
		}
	}
	if m.revoking.stillOwned(owned) {
		maps.Copy(next.revoking, m.revoking)
	}
	if !next.revoking.stillOwned(owned) {
		next.state, next.revoking = stable, nil
		if m.epoch != g.assignmentEpoch {
			next.epoch, next.previousEpoch = g.assignmentEpoch, m.epoch
		}
		for _, partition := range target {
			if owner := g.owners[partition]; owner != nil && owner != m {
				next.state = unreleased
			} else if !next.assigned.has(partition) {
				next.assigned[partition] = next.epoch
			}
		}
	}
	g.advance(m, next, step)
}

func (g *Group) advance(m *member, next progress, step *shard.Step) {
	if next.epoch == m.epoch && next.state == m.state && maps.Equal(next.assigned, m.assigned) && maps.Equal(next.revoking, m.revoking) {
		return
	}
	if next.state != unrevoked {
		m.revokeBy = time.Time{}
	} else if m.revokeBy.IsZero() || !maps.Equal(next.assigned, m.assigned) {
		m.mustRevoke(step)
	}
	wasUnsettled := g.unsettled > 0
	g.unindex(m)
	m.progress = next
	g.index(m)
	g.storeProgress(m, step)
	if wasUnsettled && g.unsettled == 0 && g.assignmentEpoch == g.epoch {
		step.Decide("group-stable", fmt.Sprintf("the last to reach its target was %v", m),
			"epoch %d has members=%d assignor=%s", g.epoch, len(g.members), g.assignor(),
		).Facts = bus.NewFacts(report.Settled{Generation: int32(g.epoch), Members: len(g.members)})
	}
}

func (m *member) mustRevoke(step *shard.Step) {
	m.revokeBy = step.Now.Add(m.rebalanceTimeout)
	step.WakeAt(m.revokeBy)
}
