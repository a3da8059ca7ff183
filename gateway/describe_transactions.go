package gateway

// DescribeTransactions, version 0, and ListTransactions, versions 0 to 2. A broker
// lists only the transactional ids that it coordinates.

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/pattern"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/access"
)

func startDescribeTransactions(c *connection, r *request, message *kmsg.DescribeTransactionsRequest) task {
	ids := distinct(message.TransactionalIDs, itself)
	response := message.ResponseKind().(*kmsg.DescribeTransactionsResponse)
	response.TransactionStates = make([]kmsg.DescribeTransactionsResponseTransactionState, len(ids))
	asking := newConsultation(c, r, response)
	for i, id := range ids {
		result := &response.TransactionStates[i]
		result.TransactionalID = id
		if result.ErrorCode = codeOf(c.authorize(access.Describe, access.TransactionalID(id))); result.ErrorCode != 0 {
			continue
		}
		askTransaction(c.gateway, id, struct{}{}, await(asking, func(described transaction.Description, err error) {
			if result.ErrorCode = codeOf(err); err != nil {
				return
			}
			result.State, result.TimeoutMillis, result.StartTimestamp = described.State.String(), int32(described.Timeout.Milliseconds()), int64(described.Began)
			result.ProducerID, result.ProducerEpoch = int64(described.Producer.ID), int16(described.Producer.Epoch)
			for _, topic := range slices.Sorted(maps.Keys(described.Partitions)) {
				if !c.may(access.Describe, access.Topic(topic)) {
					continue
				}
				result.Topics = append(result.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: described.Partitions[topic]})
			}
		}))
	}
	return asking.begin()
}

func (c *connection) listTransactions(ctx context.Context, message *kmsg.ListTransactionsRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.ListTransactionsResponse)
	wanted, err := pattern.Compile(orEmpty(message.TransactionalIDPattern))
	if err != nil {
		response.ErrorCode = codeOf(err)
		return response
	}
	states, producers := setOf(message.StateFilters), setOf(message.ProducerIDFilters)
	for _, state := range distinct(message.StateFilters, itself) {
		if !slices.Contains(kmsg.TransactionStateStrings(), state) {
			response.UnknownStateFilters = append(response.UnknownStateFilters, state)
		}
	}

	all, err := c.gateway.options.Transactions.List(ctx)
	response.ErrorCode = codeOf(err)
	now := time.Now().UnixMilli()
	for _, id := range slices.Sorted(maps.Keys(all)) {
		listed := all[id]
		switch state, producer := listed.State.String(), int64(listed.Producer.ID); {
		case len(states) > 0 && !states[state], len(producers) > 0 && !producers[producer]:
		case message.DurationFilterMillis >= 0 && now-int64(listed.Began) <= message.DurationFilterMillis:
		case orEmpty(message.TransactionalIDPattern) != "" && !wanted.Matches(id):
		case !c.may(access.Describe, access.TransactionalID(id)):
		default:
			response.TransactionStates = append(response.TransactionStates,
				kmsg.ListTransactionsResponseTransactionState{TransactionalID: id, ProducerID: producer, TransactionState: state})
		}
	}
	return response
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
