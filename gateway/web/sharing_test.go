package web

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/internal/trace"
)

func TestTabsShareOneAnswerUntilTheClusterChanges(t *testing.T) {
	m := newMemo(t.Context())
	m.freshFor = time.Hour
	var asked atomic.Int32
	ask := func() ([]byte, error) { return json.Marshal(asked.Add(1)) }
	var tabs sync.WaitGroup
	for range 20 {
		tabs.Go(func() { _, _ = m.answer("cluster", ask) })
	}
	tabs.Wait()
	require.EqualValues(t, 1, asked.Load())

	m.forget()
	for i := range maxQuestions {
		_, err := m.answer(strconv.Itoa(i), ask)
		require.NoError(t, err)
	}
	_, err := m.answer("cluster", ask)
	require.ErrorContains(t, err, "too many things at once")
}

func TestBrokersTraceOnlyWhileAPageAsks(t *testing.T) {
	t.Parallel()
	logger := slog.New(slog.DiscardHandler)
	server, err := bus.Listen("127.0.0.1:0", logger)
	require.NoError(t, err)
	defer server.Close()
	node := bus.NewNode(server, 1, server.Address(), logger)
	require.NoError(t, node.Start(map[bus.NodeID]string{1: server.Address()}))
	defer node.Close()
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w := newWatch(ctx, server.Address(), &running)
	w.linger = 200 * time.Millisecond

	require.False(t, node.Tracer().Active())
	require.Eventually(t, func() bool {
		node.Tracer().Message("client a", "broker 1", "produce", bus.Summary{})
		got, err := w.read(url.Values{"kind": {"produce"}})
		return err == nil && len(got.Events) > 0
	}, time.Minute, 10*time.Millisecond)
	require.Eventually(t, func() bool { return !node.Tracer().Active() }, time.Minute, 10*time.Millisecond)
}

func TestOnlySoManyFiltersAreWatched(t *testing.T) {
	w := newWatch(t.Context(), "", nil)
	w.observing = true
	for i := range 2 * maxFeeds {
		_, err := w.read(url.Values{"topic": {strconv.Itoa(i / 2)}, "after": {strconv.Itoa(i)}})
		require.NoError(t, err)
	}
	_, err := w.read(url.Values{})
	require.ErrorContains(t, err, "too many filters")
}

func TestAFloodLeavesCountedHolesAndHidesNoDecision(t *testing.T) {
	f := newFeed(trace.Filter{})
	flood := func(kind, to, topic string) {
		about := bus.Summary{About: map[string]string{"topic": topic, "partition": "0"}}
		f.add(slices.Repeat([]bus.Event{{Kind: kind, To: to, Summary: about}}, 1000))
	}
	f.add([]bus.Event{{Kind: "fence"}})
	flood("election", "", "orders")
	flood("election", "", "__consumer_offsets")
	flood("push", "broker 2", "orders")
	events := f.since("", 0).Events
	require.Len(t, events, 1+keptDecisions+keptMessages)
	require.Equal(t, "fence", events[0].Kind)
	require.Equal(t, "orders", events[1].About["topic"])
	require.EqualValues(t, 1001-keptDecisions+1, events[1].Number)
	require.Len(t, f.since(f.epoch, 2000).Events, 1)
	require.Len(t, f.since("an earlier feed's", 1000).Events, len(events))
}

func TestAStormOfElectionsIsOneLineAndItsFencingStays(t *testing.T) {
	at := time.Now()
	election := func(topic string, after time.Duration) bus.Event {
		return bus.Event{Time: at.Add(after), Kind: "election", Summary: bus.Summary{About: map[string]string{"topic": topic, "partition": "0"}}}
	}
	bursts := burstsOf([]inspect.Broker{{
		History: map[bus.Subject]bus.Recollection{"broker 2": {Decisions: []bus.Kept{{Event: bus.Event{Time: at.Add(-1), Kind: "fence"}}}}},
		Latest:  []bus.Event{election("__consumer_offsets", 0), election("orders", 1), election("payments", 2), election("orders", time.Minute)},
	}})
	var lines []string
	for _, b := range bursts {
		lines = append(lines, fmt.Sprintln(b.Kind, b.About["topic"], b.Others, b.Partial))
	}
	require.Equal(t, []string{"fence  0 false\n", "election orders 2 true\n", "election orders 0 false\n"}, lines)
}
