package trace

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheKindsOfEventAreThoseInTheSource(t *testing.T) {
	var source strings.Builder
	repository := os.DirFS("../..")
	require.NoError(t, fs.WalkDir(repository, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == "tests" || path != "." && strings.HasPrefix(path, ".")):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(repository, path)
		source.Write(text)
		return err
	}))
	// Each pattern is what stands before a kind, in the places that name one.
	for before, listed := range map[string][]string{
		`\bKind: +|\.Kind, [\w.]+ = |\.(?:Decide|decision)\(\s*|\.decide\([\w.]+, `: DecisionKinds,
		`Kind\(\) string +\{ return `:                             MessageKinds,
		`\{kmsg\.\w+, \d+, \d+, [\w.]+, |newCourier\[.*\]\(\w+, `: RequestKinds,
		`newCourier\[.*\]\(\w+, `:                                 relayedKinds,
		`\.Trace\(|\.client\(\), `:                                StepKinds,
	} {
		var found []string
		for _, match := range regexp.MustCompile(`(?:`+before+`)"([a-z-]+)"`).FindAllStringSubmatch(source.String(), -1) {
			found = append(found, match[1])
		}
		slices.Sort(found)
		require.Equal(t, slices.Compact(found), listed, "bring kinds.go up to date")
	}
}
