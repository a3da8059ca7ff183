package faults_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// These are replicas, by the broker that leads them.
var ledBy1, ledBy2, ledBy3 = []id{1, 2, 3}, []id{2, 3, 1}, []id{3, 1, 2}

// bounce kills the leader of a topic, and brings it back once another leads.
func (r *rig) bounce(topic string) {
	r.t.Helper()
	leader := r.awaitISR(topic, all...).Leader
	r.kill(leader)
	r.awaitPartition(topic, "has a new leader", func(p *catalog.Partition) bool { return p.Leader != leader && p.Leader != catalog.NoBroker })
	r.start(leader)
}

func TestTransactionSurvivesTheLossOfItsCoordinatorsAndLeaderAfterEveryStep(t *testing.T) {
	r, both := startTransactors(t, all, all, all)
	ends := map[*transactor]func(*line) error{}
	for _, step := range []func(*transactor){
		func(x *transactor) { x.announce(x.name) },
		func(x *transactor) { x.write("a") },
		func(x *transactor) { x.must(x.committing(7)) },
		func(x *transactor) {
			x.requirePending()
			ends[x] = x.ending(toCommit)
			x.must(ends[x])
		},
		func(x *transactor) {
			x.must(ends[x])
			x.awaitEnd(7, "a COMMIT")
		},
	} {
		r.bounce(transaction.Topic)
		for _, x := range both {
			step(x)
		}
	}
}

func TestRestartOfEveryBrokerKeepsOpenTransactionsFencesAndTimeouts(t *testing.T) {
	r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
	zombies := map[*transactor]func(*line) error{}
	for _, x := range both {
		zombies[x] = x.ending(toAbort)
		x.claim()
		x.open("a", 7)
	}
	r.create("abandoned", all)
	abandoned := *both[1]
	abandoned.name, abandoned.timeout = "abandoned", 2*time.Second
	abandoned.claim()
	abandoned.open("a", 7)
	// It cannot be complete before the restart, however slow the test is.
	r.drop(1, "markers", all...)

	r.kill(all...)
	r.start(all...)
	for _, x := range both {
		require.ErrorIs(t, x.persist(zombies[x]), kerr.ProducerFenced)
		x.requirePending()
		x.write("b")
		x.must(x.ending(toCommit))
		x.awaitEnd(7, "a b COMMIT")
	}
	abandoned.awaitEnd(-1, "a ABORT")
}

func TestNewCoordinatorFinishesWhatWasDecidedThoughATopicIsGone(t *testing.T) {
	for outcome, want := range map[bool]struct {
		state, history string
		offset         int64
	}{toCommit: {"PrepareCommit", "a COMMIT", 7}, toAbort: {"PrepareAbort", "a ABORT", -1}} {
		t.Run(want.state, func(t *testing.T) {
			r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
			r.create("doomed", ledBy2)
			r.drop(1, "markers", all...)
			ends, opposites := map[*transactor]func(*line) error{}, map[*transactor]func(*line) error{}
			for _, x := range both {
				x.announce("doomed")
				x.must(x.writing("doomed", "a"))
				x.open("a", 7)
				ends[x], opposites[x] = x.ending(outcome), x.ending(!outcome)
				x.must(ends[x])
				require.Equal(t, want.state, x.state())
			}
			require.ErrorIs(t, ends[both[0]](both[0].lines[0]), kerr.ConcurrentTransactions)
			_, err := kadm.NewClient(r.client()).DeleteTopic(r.ctx, "doomed")
			require.NoError(t, err)

			r.kill(1)
			for _, x := range both {
				x.awaitEnd(want.offset, want.history)
				x.must(ends[x])
				require.ErrorIs(t, x.persist(opposites[x]), kerr.InvalidTxnState)
				x.claim()
			}
		})
	}
}

func TestTransactionOutlivesTheLossOfEachOfItsMessages(t *testing.T) {
	r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
	var seen sync.Map
	var lost atomic.Int32
	for _, n := range all {
		r.running[n].Node().Drop(func(to id, message bus.Message) bool {
			switch message.(type) {
			case *transaction.EnlistRequest, *transaction.EnlistReply, *transaction.Markers, *transaction.Marked:
				if _, again := seen.LoadOrStore(fmt.Sprint(n, to, message.Kind(), message.Summary().About), true); !again {
					lost.Add(1)
					return true
				}
			}
			return false
		})
	}
	for _, x := range both {
		x.announce(x.name)
		// The brokers make up for the losses, and the client sees none.
		require.NoError(t, x.writing(x.name, "a")(x.lines[2]))
		require.NoError(t, x.committing(7)(x.lines[1]))
		require.NoError(t, x.ending(toCommit)(x.lines[0]))
	}
	for _, x := range both {
		x.awaitEnd(7, "a COMMIT")
	}
	require.EqualValues(t, 16, lost.Load(), "four kinds, for a topic and a group, for two producers")
}

func TestWriteThatNoCoordinatorConfirmsGetsARetriableErrorAndIsNotStored(t *testing.T) {
	r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
	r.drop(1, "enlist-reply", all...)
	answers := map[<-chan error]error{}
	for _, x := range both {
		x.announce(x.name)
		answers[inBackground(func() error { return x.writing(x.name, "refused")(x.lines[2]) })] = kerr.NotEnoughReplicas
		answers[inBackground(func() error { return x.committing(9)(x.lines[1]) })] = kerr.CoordinatorLoadInProgress
	}
	old := both[0].line(2, kversion.V2_0_0())
	answers[inBackground(func() error { return both[0].committing(9)(old) })] = kerr.CoordinatorNotAvailable
	for answer, want := range answers {
		require.ErrorIs(t, <-answer, want)
	}
	r.heal(1)
	for _, x := range both {
		x.write("a")
		x.must(x.ending(toCommit))
		x.awaitEnd(-1, "a COMMIT")
	}
}

