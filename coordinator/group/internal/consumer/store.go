package consumer

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/catalog"
)

// A group is stored in Kafka's records, which kmsg lacks. A key is its type, the
// group's id and, for the last three, the member's. A value begins with version 0.
const (
	epochRecord           = 3 // ConsumerGroupMetadata
	assignmentEpochRecord = 6 // ConsumerGroupTargetAssignmentMetadata
	profileRecord         = 5 // ConsumerGroupMemberMetadata
	targetRecord          = 7 // ConsumerGroupTargetAssignmentMember
	progressRecord        = 8 // ConsumerGroupCurrentMemberAssignment
)

// Stores reports whether a type of record is one of a consumer group's.
func Stores(recordType int16) bool {
	return recordType == epochRecord || (profileRecord <= recordType && recordType <= progressRecord)
}

func (g *Group) key(recordType int16) []byte {
	return kbin.AppendString(kbin.AppendInt16(nil, recordType), g.id)
}

func (g *Group) memberKey(recordType int16, m *member) []byte {
	return kbin.AppendString(g.key(recordType), m.id)
}

func newValue() []byte { return kbin.AppendInt16(nil, 0) }

const noTags = 0

// appendTag ends a structure with tagged field 0.
func appendTag(dst, field []byte) []byte {
	var tags kmsg.Tags
	tags.Set(0, field)
	return tags.AppendEach(kbin.AppendUvarint(dst, 1))
}

func (g *Group) storeEpoch(step *shard.Step) {
	g.stored = true
	step.Store(g.key(epochRecord), appendTag(kbin.AppendInt32(newValue(), int32(g.epoch)), kbin.AppendInt64(nil, g.topicsHash)))
}

func (g *Group) storeAssignmentEpoch(step *shard.Step) {
	value := kbin.AppendInt32(newValue(), int32(g.assignmentEpoch))
	step.Store(g.key(assignmentEpochRecord), appendTag(value, kbin.AppendInt64(nil, g.assignedAt.UnixMilli())))
}

// principalTag is Troupe's own, far beyond those of Kafka, whose tools pass over it. Without it,
// a new coordinator would take a pattern's topics from each member until it had heard from that member.
const principalTag = 10_000

func (g *Group) storeProfile(m *member, step *shard.Step) {
	value := kbin.AppendCompactNullableString(newValue(), orNull(m.instanceID))
	value = kbin.AppendCompactNullableString(value, orNull(m.rackID))
	value = kbin.AppendCompactString(kbin.AppendCompactString(value, m.client.ID), m.client.Host)
	value = kbin.AppendCompactArrayLen(value, len(m.topics))
	for _, name := range m.topics {
		value = kbin.AppendCompactString(value, name)
	}
	value = kbin.AppendCompactString(value, m.pattern)
	value = kbin.AppendInt32(value, int32(m.rebalanceTimeout.Milliseconds()))
	value = kbin.AppendCompactNullableString(value, orNull(m.assignor))
	var tags kmsg.Tags
	if m.client.Principal != "" {
		tags.Set(principalTag, []byte(m.client.Principal))
	}
	step.Store(g.memberKey(profileRecord, m), tags.AppendEach(kbin.AppendUvarint(value, uint32(tags.Len()))))
}

func (g *Group) storeTarget(m *member, step *shard.Step) {
	step.Store(g.memberKey(targetRecord, m), append(appendPartitions(newValue(), m.target, nil), noTags))
}

func (g *Group) storeProgress(m *member, step *shard.Step) {
	value := kbin.AppendInt32(kbin.AppendInt32(newValue(), int32(m.epoch)), int32(m.previousEpoch))
	value = kbin.AppendInt8(value, int8(m.state))
	for _, held := range [...]holding{m.assigned, m.revoking} {
		value = appendPartitions(value, held.sorted(), held)
	}
	step.Store(g.memberKey(progressRecord, m), append(value, noTags))
}

// appendPartitions writes sorted partitions by topic, with their epochs if they have any.
func appendPartitions(dst []byte, partitions []catalog.PartitionID, epochs holding) []byte {
	var topics []byte
	count := 0
	for topic, indexes := range byTopic(partitions) {
		count++
		topics = kbin.AppendCompactArrayLen(kbin.AppendUuid(topics, topic), len(indexes))
		since := kbin.AppendCompactArrayLen(nil, len(indexes))
		for _, index := range indexes {
			topics = kbin.AppendInt32(topics, index)
			since = kbin.AppendInt32(since, int32(epochs[catalog.PartitionID{Topic: topic, Index: index}]))
		}
		if epochs == nil {
			topics = append(topics, noTags)
		} else {
			topics = appendTag(topics, since)
		}
	}
	return append(kbin.AppendCompactArrayLen(dst, count), topics...)
}

func (g *Group) eraseMember(m *member, step *shard.Step) {
	for _, recordType := range [...]int16{progressRecord, targetRecord, profileRecord} {
		step.Store(g.memberKey(recordType, m), nil)
	}
}

// Erase deletes an empty group from the log. It must not be used afterwards.
func (g *Group) Erase(step *shard.Step) {
	if g.stored {
		step.Store(g.key(assignmentEpochRecord), nil)
		step.Store(g.key(epochRecord), nil)
	}
}
