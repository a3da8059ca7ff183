package bus

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func observe(t *testing.T, through *station, recent bool) *Observer {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	observer, err := Observe(ctx, through.address, recent)
	require.NoError(t, err)
	t.Cleanup(observer.Close)
	return observer
}

func eventsUntil(t *testing.T, observer *Observer, last func(Event) bool) (events []Event) {
	for !slices.ContainsFunc(events, last) {
		more, err := observer.Next()
		require.NoError(t, err)
		events = append(events, more...)
	}
	return events
}

// secretive fails the test if it is summarised.
type secretive struct {
	note
	t *testing.T
}

func (s *secretive) Summary() Summary {
	s.t.Error("a message was summarised with nobody watching")
	return Summary{}
}

func TestMessagesAreTracedOnlyWhileSomeoneWatches(t *testing.T) {
	one, two := startPair(t)
	two.Send(1, &secretive{t: t})

	observer := observe(t, one, false)
	require.Equal(t, []NodeID{1, 2}, observer.Brokers())
	two.SendBytes(1, "s", &note{Text: "watched"}, []byte("a secret"))
	events := eventsUntil(t, observer, func(Event) bool { return true })
	require.Equal(t, []Event{{
		Time: events[0].Time, Broker: 2, From: "broker 2", To: "broker 1", Kind: "note", Summary: Summary{Detail: "watched"},
	}}, events)

	observer.Close()
	eventually(t, func() bool { return !one.Tracer().Active() && !two.Tracer().Active() })
}

func TestLateObserverGetsTheLatestDecisionsWithTheirCauses(t *testing.T) {
	one := newStation(t, 1, "ours")
	one.start()
	const decided = keptDecisions + 10
	for i := range decided {
		one.Tracer().Decide(Decision{Kind: "election", Subject: Subject(fmt.Sprint(i)), Cause: fmt.Sprint(i), Level: slog.LevelDebug})
	}
	events := eventsUntil(t, observe(t, one, true), func(event Event) bool { return event.Cause == fmt.Sprint(decided-1) })
	require.Len(t, events, keptDecisions)
	require.Equal(t, "10", events[0].Cause)
}

func TestTraceThatFallsBehindSaysHowMuchItMissed(t *testing.T) {
	one := newStation(t, 1, "ours")
	one.start()
	observer := observe(t, one, false)

	// This tap is filled before it starts to publish.
	tracer := NewTracer(1, slog.New(slog.DiscardHandler))
	tracer.active.Store(true)
	for range traceBacklog + 7 {
		tracer.Message("a", "b", "note", Summary{})
	}
	conn, err := one.server.local()
	require.NoError(t, err)
	one.running.Go(func() { tracer.publish(one.ctx, conn) })

	events := eventsUntil(t, observer, func(event Event) bool { return event.Kind == KindMissed })
	require.Len(t, events, traceBacklog+1)
	require.Equal(t, "7 events are missing from this trace", events[traceBacklog].Detail)
}
