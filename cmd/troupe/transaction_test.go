package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/trace"
)

const consumeCommitted = "consume --isolation read_committed --until-end"

func newTransactionalID() string { return fmt.Sprintf("writer-%d", topicCount.Add(1)) }

// writer is somebody else's transactional producer.
type writer struct {
	*kgo.Client
	id string
}

// beginWriting leaves a transaction open, with a record for each word in partition 0.
func beginWriting(t *testing.T, brokers *troupe.Cluster, topic, words string) writer {
	id := newTransactionalID()
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers.Addrs()...), kgo.TransactionalID(id), kgo.TransactionTimeout(time.Minute),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(retryPause))
	require.NoError(t, err)
	t.Cleanup(producer.Close)
	require.NoError(t, producer.BeginTransaction())
	for word := range strings.FieldsSeq(words) {
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(word)}).FirstErr())
	}
	return writer{producer, id}
}

func (w writer) end(t *testing.T, outcome kgo.TransactionEndTry) {
	require.NoError(t, w.EndTransaction(t.Context(), outcome))
	cl := &client{seeds: shared.Addrs()}
	defer cl.close()
	cl.awaitMarkers(t.Context(), w.id)
}

// produceSlowly returns a transactional produce whose first line is stored, and the rest of its input.
func produceSlowly(t *testing.T, topic, flags string) (*invocation, io.WriteCloser) {
	stdin, input := io.Pipe()
	t.Cleanup(func() { input.Close() })
	producer := launch(t, stdin, "produce "+flags, topic)
	fmt.Fprintln(input, "first")
	require.NoError(t, otherClient(t, kgo.ConsumeTopics(topic)).PollRecords(t.Context(), 1).Err())
	return producer, input
}

func stateOf(t *testing.T, id string) string {
	return decode[transactionDescription](t, output(t, "transaction describe --json", id)).State
}

func TestProduceCommitsItsInputAsOneTransaction(t *testing.T) {
	topic, id := newTopic(t, ""), newTransactionalID()
	producer, input := produceSlowly(t, topic, "--json --transactional-id "+id)
	require.Empty(t, output(t, consumeCommitted, topic))
	fmt.Fprintln(input, "second")
	input.Close()
	require.JSONEq(t, fmt.Sprintf(`{"topic": %q, "record_count": 2, "transactional_id": %q}`, topic, id), producer.succeeds(t))
	require.Equal(t, "first\nsecond\n", output(t, consumeCommitted, topic))
	require.Contains(t, output(t, "produce --transactional-id", id, topic), "Committed 0 records")
}

func TestProduceAbortsItsTransactionWhenAnythingGoesWrong(t *testing.T) {
	for _, c := range []struct {
		name, flags, message string
		spoil                func(t *testing.T, id string, producer *invocation, input io.WriteCloser)
	}{
		{"a bad line", "--key-separator i", "line 2 has no", func(_ *testing.T, _ string, _ *invocation, input io.WriteCloser) {
			fmt.Fprintln(input, "second")
		}},
		{"a signal that also ends the input", "", "interrupted", func(_ *testing.T, _ string, producer *invocation, input io.WriteCloser) {
			producer.interrupt()
			input.Close()
		}},
		{"a fence before a write", "", "was fenced", func(t *testing.T, id string, _ *invocation, input io.WriteCloser) {
			output(t, "transaction abort", id)
			fmt.Fprintln(input, "second")
		}},
		{"a fence before the commit", "", "was fenced", func(t *testing.T, id string, _ *invocation, input io.WriteCloser) {
			output(t, "transaction abort", id)
			input.Close()
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			topic, id := newTopic(t, ""), newTransactionalID()
			producer, input := produceSlowly(t, topic, c.flags+" --transactional-id "+id)
			c.spoil(t, id, producer, input)
			producer.fails(t, exitFailure, c.message, "the transaction was aborted")
			feed(t, "later\n", "produce", topic).succeeds(t)
			require.Equal(t, "later\n", output(t, consumeCommitted, topic))
		})
	}
}

