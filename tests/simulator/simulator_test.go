package simulator

import (
	"flag"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/tests/checker"
)

var (
	first = flag.Uint64("seed", 1, "the first seed to run")
	count = flag.Uint64("seeds", quickSeeds, "how many seeds to run, under each rule")
	story = flag.Bool("story", false, "print every message and request of each seed")
	most  = flag.Int("failures", 1, "how many seeds may fail before the run stops")
)

// required returns what must have happened in that many seeds, or they have shown nothing.
func required(seeds uint64) []string {
	switch {
	case seeds >= 500:
		return Kinds()
	case seeds >= 50:
		return []string{
			"elections", "truncations", "records acknowledged", "records read from followers", "offsets committed", "transactions committed", "fault: power loss",
		}
	}
	return nil
}

// A run allocates much and keeps little.
func init() { debug.SetGCPercent(800) }

func TestSeeds(t *testing.T) {
	for _, rule := range []config.CommitRule{config.ISRRule, config.QuorumRule} {
		t.Run(string(rule), func(t *testing.T) {
			tally, failures := checker.Tally{}, 0
			for seed := (Seed{*first, rule}); seed.Number < *first+*count && failures < *most; seed.Number++ {
				result := Run(t, seed, *story)
				if tally.Add(result.Tally); *story {
					fmt.Print(result.Story)
				}
				if len(result.Failures) > 0 {
					failures++
					t.Error(report(t, seed, result))
				}
				if done := seed.Number - *first + 1; done%1000 == 0 {
					t.Logf("%d seeds run, %d failed", done, failures)
				}
			}
			t.Logf("in all:\n%v", tally)
			if failures == 0 {
				require.Empty(t, tally.Missing(required(*count)...), "these never happened")
			}
		})
	}
}

// report plays a failed seed again, for its story.
func report(t *testing.T, seed Seed, failed Result) string {
	again := Run(t, seed, true)
	if again.Fingerprint != failed.Fingerprint {
		t.Errorf("seed %v does not replay: something hides a clock, a goroutine or the order of a map", seed)
	}
	return fmt.Sprintf("seed %v failed.\n\n%v\n%s\n\nTo replay it, with every message:\n  go test ./tests/simulator -v -run TestSeeds/%s -seed %d -seeds 1 -story",
		seed, again.Story.Outline(again.About), strings.Join(failed.Failures[:min(len(failed.Failures), 5)], "\n"), seed.Rule, seed.Number)
}

func TestSeedReplaysExactly(t *testing.T) {
	for number := range *count / 4 {
		seed := Seed{*first + number, []config.CommitRule{config.ISRRule, config.QuorumRule}[number%2]}
		once, again := Run(t, seed, true), Run(t, seed, true)
		for i, line := range once.Story {
			if i >= len(again.Story) || line != again.Story[i] {
				t.Fatalf("seed %v went two ways after\n%v\nand then\n%v\nor\n%v", seed, once.Story[max(i-10, 0):i], once.Story[i:i+1], again.Story[i:min(i+1, len(again.Story))])
			}
		}
		require.Equal(t, once.Fingerprint, again.Fingerprint, "seed %v", seed)
	}
}
