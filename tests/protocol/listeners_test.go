package protocol

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe"
)

func TestClientIsToldOfTheListenerThatItCameBy(t *testing.T) {
	t.Parallel()
	own := mustStartWith(troupe.Config{
		Listeners: []troupe.Listener{{Name: "inner", Listen: "127.0.0.1:0", Advertise: "localhost:0"}},
		Settings:  map[string]string{"broker.rack": "east", "offsets.topic.num.partitions": "1"},
	})
	defer own.mustClose()
	_, tp := own.newTopic(t, 1)
	// A restart must bind every port again.
	require.NoError(t, own.Kill(bounded(t), 2))
	require.NoError(t, own.Restart(bounded(t), 2))

	for _, addresses := range [][]string{own.Addrs(), own.ListenerAddrs("Inner")} {
		c := dial(t, addresses[1])
		brokers := ask[*kmsg.MetadataResponse](c, metadataRequest()).Brokers
		require.Len(t, brokers, 3)
		for _, broker := range brokers {
			require.Equal(t, addresses[broker.NodeID-1], address(broker.Host, broker.Port))
			require.Equal(t, new("east"), broker.Rack)
		}
		described := ask[*kmsg.DescribeClusterResponse](c, kmsg.NewPtrDescribeClusterRequest()).Brokers[2]
		require.Equal(t, addresses[2], address(described.Host, described.Port))

		var found *kmsg.FindCoordinatorResponse
		eventually(t, "a coordinator", func() bool {
			found = ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
			return found.ErrorCode == 0
		})
		require.Equal(t, addresses[found.NodeID-1], address(found.Host, found.Port))

		misled := ask[*kmsg.ProduceResponse](c, tp.produceRequest(values("a")))
		requireCode(t, kerr.NotLeaderForPartition, misled.Topics[0].Partitions[0].ErrorCode)
		require.Equal(t, addresses[0], address(misled.Brokers[0].Host, misled.Brokers[0].Port))
	}
	require.NotEqual(t, own.Addrs(), own.ListenerAddrs("inner"))
	require.NotContains(t, own.log.String(), "--advertise")
}
