package gateway

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/refusal"
)

// Most requests to a transaction's coordinator know PRODUCER_FENCED from this version.
const firstWithFenced = 2

func fencedSince(version int16) substitute {
	return substitute{kerr.ProducerFenced, version, kerr.InvalidProducerEpoch}
}

func abortableSince(version int16) substitute {
	return substitute{kerr.TransactionAbortable, version, kerr.InvalidTxnState}
}

func producerOf(id int64, epoch int16) batch.Producer {
	return batch.Producer{ID: batch.ProducerID(id), Epoch: batch.ProducerEpoch(epoch)}
}

// mannerOf tells the two versions of the protocol apart by a write's own version.
func mannerOf(version, firstImplied int16) transaction.Manner {
	if version >= firstImplied {
		return transaction.Implied
	}
	return transaction.Verified
}

var errBadTransactionalID = refusal.New(kerr.InvalidRequest, "a transactional id has from 1 to %d bytes", math.MaxInt16)

func checkTransactionalID(id string) error {
	if id == "" || len(id) > math.MaxInt16 {
		return errBadTransactionalID
	}
	return nil
}

func (c *connection) authorizeOffsetsInTransaction(transactionalID, groupID string) error {
	if err := c.authorize(access.Write, access.TransactionalID(transactionalID)); err != nil {
		return err
	}
	return c.authorize(access.Read, access.Group(groupID))
}

// askTransaction sends a transactional id a call.
func askTransaction[In, Out any](g *Gateway, id string, in In, reply func(Out, error)) {
	call := &transaction.Call[In, Out]{ID: id, In: in}
	call.Reply = reply
	if err := checkTransactionalID(id); err != nil {
		call.Fail(err)
		return
	}
	g.options.Transactions.Send(call)
}

// awaitTransaction is askTransaction for an errand.
func awaitTransaction[Out, In any](ctx context.Context, g *Gateway, id string, in In) (nothing Out, _ error) {
	var (
		result Out
		done   = make(chan error, 1)
	)
	askTransaction(g, id, in, func(answer Out, err error) {
		result = answer
		done <- err
	})
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nothing, errCoordinatorSlow
	}
}
