package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

// stage runs one group's rules as a shard would, with a clock and a log of its own.
type stage struct {
	t        testing.TB
	settings *config.Groups
	group    *Group
	catalog  *catalog.Catalog
	now      time.Time
	wake     time.Time
	ids      int

	log       []batch.Record
	decisions []bus.Decision
}

func newStage(t testing.TB, settings ...string) *stage {
	values := map[string]string{"group.initial.rebalance.delay.ms": "0"}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	broker, _, err := config.NewBroker(values, 1)
	require.NoError(t, err)
	s := &stage{t: t, settings: &broker.Groups, catalog: catalog.Empty(), now: time.UnixMilli(1_700_000_000_000)}
	s.group = New("g", s.settings, s.newID)
	return s
}

func (s *stage) newID() string {
	s.ids++
	return fmt.Sprint(s.ids)
}

func (s *stage) run(event func(*shard.Step)) {
	step := &shard.Step{Now: s.now, Catalog: s.catalog, Wake: s.wake}
	event(step)
	s.log, s.decisions, s.wake = append(s.log, step.Records...), append(s.decisions, step.Decisions...), step.Wake
	for _, reply := range step.Replies {
		reply(nil)
	}
}

// pass lets time go by, and ticks only when the group has asked for it.
func (s *stage) pass(duration time.Duration) {
	end := s.now.Add(duration)
	for !s.wake.IsZero() && !s.wake.After(end) {
		if s.wake.After(s.now) {
			s.now = s.wake
		}
		s.wake = time.Time{}
		s.run(s.group.Tick)
	}
	s.now = end
}

// failOver replays a log in which compaction has removed some replaced records.
func (s *stage) failOver(random *rand.Rand) {
	s.group.Close(errFailedOver)
	latest := map[string]int{}
	for at, record := range s.log {
		latest[string(record.Key)] = at
	}
	s.group, s.wake = New("g", s.settings, s.newID), time.Time{}
	var kept []batch.Record
	for at, record := range s.log {
		if latest[string(record.Key)] == at || random.IntN(2) == 0 {
			owner, known := Owner(record.Key)
			require.True(s.t, known && owner == "g")
			require.NoError(s.t, s.group.Replay(record))
			kept = append(kept, record)
		}
	}
	s.log = kept
	s.run(s.group.Resume)
}

var errFailedOver = fmt.Errorf("the coordinator moved")

func (s *stage) createTopic(name string, partitions int32) catalog.TopicID {
	id, draft := catalog.TopicID{1, byte(s.catalog.Version)}, s.catalog.Edit()
	draft.PutTopic(catalog.Topic{ID: id, Name: name})
	for index := range partitions {
		draft.PutPartition(catalog.Partition{ID: catalog.PartitionID{Topic: id, Index: index}})
	}
	s.catalog = draft.Catalog
	return id
}

func (s *stage) deleteTopic(name string) {
	draft := s.catalog.Edit()
	draft.DeleteTopic(s.catalog.TopicNamed(name).ID)
	s.catalog = draft.Catalog
	s.run(s.group.TopicsDeleted)
}

// outcome is the answer to a call, once it has one.
type outcome[Out any] struct {
	answered bool
	result   Out
	err      error
}

func call[Out, In any](s *stage, in In) *outcome[Out] {
	o := new(outcome[Out])
	request := &Call[In, Out]{Group: "g", Client: shard.Client{ID: "c", Host: "/h"}, In: in}
	request.Reply = func(result Out, err error) { *o = outcome[Out]{true, result, err} }
	s.run(func(step *shard.Step) { s.group.Serve(request, step) })
	return o
}

func (s *stage) state() string {
	listing, exists := s.group.Summary()
	if !exists {
		return "Dead"
	}
	return listing.State
}

func (s *stage) requireDecided(kind, cause string) {
	s.t.Helper()
	require.True(s.t, slices.ContainsFunc(s.decisions, func(d bus.Decision) bool { return d.Kind == kind && strings.Contains(d.Cause, cause) }),
		"no %s for %q among %v", kind, cause, s.decisions)
}

func eachSeed(t *testing.T, seeds uint64, test func(*testing.T, *rand.Rand)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}
