// Package classic is the membership of a group under the classic protocol, in
// which the members meet at a barrier and one of them assigns the work:
//
//	Empty → PreparingRebalance → CompletingRebalance → Stable
//	             JoinGroup            SyncGroup        Heartbeat
//
// Any change of membership leads back to PreparingRebalance. What members say to
// one another is opaque, so every assignor and every protocol type works alike.
// A generation is stored once it has its assignments, or has no members.
package classic

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

// State is where a group is in its cycle, by Kafka's name.
type State string

// The states of a group.
const (
	Empty               State = "Empty"
	PreparingRebalance  State = "PreparingRebalance"
	CompletingRebalance State = "CompletingRebalance"
	Stable              State = "Stable"
)

// Generation counts a group's rebalances.
type Generation int32

// Group is a classic group. One that has never had a member holds only offsets.
type Group struct {
	id       string
	settings *config.ClassicGroups
	newID    func() string

	state        State
	stateSince   time.Time
	generation   Generation
	protocolType string
	// protocol is the one that the generation chose, or nil.
	protocol *string
	leader   string
	// stored means that the log has a record of the group.
	stored bool

	members map[string]*member
	// static finds a member by its instance id.
	static map[string]*member
	// pending holds the ids that were handed out and not yet used, with their expiry.
	pending map[string]time.Time
	// supporters counts the members that know each protocol, and joined those that
	// wait in JoinGroup.
	supporters map[string]int
	joined     int
	// memberBytes is the members' sizes, and assignedBytes that of the last assignments.
	memberBytes, assignedBytes int

	// deadline ends the wait for joins, or for syncs. It is zero if there is none.
	deadline time.Time
	// gathering is set during a first rebalance, which waits for further members.
	gathering *gathering
	// topics are as the generation found them. They only explain the next rebalance.
	topics report.Topics
}

type member struct {
	id         string
	instanceID *string
	client     shard.Client

	sessionTimeout, rebalanceTimeout time.Duration
	// protocols is in order of preference, and names none twice.
	protocols  []kmsg.JoinGroupRequestProtocol
	assignment []byte

	joining *shard.Caller[*kmsg.JoinGroupResponse]
	syncing *shard.Caller[*kmsg.SyncGroupResponse]
	// newcomer lasts until its first join completes, and owesSync from each join
	// until its SyncGroup.
	newcomer, owesSync bool
	// joinedAt is zero for a member that was replayed.
	joinedAt, expiresAt time.Time
}

func (m *member) String() string { return fmt.Sprintf("member %.200q", m.id) }

func (m *member) heard(step *shard.Step) {
	m.expiresAt = step.Now.Add(m.sessionTimeout)
	step.WakeAt(m.expiresAt)
}

func (m *member) metadata(protocol string) []byte {
	for _, known := range m.protocols {
		if known.Name == protocol {
			return known.Metadata
		}
	}
	return nil
}

// New returns an empty group, whose members get their ids from newID.
func New(id string, settings *config.ClassicGroups, newID func() string) *Group {
	return &Group{id: id, settings: settings, newID: newID, state: Empty}
}

// Exists reports whether the group has, or has had, a member.
func (g *Group) Exists() bool { return g.stored || g.state != Empty || g.Expecting() }

// Expecting reports whether a client has been given an id with which to join.
func (g *Group) Expecting() bool { return len(g.pending) > 0 }

// Listing returns the group's protocol type and state.
func (g *Group) Listing() (protocolType, state string) { return g.protocolType, string(g.state) }

// EmptySince reports whether the group is empty, and since when.
func (g *Group) EmptySince() (time.Time, bool) { return g.stateSince, g.state == Empty }

func (g *Group) enter(state State, step *shard.Step) { g.state, g.stateSince = state, step.Now }

// ordered returns the members by id, so that one history has one outcome.
func (g *Group) ordered() []*member {
	ordered := make([]*member, 0, len(g.members))
	for _, id := range slices.Sorted(maps.Keys(g.members)) {
		ordered = append(ordered, g.members[id])
	}
	return ordered
}

func (g *Group) add(m *member) {
	if g.members == nil {
		g.members, g.static, g.supporters = map[string]*member{}, map[string]*member{}, map[string]int{}
	}
	if g.members[m.id] = m; m.instanceID != nil {
		g.static[*m.instanceID] = m
	}
	g.count(m, +1)
}

func (g *Group) count(m *member, change int) {
	g.memberBytes += change * m.size()
	for _, protocol := range m.protocols {
		if g.supporters[protocol.Name] += change; g.supporters[protocol.Name] == 0 {
			delete(g.supporters, protocol.Name)
		}
	}
}

// remove takes a member out, and gives its parked requests the reason.
func (g *Group) remove(m *member, reason error, step *shard.Step) {
	g.rejectJoin(m, reason, step)
	m.rejectSync(reason, step)
	g.count(m, -1)
	if delete(g.members, m.id); m.instanceID != nil {
		delete(g.static, *m.instanceID)
	}
}

var (
	errUnknownMember = refusal.New(kerr.UnknownMemberID, "the group has no such member")
	errFenced        = refusal.New(kerr.FencedInstanceID, "a later member has taken this group.instance.id")
	errRebalancing   = refusal.New(kerr.RebalanceInProgress, "the group is rebalancing")
)

func (g *Group) find(id string, instanceID *string) (*member, error) {
	if instanceID != nil {
		switch current := g.static[*instanceID]; {
		case current == nil:
			return nil, errUnknownMember
		case current.id != id:
			return nil, errFenced
		}
	}
	if m := g.members[id]; m != nil {
		return m, nil
	}
	return nil, errUnknownMember
}

func (g *Group) findIn(generation Generation, id string, instanceID *string) (*member, error) {
	m, err := g.find(id, instanceID)
	if err == nil && generation != g.generation {
		return nil, refusal.New(kerr.IllegalGeneration, "the group is in generation %d, not %d", g.generation, generation)
	}
	return m, err
}

// Close fails every parked request.
func (g *Group) Close(err error) {
	for _, m := range g.members {
		if m.joining != nil {
			m.joining.Fail(err)
		}
		if m.syncing != nil {
			m.syncing.Fail(err)
		}
	}
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
