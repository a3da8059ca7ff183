package differential_test

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var topicScripts = []script{
	{api: kmsg.Metadata, name: "requests", play: metadataRequests},
	{api: kmsg.Metadata, name: "creation", play: metadataCreates},
	{api: kmsg.CreateTopics, name: "requests", play: createTopicsRequests},
	{api: kmsg.DeleteTopics, name: "requests", play: deleteTopicsRequests},
}

func metadata(topics ...string) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Topics: each(topics, func(name string) kmsg.MetadataRequestTopic { return kmsg.MetadataRequestTopic{Topic: &name} })}
}

func newTopic(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1, Configs: each(configs, func(config string) kmsg.CreateTopicsRequestTopicConfig {
		name, value := splitConfig(config)
		return kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value}
	})}
}

// splitConfig takes a name with no = for one whose value is null.
func splitConfig(config string) (string, *string) {
	if name, value, ok := strings.Cut(config, "="); ok {
		return name, &value
	}
	return config, nil
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: patienceMillis}
}

func validateTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return with(createTopics(topics...), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true })
}

func deleteTopics(names ...string) *kmsg.DeleteTopicsRequest {
	return &kmsg.DeleteTopicsRequest{TimeoutMillis: patienceMillis, TopicNames: names, Topics: each(names, func(name string) kmsg.DeleteTopicsRequestTopic {
		return kmsg.DeleteTopicsRequestTopic{Topic: &name}
	})}
}

// Before this version, Metadata always creates the topics that it names.
const firstMetadataThatMayOnlyLook = 4

func metadataRequests(s *session) {
	s.ask("known topics", metadata(left, right, offsetsLog, txnLog))
	s.ask("a topic named twice", metadata(left, left))
	s.ask("illegal names", metadata(illegal, "", ".", "..", strings.Repeat("x", 250)))
	s.ask("an empty list", metadata())
	s.ask("a null list", new(kmsg.MetadataRequest))
	s.ask("authorized operations", with(metadata(left, illegal), func(r *kmsg.MetadataRequest) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	}))
	if s.version >= firstMetadataThatMayOnlyLook {
		s.ask("unknown topics", with(metadata(missing, "__share_group_state", "__cluster_metadata"), func(r *kmsg.MetadataRequest) { r.IncludeTopicAuthorizedOperations = true }))
	}
	if s.version >= 10 {
		try := func(label string, topics ...kmsg.MetadataRequestTopic) {
			s.ask(label, &kmsg.MetadataRequest{Topics: topics, IncludeTopicAuthorizedOperations: true})
		}
		try("an id", kmsg.MetadataRequestTopic{TopicID: s.id(left)})
		try("an id named twice", kmsg.MetadataRequestTopic{TopicID: s.id(left)}, kmsg.MetadataRequestTopic{TopicID: s.id(left)})
		try("an unknown id", kmsg.MetadataRequestTopic{TopicID: s.id(missing)})
		try("an id and another's name", kmsg.MetadataRequestTopic{TopicID: s.id(left), Topic: new(right)})
		try("an id beside a name", kmsg.MetadataRequestTopic{TopicID: s.id(left)}, kmsg.MetadataRequestTopic{Topic: new(right)})
		try("neither id nor name", kmsg.MetadataRequestTopic{})
	}
}

func metadataCreates(s *session) {
	topic := s.own("t")
	s.ask("a topic to create", with(metadata(topic), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true }))
	s.until("the topic", metadata(topic), succeeded)
	s.learnTopics(topic)
	s.ask("the topic that was created", metadata(topic))
}

