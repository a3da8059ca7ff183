package simulator

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
	"github.com/troupe/troupe/tests/checker"
)

const transactionTimeout = 1500 * time.Millisecond

// transactor is a transactional producer, of either version of the protocol.
type transactor struct {
	*client
	id     string
	second bool
	// producer is NoProducer until the id is claimed. renew asks for a new epoch before the next transaction.
	producer  batch.Producer
	renew     bool
	sequences map[checker.Partition]batch.Sequence
	open      *checker.Transaction
}

func newTransactor(c *client, id string) *transactor {
	return &transactor{client: c, id: id, second: c.Chance(0.5), producer: batch.NoProducer, renew: true}
}

func askCoordinator[Out, In any](t *transactor, in In) (Out, error) {
	return call(t.client, t.coordinator(transaction.Topic, t.id).Leader, func(core *broker.Core, reply func(Out, error)) {
		request := &transaction.Call[In, Out]{ID: t.id, In: in}
		request.Reply = reply
		core.Transactions.Send(request)
	})
}

func (t *transactor) begin() {
	for t.renew {
		claim := transaction.Claim{Timeout: transactionTimeout, Current: t.producer, Spare: t.drawProducerID()}
		claimed, err := persist(t.client, func() (batch.Producer, error) { return askCoordinator[batch.Producer](t, claim) })
		if t.renew = err != nil; t.renew {
			claimed = batch.NoProducer
			t.sleep(t.Between(0, 500*time.Millisecond))
		}
		t.become(claimed)
	}
	t.open, t.abandoned = &checker.Transaction{Name: string(t.newName())}, false
	t.history.End(t.open, checker.Undone)
	t.whisper(t.id, "%s begins, as producer %v", t.open.Name, t.producer)
}

func (t *transactor) become(next batch.Producer) {
	if next != t.producer {
		t.producer, t.sequences = next, map[checker.Partition]batch.Sequence{}
	}
}

// enlist announces a partition where the protocol wants that, and returns how its writes go.
func (t *transactor) enlist(partition catalog.PartitionID) (producer.Transactional, error) {
	if t.second {
		return producer.Transactional{ID: t.id, Manner: transaction.Implied}, nil
	}
	enlistment := transaction.Enlistment{Producer: t.producer, Partitions: []catalog.PartitionID{partition}, Manner: transaction.Announced}
	_, err := persist(t.client, func() (transaction.Serial, error) { return askCoordinator[transaction.Serial](t, enlistment) })
	return producer.Transactional{ID: t.id, Manner: transaction.Verified}, err
}

func (t *transactor) write(where checker.Partition, source checker.Name) error {
	within, err := t.enlist(t.partition(where).ID)
	if err != nil {
		return err
	}
	p := t.pack(checker.Write{Partition: where, Durable: true, Producer: fmt.Sprint(t.producer), Transaction: t.open, Source: source}, 1)
	p.within, p.spec.Producer = within, &batchtest.Producer{ID: t.producer.ID, Epoch: t.producer.Epoch, Sequence: t.sequences[where]}
	t.sequences[where]++
	_, err = persist(t.client, func() (replica.Produced, error) { return t.deliver(p) })
	return err
}

// commitOffset makes a group's commit part of the transaction.
func (t *transactor) commitOffset(name string, where checker.Partition, commit group.Commit) error {
	within, err := t.enlist(t.coordinator(group.Topic, name).ID)
	if err != nil {
		return err
	}
	commit.Producer = new(t.producer)
	_, err = persist(t.client, func() (group.Done, error) {
		noted := &checker.Commit{Group: name, Partition: where, Offset: checker.Offset(commit.Offsets[0].Offset), Transaction: t.open}
		t.history.SendCommit(noted)
		_, err := call(t.client, t.coordinator(group.Topic, name).Leader, func(core *broker.Core, reply func(group.Done, error)) {
			request := &group.CommitOffsets{Group: name, In: commit}
			request.Reply = reply
			core.Producers.CommitOffsets(request, within)
		})
		if err == nil {
			t.whisper(name, "%s holds offset %d of %v", t.open.Name, noted.Offset, where)
			t.history.AcknowledgeCommit(noted)
		}
		return group.Done{}, err
	})
	return err
}

// end commits, unless the transaction has failed or is to be aborted, and reports whether it did.
func (t *transactor) end(failure error, abort bool) (committed bool) {
	outcome := transaction.Outcome{Producer: t.producer, Commit: failure == nil && !abort, BumpsEpoch: t.second, Spare: batch.NoProducerID}
	if outcome.Commit {
		t.history.End(t.open, checker.InDoubt)
	}
	attempts := 0
	next, err := persist(t.client, func() (batch.Producer, error) {
		attempts++
		return askCoordinator[batch.Producer](t, outcome)
	})
	t.whisper(t.id, "%s ends: commit=%t, after %v, with %v", t.open.Name, outcome.Commit, failure, err)
	switch committed = outcome.Commit && err == nil; {
	case committed:
		t.history.End(t.open, checker.Done)
		t.count("transactions committed")
	case err == nil:
		t.count("transactions aborted")
	case attempts == 1:
		t.history.End(t.open, checker.Undone)
	}
	if err == nil {
		t.become(next)
	}
	// In the first version a request that is still on its way could act on the next
	// transaction, as it could in Kafka. Only a new epoch prevents that.
	t.renew = err != nil || !t.second && (failure != nil || t.abandoned)
	return committed
}

// transact writes to a few partitions and a group at a time, and aborts some of that.
func (t *transactor) transact() {
	topics := []string{ledger}
	if t.plan.has(table) {
		topics = append(topics, table)
	}
	for offset := checker.Offset(1); ; offset++ {
		t.begin()
		var err error
		for i := 1 + t.IntN(3); i > 0 && err == nil; i-- {
			err = t.write(t.somePartition(pick(t.Scheduler, topics...)), "")
		}
		if where := t.somePartition(events); err == nil && t.Chance(0.4) {
			err = t.commitOffset(t.name, where, t.newCommit(where, offset))
		}
		if t.Chance(0.02) {
			t.sleep(t.Between(0, 2*transactionTimeout))
		}
		t.end(err, t.Chance(0.25))
		t.rest()
	}
}
