package bus

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func observe(t *testing.T, address string, recent bool) *Observer {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	observer, err := Observe(ctx, address, recent)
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
	t.Parallel()
	one, two := startPair(t)
	two.Send(1, &secretive{t: t})

	observer := observe(t, one.address, false)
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
	events := eventsUntil(t, observe(t, one.address, true), func(event Event) bool { return event.Cause == fmt.Sprint(decided-1) })
	require.Len(t, events, keptDecisions)
	require.Equal(t, "10", events[0].Cause)
}

func TestLongNamesInKeptDecisionsDoNotKeepALateObserverOut(t *testing.T) {
	t.Parallel()
	one := newStation(t, 1, "ours")
	one.start()
	const decided = 40
	for i := range decided {
		about := map[string]string{"group": fmt.Sprint(i, strings.Repeat("x", maxText))}
		one.Tracer().Decide(Decision{Kind: "rebalance", Summary: Summary{About: about}, Cause: fmt.Sprint(i), Level: slog.LevelDebug})
	}
	events := eventsUntil(t, observe(t, one.address, true), func(Event) bool { return true })
	require.Equal(t, fmt.Sprint(decided-1), events[len(events)-1].Cause)
}

// account reads until every one of so many numbered notes has been seen or counted as missed.
func account(t *testing.T, observer *Observer, sent int) (seen int, causes string) {
	missed, last := 0, -1
	for seen+missed < sent {
		events, err := observer.Next()
		require.NoError(t, err, "seen %d and missed %d of %d", seen, missed, sent)
		for _, event := range events {
			if event.Kind == KindMissed {
				missed, causes = missed+int(event.Missed.Count), causes+event.Cause
				continue
			}
			number, err := strconv.Atoi(event.From)
			require.NoError(t, err)
			require.Greater(t, number, last)
			seen, last = seen+1, number
		}
	}
	require.Equal(t, sent, seen+missed)
	return seen, causes
}

// valve is a proxy that stops reading while it is locked, as a suspended process does.
type valve struct {
	sync.RWMutex
	address string
	// cut breaks the connections so far.
	cut func()
}

func newValve(t *testing.T, to string) *valve {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	conns := make(chan net.Conn, 1024)
	v := &valve{address: listener.Addr().String(), cut: func() {
		for len(conns) > 0 {
			(<-conns).Close()
		}
	}}
	t.Cleanup(func() { listener.Close(); v.cut() })
	pass := func(from, to net.Conn) {
		defer to.Close()
		conns <- from
		for buffer := make([]byte, 4096); ; {
			n, err := from.Read(buffer)
			v.RLock()
			_, _ = to.Write(buffer[:n])
			v.RUnlock()
			if err != nil {
				return
			}
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", to); err == nil {
				go pass(client, server)
				go pass(server, client)
			}
		}
	}()
	return v
}

func TestObserversThatStopAreToldWhatTheyMissedAndCostAnotherNothing(t *testing.T) {
	t.Parallel()
	one := newStation(t, 1, "ours")
	one.start()
	valve := newValve(t, one.address)
	brisk, idle, suspended := observe(t, one.address, false), observe(t, one.address, false), observe(t, valve.address, false)

	valve.Lock()
	const rounds, each = 10, 32
	for round := range rounds {
		for i := range each {
			one.Tracer().Message(fmt.Sprint(round*each+i), "b", "note", Summary{Detail: strings.Repeat("x", maxText)})
		}
		seen, _ := account(t, brisk, each)
		require.Equal(t, each, seen)
	}
	clients, err := one.server.nats.Connz(nil)
	require.NoError(t, err)
	for _, client := range clients.Conns {
		require.Less(t, client.Pending, 2<<20)
	}
	valve.Unlock()

	for _, observer := range []*Observer{idle, suspended} {
		seen, causes := account(t, observer, rounds*each)
		require.Less(t, seen*maxText, maxKept+2*maxUnread)
		require.Contains(t, causes, causeSlow)
	}
}

