package differential_test

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var consumerScripts = []script{
	{api: kmsg.ConsumerGroupHeartbeat, name: "requests", play: beatRequests},
	{api: kmsg.ConsumerGroupHeartbeat, name: "handover", play: handover},
	{api: kmsg.ConsumerGroupHeartbeat, name: "static", play: staticConsumers},
	{api: kmsg.ConsumerGroupHeartbeat, name: "epochs", play: consumerEpochs},
	{api: kmsg.ConsumerGroupDescribe, name: "requests", play: describeConsumersRequests},
}

type (
	beatRequest  = kmsg.ConsumerGroupHeartbeatRequest
	beatResponse = kmsg.ConsumerGroupHeartbeatResponse
	ownedTopic   = kmsg.ConsumerGroupHeartbeatRequestTopic
)

func (m member) beat() *beatRequest {
	return &beatRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, MemberEpoch: m.generation, RebalanceTimeoutMillis: -1}
}

// enter asks for the range assignor, whose outcome does not depend on topic ids.
func (m member) enter(topics ...string) *beatRequest {
	return with(m.in(0).beat(), func(r *beatRequest) {
		r.RebalanceTimeoutMillis, r.ServerAssignor = longMillis, new("range")
		r.SubscribedTopicNames, r.Topics = append([]string{}, topics...), []ownedTopic{}
	})
}

func (s *session) owning(m member, owned ...partitions) *beatRequest {
	return with(m.beat(), func(r *beatRequest) {
		r.Topics = each(owned, func(p partitions) ownedTopic { return ownedTopic{TopicID: s.id(p.topic), Partitions: p.indexes} })
	})
}

// beat is a step in which a member takes the epoch that it is given.
func (s *session) beat(label string, m *member, request *beatRequest) *beatResponse {
	response := s.ask(label, request).(*beatResponse)
	if response.ErrorCode == 0 && response.MemberID != nil {
		m.id, m.generation = *response.MemberID, response.MemberEpoch
	}
	return response
}

func (s *session) consumer(group, id string, topics ...string) member {
	m := member{group: s.own(group), id: id}
	s.beat("join", &m, m.enter(topics...))
	return m
}

func describeConsumers(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}

func beatRequests(s *session) {
	fresh := func(label string, change func(*beatRequest)) {
		group := s.own(label)
		s.ask(label, with(member{group: group, id: "a"}.enter(left), change))
		s.ask("after "+label, describeConsumers(group))
	}
	fresh("the default assignor", func(r *beatRequest) { r.ServerAssignor, r.RackID = nil, new("north") })
	fresh("an unknown assignor", func(r *beatRequest) { r.ServerAssignor = new("lottery") })
	fresh("an empty group id", func(r *beatRequest) { r.Group = "" })
	fresh("a blank group id", func(r *beatRequest) { r.Group = " " })
	fresh("an empty member id", func(r *beatRequest) { r.MemberID = "" })
	fresh("a blank member id", func(r *beatRequest) { r.MemberID = " " })
	fresh("an empty instance id", func(r *beatRequest) { r.InstanceID = new("") })
	fresh("an empty rack", func(r *beatRequest) { r.RackID = new("") })
	fresh("no rebalance timeout", func(r *beatRequest) { r.RebalanceTimeoutMillis = -1 })
	fresh("a null subscription", func(r *beatRequest) { r.SubscribedTopicNames = nil })
	fresh("an empty subscription", func(r *beatRequest) { r.SubscribedTopicNames = []string{} })
	fresh("unknown topics", func(r *beatRequest) { r.SubscribedTopicNames = []string{missing, illegal, right, right} })
	fresh("null partitions", func(r *beatRequest) { r.Topics = nil })
	fresh("partitions from the start", func(r *beatRequest) { r.Topics = []ownedTopic{{TopicID: s.id(left), Partitions: []int32{0}}} })
	fresh("a bad pattern", func(r *beatRequest) { r.SubscribedTopicRegex = new("(") })
	fresh("an empty pattern", func(r *beatRequest) { r.SubscribedTopicRegex = new("") })
	for _, epoch := range []int32{-3, -2, -1, 1} {
		fresh(fmt.Sprint("a first epoch of ", epoch), func(r *beatRequest) { r.MemberEpoch = epoch })
	}

	m := s.consumer("g", "a", left)
	s.ask("a beat", m.beat())
	s.ask("a whole beat", with(m.enter(left), func(r *beatRequest) { r.MemberEpoch = m.generation }))
	s.ask("a later epoch", m.in(m.generation+1).beat())
	s.ask("a stranger", m.called("stranger").beat())
	s.ask("a stranger leaves", m.called("stranger").in(-1).beat())
	s.ask("an unknown instance id", m.as(new("here")).beat())
	s.ask("a second join", m.enter(left))
	s.consumer("g", "b", right)
	s.consumer("g", "c", missing)
	s.ask("one too many", m.called("d").enter(left))

	classic := s.stableMember("classic", nil)
	s.ask("a classic group", classic.called("a").enter(left))
	s.ask("a beat in a classic group", classic.beat())
	s.ask("leave", classic.leave())
	s.ask("a beat in an empty classic group", classic.beat())
	s.ask("a classic group that is empty", classic.called("a").enter(left))

	if s.version >= 1 {
		// Kafka matches a pattern in the background, so only the outcome is compared.
		m := member{group: s.own("pattern"), id: "a"}
		request := with(m.enter(), func(r *beatRequest) { r.SubscribedTopicRegex = new("lef|r.ght") })
		s.poll("the pattern's topics", func() bool {
			response := s.peek(request).(*beatResponse)
			m.generation = response.MemberEpoch
			request = m.beat()
			return response.Assignment != nil && len(response.Assignment.Topics) > 0
		})
		s.ask("a pattern", describeConsumers(m.group))
	}
}

