package actors_test

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
)

// stage is a system in a bubble of fake time, with a record of what its actors did.
type stage struct {
	*actors.System
	tracer *bus.Tracer

	mu     sync.Mutex
	events []string
}

func onStage(t *testing.T, test func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) {
		logger := slog.New(slog.DiscardHandler)
		tracer := bus.NewTracer(1, logger)
		// A dead letter leaves protoactor with a goroutine for a second.
		defer time.Sleep(2 * time.Second)
		s := &stage{System: actors.NewSystem(actors.Goroutines, logger, tracer), tracer: tracer}
		test(t, s)
		// The bubble fails the test if a system with no actors has a goroutine.
		for _, name := range s.Names() {
			if ref := s.Find(name); ref != nil {
				s.Stop(ref)
			}
		}
	})
}

func (s *stage) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, fmt.Sprintf(format, args...))
}

// after lets time pass, and returns what has happened since the last call.
func (s *stage) after(wait time.Duration) []string {
	time.Sleep(wait)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	s.events = nil
	return events
}

// spec describes an actor that notes what it receives, and runs each step that it is sent.
func (s *stage) spec(name string) actors.Spec {
	return actors.Spec{Name: name, New: func() actors.Actor { return &player{stage: s, name: name} }}
}

func (s *stage) spawnChild(parent *actors.Ref, spec actors.Spec) *actors.Ref {
	child := make(chan *actors.Ref)
	parent.Send(step(func(ctx *actors.Context) error {
		child <- ctx.Spawn(spec)
		return nil
	}))
	return <-child
}

type step func(*actors.Context) error

var errBroken = errors.New("broken")

func fail(*actors.Context) error { return errBroken }

type player struct {
	stage *stage
	name  string
	ctx   *actors.Context
}

func (p *player) Start(ctx *actors.Context) error {
	p.ctx = ctx
	p.stage.note("%s starts, restarted=%t", p.name, ctx.Restarted())
	return nil
}

func (p *player) Receive(message any) error {
	switch message := message.(type) {
	case step:
		return message(p.ctx)
	case *request:
		if message.fatal {
			return errBroken
		}
		message.received.Store(true)
	case actors.ChildStopped:
		p.stage.note("%s hears that %s stopped", p.name, message.Child.Name())
	default:
		p.stage.note("%s gets %v", p.name, message)
	}
	return nil
}

func (p *player) Stop(cause error) { p.stage.note("%s stops: %v", p.name, cause) }

type request struct {
	fatal             bool
	received, refused atomic.Bool
}

func (r *request) Refuse() { r.refused.Store(true) }

func TestActorThatPanicsRestartsAloneAtTheSameAddress(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		parent := s.Spawn(s.spec("parent"))
		clumsy, _ := s.spawnChild(parent, s.spec("clumsy")), s.spawnChild(parent, s.spec("sibling"))
		s.after(0)
		clumsy.Crash()
		require.Equal(t, []string{"clumsy stops: panic: crash requested", "clumsy starts, restarted=true"}, s.after(time.Second))
		clumsy.Send("more")
		require.Equal(t, []string{"clumsy gets more"}, s.after(0))

		decisions := s.tracer.Decisions()
		require.Len(t, decisions, 1)
		require.Equal(t, "restart", decisions[0].Kind)
		require.Equal(t, "panic: crash requested", decisions[0].Cause)
	})
}

func TestChildrenStopBeforeTheirFailedParentStartsAgain(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		parent := s.Spawn(s.spec("parent"))
		s.spawnChild(parent, s.spec("child"))
		s.after(0)
		parent.Send(step(fail))
		require.Equal(t, []string{"parent stops: broken", "child stops: <nil>", "parent starts, restarted=true"}, s.after(time.Second))
		require.Nil(t, s.Find("child"))
	})
}

