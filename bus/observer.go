package bus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// settleTime is how long an event is held back so that those from other
	// brokers can be sorted in before it.
	settleTime = pullInterval + pullInterval/2
	// maxUnread bounds the bytes of one broker's pages that wait for the reader. Past it
	// the observer stops pulling, and the broker's tap decides what is missed.
	maxUnread = 1 << 20
)

// Observer follows the trace of every broker in a cluster, through their restarts.
type Observer struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	// recent asks each broker, when first reached, for the decisions it has kept.
	recent bool

	mu     sync.Mutex
	feeds  map[NodeID]*feed
	unread []parcel
	// lost has the brokers whose last try failed, each with its denial if it gave one.
	lost map[NodeID]Denial
}

// parcel is what one page held.
type parcel struct {
	feed   *feed
	at     time.Time
	bytes  int
	events []Event
}

// Observe finds the brokers through the bus at address. When it returns, those
// that can be reached are being traced. With recent, their kept decisions come first.
func Observe(ctx context.Context, address string, recent bool) (*Observer, error) {
	roster, err := Roster(ctx, address)
	if err != nil {
		return nil, err
	}
	if len(roster) == 0 {
		return nil, errors.New("no broker has started there yet")
	}
	o := &Observer{recent: recent, feeds: map[NodeID]*feed{}, lost: map[NodeID]Denial{}}
	o.ctx, o.cancel = context.WithCancelCause(ctx)
	for _, tried := range o.meet(roster) {
		<-tried
	}
	return o, nil
}

// Brokers lists the brokers found so far.
func (o *Observer) Brokers() []NodeID {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Sorted(maps.Keys(o.feeds))
}

// Next waits for events, and returns them in the order of their times. Once the
// observer's context has ended it returns what had happened by then, and next the error.
// It ends in the same way, with a Denial, once every broker that answers denies it.
func (o *Observer) Next() ([]Event, error) {
	for {
		if events := o.take(time.Now().Add(-settleTime)); len(events) > 0 {
			return events, nil
		}
		select {
		case <-o.ctx.Done():
			o.running.Wait()
			if events := o.take(time.Now()); len(events) > 0 {
				return events, nil
			}
			return nil, orDenial(o.ctx, o.ctx.Err())
		case <-time.After(pullInterval):
		}
	}
}

// Close stops observing.
func (o *Observer) Close() {
	o.cancel(nil)
	o.running.Wait()
}

// take returns the events that had arrived by some time, and those that came since but
// happened before any of them. So none is held back for a clock that runs ahead of ours.
func (o *Observer) take(settled time.Time) (events []Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var latest time.Time
	for _, a := range o.unread {
		for i := 0; i < len(a.events) && !a.at.After(settled); i++ {
			if a.events[i].Time.After(latest) {
				latest = a.events[i].Time
			}
		}
	}
	var left []parcel
	for _, a := range o.unread {
		due := 0
		for due < len(a.events) && !a.events[due].Time.After(latest) {
			due++
		}
		if events, a.events = append(events, a.events[:due]...), a.events[due:]; len(a.events) > 0 {
			left = append(left, a)
		} else {
			a.feed.unread.Add(-int64(a.bytes))
		}
	}
	o.unread = left
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events
}

func (o *Observer) put(from *feed, bytes int, events []Event) {
	if len(events) == 0 {
		return
	}
	from.unread.Add(int64(bytes))
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unread = append(o.unread, parcel{from, time.Now(), bytes, events})
}

// lose notes a failed try. Brokers that are down may come back, and one that denies us leaves
// the others to follow. But with none left and a denial, waiting would only look like an idle cluster.
func (o *Observer) lose(node NodeID, denial Denial) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lost[node] = denial; denial != "" && len(o.lost) == len(o.feeds) {
		o.cancel(denial)
	}
}

func (o *Observer) regain(node NodeID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.lost, node)
}

// meet follows the brokers that are new to us. Each returned channel closes when one of
// them has first been tried.
func (o *Observer) meet(roster map[NodeID]string) (tried []chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for node, address := range roster {
		if o.feeds[node] == nil {
			first := make(chan struct{})
			tried = append(tried, first)
			added := &feed{observer: o, node: node, address: address, tried: sync.OnceFunc(func() { close(first) })}
			o.feeds[node] = added
			o.running.Go(added.run)
		}
	}
	return tried
}
