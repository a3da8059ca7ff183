package actors

import (
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// Host is where a system gets its time, its chance and its turns on a processor.
// Actors take all three from here, so that a simulator can decide them by a seed.
type Host interface {
	Now() time.Time
	// AfterFunc calls due, on any goroutine, unless stop is called first.
	AfterFunc(delay time.Duration, due func()) (stop func() bool)
	Random() uint64
	// Go runs a job beside the actors.
	Go(job func())
	// Await blocks the caller, and nobody else, until done is closed.
	Await(done <-chan struct{})
	// Protoactor returns the system in which actors are registered, each under a name of its own.
	Protoactor() *actor.ActorSystem
	// NewMailbox makes an actor's mailbox, which tells watcher of each message that it has passed on.
	NewMailbox(watcher actor.MailboxMiddleware) actor.Mailbox
}

// Goroutines is the host of a real broker.
var Goroutines Host = goroutines{}

type goroutines struct{}

func (goroutines) Now() time.Time { return time.Now() }

func (goroutines) AfterFunc(delay time.Duration, due func()) func() bool {
	return time.AfterFunc(delay, due).Stop
}

func (goroutines) Random() uint64 { return rand.Uint64() }

func (goroutines) Go(job func()) { go job() }

func (goroutines) Await(done <-chan struct{}) { <-done }

func (goroutines) Protoactor() *actor.ActorSystem {
	// We log failures ourselves, with their stacks.
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
}

func (goroutines) NewMailbox(watcher actor.MailboxMiddleware) actor.Mailbox {
	return actor.UnboundedLockfree(watcher)()
}

// jobs counts the work that an incarnation has running beside it.
type jobs struct {
	mu      sync.Mutex
	running int
	// idle is closed when running falls to 0.
	idle chan struct{}
}

// Go runs a job off the actor, for work such as a sync that would hold up its
// mailbox. The job must end without the actor's help.
func (c *Context) Go(job func()) {
	j := &c.jobs
	j.mu.Lock()
	if j.running++; j.running == 1 {
		j.idle = make(chan struct{})
	}
	j.mu.Unlock()
	c.shell.system.Go(func() {
		job()
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.running--; j.running == 0 {
			close(j.idle)
		}
	})
}

// AwaitJobs returns once all that Go has started has ended.
func (c *Context) AwaitJobs() {
	if idle := c.jobs.idle; idle != nil { // Only the actor sets it.
		c.shell.system.Await(idle)
	}
}
