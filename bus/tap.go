package bus

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
)

const (
	// pullInterval is how often a tap answers its observers.
	pullInterval = 50 * time.Millisecond
	// maxObservers bounds the pulls that wait for an answer.
	maxObservers = 64
	// linger keeps a tap on for an observer who has lost its connection.
	linger = 2 * time.Second

	// maxFresh bounds the bytes of events that wait to be encoded, and maxKept of those
	// that are. Neither grows with the number of observers, or with how slow they are.
	maxFresh = 4 << 20
	maxKept  = 4 << 20
	// pageBytes ends a page, and with its last event stays within the server's limit.
	pageBytes = 384 << 10
)

// cursor is a place in a broker's trace.
type cursor struct {
	// Run names a time for which the tap was on without a break.
	Run uint64 `cbor:"1,keyasint"`
	// Next counts the events of the run before this place, whether kept or shed.
	Next int64 `cbor:"2,keyasint"`
}

type numbered struct {
	Number int64 `cbor:"1,keyasint"`
	Event  Event `cbor:"2,keyasint"`
}

// page answers a pull, whose question is a cursor.
type page struct {
	// End is where to go on from.
	End cursor `cbor:"1,keyasint"`
	// Oldest is the first number that the tap has not forgotten.
	Oldest int64 `cbor:"2,keyasint"`
	// Events is a CBOR sequence of numbered events, and may begin before the cursor.
	Events []byte `cbor:"3,keyasint"`
	// More means that End is not the latest.
	More bool `cbor:"4,keyasint,omitempty"`
}

// chunk has the events with numbers below end that no earlier chunk has.
type chunk struct {
	end    int64
	events []byte
}

// tap keeps a broker's latest events, for each observer to pull at its own pace. It
// sends nothing unasked, so NATS never holds more than a page for one that has stopped.
type tap struct {
	active atomic.Bool
	// due says that there are events to encode, or to forget.
	due chan struct{}

	mu         sync.Mutex
	at         cursor
	watched    bool
	watchedAt  time.Time
	ration     ration
	fresh      []numbered
	freshBytes int

	// The rest belongs to serve.
	sealed    cursor
	kept      []chunk
	keptBytes int
	oldest    int64
}

func newTap() *tap {
	return &tap{due: make(chan struct{}, 1), ration: ration{perSecond: eventsPerCore * min(runtime.GOMAXPROCS(0), maxRationCores)}}
}

// watchSubject carries nothing. To subscribe to it is to keep the tap on.
func watchSubject(node NodeID) string { return fmt.Sprintf("trace.%d", node) }

func pullSubject(node NodeID) string { return fmt.Sprintf("trace.%d.pull", node) }

// watch says whether anyone subscribes, and returns the place of the next event.
func (t *tap) watch(watched bool) cursor {
	t.mu.Lock()
	defer t.mu.Unlock()
	if watched && !t.watched {
		t.ration.second = 0 // What was spent while the tap lingered is not held against a new observer.
	}
	t.watched = watched
	switch now := time.Now(); {
	case watched:
		if t.watchedAt = now; !t.active.Load() {
			t.restart(rand.Uint64() | 1)
		}
	case t.active.Load() && now.Sub(t.watchedAt) > linger:
		t.restart(0)
	}
	return t.at
}

func (t *tap) restart(run uint64) {
	t.at, t.fresh, t.freshBytes = cursor{Run: run}, nil, 0
	t.active.Store(run != 0)
	t.wake()
}

func (t *tap) wake() {
	select {
	case t.due <- struct{}{}:
	default:
	}
}

// admits uses up a number for an event that it sheds.
func (t *tap) admits(subject string) bool {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	admitted := t.ration.take(subject, now)
	if !admitted {
		t.at.Next++
	}
	return admitted
}

func (t *tap) add(event *Event) {
	size := event.fit()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.fresh) == 0 {
		t.wake()
	}
	if t.freshBytes+size <= maxFresh {
		t.fresh, t.freshBytes = append(t.fresh, numbered{t.at.Next, *event}), t.freshBytes+size
		t.ration.spent += size / rationBytes
	}
	t.at.Next++
}

// open takes conn for its own. The function that it returns answers pulls until ctx ends.
func (t *tap) open(conn *nats.Conn, node NodeID) (serve func(ctx context.Context), err error) {
	pulls := make(chan *nats.Msg, maxObservers)
	subscription, err := conn.ChanSubscribe(pullSubject(node), pulls)
	if err = errors.Join(err, conn.Flush()); err != nil {
		conn.Close()
		return nil, err
	}
	return func(ctx context.Context) {
		defer conn.Close()
		t.serve(ctx, pulls)
		// Those who wait hear the broker's last words, and any who come later that it has gone.
		_, _ = subscription.Unsubscribe(), conn.Flush()
		t.answer(nil, pulls)
	}, nil
}

func (t *tap) serve(ctx context.Context, pulls <-chan *nats.Msg) {
	for ctx.Err() == nil {
		var waiting []*nats.Msg
		select {
		case pull := <-pulls:
			waiting = append(waiting, pull)
		case <-t.due:
		case <-ctx.Done():
		}
		// By the wall clock, so that an observer gets the pages of all brokers together.
		select {
		case <-time.After(time.Until(time.Now().Truncate(pullInterval).Add(pullInterval))):
		case <-ctx.Done():
		}
		t.answer(waiting, pulls)
	}
}

func (t *tap) answer(waiting []*nats.Msg, more <-chan *nats.Msg) {
	for range len(more) {
		waiting = append(waiting, <-more)
	}
	t.seal()
	for _, pull := range waiting {
		if from := (cursor{}); answerable(pull) && cbor.Unmarshal(pull.Data, &from) == nil {
			_ = pull.Respond(encode(t.page(from))) // The observer asks again.
		}
	}
}

// seal encodes the fresh events, once for all observers and off every hot path.
func (t *tap) seal() {
	t.mu.Lock()
	fresh, at := t.fresh, t.at
	t.fresh, t.freshBytes = make([]numbered, 0, len(fresh)), 0
	t.mu.Unlock()

	if at.Run != t.sealed.Run {
		t.kept, t.keptBytes, t.oldest = nil, 0, 0
	}
	t.sealed = at
	var events []byte
	for i := range fresh {
		encoded, err := deskEncoding.Marshal(&fresh[i])
		if err != nil {
			panic(fmt.Sprintf("cannot encode a %s event: %v", fresh[i].Event.Kind, err))
		}
		if events = append(events, encoded...); len(events) >= pageBytes/4 || i == len(fresh)-1 {
			t.kept, t.keptBytes = append(t.kept, chunk{fresh[i].Number + 1, events}), t.keptBytes+cap(events)
			events = nil
		}
	}
	for t.keptBytes > maxKept {
		t.oldest, t.keptBytes = t.kept[0].end, t.keptBytes-cap(t.kept[0].events)
		t.kept[0], t.kept = chunk{}, t.kept[1:]
	}
}

// page starts a cursor of another run at the beginning of this one.
func (t *tap) page(from cursor) page {
	if from.Run != t.sealed.Run {
		from.Next = 0
	}
	answer := page{End: t.sealed, Oldest: t.oldest}
	first, _ := slices.BinarySearchFunc(t.kept, from.Next+1, func(c chunk, end int64) int { return int(c.end - end) })
	for i := first; i < len(t.kept); i++ {
		if len(answer.Events) >= pageBytes {
			answer.End.Next, answer.More = t.kept[i-1].end, true
			break
		}
		answer.Events = append(answer.Events, t.kept[i].events...)
	}
	return answer
}
