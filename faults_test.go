package troupe_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/why"
)

// stage is a cluster with the topic t, of one partition.
type stage struct {
	*troupe.Cluster
	t   *testing.T
	ctx context.Context
}

func newStage(t *testing.T, config troupe.Config, topicSettings ...string) stage {
	t.Parallel()
	topic := troupe.Topic{Name: "t", Settings: map[string]string{}}
	for _, setting := range topicSettings {
		name, value, _ := strings.Cut(setting, "=")
		topic.Settings[name] = value
	}
	config.Topics = []troupe.Topic{topic}
	return stage{start(t, config), t, patient(t)}
}

var shortSession = troupe.Config{Settings: map[string]string{"broker.session.timeout.ms": "600"}}

func (s stage) must(err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

// roles returns the leader, and then the others.
func (s stage) roles() (leader, second, third int) {
	leader, err := s.Leader(s.ctx, "t", 0)
	s.must(err)
	return leader, leader%3 + 1, (leader+1)%3 + 1
}

func (s stage) client(options ...kgo.Opt) *kgo.Client {
	quickly := kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond })
	return connect(s.t, s.Addrs(), append(options, kgo.DefaultProduceTopic("t"), quickly)...)
}

func (s stage) write(value string, options ...kgo.Opt) error {
	return s.client(options...).ProduceSync(s.ctx, kgo.StringRecord(value)).FirstErr()
}

// expect holds the log to these values and no more, by writing one after them.
func (s stage) expect(values ...string) {
	s.t.Helper()
	s.must(s.write("end"))
	var read []string
	for client := s.client(kgo.ConsumeTopics("t")); !slices.Contains(read, "end") && s.ctx.Err() == nil; {
		client.PollFetches(s.ctx).EachRecord(func(record *kgo.Record) { read = append(read, string(record.Value)) })
	}
	require.Equal(s.t, append(values, "end"), read)
}

// isr is as one broker knows it.
func (s stage) isr(broker int) (isr []int) {
	topics, err := kadm.NewClient(connect(s.t, s.Addrs()[broker-1:broker])).ListTopics(s.ctx, "t")
	s.must(err)
	for _, id := range topics["t"].Partitions[0].ISR {
		isr = append(isr, int(id))
	}
	return isr
}

func (s stage) stores(broker int, value string) bool {
	logs, _ := filepath.Glob(filepath.Join(s.DataDir(), "broker-"+string(rune('0'+broker)), "partitions", "t-0.*", "*.log"))
	data, _ := os.ReadFile(strings.Join(logs, "")) // An empty log has no file.
	return strings.Contains(string(data), value)
}

func (s stage) eventually(condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, time.Minute, 2*time.Millisecond)
}

// awaitEvent follows the trace, from the decisions that the brokers still hold.
func (s stage) awaitEvent(kind, words string) {
	s.t.Helper()
	observer, err := bus.Observe(s.ctx, s.BusAddr(), true)
	s.must(err)
	defer observer.Close()
	for {
		events, err := observer.Next()
		require.NoError(s.t, err, "awaiting %s: %s", kind, words)
		if slices.ContainsFunc(events, func(e bus.Event) bool { return e.Kind == kind && strings.Contains(e.Detail+"; "+e.Cause, words) }) {
			return
		}
	}
}

