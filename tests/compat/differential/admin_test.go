package differential_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var adminScripts = []script{
	{api: kmsg.CreatePartitions, name: "requests", play: createPartitionsRequests},
	{api: kmsg.DescribeTopicPartitions, name: "requests", play: describePartitionsRequests},
	{api: kmsg.DescribeLogDirs, name: "requests", play: logDirsRequests},
	{api: kmsg.ElectLeaders, name: "requests", play: electionRequests},
	{api: kmsg.DescribeQuorum, name: "requests", play: quorumRequests},
	{api: kmsg.DescribeACLs, name: "requests", play: aclRequests},
	{api: kmsg.CreateACLs, name: "requests", play: aclRequests},
	{api: kmsg.DeleteACLs, name: "requests", play: aclRequests},
}

func grow(topic string, count int32, assignment ...[]int32) *kmsg.CreatePartitionsRequest {
	wanted := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
	for _, replicas := range assignment {
		wanted.Assignment = append(wanted.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return &kmsg.CreatePartitionsRequest{TimeoutMillis: patienceMillis, Topics: []kmsg.CreatePartitionsRequestTopic{wanted}}
}

func createPartitionsRequests(s *session) {
	topic := s.topic("t", 2)
	validate := func(label string, request *kmsg.CreatePartitionsRequest) {
		request.ValidateOnly = true
		s.ask(label, request)
	}
	for _, count := range []int32{-1, 0, 1, 2, 3} {
		validate("each count", grow(topic, count))
	}
	for _, assignment := range [][][]int32{{{brokerID}}, {{}}, {{9}}, {{-1}}, {{brokerID, brokerID}}, {{brokerID}, {brokerID}}} {
		validate("each assignment", grow(topic, 3, assignment...))
		validate("each assignment, with no growth", grow(topic, 2, assignment...))
	}
	validate("an empty assignment", with(grow(topic, 3), func(r *kmsg.CreatePartitionsRequest) {
		r.Topics[0].Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{}
	}))
	for _, name := range []string{missing, illegal, ""} {
		validate("an unknown topic", grow(name, 3))
	}
	validate("an internal topic", grow(offsetsLog, 3))
	validate("a topic named twice", with(grow(topic, 3), func(r *kmsg.CreatePartitionsRequest) { r.Topics = append(r.Topics, r.Topics...) }))
	validate("no topics", &kmsg.CreatePartitionsRequest{TimeoutMillis: patienceMillis})
	s.ask("after validation", metadata(topic))

	m := s.consumer("g", "a", topic)
	s.ask("grow", grow(topic, 3))
	s.ask("grow as assigned", grow(topic, 4, []int32{brokerID}))
	s.ask("after growth", metadata(topic))
	s.ask("a write to a new partition", s.produce(topic, 3, newBatch(1).bytes()))
	s.ask("a consumer of the topic", m.beat())
}

func describePartitionsRequests(s *session) {
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	try := func(label string, limit int32, from *cursor, topics ...string) {
		s.ask(label, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: from, Topics: each(topics, func(name string) kmsg.DescribeTopicPartitionsRequestTopic {
			return kmsg.DescribeTopicPartitionsRequestTopic{Topic: name}
		})})
	}
	for _, limit := range []int32{-1, 0, 1, 3, 4, 5, 6} {
		for _, from := range []*cursor{nil, {Topic: left}, {Topic: left, Partition: 2}, {Topic: left, Partition: 3}, {Topic: left, Partition: 9}, {Topic: right, Partition: 1}} {
			try(fmt.Sprint("a page of ", limit, " from ", from), limit, from, right, missing, left)
		}
	}
	try("unknown topics", 100, nil, missing, illegal, "__share_group_state")
	try("an internal topic", 100, nil, offsetsLog)
	try("a topic named twice", 100, nil, left, left)
	try("a cursor at a topic that is not named", 100, &cursor{Topic: right}, left)
	try("a cursor at a negative partition", 100, &cursor{Topic: left, Partition: -1}, left)
	// These two sort after every case's own.
	try("all topics, from a cursor", 100, &cursor{Topic: left, Partition: 1})
	try("all topics, from one that is unknown", 100, &cursor{Topic: missing, Partition: 1})
}

func logDirsRequests(s *session) {
	topic := s.topic("t", 2)
	try := func(label string, wanted ...partitions) {
		s.ask(label, &kmsg.DescribeLogDirsRequest{Topics: each(wanted, func(p partitions) kmsg.DescribeLogDirsRequestTopic {
			return kmsg.DescribeLogDirsRequestTopic{Topic: p.topic, Partitions: p.indexes}
		})})
	}
	s.ask("fill", s.produce(topic, 0, newBatch(3).bytes()))
	try("partitions", of(topic, 0, 1), of(left, 1))
	try("unknown partitions", nowhere()...)
	try("a partition named twice", of(topic, 0, 0))
	try("no partitions", of(topic))
	try("no topics")
	s.ask("all topics", new(kmsg.DescribeLogDirsRequest))
}

func electionRequests(s *session) {
	for kind := range int8(3) {
		try := func(label string, wanted ...partitions) {
			s.ask(fmt.Sprint(label, ", of type ", kind), &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: patienceMillis, Topics: each(wanted, func(p partitions) kmsg.ElectLeadersRequestTopic {
				return kmsg.ElectLeadersRequestTopic{Topic: p.topic, Partitions: p.indexes}
			})})
		}
		try("partitions", of(left, 0, 1), of(right, 0))
		try("unknown partitions", nowhere()...)
		try("a partition named twice", of(left, 0, 0))
		try("no partitions", of(left))
		try("no topics")
		s.ask(fmt.Sprint("all topics, of type ", kind), &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: patienceMillis})
	}
}

func quorumRequests(s *session) {
	const log = "__cluster_metadata"
	try := func(label string, wanted ...partitions) {
		s.ask(label, &kmsg.DescribeQuorumRequest{Topics: each(wanted, func(p partitions) kmsg.DescribeQuorumRequestTopic {
			return kmsg.DescribeQuorumRequestTopic{Topic: p.topic, Partitions: each(p.indexes, func(index int32) kmsg.DescribeQuorumRequestTopicPartition {
				return kmsg.DescribeQuorumRequestTopicPartition{Partition: index}
			})}
		})})
	}
	try("the quorum", of(log, 0))
	try("another partition", of(log, 1))
	try("another topic", of(left, 0))
	try("two partitions", of(log, 0, 1))
	try("two topics", of(log, 0), of(left, 0))
	try("no topics")
}

func aclRequests(s *session) {
	rule := kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: left, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	filter := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	s.ask("two rules", &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{rule, rule}})
	s.ask("no rules", new(kmsg.CreateACLsRequest))
	s.ask("two filters", &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filter, filter}})
	s.ask("no filters", new(kmsg.DeleteACLsRequest))
	s.ask("a filter", &kmsg.DescribeACLsRequest{
		ResourceType: filter.ResourceType, ResourcePatternType: filter.ResourcePatternType, Operation: filter.Operation, PermissionType: filter.PermissionType,
	})
}
