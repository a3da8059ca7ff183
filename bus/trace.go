package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// traceBacklog bounds the events that wait to be published. A broker never
	// waits for an observer: past this, events are counted and dropped.
	traceBacklog = 4096
)

// Summary is what matters about a message or a decision. It never holds a
// record's key or value, or a secret.
type Summary struct {
	// About names what it concerns, such as a topic and a partition.
	About  map[string]string `json:"about,omitempty"`
	Detail string            `json:"detail,omitempty"`
	// Heartbeat marks traffic that flows even when nothing happens.
	Heartbeat bool `json:"heartbeat,omitempty"`
}

// Event is one line of a trace: a message, or a decision with its cause.
type Event struct {
	Time time.Time `json:"time"`
	// Broker is where the event was seen.
	Broker NodeID `json:"broker"`
	From   string `json:"from"`
	// To is empty for a decision.
	To   string `json:"to,omitempty"`
	Kind string `json:"kind"`
	Summary
	Cause string `json:"cause,omitempty"`
}

func (e *Event) encode() []byte {
	encoded, err := json.Marshal(e)
	if err != nil {
		panic(fmt.Sprintf("cannot encode a %s event: %v", e.Kind, err))
	}
	return encoded
}

// Tracer is a broker's trace tap. It is safe for concurrent use.
type Tracer struct {
	node    NodeID
	subject string
	logger  *slog.Logger

	active  atomic.Bool
	backlog chan *Event
	missed  atomic.Int64
	tally   tally

	history history
}

// NewTracer returns a tap that is on no bus: it logs and keeps decisions only.
func NewTracer(node NodeID, logger *slog.Logger) *Tracer {
	return &Tracer{node: node, subject: traceSubject(node), logger: logger, backlog: make(chan *Event, traceBacklog)}
}

func traceSubject(node NodeID) string { return fmt.Sprintf("trace.%d", node) }

// Active reports whether anyone is watching. It costs one atomic load, and
// callers check it before they build a Summary.
func (t *Tracer) Active() bool { return t.active.Load() }

// Message traces a message. Node does so for all that it sends; this is for
// those that go straight to a mailbox or a client.
func (t *Tracer) Message(from, to, kind string, summary Summary) {
	t.offer(&Event{Time: time.Now(), Broker: t.node, From: from, To: to, Kind: kind, Summary: summary})
}

func (t *Tracer) offer(event *Event) {
	if !t.Active() {
		return
	}
	select {
	case t.backlog <- event:
	default:
		t.missed.Add(1)
	}
}

// publish has a connection to itself, so that an observer who makes the server
// stall its publisher stalls nothing else.
func (t *Tracer) publish(ctx context.Context, conn *nats.Conn) {
	defer conn.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-t.backlog:
			if conn.Publish(t.subject, event.encode()) != nil {
				t.missed.Add(1)
			}
			if len(t.backlog) < traceBacklog/2 && t.missed.Load() > 0 {
				t.offer(missedEvent(t.node, t.missed.Swap(0)))
			}
		}
	}
}

// KindMissed marks a hole in a trace.
const KindMissed = "missed"

func missedEvent(node NodeID, count int64) *Event {
	return &Event{
		Time: time.Now(), Broker: node, From: node.String(), Kind: KindMissed,
		Summary: Summary{Detail: fmt.Sprintf("%d events are missing from this trace", count)},
		Cause:   "they came faster than they could be shown",
	}
}
