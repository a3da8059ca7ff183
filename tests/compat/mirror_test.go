//go:build full

package compat_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

// mirrorProperties writes the file that the docs give, with these addresses and at a brisker pace.
func mirrorProperties(t *testing.T, from, to *cluster.Cluster) string {
	page, err := os.ReadFile("../../docs/migrating.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```properties\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, block)
	properties := strings.NewReplacer("kafka-1:9092", from.Bootstrap(), "troupe-1:9092", to.Bootstrap()).Replace(string(block[1]))
	require.Contains(t, properties, from.Bootstrap())
	require.Contains(t, properties, to.Bootstrap())
	for _, task := range []string{"emit.checkpoints", "sync.group.offsets", "refresh.groups", "refresh.topics", "sync.topic.configs"} {
		properties += fmt.Sprintf("\n%s.interval.seconds = 1", task)
	}
	path := filepath.Join(t.TempDir(), "mm2.properties")
	require.NoError(t, os.WriteFile(path, []byte(properties+"\noffset.flush.interval.ms = 500"), 0o600))
	return path
}

func TestMirrorMakerCopiesTopicsAndGroupOffsetsFromKafka(t *testing.T) {
	const topic, group, written, halfway = "orders", "billing", 100, 50
	ctx, c := start(t, subject, briskGroups...)
	brief := kafka
	brief.Brief = true
	old, err := cluster.StartAlone(ctx, brief, t.TempDir(), "offsets.topic.replication.factor=1", "offsets.topic.num.partitions=1",
		"transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1", "transaction.state.log.num.partitions=1")
	require.NoError(t, err)
	defer old.Close()

	producer, err := load.NewProducer(old, kgo.TransactionalID("shop"), kgo.DefaultProduceTopic(topic))
	require.NoError(t, err)
	defer producer.Close()
	source := kadm.NewClient(producer)
	_, err = source.CreateTopic(ctx, 2, 1, map[string]*string{"retention.ms": new("987654321")}, topic)
	require.NoError(t, err)
	write := func(end kgo.TransactionEndTry) {
		require.NoError(t, producer.BeginTransaction())
		for n := range 2 * written {
			producer.Produce(ctx, &kgo.Record{
				Partition: int32(n % 2), Key: fmt.Append(nil, n), Value: fmt.Append(nil, end, n), Timestamp: time.Now().Add(-time.Hour),
				Headers: []kgo.RecordHeader{{Key: "origin", Value: []byte("shop")}},
			}, func(_ *kgo.Record, err error) { assert.NoError(t, err) })
		}
		require.NoError(t, producer.Flush(ctx))
		require.NoError(t, producer.EndTransaction(ctx, end))
	}
	write(kgo.TryAbort)
	write(kgo.TryCommit)
	originals, err := load.ReadCommitted(ctx, old, topic)
	require.NoError(t, err)

	// The aborted records and their marker set every offset apart from its copy's.
	const first = written + 1
	var positions kadm.Offsets
	positions.AddOffset(topic, 0, first+written, -1)
	positions.AddOffset(topic, 1, first+halfway, -1)
	require.NoError(t, source.CommitAllOffsets(ctx, group, positions))
	before, err := source.ListTopicsWithInternal(ctx)
	require.NoError(t, err)

	mirror, err := cluster.FindJars(ctx, "mirror")
	require.NoError(t, err)
	background(t, mirror.Java(ctx, "org.apache.kafka.connect.mirror.MirrorMaker", mirrorProperties(t, old, c)))
	client, err := load.NewProducer(c)
	require.NoError(t, err)
	defer client.Close()
	target := kadm.NewClient(client)
	awaitAtEnd := func(partition int32) (committed kadm.OffsetResponses) {
		require.NoError(t, cluster.Await(ctx, func() (err error) {
			committed, err = target.FetchOffsets(ctx, group)
			if position, _ := committed.Lookup(topic, partition); err == nil && position.At != written {
				err = fmt.Errorf("the group has committed %v", committed.Offsets().Sorted())
			}
			return err
		}))
		return committed
	}
	// MirrorMaker is exact only at the end of a partition. Elsewhere it may give no offset at all.
	behind, _ := awaitAtEnd(0).Lookup(topic, 1)
	assert.LessOrEqual(t, behind.At, int64(halfway), "the group was placed later than it was")
	positions.AddOffset(topic, 1, first+written, -1)
	require.NoError(t, source.CommitAllOffsets(ctx, group, positions))
	awaitAtEnd(1)

	want := convert(originals, func(r *kgo.Record) record { r.Offset -= first; return fromFranz(r) })
	var copies []*kgo.Record
	require.NoError(t, cluster.Await(ctx, func() (err error) {
		if copies, err = load.ReadAll(ctx, c, topic); err == nil && len(copies) < len(want) {
			err = fmt.Errorf("%d records of %d are copied", len(copies), len(want))
		}
		return err
	}))
	assert.ElementsMatch(t, want, convert(copies, fromFranz))
	configs, err := target.DescribeTopicConfigs(ctx, topic)
	require.NoError(t, err)
	assert.Contains(t, convert(configs[0].Configs, func(c kadm.Config) string { return c.Key + "=" + c.MaybeValue() }), "retention.ms=987654321")
	after, err := source.ListTopicsWithInternal(ctx)
	require.NoError(t, err)
	assert.Equal(t, before.Names(), after.Names(), "Kafka's topics")
}
