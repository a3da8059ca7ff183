package gateway

// EndTxn, versions 0 to 5. It is answered once the outcome is committed, and the
// markers follow.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
)

const firstEndTxnThatBumps = 5

func startEndTxn(c *connection, r *request, message *kmsg.EndTxnRequest) task {
	g, response := c.gateway, message.ResponseKind().(*kmsg.EndTxnResponse)
	outcome := transaction.Outcome{
		Producer: producerOf(message.ProducerID, message.ProducerEpoch), Commit: message.Commit,
		BumpsEpoch: r.version >= firstEndTxnThatBumps, Spare: batch.NoProducerID,
	}
	fill := func(next batch.Producer, err error) {
		if response.ErrorCode = fencedSince(firstWithFenced).apply(codeOf(err), r.version); err != nil {
			next = batch.NoProducer
		}
		response.ProducerID, response.ProducerEpoch = int64(next.ID), int16(next.Epoch)
	}
	if err := c.authorize(access.Write, access.TransactionalID(message.TransactionalID)); err != nil {
		fill(batch.NoProducer, err)
		return answered{response}
	}
	if outcome.BumpsEpoch && transaction.Exhausted(outcome.Producer.Epoch) {
		return c.startErrand(controllerPatience, func(ctx context.Context) kmsg.Response {
			var err error
			if outcome.Spare, err = g.options.Producers.NewID(ctx); err != nil {
				fill(batch.NoProducer, err)
			} else {
				fill(awaitTransaction[batch.Producer](ctx, g, message.TransactionalID, outcome))
			}
			return response
		})
	}
	asking := newConsultation(c, r, response)
	askTransaction(g, message.TransactionalID, outcome, await(asking, fill))
	return asking.begin()
}
