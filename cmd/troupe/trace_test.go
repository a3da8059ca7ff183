package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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
		require.Contains(t, line, `"`+topic+`"`)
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
func TestTraceNamesTheNearestOfWhatItDoesNotKnow(t *testing.T) {
	topic, live := newTopic(t, ""), "trace --bus "+shared.BusAddr()
	start(t, live+" --kind Deletion --kind produce-reply --kind deletions").fails(t, exitUsage, `no kind "deletions"; the nearest are "deletion", `)
	start(t, live+" --broker 4").fails(t, exitFailure, `no broker "4"; the nearest are "1", "2", "3"`)
	require.Contains(t, output(t, "trace --help"), " deletion")

	trace := start(t, live+" --kind topic-created --count 1 --topic", topic+"x")
	trace.stderr.await(t, `^troupe: warning: there is no topic "`+topic+`x"; the (nearest are|only one is) "`+topic+`".*\nFollowing`)
	output(t, "topic create", topic+"x")
	require.Contains(t, trace.succeeds(t), "topic-created")

	trace = start(t, live+" --until 1ms --partition 9 --group nobody --topic", topic)
	trace.succeeds(t)
	require.Regexp(t, `no partition `+topic+`/9, .*\n.*no group "nobody"`, trace.stderr.String())
}

func TestTraceRefusesFlagsThatCannotWork(t *testing.T) {
	for line, message := range map[string]string{
		"--json --mermaid":             "--json and --mermaid do not go together",
		"--follow --kind push":         "--follow and --kind",
		"--read a --recent":            "--read and --recent",
		"--offset 1 --topic a":         "give --topic and --partition",
		"--diagram --count 10001":      "at most 10000",
		"--since 2s --until 1s":        "earlier than --since",
		"--until soon":                 "give a span",
		"--until 2001-01-01T00:00:00Z": "in the past",
	} {
		start(t, "trace --bus "+shared.BusAddr()+" "+line).fails(t, exitUsage, message)
	}
}

func TestSavedTraceGivesTheViewsThatALiveOneDoes(t *testing.T) {
	t.Parallel()
	topic, file := newTopic(t, "--partitions 2"), filepath.Join(t.TempDir(), "trace.jsonl")
	saving := start(t, "trace --bus "+shared.BusAddr()+" --topic", topic, "--save", file)
	saving.stderr.await(t, `Following`)
	views := map[string]*invocation{}
	for _, view := range []string{"--follow", "--partition 1 --offset 1", "--follow --mermaid", "--kind append --count 3 --diagram", "--partition 1 --kind append --count 2 --json"} {
		views[view] = start(t, "trace --bus "+shared.BusAddr()+" --topic "+topic+" "+view)
	}
	for _, live := range views {
		live.stderr.await(t, `Following`)
	}
	for _, flags := range []string{"--partition 0", "--partition 1", "--partition 1 --acks 1 --idempotent=false"} {
		feed(t, "a\n", "produce "+flags, topic).succeeds(t)
	}
	for _, live := range views {
		live.succeeds(t)
	}
	saving.stopsCleanly(t)
	for view, live := range views {
		require.Equal(t, live.stdout.String(), output(t, "trace --topic "+topic+" "+view+" --read", file), view)
	}
	require.Regexp(t, `(?s)^A write to `+topic+`/0 .*request: .*append: offset 0.*(push: .*){2}high watermark: 0 → 1, held by 1,2,3.*reply: offset=0\n\nAn ack [^\n]*\n$`, views["--follow"].stdout.String())

	start(t, "trace --bus "+shared.BusAddr()+" --save", file).fails(t, exitFailure, "exists already")
	start(t, "trace --topic "+topic+" --partition 1 --offset 7 --read", file).fails(t, exitFailure, "no append of offset 7")
	past := start(t, "trace --bus "+shared.BusAddr()+" --partition 1 --offset 0 --topic", topic)
	require.Equal(t, exitFailure, past.wait(t))
	require.Contains(t, past.stderr.String(), "no append of offset 0")
}

func TestTraceReadsAStretchOfAFileUpToWhereItIsCutOff(t *testing.T) {
	var text strings.Builder
	for _, second := range []string{"23:59:58", "23:59:59", "00:00:00", "00:00:01"} {
		day := map[bool]string{true: "01", false: "02"}[second > "12"]
		at, err := time.ParseInLocation(time.DateTime, "2026-01-"+day+" "+second+".2504", time.Local)
		require.NoError(t, err)
		text.WriteString(`{"time":"` + at.Format(time.RFC3339Nano) + `","broker":1,"from":"broker 1","kind":"isr","about":{"topic":"orders"}}` + "\n")
	}
	seconds := func(lines string) string {
		return regexp.MustCompile(`(?m)^\d\d:\d\d:(\d\d).*\n`).ReplaceAllString(lines, "$1 ")
	}
	for stretch, want := range map[string]string{
		"--since 1s --until 2s":                     "59 00 ",
		"--since 23:59:59.250 --until 00:00:00.250": "59 00 ",
		"--since 00:00 --count 1":                   "00 ",
	} {
		require.Equal(t, want, seconds(feed(t, text.String(), "trace --read - "+stretch).succeeds(t)), stretch)
	}
	feed(t, text.String(), "trace --read - --broker 2").fails(t, exitFailure, `no broker "2"; the only one is "1"`)
	misspelt := feed(t, text.String(), "trace --read - --topic order")
	misspelt.succeeds(t)
	require.Contains(t, misspelt.stderr.String(), `no topic "order"; the only one is "orders"`)

	file := filepath.Join(t.TempDir(), "cut")
	require.NoError(t, os.WriteFile(file, []byte(text.String()[:text.Len()-9]), 0o600))
	cut := start(t, "trace --read", file)
	require.Equal(t, exitFailure, cut.wait(t))
	require.Equal(t, "58 59 00 ", seconds(cut.stdout.String()))
	require.Contains(t, cut.stderr.String(), "line 4 ends in the middle")
}
