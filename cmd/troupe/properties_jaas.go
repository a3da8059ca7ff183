package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// The value of sasl.jaas.config is `MODULE FLAG NAME=VALUE ... ;`. Java reads it with a StreamTokenizer,
// whose comments, quotes and escapes these follow.
const (
	jaasGap    = `(?:\s|//.*|/\*(?s:.*?)\*/)*`
	jaasWord   = `[\pL_$-][\pL\d_$.-]*`
	jaasOption = jaasGap + `(` + jaasWord + `)` + jaasGap + `=` + jaasGap + `("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + jaasWord + `)`
)

var (
	jaasEntry = regexp.MustCompile(`^` + jaasGap + `(` + jaasWord + `)\s` + jaasGap + `(?i:required|requisite|sufficient|optional)\b` +
		`((?:` + jaasOption + `)*)` + jaasGap + `;` + jaasGap + `$`)
	jaasOptions = regexp.MustCompile(jaasOption)
	jaasEscape  = regexp.MustCompile(`\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS gives a mechanism only if the module allows of just one. Its errors follow the key, and quote nothing.
func parseJAAS(text string) (l login, err error) {
	entry := jaasEntry.FindStringSubmatch(text)
	switch {
	case entry == nil:
		return l, errors.New(`is not one entry; write org.apache.kafka.common.security.scram.ScramLoginModule required username="NAME" password="PASSWORD"; ` +
			`with straight quotes, the semicolon, and a backslash at the very end of each line that goes on`)
	case strings.HasSuffix(entry[1], ".PlainLoginModule"):
		l.mechanism = plainMechanism
	case !strings.HasSuffix(entry[1], ".ScramLoginModule"):
		return l, errors.New("names a module other than PlainLoginModule and ScramLoginModule; Troupe has no Kerberos or OAuth, so use one of those")
	}
	for _, option := range jaasOptions.FindAllStringSubmatch(entry[2], -1) {
		switch name, value := option[1], unquoteJAAS(option[2]); name {
		case "username":
			l.user = value
		case "password":
			l.password = value
		case "tokenauth":
			if strings.EqualFold(value, "true") {
				return l, errors.New("is for a delegation token, which Troupe does not have; log in as a user")
			}
		}
	}
	return l, nil
}

func unquoteJAAS(value string) string {
	if value[0] != '"' && value[0] != '\'' {
		return value
	}
	return jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}