func createTopicsRequests(s *session) {
	shaped := func(name string, partitions int32, factor int16, assignment ...[]int32) kmsg.CreateTopicsRequestTopic {
		topic := kmsg.CreateTopicsRequestTopic{Topic: s.own(name), NumPartitions: partitions, ReplicationFactor: factor}
		for _, entry := range assignment {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: entry[0], Replicas: entry[1:]})
		}
		return topic
	}
	// Each assignment is a partition and then its replicas.
	topics := []kmsg.CreateTopicsRequestTopic{
		shaped("plain", 1, 1), shaped("defaults", -1, -1), newTopic(s.own("configured"), 1, "retention.ms=1000000", "cleanup.policy=compact"),
		shaped("no-partitions", 0, 1), shaped("negative-partitions", -2, 1), shaped("no-replicas", 1, 0), shaped("negative-replicas", 1, -2),
		shaped("two-replicas", 1, 2), shaped("nothing-right", 0, 0),
		shaped("assigned", -1, -1, []int32{1, brokerID}, []int32{0, brokerID}), shaped("assigned-and-counted", 1, -1, []int32{0, brokerID}),
		shaped("assigned-with-factor", -1, 1, []int32{0, brokerID}), shaped("assigned-with-gap", -1, -1, []int32{1, brokerID}),
		shaped("assigned-twice", -1, -1, []int32{0, brokerID}, []int32{0, brokerID}), shaped("assigned-to-none", -1, -1, []int32{0}),
		shaped("assigned-to-stranger", -1, -1, []int32{0, 9}), shaped("assigned-to-one-twice", -1, -1, []int32{0, brokerID, brokerID}),
		shaped("counted-with-gap", 1, 1, []int32{1, brokerID}),
		newTopic(s.own("unknown-config"), 1, "colour=red"), newTopic(s.own("null-config"), 1, "retention.ms"),
		newTopic(s.own("config-twice"), 1, "retention.ms=1000000", "retention.ms=2000000"), newTopic(s.own("bad-config-and-count"), 0, "retention.ms=soon"),
		newTopic(left, 1), newTopic(right, 0, "retention.ms"), newTopic(offsetsLog, 1), newTopic("__cluster_metadata", 1),
		newTopic(illegal, 1), newTopic("", 1), newTopic(".", 1), newTopic("..", 0, "retention.ms"), newTopic("é", 1), newTopic(strings.Repeat("x", 250), 1),
		shaped("twice", 1, 1), shaped("twice", 2, 1), shaped("a.b", 1, 1),
	}
	names := each(topics[:22], func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	s.ask("validate", validateTopics(topics...))
	s.ask("after validation", metadata(names...))
	s.ask("create", createTopics(topics...))
	s.ask("after creation", metadata(names...))
	s.ask("their configs", describeConfigs(topicResource(s.own("config-twice"), "retention.ms"), topicResource(s.own("configured"), "retention.ms", "cleanup.policy")))
	s.ask("a name that collides", validateTopics(shaped("a_b", 1, 1)))
	s.ask("the longest name", validateTopics(newTopic(strings.Repeat("x", 249), 1)))
	s.ask("too many partitions", validateTopics(shaped("huge", 10_001, 1), shaped("small", 1, 1)))
	s.ask("no topics", createTopics())
}

func deleteTopicsRequests(s *session) {
	names := s.topics(newTopic(s.own("a"), 1), newTopic(s.own("b"), 1), newTopic(s.own("c"), 1), newTopic(s.own("d"), 1))
	a, b, c, d := names[0], names[1], names[2], names[3]
	s.ask("fill", s.produce(a, 0, newBatch(1).bytes()))
	s.ask("names of each kind", deleteTopics(a, b, b, missing, illegal, "", "__cluster_metadata"))
	s.ask("a topic that is gone", deleteTopics(a))
	s.ask("a write to it", s.produce(a, 0, newBatch(1).bytes()))
	s.ask("a read of it", s.fetch(0, of(a, 0)))
	s.ask("no topics", deleteTopics())
	if s.version >= 6 {
		type topic = kmsg.DeleteTopicsRequestTopic
		try := func(label string, topics ...topic) {
			s.ask(label, &kmsg.DeleteTopicsRequest{TimeoutMillis: patienceMillis, Topics: topics})
		}
		try("ids of each kind", topic{TopicID: s.id(c)}, topic{TopicID: s.id(a)}, topic{TopicID: s.id(b)}, topic{TopicID: s.id(b)})
		try("neither id nor name", topic{})
		try("both id and name", topic{Topic: &d, TopicID: s.id(d)})
		try("a topic by its id and by its name", topic{Topic: &d}, topic{TopicID: s.id(d)})
	}
	s.ask("what is left", metadata(names...))
	s.topic("a", 1)
	s.ask("a new topic of the same name", s.fetch(0, of(a, 0)))
}

// walkTopics creates, alters and deletes a few topics.
func walkTopics(s *session) {
	s.pinned[kmsg.Metadata] = firstMetadataThatMayOnlyLook + int16(s.random.IntN(10))
	legal := func() string { return s.own(fmt.Sprint("t", s.random.IntN(3))) }
	name := func() string { return rarely(s, legal(), illegal, "") }
	config := func() string {
		return pick(s, "retention.ms", "cleanup.policy", "compression.type", "segment.ms", "min.cleanable.dirty.ratio", "preallocate") +
			pick(s, "=-1", "=1", "=90000000", "=compact", "=delete,compact", "=zstd", "=0.5", "=true", "=")
	}
	create := func() {
		topic := newTopic(name(), rarely[int32](s, 1, -1, 0, 2), rarely(s, nil, []string{config()}, []string{config(), config()})...)
		topic.ReplicationFactor = rarely[int16](s, 1, -1, 0, 2)
		s.ask(drawn, rarely(s, createTopics(topic), validateTopics(topic)))
	}
	alter := func() {
		setting, value := splitConfig(config())
		change := configChange{Name: setting, Value: value, Op: pick[kmsg.IncrementalAlterConfigOp](s, 0, 0, 0, 1, 2, 3)}
		s.ask(drawn, with(alterTopic(legal(), change), func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = rarely(s, false, true) }))
	}
	s.wander(30, create, create, alter, alter, alter,
		func() { s.ask(drawn, grow(name(), s.random.Int32N(4))) },
		func() { s.ask(drawn, deleteTopics(name())) },
		func() { s.ask(drawn, metadata(name(), name())) },
		func() { s.ask(drawn, describeConfigs(topicResource(name()))) },
	)
}