func TestProduceSaysWhenItsTransactionTimedOut(t *testing.T) {
	topic := newTopic(t, "")
	stdin, input := io.Pipe()
	defer input.Close()
	producer := launch(t, stdin, "produce --transaction-timeout 300ms --transactional-id", newTransactionalID(), topic)
	fmt.Fprintln(input, "first")
	producer.fails(t, exitFailure, "--transaction-timeout (300ms)", "the transaction was aborted")
	feed(t, "later\n", "produce", topic).succeeds(t)
	require.Equal(t, "later\n", output(t, consumeCommitted, topic))
}

func TestAFencedProduceLeavesItsSuccessorAlone(t *testing.T) {
	id, topic := newTransactionalID(), newTopic(t, "")
	zombie, _ := produceSlowly(t, newTopic(t, ""), "--transactional-id "+id)
	successor, input := produceSlowly(t, topic, "--transactional-id "+id)
	zombie.interrupt()
	zombie.fails(t, exitFailure, "aborted")
	input.Close()
	successor.succeeds(t)
	require.Equal(t, "first\n", output(t, consumeCommitted, topic))
}

func TestTransactionFlagsThatMakeNoSenseAreRefused(t *testing.T) {
	for line, message := range map[string]string{
		"produce t --transactional-id a --idempotent=false":       "needs idempotence",
		"produce t --transactional-id a --acks 1":                 "always idempotent",
		"produce t --transactional-id a --max-in-flight 6":        "always idempotent",
		"produce t --transactional-id a --retries 3":              "in place of --retries",
		"produce t --transactional-id a --transaction-timeout 60": "with its unit",
		"produce t --transaction-timeout 1m":                      "add --transactional-id",
		"consume t --isolation serializable":                      "read_committed, read_uncommitted",
		"transaction abort":                                       "say which",
		"transaction abort a --partition 0":                       "not both",
		"transaction abort --topic t --partition 0":               "--start-offset is missing",
	} {
		start(t, line).fails(t, exitUsage, message)
	}
	start(t, "produce --transactional-id a --transaction-timeout 1h", newTopic(t, "")).fails(t, exitFailure, "transaction.max.timeout.ms")
	longest := strings.Repeat("x", 16_382)
	output(t, "produce --transactional-id", longest, newTopic(t, ""))
	start(t, "produce --transactional-id", longest+"x", newTopic(t, "")).fails(t, exitFailure, "16382")
	start(t, "consume --group", longest+"x", newTopic(t, "")).fails(t, exitFailure, "16382")
	t.Setenv("TROUPE_TOPIC", "t")
	start(t, "transaction abort a").fails(t, exitUsage, "not both", "TROUPE_TOPIC is set")
}

func TestConsumeReadsTransactionsAtEitherIsolation(t *testing.T) {
	topic := newTopic(t, "")
	beginWriting(t, shared, topic, "a b").end(t, kgo.TryCommit)
	beginWriting(t, shared, topic, "x").end(t, kgo.TryAbort)
	beginWriting(t, shared, topic, "c").end(t, kgo.TryCommit)
	beginWriting(t, shared, topic, "y").end(t, kgo.TryAbort)
	for flags, want := range map[string]string{
		"--until-end":                            "a b x c y",
		"--count 3":                              "a b x",
		"--isolation read_committed --until-end": "a b c",
		"--isolation read_committed --count 3":   "a b c",
	} {
		require.Equal(t, strings.Fields(want), strings.Fields(output(t, "consume "+flags, topic)), flags)
		require.Equal(t, strings.Fields(want), strings.Fields(output(t, "consume "+flags, topic, "--group", newGroup())), flags)
	}

	group := newGroup()
	require.Equal(t, "a\nb\n", output(t, consumeCommitted+" --count 2 --group", group, topic))
	require.Equal(t, "c\n", output(t, consumeCommitted+" --group", group, topic))
	require.Zero(t, *described(t, group).Partitions[0].Lag)
}

