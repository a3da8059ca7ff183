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

// A contest runs benchmarks, a section at a time.
type contest struct {
	plan
	entrants []*entrant
	// found is of the section that is running.
	found *findings
	// begun counts the benchmarks, for the progress.
	begun, expected int
}

// admitted returns the entrants that run a benchmark.
func (c *contest) admitted(b benchmark) []*entrant {
	return slices.DeleteFunc(slices.Clone(c.entrants), func(e *entrant) bool { return b.troupeOnly && !e.isTroupe() })
}

// expect checks all that is to be run, before any is.
func (c *contest) expect(benchmarks []benchmark) error {
	if c.expected = len(benchmarks); c.expected == 0 {
		return errors.New("no load is left by -only, -match and -system together")
	}
	for _, b := range benchmarks {
		if err := c.check(b, len(c.admitted(b))); err != nil {
			return err
		}
	}
	return nil
}

// peak is the last entrant's rate for the usual flood: Kafka's, if it takes part. It is 0 until that has run.
func (c *contest) peak() float64 {
	if r := c.found.row(produceRate(usual.shape)); r != nil {
		return median(r.values[len(c.entrants)-1])
	}
	return 0
}

func (c *contest) run(ctx context.Context, benchmarks []benchmark) (_ *findings, err error) {
	defer func() { err = errors.Join(err, c.endKept()) }()
	c.found = new(findings)
	for _, e := range c.entrants {
		c.found.names = append(c.found.names, e.name)
	}
	for _, b := range benchmarks {
		c.begun++
		log.Printf("== load %d of %d: %s", c.begun, c.expected, b.name)
		run := c.runFresh
		if b.warm != nil {
			run = c.runWarm
		}
		if err := run(ctx, b, c.admitted(b)); err != nil {
			return nil, fmt.Errorf("%s: %w", b.name, err)
		}
	}
	return c.found, nil
}

func (c *contest) runWarm(ctx context.Context, b benchmark, entrants []*entrant) (err error) {
	if kept := entrants[0].kept; b.linked || kept != nil && b.secured != (kept.TLS != nil) {
		if err := c.endKept(); err != nil {
			return err
		}
	}
	if b.linked {
		defer func() { err = errors.Join(err, c.endKept()) }()
	}
	loads := map[*entrant]warmLoad{}
	for _, e := range entrants {
		log.Printf("warm-up: %s", e.name)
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
		defer func() {
			if err == nil { // Otherwise the cluster ends, and the load with it.
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				err = loads[e].close(ctx)
			}
		}()
		steps := b.warmUpSteps
		if e.isTroupe() {
			steps = min(steps, 2) // It compiles nothing as it runs.
		}
		if err = warm(ctx, e.kept.Cluster, loads[e], steps, c.warmUp); err != nil {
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
	for number := 1; number <= c.roundsOf(b); number++ {
		for _, e := range order {
			log.Printf("round %d of %d: %s", number, c.roundsOf(b), e.name)
			ctx, cancel := context.WithTimeout(ctx, patience)
			figures, err := round(ctx, e)
			cancel()
			if err != nil {
				return fmt.Errorf("round %d: %w", number, err)
			}
			for _, f := range figures {
				log.Printf("  %s: %.*f", f.name, f.decimals, f.value)
				c.found.add(slices.Index(c.entrants, e), f)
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
