package gateway

// InitProducerId, versions 0 to 5. As in Kafka, a producer with no transactional
// id gets a new id each time, even if it names the one that it had.
//
// Unlike Kafka, a request that must abort an open transaction waits a moment for
// that, and so is seldom told CONCURRENT_TRANSACTIONS.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
)

const firstInitWithFenced = 4

func startInitProducerID(c *connection, r *request, message *kmsg.InitProducerIDRequest) task {
	client := c.clientOf(r)
	return c.startErrand(controllerPatience, func(ctx context.Context) kmsg.Response { return c.initProducerID(ctx, client, message) })
}

func (c *connection) initProducerID(ctx context.Context, client shard.Client, message *kmsg.InitProducerIDRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.InitProducerIDResponse)
	producer, err := batch.NoProducer, c.authorizeProducer(message.TransactionalID)
	if err == nil {
		producer, err = c.gateway.newProducer(ctx, client, message)
	}
	if response.ErrorCode = fencedSince(firstInitWithFenced).apply(codeOf(err), message.Version); err != nil {
		producer = batch.NoProducer
	}
	response.ProducerID, response.ProducerEpoch = int64(producer.ID), int16(producer.Epoch)
	return response
}

// authorizeProducer gives an id, outside transactions, to whoever may write to some topic (KIP-679).
func (c *connection) authorizeProducer(transactionalID *string) error {
	switch g := c.gateway; {
	case transactionalID != nil:
		return c.authorize(access.Write, access.TransactionalID(*transactionalID))
	case g.authorizer().AllowsSomeTopic(g.options.Catalog.Current().ACLs, c.client, access.Write):
		return nil
	}
	return c.authorize(access.IdempotentWrite, access.Cluster)
}

func (g *Gateway) newProducer(ctx context.Context, client shard.Client, message *kmsg.InitProducerIDRequest) (batch.Producer, error) {
	current := producerOf(message.ProducerID, message.ProducerEpoch)
	if (current.ID == batch.NoProducerID) != (current.Epoch == batch.NoProducerEpoch) {
		return batch.NoProducer, kerr.InvalidRequest
	}
	id, err := g.options.Producers.NewID(ctx)
	if err != nil || message.TransactionalID == nil {
		return batch.Producer{ID: id}, err
	}
	claim := transaction.Claim{Timeout: millis(message.TransactionTimeoutMillis), Current: current, Spare: id, Client: client}
	return awaitTransaction[batch.Producer](ctx, g, *message.TransactionalID, claim)
}
