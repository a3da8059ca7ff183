package faults_test

import (
	"cmp"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/internal/why"
)

// after has something happen before each asking.
func after(cause func(), ask question) question {
	return func(ctx context.Context, bus, name string) (why.Answer, error) {
		cause()
		return ask(ctx, bus, name)
	}
}

func TestWhyTellsOfAFullGroup(t *testing.T) {
	r := startExplainedGroups(t, "group.max.size=2", "group.consumer.max.size=1")
	s := situation{r, "classic"}
	a, b := s.joinWith(s.as("a"), 2*patience), &member{group: s.group, session: 2 * patience}
	first, second := s.as("a"), s.as("b")
	joined := inBackground(func() error { return second.join(b) })
	s.expect("is rebalancing")
	require.NoError(t, cmp.Or(first.join(a), <-joined, first.sync(a)))

	// A broker notes one refusal a second, so each of these is caused again and again.
	third := s.as("c")
	r.eventually("two refusals are noted", func() bool {
		require.ErrorIs(t, third.join(&member{group: s.group, session: patience}), kerr.GroupMaxSizeReached)
		return strings.Count(r.log.String(), "limit: ") >= 2
	})
	answer := s.expect("HISTORY", "a request was refused with GROUP_MAX_SIZE_REACHED, because the group has group.max.size members (2).")
	require.Len(t, answer.History, 3, "two joins, and the latest refusal")
	third.consumerMember("consumer")
	r.explained(after(func() {
		_, err := third.consumerHeartbeat(&member{group: "consumer", id: "another"})
		require.ErrorIs(t, err, kerr.GroupMaxSizeReached)
	}, why.Group), "consumer", "HISTORY", "because the group has group.consumer.max.size members (1).")

	r.stop(1)
	r.options[1].Settings["group.max.size"] = "1"
	r.start(1)
	first, second = s.as("a").loaded(), s.as("b")
	joined = inBackground(func() error { return first.join(a) })
	r.eventually("the first member has joined again", func() bool { return len(s.expect("is rebalancing").Advice) == 1 })
	require.ErrorIs(t, second.join(b), kerr.GroupMaxSizeReached)
	require.NoError(t, cmp.Or(<-joined, first.sync(a)))
	s.expect("is stable, with 1 member", "HISTORY", "a rebalance began, because it has more members than group.max.size (1).",
		`client "b" … was dropped, because it joined a rebalance after others had filled group.max.size (1). The rebalance took`, "ADVICE", "raise group.max.size")
}

func TestWhyTellsOfANewcomerWhoseFirstRebalanceNeverEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "group.initial.rebalance.delay.ms=60000")
	options := r.options[1]
	shared, err := broker.NewShared(options.Bus, options.Settings, 1, options.Logger)
	require.NoError(t, err)
	defer shared.Bus.Close()
	options.Shared, shared.Settings.Groups.Classic.NewcomerPatience = shared, 100*time.Millisecond
	r.start(1)
	defer r.kill(1)
	r.coordinateOn(1)

	s := situation{r, "g"}
	require.ErrorIs(t, s.as("new").join(&member{group: s.group, session: 2 * patience}), kerr.UnknownMemberID)
	s.expect("HISTORY", `client "new" … joined.`, `client "new" … was dropped, because the rebalance that it had joined did not end in time.`)
}

func TestWhyTellsOfDeletedOffsets(t *testing.T) {
	r := startExplainedGroups(t)
	l, admin := r.line(1), kadm.NewClient(r.client())
	require.NoError(t, cmp.Or(l.commit("asked", 1), l.commit("orphaned", 1)))
	_, err := admin.DeleteOffsets(r.ctx, "asked", kadm.TopicsSet{"t": {0: {}}})
	require.NoError(t, err)
	r.explained(why.Group, "asked", "HISTORY", "some of its offsets were deleted, because a client asked for it.")
	_, err = admin.DeleteTopic(r.ctx, "t")
	require.NoError(t, err)
	r.explained(why.Group, "orphaned", "HISTORY", "some of its offsets were deleted, because their topic was deleted.")
}

// startOneCoordinator starts a broker with every transaction in one partition, and every group in another.
func startOneCoordinator(t *testing.T, settings ...string) *rig {
	r := startExplainedGroups(t, settings...)
	r.create(transaction.Topic, []id{1}, compacted)
	return r
}

// leaveOpen writes a record to each of a topic's first partitions, in a transaction that it never ends.
func (r *rig) leaveOpen(name, topic string, partitions int32) {
	client := r.client(kgo.TransactionalID(name), kgo.TransactionTimeout(2*patience))
	require.NoError(r.t, client.BeginTransaction())
	var records []*kgo.Record
	for index := range partitions {
		records = append(records, &kgo.Record{Topic: topic, Partition: index})
	}
	require.NoError(r.t, client.ProduceSync(r.ctx, records...).FirstErr())
}

func TestWhyTellsOfAnExpiredTransactionalID(t *testing.T) {
	r := startOneCoordinator(t, "transactional.id.expiration.ms=100", "transaction.remove.expired.transaction.cleanup.interval.ms=20")
	_, _, err := r.client(kgo.TransactionalID("idle")).ProducerID(r.ctx)
	require.NoError(t, err)
	answer := r.explained(why.Transaction, "idle", `There is no transactional id "idle" now.`,
		"HISTORY", "the id was forgotten, because it was unused for transactional.id.expiration.ms (100ms).")
	require.True(t, answer.Healthy)
}

func TestWhyTellsOfATransactionBehindAnOlderOne(t *testing.T) {
	r := startOneCoordinator(t)
	r.leaveOpen("older", "t", 1)
	r.leaveOpen("younger", "t", 1)
	r.explained(why.Transaction, "younger", "readers of t/0 at offset 4 (behind an older transaction).", "ADVICE", "`troupe why partition t/0` about the older transaction")
	r.explained(firstPartition, "t", `Transaction "older" holds back read_committed readers of t/0 at offset 3, 2 records short`)
}

func TestWhyOwnsUpToThePartitionsOfAWideTransactionThatItLeavesOut(t *testing.T) {
	r := startOneCoordinator(t)
	admin := kadm.NewClient(r.client())
	_, err := admin.CreateTopic(r.ctx, 70, 1, nil, "wide")
	require.NoError(t, err)
	r.leaveOpen("x", "wide", 70)
	r.explained(why.Transaction, "x", "readers of wide/0 at offset 0 (by 1 record), wide/1 …, wide/2 … and 61 more.",
		"GAPS", "Of its 70 partitions, 6 were not looked at")

	var start kadm.Offsets
	start.AddOffset("wide", 0, 0, -1)
	start.AddOffset("t", 0, 0, -1)
	require.NoError(t, admin.CommitAllOffsets(r.ctx, "g", start))
	r.explained(why.Group, "g", "4 records behind, most of all in t/0 (3).",
		`Transaction "x" holds back read_committed readers of wide/2`, "Open transactions hold back 67 other partitions of its topics too.")
}
