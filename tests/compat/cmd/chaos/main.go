// Command chaos runs real clients against broker processes while it kills, pauses, wipes
// and cuts them off, and then holds what the clients saw to Troupe's promises. It prints
// its progress on standard error and its verdict on standard output. Run it with `make chaos`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// options are the command's flags.
type options struct {
	duration time.Duration
	seed     uint64
	rule     string
}

func main() {
	log.SetFlags(log.Ltime)
	var o options
	flag.DurationVar(&o.duration, "duration", 30*time.Minute, "how long faults go on, not counting the judging between rounds")
	flag.Uint64Var(&o.seed, "seed", 0, "decides the schedule of faults (default: a random one)")
	flag.StringVar(&o.rule, "rule", "both", "the commit rule: isr, quorum, or both, on two clusters side by side")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; see -help", flag.Arg(0))
	}
	if o.seed == 0 {
		o.seed = 1 + rand.Uint64N(1e9)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	_, err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run holds a trial for each rule, and ends them all as soon as one fails.
func run(ctx context.Context, o options, verdict io.Writer) ([]*trial, error) {
	rules, known := map[string][]string{"isr": {"isr"}, "quorum": {"quorum"}, "both": {"isr", "quorum"}}[strings.ToLower(o.rule)]
	if !known {
		return nil, fmt.Errorf("-rule is %q; it must be isr, quorum or both", o.rule)
	}
	if o.duration <= 0 {
		return nil, errors.New("-duration must be above zero")
	}
	dir, err := os.MkdirTemp("", "troupe-chaos-")
	if err != nil {
		return nil, err
	}
	troupe, err := cluster.BuildTroupe(ctx, dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	troupe.LogLevel = "debug" // Routine elections are logged at no higher level.
	log.Printf("seed %d; logs and data are in %s", o.seed, dir)

	var trials []*trial
	running, ctx := errgroup.WithContext(ctx)
	for _, rule := range rules {
		t := newTrial(rule, o)
		trials = append(trials, t)
		running.Go(func() error {
			if err := t.run(ctx, troupe, filepath.Join(dir, rule)); err != nil {
				return &failure{t, err}
			}
			return nil
		})
	}
	var failed *failure
	if errors.As(running.Wait(), &failed) {
		fmt.Fprintf(verdict, "Faults under the %s rule:\n%s\n\n%s\n", failed.rule, strings.Join(failed.faults, "\n"), failed.tally.snapshot())
		return nil, fmt.Errorf("%w\nThe logs and data are kept in %s. For the same schedule: make chaos ARGS='-seed %d -rule %s -duration %s'",
			failed, dir, o.seed, failed.rule, o.duration)
	}
	for _, t := range trials {
		fmt.Fprintf(verdict, "The %s rule kept every promise through %s of faults, with seed %d:\n%s\n", t.rule, o.duration, o.seed, t.tally.snapshot())
	}
	return trials, os.RemoveAll(dir)
}

// A failure is what ended a trial.
type failure struct {
	*trial
	cause error
}

func (f *failure) Error() string { return fmt.Sprintf("the %s rule's run failed: %v", f.rule, f.cause) }
