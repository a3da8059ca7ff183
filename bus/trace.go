package bus

import (
	"log/slog"
	"sync/atomic"
	"time"
)

// Tracer is a broker's trace tap. It is safe for concurrent use.
type Tracer struct {
	node   NodeID
	logger *slog.Logger

	tap *tap
	// lastWrite starts at the time, so that no two runs of a broker share an id.
	lastWrite atomic.Int64
	tally     tally

	history history
}

// NewTracer returns a tap that is on no bus: it logs and keeps decisions only.
func NewTracer(node NodeID, logger *slog.Logger) *Tracer {
	t := &Tracer{node: node, logger: logger, tap: newTap()}
	t.lastWrite.Store(time.Now().UnixMicro())
	return t
}

// Active reports whether anyone is watching. It costs one atomic load.
func (t *Tracer) Active() bool { return t.tap.active.Load() }

// Admits reports whether an event is to be traced, and callers ask once for each before
// they build its Summary. With nobody watching it costs one atomic load. Otherwise a
// refusal counts as a missed event. The subject is a topic, or failing that a kind.
func (t *Tracer) Admits(subject string) bool { return t.Active() && t.tap.admits(subject) }

// NextWrite returns an id for a batch that has just come.
func (t *Tracer) NextWrite() WriteID { return WriteID(t.lastWrite.Add(1)) }

// Sent traces a message between brokers, if it is admitted.
func (t *Tracer) Sent(to NodeID, message Message) { t.between(to, message, false) }

func (t *Tracer) between(to NodeID, message Message, dropped bool) {
	if !t.Active() {
		return
	}
	subject := message.Kind()
	if about, ok := message.(interface{ Topic() string }); ok {
		subject = about.Topic()
	}
	if t.tap.admits(subject) {
		summary := message.Summary()
		summary.Dropped = dropped
		t.Message(t.node.String(), to.String(), message.Kind(), summary)
	}
}

// Message traces an event that was admitted. With no receiver, it is a step that the
// broker takes alone.
func (t *Tracer) Message(from, to, kind string, summary Summary) {
	t.offer(Event{Time: time.Now(), Broker: t.node, From: from, To: to, Kind: kind, Summary: summary})
}

func (t *Tracer) offer(event Event) {
	if t.Active() {
		t.tap.add(&event)
	}
}
