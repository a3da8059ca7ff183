package faults_test

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/internal/why"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

// question is why.Group, why.Transaction or firstPartition.
type question func(ctx context.Context, bus, name string) (why.Answer, error)

func firstPartition(ctx context.Context, bus, topic string) (why.Answer, error) {
	return why.Partition(ctx, bus, topic, 0)
}

// explained asks until the answer has these phrases, in this order. In a phrase, "…" stands
// for any text within a sentence. The answer's parts follow HISTORY, GAPS and ADVICE.
func (r *rig) explained(ask question, name string, phrases ...string) why.Answer {
	r.t.Helper()
	return explainedAt(r.t, r.options[r.ids()[0]].Bus, ask, name, phrases...)
}

func explainedAt(t *testing.T, bus string, ask question, name string, phrases ...string) why.Answer {
	t.Helper()
	var parts []string
	for _, phrase := range phrases {
		parts = append(parts, strings.ReplaceAll(regexp.QuoteMeta(phrase), "…", ".*"))
	}
	wanted := regexp.MustCompile(strings.Join(parts, `(?s:.*)`))
	for deadline := time.Now().Add(patience); ; time.Sleep(40 * time.Millisecond) {
		a, err := ask(t.Context(), bus, name)
		text := strings.Join(slices.Concat(a.Findings, []string{"HISTORY"}, a.History, []string{"GAPS"}, a.Gaps, []string{"ADVICE"}, a.Advice), "\n")
		if err == nil && wanted.MatchString(text) {
			t.Log("\n" + text)
			return a
		}
		require.False(t, time.Now().After(deadline), "no answer had %q; the last was (error: %v)\n%s", phrases, err, text)
	}
}

func TestWhyTellsWhoHoldsBackTheWatermarkAndWhyTheISRChanged(t *testing.T) {
	r := startRig(t, 3, "replica.lag.time.max.ms=3600000")
	r.create("t", all)
	r.write("t", "r0")
	require.True(t, r.explained(firstPartition, "t", "t/0 takes writes: broker 1 leads it, brokers 1, 2 and 3 are in sync, and the high watermark is 1.", "All is well.").Healthy)

	r.drop(1, "push", 3)
	_, err := r.produce(1, "t", kgo.LeaderAck(), values("r1", "r2"))
	require.NoError(t, err)
	held := r.explained(firstPartition, "t", "Broker 3 holds back the high watermark of t/0 at 1, and has been behind for … cannot yet see 2 records.",
		"Broker 3 runs, and its log is 2 records behind", "replica.lag.time.max.ms (1h)", "ADVICE", "its link from broker 1", "troupe.commit.rule=quorum")
	require.False(t, held.Healthy)
	require.NotContains(t, strings.Join(held.Findings, ""), "Broker 2")

	r.heal(1)
	r.awaitStored(3, "t", "r2")
	r.drop(2, "ack", 1)
	_, err = r.produce(1, "t", kgo.LeaderAck(), values("r3"))
	require.NoError(t, err)
	r.explained(firstPartition, "t", "Broker 2 holds back the high watermark", "Broker 2 has every record, but its acks do not reach the leader.")
	r.heal(2)

	// The controller survives, and with it the history.
	gone := others(all, r.controller())[0]
	r.create("u", append([]id{gone}, others(all, gone)...), "min.insync.replicas=3")
	r.stop(gone)
	r.explained(firstPartition, "u", "u/0 refuses writes with acks=all: only brokers … are in sync, and min.insync.replicas is 3.",
		"is out of sync: it was shut down at …, and does not answer (nothing listens", "Writes with acks=1 are stored, but the high watermark stays at 0",
		"HISTORY", "took over from "+gone.String()+" as leader, because … shutting down.",
		"GAPS", "History from "+gone.String()+" is missing", "ADVICE", "Bring "+gone.String()+" back.")
	r.start(gone)
	r.explained(firstPartition, "u", "All is well.", "HISTORY", gone.String()+" entered the ISR, because … caught up", "GAPS", "History from "+gone.String()+" goes back only to")

	r.crash(gone, "replica u/0")
	r.explained(firstPartition, "u", "HISTORY", "on "+gone.String()+", replica u/0 restarts … (panic: crash requested).")

	_, err = kadm.NewClient(r.client()).DeleteTopic(r.ctx, "u")
	require.NoError(t, err)
	r.create("u", all)
	r.explained(firstPartition, "u", "All is well.\nHISTORY\nGAPS\nADVICE")
}

