package faults_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// releaseFor returns the last release whose requests are of version 1 of the
// transaction protocol, or the first whose requests are of version 2.
func releaseFor(protocol int) *kversion.Versions {
	if protocol == 1 {
		return kversion.V3_9_0()
	}
	return kversion.V4_0_0()
}

// transactor is a transactional producer whose every request is the test's. Its
// name is its transactional id, the topic that it writes to, and its group.
type transactor struct {
	rig      *rig
	name     string
	protocol int
	timeout  time.Duration
	producer batchtest.Producer
	lines    []*line
}

// startTransactors starts three brokers, and a producer of each version of the
// protocol. The arguments are the replicas of what each of them leads.
func startTransactors(t *testing.T, transactions, groups, topics []id) (*rig, []*transactor) {
	r := startGroupRig(t)
	r.create(transaction.Topic, transactions, "cleanup.policy=compact")
	r.coordinateOn(groups...)
	var both []*transactor
	for protocol := 1; protocol <= 2; protocol++ {
		x := &transactor{rig: r, name: fmt.Sprint("version-", protocol), protocol: protocol, timeout: 2 * patience}
		for _, n := range all {
			x.lines = append(x.lines, x.line(n, releaseFor(protocol)))
		}
		r.create(x.name, topics)
		x.claim()
		both = append(both, x)
	}
	return r, both
}

func (x *transactor) line(n id, release *kversion.Versions) *line {
	return &line{x.rig, n, x.rig.client(kgo.SeedBrokers(x.rig.options[n].Listen), kgo.MaxVersions(release))}
}

// persist asks each broker in turn, until one gives an answer that no client would retry.
func (x *transactor) persist(request func(*line) error) (err error) {
	x.rig.t.Helper()
	x.rig.eventually(x.name+" is answered", func() bool {
		return slices.ContainsFunc(x.lines, func(l *line) bool {
			err = request(l)
			code, answered := errors.AsType[*kerr.Error](err)
			return err == nil || (answered && !code.Retriable && code != kerr.ConcurrentTransactions)
		})
	})
	return err
}

func (x *transactor) must(request func(*line) error) {
	x.rig.t.Helper()
	require.NoError(x.rig.t, x.persist(request), x.name)
}

func (x *transactor) identity() (int64, int16) { return int64(x.producer.ID), int16(x.producer.Epoch) }

func (x *transactor) become(id int64, epoch int16) {
	x.producer = batchtest.Producer{ID: batch.ProducerID(id), Epoch: batch.ProducerEpoch(epoch)}
}

func (x *transactor) claim() {
	x.rig.t.Helper()
	request := &kmsg.InitProducerIDRequest{TransactionalID: &x.name, TransactionTimeoutMillis: int32(x.timeout.Milliseconds()), ProducerID: -1, ProducerEpoch: -1}
	x.must(func(l *line) error {
		response, err := call(l, request, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
		if err == nil {
			x.become(response.ProducerID, response.ProducerEpoch)
		}
		return err
	})
}

// announce adds a topic's partition and the group, if the protocol needs that.
func (x *transactor) announce(topic string) {
	x.rig.t.Helper()
	if x.protocol == 1 {
		x.addPartition(topic)
		x.addGroup()
	}
}

func (x *transactor) addPartition(topic string) {
	x.rig.t.Helper()
	id, epoch := x.identity()
	x.must(func(l *line) error {
		wanted := kmsg.AddPartitionsToTxnRequestTransaction{
			TransactionalID: x.name, ProducerID: id, ProducerEpoch: epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: topic, Partitions: []int32{0}}},
		}
		_, err := call(l, &kmsg.AddPartitionsToTxnRequest{Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{wanted}},
			func(r *kmsg.AddPartitionsToTxnResponse) int16 {
				return r.Transactions[0].Topics[0].Partitions[0].ErrorCode
			})
		return err
	})
}

func (x *transactor) addGroup() {
	x.rig.t.Helper()
	id, epoch := x.identity()
	x.must(func(l *line) error {
		_, err := call(l, &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.name, ProducerID: id, ProducerEpoch: epoch, Group: x.name},
			func(r *kmsg.AddOffsetsToTxnResponse) int16 { return r.ErrorCode })
		return err
	})
}

