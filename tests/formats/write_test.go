package formats_test

import (
	"archive/zip"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/disk"
)

var write = flag.Bool("write", false, "keep what today's format makes of the data, if it has no archive yet")

const (
	password = "not much of a secret"
	// transactionTimeout outlasts the writing, and is over before an archive is committed.
	transactionTimeout = 30 * time.Second
	// Two such values do not fit in the smallest segment.
	halfSegment = 600_000
)

var written = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// This runs without -write too, so that it still works on the day when a format is added.
func TestTodaysFormatIsWritten(t *testing.T) {
	dataDir := t.TempDir()
	s := open(t, dataDir)
	s.writeRecords()
	s.writeMoves()
	s.writeAccess()
	s.writeGroups()
	s.writeTransactions()
	require.NoError(t, s.Close())
	if !*write {
		return
	}
	file, err := os.OpenFile(archiveOf(disk.FormatVersion), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	require.NoError(t, err)
	ballasts, _ := filepath.Glob(filepath.Join(dataDir, "*", "ballast"))
	for _, path := range ballasts {
		require.NoError(t, os.Remove(path))
	}
	archive := zip.NewWriter(file)
	require.NoError(t, errors.Join(archive.AddFS(os.DirFS(dataDir)), archive.Close(), file.Close()))
}

func (s *site) create(topic string, replicas [][]int32, settings ...string) {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for index, ids := range replicas {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: ids})
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	response, err := (&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{wanted}}).RequestWith(s.ctx, s.client())
	require.NoError(s.t, err)
	require.NoError(s.t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
}

func (s *site) produce(producer *kgo.Client, topic, key, value string) {
	require.NoError(s.t, producer.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}).FirstErr())
}

func padded(value string) string { return value + strings.Repeat(".", halfSegment) }

func (s *site) writeRecords() {
	s.create("empty", [][]int32{{1, 2, 3}, {2, 3, 1}})
	s.create("orders", [][]int32{{1, 2, 3}}, "segment.bytes=1048576")
	codecs := []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}
	for i, name := range []string{"deleted", "none", "gzip", "snappy", "lz4", "zstd"} {
		record := &kgo.Record{Topic: "orders", Key: []byte("k"), Value: []byte(padded(name)), Timestamp: written.Add(time.Duration(i) * time.Millisecond)}
		require.NoError(s.t, s.client(kgo.ProducerBatchCompression(codecs[i])).ProduceSync(s.ctx, record).FirstErr())
	}
	deleted, err := s.admin.DeleteRecords(s.ctx, kadm.Offsets{"orders": {0: {Topic: "orders", At: 1}}})
	require.NoError(s.t, errors.Join(err, deleted.Error()))

	s.create("latest", [][]int32{{2, 3, 1}}, "segment.bytes=1048576", "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.01")
	producer := s.client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for _, pair := range [][2]string{{"a", "1"}, {"b", "1"}, {"a", "2"}, {"c", "1"}} {
		s.produce(producer, "latest", pair[0], padded(pair[1]))
	}
	s.eventually(func(t *assert.CollectT) {
		dirs, err := s.admin.DescribeAllLogDirs(s.ctx, kadm.TopicsSet{"latest": {0: {}}})
		require.NoError(t, err)
		dirs.Each(func(dir kadm.DescribedLogDir) { require.Less(t, dir.Size(), int64(4*halfSegment), "it is compacted") })
	})
}

func (s *site) throttle(rate string) {
	altered, err := s.admin.AlterBrokerConfigs(s.ctx, []kadm.AlterConfig{{Name: "follower.replication.throttled.rate", Value: &rate}}, 2)
	require.NoError(s.t, err)
	require.NoError(s.t, altered[0].Err)
}

func (s *site) awaitReplicas(topic string, replicas ...int32) {
	s.eventually(func(t *assert.CollectT) {
		topics, err := s.admin.ListTopics(s.ctx, topic)
		require.NoError(t, err)
		require.Equal(t, replicas, topics[topic].Partitions[0].Replicas)
	})
}

func (s *site) writeMoves() {
	s.throttle("1")
	s.create("moved", [][]int32{{1}})
	s.create("moving", [][]int32{{1}}, "follower.replication.throttled.replicas=*")
	var moves kadm.AlterPartitionAssignmentsReq
	for _, topic := range []string{"moved", "moving"} {
		s.produce(s.client(), topic, "k", padded(topic))
		moves.Assign(topic, 0, []int32{2})
	}
	results, err := s.admin.AlterPartitionAssignments(s.ctx, moves)
	require.NoError(s.t, errors.Join(err, results.Error()))
	s.awaitReplicas("moved", 2)
}

func (s *site) writeAccess() {
	users, err := s.admin.AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{{User: "shop", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
	require.NoError(s.t, errors.Join(err, users.Error()))
	acls, err := s.admin.CreateACLs(s.ctx, kadm.NewACLs().Allow("User:shop").Topics("ord").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpWrite))
	require.NoError(s.t, err)
	require.NoError(s.t, acls[0].Err)
	quotas, err := s.admin.AlterClientQuotas(s.ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("shop")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1e6}},
	}})
	require.NoError(s.t, err)
	require.NoError(s.t, quotas[0].Err)
}

// Each group is stored with a member, since the cluster stops first.
func (s *site) writeGroups() {
	for group, offset := range map[string]kadm.Offset{"classic": {At: 2, Metadata: "halfway"}, "consumer": {At: 4, Metadata: "nearly"}} {
		options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(), kgo.InstanceID("static")}
		if group == "consumer" {
			options = append(options, kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer())
		}
		offset.Topic, offset.LeaderEpoch = "orders", -1
		s.eventually(func(t *assert.CollectT) {
			require.NoError(t, s.admin.CommitAllOffsets(s.ctx, group, kadm.Offsets{"orders": {0: offset}}))
		})
		require.NoError(s.t, s.client(options...).PollRecords(s.ctx, 1).Err())
	}
}

func (s *site) writeTransactions() {
	s.create("ledger", [][]int32{{3, 1, 2}}, "troupe.commit.rule=quorum")
	teller := s.client(kgo.TransactionalID("teller"), kgo.TransactionTimeout(transactionTimeout))
	for at, outcome := range []string{"committed", "aborted", "open"} {
		require.NoError(s.t, teller.BeginTransaction())
		s.produce(teller, "ledger", "k", outcome)
		s.commitInTransaction(teller, int64(3+at), outcome)
		if outcome != "open" {
			require.NoError(s.t, teller.EndTransaction(s.ctx, outcome == "committed"))
		}
	}
	s.produce(s.client(), "ledger", "k", "behind the open one")
	stable, err := s.admin.ListCommittedOffsets(s.ctx, "ledger")
	require.NoError(s.t, err)
	require.EqualValues(s.t, 4, stable["ledger"][0].Offset)
}

func (s *site) commitInTransaction(producer *kgo.Client, offset int64, metadata string) {
	id, epoch, err := producer.ProducerID(s.ctx)
	require.NoError(s.t, err)
	topics, err := s.admin.ListTopics(s.ctx, "orders")
	require.NoError(s.t, err)
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group, request.ProducerID, request.ProducerEpoch = "teller", "audit", id, epoch
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
		Topic: "orders", TopicID: topics["orders"].ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1, Metadata: &metadata}},
	}}
	response, err := request.RequestWith(s.ctx, producer)
	require.NoError(s.t, err)
	require.NoError(s.t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
}