func TestWhyTellsWhomAnOfflinePartitionAwaitsAndOfAnUncleanElection(t *testing.T) {
	r := startRig(t, 3, "replica.lag.time.max.ms=300", "broker.session.timeout.ms=120000")
	pair := others(all, r.controller())
	leader, follower := pair[0].String(), pair[1].String()
	r.create("t", pair, "min.insync.replicas=1")
	r.create("q", pair, "min.insync.replicas=1", "troupe.commit.rule=quorum")
	r.write("t", "r0")
	r.awaitStored(pair[1], "t", "r0")
	r.drop(pair[0], "push", pair[1])
	r.write("t", "r1")
	r.explained(firstPartition, "t", "t/0 takes writes", "is out of sync: it runs, and its log is 1 record behind",
		"HISTORY", follower+" left the ISR, because … replica.lag.time.max.ms (300ms).")

	r.running[pair[0]].Node().Gate().Shut()
	r.explained(firstPartition, "t", "t/0 serves nobody: its leader, "+leader+", does not answer … so none can take over.")

	r.kill(pair[0])
	r.explained(firstPartition, "t", "t/0 has been offline since", "It waits for "+leader+", which alone is known to have every committed record.",
		"HISTORY", "it lost its leader, "+leader+", and went offline, because "+leader+" was fenced",
		"ADVICE", "Bring "+leader+" back.", "unclean.leader.election.enable=true` … from offset 1 on would be lost.")
	r.explained(firstPartition, "q", "q/0 has been offline", "an election needs 2 of its 2 replicas to run and to be trusted, and it has 1. It waits for "+leader)

	r.alter("t", "unclean.leader.election.enable", "true")
	r.awaitLeader("t", pair[1])
	r.start(pair[0])
	r.explained(firstPartition, "t", "Acknowledged records may have been lost in the election at", "HISTORY", follower+" won an unclean election, because … from offset 1 on", leader+" dropped offsets [1,2), because")
}

// startWithLongSessions leaves whatever waits for a fencing, or for a change of the ISR, as it is.
func startWithLongSessions(t *testing.T) (r *rig, controller, other id) {
	r = startRig(t, 3, "broker.session.timeout.ms=120000", "replica.lag.time.max.ms=3600000")
	controller = r.controller()
	return r, controller, others(all, controller)[0]
}

func TestWhyTellsOfAPausedBrokerBeforeItIsFenced(t *testing.T) {
	r, controller, paused := startWithLongSessions(t)
	r.create("t", []id{paused, controller})
	r.create("followed", []id{controller, paused})
	require.NoError(t, r.coordinateOn(controller).commit("g", 0))
	r.running[paused].Node().Gate().Shut()

	require.False(t, r.explained(firstPartition, "followed", "still counts as in sync, but it does not answer (it is paused).", "ADVICE", "Bring "+paused.String()+" back.").Healthy)
	r.explained(firstPartition, "t", "t/0 serves nobody: its leader, "+paused.String()+", does not answer … Another is elected once")
	r.explained(why.Group, "g", "It cannot read t/0, which has no leader that answers.", "ADVICE", "`troupe why partition t/0`")
}

func TestWhyTellsOfALeaderThatHasYetToHearOfItsElection(t *testing.T) {
	r, _, unaware := startWithLongSessions(t)
	aware := *r
	aware.running = maps.Clone(r.running)
	delete(aware.running, unaware)
	for _, n := range aware.ids() {
		r.drop(n, "raft", unaware)
	}
	aware.create("t", []id{unaware})
	aware.create(group.Topic, []id{unaware}, "cleanup.policy=compact")

	elected := unaware.String() + " has been elected, and has yet to hear of it."
	require.False(t, r.explained(firstPartition, "t", "t/0 serves nobody: "+elected).Healthy)
	// Whether there is such a group is more than its coordinator knows.
	r.explained(why.Group, "g", `The coordinator of group "g", `+unaware.String()+", can store nothing", elected)
}

