package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"
)

// patience bounds a round, or a step of a warm-up. It turns a hang into a message.
const patience = 5 * time.Minute

// A contest runs benchmarks, and leaves their figures with its entrants.
type contest struct {
	plan
	entrants []*entrant
	// measures is in the order in which they were first found.
	measures []measure
}

func (c *contest) run(ctx context.Context, benchmarks []benchmark) (err error) {
	defer func() { err = errors.Join(err, c.endKept()) }()
	for _, b := range benchmarks {
		entrants := slices.DeleteFunc(slices.Clone(c.entrants), func(e *entrant) bool { return !b.admits(e.system) })
		run := c.runFresh
		if b.warm != nil {
			run = c.runWarm
		}
		if err := run(ctx, b, entrants); err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	}
	return nil
}

func (c *contest) runWarm(ctx context.Context, b benchmark, entrants []*entrant) (err error) {
	if b.linked {
		if err := c.endKept(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.endKept()) }()
	}
	loads := map[*entrant]warmLoad{}
	for _, e := range entrants {
		log.Printf("%s, warm-up: %s", b.name, e.name)
		setUp, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if e.kept == nil {
			if e.kept, err = e.start(setUp, b); err != nil {
				return err
			}
		}
		if loads[e], err = b.warm(setUp, e.kept.Cluster); err != nil {
			return e.kept.check(err)
		}
		defer loads[e].close()
		if e.warmUps[b.name], err = warm(ctx, e.kept.Cluster, loads[e], b.warmUpSteps, c.warmUp); err != nil {
			return e.kept.check(fmt.Errorf("warm up: %w", err))
		}
	}
	return c.alternate(ctx, b, entrants, func(ctx context.Context, e *entrant) ([]figure, error) {
		for _, other := range entrants {
			if err := settle(ctx, other.kept.Cluster); err != nil {
				return nil, other.kept.check(err)
			}
		}
		figures, err := loads[e].measure(ctx)
		return figures, e.kept.check(err)
	})
}

func (c *contest) runFresh(ctx context.Context, b benchmark, entrants []*entrant) error {
	if err := c.endKept(); err != nil {
		return err
	}
	return c.alternate(ctx, b, entrants, func(ctx context.Context, e *entrant) ([]figure, error) {
		if b.unstarted != nil {
			return e.runUnstarted(ctx, b)
		}
		s, err := e.start(ctx, b)
		if err != nil {
			return nil, err
		}
		figures, err := b.fresh(ctx, s.Cluster)
		return figures, errors.Join(s.check(err), s.end())
	})
}

// alternate turns the order round each time, so that neither entrant always
// follows the other.
func (c *contest) alternate(ctx context.Context, b benchmark, order []*entrant, round func(context.Context, *entrant) ([]figure, error)) error {
	order = slices.Clone(order)
	for number := 1; number <= c.rounds; number++ {
		for _, e := range order {
			log.Printf("%s, round %d of %d: %s", b.name, number, c.rounds, e.name)
			ctx, cancel := context.WithTimeout(ctx, patience)
			figures, err := round(ctx, e)
			cancel()
			if err != nil {
				return fmt.Errorf("round %d: %w", number, err)
			}
			for _, f := range figures {
				log.Printf("  %s: %.*f", f.name, f.decimals, f.value)
				if !slices.Contains(c.measures, f.measure) {
					c.measures = append(c.measures, f.measure)
				}
				e.values[f.measure] = append(e.values[f.measure], f.value)
			}
		}
		slices.Reverse(order)
	}
	return nil
}

func (c *contest) endKept() (err error) {
	for _, e := range c.entrants {
		if e.kept != nil {
			err = errors.Join(err, e.kept.end())
			e.kept = nil
		}
	}
	return err
}
