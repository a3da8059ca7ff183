package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDemoListsRunsAndSuggests(t *testing.T) {
	t.Parallel()
	require.Regexp(t, `(?s)troupe demo duplicate +Can a producer's retry.*troupe demo liveness`, output(t, "demo"))
	require.Contains(t, output(t, "demo replay"), "After the reset it read m0, m1, m2 and m3.")
	start(t, "demo watermrk").fails(t, exitUsage, `there is no demo "watermrk"; the nearest are "watermark"`)
}
