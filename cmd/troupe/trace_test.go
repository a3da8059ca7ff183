package main

import (
	"strings"
	"testing"
	"time"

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

func TestTraceNamesTheNearestKinds(t *testing.T) {
	trace := start(t, "trace --kind Deletion --kind deletions --kind produce-reply --bus "+shared.BusAddr())
	trace.stderr.await(t, `^troupe: warning: there is no kind "deletions"; the nearest are "deletion", .*\nFollowing`)
	trace.stopsCleanly(t)
	require.Contains(t, output(t, "trace --help"), " deletion")
}

func TestTraceLinesAreAlignedAndInert(t *testing.T) {
	at := time.Date(2026, 1, 2, 15, 4, 5, 6e6, time.Local)
	about := map[string]string{"topic": "orders", "partition": "0", "producer": "7", "group": "a b"}
	var out strings.Builder
	columns := traceColumns{10, 10, 8, 8}
	for _, event := range []bus.Event{
		{Time: at, From: "a\n\x1b\xff", To: "broker 1", Kind: "produce", Summary: bus.Summary{About: about, Detail: "é\u202e\u009b"}},
		{Time: at, From: "broker 1", Kind: "election", Summary: bus.Summary{Detail: "broker 2 leads"}, Cause: "broker 3 left"},
	} {
		require.NoError(t, columns.write(&out, event))
	}
	require.Equal(t, `15:04:05.006  a\n\x1b\xff  → broker 1  produce  orders/0  group="a b" producer=7 é\u202e\u009b
15:04:05.006  broker 1                election            broker 2 leads (cause: broker 3 left)
`, out.String())
}
