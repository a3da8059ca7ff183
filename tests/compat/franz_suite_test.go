//go:build full

package compat_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fairSkips are the suite's reasons to skip a test of what Troupe does not advertise. The last
// holds for Kafka too, which advertises Produce from version 0 without serving it.
var fairSkips = regexp.MustCompile(`does not support share groups|skipping (SCRAM|OAUTHBEARER)|broker still takes produce v2`)

func TestFranzGosOwnSuitePasses(t *testing.T) {
	_, c := start(t, subject)
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-count=1", "-timeout=40m", "github.com/twmb/franz-go/pkg/kgo")
	cmd.Env = append(os.Environ(), "KGO_SEEDS="+c.Bootstrap(), "KGO_TEST_RECORDS=50000", "KGO_LOG_LEVEL=none")
	cmd.Stderr = t.Output()
	events, failure := cmd.Output()

	printed, ends := map[string]string{}, map[string]int{}
	for line := range bytes.Lines(events) {
		var event struct{ Action, Test, Output string }
		require.NoError(t, json.Unmarshal(line, &event), "%s", line)
		printed[event.Test] += event.Output
		ends[event.Action]++
		switch event.Action {
		case "fail":
			t.Errorf("%s failed:\n%.8000s", event.Test, printed[event.Test])
		case "skip":
			assert.Regexp(t, fairSkips, printed[event.Test], "why %s was skipped", event.Test)
		}
	}
	require.NoError(t, failure)
	t.Logf("%d passed, and %d were skipped", ends["pass"], ends["skip"])
	assert.Greater(t, ends["pass"], ends["skip"])
}
