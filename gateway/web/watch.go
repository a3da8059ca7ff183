package web

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/trace"
)

const (
	// maxFeeds bounds the different filters that are watched at once.
	maxFeeds = 16
	// linger is how long a feed outlives the last request for it.
	linger = 2 * time.Second
)

// watch is the process's one observer of the trace, which runs only while some page asks
// for events. Pages poll, because a browser gives a host six connections for all its tabs.
type watch struct {
	ctx     context.Context
	bus     string
	running *sync.WaitGroup
	linger  time.Duration

	mu    sync.Mutex
	feeds map[string]*feed
	// observing is true from the start of run until it finds no feed.
	observing bool
	failure   error
}

func newWatch(ctx context.Context, bus string, running *sync.WaitGroup) *watch {
	return &watch{ctx: ctx, bus: bus, running: running, linger: linger, feeds: map[string]*feed{}}
}

func (t *watch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	news, err := t.read(r.URL.Query())
	if err != nil {
		fail(w, err)
		return
	}
	reply(w, http.StatusOK, news)
}

func (t *watch) read(query url.Values) (news, error) {
	epoch := query.Get("epoch")
	after, _ := whole[int64](query, "after") // Without one, a reader starts at the beginning.
	query.Del("epoch")
	query.Del("after")
	filter, err := readFilter(query)
	if err != nil {
		return news{}, err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	key := query.Encode()
	if t.feeds[key] == nil {
		if len(t.feeds) == maxFeeds {
			return news{}, refusal{http.StatusTooManyRequests, "the trace is being watched under too many filters; close some of the console's tabs"}
		}
		t.feeds[key] = newFeed(filter)
	}
	t.feeds[key].asked = time.Now()
	if !t.observing {
		t.observing, t.failure = true, nil
		t.running.Go(t.run)
	}
	return t.feeds[key].since(epoch, after), t.failure
}

func (t *watch) run() {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	t.running.Go(func() { t.observe(ctx) })
	for ctx.Err() == nil && t.wanted() {
		sleep(ctx, t.linger/4)
	}
}

func (t *watch) wanted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, f := range t.feeds {
		if time.Since(f.asked) > t.linger {
			delete(t.feeds, key)
		}
	}
	t.observing = len(t.feeds) > 0
	return t.observing
}

func (t *watch) observe(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		observer, err := bus.Observe(ctx, t.bus, false)
		t.take(ctx, nil, err)
		if err != nil {
			continue
		}
		for err == nil {
			var events []bus.Event
			events, err = observer.Next()
			t.take(ctx, events, err)
		}
		observer.Close()
	}
}

func (t *watch) take(ctx context.Context, events []bus.Event, failure error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() != nil {
		return // The feeds may be another observer's by now.
	}
	t.failure = failure
	for _, f := range t.feeds {
		f.add(events)
	}
}

func sleep(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
}

func readFilter(query url.Values) (filter trace.Filter, err error) {
	filter = trace.Filter{
		Topic: query.Get("topic"), Group: query.Get("group"), Transaction: query.Get("transaction"),
		Heartbeats: query.Has("heartbeats"), Internal: query.Has("internal"),
	}
	if query.Has("kind") {
		filter.Kinds, err = []string{query.Get("kind")}, trace.CheckKind(query.Get("kind"))
	}
	if err == nil && query.Has("broker") {
		filter.Broker, err = whole[bus.NodeID](query, "broker")
	}
	if err == nil && query.Has("partition") {
		filter.Partition = new(int32)
		*filter.Partition, err = whole[int32](query, "partition")
	}
	if err == nil && query.Has("producer") {
		filter.Producer = new(int64)
		*filter.Producer, err = whole[int64](query, "producer")
	}
	return filter, err
}
