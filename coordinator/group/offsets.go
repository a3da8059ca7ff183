package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/group/internal/classic"
	"github.com/troupe/troupe/coordinator/group/internal/consumer"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// place is a partition as an offset's key names it.
type place struct {
	topic string
	index int32
}

type committed struct {
	Offset
	// topic keeps the offset from applying to a later topic of the same name.
	topic catalog.TopicID
	at    time.Time
	// expiresAt is zero unless the client chose its own retention.
	expiresAt time.Time
	// order is its place among the group's commits.
	order uint64
}

func (g *Group) commit(commit *Commit, step *shard.Step) error {
	producer, admit := batch.NoProducerID, g.admitCommit
	if commit.Producer != nil {
		producer, admit = commit.Producer.ID, g.admitTransactionalCommit
	}
	if err := admit(commit, step); err != nil {
		return err
	}
	if err := g.checkRoom(commit, step); err != nil {
		return err
	}
	for i, partition := range commit.Partitions {
		// A topic that has just been deleted takes its offsets with it.
		if topic := step.Catalog.Topic(partition.Topic); topic != nil {
			offset := committed{Offset: commit.Offsets[i], topic: topic.ID, at: step.Now}
			if commit.Retention != nil {
				offset.expiresAt = step.Now.Add(*commit.Retention)
			}
			g.storeOffset(producer, place{topic.Name, partition.Index}, offset, step)
		}
	}
	return nil
}

// firstModernCommit is the first OffsetCommit that knows of consumer groups, and
// can say GROUP_ID_NOT_FOUND.
const firstModernCommit = 9

func (g *Group) admitCommit(commit *Commit, step *shard.Step) error {
	switch {
	case g.isConsumer():
		return g.consumer.AdmitCommit(commit.MemberID, consumer.Epoch(commit.Generation), commit.Version >= firstModernCommit, commit.Partitions)
	case g.exists() || commit.Generation < 0:
		return g.classic.AdmitCommit(commit.MemberID, commit.InstanceID, classic.Generation(commit.Generation), step)
	case commit.Version >= firstModernCommit:
		return g.notFound("")
	}
	return errNoSuchGeneration
}

var errNoSuchGeneration = refusal.New(kerr.IllegalGeneration, "the group, or the member, is not in that generation")

func (g *Group) fetch(fetch *Fetch, c *catalog.Catalog) (map[catalog.PartitionID]Offset, error) {
	if g.isConsumer() {
		if err := g.consumer.AdmitFetch(fetch.MemberID, consumer.Epoch(fetch.MemberEpoch)); err != nil {
			return nil, err
		}
	}
	found := map[catalog.PartitionID]Offset{}
	note := func(where place) {
		if offset, ok := g.offsets[where]; ok && c.Topic(offset.topic) != nil {
			found[catalog.PartitionID{Topic: offset.topic, Index: where.index}] = offset.Offset
		}
		if topic := c.TopicNamed(where.topic); fetch.RequireStable && topic != nil && g.isPending(where) {
			found[catalog.PartitionID{Topic: topic.ID, Index: where.index}] = unstable
		}
	}
	if fetch.All {
		for where := range g.offsets {
			note(where)
		}
	}
	for _, partition := range fetch.Partitions {
		if topic := c.Topic(partition.Topic); topic != nil {
			note(place{topic.Name, partition.Index})
		}
	}
	return found, nil
}

func (g *Group) deleteOffsets(partitions []catalog.PartitionID, step *shard.Step) (subscribed map[catalog.TopicID]bool, err error) {
	topics, known := g.members().Subscriptions(step.Catalog)
	switch protocolType, _ := g.members().Listing(); {
	case !g.exists():
		return nil, g.notFound("")
	case !known && protocolType != classic.ConsumerProtocol:
		return nil, refusal.New(kerr.NonEmptyGroup, "the group has members, and they are not consumers")
	}
	subscribed = map[catalog.TopicID]bool{}
	doomed := map[place]bool{}
	for _, partition := range partitions {
		switch topic := step.Catalog.Topic(partition.Topic); {
		case topic == nil:
		case !known || topics[topic.Name]:
			subscribed[topic.ID] = true
		default:
			doomed[place{topic.Name, partition.Index}] = true
		}
	}
	g.dropOffsets("a client asked for it", step, func(where place, _ committed) bool { return doomed[where] })
	return subscribed, nil
}

// TopicsDeleted implements shard.Machine.
func (g *Group) TopicsDeleted(step *shard.Step) {
	g.dropOffsets("their topic was deleted", step, func(_ place, offset committed) bool { return step.Catalog.Topic(offset.topic) == nil })
}

// Sweep implements shard.Machine. An offset lasts for as long as a member may need
// it. After that its retention runs from its commit, or from when the group
// emptied if that is later. An empty group goes with its last offset.
func (g *Group) Sweep(step *shard.Step) {
	g.TopicsDeleted(step)
	topics, known := g.members().Subscriptions(step.Catalog)
	if !known {
		return
	}
	emptySince, empty := g.members().EmptySince()
	// In a rebalance, the member that reads a topic may be about to come back.
	if _, state := g.members().Listing(); !empty && state != string(classic.Stable) {
		return
	}
	retention := g.settings.OffsetRetention
	cause := fmt.Sprintf("no member has read their topic for offsets.retention.minutes (%v), or for the time given with them", words.Duration(retention))
	g.dropOffsets(cause, step, func(where place, offset committed) bool {
		switch {
		case topics[where.topic], g.isPending(where):
			return false
		case !offset.expiresAt.IsZero():
			return !step.Now.Before(offset.expiresAt)
		}
		return step.Now.Sub(offset.at) >= retention && (!empty || step.Now.Sub(emptySince) >= retention)
	})
	if empty && len(g.offsets) == 0 && len(g.pending) == 0 && g.exists() && !g.classic.Expecting() {
		g.erase("it has no members and no offsets", step)
	}
}

func (g *Group) dropOffsets(cause string, step *shard.Step, doomed func(place, committed) bool) {
	if erased := g.eraseOffsets(step, doomed); erased > 0 {
		step.Decide("offsets-deleted", cause, "offsets=%d, leaving %d", erased, len(g.offsets))
	}
}

func (g *Group) eraseOffsets(step *shard.Step, doomed func(place, committed) bool) int {
	var places []place
	for _, offsets := range slices.AppendSeq([]map[place]committed{g.offsets}, maps.Values(g.pending)) {
		for where, offset := range offsets {
			if doomed(where, offset) {
				places = append(places, where)
			}
		}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index)) })
	places = slices.Compact(places)
	for _, where := range places {
		g.removeOffset(where)
		step.MayCut() // Each tombstone repeats the group's id, and stands on its own.
		step.Store(g.offsetKey(where), nil)
	}
	return len(places)
}
