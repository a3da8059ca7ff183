package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const (
	megabyte = 1_000_000
	gigabyte = 1_000_000_000
	mebibyte = 1 << 20

	// diskBudget bounds what one benchmark writes: every replica of every system, in its warm-up and all its rounds.
	diskBudget = 10 * gigabyte

	// batchOverhead bounds what a record adds to its key and value when it has a
	// batch to itself, and recordOverhead when it shares one.
	batchOverhead  = 80
	recordOverhead = 16
)

// A plan is how much each benchmark does.
type plan struct {
	// rounds, unless it is 0, overrides each benchmark's own.
	rounds int
	warmUp time.Duration
	quick  bool
}

// scaled returns the bytes of a round.
func (p plan) scaled(bytes int64) int64 {
	if p.quick {
		return bytes / 2
	}
	return bytes
}

func (p plan) roundsOf(b benchmark) int {
	if p.quick {
		return cmp.Or(p.rounds, 3)
	}
	return cmp.Or(p.rounds, b.rounds, 3)
}

// check refuses a benchmark that so many systems cannot run within the disk budget.
func (p plan) check(b benchmark, systems int) error {
	if p.rounds < 0 || p.warmUp < 0 {
		return errors.New("neither -rounds nor -warm-up may be negative")
	}
	left := diskBudget/cluster.Size/int64(systems) - b.setUpBytes - int64(b.warmUpSteps)*b.stepBytes
	if most := left / max(b.roundBytes, 1); int64(p.roundsOf(b)) > most {
		return fmt.Errorf("%s: %d rounds would write more than %d GB; ask for at most %d", b.name, p.roundsOf(b), diskBudget/gigabyte, most)
	}
	return nil
}
