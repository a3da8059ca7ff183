// Package words writes lists and times as a sentence would have them. The cause of a
// decision is read as it stands in the log, in the trace and in an explanation.
package words

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/bus"
)

// Duration writes a time exactly: "5m", not "5m0s".
func Duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Series writes "a", "a and b" or "a, b and c".
func Series(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}

// Brokers writes "no broker", "broker 1" or "brokers 1 and 2".
func Brokers(ids []bus.NodeID) string {
	switch len(ids) {
	case 0:
		return "no broker"
	case 1:
		return ids[0].String()
	}
	var numbers []string
	for _, id := range slices.Sorted(slices.Values(ids)) {
		numbers = append(numbers, strconv.Itoa(int(id)))
	}
	return "brokers " + Series(numbers)
}