// The abort's marker comes after the open transaction's start, so a reader gets
// nothing at all for the last offsets that it may read.
func TestUntilEndStopsAtAnOpenTransactionThatFollowsAbortedRecords(t *testing.T) {
	topic, group := filledTopic(t, 1), newGroup()
	aborted := beginWriting(t, shared, topic, "x y")
	open := beginWriting(t, shared, topic, "late")
	aborted.end(t, kgo.TryAbort)
	for _, flags := range []string{"", " --group " + group} {
		consumer := start(t, consumeCommitted+flags, topic)
		require.Equal(t, "0\n", consumer.succeeds(t))
		require.Contains(t, consumer.stderr.String(), "open transaction ends the reading at offset 3 of "+topic+"/0")
	}
	require.Empty(t, output(t, consumeCommitted+" --offset 4", topic))
	latest := newGroup()
	require.Empty(t, output(t, consumeCommitted+" --offset-reset latest --group", latest, topic))

	open.end(t, kgo.TryCommit)
	require.Equal(t, "late\n", output(t, consumeCommitted+" --group", group, topic))
	require.Equal(t, "late\n", output(t, consumeCommitted+" --group", latest, topic))
}

func TestUntilEndDoesNotWaitForAnotherClientToCommitPastAMarker(t *testing.T) {
	topic, group := newTopic(t, ""), newGroup()
	beginWriting(t, shared, topic, "a").end(t, kgo.TryCommit)
	other := otherClient(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.HeartbeatInterval(retryPause))
	require.NoError(t, other.CommitRecords(t.Context(), other.PollRecords(t.Context(), 1).Records()...))
	require.Empty(t, output(t, "consume --until-end --group", group, topic))
}

func TestResetWarnsWhenItPassesAnOpenTransaction(t *testing.T) {
	topic, group := filledTopic(t, 2), newGroup()
	beginWriting(t, shared, topic, "open")
	reset := start(t, "group reset --to-latest --execute --topic", topic, group)
	reset.succeeds(t)
	require.Contains(t, reset.stderr.String(), "past the start of an open transaction in "+topic+"/0")
	require.Equal(t, []int64{3}, committed(t, group))
	require.Empty(t, output(t, consumeCommitted+" --group", group, topic))

	reset = start(t, "group reset --to-offset 2", group)
	reset.succeeds(t)
	require.Empty(t, reset.stderr.String())
}

func TestTransactionIsListedDescribedAndAbortedByItsID(t *testing.T) {
	topic := filledTopic(t, 2)
	w := beginWriting(t, shared, topic, "open")
	producer, _, err := w.ProducerID(t.Context())
	require.NoError(t, err)
	partitions := []transactionPartition{{topicPartition{topic, 0}, new(int64(2))}}
	require.Regexp(t, fmt.Sprintf(`(?m)^%s +Ongoing +%d +\d\S*s$`, w.id, producer), output(t, "transaction list"))
	description := decode[transactionDescription](t, output(t, "transaction describe --json", w.id))
	require.NotNil(t, description.AgeMillis)
	require.Equal(t, transactionDescription{transactionSummary{w.id, stateOngoing, producer, description.AgeMillis}, 0, 60_000, partitions}, description)
	require.Regexp(t, `Timeout +1m0s\n\nTOPIC +PARTITION +HOLDS READERS AT\n`+topic+` +0 +2\n`, output(t, "transaction describe", w.id))

	start(t, "transaction abort --partition 0 --start-offset 2 --topic", topic).fails(t, exitFailure, w.id, "would tear it")
	start(t, "transaction abort --partition 0 --start-offset 1 --topic", topic).fails(t, exitFailure, "those that are open start at 2")
	require.Equal(t, stateOngoing, stateOf(t, w.id))

	require.Equal(t, abortedTransaction{&w.id, producer, partitions}, decode[abortedTransaction](t, output(t, "transaction abort --json", w.id)))
	require.Equal(t, "Empty", stateOf(t, w.id))
	require.True(t, isFenced(w.EndTransaction(t.Context(), kgo.TryCommit)))
	feed(t, "later\n", "produce", topic).succeeds(t)
	require.Equal(t, "0\n1\nlater\n", output(t, consumeCommitted, topic))
	start(t, "transaction abort", w.id).fails(t, exitFailure, "no open transaction")
	start(t, "transaction abort --partition 0 --start-offset 2 --topic", topic).fails(t, exitFailure, "no open transaction")

	start(t, "transaction abort nobody").fails(t, exitFailure, `no transactional id "nobody"`)
	start(t, "transaction describe nobody").fails(t, exitFailure, `no transactional id "nobody"`)
}

