package trace

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/inert"
)

const (
	// pageWidth is what a terminal's diagram, and a followed write, keep within.
	pageWidth = 100
	// maxLanes bounds a diagram's participants. The clients past it share the lane of others.
	maxLanes  = 18
	others    = "others"
	nameWidth = 40
)

// Diagram is a sequence diagram. It keeps a few hundred bytes of each event.
type Diagram struct{ rows []row }

// row has inert text only. A step that a broker takes alone has no receiver.
type row struct {
	clock, from, to, label string
	reply, hole, dropped   bool
}

// Add draws an event after those before it.
func (d *Diagram) Add(event *bus.Event) {
	d.rows = append(d.rows, row{
		clock: event.Time.Local().Format(clockLayout), from: participant(event.From), to: participant(event.To), label: label(event),
		reply: strings.HasSuffix(event.Kind, ReplySuffix) || event.Kind == kindAck, dropped: event.Dropped, hole: event.Kind == bus.KindMissed,
	})
}

// participant ends a name that it cuts with a checksum, so that two which differ only later keep their own lanes.
func participant(name string) string {
	if short := shorten(name, nameWidth); short == inert.Text(name) {
		return short
	}
	return fmt.Sprintf("%s%08x", shorten(name, nameWidth-8), crc32.ChecksumIEEE([]byte(name)))
}

// lanes has the clients in order of appearance, and then the brokers by their ids. It returns
// the rows as they are to be drawn: one of a client with no lane names it in its label.
func (d *Diagram) lanes() (lanes []string, rows []row) {
	var brokers, clients []string
	met := map[string]bool{"": true}
	for _, r := range d.rows {
		for _, name := range []string{r.from, r.to} {
			switch {
			case met[name]:
			case BrokerNamed(name) > 0 && len(brokers) < maxLanes-2:
				brokers = append(brokers, name)
			default:
				clients = append(clients, name)
			}
			met[name] = true
		}
	}
	slices.SortFunc(brokers, func(a, b string) int { return cmp.Compare(BrokerNamed(a), BrokerNamed(b)) })
	if room := maxLanes - len(brokers); len(clients) > room {
		clients = append(clients[:room-1], others)
	}
	lanes, rows = slices.Concat(clients, brokers), slices.Clone(d.rows)
	for i := range rows {
		for _, name := range []*string{&rows[i].from, &rows[i].to} {
			if *name != "" && !slices.Contains(lanes, *name) {
				*name, rows[i].label = others, rows[i].label+" ["+*name+"]"
			}
		}
	}
	return lanes, rows
}

// BrokerNamed returns the broker that is an event's From or To, or 0 if that is a client.
func BrokerNamed(name string) bus.NodeID {
	digits, found := strings.CutPrefix(name, "broker ")
	if number, err := strconv.ParseInt(digits, 10, 32); found && err == nil && number > 0 {
		return bus.NodeID(number)
	}
	return 0
}

// Text draws the diagram for a terminal: the lanes, and to their right what each event was.
func (d *Diagram) Text() string {
	const (
		margin      = len(clockLayout + "  ")
		widestGap   = len("broker 1 ")
		laneColumns = 36
		headerEvery = 50
	)
	lanes, rows := d.lanes()
	gap := min(widestGap, laneColumns/max(len(lanes)-1, 1))
	lifelines := func(count int) []rune {
		return []rune(strings.Repeat("│"+strings.Repeat(" ", gap-1), count))
	}
	var out strings.Builder
	line := func(clock string, art []rune, text string) {
		fmt.Fprintln(&out, strings.TrimRight(fmt.Sprintf("%-*s%s%s", margin, clock, string(art), text), " "))
	}
	// A name that reaches into the next lane ends its line of the header.
	header := func() {
		first, text := 0, ""
		for i, name := range lanes {
			if text += runewidth.FillRight(name, gap); runewidth.StringWidth(name) >= gap || i == len(lanes)-1 {
				line("", lifelines(first), text)
				first, text = i+1, ""
			}
		}
	}
	for i, r := range rows {
		if i%headerEvery == 0 {
			header()
		}
		plain := append(lifelines(len(lanes)-1), '│', ' ', ' ')
		art := slices.Clone(plain)
		r.draw(art[:len(art)-2], slices.Index(lanes, r.from)*gap, slices.Index(lanes, r.to)*gap)
		for j, text := range wrap(r.label, pageWidth-margin-len(art)-2) {
			if j == 0 {
				line(r.clock, art, text)
			} else {
				line("", plain, "  "+text)
			}
		}
	}
	return out.String()
}

func (r row) draw(art []rune, from, to int) {
	shaft := '─'
	if r.reply {
		shaft = '╌'
	}
	switch {
	case r.hole:
		copy(art, []rune(strings.Repeat("~", len(art))))
		art[from] = '?'
	case r.to == "":
		art[from] = '●'
	case from == to:
		art[from] = '↺'
	default:
		for i := min(from, to) + 1; i < max(from, to); i++ {
			art[i] = shaft
		}
		tail, head, at := '├', '>', to-1
		if to < from {
			tail, head, at = '┤', '<', to+1
		}
		if art[from], art[at] = tail, head; r.dropped {
			art[at] = 'x'
		}
	}
}

// Mermaid writes the diagram in that language. Participants go by numbers, so that no
// name can be taken for a keyword.
func (d *Diagram) Mermaid() string {
	const labelWidth = 48
	lanes, rows := d.lanes()
	if len(rows) == 0 {
		return ""
	}
	var out strings.Builder
	out.WriteString("sequenceDiagram\n")
	for i, name := range lanes {
		fmt.Fprintf(&out, "    participant p%d as %s\n", i, mermaidText(name))
	}
	for _, r := range rows {
		lines := wrap(r.label, labelWidth)
		for i := range lines {
			lines[i] = mermaidText(lines[i])
		}
		from, to, text := slices.Index(lanes, r.from), slices.Index(lanes, r.to), r.clock+" "+strings.Join(lines, "<br/>")
		switch {
		case r.to == "":
			fmt.Fprintf(&out, "    Note over p%d: %s\n", from, text)
		case r.dropped:
			fmt.Fprintf(&out, "    p%d-xp%d: %s\n", from, to, text)
		case r.reply:
			fmt.Fprintf(&out, "    p%d-->>p%d: %s\n", from, to, text)
		default:
			fmt.Fprintf(&out, "    p%d->>p%d: %s\n", from, to, text)
		}
	}
	return out.String()
}

// mermaidText lets pass only what is known to mean nothing to Mermaid, and writes the rest as its entities.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -_.,/=[]()", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}
