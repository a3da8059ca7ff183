package gateway

// TxnOffsetCommit, versions 0 to 6.

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/partitions/catalog"
)

const (
	firstTxnCommitWithLoading   = 2
	firstTxnCommitWithAbortable = 4
	firstTxnCommitThatEnlists   = 5
	firstTxnCommitByTopicID     = 6
)

var txnCommitLoading = substitute{kerr.CoordinatorLoadInProgress, firstTxnCommitWithLoading, kerr.CoordinatorNotAvailable}

func txnOffsetsTopic(view *catalog.Catalog, version int16, name string, id [16]byte) topicRef {
	if version >= firstTxnCommitByTopicID {
		return topicByID(view, id)
	}
	return topicByName(view, name)
}

func startTxnOffsetCommit(c *connection, r *request, message *kmsg.TxnOffsetCommitRequest) task {
	options := &c.gateway.options
	view := options.Catalog.Current()
	offsets := commitment{maxMetadata: options.Settings.Groups.MaxOffsetMetadataBytes, Commit: group.Commit{
		MemberID: message.MemberID, InstanceID: message.InstanceID, Generation: message.Generation, Version: r.version,
		Producer: new(producerOf(message.ProducerID, message.ProducerEpoch)),
	}}
	response := message.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
	refused := c.authorizeOffsetsInTransaction(message.TransactionalID, message.Group)
	for _, topic := range message.Topics {
		ref := c.committable(txnOffsetsTopic(view, r.version, topic.Topic, topic.TopicID), refused)
		results := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results})
		for i, partition := range topic.Partitions {
			results[i].Partition = partition.Partition
			offsets.add(ref, partition.Partition, offsetOf(partition.Offset, partition.LeaderEpoch, partition.Metadata), &results[i].ErrorCode)
		}
	}
	if len(offsets.known) == 0 {
		return answered{response}
	}
	asking := newConsultation(c, r, response)
	call := &group.CommitOffsets{Group: message.Group, Client: asking.client, In: offsets.Commit}
	call.Reply = await(asking, func(_ group.Done, err error) {
		code := abortableSince(firstTxnCommitWithAbortable).apply(codeOf(err), r.version)
		offsets.fill(txnCommitLoading.apply(code, r.version))
	})
	if err := cmp.Or(checkNames(message.Group), checkTransactionalID(message.TransactionalID), offsets.checkSize(message.Group)); err != nil {
		call.Fail(err)
	} else {
		options.Producers.CommitOffsets(call, producer.Transactional{ID: message.TransactionalID, Manner: mannerOf(r.version, firstTxnCommitThatEnlists)})
	}
	return asking.begin()
}
