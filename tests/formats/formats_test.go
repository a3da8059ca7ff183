// Package formats_test opens data that earlier releases have written. What it expects of an
// archive must hold on any later day, and is never loosened.
package formats_test

import (
	"archive/zip"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
)

const patience = time.Minute

func archiveOf(format int) string {
	return filepath.Join("testdata", fmt.Sprintf("format-%d.zip", format))
}

func unpack(t *testing.T, format int) (dataDir string) {
	archive, err := zip.OpenReader(archiveOf(format))
	require.NoError(t, err, "every format has an archive; write that of a new one with -write")
	defer archive.Close()
	dataDir = t.TempDir()
	require.NoError(t, os.CopyFS(dataDir, archive))
	return dataDir
}

// site is a cluster with a client that may do anything.
type site struct {
	*troupe.Cluster
	t     *testing.T
	ctx   context.Context
	admin *kadm.Client
}

func configOf(dataDir string) troupe.Config {
	return troupe.Config{
		DataDir: dataDir, Listeners: []troupe.Listener{{Name: "SASL_PLAINTEXT", Listen: "127.0.0.1:0"}},
		Settings: map[string]string{
			"authorizer.class.name": config.StandardAuthorizer, "super.users": "User:ANONYMOUS",
			"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2", "offsets.retention.minutes": "2147483647",
			"log.retention.ms": "-1", "log.cleaner.backoff.ms": "50", "troupe.scrub.bytes.per.second": "0",
		},
	}
}

func open(t *testing.T, dataDir string) *site {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	config := configOf(dataDir)
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	cluster, err := troupe.Start(ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	s := &site{Cluster: cluster, t: t, ctx: ctx}
	s.admin = kadm.NewClient(s.client())
	return s
}

func (s *site) client(options ...kgo.Opt) *kgo.Client {
	usual := []kgo.Opt{kgo.SeedBrokers(s.Addrs()...), kgo.MetadataMinAge(10 * time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner())}
	client, err := kgo.NewClient(append(usual, options...)...)
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *site) eventually(check func(t *assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, patience, 10*time.Millisecond)
}

// read returns partition 0 as OFFSET:KEY=VALUE, up to a record that it writes as the end.
func (s *site) read(topic string) (records []string) {
	require.NoError(s.t, s.client().ProduceSync(s.ctx, &kgo.Record{Topic: topic, Key: []byte("end")}).FirstErr())
	consumer := s.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for {
		fetches := consumer.PollFetches(s.ctx)
		require.NoError(s.t, fetches.Err())
		for record := range fetches.RecordsAll() {
			if string(record.Key) == "end" {
				return records
			}
			records = append(records, fmt.Sprintf("%d:%s=%s", record.Offset, record.Key, strings.TrimRight(string(record.Value), ".")))
		}
	}
}

func TestEveryFormatOpensWhole(t *testing.T) {
	for format := 1; format <= disk.FormatVersion; format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			s := open(t, unpack(t, format))
			s.checkSettings()
			s.checkRecords()
			s.checkTransactions()
			s.checkGroups()
			s.checkAccess()
			s.checkMoves()
		})
	}
}

func (s *site) checkSettings() {
	topics, err := s.admin.ListTopics(s.ctx)
	require.NoError(s.t, err)
	require.Equal(s.t, []string{"empty", "latest", "ledger", "moved", "moving", "orders"}, topics.Names())
	require.Len(s.t, topics["empty"].Partitions, 2)
	valueOf := func(described kadm.ResourceConfigs, err error) map[string]string {
		require.NoError(s.t, err)
		values := map[string]string{}
		for _, setting := range described[0].Configs {
			values[setting.Key] = setting.MaybeValue()
		}
		return values
	}
	require.Equal(s.t, "quorum", valueOf(s.admin.DescribeTopicConfigs(s.ctx, "ledger"))["troupe.commit.rule"])
	require.Equal(s.t, "1", valueOf(s.admin.DescribeBrokerConfigs(s.ctx, 2))["follower.replication.throttled.rate"])
}

