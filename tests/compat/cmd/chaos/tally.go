package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"sync"

	"github.com/troupe/troupe/tests/checker"
	"github.com/troupe/troupe/tests/compat/cluster"
)

// The kinds of event that clients count.
const (
	recordsAcknowledged   = "records acknowledged"
	recordsRead           = "records read"
	offsetCommits         = "offset commits"
	transactionsCommitted = "transactions committed"
	transactionsAborted   = "transactions aborted"
	transactionsInDoubt   = "transactions left in doubt"
)

// decisions gives the tally's name for each kind of decision that it counts.
var decisions = map[string]string{
	"election": "elections", "truncation": "truncations", "isr": "ISR changes", "controller": "controller elections",
	"compaction": "compactions", "duplicate": "duplicates dropped", "reset": "logs copied anew",
}

// requiredKinds leaves out what only luck brings about.
func requiredKinds() []string {
	kinds := []string{recordsAcknowledged, recordsRead, offsetCommits, transactionsCommitted, transactionsAborted}
	for _, decision := range []string{"election", "truncation", "isr", "controller", "compaction"} {
		kinds = append(kinds, decisions[decision])
	}
	for _, p := range protocols {
		kinds = append(kinds, p.commitsKind(), p.copiesKind())
	}
	for _, f := range faults {
		kinds = append(kinds, f.kind())
	}
	return kinds
}

// A tally is a checker.Tally that is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts checker.Tally
}

func (t *tally) add(kind string, count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[kind] += count
}

func (t *tally) snapshot() checker.Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

func (t *tally) brief() string {
	counts, struck := t.snapshot(), 0
	for _, f := range faults {
		struck += counts[f.kind()]
	}
	return fmt.Sprintf("%d faults, %d elections, %d truncations, %d records, %d offset commits, %d transactions",
		struck, counts[decisions["election"]], counts[decisions["truncation"]],
		counts[recordsAcknowledged], counts[offsetCommits], counts[transactionsCommitted])
}

var (
	decisionLine = regexp.MustCompile(`^time=\S+ level=\S+ msg="([a-z-]+): `)
	// No fault of ours excuses a panic, an actor's failure, or damage to a file.
	alarmLine = regexp.MustCompile(`^panic: |^fatal error: |msg="(actor panicked"|(restart|stop|damage): )`)
)

// A logReader follows the brokers' logs.
type logReader struct {
	cluster   *cluster.Cluster
	tally     *tally
	positions map[*cluster.Broker]int64
}

func newLogReader(c *cluster.Cluster, tally *tally) *logReader {
	return &logReader{c, tally, map[*cluster.Broker]int64{}}
}

// read counts the decisions that are new, and reports alarms and brokers that have ended by themselves.
func (r *logReader) read() (err error) {
	for _, b := range r.cluster.Brokers {
		err = errors.Join(err, b.Crash(), r.readOne(b))
	}
	return err
}

func (r *logReader) readOne(b *cluster.Broker) error {
	file, err := os.Open(b.LogPath())
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(r.positions[b], io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil // Half a line waits for the next call.
		} else if err != nil {
			return err
		}
		r.positions[b] += int64(len(line))
		if alarmLine.MatchString(line) {
			return fmt.Errorf("%s logged %s", b, line)
		}
		if match := decisionLine.FindStringSubmatch(line); match != nil && decisions[match[1]] != "" {
			r.tally.add(decisions[match[1]], 1)
		}
	}
}
