package actors

import (
	"fmt"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"
)

// shell is the protoactor actor around an Actor, and outlives its incarnations.
//
// Protoactor backs off by suspending the mailbox, where requests would pile up
// unanswered. So it restarts the shell at once, and the shell does the waiting,
// refusing whatever comes meanwhile.
type shell struct {
	system *System
	spec   Spec
	ref    *Ref

	// current and context are nil between incarnations.
	current Actor
	context *Context
	// stopping is set once no further incarnation may start.
	stopping bool
	history  failureHistory
}

// backOffOver ends the wait before the next incarnation.
type backOffOver struct{}

// Receive implements actor.Actor.
func (s *shell) Receive(proto actor.Context) {
	switch message := proto.Message().(type) {
	case *actor.Started:
		switch {
		case s.stopping:
			// An actor that fails as its parent stops it is then told to restart,
			// and protoactor obeys the later order.
			s.ref.mailbox.PostSystemMessage(&actor.Stop{})
		case s.history.inARow == 0:
			s.incarnate(proto)
		default:
			s.system.AfterFunc(s.history.backOff(), func() { s.ref.Send(backOffOver{}) })
		}
	case backOffOver:
		s.incarnate(proto)
	case stopRequest:
		proto.Stop(proto.Self())
	case *actor.Stopping:
		s.stopping = true
		s.retire(nil)
	case *actor.Stopped:
		s.stopped()
	case *actor.Restarting, *actor.Terminated:
	case *Timer:
		if message.owner == s.context && !message.stopped {
			s.deliver(message.message)
		}
	default:
		s.deliver(message)
	}
}

func (s *shell) incarnate(proto actor.Context) {
	if s.stopping {
		return
	}
	s.ref.revived()
	s.context = &Context{shell: s, proto: proto, restarted: s.history.inARow > 0}
	s.guard(nil, func() error {
		s.current = s.spec.New()
		return s.current.Start(s.context)
	})
}

func (s *shell) stopped() {
	if s.ref.stopped.Swap(true) {
		return // A late Restart revived the shell, though no incarnation.
	}
	// A failure leaves the mailbox suspended, with requests still to refuse.
	s.ref.mailbox.PostSystemMessage(&actor.ResumeMailbox{})
	s.system.forget(s.ref)
	if s.ref.parent != nil {
		s.ref.parent.Send(ChildStopped{Child: s.ref})
	}
	close(s.ref.done)
}

func (s *shell) deliver(message any) {
	if s.current == nil {
		refuse(message)
		return
	}
	s.guard(message, func() error {
		if _, crash := message.(crashRequest); crash {
			panic("crash requested")
		}
		return s.current.Receive(message)
	})
}

// guard runs a step of the actor. If the step fails, it answers the request in
// hand and those parked, and then raises the failure to the supervisor.
func (s *shell) guard(message any, step func() error) {
	cause := s.recovering(step)
	if cause == nil {
		return
	}
	s.ref.failed(cause)
	refuse(message)
	s.retire(cause)
	s.history.add(s.system.Now())
	panic(&failure{spec: &s.spec, cause: cause, history: s.history})
}

func (s *shell) recovering(step func() error) (cause error) {
	defer func() {
		if reason := recover(); reason != nil {
			cause = fmt.Errorf("panic: %v", reason)
			s.system.logger.Error("actor panicked", "actor", s.spec.Name, "cause", reason, "stack", string(debug.Stack()))
		}
	}()
	return step()
}

// retire ends the current incarnation, if there is one. A panic in its Stop
// must not escape: protoactor would restart an actor that was asked to stop.
func (s *shell) retire(cause error) {
	if current := s.current; current != nil {
		s.current = nil
		_ = s.recovering(func() error {
			current.Stop(cause)
			return nil
		})
	}
	s.context = nil
}
