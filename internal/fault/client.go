package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/troupe/troupe/bus"
)

const (
	// patience bounds a whole call, whatever its context allows.
	patience = time.Minute
	// statePatience is how long a process has to say how it is.
	statePatience = 10 * time.Second
)

// ErrNoBus means that the address which was given led to no cluster.
var ErrNoBus = errors.New("cannot reach a bus")

// Cause causes a fault in the cluster that has a bus at busAddress. If the fault takes a
// broker away or brings one back, it returns once the cluster has settled, where that can
// be counted on. The error may be ErrNotAllowed or a BadRequest.
func Cause(ctx context.Context, busAddress string, f Fault) error {
	if err := f.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c, err := find(ctx, busAddress)
	if err != nil {
		return err
	}
	targets, err := c.concernedWith(f)
	if err != nil {
		return err
	}
	for _, target := range targets {
		target.ask(ctx, request{Fault: &f})
		err = cmp.Or(err, target.err)
	}
	if err != nil {
		return err
	}
	witness := slices.IndexFunc(c, func(p *process) bool { return p != targets[0] && len(p.state.Brokers) > 0 })
	if witness >= 0 && slices.Contains([]Action{Kill, LosePower, Pause, Restart}, f.Action) {
		c[witness].ask(ctx, request{Fault: &f, Elsewhere: true})
	}
	if slices.Contains([]Action{Kill, LosePower, StopReplicas, Restart, Resume, Heal}, f.Action) {
		return c.settle(ctx, f)
	}
	return nil
}

// List returns the faults that are in force, by broker. The error may be ErrNotAllowed.
func List(ctx context.Context, busAddress string) ([]Fault, error) {
	c, err := find(ctx, busAddress)
	if err != nil {
		return nil, err
	}
	return c.inForce(), nil
}

// cluster is every process that one of them knows of, in the order of their brokers' ids.
type cluster []*process

type process struct {
	address string
	brokers []bus.NodeID
	// state is its latest answer, unless err says why there is none.
	state State
	err   error
}

// find fails unless some process allows faults.
func find(ctx context.Context, busAddress string) (cluster, error) {
	roster, err := bus.Roster(ctx, busAddress)
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrNoBus, busAddress, err)
	}
	var c cluster
	for _, id := range slices.Sorted(maps.Keys(roster)) {
		at := slices.IndexFunc(c, func(p *process) bool { return p.address == roster[id] })
		if at < 0 {
			at, c = len(c), append(c, &process{address: roster[id]})
		}
		c[at].brokers = append(c[at].brokers, id)
	}
	c.refresh(ctx)
	if len(c.answering()) > 0 {
		return c, nil
	}
	for _, p := range c {
		if p.address == busAddress {
			return nil, p.err
		}
	}
	return nil, fmt.Errorf("no broker has started at %s yet", busAddress)
}

func (c cluster) answering() cluster {
	return slices.DeleteFunc(slices.Clone(c), func(p *process) bool { return p.err != nil })
}

// refresh leaves alone a process that has failed to answer, since it might take as long again.
func (c cluster) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, statePatience)
	defer cancel()
	var asking sync.WaitGroup
	for _, p := range c.answering() {
		asking.Go(func() { p.ask(ctx, request{}) })
	}
	asking.Wait()
}

func (p *process) ask(ctx context.Context, asked request) {
	matter := desk
	if asked.Fault == nil {
		matter = stateDesk
	}
	answer, err := matter.Ask(ctx, p.address, p.brokers[0], asked)
	switch p.state, p.err = answer.State, err; {
	case errors.As(err, new(bus.Refusal)):
	case errors.As(err, new(bus.Denial)):
		p.err = fmt.Errorf("%v at %s: %w", p.brokers[0], p.address, err)
	case err != nil:
		p.err = fmt.Errorf("cannot reach %v at %s: %w", p.brokers[0], p.address, err)
	case answer.NotAllowed:
		p.err = fmt.Errorf("%v: %w", p.brokers[0], ErrNotAllowed)
	case answer.BadRequest != "":
		p.err = answer.BadRequest
	}
}

func (c cluster) brokers() (ids []bus.NodeID) {
	for _, p := range c {
		ids = append(ids, p.brokers...)
	}
	return ids
}

func (c cluster) inForce() []Fault {
	faults := []Fault{}
	for _, p := range c {
		faults = append(faults, p.state.InForce...)
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return cmp.Compare(a.Broker, b.Broker) })
	// Each process lists what was asked of every broker.
	for i := len(faults) - 1; i > 0; i-- {
		if slices.ContainsFunc(faults[:i], func(f Fault) bool { return f.String() == faults[i].String() }) {
			faults = slices.Delete(faults, i, i+1)
		}
	}
	return faults
}

// concernedWith returns the processes that must be told of a fault, if all of them can be.
func (c cluster) concernedWith(f Fault) (cluster, error) {
	for _, id := range []bus.NodeID{f.Broker, f.To} {
		if known := c.brokers(); id != 0 && !slices.Contains(known, id) {
			return nil, UnknownBroker(id, known)
		}
	}
	for _, p := range c {
		switch named := slices.Contains(p.brokers, f.Broker); {
		case named && p.err != nil, f.Broker == 0 && f.Action != Heal && errors.Is(p.err, ErrNotAllowed):
			return nil, p.err
		case named && f.Action != Heal: // A link is healed at whichever end it was broken.
			return cluster{p}, nil
		}
	}
	return c.answering(), nil
}

// UnknownBroker is the BadRequest for an id that is not among those known.
func UnknownBroker(id bus.NodeID, known []bus.NodeID) error {
	names := make([]string, len(known))
	for i, one := range known {
		names[i] = strconv.Itoa(int(one))
	}
	return Unknown("broker", strconv.Itoa(int(id)), names)
}
