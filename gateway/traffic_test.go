package gateway

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/catalog"
)

func TestCountingARequestAllocatesNothing(t *testing.T) {
	var (
		latencies latencyCounter
		topics    topicCounters
	)
	id, view := catalog.NewTopicID(), catalog.Empty()
	topics.current.Store(&topicCounterSet{byID: map[catalog.TopicID]*topicCounter{id: {}}})
	require.Zero(t, testing.AllocsPerRun(100, func() {
		latencies.observe(time.Millisecond)
		topics.of(view, id).countProduced(1, 70, nil)
	}))
}

func TestLatencyOnABoundCountsBelowIt(t *testing.T) {
	var latencies latencyCounter
	for _, took := range []time.Duration{0, LatencyBounds[0], LatencyBounds[0] + 1, time.Hour} {
		latencies.observe(took)
	}
	for bucket, count := range map[int]uint64{0: 2, 1: 1, len(LatencyBounds): 1} {
		require.Equal(t, count, latencies.counts[bucket].Load())
	}
}
