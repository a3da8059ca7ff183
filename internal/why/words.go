package why

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/internal/inspect"
)

const (
	// noticeable is how long a wait must last to be more than the way things work.
	noticeable = 500 * time.Millisecond
	// listed is how many members or partitions are spoken of one by one.
	listed = 3
)

// explanation is an answer while it is being written.
type explanation struct {
	Answer
	cluster *inspect.Cluster
}

func explain(c *inspect.Cluster) *explanation {
	e := &explanation{cluster: c, Answer: Answer{Healthy: true, Findings: []string{}, History: []string{}, Gaps: []string{}, Advice: []string{}}}
	e.quorum()
	return e
}

func (e *explanation) say(format string, args ...any) { add(&e.Findings, format, args...) }

// trouble says something that is wrong now.
func (e *explanation) trouble(format string, args ...any) {
	e.Healthy = false
	e.say(format, args...)
}

func (e *explanation) advise(format string, args ...any) { add(&e.Advice, format, args...) }

func (e *explanation) admit(format string, args ...any) { add(&e.Gaps, format, args...) }

// add says nothing twice. A sentence gets its capital here, and so never begins with a user's name.
func add(sentences *[]string, format string, args ...any) {
	if sentence := capital(fmt.Sprintf(format, args...)); !slices.Contains(*sentences, sentence) {
		*sentences = append(*sentences, sentence)
	}
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

// clock gives the date only if it is not today's.
func (e *explanation) clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) != e.cluster.Time.Local().Format(time.DateOnly) {
		return t.Format(time.DateTime)
	}
	return t.Format(time.TimeOnly)
}

func (e *explanation) age(t time.Time) time.Duration { return e.cluster.Time.Sub(t) }

// span writes a time that was measured, no more exactly than is of use.
func span(d time.Duration) string {
	switch d = max(d, time.Millisecond); {
	case d < time.Second:
		return words.Duration(d.Round(time.Millisecond))
	case d < 10*time.Second:
		return words.Duration(d.Round(100 * time.Millisecond))
	}
	return words.Duration(d.Round(time.Second))
}

func quote(name string) string { return fmt.Sprintf("%.200q", name) }

// argument writes a name for a command that the reader may paste into a shell. One that
// would need more than plain quotes is left for the reader to fill in.
func argument(name, placeholder string) string {
	needsQuotes := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/:", r)
	}
	switch {
	case name == "" || name[0] == '-' || strings.ContainsAny(name, "'`") || strconv.Quote(name) != `"`+name+`"` || len(name) > 200:
		return placeholder
	case strings.ContainsFunc(name, needsQuotes):
		return "'" + name + "'"
	}
	return name
}

func counted[N ~int | ~int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some is series for a list that may be long.
func some[T any](items []T, write func(T) string) string {
	var written []string
	for _, item := range items[:min(len(items), listed)] {
		written = append(written, write(item))
	}
	if rest := len(items) - listed; rest > 0 {
		written = append(written, fmt.Sprintf("%d more", rest))
	}
	return words.Series(written)
}

// choose makes a word agree with a number.
func choose(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

func without(ids []bus.NodeID, unwanted []bus.NodeID) []bus.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id bus.NodeID) bool { return slices.Contains(unwanted, id) })
}
