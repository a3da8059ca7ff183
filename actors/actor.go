// Package actors is all that Troupe asks of protoactor: supervision, addresses
// and timers. It knows nothing of Kafka.
//
// It adds two promises to protoactor's. An actor that fails is restarted alone,
// after a capped back-off, for as long as it takes. And a Request is never
// dropped in silence: it is received, or it is refused.
//
// Mailboxes have no bound, so whoever sends to one owes it a bound.
//
// It is not a supported API; only the root package is.
package actors

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/bus"
)

// Actor is one incarnation of an actor. Its methods never run at the same time.
// A panic or an error from Start or Receive is a failure: the incarnation is
// stopped, with its children, and a new one rebuilds its state in Start.
type Actor interface {
	Start(ctx *Context) error
	Receive(message any) error
	// Stop ends the incarnation, even one whose Start failed, and must answer
	// every request that it has parked. The cause is nil for an orderly stop.
	// Children stop after their parent's Stop.
	Stop(cause error)
}

// Spec describes an actor across its incarnations.
type Spec struct {
	// Name is for people, such as "replica orders/0".
	Name string
	// Subject, if set, is what its failures are filed under.
	Subject bus.Subject
	New     func() Actor
	// Failed, if set, is told of each failure and how many there have been in a
	// row. It runs on the supervisor's goroutine, and must not block.
	Failed func(cause error, inARow int)
	// Temporary stops the actor when it fails, for one that has nothing to
	// rebuild from, such as a client's connection.
	Temporary bool
}

// Request is a message that someone waits on, or that holds a resource.
type Request interface {
	// Refuse is called, on any goroutine, when the actor is stopped or backing
	// off, or fails while it has the request in hand. In that last case the
	// request may already have been answered, so answering must be idempotent.
	Refuse()
}

// ChildStopped tells a parent that a child has stopped for good.
type ChildStopped struct{ Child *Ref }

// Ref is an actor's address. It stays valid through restarts.
type Ref struct {
	name string
	// parent is nil for one that the broker itself supervises.
	parent *Ref
	// mailbox is posted to directly: a PID is looked up again by name once its
	// actor is dead, and would send our requests to the dead letters.
	mailbox actor.Mailbox
	stopped atomic.Bool
	done    chan struct{}
	setback atomic.Pointer[setback]
}

// Name returns the actor's name.
func (r *Ref) Name() string { return r.name }

// Send never blocks. Messages from one goroutine arrive in order.
func (r *Ref) Send(message any) { r.mailbox.PostUserMessage(message) }

// Stop stops the actor once it has received what was sent before, and returns Done.
func (r *Ref) Stop() <-chan struct{} {
	r.Send(stopRequest{})
	return r.done
}

// Done is closed when the actor and all its children have stopped for good.
func (r *Ref) Done() <-chan struct{} { return r.done }

// Crash makes the actor panic, as a bug would.
func (r *Ref) Crash() { r.Send(crashRequest{}) }

type (
	stopRequest  struct{}
	crashRequest struct{}
)

// afterlife refuses the requests that reach a stopped actor's mailbox, which
// protoactor drains without a word.
type afterlife struct{ ref *Ref }

func (a afterlife) MessageReceived(message any) {
	if a.ref.stopped.Load() {
		refuse(message)
	}
}

func (afterlife) MailboxStarted()   {}
func (afterlife) MessagePosted(any) {}
func (afterlife) MailboxEmpty()     {}

func refuse(message any) {
	if request, ok := message.(Request); ok {
		request.Refuse()
	}
}
