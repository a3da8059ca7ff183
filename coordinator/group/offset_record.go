package group

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
)

// An offset is stored as Kafka's OffsetCommit record.
const (
	offsetRecord  = 1
	offsetVersion = 4
	// expiryTag is ours. Kafka stores a client's own expiry in version 1, which has
	// no room for the topic's id.
	expiryTag = 10_000
)

func (g *Group) offsetKey(where place) []byte {
	return (&kmsg.OffsetCommitKey{Version: offsetRecord, Group: g.id, Topic: where.topic, Partition: where.index}).AppendTo(nil)
}

func (g *Group) putOffset(producer batch.ProducerID, where place, offset committed) {
	g.commits++
	offset.order = g.commits
	if producer == batch.NoProducerID {
		g.setOffset(where, offset)
		return
	}
	held := g.pending[producer]
	g.pendingBytes += g.offsetSize(where, offset.Offset) - g.sizeIn(held, where)
	put(&held, where, offset)
	put(&g.pending, producer, held)
}

func (g *Group) setOffset(where place, offset committed) {
	g.offsetBytes += g.offsetSize(where, offset.Offset) - g.sizeIn(g.offsets, where)
	put(&g.offsets, where, offset)
}

// put makes a map when it is first needed. Most groups need few of theirs.
func put[K comparable, V any](into *map[K]V, key K, value V) {
	if *into == nil {
		*into = map[K]V{}
	}
	(*into)[key] = value
}

// removeOffset is what a tombstone does. Compaction will take the records of open
// transactions for it too, so they go here as well.
func (g *Group) removeOffset(where place) {
	g.offsetBytes -= g.sizeIn(g.offsets, where)
	delete(g.offsets, where)
	for producer, held := range g.pending {
		g.pendingBytes -= g.sizeIn(held, where)
		if delete(held, where); len(held) == 0 {
			delete(g.pending, producer)
		}
	}
}

func (g *Group) storeOffset(producer batch.ProducerID, where place, offset committed, step *shard.Step) {
	value := kmsg.OffsetCommitValue{
		Version: offsetVersion, Offset: int64(offset.Offset.Offset), LeaderEpoch: int32(offset.LeaderEpoch),
		Metadata: offset.Metadata, CommitTimestamp: offset.at.UnixMilli(), TopicID: offset.topic,
	}
	if !offset.expiresAt.IsZero() {
		value.UnknownTags.Set(expiryTag, kbin.AppendInt64(nil, offset.expiresAt.UnixMilli()))
	}
	g.putOffset(producer, where, offset)
	step.Store(g.offsetKey(where), value.AppendTo(nil))
}

func (g *Group) replayOffset(producer batch.ProducerID, record batch.Record) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(record.Key); err != nil {
		return fmt.Errorf("read an offset's key: %w", err)
	}
	where := place{topic: key.Topic, index: key.Partition}
	if record.Value == nil {
		g.removeOffset(where)
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(record.Value); err != nil {
		return fmt.Errorf("read an offset: %w", err)
	}
	if value.Version != offsetVersion {
		return fmt.Errorf("an offset is in version %d; start the release that wrote it", value.Version)
	}
	offset := committed{
		Offset: Offset{Offset: batch.Offset(value.Offset), LeaderEpoch: batch.LeaderEpoch(value.LeaderEpoch), Metadata: value.Metadata},
		topic:  value.TopicID, at: time.UnixMilli(value.CommitTimestamp),
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == expiryTag {
			offset.expiresAt = time.UnixMilli((&kbin.Reader{Src: field}).Int64())
		}
	})
	g.putOffset(producer, where, offset)
	return nil
}
