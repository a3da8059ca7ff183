package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/partitions/catalog"
)

// maxLinkFaults bounds the cuts, delays and drops that each message of a broker is held against.
const maxLinkFaults = 64

// Cause implements fault.Process.
func (p *Process) Cause(f fault.Fault) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	starting := fault.BadRequestf("%v has not finished starting; wait until it is ready", cmp.Or(f.Broker, p.seats[0].options.ID))
	if p.kinds == nil {
		return starting
	}
	if f.Action == fault.Heal {
		return p.heal(f.Broker)
	}
	seats := slices.DeleteFunc(slices.Clone(p.seats), func(s *seat) bool { return f.Broker != 0 && s.options.ID != f.Broker })
	if len(seats) == 0 {
		return fault.BadRequestf("%v does not run at %s; check --peers", f.Broker, p.BusAddr())
	}
	switch f.Action {
	case fault.Cut, fault.Delay, fault.Drop:
		return p.impair(f, seats)
	case fault.LoseProduceReply:
		armed := &p.loseAnyReply
		if f.Broker != 0 {
			armed = &seats[0].loseReply
		}
		p.announce(f, "")
		armed.Store(true)
		return nil
	}
	if !p.ready.Load() { // Start would take the fault for a failure.
		return starting
	}
	return p.strike(f, seats[0])
}

// strike causes a fault of one broker. One that is in force already is no error.
func (p *Process) strike(f fault.Fault, s *seat) error {
	b := s.broker.Load()
	switch {
	case f.Action == fault.Restart:
		return p.restart(s)
	case f.Action == fault.LosePower:
		return p.losePower(f, s)
	case f.Action == fault.Kill && b != nil:
		p.announce(f, "")
		return s.stop(killed)
	case f.Action == fault.Kill, f.Action == s.down:
		return nil
	case b == nil:
		return fault.BadRequestf("%v; restart it first", fault.Fault{Action: s.down, Broker: f.Broker})
	case f.Action == fault.Resume && !b.Paused():
		return fault.BadRequestf("%v is not paused, so there is nothing to resume", f.Broker)
	case f.Action == fault.Resume:
		p.resume(b)
	case f.Action == fault.Pause:
		if !b.Paused() {
			b.node.Gate().Shut()
			p.announce(f, "")
		}
	case b.Paused():
		return fault.BadRequestf("%v is paused; resume it first", f.Broker)
	case f.Action == fault.Crash:
		actor := b.Actors().Find(f.Actor)
		if actor == nil {
			return fault.Unknown("actor", f.Actor, b.Actors().Names())
		}
		p.announce(f, "")
		actor.Crash()
	case !b.Serving():
		return fault.BadRequestf("%v has no replicas to stop, since it is still waiting to join its cluster", f.Broker)
	default:
		p.announce(f, "")
		b.stopReplicas()
		s.down = fault.StopReplicas
		s.keepPorts()
	}
	return nil
}

func (p *Process) losePower(f fault.Fault, s *seat) error {
	// Only a broker that runs can trace, so the last one here has to do it beforehand.
	last := !slices.ContainsFunc(p.Brokers(), func(b *Broker) bool { return b.id != f.Broker })
	if last {
		p.announce(f, "")
	}
	_ = s.stop(killed) // What it failed to store is about to be lost anyway.
	s.down = fault.LosePower
	lost, err := s.volume.LosePower()
	if err != nil {
		return fmt.Errorf("%v is killed, but its files could not be cut back: %w", f.Broker, err)
	}
	if !last {
		p.announce(f, fmt.Sprintf(", and with it %d bytes that it had not synced", lost))
	}
	return nil
}

// restart first stops a broker that serves as SIGTERM would, and any other as SIGKILL would.
func (p *Process) restart(s *seat) error {
	how, was := killed, "; it was running"
	if b := s.broker.Load(); s.down != "" {
		was = "; until now, " + fault.Fault{Action: s.down, Broker: s.options.ID}.String()
	} else if b.Paused() {
		was = "; it was paused"
	} else {
		how = handover
	}
	if err := errors.Join(s.stop(how), s.start()); err != nil {
		return fmt.Errorf("cannot restart %v: %w", s.options.ID, err)
	}
	p.announce(fault.Fault{Action: fault.Restart, Broker: s.options.ID}, was)
	return nil
}

func (p *Process) resume(b *Broker) {
	if b.Paused() {
		p.announce(fault.Fault{Action: fault.Resume, Broker: b.id}, "")
		b.node.Gate().Open()
	}
}

// impair replaces a fault that differs only in how long it delays.
func (p *Process) impair(f fault.Fault, seats []*seat) error {
	for _, kind := range f.Kinds {
		if !slices.Contains(p.kinds, kind) {
			return fault.Unknown("kind of bus message", kind, p.kinds)
		}
	}
	f.Kinds = slices.Compact(slices.Sorted(slices.Values(f.Kinds)))
	same := func(old fault.Fault) bool {
		return old.Action == f.Action && old.Broker == f.Broker && old.To == f.To && old.OneWay == f.OneWay && slices.Equal(old.Kinds, f.Kinds)
	}
	for _, s := range seats {
		if len(s.links) >= maxLinkFaults && !slices.ContainsFunc(s.links, same) {
			return fault.BadRequestf("%v has %d faults of its links, which is the most; heal it first", s.options.ID, maxLinkFaults)
		}
	}
	p.announce(f, "")
	for _, s := range seats {
		s.setLinks(append(slices.DeleteFunc(s.links, same), f))
	}
	return nil
}

