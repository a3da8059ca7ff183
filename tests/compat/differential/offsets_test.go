package differential_test

import (
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var offsetScripts = []script{
	{api: kmsg.OffsetCommit, name: "requests", play: commitRequests},
	{api: kmsg.OffsetFetch, name: "requests", play: offsetFetchRequests},
	{api: kmsg.OffsetDelete, name: "requests", play: offsetDeleteRequests},
}

func (s *session) commit(m member, offset int64, places ...partitions) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, RetentionTimeMillis: -1,
		Topics: each(places, func(p partitions) kmsg.OffsetCommitRequestTopic {
			return kmsg.OffsetCommitRequestTopic{Topic: p.topic, TopicID: s.id(p.topic), Partitions: each(p.indexes, func(index int32) kmsg.OffsetCommitRequestTopicPartition {
				return kmsg.OffsetCommitRequestTopicPartition{Partition: index, Offset: offset, LeaderEpoch: 3, Metadata: new("note")}
			})}
		}),
	}
}

// offsetFetch asks for all of a group's offsets if it names none.
func (s *session) offsetFetch(group string, places ...partitions) *kmsg.OffsetFetchRequest {
	request := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	for _, p := range places {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: p.topic, Partitions: p.indexes})
		request.Groups[0].Topics = append(request.Groups[0].Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: p.topic, TopicID: s.id(p.topic), Partitions: p.indexes})
	}
	return request
}

func stable(request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchRequest {
	request.RequireStable = true
	return request
}

func (m member) asking(request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchRequest {
	request.Groups[0].MemberID, request.Groups[0].MemberEpoch = &m.id, m.generation
	return request
}

func offsetDelete(group string, places ...partitions) *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: each(places, func(p partitions) kmsg.OffsetDeleteRequestTopic {
		return kmsg.OffsetDeleteRequestTopic{Topic: p.topic, Partitions: each(p.indexes, func(index int32) kmsg.OffsetDeleteRequestTopicPartition {
			return kmsg.OffsetDeleteRequestTopicPartition{Partition: index}
		})}
	})}
}

func commitRequests(s *session) {
	for _, m := range s.groupsOfEachKind() {
		label := "in " + m.group[len(s.prefix):]
		for i, other := range append([]member{m}, m.impostors()...) {
			s.ask(label, s.commit(other, int64(i), of(left, 0), of(missing, 0)))
		}
		s.ask(label, s.offsetFetch(m.group))
	}
	m := outsider(s.own("g"))
	try := func(label string, change func(*kmsg.OffsetCommitRequestTopicPartition)) {
		request := s.commit(m, 5, of(left, 0, 1))
		change(&request.Topics[0].Partitions[0])
		s.ask(label, request)
		s.ask("after "+label, s.offsetFetch(m.group))
	}
	s.ask("unknown partitions", s.commit(m, 1, nowhere()...))
	s.ask("no topics", s.commit(m, 1))
	s.ask("no partitions", s.commit(m, 1, of(left)))
	s.ask("after commits of nothing", describeGroups(m.group))
	try("null metadata", func(p *kmsg.OffsetCommitRequestTopicPartition) { p.Metadata = nil })
	try("the longest metadata", func(p *kmsg.OffsetCommitRequestTopicPartition) { p.Metadata = new(strings.Repeat("x", 4096)) })
	try("metadata that is too long", func(p *kmsg.OffsetCommitRequestTopicPartition) { p.Metadata = new(strings.Repeat("x", 4097)) })
	try("metadata of wide letters", func(p *kmsg.OffsetCommitRequestTopicPartition) { p.Metadata = new(strings.Repeat("é", 4096)) })
	try("a negative offset", func(p *kmsg.OffsetCommitRequestTopicPartition) { p.Offset, p.LeaderEpoch = -7, -7 })
	try("the greatest offset", func(p *kmsg.OffsetCommitRequestTopicPartition) { p.Offset = math.MaxInt64 })
	try("a partition named twice", func(p *kmsg.OffsetCommitRequestTopicPartition) { p.Partition, p.Offset = 1, 9 })
	s.ask("a retention", with(s.commit(m, 6, of(right, 0)), func(r *kmsg.OffsetCommitRequest) { r.RetentionTimeMillis = 100 * longMillis }))
	s.ask("an internal topic", s.commit(m, 1, of(offsetsLog, 0)))
	s.ask("at the end", s.offsetFetch(m.group))
}

