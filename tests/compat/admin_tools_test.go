package compat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

func TestKafkaAdminToolsDoTheirEverydayWork(t *testing.T) {
	const topic = "orders"
	ctx, c := start(t, subject, "auto.leader.rebalance.enable=false")
	j := startJVM(t, ctx, c)
	tool := func(t *testing.T, class, args string) string {
		stdout, _ := j.tool(t, class, append([]string{"--bootstrap-server", c.Bootstrap()}, strings.Fields(args)...)...)
		return stdout
	}
	// A change reaches the broker that is asked next a moment after it is acknowledged.
	prints := func(t *testing.T, want, class, args string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(ctx, patience/8) // The other tools get their turn.
		defer cancel()
		require.NoError(t, cluster.Await(ctx, func() error {
			if printed := tool(t, class, args); !strings.Contains(printed, want) {
				return fmt.Errorf("%s %s printed no %q in:\n%s", class, args, want, printed)
			}
			return nil
		}))
	}
	tool(t, "TopicCommand", "--create --topic orders --replica-assignment 2:1:3")
	require.NoError(t, c.AwaitInSync(ctx, topic))
	producer, err := load.NewProducer(c)
	require.NoError(t, err)
	defer producer.Close()
	for range 3 {
		require.NoError(t, producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: make([]byte, 32)}).FirstErr())
	}

	t.Run("topics", func(t *testing.T) {
		require.Empty(t, tool(t, "TopicCommand", "--alter --topic orders --partitions 2 --replica-assignment 2:1:3,3:1:2"))
		prints(t, "Partition: 1\tLeader: 3\tReplicas: 3,1,2\tIsr: 3,1,2\tElr: \tLastKnownElr: \n", "TopicCommand", "--describe --topic orders")
	})

	t.Run("get-offsets", func(t *testing.T) {
		require.Equal(t, "orders:0:3\norders:1:0\n", tool(t, "GetOffsetShell", "--topic orders"))
		require.Equal(t, "orders:0:0\n", tool(t, "GetOffsetShell", "--topic-partitions orders:0 --time earliest"))
	})

	t.Run("configs", func(t *testing.T) {
		require.Equal(t, "Completed updating config for topic orders.\n", tool(t, "ConfigCommand", "--alter --topic orders --add-config segment.ms=60000"))
		prints(t, "  segment.ms=60000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:segment.ms=60000", "ConfigCommand", "--describe --topic orders")

		require.Equal(t, "Completed updating default config for brokers in the cluster.\n",
			tool(t, "ConfigCommand", "--alter --broker-defaults --add-config log.retention.ms=7000000"))
		require.Equal(t, "Completed updating config for broker 2.\n", tool(t, "ConfigCommand", "--alter --broker 2 --add-config max.connections=900"))
		prints(t, "  log.retention.ms=7000000 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7000000",
			"ConfigCommand", "--describe --broker-defaults")
		prints(t, "Dynamic configs for broker 2 are:\n  max.connections=900 sensitive=false synonyms={DYNAMIC_BROKER_CONFIG:max.connections=900, ",
			"ConfigCommand", "--describe --entity-type brokers")
		prints(t, "  retention.ms=7000000 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7000000",
			"ConfigCommand", "--describe --all --topic orders")
	})

	t.Run("log-dirs", func(t *testing.T) {
		printed := tool(t, "LogDirsCommand", "--describe --topic-list orders")
		type log struct {
			Partition string
			Size      int
		}
		var described struct {
			Brokers []struct{ LogDirs []struct{ Partitions []log } }
		}
		_, object, _ := strings.Cut(printed, "{")
		require.NoError(t, json.Unmarshal([]byte("{"+object), &described))
		require.Len(t, described.Brokers, cluster.Size)
		for _, broker := range described.Brokers {
			require.ElementsMatch(t, []log{{"orders-0", 300}, {"orders-1", 0}}, broker.LogDirs[0].Partitions)
		}
	})

	t.Run("metadata-quorum", func(t *testing.T) {
		controller, err := c.Controller(ctx)
		require.NoError(t, err)
		require.Regexp(t, fmt.Sprintf(`(?s)^ClusterId: +\S{22}\nLeaderId: +%d\n.*\nHighWatermark: +\d+\n.*\nCurrentVoters: +\[\{"id": 1, .*"id": 3, .*\nCurrentObservers: +\[\]\n$`,
			controller.ID), tool(t, "MetadataQuorumCommand", "describe --status"))
		require.Regexp(t, `^NodeId\s.*\n.*\sLeader\s*\n(.*\sFollower\s*\n){2}$`, tool(t, "MetadataQuorumCommand", "describe --replication --human-readable"))
	})

	t.Run("features", func(t *testing.T) {
		require.Regexp(t, `metadata.version\s.*FinalizedVersionLevel: 4\.4-IV2\s`, tool(t, "FeatureCommand", "describe"))
	})

	t.Run("leader-election", func(t *testing.T) {
		preferred, err := c.Leader(ctx, topic, 0)
		require.NoError(t, err)
		require.NoError(t, preferred.Stop(ctx))
		require.NoError(t, preferred.Restart(ctx))
		require.NoError(t, c.AwaitInSync(ctx, topic))
		require.Equal(t, "Successfully completed leader election (PREFERRED) for partitions orders-0\n",
			tool(t, "LeaderElectionCommand", "--election-type preferred --all-topic-partitions"))
		prints(t, "Partition: 0\tLeader: 2\t", "TopicCommand", "--describe --topic orders")
		require.Equal(t, "Valid replica already elected for partitions orders-0\n",
			tool(t, "LeaderElectionCommand", "--election-type preferred --topic orders --partition 0"))
	})
}

func TestKafkaConsoleVerifiableAndPerformanceToolsMoveRecords(t *testing.T) {
	ctx, c := start(t, subject, "group.initial.rebalance.delay.ms=0")
	tool := func(class, input, args string) string {
		cmd := kafka.Java(ctx, "org.apache.kafka.tools."+class, append(strings.Fields(args), "--bootstrap-server", c.Bootstrap())...)
		cmd.Stdin = strings.NewReader(input)
		stdout, _ := outputs(t, cmd)
		return stdout
	}
	for _, topic := range []string{"typed", "verified", "timed"} {
		require.NoError(t, c.CreateTopic(ctx, topic, 1, nil))
	}
	const typed = "a\tone\nb\ttwo\n"
	tool("ConsoleProducer", typed, "--topic typed --reader-property parse.key=true")
	require.Contains(t, tool("consumer.ConsoleConsumer", "", "--topic typed --from-beginning --max-messages 2 --formatter-property print.key=true"), typed)

	require.Contains(t, tool("VerifiableProducer", "", "--topic verified --max-messages 100"), `"sent":100,"acked":100`)
	require.Contains(t, tool("VerifiableConsumer", "", "--topic verified --group-id verifiers --max-messages 100"),
		`"offsets":[{"topic":"verified","partition":0,"offset":100}],"success":true`)

	require.Contains(t, tool("ProducerPerformance", "", "--topic timed --num-records 5000 --record-size 100 --throughput -1"), "5000 records sent")
	require.Regexp(t, `, 5000, `, tool("ConsumerPerformance", "", "--topic timed --num-records 5000 --timeout 60000"))
}