func (s stage) refuses(broker int) bool {
	conn, err := net.Dial("tcp", s.Addrs()[broker-1])
	if err == nil {
		s.must(conn.Close())
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// pending is a write that has been sent.
func (s stage) pending(value string, options ...kgo.Opt) <-chan error {
	outcome := make(chan error, 1)
	s.client(options...).Produce(s.ctx, kgo.StringRecord(value), func(_ *kgo.Record, err error) { outcome <- err })
	return outcome
}

var unsafely = []kgo.Opt{kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck())}

func TestKilledBrokerIsGoneWhenKillReturnsAndInSyncWhenRestartDoes(t *testing.T) {
	s := newStage(t, troupe.Config{Settings: map[string]string{"broker.session.timeout.ms": "600000"}})
	leader, second, third := s.roles()
	s.must(s.write("before"))
	s.must(s.Kill(s.ctx, leader))
	require.True(t, s.refuses(leader))
	require.ElementsMatch(t, []int{second, third}, s.isr(second))
	s.awaitEvent("fault", "is killed")
	s.must(s.write("meanwhile"))
	require.True(t, s.stores(leader, "before"))
	require.False(t, s.stores(leader, "meanwhile"))

	s.must(s.Restart(s.ctx, leader))
	require.Len(t, s.isr(leader), 3)
	require.True(t, s.stores(leader, "meanwhile"))
	s.awaitEvent("heal", "is restarted")

	s.must(s.Restart(s.ctx, second))
	require.Len(t, s.isr(second), 3)
	s.awaitEvent("heal", "it was running")
	s.expect("before", "meanwhile")
}

func TestCallsReturnWithoutAQuorumAndHealBringsAllBack(t *testing.T) {
	s := newStage(t, troupe.Config{})
	s.must(s.write("before"))
	for broker := 1; broker <= 3; broker++ {
		s.must(s.Kill(s.ctx, broker))
	}
	s.must(s.Restart(s.ctx, 2))
	faults, err := s.Faults(s.ctx)
	s.must(err)
	require.Equal(t, []string{"broker 1 is killed", "broker 3 is killed"}, faults)
	s.must(s.Heal(s.ctx))
	require.Len(t, s.isr(1), 3)
	s.expect("before")
}

func TestPausedLeaderIsReplacedAndThenResumes(t *testing.T) {
	s := newStage(t, shortSession)
	leader, _, _ := s.roles()
	s.must(s.Pause(s.ctx, leader))
	require.False(t, s.refuses(leader))
	asked, cancel := context.WithCancel(s.ctx)
	defer cancel()
	answered := make(chan error, 1)
	go func() { answered <- connect(t, s.Addrs()[leader-1:leader]).Ping(asked) }()

	successor, _, _ := s.roles()
	require.NotEqual(t, leader, successor)
	s.awaitEvent("fence", "no heartbeat")
	require.Empty(t, answered)
	s.must(s.Resume(s.ctx, leader))
	s.must(<-answered)
	require.Len(t, s.isr(leader), 3)
}

// sent tells when a client has written a request to a broker.
type sent chan struct{}

func (c sent) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == 0 {
		c <- struct{}{}
	}
}

func TestBrokerKilledWhilePausedNeverActsOnWhatWaited(t *testing.T) {
	s := newStage(t, troupe.Config{Brokers: 1})
	requests := make(sent, 2)
	client := s.client(append(unsafely, kgo.WithHooks(requests))...)
	s.must(client.ProduceSync(s.ctx, kgo.StringRecord("before")).FirstErr())
	s.must(s.Pause(s.ctx, 1))
	client.Produce(s.ctx, kgo.StringRecord("waited"), nil)
	<-requests
	<-requests
	s.must(s.Kill(s.ctx, 1))
	require.True(t, s.stores(1, "before"))
	require.False(t, s.stores(1, "waited"))
}

func TestLossOfPowerTakesWhatWasNotSynced(t *testing.T) {
	for setting, survivors := range map[string][]string{"flush.messages=1": {"written"}, "flush.messages=1000": nil} {
		t.Run(setting, func(t *testing.T) {
			s := newStage(t, troupe.Config{Brokers: 1}, setting)
			s.must(s.write("written"))
			s.must(s.Kill(s.ctx, 1)) // The page cache outlives a process.
			require.True(t, s.stores(1, "written"))
			s.must(s.LosePower(s.ctx, 1))
			s.must(s.Restart(s.ctx, 1))
			s.awaitEvent("registration", "may have lost unsynced data")
			s.expect(survivors...)
			require.Contains(t, s.explanation(), "Acknowledged records may have been lost in the election at")
		})
	}
}

