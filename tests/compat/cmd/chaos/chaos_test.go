package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestShortRunKeepsEveryPromiseUnderBothRules(t *testing.T) {
	var verdict strings.Builder
	trials, err := run(t.Context(), options{duration: 20 * time.Second, seed: 1, rule: "both"}, &verdict)
	require.NoError(t, err, verdict.String())
	require.Len(t, trials, 2)
	for _, trial := range trials {
		missing := trial.tally.snapshot().Missing(recordsAcknowledged, recordsRead, offsetCommits, transactionsCommitted, decisions["election"])
		require.Empty(t, missing, verdict.String())
	}
}

func TestSeedDecidesAScheduleThatHasEveryFault(t *testing.T) {
	planned := newSchedule(7).episodes(roundLength)
	require.Equal(t, planned, newSchedule(7).episodes(roundLength))
	require.NotEqual(t, planned, newSchedule(8).episodes(roundLength))

	dealt := map[*fault]bool{}
	for _, e := range planned {
		for _, s := range e.strikes {
			dealt[s.fault] = true
		}
	}
	require.Len(t, dealt, len(faults))
}
