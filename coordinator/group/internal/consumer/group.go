// Package consumer is the membership of a group under the consumer protocol
// (KIP-848), which has no barrier. Three epochs follow one another:
//
//   - The group's moves on when its members, subscriptions or topics change.
//   - The assignment's catches up when the coordinator computes a new target.
//   - A member's catches up once it has given up what is no longer its own.
//
// A partition has at most one owner: the next gets it only when the last has let
// go of it, or has been dropped.
package consumer

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

// Epoch is a group's, an assignment's or a member's.
type Epoch int32

// A heartbeat gives these epochs meanings of their own.
const (
	joinEpoch  Epoch = 0
	leaveEpoch Epoch = -1
	// pauseEpoch is a static member's, from when it stops until its next run.
	pauseEpoch Epoch = -2

	firstEpoch Epoch = 1
)

// Group is a consumer group.
type Group struct {
	id       string
	settings *config.ConsumerGroups
	newID    func() string
	stored   bool

	epoch Epoch
	// topicsHash stands for the subscribed topics' ids and sizes in that epoch.
	topicsHash int64
	// checked is the catalog against which the hash was last found to hold.
	checked catalog.Version
	// topics are as that catalog had them. They only explain the next rebalance.
	topics report.Topics

	assignmentEpoch Epoch
	assignedAt      time.Time

	members map[string]*member

	// These follow from the members. They are nil until Resume or a first member.
	static map[string]*member
	owners map[catalog.PartitionID]*member
	// unsettled counts the members that have yet to reach the target.
	unsettled int
	// byName and byPattern count the subscribers.
	byName    tally[string]
	byPattern tally[watch]
	patterns  map[string]*matcher
	// These are the sizes of the members' profiles, and of patterns.
	profileBytes, patternBytes int
}

type member struct {
	id string
	profile
	progress
	target []catalog.PartitionID

	// revokeBy is zero unless the member has partitions to give up.
	expiresAt, revokeBy time.Time
	// joinedAt is zero for a member that was replayed.
	joinedAt time.Time
}

// profile is what a member says of itself.
type profile struct {
	// An id, a pattern or an assignor that is absent is "".
	instanceID, rackID string
	client             shard.Client
	// topics is sorted, and names none twice.
	topics           []string
	pattern          string
	assignor         string
	rebalanceTimeout time.Duration
}

// progress is how far a member has come towards its target.
type progress struct {
	epoch, previousEpoch Epoch
	state                memberState
	// These are replaced, never changed.
	assigned, revoking holding
}

// holding gives the epoch in which a member was given each of its partitions.
type holding map[catalog.PartitionID]Epoch

func (h holding) sorted() []catalog.PartitionID {
	return slices.SortedFunc(maps.Keys(h), comparePartitions)
}

func comparePartitions(a, b catalog.PartitionID) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

// memberState is stored, by Kafka's numbers.
type memberState int8

const (
	stable memberState = 0
	// unrevoked members must give up partitions before their epoch moves on.
	unrevoked memberState = 1
	// unreleased members wait for partitions that others still own.
	unreleased memberState = 2
)

func (m *member) String() string { return fmt.Sprintf("member %.200q", m.id) }

// New returns an empty group. Members that bring no id get one from newID.
func New(id string, settings *config.ConsumerGroups, newID func() string) *Group {
	return &Group{id: id, settings: settings, newID: newID, epoch: firstEpoch, assignmentEpoch: firstEpoch, members: map[string]*member{}}
}

// Exists reports whether the group has, or has had, a member.
func (g *Group) Exists() bool { return g.stored }

// EmptySince reports whether the group is empty, and since when.
func (g *Group) EmptySince() (time.Time, bool) { return g.assignedAt, len(g.members) == 0 }

// Listing returns the group's protocol type and state.
func (g *Group) Listing() (protocolType, state string) {
	switch {
	case len(g.members) == 0:
		state = "Empty"
	case g.assignmentEpoch < g.epoch:
		state = "Assigning"
	case g.unsettled > 0:
		state = "Reconciling"
	default:
		state = "Stable"
	}
	return "consumer", state
}

// ordered returns the members by id, so that one history has one outcome.
func (g *Group) ordered() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return cmp.Compare(a.id, b.id) })
}

func (g *Group) settled(m *member) bool { return m.state == stable && m.epoch == g.assignmentEpoch }

// reindex works out all that follows from the members.
func (g *Group) reindex() {
	g.static, g.owners, g.unsettled = map[string]*member{}, map[catalog.PartitionID]*member{}, 0
	g.byName, g.byPattern, g.profileBytes = tally[string]{}, tally[watch]{}, 0
	for _, m := range g.members {
		g.index(m)
	}
}

// A member is unindexed before it is changed, and indexed again afterwards.
func (g *Group) index(m *member) {
	if m.instanceID != "" {
		g.static[m.instanceID] = m
	}
	for _, held := range [...]holding{m.assigned, m.revoking} {
		for partition := range held {
			if owner := g.owners[partition]; owner != nil && owner != m {
				panic(fmt.Sprintf("%v and %v both own partition %d of topic %v", owner, m, partition.Index, partition.Topic))
			}
			g.owners[partition] = m
		}
	}
	g.count(m, +1)
}

func (g *Group) unindex(m *member) {
	delete(g.static, m.instanceID)
	for _, held := range [...]holding{m.assigned, m.revoking} {
		for partition := range held {
			delete(g.owners, partition)
		}
	}
	g.count(m, -1)
}

func (g *Group) count(m *member, change int) {
	if !g.settled(m) {
		g.unsettled += change
	}
	g.profileBytes += change * (len(m.id) + m.size())
	g.byName.add(change, m.topics...)
	g.byPattern.add(change, m.watch())
}

// tally holds only the names whose count is above 0.
type tally[K comparable] map[K]int

func (t tally[K]) add(change int, names ...K) {
	for _, name := range names {
		if t[name] += change; t[name] == 0 {
			delete(t, name)
		}
	}
}

func (g *Group) add(m *member, step *shard.Step) {
	if g.static == nil {
		g.reindex()
	}
	g.members[m.id] = m
	g.index(m)
	g.storeProfile(m, step)
	g.storeTarget(m, step)
	g.storeProgress(m, step)
}

func (g *Group) remove(m *member, step *shard.Step) {
	g.unindex(m)
	delete(g.members, m.id)
	g.eraseMember(m, step)
}

// Close has nothing to do: a consumer group parks no request.
func (*Group) Close(error) {}
