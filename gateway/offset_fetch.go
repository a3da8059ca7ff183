package gateway

// OffsetFetch, versions 1 to 10.
//
// Unlike Kafka, an answer waits for the group's commits that are under way, so it
// is never older than a commit that began before it was asked for.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

const (
	firstOffsetFetchWithGroupError = 2
	firstBatchedOffsetFetch        = 8
)

type fetchedOffsets = map[catalog.PartitionID]group.Offset

// fewOffsets is how many a request may name without counting as an inquiry. Each
// may come with 4,096 characters of metadata.
const fewOffsets = 256

func startOffsetFetch(c *connection, r *request, message *kmsg.OffsetFetchRequest) task {
	// A group that is named twice could draw all its offsets thousands of times.
	groups := distinct(message.Groups, func(wanted kmsg.OffsetFetchRequestGroup) string { return wanted.Group })
	if r.version < firstBatchedOffsetFetch {
		groups = []kmsg.OffsetFetchRequestGroup{onlyGroup(message)}
	}
	message.Groups = groups
	named, all := 0, false
	for _, wanted := range groups {
		all = all || wanted.Topics == nil
		for _, topic := range wanted.Topics {
			named += len(topic.Partitions)
		}
	}
	if all || named > fewOffsets {
		return inquiry(fetchOffsets)(c, r, message)
	}
	return fetchOffsets(c, r, message)
}

func fetchOffsets(c *connection, r *request, message *kmsg.OffsetFetchRequest) task {
	view := c.gateway.options.Catalog.Current()
	response := message.ResponseKind().(*kmsg.OffsetFetchResponse)
	asking := newConsultation(c, r, response)
	response.Groups = make([]kmsg.OffsetFetchResponseGroup, len(message.Groups))
	for i, wanted := range message.Groups {
		fetch := group.Fetch{MemberID: wanted.MemberID, MemberEpoch: wanted.MemberEpoch, All: wanted.Topics == nil, RequireStable: message.RequireStable}
		refused, refs := c.authorize(access.Describe, access.Group(wanted.Group)), make([]topicRef, len(wanted.Topics))
		for j, topic := range wanted.Topics {
			if refs[j].err = refused; refused == nil {
				refs[j] = c.authorizeTopic(access.Describe, offsetsTopic(view, r.version, topic.Topic, topic.TopicID))
			}
			for _, index := range topic.Partitions {
				if id, err := refs[j].partition(index); err == nil {
					fetch.Partitions = append(fetch.Partitions, id)
				}
			}
		}
		consult(asking, wanted.Group, fetch, refused, func(offsets fetchedOffsets, err error) {
			result := kmsg.OffsetFetchResponseGroup{Group: wanted.Group, ErrorCode: codeOf(err)}
			switch {
			case err == nil && fetch.All:
				topics, refs := c.everyTopic(view, offsets)
				result.Topics = offsetsOf(topics, refs, offsets, nil)
			case err == nil || r.version < firstOffsetFetchWithGroupError:
				result.Topics = offsetsOf(wanted.Topics, refs, offsets, err)
			}
			if response.Groups[i] = result; r.version < firstBatchedOffsetFetch {
				response.ErrorCode, response.Topics = result.ErrorCode, unbatched(result.Topics)
			}
		})
	}
	return asking.begin()
}

func onlyGroup(message *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	only := kmsg.NewOffsetFetchRequestGroup()
	if only.Group = message.Group; message.Topics != nil || message.Version < firstOffsetFetchWithGroupError {
		only.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, topic := range message.Topics {
		only.Topics = append(only.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	return only
}

// everyTopic makes the request that names just the partitions with offsets, of the topics that the client may describe.
func (c *connection) everyTopic(view *catalog.Catalog, offsets fetchedOffsets) (topics []kmsg.OffsetFetchRequestGroupTopic, refs []topicRef) {
	indexes := map[*catalog.Topic][]int32{}
	for id := range offsets {
		if topic := view.Topic(id.Topic); topic != nil {
			indexes[topic] = append(indexes[topic], id.Index)
		}
	}
	for _, topic := range slices.SortedFunc(maps.Keys(indexes), func(a, b *catalog.Topic) int { return cmp.Compare(a.Name, b.Name) }) {
		if !c.may(access.Describe, access.Topic(topic.Name)) {
			continue
		}
		slices.Sort(indexes[topic])
		refs = append(refs, topicRef{name: topic.Name, topic: topic})
		topics = append(topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Name, TopicID: topic.ID, Partitions: indexes[topic]})
	}
	return topics, refs
}

// offsetsOf takes a ref for each topic that is wanted.
func offsetsOf(wanted []kmsg.OffsetFetchRequestGroupTopic, refs []topicRef, offsets fetchedOffsets, refused error) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	answered := make(map[catalog.PartitionID]bool, len(offsets))
	for i, topic := range wanted {
		ref := refs[i]
		result := kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, index := range topic.Partitions {
			// A partition that does not exist has no offset, which is no error.
			id, _ := ref.partition(index)
			offset, found := offsets[id]
			switch {
			case !found:
				offset = group.Offset{Offset: batch.NoOffset, LeaderEpoch: batch.NoLeaderEpoch}
			case answered[id]:
				continue // Its metadata may be a thousand times the size of its mention.
			}
			answered[id] = true
			err := refused
			if ref.unknownID() || ref.denied() {
				err = cmp.Or(refused, ref.err)
			} else if offset.Unstable {
				err = kerr.UnstableOffsetCommit
			}
			result.Partitions = append(result.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: index, Offset: int64(offset.Offset), LeaderEpoch: int32(offset.LeaderEpoch), Metadata: &offset.Metadata, ErrorCode: codeOf(err),
			})
		}
		topics = append(topics, result)
	}
	return topics
}

func unbatched(topics []kmsg.OffsetFetchResponseGroupTopic) (converted []kmsg.OffsetFetchResponseTopic) {
	for _, topic := range topics {
		partitions := make([]kmsg.OffsetFetchResponseTopicPartition, len(topic.Partitions))
		for i, partition := range topic.Partitions {
			partitions[i] = kmsg.OffsetFetchResponseTopicPartition(partition)
		}
		converted = append(converted, kmsg.OffsetFetchResponseTopic{Topic: topic.Topic, Partitions: partitions})
	}
	return converted
}
