// Package inert keeps users' text from acting on a terminal.
package inert

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text keeps text on one line and away from the terminal's controls, by
// writing what is not a visible character or a space as a Go escape.
func Text(text string) string {
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if hidden(r) {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

func hidden(r rune) bool { return !strconv.IsGraphic(r) || r == utf8.RuneError }
