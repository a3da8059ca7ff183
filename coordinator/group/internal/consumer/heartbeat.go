package consumer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// Request is a ConsumerGroupHeartbeat. A null field means "as before".
type Request = kmsg.ConsumerGroupHeartbeatRequest

// Response answers a Request.
type Response = kmsg.ConsumerGroupHeartbeatResponse

// Joins reports whether a heartbeat may create its group.
func Joins(request *Request) bool { return Epoch(request.MemberEpoch) == joinEpoch }

// Validate refuses a heartbeat that no group could take.
func Validate(request *Request, assignors []string) error {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	var fault string
	switch epoch := Epoch(request.MemberEpoch); {
	case blank(&request.MemberID) && (request.Version >= 1 || epoch > joinEpoch || epoch == leaveEpoch):
		fault = "the member id is empty"
	case blank(&request.Group), blank(request.InstanceID), blank(request.RackID):
		fault = "a group id, group.instance.id or client.rack cannot be empty"
	case epoch == joinEpoch && request.RebalanceTimeoutMillis == -1:
		fault = "a member that joins must give its rebalance timeout"
	case epoch == joinEpoch && (request.Topics == nil || len(request.Topics) > 0):
		fault = "a member that joins must give an empty list of partitions"
	case epoch == joinEpoch && request.SubscribedTopicNames == nil && request.SubscribedTopicRegex == nil:
		fault = "a member that joins must give its topics or a pattern"
	case epoch == pauseEpoch && request.InstanceID == nil:
		fault = "only a static member may leave with epoch -2"
	case epoch < pauseEpoch:
		fault = fmt.Sprintf("%d is no member epoch", epoch)
	case request.ServerAssignor != nil && !slices.Contains(assignors, *request.ServerAssignor):
		return refusal.New(kerr.UnsupportedAssignor, "group.remote.assignor is %q; this broker has %s", *request.ServerAssignor, strings.Join(assignors, ", "))
	default:
		return nil
	}
	return refusal.New(kerr.InvalidRequest, "%s", fault)
}

// Heartbeat takes a valid heartbeat. If it returns an error, nothing has changed.
func (g *Group) Heartbeat(request *Request, client shard.Client, step *shard.Step) (*Response, error) {
	epoch := Epoch(request.MemberEpoch)
	if epoch < joinEpoch {
		return g.leave(request, step)
	}
	owned := ownedBy(request)
	if err := g.checkRoom(request, client, step); err != nil {
		return nil, err
	}
	var (
		m       *member
		arrival report.Change
		err     error
	)
	if epoch == joinEpoch {
		m, arrival, err = g.join(request, client, step)
	} else if m, err = g.find(request.MemberID, request.InstanceID); err == nil {
		err = m.checkEpoch(epoch, owned)
	}
	if err != nil {
		return nil, err
	}

	change := g.updateProfile(m, request, client, step)
	resubscribed := change.Cause != ""
	if arrival.Cause != "" {
		change = arrival
	}
	g.review(change, step)
	before := m.assigned
	g.reconcile(m, owned, resubscribed, step)
	m.heard(g.settings.SessionTimeout, step)

	response := kmsg.NewPtrConsumerGroupHeartbeatResponse()
	response.MemberID, response.MemberEpoch = new(m.id), int32(m.epoch)
	response.HeartbeatIntervalMillis = int32(g.intervalFor(m).Milliseconds())
	// A client sends every field after an error, when it may have missed an answer.
	full := request.RebalanceTimeoutMillis != -1 && owned != nil && (request.SubscribedTopicNames != nil || request.SubscribedTopicRegex != nil)
	if full || !maps.Equal(before, m.assigned) {
		response.Assignment = new(kmsg.NewConsumerGroupHeartbeatResponseAssignment())
		for topic, indexes := range byTopic(m.assigned.sorted()) {
			response.Assignment.Topics = append(response.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topic, Partitions: indexes})
		}
	}
	return response, nil
}

// eagerInterval is how soon a member asks again while partitions are on their
// way to it. They have no owner from when they are released until it does.
const eagerInterval = 250 * time.Millisecond

func (g *Group) intervalFor(m *member) time.Duration {
	if m.state == unreleased || g.assignmentEpoch < g.epoch {
		return min(eagerInterval, g.settings.HeartbeatInterval)
	}
	return g.settings.HeartbeatInterval
}

// ownedBy returns nil if the member does not say what it owns.
func ownedBy(request *Request) []catalog.PartitionID {
	if request.Topics == nil {
		return nil
	}
	owned := []catalog.PartitionID{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			owned = append(owned, catalog.PartitionID{Topic: topic.TopicID, Index: index})
		}
	}
	return owned
}

