// Command bench runs the same loads against Troupe and Apache Kafka in turn. It
// prints its progress on standard error and Markdown tables on standard output,
// and puts those of whole sections in docs/performance.md. Run it with
// `make bench`, on a quiet machine.
//
// A new load is a file with a [benchmark] in it, and a line in [sections].
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A request is what the flags ask for.
type request struct {
	plan
	system, against, only, match, dir string
}

func main() {
	log.SetFlags(log.Ltime)
	if job := os.Getenv(copierVariable); job != "" {
		log.Fatal(runCopier(job))
	}
	var r request
	flag.BoolVar(&r.quick, "quick", false, "a few minutes: -only "+quickParts+", with three short rounds and a short warm-up")
	flag.IntVar(&r.rounds, "rounds", 0, "how many times each system is measured (default: 3 to 10, by the load)")
	flag.StringVar(&r.system, "system", "both", "troupe, kafka or both")
	flag.StringVar(&r.against, "against", "", "another `binary` of Troupe, to take Kafka's place")
	flag.StringVar(&r.only, "only", "", "the sections and parts to run, of "+strings.Join(parts(), ", ")+" (default: all)")
	flag.StringVar(&r.match, "match", "", "run only those of their loads whose names match this `regexp`")
	flag.DurationVar(&r.warmUp, "warm-up", 0, "how long a load may warm a system up; the last step that begins is finished (default: 5m, or 20s with -quick)")
	flag.StringVar(&r.dir, "dir", os.TempDir(), "where the brokers keep their data, which is deleted afterwards")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, r)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, r request) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	}
	// The page says how its figures were got, so only that method may change them.
	byTheBook := r.plan == plan{} && r.system == "both" && r.against == ""
	if r.quick {
		r.only, r.warmUp = cmp.Or(r.only, quickParts), cmp.Or(r.warmUp, 20*time.Second)
	}
	r.warmUp = cmp.Or(r.warmUp, 5*time.Minute)
	wanted, err := only(cmp.Or(r.only, strings.Join(parts(), ",")))
	if err != nil {
		return err
	}
	match, err := regexp.Compile(r.match)
	if err != nil {
		return fmt.Errorf("-match: %w", err)
	}
	dir, err := os.MkdirTemp(r.dir, "troupe-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := &contest{plan: r.plan}
	if c.entrants, err = enter(ctx, r.system, r.against, dir); err != nil {
		return err
	}
	machine, err := describeMachine(ctx, dir)
	if err != nil {
		return err
	}

	all := sections(r.plan, c.peak)
	chosen := make([][]benchmark, len(all))
	for i, s := range all {
		chosen[i] = slices.DeleteFunc(slices.Clone(s.benchmarks), func(b benchmark) bool {
			return !wanted(s, b) || !match.MatchString(b.name) || len(c.admitted(b)) == 0
		})
	}
	if err := c.expect(slices.Concat(chosen...)); err != nil {
		return err
	}
	for i, s := range all {
		if len(chosen[i]) == 0 {
			continue
		}
		found, err := c.run(ctx, chosen[i])
		if err != nil {
			return err
		}
		if s.derive != nil {
			s.derive(found)
		}
		text := found.table() + "\n" + machine + "\n"
		if fmt.Printf("## %s\n\n%s\n", s.name, text); r.quick {
			fmt.Println("A quick run leaves Kafka cold, above all in its first loads, and may double Troupe's lead. Quote docs/performance.md instead.")
		}
		if byTheBook && len(chosen[i]) == len(s.benchmarks) {
			if err := publish(ctx, s.name, text, found); err != nil {
				return err
			}
		}
	}
	return nil
}
