package metrics_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe"
)

// The tests of each metric are in tests/faults, where every broker has a port of its own.
func TestOnePortServesEveryBrokerOfAProcessThroughItsFaults(t *testing.T) {
	ctx := t.Context()
	cluster, err := troupe.Start(ctx, troupe.Config{HTTP: "127.0.0.1:0", Settings: map[string]string{
		"offsets.topic.num.partitions": "1", "broker.session.timeout.ms": "600000",
	}})
	require.NoError(t, err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.MetadataMinAge(10*time.Millisecond))
	require.NoError(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(ctx, 3, 1, nil, "t")
	require.NoError(t, err)
	var offsets kadm.Offsets
	leads := map[int]int{}
	for partition := range 3 {
		leader, err := cluster.Leader(ctx, "t", partition)
		require.NoError(t, err)
		leads[leader] = partition
		offsets.AddOffset("t", int32(partition), 0, -1)
	}
	require.NoError(t, admin.CommitAllOffsets(ctx, "g", offsets))
	coordinator, err := cluster.Leader(ctx, "__consumer_offsets", 0)
	require.NoError(t, err)
	victim := coordinator%3 + 1

	await := func(lines ...string) (page string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			response, err := http.Get("http://" + cluster.HTTPAddr() + "/metrics")
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			page = string(body)
			require.Subset(t, strings.Split(page, "\n"), lines)
		}, time.Minute, 20*time.Millisecond)
		return page
	}
	serving := func(broker, value int) string {
		return fmt.Sprintf(`troupe_broker_serving{broker="%d"} %d`, broker, value)
	}
	lag := func(leader int) string {
		return fmt.Sprintf(`troupe_group_lag{broker="%d",group="g",partition="%d",topic="t"} 0`, coordinator, leads[leader])
	}
	await(serving(1, 1), serving(2, 1), serving(3, 1), lag(1), lag(2), lag(3))

	require.NoError(t, cluster.Pause(ctx, victim))
	page := await(serving(victim, 0), lag(coordinator))
	require.Equal(t, 1, strings.Count(page, fmt.Sprintf(`broker="%d"`, victim)))
	require.NotContains(t, page, lag(victim), "it is not known")

	require.NoError(t, cluster.Resume(ctx, victim))
	require.NoError(t, cluster.Kill(ctx, victim))
	await(serving(victim, 0), lag(coordinator))
	require.NoError(t, cluster.Restart(ctx, victim))
	await(serving(victim, 1), lag(victim))
	require.NoError(t, cluster.StopReplicas(ctx, victim))
	await(serving(victim, 0), fmt.Sprintf(`troupe_actor_restarts_total{broker="%d"} 0`, victim))
}
