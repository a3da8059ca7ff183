package gateway

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// task is a request that has started. Its methods run on the connection's actor,
// once it is the oldest there. Whatever else moves it on nudges the connection.
type task interface {
	// advance reports whether the reply can be made, and if not, the deadline at
	// which to ask again. The zero time means that a nudge is sure to come.
	advance(now time.Time) (done bool, deadline time.Time)
	// reply appends the reply to c.ready. An error closes the connection instead.
	reply(c *connection, r *request) error
}

// answered is a task whose response is complete.
type answered struct{ response kmsg.Response }

func (answered) advance(time.Time) (bool, time.Time) { return true, time.Time{} }

func (a answered) reply(c *connection, r *request) error {
	c.traceReply(r, a.response)
	return c.ready.appendResponse(r, a.response)
}

// errand is a task that blocks, and so runs off the actor.
type errand struct {
	answered
	done atomic.Bool
}

// startErrand runs work, which must return soon after its context ends.
func (c *connection) startErrand(timeout time.Duration, work func(context.Context) kmsg.Response) task {
	return c.runErrand(func() kmsg.Response {
		ctx, cancel := context.WithTimeout(c.ctx, timeout)
		defer cancel()
		return work(ctx)
	})
}

func (c *connection) runErrand(work func() kmsg.Response) task {
	e := new(errand)
	c.background(func() {
		e.response = work()
		e.done.Store(true)
		c.nudge()
	})
	return e
}

func (e *errand) advance(time.Time) (bool, time.Time) { return e.done.Load(), time.Time{} }

// replicaPatience is how long a replica has for what it should answer at once.
const replicaPatience = 5 * time.Second

// gathering is a task whose response is filled in by replicas. Each partition in
// it starts out as timed out, so at the deadline the response is ready as it is.
type gathering struct {
	answered
	connection *connection
	deadline   time.Time

	mu sync.Mutex
	// awaited counts the answers still to come, and one more until start.
	awaited int
	// sealed means that the response belongs to the actor again.
	sealed bool
}

func newGathering(c *connection, response kmsg.Response, patience time.Duration) *gathering {
	return &gathering{answered: answered{response}, connection: c, deadline: time.Now().Add(patience), awaited: 1}
}

// expect must precede each request to a replica.
func (g *gathering) expect() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.awaited++
}

// start says that every request has been sent.
func (g *gathering) start() { g.count(func() {}) }

// record takes a replica's answer, on any goroutine. It calls fill unless the
// response has left.
func (g *gathering) record(fill func()) {
	if g.count(fill) {
		g.connection.nudge()
	}
}

func (g *gathering) count(fill func()) (complete bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.sealed {
		fill()
	}
	g.awaited--
	return g.awaited == 0
}

func (g *gathering) advance(now time.Time) (bool, time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sealed = g.awaited == 0 || !now.Before(g.deadline)
	return g.sealed, g.deadline
}
