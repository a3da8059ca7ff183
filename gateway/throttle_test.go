package gateway_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/gatewaytest"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// setQuota takes nil for the default.
func (g *guarded) setQuota(entityType string, name *string, flow access.Flow, rate float64) {
	g.must(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entityType, Name: name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: flow.String(), Value: rate}},
	}}})
}

func recordOf(size int) batchtest.Spec {
	return batchtest.Spec{Values: []string{strings.Repeat("v", size)}}
}

func TestAProducerOverItsQuotaIsToldAndMutedWhileOthersGoOn(t *testing.T) {
	g := startGuarded(t, nil)
	scene, greedy, modest := g.newScene(), g.userWith("greedy", writeTopics), g.userWith("modest", writeTopics)
	g.setQuota("user", nil, access.Produced, 100)
	wait := func(p *peer, size int) int32 {
		response := p.ask(scene.Produce(recordOf(size))).(*kmsg.ProduceResponse)
		require.Empty(t, gatewaytest.Codes(response))
		return response.ThrottleMillis
	}
	second, late := g.as("greedy"), g.as("greedy")
	require.Zero(t, wait(second, 1))
	require.Positive(t, wait(greedy, 500_000))

	require.Zero(t, wait(modest, 1), "a default gives each user a quota of its own")
	require.Positive(t, wait(second, 1), "a user's connections share theirs")
	for _, p := range []*peer{greedy, late} {
		p.send(13, scene.Produce(oneRecord))
		require.NoError(t, p.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
		_, err := p.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	}
	require.EqualValues(t, 4, g.must(scene.Fetch(0)).(*kmsg.FetchResponse).Topics[0].Partitions[0].HighWatermark)
	require.Regexp(t, `troupe_throttled_seconds_total\{broker="1",quota="producer_byte_rate"\} [1-9]`, g.metrics())
}

func TestAThrottledConnectionIsServedAgain(t *testing.T) {
	g := startGuarded(t, map[string]string{"quota.window.num": "2"})
	scene, p := g.newScene(), g.userWith("user", writeTopics, readTopics)
	g.setQuota("user", new("user"), access.Produced, 100_000)
	g.setQuota("user", new("user"), access.Fetched, 100_000)
	require.Empty(t, gatewaytest.Codes(p.ask(scene.Produce(recordOf(105_000)))))
	first := p.ask(scene.Fetch(0)).(*kmsg.FetchResponse)
	require.Positive(t, first.ThrottleMillis)
	require.NotEmpty(t, first.Topics[0].Partitions[0].RecordBatches)
	require.True(t, p.served())
}

func TestAConsumerOverItsQuotaGainsNothingByConnectingAgain(t *testing.T) {
	g := startGuarded(t, nil)
	scene := g.newScene()
	g.userWith("reader", readTopics)
	for range 2 {
		g.must(scene.Produce(recordOf(500_000)))
	}
	g.setQuota("client-id", new("greedy"), access.Fetched, 100)
	fetch := func(clientID string) (batches int, throttled bool) {
		p := g.as("reader")
		p.clientID = clientID
		response := p.ask(scene.Fetch(0)).(*kmsg.FetchResponse)
		require.Empty(t, gatewaytest.Codes(response))
		return len(response.Topics[0].Partitions[0].RecordBatches) / 500_000, response.ThrottleMillis > 0
	}
	for _, want := range []struct {
		clientID  string
		batches   int
		throttled bool
	}{{"greedy", 1, true}, {"greedy", 0, true}, {"modest", 2, false}} {
		batches, throttled := fetch(want.clientID)
		require.Equal(t, want.batches, batches)
		require.Equal(t, want.throttled, throttled)
	}
}
