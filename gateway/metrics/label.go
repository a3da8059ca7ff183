package metrics

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// maxPlainLabel has room for the longest name of a topic.
	maxPlainLabel = 255
	// shownRunes is how much of a longer name its label shows.
	shownRunes = 64
)

// label spells a user's name as a label's value: short, visible UTF-8, and unlike that of
// any other name. One series given twice would fail the whole scrape.
//
// A name that cannot stand as it is goes in quotes, so one that begins with a quote cannot either.
func label(name string) string {
	invisible := func(r rune) bool { return !strconv.IsPrint(r) }
	switch {
	case len(name) > maxPlainLabel:
		hash := sha256.Sum256([]byte(name))
		return fmt.Sprintf("%.*q...%x", shownRunes, name, hash[:16])
	case name == "", name[0] == '"', !utf8.ValidString(name), strings.ContainsFunc(name, invisible):
		return strconv.Quote(name)
	}
	return name
}
