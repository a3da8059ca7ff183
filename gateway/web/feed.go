package web

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/trace"
)

// A feed keeps no more than a page can draw between two polls. Decisions and holes have room
// of their own, so that a flood of messages does not hide them.
const (
	keptMessages = 120
	keptNotable  = 40
)

// feed numbers the events that one filter admits, and keeps the latest. A reader knows by
// the numbers what it has missed.
type feed struct {
	filter trace.Filter
	// epoch tells its numbers from those of an earlier feed.
	epoch string
	asked time.Time

	count             int64
	messages, notable []shownEvent
}

type news struct {
	Epoch  string       `json:"epoch"`
	Events []shownEvent `json:"events"`
}

func newFeed(filter trace.Filter) *feed { return &feed{filter: filter, epoch: rand.Text()} }

func (f *feed) add(events []bus.Event) {
	for i := range events {
		if !f.filter.Admits(&events[i]) {
			continue
		}
		f.count++
		shown := show(&events[i])
		if shown.Number = f.count; shown.Decision || shown.Kind == bus.KindMissed {
			f.notable = append(f.notable[max(len(f.notable)+1-keptNotable, 0):], shown)
		} else {
			f.messages = append(f.messages[max(len(f.messages)+1-keptMessages, 0):], shown)
		}
	}
}

func (f *feed) since(epoch string, after int64) news {
	events := append(append([]shownEvent{}, f.messages...), f.notable...)
	events = slices.DeleteFunc(events, func(e shownEvent) bool { return epoch == f.epoch && e.Number <= after })
	slices.SortFunc(events, func(a, b shownEvent) int { return cmp.Compare(a.Number, b.Number) })
	return news{Epoch: f.epoch, Events: events}
}
