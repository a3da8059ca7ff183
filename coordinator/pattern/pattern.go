// Package pattern compiles the regular expressions by which clients choose topics
// and transactional ids.
//
// It is not a supported API; only the root package is.
package pattern

import (
	"math"
	"regexp"
	"regexp/syntax"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// maxTerms has room for the longest string that the protocol carries, if it
	// repeats nothing. With counted repetitions, a few kilobytes compile to 128 MiB.
	maxTerms = 1 << 16
	termCost = 64
)

// Pattern is RE2, as in Kafka.
type Pattern struct {
	compiled *regexp.Regexp
	// Size is about the bytes that it holds.
	Size int
}

// Compile returns a pattern, or a refusal.
func Compile(text string) (*Pattern, error) { return compile(text, maxTerms) }

// CompileStored is Compile with no limit, for a pattern that was once accepted.
func CompileStored(text string) (*Pattern, error) { return compile(text, math.MaxInt) }

func compile(text string, limit int) (*Pattern, error) {
	tree, err := syntax.Parse(text, syntax.Perl)
	if err == nil && terms(tree) > limit {
		return nil, refusal.New(kerr.InvalidRegularExpression, "with its repetitions written out, the pattern has over %d terms", limit)
	}
	compiled, err := regexp.Compile(text)
	if err != nil {
		return nil, refusal.New(kerr.InvalidRegularExpression, "this is no RE2 pattern: %v", err)
	}
	compiled.Longest()
	return &Pattern{compiled: compiled, Size: terms(tree) * termCost}, nil
}

func terms(tree *syntax.Regexp) int {
	count := max(len(tree.Rune), 1)
	for _, sub := range tree.Sub {
		count += terms(sub)
	}
	if tree.Op == syntax.OpRepeat {
		count *= max(tree.Min, tree.Max, 1)
	}
	return count
}

// Matches reports whether a name matches as a whole.
func (p *Pattern) Matches(name string) bool { return p.compiled.FindString(name) == name }