func TestWhyTellsOfALeaderThatWaitsForTheController(t *testing.T) {
	r, controller, leader := startWithLongSessions(t)
	follower := others(all, controller, leader)[0]
	r.create("t", []id{leader, controller, follower})
	r.create("u", []id{leader, controller, follower})
	r.write("t", "r0")
	r.drop(leader, "command", all...)

	change := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"}
	change.Configs = []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "troupe.commit.rule", Value: new("quorum")}}
	r.ask(controller, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{change}})
	r.explained(firstPartition, "t", "t/0 commits nothing until the controller has confirmed its change of troupe.commit.rule")

	_, err := r.produce(leader, "t", kgo.LeaderAck(), values("r1"))
	require.NoError(t, err)
	r.crash(leader, "replica t/0")
	r.explained(firstPartition, "t", "t/0 serves nobody: "+leader.String()+" waits for the controller to give it a new leader epoch, because its leader restarted.")

	r.explained(after(func() {
		r.stop(follower)
		r.start(follower)
	}, firstPartition), "u", "is out of sync: it has only just started.")
	r.explained(firstPartition, "u", "is out of sync: it has every record, and waits for the controller to let it into the ISR.")
	r.heal(leader)
	r.explained(firstPartition, "t", "All is well.", "HISTORY", leader.String()+" began a new leader epoch, because its leader restarted.")
}

func TestWhyTellsOfAnElectionThatWaitsForAReplicaAndThenForTheQuorum(t *testing.T) {
	r, controller, leader := startWithLongSessions(t)
	mute := others(all, controller, leader)[0]
	r.create("t", []id{leader, mute}, "min.insync.replicas=1", "troupe.commit.rule=quorum")
	r.drop(mute, "command", all...)
	r.stop(leader)
	r.start(leader)
	r.explained(firstPartition, "t", "t/0 has been offline since", "Its replicas all run, and are telling the controller how complete their logs are.")

	r.cut(controller, leader, mute)
	r.cut(leader, mute)
	r.explained(firstPartition, "t", "The metadata quorum is lost", "Its replicas all run, but an election needs a controller.")
	for _, n := range all {
		r.heal(n)
	}
	r.explained(firstPartition, "t", "t/0 takes writes", "HISTORY", "was elected leader, because")
}

func TestWhyTellsOfAFollowerThatHasConfirmedNothingAndCannotBeTakenOut(t *testing.T) {
	r := startRig(t, 2, "broker.session.timeout.ms=120000", "replica.lag.time.max.ms=3600000")
	r.drop(2, "greeting", 1)
	r.create("t", []id{1, 2})
	_, err := r.produce(1, "t", kgo.LeaderAck(), values("r0"))
	require.NoError(t, err)
	r.explained(firstPartition, "t", "Broker 2 holds back the high watermark … it has confirmed nothing to this leader, and the leader's ends at 1.")

	r.running[2].Node().Gate().Shut()
	r.explained(firstPartition, "t", "it needs 2 of its 2 voters, and broker 2 does not answer.", "It cannot be taken out of the ISR without the quorum.",
		"ADVICE", "First bring back broker 2, to restore the quorum.")
}

func TestWhyTellsOfADamagedReplicaThatTheControllerHasYetToHearOf(t *testing.T) {
	r, controller, damaged := startWithLongSessions(t)
	r.create("t", []id{damaged, controller})
	r.write("t", "r0", "r1")
	r.drop(damaged, "command", all...)
	segment := r.segment(damaged, "t")
	segment[len(segment)/2-2] ^= 1
	require.NoError(t, os.WriteFile(filepath.Join(r.folder(damaged, "t"), firstSegment), segment, 0o600))
	r.crash(damaged, "replica t/0")
	r.explained(firstPartition, "t", "its leader, "+damaged.String()+", may have lost records, and waits for the controller to note that.")
}

func TestWhyTellsOfAReplicaThatStopsBeingEligible(t *testing.T) {
	r, controller, gone := startWithLongSessions(t)
	r.create("t", []id{controller, gone})
	r.stop(gone)
	r.awaitISR("t", controller)
	r.alter("t", "min.insync.replicas", "1")
	r.explained(firstPartition, "t", "t/0 takes writes", "HISTORY", gone.String()+" stopped being eligible to lead, because")
}

func TestWhyTellsOfAFencingThatNoBrokerRemembers(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.kill(3)
	r.awaitISR("t", 1, 2)
	r.kill(1, 2)
	r.start(1, 2)
	r.explained(firstPartition, "t", "Broker 3 is out of sync: it is fenced, and does not answer", "GAPS", "History from broker 1 goes back only to")
}

