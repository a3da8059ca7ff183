package compat_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

func TestKafkaTopicsCreatesListsDescribesAndDeletes(t *testing.T) {
	ctx, c := start(t, subject)
	topics := func(args ...string) string {
		return output(t, kafka.Java(ctx, "org.apache.kafka.tools.TopicCommand", append(args, "--bootstrap-server", c.Bootstrap())...))
	}
	require.NoError(t, c.CreateTopic(ctx, "bystander", 1, nil))

	require.Equal(t, "Created topic orders.\n", topics("--create", "--topic", "orders",
		"--partitions", "4", "--replication-factor", "3", "--config", "max.message.bytes=2000000"))
	require.NoError(t, c.AwaitInSync(ctx, "orders"))
	require.Equal(t, "bystander\norders\n", topics("--list"))

	described := topics("--describe", "--topic", "orders")
	require.Regexp(t, `Topic: orders\tTopicId: [\w-]{22}\tPartitionCount: 4\tReplicationFactor: 3\tConfigs: .*max.message.bytes=2000000`, described)
	for partition := range int32(4) {
		leader, err := c.Leader(ctx, "orders", partition)
		require.NoError(t, err)
		require.Regexp(t, fmt.Sprintf(`Partition: %d\tLeader: %d\tReplicas: \d,\d,\d\tIsr: \d,\d,\d`, partition, leader.ID), described)
	}

	require.Empty(t, topics("--delete", "--topic", "orders"))
	require.NoError(t, cluster.Await(ctx, func() error {
		for _, b := range c.Brokers {
			if files, err := b.Files("orders", 0, ".log"); err == nil {
				return fmt.Errorf("%s still has %v", b, files)
			}
		}
		return nil
	}))
	require.Equal(t, "bystander\n", topics("--list"))
}

// Given Kafka's own files too, the tool takes the first record of each segment
// after the first for a gap. It is the only complaint allowed.
var segmentStart = regexp.MustCompile(`Non-consecutive offsets in .*\n  -1 is followed by \d+\n`)

func TestKafkaDumpLogReadsEveryKindOfFile(t *testing.T) {
	const topic, batches, batchSize = "dumped", 100, 30
	ctx, c := start(t, subject)
	require.NoError(t, c.CreateTopic(ctx, topic, 1, map[string]string{"segment.bytes": "1048576"}))
	producer, err := load.NewProducer(c, kgo.ProducerBatchMaxBytes(64<<10))
	require.NoError(t, err)
	defer producer.Close()
	var written []record
	for range batches {
		for range batchSize {
			n := len(written)
			written = append(written, record{
				Timestamp: anHourAgo + int64(n+n%7*3), // rising, though not at every step
				Key:       fmt.Appendf(nil, "key-%d", n),
				Value:     fmt.Appendf(nil, "%01000d", n),
			})
		}
		require.NoError(t, produce(ctx, producer, topic, written[len(written)-batchSize:]))
	}
	producerID, _, err := producer.ProducerID(ctx)
	require.NoError(t, err)
	leader, err := c.Leader(ctx, topic, 0)
	require.NoError(t, err)
	require.NoError(t, leader.Stop(ctx))

	dump := func(t *testing.T, option string, suffixes ...string) (string, int) {
		var paths []string
		for _, suffix := range suffixes {
			files, err := leader.Files(topic, 0, suffix)
			require.NoError(t, err)
			paths = append(paths, files...)
		}
		text, complaints := outputs(t, kafka.Java(ctx, "org.apache.kafka.tools.DumpLogSegments", option, "--files", strings.Join(paths, ",")))
		require.Empty(t, segmentStart.ReplaceAllString(complaints, ""))
		return text, len(paths)
	}
	matches := func(pattern, text string) []string { return regexp.MustCompile(pattern).FindAllString(text, -1) }

	t.Run("log", func(t *testing.T) {
		text, segments := dump(t, "--print-data-log", ".log")
		require.GreaterOrEqual(t, segments, 3)
		require.Empty(t, matches(`isvalid: false|.*invalid bytes.*`, text))
		require.GreaterOrEqual(t, len(matches(`isvalid: true`, text)), batches)
		lines := matches(`\| offset: .*`, text)
		require.Equal(t, len(written), len(lines), "records dumped")
		for n, r := range written {
			require.Equal(t, fmt.Sprintf("| offset: %d CreateTime: %d keySize: %d valueSize: 1000 sequence: %d headerKeys: [] key: %s payload: %s",
				n, r.Timestamp, len(r.Key), n, r.Key, r.Value), lines[n])
		}
	})

	t.Run("indexes", func(t *testing.T) {
		text, _ := dump(t, "--deep-iteration", ".index", ".timeindex")
		require.Empty(t, matches(`(?i).*(mismatch|out of order|not found).*`, text))
		require.Greater(t, len(matches(`(?m)^offset: \d+ position: \d+$`, text)), batches/2)
		require.Greater(t, len(matches(`(?m)^timestamp: \d+ offset: \d+$`, text)), batches/2)

		text, files := dump(t, "--index-sanity-check", ".index", ".timeindex")
		require.Len(t, matches(`passed sanity check`, text), files)
	})

	t.Run("snapshot", func(t *testing.T) {
		text, _ := dump(t, "--deep-iteration", ".snapshot")
		states := matches(`producerId: .*`, text)
		require.NotEmpty(t, states, text)
		last := len(written) - 1
		require.Regexp(t, fmt.Sprintf(`^producerId: %d producerEpoch: 0 .* lastSequence: %d lastOffset: %d `, producerID, last, last),
			states[len(states)-1])
	})
}
