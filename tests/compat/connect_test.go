package compat_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// awaitConnect repeats a request to a worker until the answer holds some text.
func awaitConnect(t *testing.T, ctx context.Context, method, url, body, want string) {
	t.Helper()
	require.NoError(t, cluster.Await(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if answer, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(answer), want) {
			return fmt.Errorf("%s %s answered %s, without %s: %w", method, url, answer, want, err)
		}
		return nil
	}))
}

func TestConnectKeepsItsConfigsAndOffsetsThroughRestarts(t *testing.T) {
	const topic = "counted"
	ctx, c := start(t, subject, "group.initial.rebalance.delay.ms=0", "group.min.session.timeout.ms=1000")
	compiled, err := withClient()
	require.NoError(t, err)
	require.NoError(t, compiled.Provide("org.apache.kafka.connect.source.SourceConnector", "Counting"))
	rest, err := cluster.FreeAddrs(1)
	require.NoError(t, err)
	dir, connector := t.TempDir(), "http://"+rest[0]+"/connectors/counting"
	properties, limit := filepath.Join(dir, "worker.properties"), filepath.Join(dir, "limit")
	require.NoError(t, os.WriteFile(properties, fmt.Appendf(nil, `
bootstrap.servers=%s
listeners=http://%s
group.id=workers
session.timeout.ms=6000
heartbeat.interval.ms=1000
scheduled.rebalance.max.delay.ms=0
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
offset.flush.interval.ms=200
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
plugin.discovery=service_load
`, c.Bootstrap(), rest[0]), 0o600))
	work := func(until string) *cluster.Process {
		require.NoError(t, os.WriteFile(limit, []byte(until), 0o600))
		worker, _ := background(t, compiled.Java(ctx, "org.apache.kafka.connect.cli.ConnectDistributed", properties))
		return worker
	}

	worker := work("10")
	awaitConnect(t, ctx, http.MethodPut, connector+"/config", fmt.Sprintf(`{"connector.class":"Counting","topic":%q,"limit":%q}`, topic, limit), `"name":"counting"`)
	awaitConnect(t, ctx, http.MethodGet, connector+"/offsets", "", `{"last":10}`)
	worker.Kill()
	for _, b := range c.Brokers {
		b.Kill()
	}
	require.NoError(t, c.Each(ctx, (*cluster.Broker).Restart))

	// Nobody tells the new worker of the connector, or of how far it had come.
	work("20")
	awaitConnect(t, ctx, http.MethodGet, connector+"/offsets", "", `{"last":20}`)
	awaitConnect(t, ctx, http.MethodGet, connector+"/status", "", `"tasks":[{"id":0,"state":"RUNNING"`)
	consumer, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.ConsumeTopics(topic))
	require.NoError(t, err)
	defer consumer.Close()
	for read := 0; read < 20; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, r := range fetches.Records() {
			read++
			require.Equal(t, strconv.Itoa(read), string(r.Value))
		}
	}
}
