package consumer

import (
	"cmp"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

// Replay applies a record of a type that the group Stores. Its key has been read
// as far as the group's id.
func (g *Group) Replay(recordType int16, key *kbin.Reader, stored []byte) error {
	if stored == nil {
		g.replayTombstone(recordType, key)
		return key.Complete()
	}
	in := &kbin.Reader{Src: stored}
	if version := in.Int16(); version != 0 {
		return fmt.Errorf("a record of type %d is in version %d; start the release that wrote it", recordType, version)
	}
	switch recordType {
	case epochRecord:
		g.stored, g.epoch, g.topicsHash = true, Epoch(in.Int32()), readTag(in).Int64()
	case assignmentEpochRecord:
		g.assignmentEpoch, g.assignedAt = Epoch(in.Int32()), time.UnixMilli(readTag(in).Int64())
	case profileRecord:
		g.replayed(key.String()).profile = readProfile(in)
	case targetRecord:
		g.replayed(key.String()).target = readPartitions(in).sorted()
	case progressRecord:
		g.replayed(key.String()).progress = progress{
			epoch: Epoch(in.Int32()), previousEpoch: Epoch(in.Int32()), state: memberState(in.Int8()),
			assigned: readPartitions(in), revoking: readPartitions(in),
		}
	}
	return cmp.Or(key.Complete(), in.Complete())
}

func (g *Group) replayed(id string) *member {
	if g.members[id] == nil {
		g.members[id] = &member{id: id}
	}
	return g.members[id]
}

// replayTombstone relies on a member's three keys being deleted together, and on
// all three being written again if it returns. Compaction keeps the later of each.
func (g *Group) replayTombstone(recordType int16, key *kbin.Reader) {
	switch recordType {
	case epochRecord:
		g.stored, g.epoch, g.topicsHash = false, firstEpoch, 0
	case assignmentEpochRecord:
		g.assignmentEpoch, g.assignedAt = firstEpoch, time.Time{}
	default:
		delete(g.members, key.String())
	}
}

// readTag reads a structure's tagged fields, and returns a reader of field 0.
func readTag(in *kbin.Reader) *kbin.Reader { return readTagged(in, 0) }

func readTagged(in *kbin.Reader, wanted uint32) *kbin.Reader {
	field := new(kbin.Reader)
	tags := kmsg.ReadTags(in)
	tags.Each(func(tag uint32, value []byte) {
		if tag == wanted {
			field.Src = value
		}
	})
	return field
}

func readProfile(in *kbin.Reader) (p profile) {
	p.instanceID, p.rackID = orEmpty(in.CompactNullableString()), orEmpty(in.CompactNullableString())
	p.client.ID, p.client.Host = in.CompactString(), in.CompactString()
	for range in.CompactArrayLen() {
		p.topics = append(p.topics, in.CompactString())
	}
	p.pattern = orEmpty(in.CompactNullableString())
	p.rebalanceTimeout = time.Duration(in.Int32()) * time.Millisecond
	p.assignor = orEmpty(in.CompactNullableString())
	p.client.Principal = access.Principal(readTagged(in, principalTag).Src)
	return p
}

func readPartitions(in *kbin.Reader) holding {
	held := holding{}
	for range in.CompactArrayLen() {
		topic := catalog.TopicID(in.Uuid())
		var indexes []int32
		for range in.CompactArrayLen() {
			indexes = append(indexes, in.Int32())
		}
		epochs := readTag(in) // A target has none, and reads zeros.
		epochs.CompactArrayLen()
		for _, index := range indexes {
			held[catalog.PartitionID{Topic: topic, Index: index}] = Epoch(epochs.Int32())
		}
	}
	return held
}
