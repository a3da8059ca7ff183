package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A rule says which values a setting takes.
type rule struct {
	kind    kmsg.ConfigType
	allowed string // completes "it must be …"
	// canonical returns the one spelling of an allowed value, which is how Kafka
	// describes it. Its argument has no space around it.
	canonical func(text string) (value string, ok bool)
}

var (
	boolean = rule{kmsg.ConfigTypeBoolean, "true or false", func(text string) (string, bool) {
		value := strings.ToLower(text)
		return value, value == "true" || value == "false"
	}}

	ratio = rule{kmsg.ConfigTypeDouble, "a number from 0 to 1", func(text string) (string, bool) {
		number, err := strconv.ParseFloat(text, 64)
		value := strconv.FormatFloat(number, 'f', -1, 64)
		if number == math.Trunc(number) {
			value += ".0"
		}
		return value, err == nil && 0 <= number && number <= 1
	}}

	gzipLevel = wholeNumber(kmsg.ConfigTypeInt, "-1 or a whole number from 1 to 9",
		func(n int64) bool { return n == -1 || 1 <= n && n <= 9 })

	anyLong = wholeNumber(kmsg.ConfigTypeLong, "a whole number", func(int64) bool { return true })

	limit = wholeNumber(kmsg.ConfigTypeLong, "a positive whole number, or -1 for no limit",
		func(n int64) bool { return n != 0 })

	label = rule{kmsg.ConfigTypeString, "printable text of at most 255 bytes", func(text string) (string, bool) {
		return text, len(text) <= 255 && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
	}}

	replicaPair = regexp.MustCompile(`^([0-9]+:[0-9]+)?$`)

	replicaList = rule{kmsg.ConfigTypeList, "* or a list of PARTITION:BROKER pairs", func(text string) (string, bool) {
		items := splitList(text)
		malformed := slices.ContainsFunc(items, func(item string) bool { return !replicaPair.MatchString(item) })
		return strings.Join(items, ","), text == "*" || !malformed
	}}
)

func wholeNumber(kind kmsg.ConfigType, allowed string, accept func(int64) bool) rule {
	return rule{kind, allowed, func(text string) (string, bool) {
		number, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(number, 10), err == nil && accept(number)
	}}
}

func intBetween(least, most int64) rule {
	return wholeNumber(kmsg.ConfigTypeInt, fmt.Sprintf("a whole number from %d to %d", least, most),
		func(n int64) bool { return least <= n && n <= most })
}

func intFrom(least int64) rule { return intBetween(least, math.MaxInt32) }

func shortFrom(least int64) rule {
	short := intBetween(least, math.MaxInt16)
	short.kind = kmsg.ConfigTypeShort
	return short
}

func longFrom(least int64) rule {
	return wholeNumber(kmsg.ConfigTypeLong, fmt.Sprintf("a whole number, at least %d", least),
		func(n int64) bool { return least <= n })
}

// oneOf minds letter case, as Kafka does for everything but booleans.
func oneOf(choices ...string) rule {
	return rule{kmsg.ConfigTypeString, "exactly one of " + strings.Join(choices, ", "), func(text string) (string, bool) {
		return text, slices.Contains(choices, text)
	}}
}

func listOf(choices ...string) rule {
	allowed := "a comma-separated list drawn from " + strings.Join(choices, ", ")
	return rule{kmsg.ConfigTypeList, allowed, func(text string) (string, bool) {
		items := distinct(splitList(text))
		unknown := slices.ContainsFunc(items, func(item string) bool { return !slices.Contains(choices, item) })
		return strings.Join(items, ","), !unknown
	}}
}

func splitList(text string) []string {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// distinct drops repeats in place and keeps the order.
func distinct(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item string) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	})
}

// number reads a value that a rule has already accepted as a whole number.
func number(value string) int64 {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		panic(fmt.Sprintf("config: %q was taken for a whole number", value))
	}
	return n
}

// fraction reads a value that a rule has already accepted as a ratio.
func fraction(value string) float64 {
	f, err := strconv.ParseFloat(value, 64)
	if err != nil {
		panic(fmt.Sprintf("config: %q was taken for a ratio", value))
	}
	return f
}

// never is the Duration of a time that is unlimited, or too long to represent.
const never = time.Duration(math.MaxInt64)

func duration(value string, unit time.Duration) time.Duration {
	n := number(value)
	if n < 0 || n > int64(never/unit) {
		return never
	}
	return time.Duration(n) * unit
}
