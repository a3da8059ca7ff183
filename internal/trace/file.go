package trace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe/troupe/bus"
)

const (
	// MaxLine holds the largest event that a broker traces, with every character escaped.
	MaxLine = 4 << 20
	// MaxFile keeps a trace that was forgotten from filling a disk.
	MaxFile = 4 << 30
)

// ErrTooLarge is for a file that is, or would be, past MaxFile.
var ErrTooLarge = fmt.Errorf("a trace file may have at most %d GiB", MaxFile>>30)

// Writer writes a file of events: a JSON object on each line.
type Writer struct {
	to   io.Writer
	room int64
	line bytes.Buffer
}

// NewWriter returns a writer that keeps within MaxFile.
func NewWriter(to io.Writer) *Writer { return &Writer{to: to, room: MaxFile} }

// Write writes all of an event or, with ErrTooLarge, nothing.
func (w *Writer) Write(event *bus.Event) error {
	w.line.Reset()
	encoder := json.NewEncoder(&w.line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(event); err != nil {
		return err
	}
	if w.room -= int64(w.line.Len()); w.room < 0 {
		return ErrTooLarge
	}
	_, err := w.line.WriteTo(w.to)
	return err
}

// Read yields the events of a file, and ends with an error at the first line that is not one.
func Read(from io.Reader) iter.Seq2[*bus.Event, error] {
	return func(yield func(*bus.Event, error) bool) {
		limited := &io.LimitedReader{R: from, N: MaxFile + 1}
		lines := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, MaxLine)
		number := 1
		for ; lines.Scan() && limited.N > 0; number++ {
			// Files that were joined have a byte order mark at each seam.
			line := bytes.Trim(lines.Bytes(), " \t\r\ufeff")
			if len(line) == 0 {
				continue
			}
			event, err := parseEvent(line)
			if err != nil {
				yield(nil, fmt.Errorf("line %d %w", number, err))
			}
			if err != nil || !yield(event, nil) {
				return
			}
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(nil, fmt.Errorf("line %d is longer than %d MiB, which no event is", number, MaxLine>>20))
		case err != nil:
			yield(nil, err)
		case limited.N == 0:
			yield(nil, ErrTooLarge)
		}
	}
}

func parseEvent(line []byte) (*bus.Event, error) {
	var event bus.Event
	decoder := json.NewDecoder(bytes.NewReader(line))
	err := decoder.Decode(&event)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("ends in the middle of an event: the file was cut off there, or its lines were wrapped")
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		return nil, errors.New("is not UTF-8; save the file as UTF-8, or as UTF-16 with a byte order mark")
	case line[0] != '{':
		return nil, fmt.Errorf("is not an event, but %.40q; only what --save or --json wrote can be read", line)
	case err != nil:
		return nil, fmt.Errorf("is not an event: %w", err)
	case decoder.InputOffset() < int64(len(line)):
		return nil, errors.New("goes on after its event; give each a line of its own")
	case event.Time.IsZero() || event.Broker < 1 || event.From == "" || event.Kind == "":
		return nil, errors.New("is not an event, which has a time, a broker, a from and a kind")
	}
	return &event, nil
}
