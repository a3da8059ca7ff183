package differential_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var classicScripts = []script{
	{api: kmsg.JoinGroup, name: "requests", play: joinRequests},
	{api: kmsg.JoinGroup, name: "rebalance", play: rebalance},
	{api: kmsg.JoinGroup, name: "static", play: staticMembers},
	{api: kmsg.SyncGroup, name: "requests", play: syncRequests},
	{api: kmsg.Heartbeat, name: "requests", play: heartbeatRequests},
	{api: kmsg.LeaveGroup, name: "requests", play: leaveRequests},
	{api: kmsg.DescribeGroups, name: "requests", play: describeGroupsRequests},
	{api: kmsg.ListGroups, name: "requests", play: listGroupsRequests},
	{api: kmsg.DeleteGroups, name: "requests", play: deleteGroupsRequests},
}

// A member is one of either kind of group. In a consumer group its generation is its epoch.
type member struct {
	group, id  string
	instance   *string
	generation int32
}

func outsider(group string) member { return member{group: group, generation: -1} }

func (m member) in(generation int32) member { m.generation = generation; return m }
func (m member) called(id string) member    { m.id = id; return m }
func (m member) as(instance *string) member { m.instance = instance; return m }

// impostors are requests' ways of being nearly a member.
func (m member) impostors() []member {
	return []member{
		m.in(m.generation + 1), m.in(m.generation - 1), m.in(-1), m.called("stranger"), m.called(""), m.called("").in(-1),
		m.as(nil), m.as(new("elsewhere")), m.called("stranger").as(nil), outsider(m.group),
	}
}

// longMillis is a timeout that no case lasts for.
const longMillis = 600_000

func subscription(topics ...string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)
}

func (m member) join(protocols ...string) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, SessionTimeoutMillis: longMillis, RebalanceTimeoutMillis: longMillis, ProtocolType: "consumer",
		Protocols: each(protocols, func(name string) kmsg.JoinGroupRequestProtocol {
			return kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription(left)}
		}),
	}
}

func (m member) sync(assignees ...member) *kmsg.SyncGroupRequest {
	request := &kmsg.SyncGroupRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, ProtocolType: new("consumer"), Protocol: new("range")}
	for i, assignee := range assignees {
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: assignee.id, MemberAssignment: fmt.Append(nil, "share ", i)})
	}
	return request
}

func (m member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
}

func (m member) leave(others ...member) *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id, Members: each(append([]member{m}, others...), func(m member) kmsg.LeaveGroupRequestMember {
		return kmsg.LeaveGroupRequestMember{MemberID: m.id, InstanceID: m.instance}
	})}
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

// heed takes the id and the generation that an answer to JoinGroup gives.
func (m *member) heed(response kmsg.Response) {
	switch r := response.(*kmsg.JoinGroupResponse); r.ErrorCode {
	case 0:
		m.id, m.generation = r.MemberID, r.Generation
	case kerr.MemberIDRequired.Code:
		m.id = r.MemberID
	}
}

const firstJoinThatNeedsID, firstStaticJoin = 4, 5

// knock begins a new member's JoinGroup, and waits until the group has so many members.
func (s *session) knock(m *member, size int, protocols ...string) (joined func()) {
	if version := s.versionOf(kmsg.JoinGroup); version >= firstJoinThatNeedsID && (m.instance == nil || version < firstStaticJoin) {
		m.heed(s.ask("ask for an id", m.join(protocols...)))
	}
	answer := s.begin("join", m.join(protocols...))
	s.until("a member", describeGroups(m.group), func(r kmsg.Response) bool { return len(r.(*kmsg.DescribeGroupsResponse).Groups[0].Members) == size })
	return func() { m.heed(answer()) }
}

// founder returns the only member of a new group, which waits for its SyncGroup.
func (s *session) founder(group string, instance *string) member {
	m := member{group: s.own(group), instance: instance}
	s.knock(&m, 1, "range")()
	return m
}