func TestWhyTellsOfABrokerThatIsFencedThoughItsLinksWork(t *testing.T) {
	r := startRig(t, 3, "broker.session.timeout.ms=1000")
	r.create("t", all)
	mute := others(all, 1, r.controller())[0]
	r.drop(mute, "heartbeat", all...)
	r.explained(firstPartition, "t", "is out of sync: it was fenced at …, because it sent no heartbeat for broker.session.timeout.ms (1s).\n")
}

func TestWhyTellsOfAFencedBrokerThatRuns(t *testing.T) {
	r := startRig(t, 3, "broker.session.timeout.ms=1000")
	r.create("t", all)
	r.cut(3, 1, 2)
	r.explained(firstPartition, "t", "Broker 3 is out of sync: it was fenced at …; it runs, but is out of contact with brokers 1 and 2.", "ADVICE", "Check the links")
}

func TestWhyTellsOfStoppedReplicasAndALossOfPower(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cluster, err := troupe.Start(ctx, troupe.Config{Settings: pairs([]string{"min.insync.replicas=1", "broker.session.timeout.ms=120000"})})
	require.NoError(t, err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
	require.NoError(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, 1, 3, nil, "t")
	require.NoError(t, err)

	require.NoError(t, cmp.Or(cluster.StopReplicas(ctx, 2), cluster.StopReplicas(ctx, 3), cluster.LosePower(ctx, 1), cluster.Restart(ctx, 1)))
	explainedAt(t, cluster.BusAddr(), firstPartition, "t", "No replica is known to have every committed record, so it waits for brokers 2 and 3",
		"has had its replicas stopped by a fault", "Broker 1 may have lost records", "ADVICE", "Restart broker")
}

func TestWhyTellsOfFailedAndFullDisks(t *testing.T) {
	r, disks := startOnVolumes(t, 1)
	r.create("t", []id{1})
	r.create("u", []id{1})
	disks.fail(1, disktest.Write, "t-0.", syscall.EIO)
	_, err := r.produce(1, "t", kgo.AllISRAcks(), values("r0"))
	require.Error(t, err)
	r.explained(firstPartition, "t", "t/0 serves nobody: its leader, broker 1, has stopped its replica, because its disk failed (…input/output error",
		"HISTORY", "the replica on broker 1 has stopped", "ADVICE", "Repair or replace the disk of broker 1.")

	disks.leave(0, 1)
	r.explained(firstPartition, "u", "u/0 refuses producers: broker 1 has less free disk space than troupe.disk.reserve.bytes (262144)", "ADVICE", "Free some space")
}

func TestWhyDoesNotHangOnAStuckReplica(t *testing.T) {
	r, d := startOnHungDisk(t, "t", ".log")
	r.create("t", []id{1})
	r.send(r.client(), "t", "r0")
	<-d.hung
	r.explained(firstPartition, "t", "t/0 serves nobody: its leader, broker 1, runs, but its replica is too busy to answer, or is stuck")
	d.mend()
}

func TestWhyNamesALostQuorumFirst(t *testing.T) {
	r := startRig(t, 3, "broker.session.timeout.ms=1000")
	r.create("t", all)
	r.create("u", all) // A broker stores that one change is committed only with the next.
	r.cut(1, 2, 3)
	r.cut(2, 3)
	r.explained(firstPartition, "t", "The metadata quorum is lost: enough voters run, but none has heard a controller for … Broker 1 is out of contact with brokers 2 and 3.",
		"ADVICE", "check the links")

	r.kill(2, 3)
	const lost = "The metadata quorum is lost: it needs 2 of its 3 voters, and brokers 2 and 3 do not answer."
	answer := r.explained(firstPartition, "t", lost, "t/0 refuses reads and writes: its leader, broker 1, hears neither a controller nor",
		"Broker 2 does not answer (nothing listens at", "ADVICE", "First bring back at least 1 of brokers 2 and 3")
	require.Contains(t, answer.Findings[0], lost)

	r.kill(1)
	r.launch(1)
	r.explained(firstPartition, "t", lost, "its leader, broker 1, started at …, and has yet to be let in by a controller. No other can be elected without the quorum.")
}
