package main

import (
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// lineEnds makes those of any system LF.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// asUTF8 follows a byte order mark, and drops it. Other input passes as it is.
func asUTF8(input io.Reader) io.Reader {
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}