func TestBackOffDoublesUpToItsCapAndNeverGivesUp(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		type failure struct {
			at     time.Time
			inARow int
		}
		var mended atomic.Bool
		failures, spec := make(chan failure, 100), s.spec("stubborn")
		build := spec.New
		spec.New = func() actors.Actor {
			if !mended.Load() {
				panic("cannot start")
			}
			return build()
		}
		spec.Failed = func(_ error, inARow int) { failures <- failure{time.Now(), inARow} }
		ref := s.Spawn(spec)

		last, wait := <-failures, 10*time.Millisecond
		for inARow := 2; inARow <= 80; inARow++ {
			next := <-failures
			require.Equal(t, failure{last.at.Add(wait), inARow}, next)
			last, wait = next, min(2*wait, 5*time.Second)
		}

		mended.Store(true)
		require.Equal(t, []string{"stubborn starts, restarted=true"}, s.after(time.Minute))
		ref.Crash()
		require.Equal(t, 1, (<-failures).inARow, "a minute of health should clear the record")
		<-ref.Stop()
	})
}

func TestRequestIsRefusedAtOnceWhenItsActorCannotServeIt(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		ref := s.Spawn(s.spec("actor"))
		inHand, duringBackOff, served, afterStop := &request{fatal: true}, new(request), new(request), new(request)
		ref.Send(inHand)
		ref.Send(duringBackOff)
		s.after(0)
		require.True(t, inHand.refused.Load())
		require.True(t, duringBackOff.refused.Load())

		s.after(time.Second)
		ref.Send(served)
		<-ref.Stop()
		ref.Send(afterStop)
		s.after(0)
		require.True(t, served.received.Load() && !served.refused.Load())
		require.True(t, afterStop.refused.Load())
	})
}

func TestNoRequestIsDroppedWhileATreeFailsAndStops(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		for round := range 200 {
			temporary := s.spec("temporary")
			temporary.Temporary = true
			top := s.Spawn(s.spec("top"))
			middle := s.spawnChild(top, s.spec("middle"))
			refs := []*actors.Ref{top, middle, s.spawnChild(middle, s.spec("leaf")), s.spawnChild(middle, temporary)}

			requests := make([][20]request, len(refs))
			for i, ref := range refs {
				go func() {
					for j := range requests[i] {
						requests[i][j].fatal = j == (round+7*i)%30
						ref.Send(&requests[i][j])
						runtime.Gosched()
					}
				}()
			}
			for range round % 20 {
				runtime.Gosched()
			}
			<-top.Stop()
			s.after(0)
			for i, ref := range refs {
				<-ref.Done()
				for j := range requests[i] {
					r := &requests[i][j]
					require.NotEqual(t, r.received.Load(), r.refused.Load(), "request %d to %s, in round %d", j, ref.Name(), round)
				}
			}
		}
	})
}

// The parent's order to stop reaches the child first, and then its order to restart.
func TestActorThatFailsAsItsParentStopsStillStops(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		top := s.Spawn(s.spec("top"))
		middle := s.spawnChild(top, s.spec("middle"))
		leaf := s.spawnChild(middle, s.spec("leaf"))
		hold := func(ref *actors.Ref, result error) chan struct{} {
			release := make(chan struct{})
			ref.Send(step(func(*actors.Context) error {
				<-release
				return result
			}))
			return release
		}
		leafBusy, middleFails := hold(leaf, nil), hold(middle, errBroken)
		s.after(0)
		top.Stop()
		s.after(0)
		close(middleFails)
		s.after(0)
		close(leafBusy)
		s.after(time.Minute)
		require.Nil(t, s.Find("middle"))
		<-top.Done()
	})
}

func TestTemporaryActorStopsWhenItFailsAndItsParentIsTold(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		spec := s.spec("connection")
		spec.Temporary = true
		child := s.spawnChild(s.Spawn(s.spec("parent")), spec)
		s.after(0)
		child.Send(step(fail))
		require.Equal(t, []string{"connection stops: broken", "parent hears that connection stopped"}, s.after(time.Minute))
	})
}

