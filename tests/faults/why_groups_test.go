package faults_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/internal/why"
)

// situation is one of several that share a cluster and run side by side. Its name is its group's.
type situation struct {
	*rig
	group string
}

func (r *rig) situations(t *testing.T, all map[string]func(situation)) {
	done := make(chan struct{})
	for name, cause := range all {
		go func() {
			defer func() { done <- struct{}{} }()
			t.Run(name, func(t *testing.T) {
				own := *r
				own.t = t
				cause(situation{&own, name})
			})
		}()
	}
	for range all {
		<-done
	}
}

func (s situation) expect(phrases ...string) why.Answer {
	s.t.Helper()
	return s.explained(why.Group, s.group, phrases...)
}

func (s situation) consumer(clientID string, options ...kgo.Opt) *kgo.Client {
	return s.client(append([]kgo.Opt{
		kgo.ClientID(clientID), kgo.ConsumerGroup(s.group), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(50 * time.Millisecond), kgo.Balancers(kgo.RangeBalancer()),
	}, options...)...)
}

// as returns a line to the coordinator for a client whose every request is the test's.
func (s situation) as(clientID string) *line {
	l := s.line(1)
	l.client = s.client(kgo.SeedBrokers(s.options[1].Listen), kgo.ClientID(clientID))
	return l
}

func (s situation) leave(l *line, m *member, reason *string) {
	request := &kmsg.LeaveGroupRequest{Group: s.group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, Reason: reason}}}
	_, err := call(l, request, func(r *kmsg.LeaveGroupResponse) int16 { return cmp.Or(r.ErrorCode, r.Members[0].ErrorCode) })
	require.NoError(s.t, err)
}

// joinWith makes a stable classic group of one member, with that max.poll.interval.ms.
func (s situation) joinWith(l *line, maxPoll time.Duration) *member {
	m := &member{group: s.group, session: 2 * patience, maxPoll: maxPoll}
	require.NoError(s.t, cmp.Or(l.join(m), l.sync(m)))
	return m
}

