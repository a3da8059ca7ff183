// Package nearest words the answer to a name that is not known.
package nearest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

const (
	listed = 5
	// compared bounds the cost of a comparison, since a name may have 32,767 bytes.
	compared = 64
	shown    = 200
)

// UnknownError says that there is no such thing, and lists the nearest that there are.
type UnknownError struct {
	// Noun is singular, such as "group".
	Noun, Name string
	Nearest    []string
}

// Unknown returns the error for a name that is not among those known.
func Unknown(noun, name string, known []string) *UnknownError {
	clip := func(s string) string { return strings.ToLower(s[:min(len(s), compared)]) }
	distances := make(map[string]int, len(known))
	for _, candidate := range known {
		distances[candidate] = smetrics.WagnerFischer(clip(name), clip(candidate), 1, 1, 1)
		if strings.Contains(clip(candidate), clip(name)) { // Part of a name is as near as a slip of one key.
			distances[candidate] = min(distances[candidate], 1)
		}
	}
	ranked := slices.Compact(slices.SortedFunc(slices.Values(known), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	}))
	return &UnknownError{Noun: noun, Name: name, Nearest: ranked[:min(len(ranked), listed)]}
}

func (e *UnknownError) Error() string {
	quoted := make([]string, len(e.Nearest))
	for i, name := range e.Nearest {
		quoted[i] = fmt.Sprintf("%.*q", shown, name)
	}
	text := fmt.Sprintf("there is no %s %.*q", e.Noun, shown, e.Name)
	switch len(quoted) {
	case 0:
		return text + ", nor any other"
	case 1:
		return text + "; the only one is " + quoted[0]
	}
	return text + "; the nearest are " + strings.Join(quoted, ", ")
}