func (s *site) checkRecords() {
	require.Equal(s.t, []string{"1:k=none", "2:k=gzip", "3:k=snappy", "4:k=lz4", "5:k=zstd"}, s.read("orders"))
	require.Equal(s.t, []string{"1:b=1", "2:a=2", "3:c=1"}, s.read("latest"))
	stamped, err := s.admin.ListOffsetsAfterMilli(s.ctx, written.UnixMilli()+3, "orders")
	require.NoError(s.t, err)
	require.EqualValues(s.t, 3, stamped["orders"][0].Offset)
}

// The open transaction has timed out since, so its coordinator must know of it, and abort it.
func (s *site) checkTransactions() {
	require.Equal(s.t, []string{"0:k=committed", "5:k=behind the open one"}, s.read("ledger"))
	s.eventually(func(t *assert.CollectT) {
		described, err := s.admin.DescribeTransactions(s.ctx, "teller")
		require.NoError(t, err)
		require.Equal(t, "CompleteAbort", described["teller"].State)
	})
}

func (s *site) checkGroups() {
	topics, err := s.admin.ListTopics(s.ctx, "orders")
	require.NoError(s.t, err)
	for group, want := range map[string]kadm.Offset{
		"classic":  {Topic: "orders", At: 2, LeaderEpoch: -1, Metadata: "halfway"},
		"consumer": {Topic: "orders", At: 4, LeaderEpoch: -1, Metadata: "nearly"},
		"audit":    {Topic: "orders", At: 3, LeaderEpoch: -1, Metadata: "committed"},
	} {
		offsets, err := s.admin.FetchOffsets(kadm.RequireStable(s.ctx), group)
		require.NoError(s.t, err)
		want.TopicID = topics["orders"].ID
		require.Equal(s.t, want, offsets["orders"][0].Offset, group)
	}
	classic, err := s.admin.DescribeGroups(s.ctx, "classic")
	require.NoError(s.t, err)
	require.Equal(s.t, []string{"orders"}, classic.AssignedPartitions().Topics())
	consumer, err := s.admin.DescribeConsumerGroups(s.ctx, "consumer")
	require.NoError(s.t, err)
	require.Equal(s.t, []string{"orders"}, consumer.AssignedPartitions().Topics())
}

func (s *site) checkAccess() {
	shop := s.client(kgo.SeedBrokers(s.ListenerAddrs("SASL_PLAINTEXT")...), kgo.SASL(scram.Auth{User: "shop", Pass: password}.AsSha512Mechanism()))
	seen, err := kadm.NewClient(shop).ListTopics(s.ctx)
	require.NoError(s.t, err)
	require.Equal(s.t, []string{"orders"}, seen.Names())
	quotas, err := s.admin.DescribeClientQuotas(s.ctx, false, []kadm.DescribeClientQuotaComponent{{Type: "user", MatchType: kmsg.QuotasMatchTypeAny}})
	require.NoError(s.t, err)
	require.Len(s.t, quotas, 1)
	require.Equal(s.t, kadm.ClientQuotaValues{{Key: "producer_byte_rate", Value: 1e6}}, quotas[0].Values)
}

func (s *site) checkMoves() {
	require.Equal(s.t, []string{"0:k=moved"}, s.read("moved"))
	moves, err := s.admin.ListPartitionReassignments(s.ctx, kadm.TopicsSet{"moving": {0: {}}})
	require.NoError(s.t, err)
	require.Equal(s.t, []int32{2}, moves["moving"][0].AddingReplicas)
	s.throttle("100000000")
	s.awaitReplicas("moving", 2)
	require.Equal(s.t, []string{"0:k=moving"}, s.read("moving"))
}

func TestANewerFormatIsRefusedAndLeftAsItWas(t *testing.T) {
	dataDir := unpack(t, disk.FormatVersion)
	identities, err := filepath.Glob(filepath.Join(dataDir, "*", "troupe.json"))
	require.NoError(t, err)
	for _, path := range identities {
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"format": %d}`, disk.FormatVersion+1), 0o600))
	}
	contents := func() map[string]string {
		files, tree := map[string]string{}, os.DirFS(dataDir)
		require.NoError(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
			data, _ := fs.ReadFile(tree, path) // A folder has none.
			files[path] = string(data)
			return err
		}))
		return files
	}
	before := contents()
	_, err = troupe.Start(t.Context(), configOf(dataDir))
	require.ErrorContains(t, err, "start the release that wrote it, or a later one")
	require.Equal(t, before, contents())
}
