package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// A fault is a kind of harm. Some involve one of the victim's peers too.
type fault struct {
	name     string
	usesPeer bool
	// strike returns errSpared if the cluster's state rules the fault out.
	strike func(s *saboteur, ctx context.Context, victim, peer *cluster.Broker) (remedy, error)
}

func (f *fault) kind() string { return "faults: " + f.name }

// A remedy undoes a fault. Where two overlap, the first remedy may undo both.
type remedy func(context.Context) error

var errSpared = errors.New("spared")

var faults = []fault{
	{"kill -9", false, func(s *saboteur, _ context.Context, victim, _ *cluster.Broker) (remedy, error) {
		return s.kill(victim)
	}},
	{"kill -9 of two", true, func(s *saboteur, _ context.Context, victim, peer *cluster.Broker) (remedy, error) {
		return s.kill(victim, peer)
	}},
	{"kill -9 of all", false, func(s *saboteur, _ context.Context, _, _ *cluster.Broker) (remedy, error) {
		return s.kill(s.cluster.Brokers...)
	}},
	{"SIGTERM", false, (*saboteur).terminate},
	{"SIGSTOP", false, (*saboteur).pause},
	{"wiped disk", false, (*saboteur).wipe},
	{"link cut one way", true, func(_ *saboteur, _ context.Context, victim, peer *cluster.Broker) (remedy, error) {
		return cut(peer.LinkTo(victim)) // The peer hears nothing from the victim.
	}},
	{"link cut both ways", true, func(_ *saboteur, _ context.Context, victim, peer *cluster.Broker) (remedy, error) {
		return cut(peer.LinkTo(victim), victim.LinkTo(peer))
	}},
	{"isolation", false, func(_ *saboteur, _ context.Context, victim, _ *cluster.Broker) (remedy, error) {
		var links []*cluster.Link
		for _, peer := range victim.Peers() {
			links = append(links, peer.LinkTo(victim), victim.LinkTo(peer))
		}
		return cut(links...)
	}},
	// A slow broker stays in sync, so under the quorum rule the next election has unequal logs to choose from.
	{"slow links", false, func(_ *saboteur, _ context.Context, victim, _ *cluster.Broker) (remedy, error) {
		victim.Slow(400 * time.Millisecond)
		return func(context.Context) error { victim.Slow(0); return nil }, nil
	}},
}

// A saboteur does to a cluster what a schedule says.
type saboteur struct {
	cluster *cluster.Cluster
	tally   *tally
	note    func(format string, args ...any)

	paused map[*cluster.Broker]bool
	// wiped is the last broker to have lost its disk, until it is seen to be repaired.
	wiped *cluster.Broker
}

func newSaboteur(c *cluster.Cluster, tally *tally, note func(string, ...any)) *saboteur {
	return &saboteur{cluster: c, tally: tally, note: note, paused: map[*cluster.Broker]bool{}}
}

// play leaves every broker running, and every link whole.
func (s *saboteur) play(ctx context.Context, e episode) error {
	remedies, names := make([]remedy, len(e.strikes)), make([]string, len(e.strikes))
	for i, planned := range e.strikes {
		victim, role := s.aim(ctx, planned)
		peer := victim.Peers()[planned.peer%(cluster.Size-1)]
		names[i] = fmt.Sprintf("%s: broker %d%s", planned.fault.name, victim.ID, role)
		if planned.fault.usesPeer {
			names[i] += fmt.Sprintf(", with broker %d", peer.ID)
		}
		s.note("%s", names[i])
		var err error
		switch remedies[i], err = planned.fault.strike(s, ctx, victim, peer); {
		case errors.Is(err, errSpared):
			s.note("  %v", err)
		case err != nil:
			return err
		default:
			s.tally.add(planned.fault.kind(), 1)
		}
		if !sleep(ctx, planned.then) {
			return ctx.Err()
		}
	}
	for _, i := range e.healing {
		if remedies[i] != nil {
			s.note("  healed: %s", names[i])
			if err := remedies[i](ctx); err != nil {
				return err
			}
		}
		sleep(ctx, e.strikes[i].afterHealing)
	}
	sleep(ctx, e.calm)
	s.checkRepair(ctx)
	return ctx.Err()
}

