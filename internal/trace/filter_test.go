package trace

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
)

func TestFiltersNeverHideAHole(t *testing.T) {
	push := bus.Event{Kind: "push", Summary: bus.Summary{About: map[string]string{"topic": "a"}}}
	beat := bus.Event{Kind: "beat", Summary: bus.Summary{Heartbeat: true}}
	missed := bus.Event{Kind: bus.KindMissed}
	for want, filter := range map[string]Filter{
		"push missed":      {},
		"push beat missed": {Heartbeats: true},
		"beat missed":      {Kinds: []string{"vote", "BEAT"}},
		"missed":           {Topic: "b", Heartbeats: true},
	} {
		var shown []string
		for _, event := range []bus.Event{push, beat, missed} {
			if filter.Admits(&event) {
				shown = append(shown, event.Kind)
			}
		}
		require.Equal(t, want, strings.Join(shown, " "))
	}
}

func TestShowsTheReplicationOfOffsetsOnlyWhenAsked(t *testing.T) {
	about := bus.Summary{About: map[string]string{"topic": "__consumer_offsets"}}
	push, election := bus.Event{To: "broker 2", Kind: "push", Summary: about}, bus.Event{Kind: "election", Summary: about}
	require.False(t, new(Filter).Admits(&push))
	require.True(t, new(Filter).Admits(&election))
	require.True(t, (&Filter{Internal: true}).Admits(&push))
	require.True(t, (&Filter{Topic: "__consumer_offsets"}).Admits(&push))
}
