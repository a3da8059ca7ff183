package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATopicIsCreatedDescribedAlteredAndDeleted(t *testing.T) {
	created := output(t, "topic create orders --partitions 2 --replication-factor 2 --config segment.ms=60000 --json")
	id := decode[topicSummary](t, created).ID
	require.Regexp(t, `^[\w-]{22}$`, id)
	summary := fmt.Sprintf(`"name":"orders","id":%q,"partition_count":2,"replication_factor":2`, id)
	require.JSONEq(t, "{"+summary+"}", created)
	require.Contains(t, output(t, "topic list --json"), "{"+summary+"}")
	require.Regexp(t, `(?m)^orders +2 +2$`, output(t, "topic list"))

	feed(t, "a\nb\nc\n", "produce orders --partition 1").succeeds(t)
	require.Regexp(t, `^\{`+summary+`,"configs":\{"segment.ms":"60000"\},"partitions":\[`+
		`\{"partition":0,"leader":\d,"leader_epoch":0,"replicas":\[\d,\d\],"isr":\[\d,\d\],"start_offset":0,"end_offset":0\},`+
		`\{"partition":1,"leader":\d,"leader_epoch":0,"replicas":\[\d,\d\],"isr":\[\d,\d\],"start_offset":0,"end_offset":3\}\],"commit_rule":"isr"\}\n$`,
		output(t, "topic describe orders --json"))

	require.Equal(t, "Altered topic orders.\n", output(t, "topic alter orders --delete-config segment.ms --config min.insync.replicas=1"))
	require.Regexp(t, `^Topic        orders
Id           `+id+`
Commit rule  isr \(the cluster's default\)
Configs      min.insync.replicas=1

PARTITION  LEADER  EPOCH  REPLICAS  ISR  START  END
0          \d       \d      \d,\d       \d,\d  0      0
1          \d       \d      \d,\d       \d,\d  0      3
$`, output(t, "topic describe orders"))

	require.JSONEq(t, `{"name":"orders"}`, output(t, "topic delete orders --json"))
	require.NotContains(t, output(t, "topic list"), "orders")
}

func TestAnUnknownTopicIsNamedAndNotCreated(t *testing.T) {
	for _, line := range []string{"topic describe", "topic alter --config segment.ms=60000", "topic delete", "produce", "consume"} {
		feed(t, "a\n", line, "absent").fails(t, exitFailure, `no topic "absent"`, "troupe topic create")
	}
	require.NotContains(t, output(t, "topic list"), "absent")
}

func TestARefusalIsGivenInTheBrokersWords(t *testing.T) {
	topic := newTopic(t, "")
	start(t, "topic create", topic).fails(t, exitFailure, topic, "TOPIC_ALREADY_EXISTS")
	start(t, "topic create wide --replication-factor 4").fails(t, exitFailure, "INVALID_REPLICATION_FACTOR")
	start(t, "topic alter --config segment.mss=1", topic).fails(t, exitFailure, "segment.mss", "INVALID_CONFIG")
	start(t, "topic create", "two\nlines\x1b[2J").fails(t, exitFailure, `two\nlines\x1b[2J`, "INVALID_TOPIC")
}

func TestDeletingAMisspeltConfigIsRefused(t *testing.T) {
	start(t, "topic alter --delete-config segment.mss", newTopic(t, "")).fails(t, exitFailure, `"segment.mss" is not a topic config`)
}

func TestAQuorumOfOneGetsAWarningIfThereAreOtherReplicas(t *testing.T) {
	for _, step := range []struct {
		line   string
		warned bool
	}{
		{"topic create lone --replication-factor 1 --config troupe.commit.rule=quorum --config min.insync.replicas=1", false},
		{"topic create hasty --replication-factor 3 --config troupe.commit.rule=quorum --config min.insync.replicas=1", true},
		{"topic alter hasty --config min.insync.replicas=2", false},
		{"topic alter hasty --config min.insync.replicas=1", true},
		{"topic alter hasty --delete-config troupe.commit.rule", false},
		{"topic delete hasty", false},
		{"topic delete lone", false},
	} {
		command := start(t, step.line)
		command.succeeds(t)
		require.Equal(t, step.warned, strings.Contains(command.stderr.String(), "offline while its leader is away"), step.line)
	}
}

func TestAConfigWithNoEffectIsKeptWithAWarning(t *testing.T) {
	topic := newTopic(t, "")
	t.Setenv("TROUPE_TOPIC_CONFIG", "cleanup.policy=compact,delete\nsegment.jitter.ms=60000")
	alter := start(t, "topic alter", topic)
	alter.succeeds(t)
	require.Regexp(t, `^troupe: warning: .*segment.jitter.ms.*\n$`, alter.stderr.String())
	require.Equal(t, map[string]string{"cleanup.policy": "compact,delete", "segment.jitter.ms": "60000"},
		decode[topicDescription](t, output(t, "topic describe --json", topic)).Configs)
}

func TestAlterAddsPartitionsOnlyWhenTheFlagIsTyped(t *testing.T) {
	topic := newTopic(t, "--partitions 1")
	output(t, "topic alter --partitions 3", topic)
	feed(t, "a\n", "produce --partition 2", topic).succeeds(t)
	start(t, "topic alter --partitions 2", topic).fails(t, exitFailure, "no increase")
	start(t, "topic alter --partitions 4 --config segment.ms=60000", topic).fails(t, exitUsage, "in turn")
	t.Setenv("TROUPE_PARTITIONS", "9")
	start(t, "topic alter", topic).fails(t, exitUsage, "nothing to alter")
}