func TestListPutsTheOldestOpenTransactionFirst(t *testing.T) {
	topic := newTopic(t, "")
	complete, newer, older := beginWriting(t, shared, topic, "a"), beginWriting(t, shared, topic, ""), beginWriting(t, shared, topic, "b")
	complete.end(t, kgo.TryCommit)
	require.Eventually(t, func() bool {
		return *decode[transactionDescription](t, output(t, "transaction describe --json", older.id)).AgeMillis > 0
	}, patience, time.Millisecond)
	require.NoError(t, newer.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())

	var ids []string
	for _, listed := range decode[transactionList](t, output(t, "transaction list --json")).Transactions {
		require.Equal(t, listed.open(), listed.AgeMillis != nil, listed.ID)
		if slices.Contains([]string{complete.id, older.id, newer.id}, listed.ID) {
			ids = append(ids, listed.ID)
		}
	}
	require.Equal(t, []string{older.id, newer.id, complete.id}, ids)
}

func TestDescribeSaysThatATransactionsTopicWasDeleted(t *testing.T) {
	topic := newTopic(t, "")
	w := beginWriting(t, shared, topic, "a")
	output(t, "topic delete", topic)
	describe := start(t, "transaction describe", w.id)
	describe.succeeds(t)
	require.Regexp(t, "^[^\n]*"+topic+"/0, whose topic was deleted\n$", describe.stderr.String())
	w.end(t, kgo.TryCommit)
	require.Equal(t, "CompleteCommit", stateOf(t, w.id))
}

func TestAbortByOffsetEndsATransactionThatNoCoordinatorKnows(t *testing.T) {
	config := troupe.Config{
		Brokers: 1, DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler),
		Settings: map[string]string{"transaction.state.log.num.partitions": "1"},
	}
	boot := func() *troupe.Cluster {
		cluster, err := troupe.Start(t.Context(), config)
		require.NoError(t, err)
		t.Cleanup(func() { cluster.Close() })
		t.Setenv("TROUPE_BOOTSTRAP_SERVER", cluster.Addrs()[0])
		return cluster
	}
	cluster := boot()
	topic := filledTopic(t, 1)
	w := beginWriting(t, cluster, topic, "hanging")
	feed(t, "later\n", "produce", topic).succeeds(t)
	w.Close()
	require.NoError(t, cluster.Close())
	lost, err := filepath.Glob(filepath.Join(config.DataDir, "*", "partitions", "__transaction_state-*"))
	require.NoError(t, err)
	require.Len(t, lost, 1)
	require.NoError(t, os.RemoveAll(lost[0]))

	boot()
	start(t, "transaction describe", w.id).fails(t, exitFailure, "no transactional id")
	require.Equal(t, "0\n", output(t, consumeCommitted, topic))
	require.Contains(t, output(t, "transaction abort --partition 0 --start-offset 1 --topic", topic), "in "+topic+"/0 only")
	require.Equal(t, "0\nlater\n", output(t, consumeCommitted, topic))
}

