package differential_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An excuse allows one difference, in the steps that have its API and label. In the path
// and the two values, * stands for any text.
type excuse struct {
	api                 kmsg.Key
	label               string
	path, kafka, troupe string
}

// anyStep is the label of an excuse for a difference that no request can steer clear of.
const anyStep = "*"

// excuses remembers which of the allowed differences have occurred.
type excuses struct{ all []*watchedExcuse }

type watchedExcuse struct {
	excuse
	used atomic.Bool
}

func newExcuses() *excuses {
	e := new(excuses)
	for _, subject := range allowed {
		for _, one := range subject {
			e.all = append(e.all, &watchedExcuse{excuse: one})
		}
	}
	return e
}

func (e *excuses) cover(step exchange, d difference) (covered bool) {
	for _, one := range e.all {
		if one.api == step.api && matches(one.label, step.label) && matches(one.path, d.path) && matches(one.kafka, d.kafka) && matches(one.troupe, d.troupe) {
			// A walk does not count, or the outcome would depend on the seeds.
			one.used.CompareAndSwap(false, step.label != drawn)
			covered = true
		}
	}
	return covered
}

func (e *excuses) unused() (unused []excuse) {
	for _, one := range e.all {
		if !one.used.Load() {
			unused = append(unused, one.excuse)
		}
	}
	return unused
}

func matches(pattern, text string) bool {
	literal, rest, wild := strings.Cut(pattern, "*")
	text, found := strings.CutPrefix(text, literal)
	if !found || !wild {
		return found && text == ""
	}
	for skipped := range len(text) + 1 {
		if matches(rest, text[skipped:]) {
			return true
		}
	}
	return false
}

func TestThePageListsWhatIsAllowed(t *testing.T) {
	page, err := os.ReadFile("../../../docs/differences.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## The differences\n")
	section, _, _ = strings.Cut(section, "\n## ")

	listed := map[string][]string{}
	for _, row := range regexp.MustCompile(`(?m)^\| (.+?) \| (.+?) \| .+ \|$`).FindAllStringSubmatch(section, -1) {
		if subject := row[1]; subject != "Subject" && subject != "---" {
			listed[subject] = slices.Sorted(strings.SplitSeq(strings.ToLower(row[2]), ", "))
		}
	}
	excused := map[string][]string{}
	for subject, list := range allowed {
		apis := each(list, func(e excuse) string { return strings.ToLower(e.api.Name()) })
		excused[subject] = slices.Compact(slices.Sorted(slices.Values(apis)))
	}
	assert.Equal(t, excused, listed)
}
