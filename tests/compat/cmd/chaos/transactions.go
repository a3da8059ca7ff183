package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/checker"
)

// transactionTimeout is short enough for the longer episodes to outlast it.
const transactionTimeout = 8 * time.Second

func (c *clients) end(transaction *checker.Transaction, outcome checker.Outcome) {
	c.history.End(transaction, outcome)
	c.tally.add(map[checker.Outcome]string{
		checker.Done: transactionsCommitted, checker.Undone: transactionsAborted, checker.InDoubt: transactionsInDoubt,
	}[outcome], 1)
}

// outcomeOf is what a client knows once it has tried to end a transaction.
func outcomeOf(wanted, committed bool, err error) checker.Outcome {
	switch {
	case wanted && err != nil:
		return checker.InDoubt
	case wanted && committed:
		return checker.Done
	}
	return checker.Undone
}

// transact commits most of its transactions, aborts some, and now and then walks away
// from one. It returns after that or any error, and its successor fences it.
func (c *clients) transact(s *shift, id string) {
	p := producer{c, c.connect(s.ctx, kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout)), c.unique(id)}
	defer p.client.Close()
	for s.rest(3*c.tick) && p.client.BeginTransaction() == nil {
		transaction := &checker.Transaction{Name: c.unique("transaction")}
		writes := []*checker.Write{c.keyedWrite()}
		for _, index := range rand.Perm(partitions)[:2] {
			writes = append(writes, &checker.Write{Partition: checker.Partition{Topic: ledgerTopic, Index: int32(index)}})
		}
		for _, write := range writes {
			write.Transaction = transaction
		}
		// The rest gives faults an open transaction to strike.
		if p.sendAll(s.ctx, writes) != nil || s.rest(2*c.tick) && rand.IntN(30) == 0 {
			c.end(transaction, checker.Undone)
			return
		}
		commit := rand.IntN(4) > 0
		err := p.client.EndTransaction(s.ctx, kgo.TransactionEndTry(commit))
		c.end(transaction, outcomeOf(commit, commit, err))
		if err != nil {
			return
		}
	}
}

// copy is a member of a pipeline. It returns after any error, and its successor fences it.
func (c *clients) copy(s *shift, p protocol, id string) {
	pipeline := p.pipeline()
	session, err := kgo.NewGroupTransactSession(slices.Concat(impatience(), p.join(pipeline.Group, pipeline.From), []kgo.Opt{
		kgo.SeedBrokers(c.cluster.Addrs()...), kgo.WithContext(s.ctx), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
	})...)
	if err != nil {
		panic(err) // It only checks the options.
	}
	defer session.Close()
	// This aborts what a predecessor left open, which would hold back the group's offsets.
	if _, _, err := session.Client().ProducerID(s.ctx); err != nil {
		return
	}
	copier := producer{c, session.Client(), c.unique(id)}
	for s.rest(7 * c.tick) {
		records := session.PollFetches(nil).Records() //nolint:staticcheck // With no context it takes what is there, and does not wait.
		if len(records) > 0 && (session.Begin() != nil || !copier.copyOnce(s, session, p, records)) {
			return
		}
	}
}

// copyOnce is one transaction, and reports whether the session can go on.
func (p producer) copyOnce(s *shift, session *kgo.GroupTransactSession, protocol protocol, records []*kgo.Record) bool {
	pipeline, transaction := protocol.pipeline(), &checker.Transaction{Name: p.unique("transaction")}
	var writes []*checker.Write
	for _, record := range records {
		writes = append(writes, &checker.Write{
			Partition: checker.Partition{Topic: pipeline.To, Index: rand.Int32N(partitions)}, Transaction: transaction, Source: recordOf(record).Name,
		})
	}
	if p.sendAll(s.ctx, writes) != nil {
		p.end(transaction, checker.Undone)
		return false
	}
	var commits []*checker.Commit
	ctx := kgo.PreTxnCommitFnContext(s.ctx, func(request *kmsg.TxnOffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for _, offset := range topic.Partitions {
				commits = append(commits, p.sendCommit(checker.Commit{
					Group: pipeline.Group, Partition: checker.Partition{Topic: pipeline.From, Index: offset.Partition},
					Offset: checker.Offset(offset.Offset), Transaction: transaction,
				}))
			}
		}
		return nil
	})
	commit := rand.IntN(8) > 0
	committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
	p.end(transaction, outcomeOf(commit, committed, err))
	if committed {
		for _, commit := range commits {
			p.acknowledgeCommit(commit)
		}
		p.tally.add(protocol.copiesKind(), len(records))
	}
	return err == nil
}
