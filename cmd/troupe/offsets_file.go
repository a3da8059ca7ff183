package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

const (
	maxOffsetsFile = 8 << 20
	offsetsForms   = "topic,partition,offset or group,topic,partition,offset"
	noColumn       = -1
)

// savedOffset is a row of an offsets file.
type savedOffset struct {
	offset int64
	line   int
}

// loadOffsets returns a group's offsets from a file as kafka-consumer-groups
// --export writes it, or as a spreadsheet saves it afterwards.
func loadOffsets(c *cli.Context, path, group string) (map[topicPartition]savedOffset, error) {
	data, err := readText(c.App.Reader, path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %q (%w); give a CSV file of %s", path, rootCause(err), offsetsForms)
	}
	offsets, titles, err := parseOffsets(string(data), group)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(titles) > 0 {
		warn(c, fmt.Sprintf("%s: taken for a title, and passed over: line %s", path, someOf(titles)))
	}
	return offsets, nil
}

// readText stops just past the limit. The path "-" is stdin.
func readText(input io.Reader, path string) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	return io.ReadAll(io.LimitReader(asUTF8(input), maxOffsetsFile+1))
}

// parseOffsets checks every row, whichever group it is for. It also returns the
// lines that it took for a title.
func parseOffsets(text, group string) (offsets map[topicPartition]savedOffset, titles []int, err error) {
	switch {
	case len(text) > maxOffsetsFile:
		return nil, nil, fmt.Errorf("it is larger than the limit of %d MiB", maxOffsetsFile>>20)
	case strings.ContainsRune(text, 0):
		return nil, nil, errors.New("it is not text; save it as CSV in UTF-8")
	}
	file, err := readSheet(lineEnds.Replace(text), func(row sheetRow) int {
		if len(row.filled()) < 2 {
			return 0
		}
		return 1 + min(numerals(row), 2)
	})
	if err != nil {
		return nil, nil, err
	}
	columns, titles, rows, err := findColumns(file.rows)
	if err != nil {
		return nil, nil, err
	}
	groups := map[string]map[topicPartition]savedOffset{}
	for _, row := range rows {
		partition, offset, err := columns.read(file, row)
		if err != nil {
			return nil, nil, fmt.Errorf("line %d: %w", row.line, err)
		}
		owner := group
		if columns.group != noColumn {
			// Spaces around an id count only if they make it the one that is wanted.
			if owner = row.cells[columns.group]; owner != group {
				owner = strings.TrimSpace(owner)
			}
		}
		if groups[owner] == nil {
			groups[owner] = map[topicPartition]savedOffset{}
		}
		if earlier, found := groups[owner][partition]; found && earlier.offset != offset {
			return nil, nil, fmt.Errorf("line %d: %v has offset %d here and %d on line %d; keep one", row.line, partition, offset, earlier.offset, earlier.line)
		}
		groups[owner][partition] = savedOffset{offset, row.line}
	}
	if groups[group] == nil {
		var others []string
		for _, other := range slices.Sorted(maps.Keys(groups)) {
			others = append(others, strconv.Quote(other))
		}
		return nil, nil, fmt.Errorf("it has no offsets for group %q; from line %d on, its groups are %s", group, rows[0].line, someOf(others))
	}
	return groups[group], titles, nil
}

func numerals(row sheetRow) (count int) {
	for column := range row.cells {
		if numeral.MatchString(row.cell(column)) {
			count++
		}
	}
	return count
}

// offsetColumns says where a row's values are.
type offsetColumns struct {
	group, topic, partition, offset int
	// model is the header, or else a typical row. Other rows fill no other columns.
	model sheetRow
}

// rowEnding matches a partition and an offset, whatever separates them.
var rowEnding = regexp.MustCompile(`[,;\t|] *"?\d+"?[,;\t|] *"?\d+"?$|^\S+ +\d+ +\d+$`)

