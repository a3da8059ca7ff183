package config

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/partitions/access"
)

// Groups is the settings of the group coordinator.
type Groups struct {
	// These shape __consumer_offsets when it is created.
	TopicPartitions        int32
	TopicReplicationFactor int16
	TopicSegmentBytes      int64

	MaxBytes               int64
	CommitTimeout          time.Duration
	MaxOffsetMetadataBytes int
	OffsetRetention        time.Duration
	RetentionCheckInterval time.Duration

	Classic  ClassicGroups
	Consumer ConsumerGroups
}

// ClassicGroups is the settings of the classic protocol.
type ClassicGroups struct {
	MinSessionTimeout, MaxSessionTimeout time.Duration
	InitialRebalanceDelay                time.Duration
	MaxSize                              int
	// NewcomerPatience bounds a first join, and is no setting in Kafka either. A client that
	// gave up on one comes back under another id, and must not leave a member behind for long.
	NewcomerPatience time.Duration
}

// ConsumerGroups is the settings of the consumer protocol (KIP-848).
type ConsumerGroups struct {
	SessionTimeout, HeartbeatInterval time.Duration
	AssignmentInterval                time.Duration
	MaxSize                           int
	// Assignors begins with the default.
	Assignors []string
	// Authorizer keeps a pattern to the topics that its member may describe.
	Authorizer *access.Authorizer
}

var noMigration = gap{reason: "in Troupe only an empty group changes its protocol"}

var groupSettings = []setting{
	{name: "offsets.topic.num.partitions", rule: intBetween(1, 10_000), fallback: "50",
		doc: "The partitions of the topic that holds groups and their offsets."},
	{name: "offsets.topic.replication.factor", rule: shortFrom(1), fallback: "3",
		doc: "The replicas of the topic that holds groups and their offsets."},
	// A new coordinator reads the whole of the segment that compaction has yet to
	// reach, so this is far below Kafka's 100 MiB.
	{name: "offsets.topic.segment.bytes", rule: intFrom(1 << 20), fallback: "2097152",
		doc: "The segment.bytes of the topic that holds groups and their offsets."},
	{name: "offsets.commit.timeout.ms", rule: intFrom(1), fallback: "5000",
		doc: "How long a request waits for the group coordinator to commit it."},
	{name: "offset.metadata.max.bytes", rule: intFrom(0), fallback: "4096",
		doc: "The longest metadata that may be committed with an offset."},
	{name: "offsets.retention.minutes", rule: intFrom(1), fallback: "10080",
		doc: "How long a group's offsets are kept once it is empty, or no longer subscribes to their topic."},
	{name: "offsets.retention.check.interval.ms", rule: longFrom(1), fallback: "600000",
		doc: "How often expired offsets and groups are looked for."},

	{name: "group.min.session.timeout.ms", rule: intFrom(0), fallback: "6000",
		doc: "The shortest session.timeout.ms that a classic member may ask for."},
	{name: "group.max.session.timeout.ms", rule: intFrom(0), fallback: "1800000",
		doc: "The longest session.timeout.ms that a classic member may ask for."},
	{name: "group.initial.rebalance.delay.ms", rule: intFrom(0), fallback: "3000",
		doc: "How long an empty classic group waits for more members."},
	{name: "group.max.size", rule: intFrom(1), fallback: "2147483647",
		doc: "The most members that a classic group may have."},

	{name: "group.consumer.session.timeout.ms", rule: intFrom(1), fallback: "45000",
		doc: "How long a member of a consumer group may be silent."},
	{name: "group.consumer.min.session.timeout.ms", rule: intFrom(1), fallback: "45000",
		doc: "The least that group.consumer.session.timeout.ms may be."},
	{name: "group.consumer.max.session.timeout.ms", rule: intFrom(1), fallback: "60000",
		doc: "The most that group.consumer.session.timeout.ms may be."},
	{name: "group.consumer.heartbeat.interval.ms", rule: intFrom(1), fallback: "5000",
		doc: "How often the members of a consumer group are told to send a heartbeat."},
	{name: "group.consumer.min.heartbeat.interval.ms", rule: intFrom(1), fallback: "5000",
		doc: "The least that group.consumer.heartbeat.interval.ms may be."},
	{name: "group.consumer.max.heartbeat.interval.ms", rule: intFrom(1), fallback: "15000",
		doc: "The most that group.consumer.heartbeat.interval.ms may be."},
	{name: "group.consumer.assignment.interval.ms", rule: intFrom(0), fallback: "1000",
		doc: "The least time between two assignments of a consumer group."},
	{name: "group.consumer.max.size", rule: intFrom(1), fallback: "2147483647",
		doc: "The most members that a consumer group may have."},
	{name: "group.consumer.assignors", rule: listOf("uniform", "range"), fallback: "uniform,range",
		doc: "The assignors that members may ask for. The first is the default."},
	{name: "group.consumer.migration.policy", rule: oneOf("disabled", "bidirectional", "upgrade", "downgrade"), fallback: "disabled",
		ignored: noMigration.unless("disabled"), doc: "Whether a group may change its protocol while it has members."},
}

