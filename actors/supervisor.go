package actors

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/bus"
)

const (
	firstBackOff = 10 * time.Millisecond
	maxBackOff   = 5 * time.Second
	// forgiveAfter is how long an actor must go without failing for its next
	// failure to count as a first.
	forgiveAfter = 30 * time.Second
)

type failureHistory struct {
	inARow int
	last   time.Time
}

func (h *failureHistory) add(now time.Time) {
	if now.Sub(h.last) > forgiveAfter {
		h.inARow = 0
	}
	h.inARow++
	h.last = now
}

// backOff doubles with each failure in a row, up to maxBackOff.
func (h *failureHistory) backOff() time.Duration {
	return min(firstBackOff<<min(h.inARow-1, 16), maxBackOff)
}

// failure is what a shell panics with.
type failure struct {
	spec    *Spec
	cause   error
	history failureHistory
}

// supervisor is the strategy of every parent: one for one, and never giving up.
// Protoactor's own strategies stop a child silently, or back off without a cap.
type supervisor struct{ tracer *bus.Tracer }

// HandleFailure implements actor.SupervisorStrategy.
func (s *supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	failed, ok := reason.(*failure)
	if !ok {
		panic(fmt.Sprintf("actor %v panicked outside its guard: %v", child, reason))
	}
	decision := bus.Decision{Kind: "restart", Cause: failed.cause.Error(), Level: slog.LevelError, Subject: failed.spec.Subject}
	decision.About = map[string]string{"actor": failed.spec.Name}
	if failed.spec.Temporary {
		decision.Kind, decision.Detail = "stop", failed.spec.Name+" is stopped"
	} else {
		decision.Detail = fmt.Sprintf("%s restarts in %v, after failure %d in a row",
			failed.spec.Name, failed.history.backOff(), failed.history.inARow)
	}
	s.tracer.Decide(decision)
	if failed.spec.Failed != nil {
		failed.spec.Failed(failed.cause, failed.history.inARow)
	}
	if failed.spec.Temporary {
		parent.StopChildren(child)
	} else {
		parent.RestartChildren(child)
	}
}
