package trace

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/troupe/troupe/bus"
)

func readAll(text string) (events []*bus.Event, err error) {
	for event, err := range Read(strings.NewReader(text)) {
		if err != nil {
			return events, err
		}
		events = append(events, event)
	}
	return events, nil
}

func TestFileReadsTheSameHoweverItIsSavedAgain(t *testing.T) {
	events := oneWrite()
	events[0].From = "client 주문\n<é>"
	var saved bytes.Buffer
	writer := NewWriter(&saved)
	for _, event := range events {
		event.Time = event.Time.UTC()
		require.NoError(t, writer.Write(event))
	}
	text := saved.String()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, variant := range []string{text, crlf, wide, "\ufeff" + text, strings.TrimSpace(text), "\n" + strings.ReplaceAll(text, "\n", " \n\n\ufeff")} {
		read, err := readAll(variant)
		require.NoError(t, err)
		require.Equal(t, events, read)
	}

	for variant, message := range map[string]string{
		text[:len(text)-2]:                    "line 8 ends in the middle",
		wide[:len(wide)-7]:                    "line 8 ",
		wide[2:]:                              "line 1 is not UTF-8",
		strings.ReplaceAll(text, "é", "\xe9"): "line 1 is not UTF-8",
		strings.ReplaceAll(text, "\n", "\r"):  "line 1 goes on after its event",
		"\nFollowing 3 brokers\n" + text:      `line 2 is not an event, but "Following 3 brokers"`,
		text + `{"name":"orders"}`:            "line 9 is not an event, which has",
		text + `{"time":3}`:                   "line 9 is not an event: ",
		text + strings.Repeat(" ", MaxLine):   "line 9 is longer than 4 MiB",
	} {
		_, err := readAll(variant)
		require.ErrorContains(t, err, message)
	}

	writer.room = 10
	require.ErrorIs(t, writer.Write(events[0]), ErrTooLarge)
	require.Equal(t, text, saved.String())
}

// A file may hold anything that is an event, and no view may fail on it.
func FuzzViews(f *testing.F) {
	var saved bytes.Buffer
	for _, event := range oneWrite() {
		require.NoError(f, NewWriter(&saved).Write(event))
	}
	f.Add(saved.String())
	for _, field := range []string{`"write"`, `"offsets"`, `"to"`, `"about"`} {
		for n := range 8 {
			f.Add(strings.ReplaceAll(strings.Replace(strings.Replace(saved.String(), field, "\x00", n), field, `"other"`, 1), "\x00", field))
		}
	}
	f.Fuzz(func(_ *testing.T, text string) {
		events, _ := readAll(text)
		var diagram Diagram
		for _, event := range events {
			diagram.Add(event)
		}
		_, _ = diagram.Text(), diagram.Mermaid()
		for _, offset := range []*int64{nil, new(int64(5))} {
			if p := pursue(offset, events); p.Chosen() {
				_, _ = p.Done(), p.Report()
			}
		}
	})
}