func (s *session) stableMember(group string, instance *string) member {
	m := s.founder(group, instance)
	s.ask("sync", m.sync(m))
	return m
}

// groupsOfEachKind returns a member, or a would-be member, of a group in each state.
func (s *session) groupsOfEachKind() []member {
	emptied := s.stableMember("emptied", nil)
	s.ask("commit", s.commit(emptied, 1, of(left, 0)))
	s.ask("leave", emptied.leave())
	s.ask("commit", s.commit(outsider(s.own("simple")), 1, of(left, 0)))
	deserted := s.consumer("deserted", "a", left)
	s.ask("leave", deserted.in(-1).beat())

	// The second member goes, so that no JoinGroup is left waiting.
	preparing := s.stableMember("preparing", nil)
	second := member{group: preparing.group}
	joined := s.knock(&second, 2, "range")
	preparing.heed(s.ask("rejoin", preparing.join("range")))
	joined()
	s.ask("leave", second.leave())

	return []member{
		s.stableMember("stable", nil), s.stableMember("static", new("here")), s.founder("completing", nil), preparing, emptied,
		{group: s.own("simple"), id: "stranger"}, s.consumer("consumers", "a", left), deserted, {group: s.own("unknown"), id: "stranger", generation: 1},
	}
}

func groupsOf(members []member) []string {
	return each(members, func(m member) string { return m.group })
}

func joinRequests(s *session) {
	fresh := func(label string, change func(*kmsg.JoinGroupRequest)) {
		group := s.own(label)
		s.ask(label, with(member{group: group}.join("range"), change))
		s.ask("after "+label, describeGroups(group))
	}
	fresh("an empty group id", func(r *kmsg.JoinGroupRequest) { r.Group = "" })
	fresh("a short session", func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 5999 })
	fresh("a long session", func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1_800_001 })
	fresh("the longest session", func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1_800_000 })
	fresh("no protocols", func(r *kmsg.JoinGroupRequest) { r.Protocols = nil })
	fresh("no protocol type", func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "" })
	fresh("another protocol type", func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" })
	fresh("no metadata", func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Metadata = nil })
	fresh("an unknown member", func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" })
	fresh("an unknown member with a short session", func(r *kmsg.JoinGroupRequest) { r.MemberID, r.SessionTimeoutMillis = "stranger", 1 })
	fresh("an empty instance id", func(r *kmsg.JoinGroupRequest) { r.InstanceID = new("") })
	fresh("a reason", func(r *kmsg.JoinGroupRequest) { r.Reason = new("why not") })

	m := s.founder("g", nil)
	s.ask("the same again, before the sync", m.join("range"))
	s.ask("sync", m.sync(m))
	s.ask("a stranger", m.called("stranger").join("range"))
	s.ask("a newcomer with another protocol", m.called("").join("sticky"))
	s.ask("a newcomer with another type", with(m.called("").join("range"), func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }))
	s.ask("the only member with another protocol", m.join("sticky"))
	s.ask("the leader again", m.join("range"))
	s.ask("the leader with more protocols", m.join("sticky", "range"))
	s.ask("the group", describeGroups(m.group))

	consumer := s.consumer("consumers", "a", left)
	s.ask("a group of consumers", consumer.called("").join("range"))
	s.ask("leave", consumer.in(-1).beat())
	s.founder("consumers", nil)
	s.ask("a group that consumers have left", describeGroups(consumer.group))
}

