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

func TestFiltersFindAllThatConcernsTheirSubject(t *testing.T) {
	event := func(kind, to string, offsets *bus.Offsets, about string, also ...bus.Mention) bus.Event {
		e := bus.Event{Broker: 1, To: to, Kind: kind, Summary: bus.Summary{About: map[string]string{}, Also: also, Offsets: offsets}}
		for _, pair := range strings.Fields(about) {
			role, name, _ := strings.Cut(pair, "=")
			e.About[role] = name
		}
		return e
	}
	events := []bus.Event{
		event("created", "", nil, "topic=a"),
		event("many", "client", nil, "", bus.Mention{Role: "topic", Name: "b", Partitions: []int32{1}}, bus.Mention{Role: "topic", Name: "a", Partitions: []int32{0, 2}}),
		event("groups", "client", nil, "", bus.Mention{Role: "group", Name: "g"}, bus.Mention{Role: "group", Name: "h"}),
		event("produce", "broker 1", nil, "topic=a partition=1 producer=7 transaction=x"),
		event("append", "", &bus.Offsets{From: 5, To: 6}, "topic=a partition=1 producer=7"),
		event("push", "broker 2", &bus.Offsets{From: 4, To: 8}, "topic=a partition=1"),
		event("later", "broker 21", &bus.Offsets{From: 6, To: 9}, "topic=a partition=1"),
		event("aborted", "", nil, "transaction=x"),
		event("successor", "broker 1", nil, "producer=8 transaction=x"),
		{Broker: 1, Kind: "fence", Summary: bus.Summary{Detail: "broker 21 is fenced"}, Cause: "broker 2 said so"},
		{Broker: 1, Kind: "unfence", Summary: bus.Summary{Detail: "broker 21 may serve"}},
	}
	for want, filter := range map[string]Filter{
		"created many":                          {Topic: "a", Partition: new(int32(2))},
		"created produce append push later":     {Topic: "a", Partition: new(int32(1))},
		"many":                                  {Topic: "b"},
		"groups":                                {Group: "h"},
		"produce append push aborted":           {Producer: new(int64(7))},
		"produce append push aborted successor": {Transaction: "x"},
		"push fence":                            {Broker: 2},
	} {
		var shown []string
		for _, event := range events {
			if filter.Admits(&event) {
				shown = append(shown, event.Kind)
			}
		}
		require.Equal(t, want, strings.Join(shown, " "))
	}
}
