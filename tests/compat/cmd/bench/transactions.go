package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const (
	transactedTopic = "transacted"
	stateTopic      = "__transaction_state"

	transactingProducers = 16
	transactionRecords   = 4
	transactedValueSize  = 100

	stepTransactions = 4_000
	// A round ends at whichever of these comes first.
	roundTransactions    = 40_000
	roundTransactionTime = 10 * time.Second

	// transactionBytes bounds a transaction's records, its two batches and two
	// markers, and its four changes of state.
	transactionBytes = transactionRecords*(transactedValueSize+recordOverhead) + 4*batchOverhead + 4*(100+batchOverhead)
)

func transactionBenchmark() benchmark {
	return benchmark{
		name: "Transactions", part: "transactions",
		warm:        newTransactors,
		warmUpSteps: 10,
		stepBytes:   stepTransactions * transactionBytes,
		roundBytes:  roundTransactions * transactionBytes,
	}
}

type transactors struct {
	cluster   *cluster.Cluster
	producers []*kgo.Client
	committed int64 // since the topic was made
}

func newTransactors(ctx context.Context, c *cluster.Cluster) (warmLoad, error) {
	if err := c.CreateTopic(ctx, transactedTopic, load.Partitions, nil); err != nil {
		return nil, err
	}
	if _, err := c.TransactionCoordinator(ctx, "any"); err != nil {
		return nil, err
	}
	if err := c.AwaitInSync(ctx, stateTopic); err != nil {
		return nil, err
	}
	t := &transactors{cluster: c}
	for n := range transactingProducers {
		producer, err := load.NewProducer(c, kgo.TransactionalID(fmt.Sprint("producer-", n)), kgo.ManualFlushing())
		if err == nil {
			t.producers = append(t.producers, producer)
			// A coordinator that has just been elected may still be loading.
			err = cluster.Await(ctx, func() error {
				_, _, err := producer.ProducerID(ctx)
				return err
			})
		}
		if err != nil {
			return nil, errors.Join(err, t.close(ctx))
		}
	}
	return t, nil
}

func (t *transactors) close(context.Context) error {
	for _, producer := range t.producers {
		producer.Close()
	}
	return nil
}

func (t *transactors) warmUp(ctx context.Context) error {
	return t.run(ctx, stepTransactions, patience)
}

func (t *transactors) measure(ctx context.Context) ([]figure, error) {
	before := t.committed
	spent, err := costOf(t.cluster, func() error { return t.run(ctx, roundTransactions, roundTransactionTime) })
	if err != nil {
		return nil, err
	}
	committed := float64(t.committed - before)
	return []figure{
		{measure{fmt.Sprintf("Transactions a second from %d producers", transactingProducers), 0}, committed / spent.elapsed.Seconds()},
		{measure{"Brokers' CPU time, µs per transaction", 0}, float64(spent.cpu.Microseconds()) / committed},
	}, t.check(ctx)
}

// run has every producer commit without a pause, until they have made so many
// transactions in all or the time is up.
func (t *transactors) run(ctx context.Context, transactions int64, limit time.Duration) error {
	var begun atomic.Int64
	end := time.Now().Add(limit)
	running, ctx := errgroup.WithContext(ctx)
	for _, producer := range t.producers {
		running.Go(func() error {
			for time.Now().Before(end) {
				n := begun.Add(1)
				if n > transactions {
					break
				}
				if err := transact(ctx, producer, int32(n)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := running.Wait()
	t.committed += min(begun.Load(), transactions)
	return err
}

func transact(ctx context.Context, producer *kgo.Client, n int32) error {
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	var first kgo.FirstErrPromise
	for i := range int32(transactionRecords) {
		record := &kgo.Record{Topic: transactedTopic, Partition: (n + i%2) % load.Partitions, Value: make([]byte, transactedValueSize)}
		producer.Produce(ctx, record, first.Promise())
	}
	if err := producer.Flush(ctx); err != nil {
		return err
	}
	if err := first.Err(); err != nil {
		return err
	}
	return producer.EndTransaction(ctx, kgo.TryCommit)
}

// check also shows that version 2 was used, which franz-go chooses in silence:
// only then has each transaction an epoch of its own.
func (t *transactors) check(ctx context.Context) error {
	records, err := load.ReadCommitted(ctx, t.cluster, transactedTopic)
	if err != nil {
		return err
	}
	epochs := map[[2]int64]bool{}
	for _, r := range records {
		epochs[[2]int64{r.ProducerID, int64(r.ProducerEpoch)}] = true
	}
	if int64(len(records)) != t.committed*transactionRecords || int64(len(epochs)) != t.committed {
		return fmt.Errorf("%d transactions of %d records were committed, but %d records in %d epochs can be read",
			t.committed, transactionRecords, len(records), len(epochs))
	}
	return nil
}