// writing, committing and ending return a request of the producer as it is now.
func (x *transactor) writing(topic, value string) func(*line) error {
	records := batchtest.Build(batchtest.Spec{Values: []string{value}, Producer: &x.producer, Transactional: true})
	return func(l *line) error {
		topics := []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}
		_, err := call(l, &kmsg.ProduceRequest{TransactionID: &x.name, TimeoutMillis: int32(patience.Milliseconds()), Topics: topics},
			func(r *kmsg.ProduceResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
		return err
	}
}

func (x *transactor) committing(offset int64) func(*line) error {
	id, epoch := x.identity()
	return func(l *line) error {
		_, err := call(l, &kmsg.TxnOffsetCommitRequest{
			TransactionalID: x.name, Group: x.name, ProducerID: id, ProducerEpoch: epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
		}, func(r *kmsg.TxnOffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
		return err
	}
}

// The two ends of a transaction.
const toCommit, toAbort = true, false

func (x *transactor) ending(commit bool) func(*line) error {
	id, epoch := x.identity()
	return func(l *line) error {
		response, err := call(l, &kmsg.EndTxnRequest{TransactionalID: x.name, ProducerID: id, ProducerEpoch: epoch, Commit: commit},
			func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
		if err == nil && x.protocol == 2 {
			require.Equal(x.rig.t, epoch+1, response.ProducerEpoch)
			x.become(response.ProducerID, response.ProducerEpoch)
		}
		return err
	}
}

func (x *transactor) write(value string) {
	x.rig.t.Helper()
	x.must(x.writing(x.name, value))
	x.producer.Sequence++
}

// open starts a transaction with a record and an offset.
func (x *transactor) open(value string, offset int64) {
	x.rig.t.Helper()
	x.announce(x.name)
	x.write(value)
	x.must(x.committing(offset))
}

func (x *transactor) state() (state string) {
	x.rig.t.Helper()
	x.must(func(l *line) error {
		response, err := call(l, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.name}},
			func(r *kmsg.DescribeTransactionsResponse) int16 { return r.TransactionStates[0].ErrorCode })
		if err == nil {
			state = response.TransactionStates[0].State
		}
		return err
	})
	return state
}

// stableOffset returns the group's offset, or that it is pending.
func (x *transactor) stableOffset() (offset int64, pending bool) {
	x.rig.t.Helper()
	wanted := kmsg.NewOffsetFetchRequestGroup()
	wanted.Group, wanted.Topics = x.name, []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: []int32{0}}}
	x.must(func(l *line) error {
		response, err := call(l, &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{wanted}, RequireStable: true},
			func(r *kmsg.OffsetFetchResponse) int16 { return r.Groups[0].ErrorCode })
		if err == nil {
			found := response.Groups[0].Topics[0].Partitions[0]
			offset, pending = found.Offset, found.ErrorCode == kerr.UnstableOffsetCommit.Code
		}
		return err
	})
	return offset, pending
}

func (x *transactor) requirePending() {
	x.rig.t.Helper()
	_, pending := x.stableOffset()
	require.True(x.rig.t, pending, x.name)
	require.Equal(x.rig.t, "Ongoing", x.state(), x.name)
}

// awaitEnd checks the group's offset and the topic's whole history, once every marker is written.
func (x *transactor) awaitEnd(offset int64, history string) {
	r := x.rig
	r.t.Helper()
	r.eventually(x.name+" is complete", func() bool { return strings.HasPrefix(x.state(), "Complete") })
	found, pending := x.stableOffset()
	require.Equal(r.t, []any{offset, false}, []any{found, pending}, x.name)
	r.awaitSameLogs(x.name, r.ids()...)
	// A marker that is sent to a new leader again is written again, and ends nothing.
	require.Equal(r.t, strings.Fields(history), slices.Compact(batchtest.History(r.segment(r.ids()[0], x.name))), x.name)
}
