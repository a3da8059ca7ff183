package gateway

// OffsetCommit, versions 2 to 10.

import (
	"cmp"
	"math"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

const (
	// From this version on, OffsetCommit and OffsetFetch name topics by id.
	firstOffsetsByTopicID = 10
	defaultRetention      = -1
)

func offsetsTopic(view *catalog.Catalog, version int16, name string, id catalog.TopicID) topicRef {
	if version >= firstOffsetsByTopicID {
		return topicByID(view, id)
	}
	return topicByName(view, name)
}

func startOffsetCommit(c *connection, r *request, message *kmsg.OffsetCommitRequest) task {
	options := &c.gateway.options
	view := options.Catalog.Current()
	offsets := commitment{maxMetadata: options.Settings.Groups.MaxOffsetMetadataBytes, Commit: group.Commit{
		MemberID: message.MemberID, InstanceID: message.InstanceID, Generation: message.Generation, Version: r.version,
	}}
	if retention := message.RetentionTimeMillis; retention != defaultRetention {
		offsets.Retention = new(time.Duration(min(max(retention, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond)
	}
	response := message.ResponseKind().(*kmsg.OffsetCommitResponse)
	refused := c.authorize(access.Read, access.Group(message.Group))
	for _, topic := range message.Topics {
		ref := c.committable(offsetsTopic(view, r.version, topic.Topic, topic.TopicID), refused)
		results := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results})
		for i, partition := range topic.Partitions {
			results[i].Partition = partition.Partition
			offsets.add(ref, partition.Partition, offsetOf(partition.Offset, partition.LeaderEpoch, partition.Metadata), &results[i].ErrorCode)
		}
	}
	if len(offsets.known) == 0 {
		return answered{response}
	}
	asking := newConsultation(c, r, response)
	consult(asking, message.Group, offsets.Commit, offsets.checkSize(message.Group), func(_ group.Done, err error) { offsets.fill(codeOf(err)) })
	return asking.begin()
}

// committable hides every topic from a client that is refused the group or the transaction.
func (c *connection) committable(topic topicRef, refused error) topicRef {
	if refused != nil {
		return topicRef{name: topic.name, err: refused}
	}
	return c.authorizeTopic(access.Read, topic)
}

func offsetOf(offset int64, leaderEpoch int32, metadata *string) group.Offset {
	return group.Offset{Offset: batch.Offset(offset), LeaderEpoch: batch.LeaderEpoch(leaderEpoch), Metadata: orEmpty(metadata)}
}

// commitment is a commit in the making, and the places for its outcome.
type commitment struct {
	group.Commit
	maxMetadata int
	// known has an entry for each partition that exists.
	known []knownPartition
}

type knownPartition struct {
	result *int16
	// refusal is the partition's own.
	refusal int16
}

func (c *commitment) add(topic topicRef, index int32, offset group.Offset, result *int16) {
	id, err := topic.partition(index)
	switch {
	case err != nil:
		*result = codeOf(err)
	case !c.fits(offset.Metadata):
		c.known = append(c.known, knownPartition{result, kerr.OffsetMetadataTooLarge.Code})
	default:
		c.known = append(c.known, knownPartition{result: result})
		c.Partitions, c.Offsets = append(c.Partitions, id), append(c.Offsets, offset)
	}
}

// fits measures metadata as Kafka does, in UTF-16 units, of which none takes more than three bytes.
func (c *commitment) fits(metadata string) bool {
	return len(metadata) <= c.maxMetadata ||
		len(metadata) <= min(3*c.maxMetadata, math.MaxInt16) && len(utf16.Encode([]rune(metadata))) <= c.maxMetadata
}

// fill gives the group's answer to each partition, ahead of any refusal of its own.
func (c *commitment) fill(code int16) {
	for _, partition := range c.known {
		*partition.result = cmp.Or(code, partition.refusal)
	}
}

// maxCommitKeyBytes keeps a small request from making a huge batch: each offset's
// record repeats the group's id.
const maxCommitKeyBytes = 8 << 20

func (c *commitment) checkSize(groupID string) error {
	if len(c.Offsets)*len(groupID) > maxCommitKeyBytes {
		return kerr.InvalidCommitOffsetSize
	}
	return nil
}