func TestLossOfPowerIsKnownToTheNextProcess(t *testing.T) {
	config := troupe.Config{DataDir: t.TempDir()}
	s := newStage(t, config)
	s.must(s.write("acknowledged"))
	leader, _, _ := s.roles()
	s.must(s.LosePower(s.ctx, leader))
	require.False(t, s.stores(leader, "acknowledged"))
	s.must(s.Close())

	s.Cluster = start(t, config)
	s.awaitEvent("registration", "may have lost unsynced data")
	s.expect("acknowledged")
}

func TestStoppedReplicasShrinkTheISRToOne(t *testing.T) {
	s := newStage(t, troupe.Config{})
	leader, second, third := s.roles()
	s.must(s.StopReplicas(s.ctx, second))
	s.must(s.StopReplicas(s.ctx, third))
	require.True(t, s.refuses(second))
	require.Equal(t, []int{leader}, s.isr(leader))
	require.ErrorIs(t, s.write("refused", kgo.RecordRetries(1)), kerr.NotEnoughReplicas)
	s.must(s.Heal(s.ctx))
	require.Len(t, s.isr(leader), 3)
	s.expect()
}

func TestLosingTheOnlyInSyncReplicaLeadsToAnUncleanElection(t *testing.T) {
	s := newStage(t, troupe.Config{}, "min.insync.replicas=1", "unclean.leader.election.enable=true")
	leader, second, third := s.roles()
	s.must(s.write("everywhere"))
	s.must(s.StopReplicas(s.ctx, second))
	s.must(s.StopReplicas(s.ctx, third))
	s.must(s.write("on one only"))
	s.must(s.StopReplicas(s.ctx, leader))
	s.must(s.Restart(s.ctx, second))
	successor, _, _ := s.roles()
	require.Equal(t, second, successor)
	s.must(s.Heal(s.ctx))
	s.expect("everywhere")
}

func TestCutOutlastsARestartUntilItIsHealed(t *testing.T) {
	s := newStage(t, shortSession)
	leader, second, _ := s.roles()
	s.must(s.CutOneWay(s.ctx, second, troupe.Every))
	s.eventually(func() bool { return !slices.Contains(s.isr(leader), second) })
	s.must(s.Kill(s.ctx, second))
	s.must(s.Restart(s.ctx, second))
	s.must(s.write("meanwhile"))
	require.False(t, s.stores(second, "meanwhile"))
	s.must(s.Heal(s.ctx))
	require.True(t, s.stores(second, "meanwhile"))
	s.awaitEvent("heal", "is cut")
}

func TestDroppedOrDelayedMessagesHoldBackAnAckUntilHealed(t *testing.T) {
	s := newStage(t, troupe.Config{})
	leader, second, third := s.roles()
	s.must(s.write("first"))
	for value, cause := range map[string]func() error{
		"dropped": func() error { return s.Drop(s.ctx, leader, third, "push") },
		"delayed": func() error { return s.Delay(s.ctx, troupe.Every, third, 10*time.Minute, "push") },
	} {
		s.must(cause())
		outcome := s.pending(value)
		s.eventually(func() bool { return s.stores(second, value) })
		require.False(t, s.stores(third, value))
		require.Empty(t, outcome)
		s.must(s.Heal(s.ctx))
		s.must(<-outcome)
	}
}

func TestOneLostReplyMakesADuplicateOnlyWithoutIdempotence(t *testing.T) {
	s := newStage(t, troupe.Config{})
	s.must(s.LoseProduceReply(s.ctx, troupe.Every))
	s.must(s.write("twice", kgo.DisableIdempotentWrite()))
	leader, _, _ := s.roles()
	s.must(s.LoseProduceReply(s.ctx, leader))
	s.must(s.write("once"))
	s.awaitEvent("duplicate", "")
	s.expect("twice", "twice", "once")
}

func TestCrashedActorRestarts(t *testing.T) {
	s := newStage(t, troupe.Config{Brokers: 1})
	s.must(s.write("before"))
	s.must(s.Crash(s.ctx, 1, "replica t/0"))
	s.awaitEvent("restart", "replica t/0 restarts")
	s.expect("before")
}

