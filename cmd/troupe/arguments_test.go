package main

import (
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"
)

func TestABadCommandLineGetsOneLineWithTheRemedy(t *testing.T) {
	for line, want := range map[string]string{
		"topc list":                                 `no command "topc"; choose from dev, serve,`,
		"topic crate a":                             `no command "crate"; choose from create,`,
		"help topc":                                 `no command "topc"`,
		"topic":                                     `"troupe topic" needs a command`,
		"topic create":                              "TOPIC is missing",
		"topic create a b":                          `"b" is one too many`,
		"topic create a --parts 3":                  `no flag --parts; "troupe topic create --help"`,
		"topic create a --count 3":                  "no flag --count",
		"topic create a --partitions":               "--partitions needs a value",
		"topic create a --partitions 0":             "--partitions: give a whole number from 1",
		"topic create a --partitions 0x2":           "--partitions: give a whole number from 1",
		"topic create a --replication-factor 65537": "from 1 to 32767",
		"topic create a --config retention.ms":      "write --config NAME=VALUE",
		"topic alter a":                             "nothing to alter",
		"topic delete a --generate-bash-completion": "no flag --generate-bash-completion",
		"topic list -b localhost":                   `-b: write "localhost" as HOST:PORT`,
		"produce a --idempotent false":              "write --idempotent=false",
		"produce a --compression brotli":            "choose from gzip, lz4, none, snappy, zstd",
		"consume a --offset -1":                     "earliest, latest or a whole number",
		"consume a --group g --partition 0":         "leave out --partition or --group",
		"consume a --group g --offset earliest":     "use --offset-reset",
		"consume a --offset-reset latest":           "add --group",
		"consume a --delivery at-least-once":        "add --group",
		"consume a --group g --delivery once":       "choose from at-least-once, at-most-once",
		"consume a --group=":                        "give a value",
		"group describe":                            "GROUP is missing",
		"group reset g --execute":                   "say where the offsets go",
		"group reset g --to-latest --shift-by 0":    "--shift-by and --to-latest both",
		"group reset g --to-offset -1":              "a whole number from 0",
		"group reset g --to-datetime 1/2/2026Z":     "write 2026-02-01 or 2026-01-02",
		"group reset g --to-latest --topic a:-1":    "as TOPIC or TOPIC:0,2",
		"group reset g --to-latest --topic a,b":     "a --topic for each topic",
		"serve --id 1":                              "needs --id and --data-dir",
		"serve --peers 1=a:1,1=b:2":                 "id 1 is there twice",
		"serve --peers a:1":                         "as ID=HOST:PORT",
		"serve --listen A://a:1 --listen B://b:2":   "--listen is given twice",
		"dev --topic a:0":                           "is not NAME:PARTITIONS",
		"dev --log-format xml":                      "choose from json, text",
		"fault kil 1":                               `no command "kil"; choose from kill,`,
		"fault kill":                                "BROKER is missing",
		"fault cut 1 two":                           `OTHER cannot be "two": give a whole number`,
		"fault delay 1h":                            "from 1ms to 10m",
		"dev --temp --data-dir d":                   "give only one",
	} {
		t.Run(line, func(t *testing.T) { start(t, line).fails(t, exitUsage, want) })
	}
}

func TestFlagsWorkAnywhereAndBeatTheirVariables(t *testing.T) {
	partitions := func(line string) int {
		defer output(t, "topic delete anywhere")
		return decode[topicSummary](t, output(t, line)).PartitionCount
	}
	require.Equal(t, 2, partitions("topic create anywhere --partitions 2 --json"))
	require.Equal(t, 2, partitions("--json topic --partitions=2 create anywhere"))
	t.Setenv("TROUPE_JSON", "true")
	t.Setenv("TROUPE_PARTITIONS", "010")
	require.Equal(t, 10, partitions("topic create anywhere"))
	require.Equal(t, 2, partitions("topic create anywhere --partitions 2"))
	t.Setenv("TROUPE_PARTITIONS", "")
	require.Equal(t, 1, partitions("topic create anywhere"))
	t.Setenv("TROUPE_PARTITIONS", "many")
	start(t, "topic create anywhere").fails(t, exitUsage, "TROUPE_PARTITIONS", "give a whole number")
}

