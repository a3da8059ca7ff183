package bus

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAStormOfOneKindFlushesNoOtherAndIsOwnedUpTo(t *testing.T) {
	type elected struct{ Leader NodeID }
	tracer := NewTracer(1, slog.New(slog.DiscardHandler))
	tracer.Decide(Decision{Kind: "election", Subject: "0", Facts: NewFacts(elected{3})})
	for i := range keptOfAKind + 1 {
		tracer.Decide(Decision{Kind: "duplicate", Subject: "0", Cause: fmt.Sprint(i)})
	}
	recalled := tracer.Recall("0")
	require.Len(t, recalled.Decisions, 1+keptOfAKind)
	require.Equal(t, "1", recalled.Decisions[1].Event.Cause)
	require.Contains(t, recalled.Forgotten, "duplicate")
	require.Empty(t, tracer.Recall("1").Forgotten)

	long := strings.Repeat("x", 32<<10)
	for i := range 2 * historyBytes / len(long) {
		tracer.Decide(Decision{Kind: "duplicate", Subject: Subject(fmt.Sprint(i + 1)), Cause: long})
	}
	require.LessOrEqual(t, tracer.history.bytes, historyBytes)
	require.Less(t, len(tracer.history.kinds["duplicate"].folders), historyBytes/len(long))
	recalled = tracer.Recall("0")
	require.Len(t, recalled.Decisions, 1)
	facts, found := ReadFacts[elected](recalled.Decisions[0].Facts)
	require.True(t, found)
	require.Equal(t, elected{3}, facts)
	require.Contains(t, recalled.Forgotten, "duplicate")
	require.NotContains(t, recalled.Forgotten, "election")
}
