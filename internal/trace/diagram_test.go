package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
)

const hostile = "end; #35; %% <b>\n\x1b[2J\u202e$$x$$ wrap:"

func TestLinesAreAlignedAndInert(t *testing.T) {
	about := map[string]string{"topic": "orders", "partition": "0", "producer": "7", "group": "a b"}
	var out strings.Builder
	for _, event := range []*bus.Event{
		{Time: noon, From: "a\n\x1b\xff-is-too-long", To: "broker 1", Kind: "produce", Summary: bus.Summary{About: about, Detail: "é\u202e\u009b"}},
		{Time: noon, From: "broker 1", Kind: "election", Summary: bus.Summary{Detail: "broker 2 leads"}, Cause: "broker 3 left"},
	} {
		require.NoError(t, WriteLine(&out, event))
	}
	require.Equal(t, `12:00:00.000  a\n\x1b\xff-is-too-long  → broker 1  produce              orders/0      group="a b" producer=7 é\u202e\u009b
12:00:00.000  broker 1                          election                              broker 2 leads (cause: broker 3 left)
`, out.String())
}

func TestDiagramsKeepNamesAsText(t *testing.T) {
	var d Diagram
	for _, event := range []*bus.Event{
		{From: "client %%;end", To: "broker 2", Kind: "join-group", Summary: bus.Summary{Detail: hostile}},
		{From: "broker 2", To: "broker 2", Kind: "enlist"},
		{From: "broker 2", To: "broker 1", Kind: "push", Summary: bus.Summary{Dropped: true}},
		{From: "broker 1", Kind: "isr"},
		{From: "broker 1", Kind: bus.KindMissed},
		{From: "broker 2", To: "client %%;end", Kind: "join-group-reply"},
	} {
		event.Time = noon
		d.Add(event)
	}
	require.Equal(t, `              client %%;end
              │        broker 1 broker 2
12:00:00.000  ├────────────────>│  join-group end; #35; %% <b>\n\x1b[2J\u202e$$x$$ wrap:
12:00:00.000  │        │        ↺  enlist
12:00:00.000  │        │x───────┤  push (dropped by a fault)
12:00:00.000  │        ●        │  isr
12:00:00.000  ~~~~~~~~~?~~~~~~~~~  missed
12:00:00.000  │<╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌┤  join-group-reply
`, d.Text())
	require.Equal(t, `sequenceDiagram
    participant p0 as client #37;#37;#59;end
    participant p1 as broker 1
    participant p2 as broker 2
    p0->>p2: 12:00:00.000 join-group end#59; #35;35#59; #37;#37; #60;b#62;#92;n#92;x1b[2J#92;u202e#36;#36;x#36;#36;<br/>wrap#58;
    p2->>p2: 12:00:00.000 enlist
    p2-xp1: 12:00:00.000 push (dropped by a fault)
    Note over p1: 12:00:00.000 isr
    Note over p1: 12:00:00.000 missed
    p2-->>p0: 12:00:00.000 join-group-reply
`, d.Mermaid())
}

func TestACrowdedDiagramKeepsWithinThePage(t *testing.T) {
	for _, clients := range []int{1, 5, 15, 40} {
		var d Diagram
		for i := range clients {
			name := fmt.Sprint("client ", strings.Repeat("주문", 100), i)
			d.Add(&bus.Event{From: name, To: bus.NodeID(1 + i%3).String(), Kind: "produce", Summary: bus.Summary{Detail: name + hostile}})
		}
		for line := range strings.Lines(d.Text()) {
			require.LessOrEqual(t, runewidth.StringWidth(line), pageWidth, line)
		}
		lanes, _ := d.lanes()
		require.Len(t, lanes, min(clients+min(clients, 3), maxLanes))
	}
}