func TestObserverLosesNothingByAReconnectionAndIsToldOfARestart(t *testing.T) {
	t.Parallel()
	one := newStation(t, 1, "ours")
	one.start()
	valve := newValve(t, one.address)
	observer := observe(t, valve.address, false)
	valve.cut()
	one.Tracer().Message("0", "b", "note", Summary{})
	seen, _ := account(t, observer, 1)
	require.Equal(t, 1, seen)

	one.Close()
	again := NewNode(one.server, 1, one.address, slog.New(slog.DiscardHandler))
	require.NoError(t, again.Start(nil))
	defer again.Close()
	events := eventsUntil(t, observer, func(event Event) bool { return strings.Contains(event.Cause, causeBreak) })
	require.Equal(t, &Missed{}, events[len(events)-1].Missed)
}

func TestWhatIsShedIsCountedEvenAsTheObserverCloses(t *testing.T) {
	t.Parallel()
	one := newStation(t, 1, "ours")
	one.Tracer().tap.ration.perSecond = 10
	one.start()
	observer := observe(t, one.address, false)
	const sent = 20_000
	for i := range sent {
		if one.Tracer().Admits("busy") {
			one.Tracer().Message(fmt.Sprint(i), "b", "note", Summary{})
		}
	}
	observer.cancel(nil)
	_, causes := account(t, observer, sent)
	require.Contains(t, causes, causeShed)
}

func TestRationKeepsAQuietSubjectInViewAndIsRenewed(t *testing.T) {
	r, now := ration{perSecond: 10}, time.Unix(100, 0)
	taken := func(subject func(int) string) (count int) {
		for i := range 5000 {
			if r.take(subject(i), now) {
				count++
			}
		}
		return count
	}
	require.Equal(t, 10+spareEach, taken(func(int) string { return "busy" }))
	require.Equal(t, spareEach, taken(func(int) string { return "quiet" }))
	require.Equal(t, spareAll-2*spareEach, taken(strconv.Itoa))
	now = now.Add(time.Second)
	require.Equal(t, 10+spareEach, taken(func(int) string { return "busy" }))
}

func TestTheLargestEventStillArrives(t *testing.T) {
	t.Parallel()
	one := newStation(t, 1, "ours")
	one.start()
	observer, huge := observe(t, one.address, false), strings.Repeat("x", 2<<20)
	one.Tracer().Decide(Decision{Kind: "note", Cause: huge, Summary: Summary{
		About: map[string]string{"group": huge}, Also: slices.Repeat([]Mention{{Role: "topic", Name: "t"}}, 100_000),
	}})
	event := eventsUntil(t, observer, func(Event) bool { return true })[0]
	require.Equal(t, huge[:maxText]+"…", event.About["group"])
	require.Contains(t, event.Detail, fmt.Sprint(100_000-len(event.Also), " more names are left out"))
}

// BenchmarkTrace gives the cost of an event to the broker and its observer together.
func BenchmarkTrace(b *testing.B) {
	summary := func() Summary {
		return Summary{About: map[string]string{"topic": "orders", "partition": "3"}, Detail: "epoch=0 end=17", Offsets: &Offsets{From: 16, To: 17}}
	}
	b.Run("kept", func(b *testing.B) {
		b.ReportAllocs()
		tracer := NewTracer(1, nil)
		for at := tracer.tap.watch(true); b.Loop(); {
			if tracer.Message("broker 1", "broker 2", "ack", summary()); len(tracer.tap.fresh) == 200 {
				tracer.tap.seal()
				page := tracer.tap.page(at)
				for at = page.End; len(page.Events) > 0; {
					page.Events, _ = deskDecoding.UnmarshalFirst(page.Events, new(numbered))
				}
			}
		}
	})
	b.Run("shed", func(b *testing.B) {
		b.ReportAllocs()
		tracer := NewTracer(1, nil)
		for tracer.tap.watch(true); b.Loop(); {
			tracer.Admits("orders")
		}
	})
}

func TestAnObserverGivesUpOnlyIfItIsDeniedAndHasNoBrokerLeft(t *testing.T) {
	o := &Observer{feeds: map[NodeID]*feed{1: {}, 2: {}}, lost: map[NodeID]Denial{}}
	o.ctx, o.cancel = context.WithCancelCause(t.Context())
	o.lose(1, "")
	o.lose(2, "")
	o.regain(1)
	o.lose(2, errSecretWrong)
	require.NoError(t, o.ctx.Err())

	o.lose(1, "")
	o.lose(2, errSecretWrong)
	_, err := o.Next()
	require.Equal(t, errSecretWrong, err)
}