func TestBadFaultsAreRefusedAndChangeNothing(t *testing.T) {
	s := newStage(t, troupe.Config{})
	_, noTopic := s.Leader(s.ctx, "tt", 0)
	_, noPartition := s.Leader(s.ctx, "t", 1)
	for words, err := range map[string]error{
		`no broker "4"; the nearest are "1", "2", "3"`: s.Kill(s.ctx, 4),
		`no broker "-1"`:                                      s.Cut(s.ctx, 1, -1),
		`kill needs "broker"`:                                 s.Kill(s.ctx, troupe.Every),
		`bus message "psh"; the nearest are "push"`:           s.Drop(s.ctx, 1, 2, "ack", "psh"),
		`no actor "replica t/1"; the nearest are "replica t/`: s.Crash(s.ctx, 1, "replica t/1"),
		"cut off from itself":                                 s.Cut(s.ctx, 2, 2),
		"to 10 minutes":                                       s.Delay(s.ctx, 1, 2, time.Hour),
		"1ms or more":                                         s.Delay(s.ctx, 1, 2, 0),
		`the only one is "t"`:                                 noTopic,
		"choose from 0 to 0":                                  noPartition,
	} {
		require.ErrorContains(t, err, words)
	}
	faults, err := s.Faults(s.ctx)
	s.must(err)
	require.Empty(t, faults)

	s.must(s.Kill(s.ctx, 1))
	s.must(s.Kill(s.ctx, 1))
	require.EqualError(t, s.Pause(s.ctx, 1), "broker 1 is killed; restart it first")
	s.must(s.Close())
	require.EqualError(t, s.Heal(s.ctx), "the cluster is closed")
}

// TestMain finds any goroutine that is left.
func TestCloseLeavesNothingBehindWhateverIsInForce(t *testing.T) {
	s := newStage(t, troupe.Config{Brokers: 5})
	s.must(s.write("something to lose"))
	var causing sync.WaitGroup
	for broker, cause := range []func(context.Context, int) error{s.Kill, s.LosePower, s.StopReplicas, s.Pause, s.LoseProduceReply} {
		causing.Go(func() { s.must(cause(s.ctx, broker+1)) })
	}
	causing.Wait()
	s.must(s.Delay(s.ctx, troupe.Every, troupe.Every, 10*time.Minute))
	s.must(s.Drop(s.ctx, 5, 4))
	s.must(s.Cut(s.ctx, 5, 3))
	s.must(s.Crash(s.ctx, 5, "controller"))
	s.must(s.Close())
	require.NoDirExists(t, s.DataDir())
	for broker := 1; broker <= 5; broker++ {
		require.True(t, s.refuses(broker))
	}
}

func (s stage) explanation() string {
	answer, err := why.Partition(s.ctx, s.BusAddr(), "t", 0)
	s.must(err)
	return strings.Join(slices.Concat(answer.Findings, answer.Advice), " ")
}

func TestWhyNamesTheFaultsInForceEvenWhenNoBrokerAnswers(t *testing.T) {
	s := newStage(t, troupe.Config{Brokers: 1})
	require.NotContains(t, s.explanation(), "fault")
	s.must(s.Kill(s.ctx, 1))
	require.Equal(t, "There is no metadata quorum, since no broker answers. A fault is in force, on purpose: broker 1 is killed. "+
		"`troupe fault heal` ends every fault. Bring the brokers back, with their data directories.", s.explanation())
}

func TestWhyTellsOfAGroupThatCannotBeStarted(t *testing.T) {
	s := newStage(t, troupe.Config{Settings: map[string]string{"offsets.topic.num.partitions": "1"}})
	s.eventually(func() bool { return kadm.NewClient(s.client()).FindGroupCoordinators(s.ctx, "g").Ok() })
	s.must(s.StopReplicas(s.ctx, 2))
	s.must(s.StopReplicas(s.ctx, 3))
	s.eventually(func() bool {
		answer, _ := why.Group(s.ctx, s.BusAddr(), "g")
		text := strings.Join(answer.Findings, " ")
		return strings.Contains(text, "can store nothing for it") && strings.Contains(text, `There is no group "g" yet`)
	})
}