// findColumns returns the rows that follow any title and header, of which there
// is at least one. A damaged first row must not pass for a title, or its
// partition would silently keep its offset.
func findColumns(rows []sheetRow) (columns offsetColumns, titles []int, rest []sheetRow, err error) {
	header := slices.IndexFunc(rows, func(row sheetRow) bool { _, is := readHeader(row); return is })
	for i, row := range rows {
		filled := row.filled()
		switch {
		case i == header:
			if rest = slices.DeleteFunc(rows[i:], func(other sheetRow) bool { return slices.Equal(other.cells, row.cells) }); len(rest) == 0 {
				return columns, nil, nil, fmt.Errorf("line %d: no offsets follow this header", row.line)
			}
			columns, _ = readHeader(row)
			return columns, titles, rest, nil
		case rowEnding.MatchString(row.cell(filled[0])):
			return columns, nil, nil, fmt.Errorf("line %d: %.60q is all in one column; separate its values with commas, as on every line", row.line, row.cell(filled[0]))
		case numerals(row) == 0 && len(filled) < 3, numerals(row) < 2 && i < header:
			titles = append(titles, row.line)
		case numerals(row) == 0:
			return columns, nil, nil, fmt.Errorf("line %d: it is neither offsets nor a header that names the columns %s", row.line, offsetsForms)
		default:
			columns, err = usualColumns(rows[i:])
			return columns, titles, rows[i:], err
		}
	}
	if len(titles) > 0 {
		return columns, nil, nil, fmt.Errorf("line %d: %.60q is not %s, nor is any line after it", rows[0].line, strings.Join(rows[0].cells, " "), offsetsForms)
	}
	return columns, nil, nil, errors.New("it is empty")
}

// usualColumns goes by the commonest shape of row, so that the odd one gets the blame.
func usualColumns(rows []sheetRow) (offsetColumns, error) {
	shape := func(row sheetRow) string { return fmt.Sprint(row.filled()) }
	counts, usual := map[string]int{}, ""
	for _, row := range rows {
		next := shape(row)
		if counts[next]++; counts[next] > counts[usual] {
			usual = next
		}
	}
	model := rows[slices.IndexFunc(rows, func(row sheetRow) bool { return shape(row) == usual })]
	switch filled := model.filled(); len(filled) {
	case 3:
		return offsetColumns{noColumn, filled[0], filled[1], filled[2], model}, nil
	case 4:
		return offsetColumns{filled[0], filled[1], filled[2], filled[3], model}, nil
	default:
		return offsetColumns{}, fmt.Errorf("line %d: it has %s; write %s", model.line, counted(len(filled), "value"), offsetsForms)
	}
}

var notALetter = regexp.MustCompile(`\PL`)

func readHeader(row sheetRow) (columns offsetColumns, isHeader bool) {
	if len(row.cells) < 3 || numerals(row) > 0 {
		return columns, false
	}
	columns = offsetColumns{noColumn, noColumn, noColumn, noColumn, row}
	named := map[string]*int{
		"group": &columns.group, "groupid": &columns.group, "consumergroup": &columns.group,
		"topic": &columns.topic, "partition": &columns.partition, "offset": &columns.offset, "newoffset": &columns.offset,
	}
	for column, cell := range row.cells {
		if place := named[strings.ToLower(notALetter.ReplaceAllString(cell, ""))]; place != nil {
			if *place != noColumn {
				return columns, false // Either column could be the one.
			}
			*place = column
		}
	}
	return columns, min(columns.topic, columns.partition, columns.offset) != noColumn
}

func (c offsetColumns) read(file sheet, row sheetRow) (partition topicPartition, offset int64, err error) {
	for _, column := range row.filled() {
		if c.model.cell(column) == "" {
			return partition, 0, fmt.Errorf("%.40q is in a column that line %d does not have; a number with a comma in it needs quotes",
				row.cell(column), c.model.line)
		}
	}
	text := func(name string, column int) string {
		if column != noColumn && row.cell(column) == "" {
			err = cmp.Or(err, fmt.Errorf("the %s is missing; give it the columns and the separator of line %d", name, c.model.line))
		}
		return row.cell(max(column, 0))
	}
	number := func(name string, column, bits int) int64 {
		value, reason := file.wholeNumber(text(name, column), bits)
		if reason != nil {
			err = cmp.Or(err, fmt.Errorf("the %s %.40q %w", name, row.cell(column), reason))
		}
		return value
	}
	text("group", c.group)
	partition = topicPartition{text("topic", c.topic), int32(number("partition", c.partition, 32))}
	offset = number("offset", c.offset, 64)
	return partition, offset, err
}
