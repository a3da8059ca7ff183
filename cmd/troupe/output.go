package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/mattn/go-isatty"
	"github.com/mattn/go-runewidth"
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/inert"
)

func printable(text string) string { return inert.Text(text) }

func warn(c *cli.Context, warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(c.App.ErrWriter, "troupe: warning:", printable(warning))
	}
}

// writeJSON writes value on one line.
func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// page is text for people. Neighbouring rows with as many cells line up as a table.
type page struct{ rows [][]string }

func (p *page) row(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = printable(fmt.Sprint(cell))
	}
	p.rows = append(p.rows, row)
}

func (p *page) line(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

func (p *page) gap() { p.row() }

func (p *page) writeTo(w io.Writer) error {
	var text strings.Builder
	for rest := p.rows; len(rest) > 0; {
		height := 1
		for height < len(rest) && len(rest[height]) == len(rest[0]) {
			height++
		}
		writeTable(&text, rest[:height])
		rest = rest[height:]
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// maxColumn keeps one long name from widening every row.
const maxColumn = 100

// writeTable measures cells as a terminal does, where a Korean letter is two
// columns wide. text/tabwriter would count it as one.
func writeTable(text *strings.Builder, rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			if width := runewidth.StringWidth(cell); width <= maxColumn {
				widths[i] = max(widths[i], width)
			}
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(runewidth.FillRight(cell, widths[i]) + "  ")
		}
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
}

// orDash is the cell for a value that JSON gives as null.
func orDash[T any](value *T) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprint(*value)
}

// textOrDash is the cell for text that may be empty.
func textOrDash(text string) string { return cmp.Or(text, "-") }

// someOf lists the first few items, for a message that must fit on a line.
func someOf[T any](items []T) string {
	const most = 5
	var texts []string
	for _, item := range items[:min(len(items), most)] {
		texts = append(texts, fmt.Sprint(item))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(texts, ", "), len(items)-most)
	}
	return strings.Join(texts, ", ")
}

// counted writes a count with its noun: "1 broker", "3 brokers".
func counted[T ~int | ~int16 | ~int32 | ~int64](count T, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// idList writes broker ids as Kafka's tools do: "1,2,3".
func idList[T ~int32](ids []T) string {
	if len(ids) == 0 {
		return "-"
	}
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(texts, ",")
}

// isTerminal reports whether a standard stream is a person, not a file or a pipe.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}
