package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
)

const (
	// rosterInterval is how often an observer asks after new brokers.
	rosterInterval = 2 * time.Second
	// lastPull is how long an observer that is closed waits for what has happened by then.
	lastPull = 5 * pullInterval
	// HoleInterval keeps a steady loss from filling the trace with word of it.
	HoleInterval = time.Second
	// holeBytes is what word of a hole counts for against maxUnread.
	holeBytes = 256
)

// Why events are missing.
const (
	causeShed        = "the broker traces only so many in a second, to spare its clients"
	causeSlow        = "they were read too slowly, and the broker keeps only its latest"
	causeUnreachable = "the broker cannot be reached"
	causeBreak       = "the broker restarted, or was out of reach for too long"
)

// feed pulls one broker's events for an observer. Every event has a number, so whatever
// is lost, and wherever, shows as numbers that never came.
type feed struct {
	observer *Observer
	node     NodeID
	address  string
	// tried is called when the broker is being traced, or has failed to answer.
	tried  func()
	unread atomic.Int64

	// The rest belongs to run. The cursor has no Run until the broker is first reached.
	at          cursor
	unreachable bool
	// hole is what is missing and has not been told of.
	hole struct {
		count     int64
		uncounted bool
		causes    []string
	}
	toldAt time.Time
	// latest is the time of the latest event.
	latest time.Time
}

func (f *feed) run() {
	ctx := f.observer.ctx
	for {
		reached, denial := f.pullWhileConnected()
		f.tried()
		if ctx.Err() == nil && !reached && !f.unreachable {
			f.miss(0, false, strings.TrimSuffix(causeUnreachable+": "+string(denial), ": "))
		}
		if f.unreachable = !reached; f.unreachable {
			f.observer.lose(f.node, denial)
		}
		if f.tell(); ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(HeartbeatInterval):
		}
	}
}

func (f *feed) pullWhileConnected() (reached bool, denial Denial) {
	closing := f.observer.ctx
	if closing.Err() != nil {
		return false, ""
	}
	ctx, broken := context.WithCancel(context.WithoutCancel(closing))
	defer broken()
	defer context.AfterFunc(closing, func() { time.AfterFunc(lastPull, broken) })()
	conn, err := connectTo(ctx, f.address, func(error) { broken() })
	if err != nil {
		denial, _ = errors.AsType[Denial](err)
		return false, denial
	}
	defer conn.Close()
	if _, err := conn.SubscribeSync(watchSubject(f.node)); err != nil {
		return false, ""
	}
	var greetedAt time.Time
	for {
		if time.Since(greetedAt) > rosterInterval {
			if greetedAt = time.Now(); !f.greet(ctx, conn) {
				return reached, ""
			}
			reached = true
			f.observer.regain(f.node)
		}
		last := closing.Err() != nil
		if f.unread.Load() >= maxUnread && !last {
			time.Sleep(pullInterval)
			continue
		}
		more, err := f.pull(ctx, conn)
		if err != nil || last && !more {
			return reached, ""
		}
		f.tell()
	}
}

// greet turns the broker's tap on, learns of its peers, and reports whether it runs.
func (f *feed) greet(ctx context.Context, conn *nats.Conn) bool {
	present, err := ask(ctx, conn, question{To: f.node, Decisions: f.observer.recent && f.at.Run == 0})
	if err != nil {
		return false
	}
	f.observer.meet(rosterOf(f.address, present))
	at := slices.IndexFunc(present, func(p Presence) bool { return p.Node == f.node && p.Trace.Run != 0 })
	if at < 0 {
		return false
	}
	if f.at.Run == 0 {
		f.at = present[at].Trace
		var decisions []Event
		for _, encoded := range present[at].Decisions {
			if decision := (Event{}); json.Unmarshal(encoded, &decision) == nil {
				decisions = append(decisions, decision)
			}
		}
		f.observer.put(f, 0, decisions)
	}
	f.tried()
	return true
}

func (f *feed) pull(ctx context.Context, conn *nats.Conn) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	reply, err := conn.RequestWithContext(ctx, pullSubject(f.node), encode(f.at))
	if err != nil {
		return false, err
	}
	var answer page
	if err := cbor.Unmarshal(reply.Data, &answer); err != nil {
		return false, err
	}
	if answer.End.Run != f.at.Run {
		f.miss(0, false, causeBreak)
		f.at = cursor{Run: answer.End.Run}
	}
	if answer.Oldest > f.at.Next {
		f.miss(answer.Oldest-f.at.Next, true, causeSlow)
		f.at.Next = answer.Oldest
	}
	var events []Event
	for rest := answer.Events; len(rest) > 0 && err == nil; {
		var next numbered
		if rest, err = deskDecoding.UnmarshalFirst(rest, &next); err == nil && next.Number >= f.at.Next {
			events = append(events, next.Event)
		}
	}
	if shed := answer.End.Next - f.at.Next - int64(len(events)); shed > 0 {
		f.miss(shed, true, causeShed)
	}
	f.at.Next = max(f.at.Next, answer.End.Next)
	if len(events) > 0 {
		f.latest = events[len(events)-1].Time
	}
	f.observer.put(f, len(answer.Events), events)
	return answer.More, nil
}

func (f *feed) miss(count int64, exact bool, cause string) {
	f.hole.count, f.hole.uncounted = f.hole.count+count, f.hole.uncounted || !exact
	if !slices.Contains(f.hole.causes, cause) {
		f.hole.causes = append(f.hole.causes, cause)
	}
}

// tell puts word of the hole after the broker's latest event, unless it has lately told of another.
func (f *feed) tell() {
	hole := f.hole
	if len(hole.causes) == 0 || time.Since(f.toldAt) < HoleInterval && f.observer.ctx.Err() == nil {
		return
	}
	f.hole.count, f.hole.uncounted, f.hole.causes, f.toldAt = 0, false, nil, time.Now()
	event := Event{
		Time: f.latest, Broker: f.node, From: f.node.String(), Kind: KindMissed,
		Cause: strings.Join(hole.causes, "; "), Missed: &Missed{Count: hole.count, Exact: !hole.uncounted},
	}
	if f.latest.IsZero() || f.unreachable {
		event.Time = f.toldAt
	}
	switch {
	case hole.count == 0:
		event.Detail = "events may be missing from this trace"
	case hole.uncounted:
		event.Detail = fmt.Sprintf("%d or more events are missing from this trace", hole.count)
	case hole.count == 1:
		event.Detail = "1 event is missing from this trace"
	default:
		event.Detail = fmt.Sprintf("%d events are missing from this trace", hole.count)
	}
	f.observer.put(f, holeBytes, []Event{event})
}