type graceless struct{ actors.Actor }

func (graceless) Stop(error) { panic("cannot stop") }

func TestPanicInStopDoesNotKeepAnActorAlive(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		<-s.Spawn(actors.Spec{Name: "graceless", New: func() actors.Actor { return graceless{s.spec("graceless").New()} }}).Stop()
		require.Equal(t, []string{"graceless starts, restarted=false"}, s.after(time.Minute))
	})
}

func TestTimerFiresOnceUnlessItIsStoppedOrItsIncarnationEnds(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		ref := s.Spawn(s.spec("actor"))
		s.after(0)
		ref.Send(step(func(ctx *actors.Context) error {
			ctx.After(time.Second, "kept")
			ctx.After(time.Hour, "meant for the first incarnation")
			withdrawn := ctx.After(time.Millisecond, "withdrawn")
			time.Sleep(2 * time.Millisecond) // It is in the mailbox by now.
			withdrawn.Stop()
			return nil
		}))
		require.Empty(t, s.after(time.Second-1))
		require.Equal(t, []string{"actor gets kept"}, s.after(time.Minute))
		ref.Send(step(fail))
		require.Equal(t, []string{"actor stops: broken", "actor starts, restarted=true"}, s.after(2*time.Hour))
	})
}

func TestTickerGivesOneTickToEachWhoAsks(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		ticker := s.NewTicker(time.Second)
		early, late := s.Spawn(s.spec("early")), s.Spawn(s.spec("late"))
		s.Spawn(s.spec("idle"))
		s.after(0)
		ticker.Request(early)
		require.Empty(t, s.after(time.Second/2))
		ticker.Request(late)
		require.ElementsMatch(t, []string{"early gets {}", "late gets {}"}, s.after(time.Second/2))
		require.Empty(t, s.after(time.Hour))
		ticker.Request(late)
		require.Equal(t, []string{"late gets {}"}, s.after(time.Second))
	})
}

func TestPeriodicWorkFallsDueTogetherWheneverItBegan(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		for range 2 {
			time.Sleep(30 * time.Millisecond)
			s.Spawn(actors.Spec{New: func() actors.Actor {
				return plain{
					start:   func(ctx *actors.Context) { ctx.OnTheBeat(100*time.Millisecond, "due") },
					receive: func(any) { s.note("%s", time.Now().Format("05.000")) },
				}
			}})
		}
		require.Equal(t, []string{"00.100", "00.100"}, s.after(time.Second))
	})
}

// plain is an actor that never fails.
type plain struct {
	start   func(*actors.Context)
	receive func(message any)
}

func (p plain) Start(ctx *actors.Context) error { p.start(ctx); return nil }

func (p plain) Receive(message any) error { p.receive(message); return nil }

func (plain) Stop(error) {}

// BenchmarkTurn wakes an actor for one message, as most requests do several times.
func BenchmarkTurn(b *testing.B) {
	logger, received := slog.New(slog.DiscardHandler), make(chan struct{})
	system := actors.NewSystem(actors.Goroutines, logger, bus.NewTracer(1, logger))
	ref := system.Spawn(actors.Spec{New: func() actors.Actor {
		return plain{start: func(*actors.Context) {}, receive: func(any) { received <- struct{}{} }}
	}})
	defer system.Stop(ref)
	b.ReportAllocs()
	for b.Loop() {
		ref.Send(struct{}{})
		<-received
	}
}

func TestAnActorThatIsFoundCanBeSentTo(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		for range 2000 {
			var finder sync.WaitGroup
			finder.Go(func() {
				found := s.Find("new")
				for found == nil {
					found = s.Find("new")
				}
				s.Stop(found)
			})
			s.Spawn(s.spec("new"))
			finder.Wait()
			require.Empty(t, s.Names())
		}
	})
}