func TestTraceFollowsOneTransaction(t *testing.T) {
	topic, id := newTopic(t, ""), newTransactionalID()
	trace := start(t, "trace --json --transaction "+id+" --bus "+shared.BusAddr())
	trace.stderr.await(t, `Following 3 brokers`)
	feed(t, "a\n", "produce --transactional-id", newTransactionalID(), topic).succeeds(t)
	feed(t, "a\n", "produce --transactional-id", id, topic).succeeds(t)
	trace.stdout.await(t, `"kind":"marked"`)
	trace.stopsCleanly(t)
	kinds := map[string]int{}
	for line := range strings.Lines(trace.stdout.String()) {
		event := decode[bus.Event](t, line)
		if kinds[event.Kind]++; event.Offsets == nil {
			require.Equal(t, id, event.About["transaction"])
		} else {
			require.GreaterOrEqual(t, event.Offsets.To, int64(2), "the first record is the other producer's")
		}
	}
	require.Equal(t, []int{1, 2, 2}, []int{kinds["produce"], kinds["append"], kinds["watermark"]}, "its record and its marker")
}

func TestTransactionStateIsAnInternalTopic(t *testing.T) {
	const topic = "__transaction_state"
	feed(t, "a\n", "produce --transactional-id", newTransactionalID(), newTopic(t, "")).succeeds(t)
	require.NotContains(t, output(t, "topic list"), topic)
	require.Contains(t, output(t, "topic list --internal"), topic)
	feed(t, "a\n", "produce", topic).fails(t, exitFailure, "only the brokers write")
	start(t, "topic delete", topic).fails(t, exitFailure, "troupe transaction abort")
	push := bus.Event{To: "broker 2", Kind: "push", Summary: bus.Summary{About: map[string]string{"topic": topic}}}
	require.False(t, new(trace.Filter).Admits(&push))
	require.True(t, (&trace.Filter{Internal: true}).Admits(&push))
}

func TestCommandsNameTheOfflinePartitionThatACommitAwaits(t *testing.T) {
	brokers, addresses := serveThree(t, "--set transaction.state.log.num.partitions=1")
	cl := &client{seeds: []string{fmt.Sprint(addresses[0])}}
	defer cl.close()
	t.Setenv("TROUPE_BOOTSTRAP_SERVER", cl.seeds[0])
	statusWhen(t, `("fenced":false.*){3}`)
	output(t, "topic create alone --partitions 3 --replication-factor 1")
	topic, err := cl.topic(t.Context(), "alone")
	require.NoError(t, err)
	doomed := topicPartition{"alone", int32(slices.IndexFunc(topic.partitions, func(p partitionState) bool { return p.Replicas[0] == 3 }))}
	newProducer := func() *kgo.Client {
		producer, err := cl.newKafka(kgo.TransactionalID("stuck"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		require.NoError(t, err)
		t.Cleanup(producer.Close)
		return producer
	}
	first := newProducer()
	require.NoError(t, first.BeginTransaction())
	require.NoError(t, first.ProduceSync(t.Context(), &kgo.Record{Topic: doomed.Topic, Partition: doomed.Partition}).FirstErr())
	brokers[2].stopsCleanly(t)
	statusWhen(t, `"offline":\[\{"topic":"alone"`)
	require.NoError(t, first.EndTransaction(t.Context(), kgo.TryCommit))

	describe := start(t, "transaction describe stuck")
	require.Contains(t, describe.succeeds(t), statePrepareCommit)
	require.Contains(t, describe.stderr.String(), doomed.String()+" offline")
	require.NotContains(t, describe.stderr.String(), "answered")

	// The whole command would wait for stallTimeout.
	ctx, cancel := context.WithTimeout(t.Context(), retryPause)
	defer cancel()
	o := produceOptions{producerSettings: producerSettings{transactionalID: "stuck"}}
	_, err = o.begin(ctx, cl, newProducer())
	require.ErrorContains(t, err, fmt.Sprintf(`still in PrepareCommit, waiting to write its marker to %v; "troupe transaction describe stuck"`, doomed))
}
