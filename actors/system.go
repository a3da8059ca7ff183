package actors

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/bus"
)

// System is one broker's tree of actors.
type System struct {
	Host
	proto      *actor.ActorSystem
	supervisor *supervisor
	dispatcher dispatcher
	logger     *slog.Logger

	mu sync.Mutex
	// live numbers the actors from 1, in the order of their spawning.
	live    map[*Ref]uint64
	spawned uint64
}

// NewSystem returns an empty tree. Its owner stops the actors that it spawns.
func NewSystem(host Host, logger *slog.Logger, tracer *bus.Tracer) *System {
	return &System{
		Host: host, proto: host.Protoactor(), supervisor: &supervisor{tracer: tracer},
		logger: logger, live: map[*Ref]uint64{},
	}
}

// Spawn starts an actor that the broker itself supervises.
func (s *System) Spawn(spec Spec) *Ref {
	return s.spawn(s.proto.Root.Copy().WithGuardian(s.supervisor), nil, spec)
}

// Stop stops an actor, and returns once it and its children have.
func (s *System) Stop(ref *Ref) { s.Await(ref.Stop()) }

func (s *System) spawn(spawner actor.SpawnerContext, parent *Ref, spec Spec) *Ref {
	ref := &Ref{name: spec.Name, parent: parent, done: make(chan struct{})}
	ref.mailbox = s.NewMailbox(afterlife{ref})
	shell := &shell{system: s, spec: spec, ref: ref}
	// Names are left to protoactor, which makes each unique: a PID has no
	// incarnation, so one that was reused could restart a healthy successor.
	spawner.Spawn(actor.PropsFromProducer(func() actor.Actor { return shell },
		actor.WithMailbox(func() actor.Mailbox { return enrolling{ref.mailbox, func() { s.enrol(ref) }} }),
		actor.WithDispatcher(&s.dispatcher),
		actor.WithSupervisor(s.supervisor)))
	return ref
}

// enrolling lets Find see an actor once its mailbox can take a message, and before the actor runs.
type enrolling struct {
	actor.Mailbox
	enrol func()
}

func (m enrolling) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.Mailbox.RegisterHandlers(invoker, dispatcher)
	m.enrol()
}

func (s *System) enrol(ref *Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spawned++
	s.live[ref] = s.spawned
	s.dispatcher.keep(true)
}

// Find returns the latest live actor of that name, or nil.
func (s *System) Find(name string) (found *Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, number := range s.live {
		if ref.name == name && number > s.live[found] {
			found = ref
		}
	}
	return found
}

// Names lists the live actors, sorted.
func (s *System) Names() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref := range s.live {
		names = append(names, ref.name)
	}
	slices.Sort(names)
	return names
}

func (s *System) forget(ref *Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, ref)
	s.dispatcher.keep(len(s.live) > 0)
}
