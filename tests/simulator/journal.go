package simulator

import (
	"fmt"
	"hash/crc64"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/actorstest"
	"github.com/troupe/troupe/tests/checker"
)

// Line is one thing that happened.
type Line struct {
	At time.Duration
	// About is a partition, or "" for what concerns the whole cluster.
	About string
	// Minor is set for messages and requests, as opposed to faults and decisions.
	Minor bool
	Text  string
}

// Story is all that happened in a run.
type Story []Line

func (s Story) String() string {
	var text strings.Builder
	for _, line := range s {
		fmt.Fprintf(&text, "%10.6f  %-24s %s\n", line.At.Seconds(), line.About, line.Text)
	}
	return text.String()
}

// outlineLines is as much as a reader can take in. A loop can make a story of any length.
const outlineLines = 400

// Outline keeps the faults and decisions that bear on a partition, or for the zero one on any.
func (s Story) Outline(about checker.Partition) Story {
	outline := slices.DeleteFunc(slices.Clone(s), func(line Line) bool {
		return line.Minor || about.Topic != "" && line.About != "" && line.About != about.String()
	})
	if left := len(outline) - outlineLines; left > 0 {
		return append(outline[:outlineLines], Line{At: outline[outlineLines].At, Text: fmt.Sprintf("and %d more lines", left)})
	}
	return outline
}

// journal keeps a run's Result. Telling the story draws nothing, so it changes nothing.
type journal struct {
	clock   *actorstest.Scheduler
	telling bool
	result  Result
}

func newJournal(clock *actorstest.Scheduler, tell bool) *journal {
	return &journal{clock: clock, telling: tell, result: Result{Tally: checker.Tally{}}}
}

func (j *journal) note(format string, args ...any) { j.tell("", false, format, args...) }

func (j *journal) whisper(about, format string, args ...any) { j.tell(about, true, format, args...) }

func (j *journal) tell(about string, minor bool, format string, args ...any) {
	if j.telling {
		j.result.Story = append(j.result.Story, Line{j.clock.Elapsed(), about, minor, fmt.Sprintf(format, args...)})
	}
}

func (j *journal) count(kind string) { j.result.Tally[kind]++ }

var fingerprintTable = crc64.MakeTable(crc64.ECMA)

func (j *journal) sign(text string, number int) {
	j.result.Fingerprint = crc64.Update(j.result.Fingerprint+uint64(j.clock.Elapsed())+uint64(number), fingerprintTable, []byte(text))
}

func (j *journal) fail(format string, args ...any) {
	j.result.Failures = append(j.result.Failures, fmt.Sprintf(format, args...))
}

func (j *journal) failed() bool { return len(j.result.Failures) > 0 }
