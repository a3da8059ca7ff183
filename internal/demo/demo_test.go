package demo

import (
	"context"
	"flag"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
)

var (
	runs = flag.Int("runs", 1, "run each demo so many times, and compare what they tell")
	only = flag.String("demo", "", "run only this demo")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// requireNoFilesLeft gives the test a temporary directory, which must be empty when it ends.
func requireNoFilesLeft(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Empty(t, left)
	})
}

// told is what each demo must say, in this order.
var told = map[string][]string{
	"duplicate": {
		"broker 2 has [m1 m2]", "broker 1 is killed", "makes broker 2 the leader, because broker 1 was fenced", "reads m1 m2 m2 m3", "=> m2 is stored twice, at offsets 1 and 2.",
		"sends m2 to broker 1", "sequence=1", "retries m2 at broker 2", "sequence=1", "broker 2 stores nothing, because producer", "sent sequence 1 again",
		"m2 is at offset 1", "=> m2 is stored once, at offset 1.",
	},
	"acks": {
		"sends m2, and no answer is sent", "sends m3, and broker 1 acknowledges it at offset 2", "sends m4, and waits", "reads m1 m4 from broker 3",
		"=> acks=0: m2 is lost. acks=1: m3 was acknowledged, and is lost.", "m4 is stored once, at offset 1.",
		"1, 2 and 3 acked, 3 copies acked, 3 copies acked, 3 copies acked, 1 copy", "1 and 2 acked, 2 copies acked, 2 copies refused acked, 1 copy",
		"1 acked, 1 copy refused refused acked, 1 copy", "=> 3 writes", "NOT_ENOUGH_REPLICAS",
	},
	"watermark": {
		"broker 2 has [m0 m1 m2], broker 3 has [m0]", "reads m0; the high watermark is 1", "Broker 3 holds back the high watermark", "=> m1 and m2 are neither",
		"because broker 3 has been behind for more than replica.lag.time.max.ms", "=> With broker 3 out of sync, m1 and m2 are acknowledged (offsets 1 and 2)",
		"the high watermark is 3, with brokers 1, 2 and 3 in sync", "=> With broker 3 still in sync, m1 and m2 are acknowledged (offsets 1 and 2)",
	},
	"unclean": {
		"once only broker 1 is in sync", "offline", "It waits for broker 1", "reads m1 m2 m3", "m2 is stored once, at offset 1.",
		"makes broker 2 the leader, because unclean.leader.election.enable is on", "broker 1 drops its extra records (m2)", "reads m1 m3", "m2 was acknowledged, and is lost.",
	},
	"delivery": {
		"commits offset 6, processes m4 FAULT", "=> The crash loses m5 and m6, and repeats nothing.",
		"committed offset is 3", "=> The crash loses nothing, and repeats m4.",
		"skips m4", "has m1 m2 m3 m4 m5 m6 m7 m8 m9", "=> The crash loses nothing, and repeats nothing.",
	},
	"replay": {
		"refused with UNKNOWN_MEMBER_ID, and the offset stays at 4", "=> A restart alone read m3. After the reset it read m0, m1, m2 and m3.",
		"deletes m0 m1 m2, because they are older than retention.ms", "earliest reads m3 m4 m5 reads m3 m4 m5", "latest reads m5 reads m5",
		"none fails: no offset fails: OFFSET_OUT_OF_RANGE",
	},
	"liveness": {
		`client "worker-b"`, "no heartbeat for session.timeout.ms (1s)", "worker-a, which now has partitions 0 and 1.", "nobody reads partition 1.",
		"heartbeats meanwhile", `client "worker-a"`, "within max.poll.interval.ms (1s)", "the late commit is refused with UNKNOWN_MEMBER_ID", "patient: offset 1 is committed",
	},
}

// chance matches all that may differ between runs: clocks, spans of time, and ids that are drawn or raced for.
var chance = regexp.MustCompile(`\d\d:\d\d:\d\d|(behind for|took) [\d.]+m?s|member "\w+…"|producer \d+|\d+ heartbeats?`)

func requireTold(t *testing.T, name, text string) (outcome string) {
	lines := strings.Split(text, "\n")
	require.LessOrEqual(t, len(lines), 40, text)
	for _, line := range lines {
		require.LessOrEqual(t, len([]rune(line)), columns, line)
	}
	flat := strings.Join(strings.Fields(text), " ")
	require.NotEmpty(t, told[name])
	rest := flat
	for _, words := range told[name] {
		var found bool
		_, rest, found = strings.Cut(rest, words)
		require.True(t, found, "%q is missing, or out of place, in:\n%s", words, text)
	}
	return strings.ReplaceAll(chance.ReplaceAllString(flat, "_"), ", ", ",\n") // Short lines make a readable diff.
}

func TestEachDemoShowsItsPointAndExplainsIt(t *testing.T) {
	requireNoFilesLeft(t)
	demos := All()
	if *only != "" {
		chosen, err := Find(*only)
		require.NoError(t, err)
		demos = []Demo{chosen}
	}
	// t.Parallel does not go with t.Setenv. All at once would be some forty brokers,
	// whose heartbeats alone swamp a small machine under the race detector.
	var running errgroup.Group
	running.SetLimit(runtime.GOMAXPROCS(0))
	defer running.Wait() //nolint:errcheck // They fail through t.
	for _, d := range demos {
		running.Go(func() error {
			t.Run(d.Name, func(t *testing.T) {
				var first string
				for run := range *runs {
					var text strings.Builder
					require.NoError(t, d.Run(t.Context(), &text), "run %d:\n%s", run+1, &text)
					if outcome := requireTold(t, d.Name, text.String()); run == 0 {
						first = outcome
					} else {
						require.Equal(t, first, outcome, "run %d", run+1)
					}
				}
			})
			return nil
		})
	}
}

func TestDemoThatDoesNotShowItsPointTellsWhatHappenedAndFails(t *testing.T) {
	requireNoFilesLeft(t)
	mistaken := Demo{advice: "Trust it.", scenes: []scene{{play: retryAfterFailover(1, kgo.DisableIdempotentWrite())}}}
	var text strings.Builder
	require.ErrorContains(t, mistaken.Run(t.Context(), &text), "did not show its point: it should have shown that the copies of m2 number 1")
	require.Contains(t, text.String(), "m2 is stored twice")
	require.NotContains(t, text.String(), mistaken.advice)
}

func TestInterruptedDemoLeavesNothingBehind(t *testing.T) {
	requireNoFilesLeft(t)
	ctx, interrupt := context.WithCancel(t.Context())
	interrupted := Demo{scenes: []scene{{play: func(s *stage) {
		m1, _ := outpace(s)
		interrupt()
		s.acknowledged(m1)
	}}, liveness.scenes[1]}}
	require.EqualError(t, interrupted.Run(ctx, new(strings.Builder)), "the demo was interrupted")
}
