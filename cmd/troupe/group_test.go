package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func newGroup() string { return fmt.Sprintf("group-%d", topicCount.Add(1)) }

// numbers is the lines from first up to, and not including, end.
func numbers(first, end int) string {
	var lines strings.Builder
	for n := first; n < end; n++ {
		fmt.Fprintln(&lines, n)
	}
	return lines.String()
}

// filledTopic has a partition for each count. A record's value is its offset.
func filledTopic(t *testing.T, counts ...int) string {
	topic := newTopic(t, fmt.Sprint("--partitions ", len(counts)))
	for partition, count := range counts {
		feed(t, numbers(0, count), fmt.Sprint("produce --partition ", partition), topic).succeeds(t)
	}
	return topic
}

// otherClient is somebody else's client of the shared cluster.
func otherClient(t *testing.T, options ...kgo.Opt) *kgo.Client {
	other, err := kgo.NewClient(append(options, kgo.SeedBrokers(shared.Addrs()...), kgo.ClientID("other"), kgo.MetadataMinAge(retryPause))...)
	require.NoError(t, err)
	t.Cleanup(other.Close)
	return other
}

func described(t *testing.T, group string) groupDescription {
	t.Helper()
	return decode[groupDescription](t, output(t, "group describe --json --", group))
}

// committed returns a group's offsets, in the order of their partitions.
func committed(t *testing.T, group string) (offsets []int64) {
	t.Helper()
	for _, partition := range described(t, group).Partitions {
		if partition.CommittedOffset != nil {
			offsets = append(offsets, *partition.CommittedOffset)
		}
	}
	return offsets
}

// awaitGroup waits until a group's JSON matches pattern. It runs no command
// line, since urfave/cli must not read two at once.
func awaitGroup(t *testing.T, group, pattern string) {
	t.Helper()
	var text strings.Builder
	cl := &client{seeds: shared.Addrs()}
	defer cl.close()
	for deadline := time.Now().Add(patience); !regexp.MustCompile(pattern).MatchString(text.String()); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "no %s in %s", pattern, &text)
		state, err := cl.group(t.Context(), group)
		require.NoError(t, err)
		text.Reset()
		require.NoError(t, writeJSON(&text, state))
	}
}

// awaitOwners waits until a group is stable with so many members, which all have a partition.
func awaitOwners(t *testing.T, group string, count int) {
	t.Helper()
	awaitGroup(t, group, fmt.Sprintf(`"Stable",[^\[]*\[(\{[^\[]*\[[^\]]+\]\},?){%d}\]`, count))
}

func deleteRecords(t *testing.T, topic string, partition int32, before int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, before, -1)
	deleted, err := kadm.NewClient(otherClient(t)).DeleteRecords(t.Context(), offsets)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
}

func TestAGroupOfEitherTypeIsListedDescribedAndDeleted(t *testing.T) {
	for groupType, want := range map[string]struct {
		assignor string
		options  []kgo.Opt
	}{
		"classic":  {"cooperative-sticky", nil},
		"consumer": {"uniform", []kgo.Opt{kgo.ServerSideBalancer()}},
	} {
		topic, group := filledTopic(t, 5, 2), newGroup()
		output(t, "group reset --to-offset 3 --execute --topic "+topic+":0", group)
		member := otherClient(t, append(want.options, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())...)
		awaitOwners(t, group, 1)
		id := described(t, group).Members[0].ID
		expand := strings.NewReplacer("$G", group, "$T", topic, "$M", id, "$K", groupType, "$A", want.assignor).Replace

		summary := expand(`"id":"$G","type":"$K","protocol_type":"consumer","state":"Stable"`)
		require.Contains(t, output(t, "group list --json"), "{"+summary+"}")
		require.Regexp(t, expand(`(?m)^$G +$K +consumer +Stable$`), output(t, "group list"))
		require.JSONEq(t, expand(`{`+summary+`,"assignor":"$A",
			"members":[{"id":"$M","instance_id":null,"client_id":"other","host":"/127.0.0.1",
				"assignment":[{"topic":"$T","partition":0},{"topic":"$T","partition":1}]}],
			"partitions":[{"topic":"$T","partition":0,"committed_offset":3,"end_offset":5,"lag":2,"owner":"$M"},
				{"topic":"$T","partition":1,"committed_offset":null,"end_offset":2,"lag":null,"owner":"$M"}]}`),
			output(t, "group describe --json", group))
		require.Equal(t, expand(`Group $G
Type $K
Protocol type consumer
State Stable
Assignor $A
Members 1

MEMBER INSTANCE CLIENT HOST PARTITIONS
$M - other /127.0.0.1 2

TOPIC PARTITION COMMITTED END LAG OWNER
$T 0 3 5 2 $M
$T 1 - 2 - $M
`), regexp.MustCompile(` +`).ReplaceAllString(output(t, "group describe", group), " "))

		for _, line := range []string{"group delete", "group reset --to-earliest --execute"} {
			start(t, line, group).fails(t, exitFailure, "has 1 member", id, `client "other" at /127.0.0.1`)
		}
		require.Equal(t, []int64{3}, committed(t, group))
		member.Close()
		output(t, "group reset --to-earliest --execute", group)
		require.Equal(t, []int64{0}, committed(t, group))
		require.JSONEq(t, expand(`{"id":"$G"}`), output(t, "group delete --json", group))
		require.NotContains(t, output(t, "group list --json"), `"`+group+`"`)
		for _, line := range []string{"group describe", "group delete", "group reset --to-latest"} {
			start(t, line, group).fails(t, exitFailure, "there is no group", "troupe group list")
		}
	}
}

