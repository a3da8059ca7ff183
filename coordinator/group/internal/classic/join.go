package classic

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	firstVersionWithKnownID = 4 // KIP-394
	firstVersionThatSkips   = 9 // KIP-814
)

// Joiner waits for the outcome of a JoinGroup.
type Joiner = shard.Caller[*kmsg.JoinGroupResponse]

// Join answers or parks a JoinGroup. If it returns an error, it has done neither,
// and nothing has changed, except as turnAway says.
func (g *Group) Join(request *kmsg.JoinGroupRequest, client shard.Client, caller *Joiner, step *shard.Step) error {
	if err := g.admit(request, client, step); err != nil {
		return err
	}
	_, pending := g.pending[request.MemberID]
	switch {
	case request.MemberID == "" && request.InstanceID != nil:
		id := g.memberID(*request.InstanceID)
		if known := g.static[*request.InstanceID]; known != nil {
			g.replace(known, id, request, client, caller, step)
		} else {
			g.welcome(id, request, client, caller, step)
		}
	case request.MemberID == "" && request.Version >= firstVersionWithKnownID:
		g.reserveID(request, client, caller, step)
	case request.MemberID == "":
		g.welcome(g.memberID(client.ID), request, client, caller, step)
	case pending && request.InstanceID == nil:
		delete(g.pending, request.MemberID)
		g.welcome(request.MemberID, request, client, caller, step)
	default:
		m, err := g.find(request.MemberID, request.InstanceID)
		if err != nil {
			return err
		}
		g.rejoin(m, request, caller, step)
	}
	return nil
}

func (g *Group) memberID(prefix string) string { return fmt.Sprintf("%.255s-%s", prefix, g.newID()) }

func (g *Group) admit(request *kmsg.JoinGroupRequest, client shard.Client, step *shard.Step) error {
	if timeout := millis(request.SessionTimeoutMillis); timeout < g.settings.MinSessionTimeout || timeout > g.settings.MaxSessionTimeout {
		return refusal.New(kerr.InvalidSessionTimeout, "session.timeout.ms is %v, outside group.min.session.timeout.ms (%v) and group.max.session.timeout.ms (%v)",
			words.Duration(timeout), words.Duration(g.settings.MinSessionTimeout), words.Duration(g.settings.MaxSessionTimeout))
	}
	known := g.members[request.MemberID]
	if request.MemberID == "" && request.InstanceID != nil {
		known = g.static[*request.InstanceID]
	}
	// In a rebalance the places go to those who come first, which is also how a
	// group shrinks to a lower limit.
	taken, seated := len(g.members), known != nil
	if g.state == PreparingRebalance {
		taken, seated = g.joined, known != nil && known.joining != nil
	}
	shared := func(protocol kmsg.JoinGroupRequestProtocol) bool {
		return g.supporters[protocol.Name] == len(g.members)
	}
	switch {
	case !seated && taken >= g.settings.MaxSize:
		return g.turnAway(g.members[request.MemberID], step)
	case request.MemberID != "" && !g.Exists():
		return errUnknownMember
	case request.ProtocolType == "" || (g.state != Empty && request.ProtocolType != g.protocolType):
		return refusal.New(kerr.InconsistentGroupProtocol, "the group's protocol type is %q, not %q", g.protocolType, request.ProtocolType)
	case !slices.ContainsFunc(request.Protocols, shared):
		return refusal.New(kerr.InconsistentGroupProtocol, "the member offers no protocol, such as an assignor, that all the others know")
	}
	return g.checkRoom(known, request, client, step)
}

// turnAway refuses a join for want of room. A member that is refused loses its place at
// once: its client gives up, and the rebalance would wait for it in vain.
func (g *Group) turnAway(m *member, step *shard.Step) error {
	const full = "the group has group.max.size members (%d)"
	if m == nil {
		return step.OverLimit(kerr.GroupMaxSizeReached, full, g.settings.MaxSize)
	}
	g.expel(m, report.TooLarge, fmt.Sprintf("joined a rebalance after others had filled group.max.size (%d)", g.settings.MaxSize), step)
	g.completeJoinIfDue(step)
	return refusal.New(kerr.GroupMaxSizeReached, full, g.settings.MaxSize)
}

// reserveID makes a client come back with an id before it counts as a member, so
// that one which keeps timing out does not fill the group with ghosts.
func (g *Group) reserveID(request *kmsg.JoinGroupRequest, client shard.Client, caller *Joiner, step *shard.Step) {
	if g.pending == nil {
		g.pending = map[string]time.Time{}
	}
	id, expiry := g.memberID(client.ID), step.Now.Add(millis(request.SessionTimeoutMillis))
	g.pending[id] = expiry
	step.WakeAt(expiry)
	response := kmsg.NewPtrJoinGroupResponse()
	response.ErrorCode, response.MemberID = kerr.MemberIDRequired.Code, id
	caller.Answer(step, response, nil)
}

