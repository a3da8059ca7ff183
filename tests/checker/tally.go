package checker

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Tally counts what happened in a run, by kind. A run in which no leader was elected,
// or no disk was lost, has shown nothing about either.
type Tally map[string]int

// Add counts in another tally.
func (t Tally) Add(other Tally) {
	for kind, count := range other {
		t[kind] += count
	}
}

// Missing returns the kinds that never happened.
func (t Tally) Missing(kinds ...string) []string {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return t[kind] > 0 })
}

// String has a line for each kind.
func (t Tally) String() string {
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&text, "%10d  %s\n", t[kind], kind)
	}
	return text.String()
}
