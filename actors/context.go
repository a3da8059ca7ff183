package actors

import (
	"runtime"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/bus"
)

// Context belongs to one incarnation, and is used only inside its methods.
type Context struct {
	shell     *shell
	proto     actor.Context
	restarted bool
	jobs      jobs
}

// Self returns the actor's own address, which may be passed anywhere.
func (c *Context) Self() *Ref { return c.shell.ref }

// Now returns the time, by the host's clock.
func (c *Context) Now() time.Time { return c.shell.system.Now() }

// Restarted reports whether an earlier incarnation failed.
func (c *Context) Restarted() bool { return c.restarted }

// Spawn starts a child, which stops when this incarnation does.
func (c *Context) Spawn(spec Spec) *Ref { return c.shell.system.spawn(c.proto, c.shell.ref, spec) }

// SendLast sends the actor a message behind all that is waiting for it, and all that is about
// to be. Go runs the goroutine that it woke last, so without the yield each request would pass
// through its actors alone, and share no work with those that came with it.
func (c *Context) SendLast(message any) {
	runtime.Gosched()
	c.Self().Send(message)
}

// After sends the actor a message once, unless this incarnation ends first. A
// handler that wants a period sets the next timer, so a stall releases no burst.
func (c *Context) After(delay time.Duration, message any) *Timer {
	t, self := &Timer{owner: c, message: message}, c.Self()
	t.stop = c.shell.system.AfterFunc(delay, func() { self.Send(t) })
	return t
}

// OnTheBeat is After, for the next time that is a multiple of period. Waking a process costs far
// more than most periodic work does, and work that is done on the beat shares that.
func (c *Context) OnTheBeat(period time.Duration, message any) *Timer {
	return c.After(bus.UntilBeat(c.Now(), period), message)
}

// Timer is a message that is due later.
type Timer struct {
	owner   *Context
	message any
	stop    func() bool
	stopped bool
}

// Stop withdraws the message, even if it is already in the mailbox. Only the
// owning actor may call it. A nil Timer is a stopped one.
func (t *Timer) Stop() {
	if t != nil {
		t.stopped = true
		t.stop()
	}
}

// Tick is what a Ticker sends.
type Tick struct{}

// Ticker serves many actors with one timer. Each asks for one tick at a time,
// so that an idle actor gets none, and an idle ticker does not run.
type Ticker struct {
	host   Host
	period time.Duration

	mu      sync.Mutex
	waiting []*Ref
}

// NewTicker returns a ticker whose ticks come within period of being asked for.
func (s *System) NewTicker(period time.Duration) *Ticker {
	return &Ticker{host: s.Host, period: period}
}

// Request asks for one Tick.
func (t *Ticker) Request(ref *Ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting = append(t.waiting, ref); len(t.waiting) == 1 {
		t.host.AfterFunc(t.period, t.fire)
	}
}

func (t *Ticker) fire() {
	t.mu.Lock()
	waiting := t.waiting
	t.waiting = nil
	t.mu.Unlock()
	for _, ref := range waiting {
		ref.Send(Tick{})
	}
}
