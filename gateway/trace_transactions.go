package gateway

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
)

// transactionRequest notes which producer a request is from, and what it wants.
func (d *digest) transactionRequest(message kmsg.Request) {
	switch message := message.(type) {
	case *kmsg.FindCoordinatorRequest:
		if message.CoordinatorType == transactionCoordinator {
			d.transactions(message.CoordinatorKey)
			d.transactions(message.CoordinatorKeys...)
		}
	case *kmsg.InitProducerIDRequest:
		d.transactor(orEmpty(message.TransactionalID), message.ProducerID, message.ProducerEpoch)
		if message.TransactionalID != nil {
			d.say("timeout=%v", millis(message.TransactionTimeoutMillis))
		}
	case *kmsg.AddPartitionsToTxnRequest:
		wanted, partitions := transactionsOf(message), 0
		for _, one := range wanted {
			if len(wanted) == 1 {
				d.transactor(one.TransactionalID, one.ProducerID, one.ProducerEpoch)
			} else {
				d.several = append(d.several, bus.Mention{Role: "transaction", Name: one.TransactionalID}, mentionProducer(one.ProducerID))
			}
			for _, topic := range one.Topics {
				d.partitions(topic.Topic, topic.Partitions...)
				partitions += len(topic.Partitions)
			}
		}
		d.say("partitions=%d", partitions)
	case *kmsg.AddOffsetsToTxnRequest:
		d.transactor(message.TransactionalID, message.ProducerID, message.ProducerEpoch)
		d.groups(message.Group)
	case *kmsg.TxnOffsetCommitRequest:
		d.transactor(message.TransactionalID, message.ProducerID, message.ProducerEpoch)
		d.member(message.Group, message.MemberID)
		for _, topic := range message.Topics {
			name := txnOffsetsTopic(d.view, message.Version, topic.Topic, topic.TopicID).name
			for _, partition := range topic.Partitions {
				d.partitions(name, partition.Partition)
			}
			if len(message.Topics) == 1 && len(topic.Partitions) == 1 {
				d.say("partition=%d offset=%d", topic.Partitions[0].Partition, topic.Partitions[0].Offset)
			}
		}
	case *kmsg.EndTxnRequest:
		d.transactor(message.TransactionalID, message.ProducerID, message.ProducerEpoch)
		d.outcome(message.Commit)
	case *kmsg.WriteTxnMarkersRequest:
		for _, marker := range message.Markers {
			if len(message.Markers) == 1 {
				d.transactor("", marker.ProducerID, marker.ProducerEpoch)
				d.outcome(marker.Committed)
			} else {
				d.several = append(d.several, mentionProducer(marker.ProducerID))
			}
			for _, topic := range marker.Topics {
				d.partitions(topic.Topic, topic.Partitions...)
			}
		}
	case *kmsg.DescribeTransactionsRequest:
		d.transactions(message.TransactionalIDs...)
	}
}

func (d *digest) transactions(ids ...string) { d.names("transaction", &d.transaction, ids...) }

func mentionProducer(id int64) bus.Mention {
	return bus.Mention{Role: "producer", Name: strconv.FormatInt(id, 10)}
}

func (d *digest) transactor(transactionalID string, producerID int64, epoch int16) {
	if d.transaction = transactionalID; producerID >= 0 {
		d.producer = strconv.FormatInt(producerID, 10)
		d.say("epoch=%d", epoch)
	}
}

func (d *digest) outcome(commit bool) {
	if commit {
		d.say("commit")
	} else {
		d.say("abort")
	}
}

func (d *digest) transactionReply(response kmsg.Response) {
	switch response := response.(type) {
	case *kmsg.InitProducerIDResponse:
		d.fail(response.ErrorCode)
		d.transactor(d.transaction, response.ProducerID, response.ProducerEpoch)
	case *kmsg.AddPartitionsToTxnResponse:
		d.fail(response.ErrorCode)
		for _, transaction := range response.Transactions {
			for _, topic := range transaction.Topics {
				d.topic(topic.Topic, 0)
				for _, partition := range topic.Partitions {
					d.failWithCause(partition.ErrorCode)
				}
			}
		}
	case *kmsg.AddOffsetsToTxnResponse:
		d.fail(response.ErrorCode)
	case *kmsg.TxnOffsetCommitResponse:
		for _, topic := range response.Topics {
			d.topic(txnOffsetsTopic(d.view, response.Version, topic.Topic, topic.TopicID).name, 0)
			for _, partition := range topic.Partitions {
				d.fail(partition.ErrorCode)
			}
		}
	case *kmsg.EndTxnResponse:
		if d.fail(response.ErrorCode); response.ErrorCode == 0 && response.Version >= firstEndTxnThatBumps {
			d.say("next-epoch=%d", response.ProducerEpoch)
		}
	case *kmsg.WriteTxnMarkersResponse:
		for _, marker := range response.Markers {
			for _, topic := range marker.Topics {
				d.topic(topic.Topic, 0)
				for _, partition := range topic.Partitions {
					d.fail(partition.ErrorCode)
				}
			}
		}
	case *kmsg.DescribeTransactionsResponse:
		for _, described := range response.TransactionStates {
			d.fail(described.ErrorCode)
		}
	case *kmsg.ListTransactionsResponse:
		d.fail(response.ErrorCode)
		d.say("transactions=%d", len(response.TransactionStates))
	}
}

// failWithCause passes over a partition that was refused only for another's fault.
func (d *digest) failWithCause(code int16) {
	if code != kerr.OperationNotAttempted.Code {
		d.fail(code)
	}
}