func rebalance(s *session) {
	a := member{group: s.own("g")}
	b, c, look := a, a, describeGroups(a.group)
	s.knock(&a, 1, "range", "sticky")()
	s.ask("sync", a.sync(a))

	joinedB, joinedC := s.knock(&b, 2, "sticky", "range"), s.knock(&c, 3, "sticky", "range", "other")
	s.ask("while others wait", look)
	s.ask("while others wait", a.heartbeat())
	s.ask("while others wait", a.sync(a))
	s.ask("while others wait", s.commit(a, 1, of(left, 0)))
	a.heed(s.ask("the last to join", a.join("range", "sticky")))
	joinedB()
	joinedC()
	s.ask("before the sync", look)
	s.ask("before the sync", b.heartbeat())
	s.ask("before the sync", s.commit(b, 2, of(left, 0)))

	sticky := func(r *kmsg.SyncGroupRequest) { r.Protocol = new("sticky") }
	synced := s.begin("a follower's sync", with(b.sync(), sticky))
	s.ask("a sync that leaves one out", with(a.sync(a, b), sticky))
	synced()
	s.ask("the one left out", with(c.sync(), sticky))
	s.ask("a follower again", b.join("sticky", "range"))
	s.ask("one too many", a.called("").join("range"))
	s.ask("after the sync", look)

	s.ask("the leader leaves", a.leave())
	s.ask("a follower leaves", c.leave())
	s.ask("after they left", b.heartbeat())
	b.heed(s.ask("the heir", b.join("range")))
	s.ask("the last leaves", b.leave())
	s.ask("at the end", look)
}

func staticMembers(s *session) {
	if s.version < firstStaticJoin {
		s.stableMember("g", nil)
		return
	}
	a := s.stableMember("g", new("a"))
	old, look := a, describeGroups(a.group)
	a.heed(s.ask("the leader restarts", a.called("").join("range")))
	s.ask("the new one", a.sync())
	s.ask("the old one", old.join("range"))
	s.ask("the old one", old.heartbeat())
	s.ask("the old one without its instance id", old.as(nil).join("range"))
	s.ask("another instance id", a.as(new("z")).join("range"))

	b := member{group: a.group, instance: new("b")}
	joined := s.knock(&b, 2, "range")
	replaced := b
	second := s.begin("a restart while it waits", b.join("range"))
	joined()
	a.heed(s.ask("rejoin", a.join("range")))
	b.heed(second())
	s.ask("sync", a.sync(a, b))
	b.heed(s.ask("a follower restarts", replaced.join("range")))
	s.ask("the new follower", b.sync())
	s.ask("the group", look)
}

func syncRequests(s *session) {
	for _, m := range s.groupsOfEachKind() {
		for _, other := range m.impostors()[:6] {
			s.ask("nearly a member", other.sync(m))
		}
		s.ask("another instance id", m.as(new("elsewhere")).in(9).sync(m))
		s.ask("another protocol", with(m.in(9).sync(m), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("sticky") }))
		s.ask("a member", m.sync(m, m.called("stranger")))
		s.ask("a member again", m.sync())
		s.ask("another protocol", with(m.sync(m), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("sticky") }))
		s.ask("another type", with(m.sync(m), func(r *kmsg.SyncGroupRequest) { r.ProtocolType = new("connect") }))
		s.ask("no protocol", with(m.sync(m), func(r *kmsg.SyncGroupRequest) { r.ProtocolType, r.Protocol = nil, nil }))
	}
	s.ask("an empty group id", outsider("").sync())
	s.ask("no assignments", s.founder("idle", nil).sync())
}

func heartbeatRequests(s *session) {
	for _, m := range s.groupsOfEachKind() {
		for _, other := range append(m.impostors(), m) {
			s.ask("in "+m.group[len(s.prefix):], other.heartbeat())
		}
	}
	s.ask("an empty group id", outsider("").heartbeat())
}