func (s *seat) setLinks(links []fault.Fault) {
	s.links = links
	if b := s.broker.Load(); b != nil {
		b.node.Impair(s.impairments()...)
	}
}

func (s *seat) impairments() (all []bus.Impairment) {
	for _, f := range s.links {
		all = append(all, bus.Impairment{
			Peer: f.To, Mute: f.Action == fault.Cut, Deaf: f.Action == fault.Cut && !f.OneWay,
			Drop: f.Action == fault.Drop, Delay: time.Duration(f.DelayMs) * time.Millisecond, Kinds: f.Kinds,
		})
	}
	return all
}

// heal ends the faults that name a broker, or with 0 all of them.
func (p *Process) heal(broker catalog.BrokerID) (err error) {
	names := func(id catalog.BrokerID) bool { return broker == 0 || broker == id }
	ends := func(f fault.Fault) bool { return names(f.Broker) || names(f.To) }
	for _, f := range p.inForce() {
		// The rest are announced as they are ended.
		if ends(f) && slices.Contains([]fault.Action{fault.Cut, fault.Delay, fault.Drop, fault.LoseProduceReply}, f.Action) {
			p.trace(f.Broker, bus.Decision{Kind: "heal", Summary: bus.Summary{Detail: "no longer so: " + f.String()}, Cause: askedFor})
		}
	}
	if broker == 0 {
		p.loseAnyReply.Store(false)
	}
	for _, s := range p.seats {
		s.setLinks(slices.DeleteFunc(s.links, ends))
	}
	for _, s := range p.seats {
		if names(s.options.ID) {
			if s.loseReply.Store(false); s.down == "" {
				p.resume(s.broker.Load())
			} else {
				err = errors.Join(err, p.restart(s))
			}
		}
	}
	return err
}

// losesReply is asked about every Produce reply, and so only loads while nothing is to be lost.
func (p *Process) losesReply(s *seat) bool {
	lost := s.loseReply.Load() && s.loseReply.Swap(false) || p.loseAnyReply.Load() && p.loseAnyReply.Swap(false)
	if lost {
		detail := fmt.Sprintf("%v has carried out a Produce request, and closes the connection in place of the reply", s.options.ID)
		p.trace(s.options.ID, bus.Decision{Kind: "fault", Summary: bus.Summary{Detail: detail}, Cause: askedFor, Level: slog.LevelWarn})
	}
	return lost
}

const askedFor = "someone asked for it"

// Witness implements fault.Process.
func (p *Process) Witness(f fault.Fault) { p.announce(f, " (this broker was told by its peer)") }

func (p *Process) announce(f fault.Fault, more string) {
	decision := bus.Decision{Kind: "fault", Summary: bus.Summary{Detail: f.String() + more}, Cause: askedFor, Level: slog.LevelWarn, Facts: bus.NewFacts(f)}
	if f.Action == fault.Restart || f.Action == fault.Resume {
		decision.Kind, decision.Level = "heal", slog.LevelInfo
	}
	p.trace(f.Broker, decision)
}

// trace records a decision about a broker. That broker's history may be about to end,
// or to be out of reach, so the one that keeps it is another wherever there is one.
func (p *Process) trace(about catalog.BrokerID, decision bus.Decision) {
	if about != 0 {
		decision.Subject, decision.About = about.Subject(), map[string]string{"broker": strconv.Itoa(int(about))}
	}
	brokers := p.Brokers()
	if len(brokers) == 0 {
		bus.NewTracer(about, p.logger).Decide(decision)
		return
	}
	witness := max(slices.IndexFunc(brokers, func(b *Broker) bool { return b.id != about && !b.Paused() }), 0)
	brokers[witness].node.Tracer().Decide(decision)
}

// State implements fault.Process.
func (p *Process) State() fault.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := fault.State{InForce: p.inForce()}
	for _, b := range p.Brokers() {
		state.Brokers = append(state.Brokers, b.status())
	}
	return state
}

func (p *Process) inForce() (faults []fault.Fault) {
	if p.loseAnyReply.Load() {
		faults = append(faults, fault.Fault{Action: fault.LoseProduceReply})
	}
	for _, s := range p.seats {
		id := s.options.ID
		if s.down != "" {
			faults = append(faults, fault.Fault{Action: s.down, Broker: id})
		}
		if b := s.broker.Load(); b != nil && b.Paused() {
			faults = append(faults, fault.Fault{Action: fault.Pause, Broker: id})
		}
		if s.loseReply.Load() {
			faults = append(faults, fault.Fault{Action: fault.LoseProduceReply, Broker: id})
		}
		for _, link := range s.links {
			if link.Broker != 0 || s == p.seats[0] { // Each seat holds what was asked of all.
				faults = append(faults, link)
			}
		}
	}
	return faults
}
