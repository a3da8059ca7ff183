package actorstest

import (
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// Process is an actors.Host: one run of one program.
type Process struct {
	*Scheduler
	// Lag is how long a message or a job waits for its turn.
	Lag func() time.Duration

	paused, dead bool
	// held is what has come due during a pause.
	held []*event
}

// NewProcess returns a process whose work waits for a few microseconds.
func (s *Scheduler) NewProcess() *Process {
	return &Process{Scheduler: s, Lag: func() time.Duration { return s.Between(0, 50*time.Microsecond) }}
}

// Pause stops the process as SIGSTOP does, or lets it go on.
func (p *Process) Pause(paused bool) {
	if p.paused = paused; !paused {
		for _, e := range p.held {
			p.add(0, e)
		}
		p.held = nil
	}
}

// Paused reports whether the process is paused.
func (p *Process) Paused() bool { return p.paused }

// Kill ends the process. If it is running, it gets to the end of its step.
func (p *Process) Kill() { p.dead = true }

// Dead reports whether the process has been killed.
func (p *Process) Dead() bool { return p.dead }

// AfterFunc implements actors.Host.
func (p *Process) AfterFunc(delay time.Duration, due func()) (stop func() bool) {
	timer := p.add(delay, &event{run: due, process: p})
	return func() bool {
		pending := timer.run != nil
		timer.run = nil
		return pending
	}
}

// Random implements actors.Host.
func (p *Process) Random() uint64 { return p.Uint64() }

// Go implements actors.Host. A job runs all at once, at some later moment.
func (p *Process) Go(job func()) { p.add(10*p.Lag(), &event{run: job, process: p, work: true}) }

// Await implements actors.Host, by doing this process's work with the clock stopped.
func (p *Process) Await(done <-chan struct{}) {
	for !p.dead {
		select {
		case <-done:
			return
		default:
		}
		var next *event
		for _, e := range slices.Concat(p.held, []*event(p.queue)) {
			if e.process == p && e.work && e.run != nil && (next == nil || e.order < next.order) {
				next = e
			}
		}
		if next == nil {
			panic("a process waits for something that none of its work will bring about")
		}
		next.happen()
	}
}

// Protoactor implements actors.Host.
func (p *Process) Protoactor() *actor.ActorSystem { return p.protoactor }

// NewMailbox implements actors.Host.
func (p *Process) NewMailbox(watcher actor.MailboxMiddleware) actor.Mailbox {
	return &mailbox{process: p, watcher: watcher}
}

// mailbox passes on one message in each turn, so that anything may happen between two.
type mailbox struct {
	process *Process
	watcher actor.MailboxMiddleware
	invoker actor.MessageInvoker

	// system goes before user, which also waits while the mailbox is suspended.
	system, user []any
	suspended    bool
	// busy means that a turn is coming, or is being taken.
	busy bool
}

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}

func (*mailbox) Start() {}

func (m *mailbox) UserMessageCount() int { return len(m.user) }

func (m *mailbox) PostUserMessage(message any) {
	m.user = append(m.user, message)
	m.schedule()
}

func (m *mailbox) PostSystemMessage(message any) {
	m.system = append(m.system, message)
	m.schedule()
}

func (m *mailbox) schedule() {
	if !m.busy && (len(m.system) > 0 || len(m.user) > 0 && !m.suspended) {
		m.busy = true
		m.process.add(m.process.Lag(), &event{run: m.turn, process: m.process, work: true})
	}
}

func (m *mailbox) turn() {
	var message any
	defer func() {
		if reason := recover(); reason != nil {
			m.invoker.EscalateFailure(reason, message)
		}
		m.busy = false
		m.schedule()
	}()
	if len(m.system) == 0 {
		message, m.user = m.user[0], m.user[1:]
		m.invoker.InvokeUserMessage(message)
	} else {
		switch message, m.system = m.system[0], m.system[1:]; message.(type) {
		case *actor.SuspendMailbox:
			m.suspended = true
		case *actor.ResumeMailbox:
			m.suspended = false
		default:
			m.invoker.InvokeSystemMessage(message)
		}
	}
	m.watcher.MessageReceived(message)
}