func handover(s *session) {
	a := s.consumer("g", "a", left, right)
	look := describeConsumers(a.group)
	s.beat("it owns all", &a, s.owning(a, of(left, 0, 1, 2), of(right, 0, 1)))
	b := s.consumer("g", "b", left, right)
	s.ask("before the revocation", look)
	s.beat("told to revoke", &a, a.beat())
	s.beat("still owning", &a, s.owning(a, of(left, 0, 1, 2), of(right, 0, 1)))
	s.beat("still waiting", &b, b.beat())
	s.ask("during the revocation", look)
	before := a
	s.beat("revoked", &a, s.owning(a, of(left, 0, 1), of(right, 0)))
	s.ask("the last epoch, with what it owns", s.owning(before, of(left, 0, 1)))
	s.ask("the last epoch, with more", s.owning(before, of(left, 0, 1, 2)))
	s.ask("the last epoch, with no partitions named", before.beat())
	s.ask("a commit in the last epoch", s.commit(before, 1, of(left, 0)))
	s.ask("a commit in the last epoch, of what it gave up", s.commit(before, 1, of(left, 2)))
	s.beat("handed over", &b, b.beat())
	s.ask("after the handover", look)
	s.beat("a smaller subscription", &b, with(b.beat(), func(r *beatRequest) { r.SubscribedTopicNames = []string{right} }))
	s.ask("one leaves", a.in(-1).beat())
	s.beat("the rest", &b, s.owning(b, of(right, 1)))
	s.ask("after one left", look)
	s.ask("the other leaves", b.in(-1).beat())
	s.ask("at the end", look)
}

func consumerEpochs(s *session) {
	first := s.consumer("g", "a", left)
	a, b := first, s.consumer("g", "b", right)
	s.beat("a larger subscription", &a, with(a.beat(), func(r *beatRequest) { r.SubscribedTopicNames = []string{left, right} }))
	s.beat("told to revoke", &b, b.beat())
	s.beat("revoked", &b, s.owning(b, of(right, 1)))
	s.beat("handed over within an epoch", &a, a.beat())
	s.ask("the epoch before that", s.owning(first, of(left, 0, 1, 2)))
	s.ask("one leaves", b.in(-1).beat())
	s.ask("before the next heartbeat", describeConsumers(a.group))

	s.consumer("idle", "a", left)
	s.ask("a second member, with no topics", member{group: s.own("idle"), id: "b"}.enter())
}

func staticConsumers(s *session) {
	a := member{group: s.own("g"), id: "a", instance: new("here")}
	look := describeConsumers(a.group)
	s.beat("join", &a, a.enter(left))
	heir := a.called("b")
	s.ask("an instance id that is in use", heir.enter(left))
	s.ask("a beat under another's instance id", heir.beat())
	s.ask("a pause under another's instance id", heir.in(-2).beat())
	s.ask("a pause without the instance id", a.as(nil).in(-2).beat())
	s.ask("a pause", a.in(-2).beat())
	s.ask("during the pause", look)
	s.ask("a beat during the pause", a.beat())
	s.beat("the heir", &heir, heir.enter(left))
	s.ask("the old one", a.beat())
	s.ask("after the pause", look)
	s.ask("a static member that joins again", heir.enter(left))
	s.ask("it leaves for good", heir.in(-1).beat())
	s.ask("at the end", look)
}

func describeConsumersRequests(s *session) {
	groups := groupsOf(s.groupsOfEachKind())
	s.ask("groups of each kind", describeConsumers(groups...))
	s.ask("authorized operations", &kmsg.ConsumerGroupDescribeRequest{Groups: groups, IncludeAuthorizedOperations: true})
	s.ask("an empty group id", describeConsumers(""))
	s.ask("a group named twice", describeConsumers(s.own("consumers"), s.own("consumers")))
	s.ask("no groups", describeConsumers())
}

// walkConsumerGroup has three members that come, go, and are slow to give partitions up.
func walkConsumerGroup(s *session) {
	group := s.own("g")
	members := each([]string{"a", "b", "c"}, func(id string) member { return member{group: group, id: id} })
	assigned := make([][]ownedTopic, len(members))
	topics := func() []string {
		return rarely(s, []string{left, right}, []string{left}, []string{right, missing})
	}
	send := func(i int, request *beatRequest) {
		if response := s.beat(drawn, &members[i], request); response.Assignment != nil {
			assigned[i] = each(response.Assignment.Topics, func(t kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic) ownedTopic {
				return ownedTopic{TopicID: t.TopicID, Partitions: t.Partitions}
			})
		}
	}
	beat := func() {
		i := s.random.IntN(len(members))
		m := members[i]
		request := m.enter(topics()...)
		if m.generation > 0 {
			request = rarely(s, m.beat(), request, m.in(-1).beat(), m.in(m.generation+1).beat())
		}
		if request.MemberEpoch > 0 {
			request.Topics, request.SubscribedTopicNames = pick(s, assigned[i], assigned[i], nil), rarely(s, nil, topics())
		}
		if send(i, request); request.MemberEpoch < 0 {
			// Kafka assigns the partitions of one who leaves only at the next heartbeat.
			if heir := slices.IndexFunc(members, func(m member) bool { return m.generation > 0 }); heir >= 0 {
				send(heir, members[heir].beat())
			} else {
				send(i, m.enter(topics()...))
			}
		}
	}
	someone := func() member {
		m := pick(s, members...)
		return rarely(s, m, m.impostors()...)
	}
	s.wander(150, slices.Concat(s.offsetMoves(group, someone), slices.Repeat([]func(){beat}, 8), []func(){
		func() { s.ask(drawn, describeConsumers(group)) },
	})...)
}