func TestAGroupMayHoldOnlyOffsets(t *testing.T) {
	topic, group := filledTopic(t, 4), newGroup()
	reset := start(t, "group reset --to-offset 1 --execute --topic "+topic, group)
	reset.succeeds(t)
	require.Contains(t, reset.stderr.String(), "warning: there is no group")
	require.JSONEq(t, `{"id":"`+group+`","type":"classic","protocol_type":"","state":"Empty","assignor":"","members":[],
		"partitions":[{"topic":"`+topic+`","partition":0,"committed_offset":1,"end_offset":4,"lag":3,"owner":null}]}`,
		output(t, "group describe --json", group))
	require.Regexp(t, `(?m)^`+group+` +classic +- +Empty$`, output(t, "group list"))
}

func TestAnOpaqueAssignmentIsNotTakenForAConsumers(t *testing.T) {
	topic, group, worker := filledTopic(t, 1), newGroup(), otherClient(t)
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.InstanceID, join.ProtocolType = group, new("worker-1"), "connect"
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = 60_000, 60_000
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "sessioned", Metadata: []byte("?")}}
	joined, err := join.RequestWith(t.Context(), worker)
	require.NoError(t, err)
	require.NoError(t, kerr.ErrorForCode(joined.ErrorCode))
	lookalike := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: []int32{0}}}}
	sync := kmsg.NewPtrSyncGroupRequest()
	sync.Group, sync.MemberID, sync.InstanceID, sync.Generation = group, joined.MemberID, join.InstanceID, joined.Generation
	sync.ProtocolType, sync.Protocol = joined.ProtocolType, joined.Protocol
	sync.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: lookalike.AppendTo(nil)}}
	_, err = sync.RequestWith(t.Context(), worker)
	require.NoError(t, err)

	require.JSONEq(t, `{"id":"`+group+`","type":"classic","protocol_type":"connect","state":"Stable","assignor":"sessioned","partitions":[],
		"members":[{"id":"`+joined.MemberID+`","instance_id":"worker-1","client_id":"other","host":"/127.0.0.1","assignment":null}]}`,
		output(t, "group describe --json", group))
	require.Regexp(t, `worker-1 +other +/127.0.0.1 +-\n$`, output(t, "group describe", group))
	start(t, "consume --group "+group, topic).fails(t, exitFailure, `of type "connect"`)
}

