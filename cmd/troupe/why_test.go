package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/why"
)

func TestWhyAnswersInTextAndJSONAndKeepsNamesText(t *testing.T) {
	topic, bus := filledTopic(t, 1), " --bus "+shared.BusAddr()
	require.Regexp(t, `^Partition `+topic+`/0 takes writes: broker \d leads it, .*\nAll is well.\n$`, output(t, "why partition "+topic+"/0"+bus))
	require.Regexp(t, `^\{"healthy":true,"findings":\["Partition .*"\],"history":\[\],"gaps":\[\],"advice":\[\]\}\n$`, output(t, "why partition --json "+topic+"/0"+bus))

	name := topic + "\x1b[2J\n\xff%s"
	output(t, "consume --count 1 "+topic+" --group", name)
	text := output(t, "why group"+bus, name)
	require.Contains(t, text, `Group "`+topic+`\x1b[2J\n\xff%s" has no members.`)
	require.Regexp(t, `\n\nWhat happened:\n- At \S+, client "troupe" .* joined`, text)

	feed(t, "a\n", "produce --transactional-id "+topic, topic).succeeds(t)
	require.Contains(t, output(t, "why transaction "+topic+bus), "committed")

	start(t, "why group "+topic+bus).fails(t, exitFailure, `there is no group "`+topic+`"`, `"`+topic+`\x1b`)
	start(t, "why transaction "+topic+"x"+bus).fails(t, exitFailure, "there is no transactional id", `"`+topic+`"`)
	start(t, "why partition "+topic+"x/0"+bus).fails(t, exitFailure, "there is no topic", `"`+topic+`"`)
	start(t, "why partition "+topic+"/70"+bus).fails(t, exitFailure, "there is no partition", `"`+topic+`/0"`)
	for _, bad := range []string{topic, topic + "/", "/0", topic + "/-1", topic + "/0/1"} {
		start(t, "why partition"+bus, bad).fails(t, exitUsage, "write TOPIC/N")
	}
	start(t, "why group"+bus, strings.Repeat("g", 1<<15)).fails(t, exitUsage, "at most 32767 bytes")
	vacant := vacantAddress(t)
	start(t, "why group g --bus "+vacant).fails(t, exitFailure, vacant, "connection refused", "--bus")
}

func TestAnswersAreFoldedOnlyForATerminal(t *testing.T) {
	answer := why.Answer{Findings: []string{"It is so."}, Advice: []string{strings.Repeat("word ", 29) + "end."}}
	for folded, lines := range map[bool]int{false: 4, true: 5} {
		var p page
		var out strings.Builder
		describeAnswer(&p, answer, folded)
		require.NoError(t, p.writeTo(&out))
		require.Equal(t, lines, strings.Count(out.String(), "\n"), out.String())
		require.Equal(t, "It is so. What to do: - "+answer.Advice[0], strings.Join(strings.Fields(out.String()), " "))
	}
}

func TestStatusAndWhyNameALostQuorumFirstAndStatusShowsFullDisks(t *testing.T) {
	// No disk has a petabyte to spare.
	brokers, _ := serveThree(t, "--set troupe.disk.reserve.bytes=1000000000000000 --set troupe.commit.rule=quorum")
	t.Setenv("TROUPE_BUS", brokers[0].stdout.await(t, `Bus +(\S+)`))
	t.Setenv("TROUPE_BOOTSTRAP_SERVER", brokers[0].stdout.await(t, `Kafka +(\S+)`))
	require.Regexp(t, `("disk_full":true.*){3}"quorum_lost":false`, statusWhen(t, `("disk_full":true.*){3}`))
	require.Regexp(t, `(?s)^Cluster .*\n1 +\S+ +serving, disk full `, output(t, "cluster status"))
	output(t, "topic create t")
	require.Contains(t, output(t, "topic describe t"), "Commit rule  quorum (the cluster's default)\n")

	brokers[2].stopsCleanly(t)
	brokers[1].interrupt()
	statusWhen(t, `"quorum_lost":true`)
	const lost = "^The metadata quorum is lost: it needs 2 of its 3 voters, and brokers 2 and 3 do not answer."
	require.Regexp(t, lost, output(t, "cluster status"))
	require.Regexp(t, lost, output(t, "why partition t/0"))
	start(t, "why partition u/0").fails(t, exitFailure, "troupe: the metadata quorum is lost", `the only one is "t"`)
}