func leaveRequests(s *session) {
	members := s.groupsOfEachKind()
	for _, m := range members {
		label := "in " + m.group[len(s.prefix):]
		s.ask(label, m.called("stranger").leave(m.called("").as(nil), m.called("").as(new("elsewhere"))))
		s.ask(label, with(m.called("stranger").leave(), func(r *kmsg.LeaveGroupRequest) { r.Members = nil }))
		s.ask("a member named twice "+label, m.leave(m))
		s.ask(label, m.leave())
	}
	s.ask("the groups", describeGroups(groupsOf(members)...))
	s.ask("an empty group id", outsider("").leave())
	s.ask("by instance id alone", s.stableMember("evicted", new("here")).called("").leave())

	m := s.stableMember("g", nil)
	pending := member{group: m.group}
	pending.heed(s.ask("ask for an id", pending.join("range")))
	s.ask("an id that was never used", pending.leave())
	s.ask("after an id that was never used has left", m.heartbeat())
}

func describeGroupsRequests(s *session) {
	groups := groupsOf(s.groupsOfEachKind())
	s.ask("groups of each kind", describeGroups(groups...))
	s.ask("authorized operations", &kmsg.DescribeGroupsRequest{Groups: groups, IncludeAuthorizedOperations: true})
	s.ask("an empty group id", describeGroups(""))
	s.ask("a group named twice", describeGroups(groups[0], groups[0]))
	s.ask("no groups", describeGroups())
}

func listGroupsRequests(s *session) {
	s.groupsOfEachKind()
	for _, states := range [][]string{nil, {"Stable"}, {"empty", " PREPARINGREBALANCE "}, {"CompletingRebalance", "Dead"}, {"asleep"}, {""}} {
		for _, types := range [][]string{nil, {"classic"}, {"Consumer", "share"}, {" classic"}, {"other"}} {
			s.ask(fmt.Sprintf("states %q and types %q", states, types), &kmsg.ListGroupsRequest{StatesFilter: states, TypesFilter: types})
		}
	}
}

func deleteGroupsRequests(s *session) {
	groups := groupsOf(s.groupsOfEachKind())
	s.ask("groups of each kind", &kmsg.DeleteGroupsRequest{Groups: groups})
	s.ask("each named twice", &kmsg.DeleteGroupsRequest{Groups: append(groups, groups...)})
	s.ask("what is left", new(kmsg.ListGroupsRequest))
	s.ask("their offsets", s.offsetFetch(s.own("emptied")))
	s.ask("an empty group id", &kmsg.DeleteGroupsRequest{Groups: []string{""}})
	s.ask("no groups", new(kmsg.DeleteGroupsRequest))
	s.founder("emptied", nil)
}

// walkClassicGroup keeps to one member at a time, so that no request waits for another.
func walkClassicGroup(s *session) {
	group := s.own("g")
	m, former := member{group: group}, member{group: group, id: "stranger"}
	someone := func() member { return rarely(s, rarely(s, m, former), m.impostors()...) }
	join := func() {
		described := s.peek(describeGroups(group)).(*kmsg.DescribeGroupsResponse).Groups[0]
		next, version := m, s.versionOf(kmsg.JoinGroup)
		if len(described.Members) == 0 {
			next = member{group: group, instance: pick(s, nil, new("here"))}
		} else if m.instance != nil {
			next.id, version = pick(s, m.id, ""), max(version, firstStaticJoin)
		}
		if version < firstStaticJoin {
			next.instance = nil
		}
		protocols := rarely(s, []string{"range"}, []string{"range", "sticky"}, []string{"sticky"})
		response := s.askAt(version, drawn, next.join(protocols...)).(*kmsg.JoinGroupResponse)
		if next.heed(response); response.ErrorCode == kerr.MemberIDRequired.Code {
			response = s.askAt(version, drawn, next.join(protocols...)).(*kmsg.JoinGroupResponse)
			next.heed(response)
		}
		if response.ErrorCode == 0 {
			m, former = next, m
		}
	}
	sync := func() { s.ask(drawn, someone().sync(m)) }
	s.wander(150, append(s.offsetMoves(group, someone), join, join, sync, sync,
		func() { s.ask(drawn, someone().heartbeat()) },
		func() { s.ask(drawn, someone().leave()) },
		func() { s.ask(drawn, describeGroups(group)) },
	)...)
}
