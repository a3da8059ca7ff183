package demo

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/troupe/troupe/bus"
)

const columns = 100

// story is what a scene has told so far. All of its names are the demo's own, and ASCII.
type story struct{ strings.Builder }

func (s *story) heading(text string) { s.WriteString(wrap("", text)) }

// say tells what someone did or holds.
func (s *story) say(who, format string, args ...any) {
	s.WriteString(wrap(fmt.Sprintf("  %-11s ", who), fmt.Sprintf(format, args...)))
}

// because tells what a decision did, and then its cause in the words of the broker that made it.
func (s *story) because(decision bus.Event, who, format string, args ...any) {
	s.say(who, "%s, because %s", fmt.Sprintf(format, args...), decision.Cause)
}

func (s *story) conclude(format string, args ...any) {
	s.WriteString(wrap("  => ", fmt.Sprintf(format, args...)))
}

func (s *story) table(rows ...[]string) {
	table := tabwriter.NewWriter(s, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, "  "+strings.Join(row, "\t"))
	}
	_ = table.Flush() // A Builder never fails.
}

// wrap breaks text into lines, of which the first begins with margin and the others line up under it.
func wrap(margin, text string) string {
	var lines strings.Builder
	line := margin
	for _, word := range strings.Fields(text) {
		if len(line) > len(margin) && len(line)+1+len(word) > columns {
			lines.WriteString(line + "\n")
			line = strings.Repeat(" ", len(margin))
		}
		if len(line) > len(margin) {
			line += " "
		}
		line += word
	}
	return lines.String() + line + "\n"
}

// list writes "a, b and c".
func list[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return values(words).String()
}

// some writes "offset 1" or "offsets 1 and 2".
func some[T any](noun string, items []T) string {
	switch len(items) {
	case 0:
		return "no " + noun
	case 1:
		return noun + " " + list(items)
	}
	return noun + "s " + list(items)
}

// values are those of records, in order.
type values []string

func (v values) String() string {
	if len(v) == 0 {
		return "nothing"
	}
	return strings.Join(v, " ")
}

// places returns where a value is. In a whole log, those are its offsets.
func (v values) places(value string) (places []int) {
	for at, other := range v {
		if other == value {
			places = append(places, at)
		}
	}
	return places
}

// compare returns which of the values are missing from a result, and which it has more than once.
func (v values) compare(result values) (lost, repeated values) {
	for _, value := range v {
		if !slices.Contains(result, value) {
			lost = append(lost, value)
		} else if len(result.places(value)) > 1 {
			repeated = append(repeated, value)
		}
	}
	return lost, repeated
}

// fate says what a whole log holds of a value.
func (v values) fate(value string) string {
	switch places := v.places(value); len(places) {
	case 0:
		return "lost"
	case 1:
		return "stored once, at " + some("offset", places)
	case 2:
		return "stored twice, at " + some("offset", places)
	default:
		return fmt.Sprintf("stored %d times, at %s", len(places), some("offset", places))
	}
}

func counted(count int, one, many string) string {
	if count == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", count, many)
}
