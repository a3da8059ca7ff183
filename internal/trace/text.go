package trace

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/inert"
)

// clockLayout is how the time of an event is shown, in the local zone.
const clockLayout = "15:04:05.000"

const droppedNote = "(dropped by a fault)"

// columnWidths are those of from, to, kind and subject. A stream cannot be measured
// beforehand, so they are what is usual. A longer cell takes room from the padding
// after it, and moves no other line.
var columnWidths = [...]int{14, 16, 22, 12}

// WriteLine writes an event as a line for people.
func WriteLine(w io.Writer, event *bus.Event) error {
	to := ""
	if event.To != "" {
		to = "→ " + event.To
	}
	subject, detail := describe(event)
	line := event.Time.Local().AppendFormat(make([]byte, 0, 256), clockLayout)
	slack := 0
	for i, cell := range []string{event.From, to, event.Kind, subject} {
		cell = inert.Text(cell)
		line = append(append(line, "  "...), cell...)
		for slack += columnWidths[i] - runewidth.StringWidth(cell); slack > 0; slack-- {
			line = append(line, ' ')
		}
	}
	_, err := io.WriteString(w, strings.TrimRight(string(line)+"  "+inert.Text(detail), " ")+"\n")
	return err
}

// describe returns an event's topic and partition, and all else that there is to say.
func describe(event *bus.Event) (subject, detail string) {
	subject = event.About[roleTopic]
	if partition, found := event.About[rolePartition]; found {
		subject += "/" + partition
	}
	var parts []string
	field := func(role, name string) {
		if strings.ContainsAny(name, ` ="`) {
			name = strconv.Quote(name) // A group's id could pass for further fields.
		}
		parts = append(parts, role+"="+name)
	}
	for _, role := range slices.Sorted(maps.Keys(event.About)) {
		if role != roleTopic && role != rolePartition {
			field(role, event.About[role])
		}
	}
	const mostMentions = 5
	for _, m := range event.Also[:min(len(event.Also), mostMentions)] {
		switch {
		case m.Role != roleTopic:
			field(m.Role, m.Name)
		case len(event.Also) == 1 && len(m.Partitions) == 1:
			subject = fmt.Sprintf("%s/%d", m.Name, m.Partitions[0])
		case len(event.Also) == 1:
			subject = cmp.Or(subject, m.Name)
		}
	}
	if event.Detail != "" {
		parts = append(parts, event.Detail)
	}
	if event.Dropped {
		parts = append(parts, droppedNote)
	}
	if event.Cause != "" {
		parts = append(parts, "(cause: "+event.Cause+")")
	}
	return subject, strings.Join(parts, " ")
}

// label is what a diagram says of an event, which is one that it can hold.
func label(event *bus.Event) string {
	const most = 400
	subject, detail := describe(event)
	words := slices.DeleteFunc([]string{event.Kind, subject, detail}, func(word string) bool { return word == "" })
	return shorten(strings.Join(words, " "), most)
}

// shorten makes text inert, and at most so many columns wide.
func shorten(text string, width int) string {
	// The first cut bounds the work, and the characters that take no room.
	text = inert.Text(fmt.Sprintf("%.*s", 2*width, text))
	return runewidth.Truncate(text, width, "…")
}

// wrap breaks inert text into lines, at spaces where it can.
func wrap(text string, width int) (lines []string) {
	for runewidth.StringWidth(text) > width {
		head := runewidth.Truncate(text, width+1, "")
		if space := strings.LastIndexByte(head, ' '); space > 0 {
			head = head[:space]
		} else if head = runewidth.Truncate(text, width, ""); head == "" {
			break
		}
		lines, text = append(lines, head), strings.TrimLeft(text[len(head):], " ")
	}
	return append(lines, text)
}
