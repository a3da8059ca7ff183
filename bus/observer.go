package bus

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// settleTime is how long an event is held back so that those from other
	// brokers can be sorted in before it.
	settleTime = 50 * time.Millisecond
	// maxUnread bounds the events that wait for a slow reader.
	maxUnread = 1 << 16
	// rosterInterval is how often an observer asks after new brokers.
	rosterInterval = 2 * time.Second
)

// Observer follows the trace of every broker in a cluster, through their restarts.
type Observer struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// recent asks each broker, when first reached, for the decisions it has kept.
	recent bool

	mu        sync.Mutex
	addresses map[NodeID]string
	unread    []Event
	missed    map[NodeID]int64
}

// Observe finds the brokers through the bus at address. When it returns, those
// that can be reached are being traced. With recent, their kept decisions come first.
func Observe(ctx context.Context, address string, recent bool) (*Observer, error) {
	conn, err := connect(ctx, dialTCP(address), func() {})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	present, err := ask(ctx, conn, question{})
	if err != nil {
		return nil, err
	}
	if len(present) == 0 {
		return nil, errors.New("no broker has started there yet")
	}
	o := &Observer{recent: recent, addresses: map[NodeID]string{}, missed: map[NodeID]int64{}}
	o.ctx, o.cancel = context.WithCancel(ctx)
	for _, tried := range o.meet(address, present) {
		<-tried
	}
	return o, nil
}

// Brokers lists the brokers found so far.
func (o *Observer) Brokers() []NodeID {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Sorted(maps.Keys(o.addresses))
}

// Next waits for events, and returns them in the order of their times.
func (o *Observer) Next() ([]Event, error) {
	for {
		select {
		case <-o.ctx.Done():
			return nil, o.ctx.Err()
		case <-time.After(settleTime):
		}
		if events := o.settled(); len(events) > 0 {
			return events, nil
		}
	}
}

// Close stops observing.
func (o *Observer) Close() {
	o.cancel()
	o.running.Wait()
}

func (o *Observer) settled() []Event {
	o.mu.Lock()
	defer o.mu.Unlock()
	for node, count := range o.missed {
		o.unread = append(o.unread, *missedEvent(node, count))
	}
	clear(o.missed)
	slices.SortStableFunc(o.unread, func(a, b Event) int { return a.Time.Compare(b.Time) })
	// An event from a clock that runs ahead of ours is not held back for it.
	ready, now := len(o.unread), time.Now()
	for ready > 0 && now.Sub(o.unread[ready-1].Time).Abs() < settleTime {
		ready--
	}
	events := o.unread[:ready:ready]
	o.unread = slices.Clone(o.unread[ready:])
	return events
}

// meet follows the brokers at address and their peers, where they are new to
// us. Each returned channel closes when one of them has first been tried.
func (o *Observer) meet(address string, present []Presence) (tried []chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for node, address := range rosterOf(address, present) {
		if _, known := o.addresses[node]; !known {
			o.addresses[node] = address
			first := make(chan struct{})
			tried = append(tried, first)
			o.running.Go(func() { o.follow(node, address, sync.OnceFunc(func() { close(first) })) })
		}
	}
	return tried
}

func (o *Observer) follow(node NodeID, address string, tried func()) {
	q := question{To: node, Decisions: o.recent}
	for {
		o.subscribe(address, &q, tried)
		tried()
		select {
		case <-o.ctx.Done():
			return
		case <-time.After(HeartbeatInterval):
		}
	}
}

// subscribe returns when the broker cannot be reached any more.
func (o *Observer) subscribe(address string, q *question, subscribed func()) {
	ctx, broken := context.WithCancel(o.ctx)
	defer broken()
	conn, err := connect(ctx, dialTCP(address), broken)
	if err != nil {
		return
	}
	defer conn.Close()
	node := q.To
	if _, err := conn.Subscribe(traceSubject(node), func(msg *nats.Msg) { o.take(node, msg.Data) }); err != nil {
		return
	}
	for {
		present, err := ask(ctx, conn, *q)
		if err != nil {
			return
		}
		for _, presence := range present {
			for _, decision := range presence.Decisions {
				o.take(node, decision)
			}
		}
		q.Decisions = false
		o.meet(address, present)
		subscribed()
		select {
		case <-ctx.Done():
			return
		case <-time.After(rosterInterval):
		}
	}
}

func (o *Observer) take(node NodeID, encoded []byte) {
	var event Event
	err := json.Unmarshal(encoded, &event)
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil || len(o.unread) >= maxUnread {
		o.missed[node]++
		return
	}
	o.unread = append(o.unread, event)
}