func offsetFetchRequests(s *session) {
	members := s.groupsOfEachKind()
	for _, m := range members {
		label := "in " + m.group[len(s.prefix):]
		s.ask("commit", s.commit(m, 5, of(left, 1), of(right, 0)))
		s.ask(label, s.offsetFetch(m.group, of(left, 0, 1, 2)))
		for _, other := range append(m.impostors()[:6], m) {
			s.ask(label, other.asking(s.offsetFetch(m.group, of(left, 1))))
		}
	}
	group := members[0].group
	s.ask("all offsets", s.offsetFetch(group))
	s.ask("unknown partitions", s.offsetFetch(group, nowhere()...))
	s.ask("no partitions", s.offsetFetch(group, of(left)))
	s.ask("no topics", with(s.offsetFetch(group), func(r *kmsg.OffsetFetchRequest) {
		r.Topics, r.Groups[0].Topics = []kmsg.OffsetFetchRequestTopic{}, []kmsg.OffsetFetchRequestGroupTopic{}
	}))
	s.ask("a partition named twice", s.offsetFetch(group, of(left, 0, 0, 1, 1)))
	s.ask("an empty group id", s.offsetFetch("", of(left, 0)))
	if s.version >= 8 {
		batched := func(groups ...string) *kmsg.OffsetFetchRequest {
			return &kmsg.OffsetFetchRequest{Groups: each(groups, func(group string) kmsg.OffsetFetchRequestGroup { return s.offsetFetch(group).Groups[0] })}
		}
		s.ask("many groups", batched(groupsOf(members)...))
		s.ask("a group named twice", batched(group, group))
		s.ask("no groups", batched())
	}

	p := s.newProducer("x")
	s.ask("commit", s.commitInTransaction(p, outsider(group), 8, of(left, 0, 1)))
	s.ask("offsets that are pending", s.offsetFetch(group, of(left, 0, 1, 2)))
	s.ask("offsets that are pending", stable(s.offsetFetch(group, of(left, 0, 1, 2))))
	if s.version >= 2 {
		s.ask("all offsets, with some pending", stable(s.offsetFetch(group)))
	}
	s.end("commit", p, true)
	s.ask("offsets that were pending", stable(s.offsetFetch(group, of(left, 0, 1, 2))))
}

func offsetDeleteRequests(s *session) {
	worker := member{group: s.own("workers"), instance: new("here")}
	worker.heed(s.ask("join", with(worker.join("range"), func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" })))
	garbled := member{group: s.own("garbled"), instance: new("here")}
	garbled.heed(s.ask("join", with(garbled.join("range"), func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Metadata = []byte{0} })))
	for _, m := range append(s.groupsOfEachKind(), worker, garbled) {
		label := "in " + m.group[len(s.prefix):]
		s.ask("commit", s.commit(m, 5, of(left, 0, 1), of(right, 0, 1)))
		s.ask("commit", s.commit(outsider(m.group), 5, of(left, 1)))
		s.ask(label, offsetDelete(m.group, of(left, 0, 2), of(right, 0), of(missing, 0)))
		s.ask(label, s.offsetFetch(m.group))
		s.ask("unknown partitions "+label, offsetDelete(m.group, nowhere()...))
		s.ask("no topics "+label, offsetDelete(m.group))
	}
	s.ask("an empty group id", offsetDelete("", of(left, 0)))
	s.ask("a partition named twice", offsetDelete(s.own("simple"), of(right, 1, 1)))
	s.ask("the last offset", offsetDelete(s.own("simple"), of(left, 1)))
	s.ask("after its last offset", describeGroups(s.own("simple")))

	topic, group := s.topic("t", 1), s.own("g")
	s.ask("commit", s.commit(outsider(group), 5, of(topic, 0), of(left, 0)))
	s.ask("delete the topic", deleteTopics(topic))
	s.topic("t", 1)
	s.ask("the offsets of a topic that was deleted", stable(s.offsetFetch(group, of(topic, 0), of(left, 0))))
}

// offsetMoves are the steps of a walk that any kind of group can take.
func (s *session) offsetMoves(group string, someone func() member) []func() {
	somewhere := func() partitions {
		return rarely(s, pick(s, of(left, 0), of(left, 1, 2), of(right, 0, 1)), nowhere()...)
	}
	// One offset is never deleted, since only Kafka keeps a group that has lost its last.
	commit := func() { s.ask(drawn, s.commit(someone(), s.random.Int64N(100), somewhere(), of(clock, 0))) }
	return []func(){
		commit, commit,
		func() { s.ask(drawn, someone().asking(s.offsetFetch(group, somewhere()))) },
		func() {
			s.ask(drawn, pick[kmsg.Request](s, offsetDelete(group, somewhere()), &kmsg.DeleteGroupsRequest{Groups: []string{group}}, new(kmsg.ListGroupsRequest)))
		},
	}
}