func (g *Group) find(id string, instanceID *string) (*member, error) {
	m := g.members[id]
	if instanceID != nil {
		if m = g.static[*instanceID]; m != nil && m.id != id {
			return nil, refusal.New(kerr.FencedInstanceID, "%v has taken group.instance.id %q", m, *instanceID)
		}
	}
	if m == nil {
		return nil, refusal.New(kerr.UnknownMemberID, "the group has no member %q", id)
	}
	return m, nil
}

// checkEpoch forgives a member that missed the answer with its new epoch,
// provided that it holds nothing which is no longer its own.
func (m *member) checkEpoch(epoch Epoch, owned []catalog.PartitionID) error {
	missedAnswer := epoch < m.epoch && epoch == m.previousEpoch && owned != nil &&
		!slices.ContainsFunc(owned, func(partition catalog.PartitionID) bool { return !m.assigned.has(partition) })
	if epoch != m.epoch && !missedAnswer {
		return refusal.New(kerr.FencedMemberEpoch, "the member's epoch is %d, not %d; it must give up its partitions and join again", m.epoch, epoch)
	}
	return nil
}

// join finds or makes the member for a first heartbeat. It returns a cause if the
// group needs a new assignment for it.
func (g *Group) join(request *Request, client shard.Client, step *shard.Step) (m *member, change report.Change, err error) {
	id, instanceID := request.MemberID, orEmpty(request.InstanceID)
	known, predecessor := g.members[id], g.static[instanceID]
	switch {
	case predecessor != nil && predecessor != known && predecessor.epoch != pauseEpoch:
		return nil, change, refusal.New(kerr.UnreleasedInstanceID, "%v is still running with group.instance.id %q", predecessor, instanceID)
	case known != nil && instanceID != "" && known != predecessor:
		return nil, change, refusal.New(kerr.FencedInstanceID, "%v does not have group.instance.id %q", known, instanceID)
	case known != nil:
		return known, change, nil
	case predecessor == nil && len(g.members) >= g.settings.MaxSize:
		return nil, change, step.OverLimit(kerr.GroupMaxSizeReached, "the group has group.consumer.max.size members (%d)", g.settings.MaxSize)
	}
	if id == "" {
		id = g.newID()
	}
	m = &member{id: id, joinedAt: step.Now}
	if predecessor == nil {
		m.profile, _ = profile{instanceID: instanceID}.updated(request, client)
		change = g.change(report.Joined, m, fmt.Sprintf("%v joined, from %v", m, client), step)
	} else {
		g.remove(predecessor, step)
		m.profile, m.target, m.assigned = predecessor.profile, predecessor.target, predecessor.assigned
		restart := g.change(report.Restarted, m, fmt.Sprintf("instance %.200q restarted within its session", instanceID), step)
		step.Decide("static-rejoin", restart.Cause, "%v takes over its assignment", m).Facts = bus.NewFacts(restart)
	}
	g.add(m, step)
	return m, change, nil
}

func (p profile) updated(request *Request, client shard.Client) (_ profile, changed bool) {
	old := p
	p.client = client
	p.rackID = *cmp.Or(request.RackID, &old.rackID)
	p.pattern = *cmp.Or(request.SubscribedTopicRegex, &old.pattern)
	p.assignor = *cmp.Or(request.ServerAssignor, &old.assignor)
	if request.SubscribedTopicNames != nil {
		p.topics = slices.Compact(slices.Sorted(slices.Values(request.SubscribedTopicNames)))
	}
	if request.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeout = time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond
	}
	return p, !p.sameWishes(old) || p.client != old.client || p.rackID != old.rackID || p.rebalanceTimeout != old.rebalanceTimeout
}

func (p profile) sameWishes(other profile) bool {
	return p.watch() == other.watch() && p.assignor == other.assignor && slices.Equal(p.topics, other.topics)
}

// updateProfile returns a cause if the group needs a new assignment for the change.
func (g *Group) updateProfile(m *member, request *Request, client shard.Client, step *shard.Step) (change report.Change) {
	updated, changed := m.updated(request, client)
	if !changed {
		return change
	}
	if !updated.sameWishes(m.profile) {
		change = g.change(report.Resubscribed, m, fmt.Sprintf("%v changed its subscription or its assignor", m), step)
		report.Compare(&change, m.subscription(), updated.subscription())
	}
	g.unindex(m)
	m.profile = updated
	g.index(m)
	g.storeProfile(m, step)
	return change
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