func TestAnyGroupIDWorksAndIsShownInertly(t *testing.T) {
	topic := filledTopic(t, 3)
	trace := start(t, "trace --json --bus "+shared.BusAddr(), "--group", "*")
	trace.stderr.await(t, "Following 3 brokers")
	for id, shown := range map[string]string{
		"a.b": "a.b", "two words": "two words", "*": "*", ">": ">", "--json": "--json", "주문 처리": "주문 처리",
		"bell\a\n\x1b[2J\u202e": `bell\a\n\x1b[2J\u202e`,
	} {
		require.Equal(t, "0\n1\n", output(t, "consume --count 2 "+topic, "--group", id))
		require.Contains(t, output(t, "group reset --shift-by -1 --execute --", id), "of group "+shown+".\n")
		require.Equal(t, []int64{1}, committed(t, id))
		require.Contains(t, output(t, "group describe --", id), "  "+shown+"\n")
		require.Contains(t, output(t, "group list"), "\n"+shown+"  ")
		require.Equal(t, "Deleted group "+shown+".\n", output(t, "group delete --", id))
	}
	for _, kind := range []string{"join-group", "group-stable", "offset-commit-reply", "group-deleted"} {
		trace.stdout.await(t, `"kind":"`+kind+`"`)
	}
	trace.stopsCleanly(t)
	for line := range strings.Lines(trace.stdout.String()) {
		require.Contains(t, line, `"group":"*"`)
	}
}

func TestTablesLineUpByWidthOnTheScreen(t *testing.T) {
	var p page
	var out strings.Builder
	groupList{[]groupSummary{{"주문처리", "classic", "", "Empty"}, {"e\u0301\t", "consumer", "consumer", "Stable"}}}.describe(&p)
	require.NoError(t, p.writeTo(&out))
	require.Equal(t, "GROUP     TYPE      PROTOCOL TYPE  STATE\n"+
		"주문처리  classic   -              Empty\n"+
		"e\u0301\\t       consumer  consumer       Stable\n", out.String())
}

func TestTheOffsetsTopicStaysOutOfTheWay(t *testing.T) {
	output(t, "group reset --to-latest --execute --topic "+newTopic(t, ""), newGroup())
	require.NotContains(t, output(t, "topic list"), "__consumer_offsets")
	require.Regexp(t, `"name":"__consumer_offsets",[^}]*"internal":true`, output(t, "topic list --internal --json"))
	require.Regexp(t, `Topics +\d+ \([12] internal\)`, output(t, "cluster status"))
	start(t, "topic delete __consumer_offsets").fails(t, exitFailure, "troupe group delete")
	feed(t, "a\n", "produce __consumer_offsets").fails(t, exitFailure, "only the brokers write")
}

func TestGroupCommandsCopeWithAStoppedBroker(t *testing.T) {
	brokers, addresses := serveThree(t, "--set offsets.topic.num.partitions=3")
	t.Setenv("TROUPE_BOOTSTRAP_SERVER", fmt.Sprint(addresses[0]))
	statusWhen(t, `("fenced":false.*){3}`)
	output(t, "topic create alone --partitions 3 --replication-factor 1")
	// Between them, these have all three brokers as coordinator.
	groups := []string{"a", "b", "c"}
	for _, group := range groups {
		output(t, "group reset --to-latest --topic alone --execute", group)
	}
	brokers[2].stopsCleanly(t)
	statusWhen(t, `"fenced":true`)

	for _, group := range groups {
		describe := start(t, "group describe", group)
		text := describe.succeeds(t)
		require.Len(t, regexp.MustCompile(`(?m)^alone +\d +0 +0 +0 +-$`).FindAllString(text, -1), 2, text)
		require.Regexp(t, `(?m)^alone +\d +0 +- +- +-$`, text)
		require.Contains(t, describe.stderr.String(), "1 offline partition")
	}
	require.Len(t, decode[groupList](t, output(t, "group list --json")).Groups, 3)
	start(t, "group reset a --to-earliest --execute").fails(t, exitFailure, "alone/", "offline", "--topic leaves")
	require.Regexp(t, `\nalone +\d +offline .*\n\n__consumer_offsets has 3 under-replicated partitions;.*\n$`, output(t, "cluster status"))
}

func TestARefusalNamesAStaticMemberThatHasStopped(t *testing.T) {
	topic, group := filledTopic(t, 1), newGroup()
	member := otherClient(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.InstanceID("app-1"))
	require.NoError(t, member.CommitRecords(t.Context(), member.PollRecords(t.Context(), 1).Records()...))
	member.Close()
	for _, line := range []string{"group delete", "group reset --to-earliest"} {
		start(t, line, group).fails(t, exitFailure, `static instance "app-1"`, "even after a clean stop")
	}
}
