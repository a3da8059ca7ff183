package actors

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/bus"
)

// Pausable is a host on goroutines whose actors can be held up, as by SIGSTOP, or kept
// from any further work, as by SIGKILL. Either way a step that has begun is finished.
type Pausable struct {
	Host
	gate   *bus.Gate
	halted atomic.Bool
}

// NewPausable returns a host on which no step or job begins while gate is shut.
func NewPausable(gate *bus.Gate) *Pausable { return &Pausable{Host: Goroutines, gate: gate} }

// Halt makes every actor refuse, for good, all but the order to stop. So what
// waited at the gate is not acted on when that is opened to stop them.
func (p *Pausable) Halt() { p.halted.Store(true) }

// Go implements Host.
func (p *Pausable) Go(job func()) {
	go func() {
		p.gate.Pass(nil)
		job()
	}()
}

// NewMailbox implements Host.
func (p *Pausable) NewMailbox(watcher actor.MailboxMiddleware) actor.Mailbox {
	return &gatedMailbox{Mailbox: p.Host.NewMailbox(watcher), host: p}
}

// gatedMailbox stands between a mailbox and its actor.
type gatedMailbox struct {
	actor.Mailbox
	actor.MessageInvoker
	host *Pausable
}

func (m *gatedMailbox) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.MessageInvoker = invoker
	m.Mailbox.RegisterHandlers(m, dispatcher)
}

func (m *gatedMailbox) InvokeSystemMessage(message any) {
	m.host.gate.Pass(nil)
	m.MessageInvoker.InvokeSystemMessage(message)
}

func (m *gatedMailbox) InvokeUserMessage(message any) {
	m.host.gate.Pass(nil)
	if _, stop := message.(stopRequest); m.host.halted.Load() && !stop {
		refuse(message)
		return
	}
	m.MessageInvoker.InvokeUserMessage(message)
}
