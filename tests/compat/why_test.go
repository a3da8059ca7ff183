package compat_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// awaitWhy waits until `troupe why` says this of a group. Kafka has nothing to ask.
func awaitWhy(t *testing.T, ctx context.Context, c *cluster.Cluster, group, pattern string) {
	t.Helper()
	if troupe, explains := subject.(cluster.Troupe); explains {
		require.NoError(t, cluster.Await(ctx, func() error {
			answer, err := troupe.Command("why", "group", group, "--bus", c.Brokers[0].BusAddr()).CombinedOutput()
			if err != nil || !regexp.MustCompile(pattern).Match(answer) {
				return fmt.Errorf("the answer does not match %q:\n%s", pattern, answer)
			}
			t.Logf("\n%s", answer)
			return nil
		}))
	}
}

const idleLibrdkafka = `
import sys, time
from confluent_kafka import Consumer
servers, group, protocol, topic = sys.argv[1:]
config = {"bootstrap.servers": servers, "group.id": group, "group.protocol": protocol, "client.id": "idler",
          "auto.offset.reset": "earliest", "max.poll.interval.ms": 2000}
if protocol == "classic":
    config |= {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}
consumer = Consumer(config)
consumer.subscribe([topic])
consumer.poll()
time.sleep(600)
`

func TestWhyNamesTheSettingThatAnIdleLibrdkafkaConsumerBroke(t *testing.T) {
	ctx, c := start(t, subject, append(briskGroups, "group.min.session.timeout.ms=2000",
		"group.consumer.min.session.timeout.ms=3000", "group.consumer.session.timeout.ms=3000")...)
	sideBySide(t, protocols, func(t *testing.T, p protocol) {
		g := newGroup(t, ctx, c, nil, "idle-"+string(p), p, 1)
		g.write(1)
		python := filepath.Join("..", "..", ".cache", "python", "bin", "python")
		background(t, exec.CommandContext(ctx, python, "-c", idleLibrdkafka, c.Brokers[0].Addr, g.id, string(p), g.topic))
		awaitWhy(t, ctx, c, g.id, map[protocol]string{
			classicProtocol:  `client "idler" .* left, and gave no reason.* it broke max.poll.interval.ms \(2s\)`,
			consumerProtocol: `client "idler" .* sent no heartbeat .* librdkafka also falls silent when it breaks max.poll.interval.ms \(2s\)`,
		}[p])
	})
}