func TestLateMarkerCannotEndTheNextTransaction(t *testing.T) {
	r, both := startTransactors(t, ledBy1, ledBy2, ledBy2)
	for _, x := range both {
		var (
			late     atomic.Pointer[transaction.Markers]
			answered atomic.Int32
		)
		r.running[1].Node().Drop(func(_ id, message bus.Message) bool {
			if markers, ok := message.(*transaction.Markers); ok {
				late.CompareAndSwap(nil, markers)
			}
			return false
		})
		x.open("a", 1)
		x.must(x.ending(toCommit))
		x.awaitEnd(1, "a COMMIT")
		x.open("b", 2)

		r.running[2].Node().Drop(func(_ id, message bus.Message) bool {
			if message.Kind() == "marked" {
				answered.Add(1)
			}
			return false
		})
		repeat := func() {
			before := answered.Load()
			r.eventually("the copy is answered", func() bool {
				r.running[1].Node().Send(2, late.Load())
				return answered.Load() > before
			})
			x.requirePending()
		}
		repeat()
		r.crashAndAwait(2, producer.ActorName(x.producer.ID))
		repeat()
		x.must(x.ending(toAbort))
		x.awaitEnd(1, "a COMMIT b ABORT")
	}
}

// crashAndAwait is for an actor that has not restarted before.
func (r *rig) crashAndAwait(n id, actor string) {
	r.t.Helper()
	r.crash(n, actor)
	quoted := fmt.Sprintf("%q", actor+" restarts")
	r.awaitLog(fmt.Sprint("broker=", int(n)), quoted[1:len(quoted)-1])
}

func TestPendingOffsetsSurviveTheirGroupsCoordinator(t *testing.T) {
	for name, fault := range map[string]func(*rig, []*transactor){
		"a failover": func(r *rig, _ []*transactor) { r.bounce(group.Topic) },
		"a panic": func(r *rig, both []*transactor) {
			for _, x := range both {
				r.crash(2, group.ActorName(x.name))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
			for _, x := range both {
				x.open("a", 1)
				x.must(x.ending(toCommit))
				x.open("b", 2)
			}
			fault(r, both)
			for _, x := range both {
				x.requirePending()
				x.must(x.ending(toAbort))
				x.awaitEnd(1, "a COMMIT b ABORT")
				x.open("c", 3)
			}
			// This time the marker races the replay.
			fault(r, both)
			for _, x := range both {
				x.must(x.ending(toCommit))
			}
			for _, x := range both {
				x.awaitEnd(3, "a COMMIT b ABORT c COMMIT")
			}
		})
	}
}

func TestTransactionsOutliveAPanicInAnyActorThatServesThem(t *testing.T) {
	r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
	for _, x := range both {
		x.open("a", 7)
		r.crashAndAwait(1, transaction.ActorName(x.name))
		r.crashAndAwait(3, producer.ActorName(x.producer.ID))
		x.write("b")
	}
	r.crashAndAwait(2, "producers")
	for _, actor := range []string{"transaction shard 0", "transactions", replica.ActorName(transaction.Topic, 0)} {
		r.crashAndAwait(1, actor)
		for _, x := range both {
			x.requirePending()
		}
	}
	for _, x := range both {
		x.must(x.ending(toCommit))
		x.awaitEnd(7, "a b COMMIT")
	}
}

func TestTransactionThatPanicsWhileEndingStillEndsAndLetsNoLateWriteIn(t *testing.T) {
	r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
	for _, x := range both {
		x.open("a", 7)
		late := x.writing(x.name, "late")
		r.drop(1, "markers", all...)
		x.must(x.ending(toCommit))
		r.crashAndAwait(1, transaction.ActorName(x.name))
		require.Equal(t, "PrepareCommit", x.state())
		r.heal(1)
		x.awaitEnd(7, "a COMMIT")

		r.crashAndAwait(3, producer.ActorName(x.producer.ID))
		require.ErrorIs(t, x.persist(late), map[int]error{1: kerr.TransactionAbortable, 2: kerr.InvalidProducerEpoch}[x.protocol])
		x.awaitEnd(7, "a COMMIT")
	}
}

// A coordinator that has been deposed, and does not know it, holds none of the
// offsets that its successor took. Only a commit shows that it still leads.
func TestGroupCoordinatorWithNoOffsetsOfATransactionStillCommitsItsMarker(t *testing.T) {
	r, both := startTransactors(t, ledBy1, ledBy2, ledBy3)
	x := both[0]
	x.announce(x.name)
	x.must(x.ending(toCommit))
	x.awaitEnd(-1, "COMMIT")
	require.Contains(t, batchtest.History(r.segment(3, group.Topic)), "COMMIT")
}

// A coordinator that had lost the partition would take the group for a transaction's first step.
func TestGroupAddedAfterAFailoverJoinsTheTransactionThatWasOpen(t *testing.T) {
	r, both := startTransactors(t, all, all, all)
	x := both[0]
	x.addPartition(x.name)
	x.write("a")
	r.bounce(transaction.Topic)
	x.addGroup()
	x.must(x.committing(7))
	x.must(x.ending(toCommit))
	x.awaitEnd(7, "a COMMIT")
}