func (s situation) beat(l *line, request kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	if request.Group = s.group; request.MemberEpoch == 0 {
		request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	request.RebalanceTimeoutMillis = cmp.Or(request.RebalanceTimeoutMillis, -1)
	response, err := call(l, &request, func(r *kmsg.ConsumerGroupHeartbeatResponse) int16 { return r.ErrorCode })
	require.NoError(s.t, err)
	return response
}

func startExplainedGroups(t *testing.T, settings ...string) *rig {
	r := startRig(t, 1, append([]string{
		"group.initial.rebalance.delay.ms=0", "group.min.session.timeout.ms=100", "group.consumer.assignment.interval.ms=0",
		"group.consumer.heartbeat.interval.ms=50", "group.consumer.min.heartbeat.interval.ms=50", "group.consumer.min.session.timeout.ms=100",
	}, settings...)...)
	r.create("t", []id{1})
	r.write("t", "r0", "r1", "r2")
	r.coordinateOn(1)
	return r
}

func TestWhyTellsWhoCausedEachClassicRebalance(t *testing.T) {
	startExplainedGroups(t).situations(t, map[string]func(situation){
		"joins and leaves": func(s situation) {
			a := s.consumer("a", kgo.DisableAutoCommit())
			require.NoError(s.t, a.CommitRecords(s.ctx, a.PollRecords(s.ctx, 1).Records()...))
			b := s.consumer("b", kgo.DisableAutoCommit())
			s.expect("is stable, with 2 members")
			b.Close()
			answer := s.expect(`Group "joins and leaves" is stable, with 1 member in generation 3.`, "2 records behind, in t/0.", "HISTORY",
				`client "a" (member "…" at 127.0.0.1) joined`, `client "b" … joined… ended with 2 members.`, `client "b" … left, saying "client leaving group per normal operation". The rebalance took`)
			require.True(s.t, answer.Healthy)
			require.Len(s.t, answer.History, 3)
			require.Empty(s.t, answer.Gaps)
		},
		"session": func(s situation) {
			// A session cannot be held still, so another member freezes whenever one has gone unseen.
			l := s.as("frozen")
			freezing := func(ctx context.Context, bus, name string) (why.Answer, error) {
				answer, err := why.Group(ctx, bus, name)
				if err != nil || strings.Contains(answer.Findings[0], "has no members") {
					if m := (&member{group: name, session: time.Second}); l.join(m) == nil {
						_ = l.sync(m) // It fails if the session has already run out.
					}
				}
				return answer, err
			}
			require.False(s.t, s.explained(freezing, s.group,
				`Client "frozen" … still holds its partitions, and has sent no heartbeat for … It is dropped at …, when session.timeout.ms (1s) runs out.`,
				"ADVICE", `See whether client "frozen" has died`).Healthy)
			s.expect("has no members", `client "frozen" … was dropped, because it sent no heartbeat for session.timeout.ms (1s). That left the group empty.`,
				"ADVICE", "raise session.timeout.ms (1s)")
		},
		"silent static member": func(s situation) {
			request := (&member{group: s.group, session: 100 * time.Millisecond}).joinRequest()
			request.InstanceID = new("app-1")
			_, err := call(s.as("a"), request, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
			require.NoError(s.t, err)
			s.expect("was dropped, because it sent no heartbeat … A static member also falls silent when it is closed, or breaks max.poll.interval.ms (1m30s).")
		},
		"asks with a reason": func(s situation) {
			l := s.as("leader")
			request := s.joinWith(l, 2*patience).joinRequest()
			request.Reason = new("scaling up")
			_, err := call(l, request, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
			require.NoError(s.t, err)
			s.expect(`client "leader" … asked for a rebalance, saying "scaling up".`)
		},
		"no SyncGroup": func(s situation) {
			require.NoError(s.t, s.as("mute").join(&member{group: s.group, session: 2 * patience, maxPoll: 200 * time.Millisecond}))
			s.expect(`client "mute" … was dropped, because it joined the rebalance but did not ask for its assignment within max.poll.interval.ms (200ms).`)
		},
		"awaits a client": func(s situation) {
			l := s.as("leader")
			m := s.joinWith(l, 2*patience)
			_, err := call(l, (&member{group: s.group, session: m.session}).joinRequest(), func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
			require.ErrorIs(s.t, err, kerr.MemberIDRequired)
			inBackground(func() error { return l.join(m) })
			s.expect("It waits for 1 client that asked for a member id", `client "leader" … asked for a rebalance with the same topics, and gave no reason.`)
		},
		"deleted": func(s situation) {
			require.NoError(s.t, s.line(1).commit(s.group, 1))
			deleted, err := kadm.NewClient(s.client()).DeleteGroup(s.ctx, s.group)
			require.NoError(s.t, cmp.Or(err, deleted.Err))
			s.expect(`There is no group "deleted" now.`, "HISTORY", "the group was deleted, because")
		},
		"franz-go polls late": func(s situation) {
			slow := s.consumer("slow", kgo.BlockRebalanceOnPoll(), kgo.RebalanceTimeout(300*time.Millisecond))
			slow.PollRecords(s.ctx, 1)
			defer slow.AllowRebalance()
			s.consumer("quick", kgo.RebalanceTimeout(300*time.Millisecond))
			s.expect(`client "quick" … joined`, `client "slow" … was dropped, because it did not join the rebalance within max.poll.interval.ms (300ms)`,
				"ADVICE", `Have client "slow" spend less time between polls`)
		},
		"Java polls late": func(s situation) {
			l := s.as("java")
			s.leave(l, s.joinWith(l, 5*time.Minute), new("consumer poll timeout has expired."))
			s.expect(`client "java" … left, saying that it had not been polled within max.poll.interval.ms (5m).`, "ADVICE", "max.poll.records")
		},
		"librdkafka gives no reason": func(s situation) {
			l := s.as("rdkafka")
			s.leave(l, s.joinWith(l, 5*time.Minute), nil)
			require.Empty(s.t, s.expect(`client "rdkafka" … left, and gave no reason. It was most likely closed`).Advice)
			// Beside a member with a long max.poll.interval.ms, no step of the rebalance can come too late.
			other := s.as("other")
			anchor, m := s.joinWith(other, 2*patience), &member{group: s.group, session: 2 * patience, maxPoll: 200 * time.Millisecond}
			joined := inBackground(func() error { return l.join(m) })
			s.expect("is rebalancing")
			require.NoError(s.t, cmp.Or(other.join(anchor), <-joined))
			time.Sleep(m.maxPoll) // It is the client's time that passes.
			s.leave(l, m, nil)
			s.expect("left, and gave no reason. Either it was closed, or it broke max.poll.interval.ms (200ms): librdkafka", "ADVICE", "maximum poll interval")
		},
		"held up": func(s situation) {
			l := s.as("busy")
			m := s.joinWith(l, 2*patience)
			l.parkJoin(m)
			require.False(s.t, s.expect("is rebalancing (PreparingRebalance), with 2 members", `Client "busy" … holds up the rebalance: it has not joined again.… (max.poll.interval.ms is 1m30s)`).Healthy)
			require.NoError(s.t, l.join(m))
			s.expect(`Client "busy" … holds up the rebalance: it leads the group, and has not sent the assignments.`)
		},
		"topics": func(s situation) {
			s.create("more", []id{1})
			a := s.consumer("a", kgo.ConsumeTopics("t", "later"), kgo.MetadataMaxAge(100*time.Millisecond))
			s.expect("is stable")
			a.AddConsumeTopics("more")
			s.expect(`client "a" … changed its subscription, adding "more". The rebalance took`)
			_, err := kadm.NewClient(s.client()).DeleteTopic(s.ctx, "more")
			require.NoError(s.t, err)
			a.PurgeTopicsFromConsuming("more")
			s.expect(`the group's topics changed: "more" was deleted.`)
		},
		"static": func(s situation) {
			s.consumer("a", kgo.InstanceID("app-1"))
			s.expect("is stable")
			s.consumer("a", kgo.InstanceID("app-1")).ForceRebalance()
			s.expect(`client "a" (static member "app-1" at 127.0.0.1) started again… with no rebalance.`)
		},
		"removed": func(s situation) {
			stopped := s.consumer("a", kgo.InstanceID("app-1"))
			s.expect("is stable")
			stopped.Close()
			_, err := kadm.NewClient(s.client()).LeaveGroup(s.ctx, kadm.LeaveGroup(s.group).InstanceIDs("app-1").Reason("scaling down"))
			require.NoError(s.t, err)
			s.expect(`an operator removed client "a" (static member "app-1" at 127.0.0.1), saying "scaling down".`)
		},
		"cooperative": func(s situation) {
			_, err := kadm.NewClient(s.client()).CreateTopic(s.ctx, 2, 1, nil, s.group)
			require.NoError(s.t, err)
			options := []kgo.Opt{kgo.ConsumeTopics(s.group), kgo.Balancers(kgo.CooperativeStickyBalancer())}
			s.consumer("a", options...)
			s.expect("is stable")
			s.consumer("b", options...)
			s.expect(`client "b" … joined`, `client "a" … joined again…, as a cooperative member does once it has given up partitions.`)
		},
	})
}

func TestWhyTellsWhoCausedEachRebalanceOfAConsumerGroup(t *testing.T) {
	type beat = kmsg.ConsumerGroupHeartbeatRequest
	join := func(id string, maxPoll int32, topics ...string) beat {
		return beat{MemberID: id, RebalanceTimeoutMillis: maxPoll, SubscribedTopicNames: topics}
	}
	// revoking has a member own two partitions, and be told to give one up.
	revoking := func(s situation, maxPoll int32) {
		_, err := kadm.NewClient(s.client()).CreateTopic(s.ctx, 2, 1, nil, s.group)
		require.NoError(s.t, err)
		l := s.as("slow")
		epoch := s.beat(l, join("m1", maxPoll, s.group)).MemberEpoch
		s.beat(s.as("quick"), join("m2", 60000, s.group))
		s.beat(l, beat{MemberID: "m1", MemberEpoch: epoch})
	}
	startExplainedGroups(t, "group.consumer.session.timeout.ms=60000").situations(t, map[string]func(situation){
		"franz-go": func(s situation) {
			a := s.consumer("a", kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer())
			s.expect("is stable, with 1 member in epoch")
			a.Close()
			s.expect(`client "a" … joined.`, "left, and gave no reason, as the consumer protocol has no room for one. It was most likely closed")
		},
		"revokes-late": func(s situation) {
			revoking(s, 200)
			s.expect(`client "slow" (member "m1" at 127.0.0.1) was dropped, because it did not give up its partitions within max.poll.interval.ms (200ms)`)
		},
		"held-up": func(s situation) {
			revoking(s, 600000)
			s.expect("is rebalancing (Reconciling)", `Client "slow" … holds up the rebalance: it has not given up the partitions … (max.poll.interval.ms is 10m)`)
		},
		"crowd": func(s situation) {
			revoking(s, 600000)
			for i := range 4 {
				s.beat(s.as("idle"), join(fmt.Sprint("a", i), 60000, s.group))
			}
			answer := s.expect("is rebalancing (Reconciling), with 6 members", "It waits for … too.")
			require.Contains(s.t, answer.Findings[1], `Client "slow"`, "the one that must act comes before those that need only call")
		},
		"assignor": func(s situation) {
			l := s.as("a")
			epoch := s.beat(l, join("m1", 60000, "t")).MemberEpoch
			s.beat(s.as("b"), join("m2", 60000, "t"))
			s.expect(`Client "a" … learns of its new assignment at its next heartbeat.`)
			s.beat(l, beat{MemberID: "m1", MemberEpoch: epoch, ServerAssignor: new("range")})
			s.expect(`client "a" … changed its assignor.`)
		},
		"polls late": func(s situation) {
			l := s.as("java")
			s.beat(l, join("m1", 100, "t"))
			time.Sleep(100 * time.Millisecond) // It is the client's time that passes.
			s.beat(l, beat{MemberID: "m1", MemberEpoch: -1})
			s.expect("Either it was closed, or it broke max.poll.interval.ms (100ms)")
			s.beat(l, join("m1", 100, "t"))
			s.expect("The same process joined again later, so it most likely broke max.poll.interval.ms (100ms).")
		},
		"topics": func(s situation) {
			l := s.as("a")
			epoch := s.beat(l, join("m1", 60000, "t")).MemberEpoch
			epoch = s.beat(l, beat{MemberID: "m1", MemberEpoch: epoch, SubscribedTopicNames: []string{"t", "later"}}).MemberEpoch
			s.create("later", []id{1})
			s.beat(l, beat{MemberID: "m1", MemberEpoch: epoch})
			s.expect(`changed its subscription, adding "later".`, `the group's topics changed: "later" was created.`)
		},
		"static": func(s situation) {
			l, first, second := s.as("a"), join("m1", 60000, "t"), join("m2", 60000, "t")
			first.InstanceID, second.InstanceID = new("app-1"), new("app-1")
			s.beat(l, first)
			s.beat(l, beat{MemberID: "m1", MemberEpoch: -2, InstanceID: first.InstanceID})
			s.expect(`(static member "app-1" at 127.0.0.1) has stopped. Its partitions wait for it … group.consumer.session.timeout.ms (1m)`, "ADVICE", `Start static member "app-1" again.`)
			s.beat(l, second)
			s.expect("stopped, and kept its place", "started again. It got its partitions back, with no rebalance.")
		},
	})
}

func TestWhyTellsOfAGroupThatWaitsForMoreMembers(t *testing.T) {
	s := situation{startExplainedGroups(t, "group.initial.rebalance.delay.ms=60000"), "g"}
	l := s.as("first")
	inBackground(func() error { return l.join(&member{group: s.group, session: 2 * patience}) })
	s.expect("It was empty, so it waits until … for more members to come (group.initial.rebalance.delay.ms).")
}

func TestWhyTellsOfASilentConsumerThatHoldsUpARebalance(t *testing.T) {
	s := situation{startExplainedGroups(t, "group.consumer.session.timeout.ms=1000"), "g"}
	// A session cannot be held still, so members keep coming, and each falls silent at once.
	l, count := s.as("frozen"), 0
	s.explained(after(func() {
		count++
		s.beat(l, kmsg.ConsumerGroupHeartbeatRequest{MemberID: fmt.Sprint("m", count), RebalanceTimeoutMillis: 100, SubscribedTopicNames: []string{"t"}})
	}, why.Group), s.group, `Client "frozen" … holds up the rebalance, and has sent no heartbeat for … when group.consumer.session.timeout.ms (1s) runs out.`)
	s.expect("has no members", "Under the consumer protocol, librdkafka also falls silent when it breaks max.poll.interval.ms (100ms).")
}

func TestWhyTellsOfAConsumerGroupsSessionAndOfWhatWasForgotten(t *testing.T) {
	s := situation{startExplainedGroups(t, "group.consumer.session.timeout.ms=200"), "g"}
	s.line(1).consumerMember("g")
	s.expect("was dropped, because it sent no heartbeat for group.consumer.session.timeout.ms (200ms).")

	s.group = "many"
	l := s.as("a")
	for range 20 {
		s.leave(l, s.joinWith(l, time.Minute), new("done"))
	}
	answer := s.expect(`left, saying "done"`)
	require.Len(t, answer.History, 6)
	require.Empty(t, answer.Gaps, "what was forgotten is older than what is told")

	// These names fill the broker's history.
	filler := s.line(1)
	for i := range 100 {
		filler.consumerMember(fmt.Sprint(i, strings.Repeat("x", 32000)))
	}
	s.expect("GAPS", "Broker 1 has had to forget some of what it decided up to")
}

func TestWhyTellsOfACoordinatorThatMovesAndStalls(t *testing.T) {
	r := startGroupRig(t)
	pair := others(all, r.controller())
	first, second := pair[0].String(), pair[1].String()
	r.coordinateOn(pair...).classicMember("g", 2*patience)
	r.stop(pair[0])
	r.explained(why.Group, "g", `The coordinator of group "g", `+second+", can store nothing for it", group.Topic+"/0 refuses writes",
		"HISTORY", "its coordinator moved from "+first+" to "+second+", because … shutting down.", "GAPS", "History from "+first+" is missing")

	r.start(pair[0])
	r.awaitISR(group.Topic, pair...)
	r.explained(why.Group, "g", `Group "g" is stable, with 1 member`, "GAPS", "History from "+first+" goes back only to")
}

func TestWhyTellsOfAGroupWithNoCoordinator(t *testing.T) {
	r := startGroupRig(t)
	only := others(all, r.controller())[0]
	r.coordinateOn(only).classicMember("g", 2*patience)
	r.kill(only)
	r.explained(why.Group, "g", `Group "g" has no coordinator, because `+group.Topic+"/0, the partition that stores it, is offline.",
		"It waits for "+only.String(), "HISTORY", "it lost its coordinator", "ADVICE", "Bring "+only.String()+" back.")
	r.start(only)
	r.explained(why.Group, "g", "is stable", "HISTORY", only.String()+" became its coordinator, because")
}
