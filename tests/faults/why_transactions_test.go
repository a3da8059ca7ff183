package faults_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/why"
)

func TestWhyTellsWhomATransactionHoldsBackAndWhyItEnded(t *testing.T) {
	r, both := startTransactors(t, all, all, []id{2, 3, 1})
	x := both[1]
	r.explained(why.Transaction, x.name, "has no open transaction: its producer has begun none since it got epoch")
	x.open("a", 1)
	r.write(x.name, "b", "c")
	const open = `Transaction "version-2" has been open for … Its transaction.timeout.ms is 1m30s, so it is aborted at`
	const abort = "`troupe transaction abort version-2`"
	require.False(t, r.explained(why.Transaction, x.name, open, "holds offsets of a group", "readers of version-2/0 at offset 0 (by 3 records).", "ADVICE", abort).Healthy)
	r.explained(firstPartition, x.name, `Transaction "version-2" holds back read_committed readers of version-2/0 at offset 0, 3 records short`, open, "ADVICE", abort)
	r.explained(why.Group, x.name, `Transaction "version-2" holds offsets of this group.`, open)
	var start kadm.Offsets
	start.AddOffset(x.name, 0, 0, -1)
	require.NoError(t, kadm.NewClient(r.client()).CommitAllOffsets(r.ctx, "reader", start))
	r.explained(why.Group, "reader", `Transaction "version-2" holds back read_committed readers of version-2/0`)

	r.drop(1, "markers", 2)
	x.must(x.ending(toCommit))
	r.explained(why.Transaction, x.name, "was committed at …, but after … still lacks its marker in version-2/0.",
		"the marker or its answer is lost between the coordinator, broker 1, and the leader, broker 2.")
	r.heal(1)
	require.True(t, r.explained(why.Transaction, x.name, "has no open transaction. Its last began at …, and was committed at").Healthy)

	x.producer.Sequence = 0
	x.open("d", 2)
	x.must(x.ending(toAbort))
	x.producer.Sequence = 0
	x.open("e", 3)
	zombie := x.ending(toCommit)
	x.timeout = 100 * time.Millisecond
	x.claim()
	require.Error(t, x.persist(zombie))
	x.claim()
	_ = x.persist(x.writing(x.name, "f")) // It opens the transaction, which may time out before the record is stored.
	r.explained(why.Transaction, x.name, "was aborted at", "HISTORY", "its producer aborted a transaction after … The protocol lets it give no reason.",
		`a new producer (client "kgo" at 127.0.0.1) claimed the id. That aborted a transaction`, "a request from a producer that had been fenced was refused.",
		"claimed the id, which fenced the one before.", "the coordinator aborted a transaction and fenced its producer, because … transaction.timeout.ms (100ms).",
		"ADVICE", "its own transactional.id", "End each transaction within transaction.timeout.ms (100ms)")
}

func TestWhyTellsOfAProducerThatRenewsItsEpochOrOutlivesItsTimeout(t *testing.T) {
	r, both := startTransactors(t, all, all, all)
	x := both[1]
	x.write("a")
	renewal := &kmsg.InitProducerIDRequest{TransactionalID: &x.name, TransactionTimeoutMillis: int32(x.timeout.Milliseconds())}
	renewal.ProducerID, renewal.ProducerEpoch = x.identity()
	x.must(func(l *line) error {
		_, err := call(l, renewal, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
		return err
	})
	r.explained(why.Transaction, x.name, "HISTORY", "its producer asked for a new epoch, as one does after an error. That aborted a transaction")

	x.timeout = 100 * time.Millisecond
	x.claim()
	_ = x.persist(x.writing(x.name, "b")) // It may time out before the record is stored.
	r.explained(why.Transaction, x.name, "was aborted at", "HISTORY", "transaction.timeout.ms (100ms)")
	require.Error(t, x.persist(x.writing(x.name, "c")))
	r.explained(why.Transaction, x.name, "HISTORY", "its producer carried on with the transaction that had timed out, and was refused.")
}

func TestWhyTellsOfATransactionCoordinatorThatCannotStoreOrIsGone(t *testing.T) {
	r, both := startTransactors(t, []id{1, 2}, []id{3}, []id{3})
	ending, open := both[0], both[1]
	open.open("a", 1)
	ending.open("a", 1)
	r.drop(1, "markers", 3)
	ending.must(ending.ending(toCommit))
	r.stop(2)
	const stalled = transaction.Topic + "/0 refuses writes with acks=all"
	answer := r.explained(why.Transaction, ending.name, `The coordinator of transaction "version-1", broker 1, can store nothing for it`, stalled, "still lacks its marker")
	require.NotContains(t, strings.Join(answer.Findings, ""), "is lost between")
	r.explained(why.Transaction, "new", stalled, `There is no transactional id "new" yet, and a producer cannot claim one until that is mended.`)

	r.kill(1)
	r.explained(why.Transaction, open.name, `transaction "version-2"`, "broker 1", "does not answer")
	r.explained(why.Group, open.name, "A transaction of producer … holds offsets of this group.")
}

func TestWhyTellsOfMarkersOnTheirWayAndOfATimeoutThatCannotBeStored(t *testing.T) {
	r, both := startTransactors(t, []id{1, 2}, []id{3}, []id{3})
	x, probe := both[1], both[0]
	require.True(t, r.explained(after(func() {
		r.heal(1)
		x.claim()
		x.write("a")
		r.drop(1, "markers", 3)
		x.must(x.ending(toAbort))
	}, why.Transaction), x.name, `Transaction "version-2" is being aborted, and its markers are on their way.`).Healthy)
	r.heal(1)

	// The coordinator must stall before the timeout, which is doubled until it does.
	for x.timeout = 500 * time.Millisecond; ; x.timeout *= 2 {
		x.claim()
		began := time.Now()
		_ = x.persist(x.writing(x.name, "b")) // It may time out before the record is stored.
		r.stop(2)
		r.eventually("the coordinator stalls", func() bool { return errors.Is(probe.ending(toAbort)(probe.lines[0]), kerr.CoordinatorNotAvailable) })
		if time.Since(began) < x.timeout {
			break
		}
		r.start(2)
	}
	require.False(t, r.explained(why.Transaction, x.name, "can store nothing for it",
		"has been open for …, past its transaction.timeout.ms (…). Its coordinator, broker 1, aborts it as soon as it can store that.").Healthy)
}

func TestWhyTellsOfAMarkerThatAShortISRRefusesAndOfAHangingTransaction(t *testing.T) {
	r, both := startTransactors(t, []id{1}, all, []id{2, 3, 1})
	x, hanging := both[1], both[0]
	hanging.open("a", 1)
	x.open("a", 1)
	r.alter(x.name, "min.insync.replicas", "3")
	r.stop(3)
	r.awaitISR(x.name, 1, 2)
	x.must(x.ending(toAbort))
	r.explained(why.Transaction, x.name, "still lacks its marker in version-2/0.", "version-2/0 refuses writes … min.insync.replicas is 3.", "ADVICE", "Bring broker 3 back.")

	// The only replica of the transactions' state is lost.
	r.start(3)
	folder := r.folder(1, transaction.Topic)
	r.stop(1)
	r.explained(firstPartition, hanging.name, "A transaction of producer … holds back", "GAPS", "some transaction coordinators do not answer")
	require.NoError(t, os.RemoveAll(folder))
	r.start(1)
	r.explained(firstPartition, hanging.name, "It hangs: no coordinator knows of it", "ADVICE", "`troupe transaction abort --topic version-1 --partition 0 --start-offset 0`")
}
