package gateway

// AddPartitionsToTxn, versions 0 to 5, and AddOffsetsToTxn, versions 0 to 4. Only
// version 1 of the transaction protocol needs them.
//
// Unlike Kafka, a request that comes while the last transaction's markers are being
// written waits a moment for them, and so is seldom told CONCURRENT_TRANSACTIONS.

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

// From this version on, Kafka's brokers send the request, for many transactions at once.
const firstBatchedAddPartitions = 4

func startAddPartitionsToTxn(c *connection, r *request, message *kmsg.AddPartitionsToTxnRequest) task {
	wanted := transactionsOf(message)
	response := message.ResponseKind().(*kmsg.AddPartitionsToTxnResponse)
	if r.version >= firstBatchedAddPartitions {
		if response.ErrorCode = codeOf(c.authorize(access.ClusterAction, access.Cluster)); response.ErrorCode != 0 {
			return answered{response}
		}
	}
	response.Transactions = make([]kmsg.AddPartitionsToTxnResponseTransaction, len(wanted))
	asking := newConsultation(c, r, response)
	view := c.gateway.options.Catalog.Current()
	for i, each := range wanted {
		var refused error
		if r.version < firstBatchedAddPartitions {
			refused = c.authorize(access.Write, access.TransactionalID(each.TransactionalID))
		}
		topics := c.announceable(view, r.version, &each, refused)
		enlistment, known := enlistmentOf(topics, &each)
		fill := func(outcome func(catalog.PartitionID) error) {
			later, earlier := addedPartitions(topics, r.version, &each, outcome)
			if response.Transactions[i] = later; r.version < firstBatchedAddPartitions {
				response.Topics = earlier
			}
		}
		if refused != nil || !known {
			fill(func(catalog.PartitionID) error { return kerr.OperationNotAttempted })
			continue
		}
		askTransaction(c.gateway, each.TransactionalID, enlistment, await(asking, func(_ transaction.Serial, err error) {
			outside, partly := errors.AsType[*transaction.NotEnlistedError](err)
			fill(func(id catalog.PartitionID) error {
				if partly && !outside.Concerns(id) {
					return nil
				}
				return err
			})
		}))
	}
	return asking.begin()
}

// transactionsOf gives a request of any version in the shape of the later ones.
func transactionsOf(message *kmsg.AddPartitionsToTxnRequest) []kmsg.AddPartitionsToTxnRequestTransaction {
	if message.Version >= firstBatchedAddPartitions {
		return message.Transactions
	}
	only := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: message.TransactionalID, ProducerID: message.ProducerID, ProducerEpoch: message.ProducerEpoch}
	for _, topic := range message.Topics {
		only.Topics = append(only.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	return []kmsg.AddPartitionsToTxnRequestTransaction{only}
}

// enlistmentOf reports false if any partition is refused. None is added then.
func enlistmentOf(topics []topicRef, wanted *kmsg.AddPartitionsToTxnRequestTransaction) (_ transaction.Enlistment, known bool) {
	enlistment := transaction.Enlistment{Producer: producerOf(wanted.ProducerID, wanted.ProducerEpoch), Manner: transaction.Announced}
	if wanted.VerifyOnly {
		enlistment.Manner = transaction.Verified
	}
	for i, topic := range wanted.Topics {
		for _, index := range topic.Partitions {
			id, err := topics[i].partition(index)
			if err != nil {
				return enlistment, false
			}
			enlistment.Partitions = append(enlistment.Partitions, id)
		}
	}
	return enlistment, true
}

// announceable finds each topic of a transaction. The versions that clients send are kept
// away from internal topics, and from what they may not write.
func (c *connection) announceable(view *catalog.Catalog, version int16, wanted *kmsg.AddPartitionsToTxnRequestTransaction, refused error) []topicRef {
	topics := make([]topicRef, len(wanted.Topics))
	for i, topic := range wanted.Topics {
		switch {
		case version >= firstBatchedAddPartitions:
			topics[i] = enlistable(view, topic.Topic)
		case refused != nil || isInternal(topic.Topic):
			topics[i].err = cmp.Or[error](refused, kerr.TopicAuthorizationFailed)
		default:
			topics[i] = c.topicFor(access.Write, view, topic.Topic)
		}
	}
	return topics
}

// enlistable refuses the coordinator's own topic, which can take no marker.
func enlistable(view *catalog.Catalog, topic string) topicRef {
	if topic == transaction.Topic {
		return topicRef{name: topic, err: errInternalTopic}
	}
	return topicByName(view, topic)
}

// addedPartitions gives the outcome in the shapes of both the later and the earlier versions.
func addedPartitions(topics []topicRef, version int16, wanted *kmsg.AddPartitionsToTxnRequestTransaction, outcome func(catalog.PartitionID) error) (
	later kmsg.AddPartitionsToTxnResponseTransaction, earlier []kmsg.AddPartitionsToTxnResponseTopic,
) {
	later.TransactionalID = wanted.TransactionalID
	for i, topic := range wanted.Topics {
		batched, single := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic}, kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			id, unknown := topics[i].partition(index)
			result := kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: fencedSince(firstWithFenced).apply(codeOf(cmp.Or(unknown, outcome(id))), version)}
			single.Partitions = append(single.Partitions, result)
			batched.Partitions = append(batched.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition(result))
		}
		later.Topics, earlier = append(later.Topics, batched), append(earlier, single)
	}
	return later, earlier
}

func startAddOffsetsToTxn(c *connection, r *request, message *kmsg.AddOffsetsToTxnRequest) task {
	g, response := c.gateway, message.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
	if response.ErrorCode = codeOf(c.authorizeOffsetsInTransaction(message.TransactionalID, message.Group)); response.ErrorCode != 0 {
		return answered{response}
	}
	// A producer may come here before any consumer has looked for its coordinator.
	return c.onceCreated(group.Topic, func() task {
		asking := newConsultation(c, r, response)
		reply := await(asking, func(_ transaction.Serial, err error) {
			response.ErrorCode = fencedSince(firstWithFenced).apply(codeOf(err), r.version)
		})
		if topic := g.options.Catalog.Current().TopicNamed(group.Topic); topic == nil {
			reply(0, kerr.CoordinatorNotAvailable)
		} else {
			askTransaction(g, message.TransactionalID, transaction.Enlistment{
				Producer: producerOf(message.ProducerID, message.ProducerEpoch), Manner: transaction.Announced,
				Partitions: []catalog.PartitionID{shard.PartitionFor(topic, message.Group).ID},
			}, reply)
		}
		return asking.begin()
	})
}
