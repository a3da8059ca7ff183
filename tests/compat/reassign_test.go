package compat_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

func TestKafkaReassignPartitionsMovesThrottlesAndCancels(t *testing.T) {
	ctx, c := start(t, subject)
	j := startJVM(t, ctx, c)
	const reassign = "reassign.ReassignPartitionsCommand"
	tool := func(class, args string) string {
		stdout, _ := j.tool(t, class, append([]string{"--bootstrap-server", c.Bootstrap()}, strings.Fields(args)...)...)
		return stdout
	}
	prints := func(want, class, args string) {
		t.Helper()
		require.NoError(t, cluster.Await(ctx, func() error {
			if printed := tool(class, args); !strings.Contains(printed, want) {
				return fmt.Errorf("%s %s printed no %q in:\n%s", class, args, want, printed)
			}
			return nil
		}))
	}
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "plan.json")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	plan := func(replicas string) string {
		return " --reassignment-json-file " + file(`{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[`+replicas+`]}]}`)
	}

	tool("TopicCommand", "--create --topic orders --replica-assignment 1:2")
	producer, err := load.NewProducer(c)
	require.NoError(t, err)
	defer producer.Close()
	for range 20 { // Kafka's throttle lets the first fetch through.
		require.NoError(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: make([]byte, 500_000)}).FirstErr())
	}
	prints("Proposed partition reassignment configuration", reassign,
		"--generate --broker-list 2,3 --topics-to-move-json-file "+file(`{"version":1,"topics":[{"topic":"orders"}]}`))

	require.Contains(t, tool(reassign, "--execute --throttle 1"+plan("2,3")), "Successfully started partition reassignment for orders-0")
	prints("orders-0: replicas: 2,3,1. adding: 3. removing: 1.", reassign, "--list")
	require.Contains(t, tool(reassign, "--verify"+plan("2,3")), "orders-0 is still in progress")
	require.Contains(t, tool(reassign, "--cancel"+plan("2,3")), "Successfully cancelled partition reassignment for: orders-0")
	prints("No partition reassignments found", reassign, "--list")

	tool(reassign, "--execute --throttle 100000000"+plan("3,2,1"))
	prints("Clearing topic-level throttles on topic orders", reassign, "--verify"+plan("3,2,1"))
	tool(reassign, "--execute"+plan("3"))
	prints("orders-0 is completed", reassign, "--verify"+plan("3"))
	prints("Leader: 3\tReplicas: 3\tIsr: 3", "TopicCommand", "--describe --topic orders")
	prints("orders:0:20\n", "GetOffsetShell", "--topic orders")
}
