package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
)

func TestTraceFollowsARecordThroughEveryBroker(t *testing.T) {
	topic, other := newTopic(t, ""), newTopic(t, "")
	trace := start(t, "trace --json --topic "+topic+" --bus "+shared.BusAddr())
	trace.stderr.await(t, `Following 3 brokers \(1,2,3\)`)
	feed(t, "secret\n", "produce", other).succeeds(t)
	feed(t, "secret\n", "produce", topic).succeeds(t)
	for _, broker := range []string{"1", "2", "3"} {
		trace.stdout.await(t, `"broker":`+broker+`,`)
	}
	trace.stopsCleanly(t)
	for line := range strings.Lines(trace.stdout.String()) {
		require.Equal(t, topic, decode[bus.Event](t, line).About["topic"])
		require.NotContains(t, line, "secret")
	}
}

func TestTraceOfATopicShowsRequestsForItsConfigs(t *testing.T) {
	topic := newTopic(t, "")
	trace := start(t, "trace --topic "+topic+" --bus "+shared.BusAddr())
	trace.stderr.await(t, `Following 3 brokers`)
	output(t, "topic alter --config retention.ms=1000", topic)
	output(t, "topic describe", topic)
	trace.stdout.await(t, `(?s) alter-configs .* alter-configs-reply .* describe-configs .* describe-configs-reply `)
	trace.stopsCleanly(t)
}

func TestTraceCanStartWithRecentDecisions(t *testing.T) {
	topic := newTopic(t, "")
	start(t, "trace --recent --bus "+shared.BusAddr()).stdout.await(t, `(?m)^\d\d:\d\d:\d\d\.\d{3}  broker \d .* `+topic+`\b.*\(cause: `)
}