func TestATopicMayBeNamedLikeAFlagOrLikeHelp(t *testing.T) {
	for _, name := range []string{"help", "h", "-- --json"} {
		require.Contains(t, output(t, "topic create "+name), "Created topic "+strings.TrimPrefix(name, "-- ")+" ")
		output(t, "topic delete "+name)
	}
}

func TestVersionNeedsNoCommand(t *testing.T) {
	require.Regexp(t, `^troupe (v\d\S+|\(devel\))\n$`, output(t, "--version"))
}

func TestHelpRunsNothing(t *testing.T) {
	topic := newTopic(t, "")
	for _, line := range []string{"topic delete " + topic + " --help", "help topic delete " + topic} {
		require.Contains(t, output(t, line), "delete a topic and all its records")
	}
	require.Contains(t, output(t, "topic list"), topic)
}

func TestEveryFlagHasAVariableAnEntryInTheReferenceAndOneShape(t *testing.T) {
	var reference []byte
	for _, page := range []string{"cli", "trace", "faults"} {
		text, err := os.ReadFile("../../docs/" + page + ".md")
		require.NoError(t, err)
		reference = append(reference, text...)
	}
	takesValue := map[string]bool{}
	for command := range everyCommand(newApp().Commands) {
		for _, flag := range command.Flags {
			name, described := flag.Names()[0], flag.(cli.DocGenerationFlag)
			if name == "execute" || name == "cancel" || name == "partitions" && command.Name == "alter" || spellsACLs(command, name) {
				require.Empty(t, described.GetEnvVars())
			} else {
				require.Regexp(t, "^TROUPE_[A-Z_]+$", strings.Join(described.GetEnvVars(), " "))
			}
			assert.True(t, regexp.MustCompile("[`[ ]--"+name+"[]` ]").Match(reference), "--%s is not described", name)
			if before, seen := takesValue[name]; seen {
				require.Equal(t, before, described.TakesValue(), "--%s", name)
			}
			takesValue[name] = described.TakesValue()
		}
	}
}

func spellsACLs(command *cli.Command, flag string) bool {
	return findFlag(command, "--principal") != nil && findFlag(clientCommand(new(cli.Command), nil), "--"+flag) == nil
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

var portsTried atomic.Int32

// vacantAddress picks a port below those that the kernel hands out, or a listener
// on port 0 could be given it next. No other package's tests use this range.
func vacantAddress(t *testing.T) string {
	for {
		address := "127.0.0.1:" + strconv.Itoa(19000+(os.Getpid()*331+int(portsTried.Add(1)))%1000)
		if listener, err := net.Listen("tcp", address); err == nil {
			require.NoError(t, listener.Close())
			return address
		}
	}
}

func TestAnUnreachableBrokerIsNamed(t *testing.T) {
	vacant := vacantAddress(t)
	for _, line := range []string{
		"topic list", "topic create a", "cluster status", "produce a", "consume a",
		"consume a --group g", "group list", "group describe g", "group reset g --to-latest", "group delete g",
	} {
		start(t, line+" -b "+vacant).fails(t, exitFailure, vacant, "connection refused", "--bootstrap-server")
	}
	start(t, "trace --bus "+vacant).fails(t, exitFailure, vacant, "connection refused", "--bus")
	start(t, "topic list -b "+shared.BusAddr()).fails(t, exitFailure, "does not speak the Kafka protocol", "give its Kafka address")
}

func TestOneLiveBootstrapServerIsEnough(t *testing.T) {
	silent := listen(t).Addr().String()
	require.Contains(t, output(t, "cluster status -b "+silent+","+vacantAddress(t)+","+shared.Addrs()[1]), "serving")
}

func TestACoordinatorIsFoundPastDeadBootstrapServers(t *testing.T) {
	topic := newTopic(t, "")
	t.Setenv("TROUPE_BOOTSTRAP_SERVER", strings.Join([]string{vacantAddress(t), listen(t).Addr().String(), vacantAddress(t), shared.Addrs()[1]}, ","))
	for range 3 {
		feed(t, "a\n", "produce --transactional-id "+topic, topic).succeeds(t)
		output(t, "transaction describe", topic)
		output(t, "group reset --to-earliest --execute --topic "+topic, topic)
		output(t, "group describe", topic)
		member := start(t, "consume --count 1 --group "+topic, topic)
		require.Equal(t, "a\n", member.succeeds(t))
		require.Empty(t, member.stderr.String())
		output(t, "group delete", topic)
	}
}
