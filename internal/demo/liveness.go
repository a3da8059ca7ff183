package demo

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/inspect"
)

const (
	// The two groups of each scene differ only in a timeout.
	quickGroup, shortTimeout  = "quick", time.Second
	patientGroup, longTimeout = "patient", 5 * time.Minute
)

var shortSessions = []string{"group.min.session.timeout.ms=1000"}

var liveness = Demo{
	Name:     "liveness",
	Question: "When does a group give up on a member?",
	premise: `A group's members share a topic's partitions. A member shows that it is alive by heartbeats, and that it is
		working by polls. Each fault below strikes two groups at once, "quick" and "patient".`,
	scenes: []scene{
		{title: "A crash, with session.timeout.ms at 1 s (quick) and at 5 min (patient)", brokers: 1, settings: shortSessions, play: crashAMember},
		{title: "A hang, with max.poll.interval.ms at 1 s (quick) and at 5 min (patient)", brokers: 1, play: hangAMember},
	},
	advice: `Short timeouts move the work sooner, and punish a member that is only slow. This client, franz-go, is dropped when
		it misses a rebalance; the Java consumer leaves by itself once max.poll.interval.ms has passed.`,
}

// worker is a member that knows its partitions.
type worker struct {
	client
	mu    sync.Mutex
	owned map[int32]bool
}

func (s *stage) worker(name, group string, options ...kgo.Opt) *worker {
	w := &worker{owned: map[int32]bool{}}
	note := func(owned bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, index := range changed[orders] {
				if w.owned[index] = true; !owned {
					delete(w.owned, index)
				}
			}
		}
	}
	w.client = s.member(name, group,
		append(options, kgo.OnPartitionsAssigned(note(true)), kgo.OnPartitionsRevoked(note(false)), kgo.OnPartitionsLost(note(false)))...)
	return w
}

func (w *worker) partitions() []int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.owned))
}

func (w *worker) share() string { return some("partition", w.partitions()) }

// awaitShares waits until the workers have the topic's two partitions in equal shares.
func (s *stage) awaitShares(workers ...*worker) {
	s.await("the partitions are shared out", func() bool {
		return !slices.ContainsFunc(workers, func(w *worker) bool { return len(w.partitions()) != 2/len(workers) })
	})
}

// members returns the client ids of those whom the coordinator counts as members.
func (s *stage) members(group string) (names []string) {
	if found := s.survey(inspect.Query{Groups: []string{group}}).Group(group); found != nil {
		for _, member := range found.Members {
			names = append(names, member.ClientID)
		}
	}
	slices.Sort(names)
	return names
}

func crashAMember(s *stage) {
	s.create(orders, 2, oneBroker)
	pair := func(group string, session time.Duration) (a, b *worker) {
		return s.worker("worker-a", group, kgo.SessionTimeout(longTimeout)), s.worker("worker-b", group, kgo.SessionTimeout(session))
	}
	quickA, quickB := pair(quickGroup, shortTimeout)
	patientA, patientB := pair(patientGroup, longTimeout)
	s.awaitShares(patientA, patientB)
	s.awaitShares(quickA, quickB)
	orphans := patientB.share()
	s.say("both groups", "worker-a has %s, and worker-b has %s", patientA.share(), orphans)
	patientB.crash()
	quickB.crash()
	s.say("FAULT", "worker-b crashes: it sends no more heartbeats, and does not leave the group")

	s.awaitShares(quickA)
	s.whyGroup(quickGroup, "no heartbeat for session.timeout.ms")
	quick, patient := s.members(quickGroup), s.members(patientGroup)
	s.expect(len(quick) == 1 && len(patient) == 2 && len(patientA.partitions()) == 1, "a silent member is dropped after its session, and no sooner")
	s.conclude("quick: its only member is %s, which now has %s.", list(quick), quickA.share())
	s.conclude("patient: its members are still %s, so nobody reads %s.", list(patient), orphans)
}

func hangAMember(s *stage) {
	s.create(orders, 2, oneBroker)
	s.write(s.client("producer"), "m1")
	hang := func(group string, interval time.Duration) (*worker, []*kgo.Record) {
		w := s.worker("worker-a", group, kgo.RebalanceTimeout(interval), kgo.BlockRebalanceOnPoll())
		return w, s.poll(w.client, 1)
	}
	quickA, quickHeld := hang(quickGroup, shortTimeout)
	patientA, patientHeld := hang(patientGroup, longTimeout)
	trace := s.trace()
	s.say("FAULT", "worker-a has %s; it polls %v, and hangs while it processes that", patientA.share(), valuesOf(patientHeld))

	patientB := s.worker("worker-b", patientGroup, kgo.RebalanceTimeout(longTimeout))
	s.await("worker-b has asked to join", func() bool { return len(s.members(patientGroup)) == 2 })
	quickB := s.worker("worker-b", quickGroup, kgo.RebalanceTimeout(shortTimeout))
	s.say("both groups", "worker-b joins, which starts a rebalance: every member must poll again to take part")
	s.awaitShares(quickB)
	dropped := s.traced(trace, "the exit of worker-a", func(e bus.Event) bool { return e.Kind == "member-dropped" && strings.Contains(e.Detail, "worker-a") })
	beats := trace.find(func(e bus.Event) bool {
		return e.Kind == "heartbeat" && e.About["group"] == quickGroup && strings.Contains(e.From, "worker-a") && e.Time.Before(dropped.Time)
	})
	s.expect(len(beats) > 0, "the member that hangs still sends heartbeats")
	s.say("quick", "worker-a sends %s meanwhile, but does not poll", counted(len(beats), "heartbeat", "heartbeats"))
	s.whyGroup(quickGroup, "did not join the rebalance")
	again := valuesOf(s.poll(quickB.client, 1))
	s.say("quick", "worker-b gets %s, and reads %v", quickB.share(), again)
	s.say("patient", "worker-b has %s, and waits for worker-a", patientB.share())
	s.expect(len(patientB.partitions()) == 0, "a rebalance waits for a member that has time left")

	s.say("REPAIR", "worker-a wakes up, and commits")
	refusal, refused := errors.AsType[*kerr.Error](quickA.CommitRecords(s.ctx, quickHeld...))
	s.expect(refused && s.committed(quickGroup) < 0, "the late commit of a member that was dropped is refused")
	s.conclude("quick: the late commit is refused with %s, and both workers have read %v.", refusal.Message, again)
	offset := s.commit(patientA.client, patientHeld)
	patientA.AllowRebalance()
	s.awaitShares(patientA, patientB)
	s.conclude("patient: offset %d is committed, and only then does worker-b get %s.", offset, patientB.share())
}
