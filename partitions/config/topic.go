package config

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/refusal"
)

// Topic resolves a topic's settings. The overrides must have been validated;
// names that this release does not know are passed over.
func (b *Broker) Topic(overrides map[string]string) *Topic {
	if len(overrides) == 0 {
		return b.defaultTopic
	}
	return b.resolveTopic(overrides)
}

func (b *Broker) resolveTopic(overrides map[string]string) *Topic {
	value := func(name string) string { return b.topicValue(overrides, name) }
	policies := splitList(value("cleanup.policy"))
	return &Topic{
		SegmentBytes:                number(cmp.Or(value("internal.segment.bytes"), value("segment.bytes"))),
		SegmentTime:                 duration(value("segment.ms"), time.Millisecond),
		IndexIntervalBytes:          int(number(value("index.interval.bytes"))),
		MaxMessageBytes:             int(number(value("max.message.bytes"))),
		MaxDecompressedMessageBytes: int(number(value("max.decompressed.message.bytes"))),
		FlushMessages:               number(value("flush.messages")),
		FlushTime:                   duration(value("flush.ms"), time.Millisecond),
		MinInSyncReplicas:           int(number(value("min.insync.replicas"))),
		UncleanLeaderElection:       value("unclean.leader.election.enable") == "true",
		CommitRule:                  CommitRule(value("troupe.commit.rule")),
		LeaderThrottled:             throttledReplicas(value("leader.replication.throttled.replicas")),
		FollowerThrottled:           throttledReplicas(value("follower.replication.throttled.replicas")),
		LogAppendTime:               value("message.timestamp.type") == "LogAppendTime",
		TimestampBeforeMaxMillis:    number(value("message.timestamp.before.max.ms")),
		TimestampAfterMaxMillis:     number(value("message.timestamp.after.max.ms")),
		Compression:                 value("compression.type"),
		Delete:                      slices.Contains(policies, "delete"),
		Compact:                     slices.Contains(policies, "compact"),
		RetentionTime:               duration(value("retention.ms"), time.Millisecond),
		RetentionBytes:              number(value("retention.bytes")),
		FileDeleteDelay:             duration(value("file.delete.delay.ms"), time.Millisecond),
		DeleteRetention:             duration(value("delete.retention.ms"), time.Millisecond),
		MinCompactionLag:            duration(value("min.compaction.lag.ms"), time.Millisecond),
		MaxCompactionLag:            duration(value("max.compaction.lag.ms"), time.Millisecond),
		MinDirtyRatio:               fraction(value("min.cleanable.dirty.ratio")),
		MaxProducers:                int(number(b.value("troupe.partition.max.producers"))),
		ProducerIDExpiration:        duration(b.value("producer.id.expiration.ms"), time.Millisecond),
	}
}

// topicValue returns a topic setting in canonical form, or "" if it is null.
func (b *Broker) topicValue(overrides map[string]string, name string) string {
	row := topicTable[name]
	text, set := overrides[name]
	if !set {
		return b.inherited(row)
	}
	value, err := row.parse(text)
	if err != nil {
		panic(fmt.Sprintf("config: an override was stored without validation: %v", err))
	}
	return value
}

// ValidateTopic refuses, with INVALID_CONFIG, overrides that Kafka would refuse.
func ValidateTopic(overrides map[string]string) error {
	// With nothing given, a Broker looks up the table's own defaults.
	return new(Broker).validateTopic(overrides)
}

func (b *Broker) validateTopic(overrides map[string]string) error {
	for _, name := range sortedNames(overrides) {
		row, known := topicTable[name]
		if !known {
			return unknownTopicSetting(name)
		}
		if _, err := row.parse(overrides[name]); err != nil {
			return refusal.New(kerr.InvalidConfig, "%v", err)
		}
	}
	if err := b.checkCompactionLags(overrides); err != nil {
		return refusal.New(kerr.InvalidConfig, "%v", err)
	}
	if b.topicValue(overrides, "remote.storage.enable") == "true" {
		return refusal.New(kerr.InvalidConfig, "remote.storage.enable must be false: %s", noTiering.reason)
	}
	return nil
}

func (b *Broker) checkCompactionLags(overrides map[string]string) error {
	least := number(b.topicValue(overrides, "min.compaction.lag.ms"))
	most := number(b.topicValue(overrides, "max.compaction.lag.ms"))
	if least > most {
		return fmt.Errorf("min.compaction.lag.ms (%d) must not exceed max.compaction.lag.ms (%d)", least, most)
	}
	return nil
}

func unknownTopicSetting(name string) error {
	nearest := topicTable.nearest(name, maxHintEdits)
	if row := inheritor(name); row != nil {
		nearest = row.name
	}
	if nearest == "" {
		return refusal.New(kerr.InvalidConfig, "unknown topic setting %s", quote(name))
	}
	return refusal.New(kerr.InvalidConfig, "unknown topic setting %s; the nearest is %s", quote(name), nearest)
}

// inheritor returns the topic setting that a broker setting stands behind, if any.
func inheritor(brokerName string) *setting {
	for _, row := range topicTable {
		if slices.ContainsFunc(row.inherits, func(s synonym) bool { return s.name == brokerName }) {
			return row
		}
	}
	return nil
}

// Ineffective returns a sentence for each valid override that asks for
// something that Troupe does not do.
func Ineffective(overrides map[string]string) []string { return topicTable.ineffective(overrides) }