func (g *Group) welcome(id string, request *kmsg.JoinGroupRequest, client shard.Client, caller *Joiner, step *shard.Step) {
	m := &member{id: id, instanceID: request.InstanceID, client: client, newcomer: true, joinedAt: step.Now, expiresAt: step.Now.Add(g.settings.NewcomerPatience)}
	step.WakeAt(m.expiresAt)
	if g.protocolType = request.ProtocolType; len(g.members) == 0 {
		g.leader = id
	}
	if g.gathering != nil {
		g.gathering.grew = true
	}
	g.add(m)
	g.park(m, request, caller, step)
	g.rebalance(g.change(report.Joined, m, fmt.Sprintf("%v joined, from %v", m, client), request.Reason, step), step)
}

func (g *Group) rejoin(m *member, request *kmsg.JoinGroupRequest, caller *Joiner, step *shard.Step) {
	if g.state != PreparingRebalance && sameProtocols(m.protocols, distinct(request.Protocols)) {
		// The member has missed its answer, unless it is the leader: that joins
		// a stable group again when the topics have changed.
		if g.state == CompletingRebalance || m.id != g.leader {
			m.heard(step)
			caller.Answer(step, g.joinResponse(m), nil)
			return
		}
	}
	var change report.Change
	if g.state != PreparingRebalance {
		change = g.explainRejoin(m, request, step)
	}
	g.park(m, request, caller, step)
	g.rebalance(change, step)
}

// replace gives a static member's place to its next run, and fences the last.
func (g *Group) replace(m *member, id string, request *kmsg.JoinGroupRequest, client shard.Client, caller *Joiner, step *shard.Step) {
	earlierLeader := g.leader
	// A JoinGroup that waits is told which id was fenced, since it may have come with none.
	fenced := kmsg.NewPtrJoinGroupResponse()
	fenced.ErrorCode, fenced.MemberID = kerr.FencedInstanceID.Code, m.id
	g.answerJoin(m, fenced, step)
	g.remove(m, errFenced, step)
	if g.leader == m.id {
		g.leader = id
	}
	m.id, m.client, m.joinedAt = id, client, step.Now
	g.add(m)
	g.park(m, request, caller, step)
	m.heard(step)
	// Between a join and its sync, the leader may be assigning to the old id.
	if g.state != Stable || g.vote() != *g.protocol {
		g.rebalance(g.change(report.Restarted, m, fmt.Sprintf("static %v restarted", m), request.Reason, step), step)
		return
	}
	response := g.joinResponse(m)
	if request.Version >= firstVersionThatSkips {
		response.SkipAssignment = m.id == g.leader
	} else {
		// Told that it leads, it would assign in vain, and take that for the result.
		response.LeaderID, response.Members = earlierLeader, nil
	}
	g.store(step)
	g.answerJoin(m, response, step)
	change := g.change(report.Restarted, m, fmt.Sprintf("instance %.200q restarted within its session", *m.instanceID), request.Reason, step)
	step.Decide("static-rejoin", change.Cause, "%v takes over its assignment, with no rebalance", m).Facts = bus.NewFacts(change)
}

// park notes what a member now asks for, and holds its request.
func (g *Group) park(m *member, request *kmsg.JoinGroupRequest, caller *Joiner, step *shard.Step) {
	g.rejectJoin(m, errRebalancing, step) // The client has given up on that one.
	m.joining = caller
	g.joined++
	g.count(m, -1)
	m.protocols = distinct(request.Protocols)
	g.count(m, +1)
	m.sessionTimeout, m.rebalanceTimeout = millis(request.SessionTimeoutMillis), millis(request.RebalanceTimeoutMillis)
	if request.Version == 0 {
		m.rebalanceTimeout = m.sessionTimeout
	}
}

func (g *Group) answerJoin(m *member, response *kmsg.JoinGroupResponse, step *shard.Step) {
	if m.joining != nil {
		m.joining.Answer(step, response, nil)
		m.joining, g.joined = nil, g.joined-1
	}
}

func (g *Group) rejectJoin(m *member, reason error, step *shard.Step) {
	if m.joining != nil {
		m.joining.Reject(step, reason)
		m.joining, g.joined = nil, g.joined-1
	}
}

func (g *Group) joinResponse(m *member) *kmsg.JoinGroupResponse {
	response := kmsg.NewPtrJoinGroupResponse()
	response.Generation, response.MemberID, response.LeaderID = int32(g.generation), m.id, g.leader
	response.ProtocolType, response.Protocol = new(g.protocolType), g.protocol
	if m.id == g.leader {
		for _, each := range g.ordered() {
			metadata := each.metadata(*g.protocol)
			response.Members = append(response.Members, kmsg.JoinGroupResponseMember{MemberID: each.id, InstanceID: each.instanceID, ProtocolMetadata: metadata})
		}
	}
	return response
}

func distinct(protocols []kmsg.JoinGroupRequestProtocol) (kept []kmsg.JoinGroupRequestProtocol) {
	seen := make(map[string]bool, len(protocols))
	for _, protocol := range protocols {
		if !seen[protocol.Name] {
			seen[protocol.Name], kept = true, append(kept, protocol)
		}
	}
	return kept
}

func sameProtocols(a, b []kmsg.JoinGroupRequestProtocol) bool {
	return slices.EqualFunc(a, b, func(x, y kmsg.JoinGroupRequestProtocol) bool {
		return x.Name == y.Name && bytes.Equal(x.Metadata, y.Metadata)
	})
}