func (b *Broker) resolveGroups() error {
	millis := func(name string) time.Duration { return duration(b.value(name), time.Millisecond) }
	count := func(name string) int { return int(number(b.value(name))) }
	b.Groups = Groups{
		TopicPartitions:        int32(count("offsets.topic.num.partitions")),
		TopicReplicationFactor: int16(count("offsets.topic.replication.factor")),
		MaxBytes:               number(b.value("troupe.coordinator.max.bytes")),
		TopicSegmentBytes:      number(b.value("offsets.topic.segment.bytes")),
		CommitTimeout:          millis("offsets.commit.timeout.ms"),
		MaxOffsetMetadataBytes: min(count("offset.metadata.max.bytes"), maxValueBytes),
		OffsetRetention:        duration(b.value("offsets.retention.minutes"), time.Minute),
		RetentionCheckInterval: millis("offsets.retention.check.interval.ms"),
		Classic: ClassicGroups{
			MinSessionTimeout: millis("group.min.session.timeout.ms"), MaxSessionTimeout: millis("group.max.session.timeout.ms"),
			InitialRebalanceDelay: millis("group.initial.rebalance.delay.ms"), MaxSize: count("group.max.size"), NewcomerPatience: 5 * time.Minute,
		},
		Consumer: ConsumerGroups{
			SessionTimeout: millis("group.consumer.session.timeout.ms"), HeartbeatInterval: millis("group.consumer.heartbeat.interval.ms"),
			AssignmentInterval: millis("group.consumer.assignment.interval.ms"), MaxSize: count("group.consumer.max.size"),
			Assignors: splitList(b.value("group.consumer.assignors")), Authorizer: b.Security.Authorizer,
		},
	}
	if len(b.Groups.Consumer.Assignors) == 0 {
		return fmt.Errorf("group.consumer.assignors is empty; it must be %s", brokerTable["group.consumer.assignors"].rule.allowed)
	}
	if consumer := b.Groups.Consumer; consumer.HeartbeatInterval >= consumer.SessionTimeout {
		return fmt.Errorf("group.consumer.heartbeat.interval.ms (%d) must be less than group.consumer.session.timeout.ms (%d)",
			consumer.HeartbeatInterval.Milliseconds(), consumer.SessionTimeout.Milliseconds())
	}
	for _, rising := range [][2]string{
		{"group.min.session.timeout.ms", "group.max.session.timeout.ms"},
		{"group.consumer.min.session.timeout.ms", "group.consumer.session.timeout.ms"},
		{"group.consumer.session.timeout.ms", "group.consumer.max.session.timeout.ms"},
		{"group.consumer.min.heartbeat.interval.ms", "group.consumer.heartbeat.interval.ms"},
		{"group.consumer.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms"},
	} {
		if low, high := rising[0], rising[1]; count(low) > count(high) {
			return fmt.Errorf("%s (%d) is more than %s (%d); lower the first or raise the second", low, count(low), high, count(high))
		}
	}
	return nil
}