func (s *saboteur) awake(b *cluster.Broker) bool { return b.Running() && !s.paused[b] }

// aim takes the word of the first broker that answers, and else any broker will do.
func (s *saboteur) aim(ctx context.Context, planned strike) (victim *cluster.Broker, role string) {
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	for _, witness := range s.cluster.Brokers {
		if planned.aim == atAnyBroker || !s.awake(witness) {
			continue
		}
		metadata, err := witness.Metadata(ctx)
		if err != nil || len(metadata.Topics) == 0 {
			continue
		}
		id, role := metadata.ControllerID, " (the controller)"
		if topic := metadata.Topics[planned.victim%len(metadata.Topics)]; planned.aim == atALeader && len(topic.Partitions) > 0 {
			partition := topic.Partitions[planned.victim/len(metadata.Topics)%len(topic.Partitions)]
			id, role = partition.Leader, fmt.Sprintf(" (the leader of %s/%d)", *topic.Topic, partition.Partition)
		}
		if id > 0 {
			return s.cluster.Brokers[id-1], role
		}
	}
	return s.cluster.Brokers[planned.victim%cluster.Size], ""
}

func (s *saboteur) kill(victims ...*cluster.Broker) (remedy, error) {
	running := false
	for _, victim := range victims {
		if err := victim.Crash(); err != nil {
			return nil, err // A kill would hide it.
		}
		if victim.Running() {
			// All freeze before any is reaped, so that none outlives another by long enough to act.
			if err := victim.Pause(); err != nil {
				return nil, err
			}
			running = true
		}
	}
	if !running {
		return nil, fmt.Errorf("%w: it is down", errSpared)
	}
	for _, victim := range victims {
		victim.Kill()
		delete(s.paused, victim)
	}
	return s.revive(victims...), nil
}

func (s *saboteur) terminate(ctx context.Context, victim, _ *cluster.Broker) (remedy, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// A process that has yet to open a port may have yet to catch signals.
	if !s.awake(victim) || errors.Is(victim.Serving(ctx), syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("%w: it is down, paused or barely started", errSpared)
	}
	return s.revive(victim), victim.Stop(ctx)
}

func (s *saboteur) pause(_ context.Context, victim, _ *cluster.Broker) (remedy, error) {
	if !s.awake(victim) {
		return nil, fmt.Errorf("%w: it is down or paused", errSpared)
	}
	s.paused[victim] = true
	return s.revive(victim), victim.Pause()
}

// wipe keeps to what min.insync.replicas=2 promises to survive, which is the loss of one copy at a time.
func (s *saboteur) wipe(ctx context.Context, victim, _ *cluster.Broker) (remedy, error) {
	if s.checkRepair(ctx); s.wiped != nil {
		return nil, fmt.Errorf("%w: broker %d has not recovered from its own", errSpared, s.wiped.ID)
	}
	if err := victim.Crash(); err != nil {
		return nil, err
	}
	s.wiped = victim
	delete(s.paused, victim)
	return s.revive(victim), victim.Wipe()
}

// checkRepair asks the wiped broker itself, since another's view may date from before the
// wipe. It serves only once it has its metadata vote, and knows that it left every ISR.
func (s *saboteur) checkRepair(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if s.wiped != nil && s.awake(s.wiped) && whole(ctx, s.wiped) == nil {
		s.note("broker %d has recovered from its wipe", s.wiped.ID)
		s.wiped = nil
	}
}

func (s *saboteur) revive(brokers ...*cluster.Broker) remedy {
	return func(ctx context.Context) (err error) {
		for _, b := range brokers {
			if s.paused[b] {
				delete(s.paused, b)
				err = errors.Join(err, b.Resume())
			} else if !b.Running() {
				err = errors.Join(err, b.Launch(ctx))
			}
		}
		return err
	}
}

func (s *saboteur) reviveAll(ctx context.Context) error { return s.revive(s.cluster.Brokers...)(ctx) }

func cut(links ...*cluster.Link) (remedy, error) {
	each := func(change func(*cluster.Link) error) (err error) {
		for _, link := range links {
			err = errors.Join(err, change(link))
		}
		return err
	}
	return func(context.Context) error { return each((*cluster.Link).Mend) }, each((*cluster.Link).Cut)
}
