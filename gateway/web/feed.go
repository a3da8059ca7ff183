package web

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/trace"
)

// A feed keeps no more than a page can draw between two polls. Each sort of event has room of
// its own, so that a flood of messages hides no election, and one of elections no fencing.
const (
	keptMessages  = 120
	keptDecisions = 40
)

// feed numbers the events that one filter admits, and keeps the latest. A reader knows by
// the numbers what it has missed.
type feed struct {
	filter trace.Filter
	// epoch tells its numbers from those of an earlier feed.
	epoch string
	asked time.Time

	count                          int64
	messages, ofPartitions, others []shownEvent
}

type news struct {
	Epoch  string       `json:"epoch"`
	Events []shownEvent `json:"events"`
}

func newFeed(filter trace.Filter) *feed { return &feed{filter: filter, epoch: rand.Text()} }

func (f *feed) add(events []bus.Event) {
	for i := range events {
		if !f.admits(&events[i]) {
			continue
		}
		f.count++
		shown := show(&events[i])
		switch shown.Number = f.count; {
		case shown.Decision && shown.About["partition"] != "":
			keep(&f.ofPartitions, shown, keptDecisions)
		case shown.Decision, shown.Kind == bus.KindMissed:
			keep(&f.others, shown, keptDecisions)
		default:
			keep(&f.messages, shown, keptMessages)
		}
	}
}

// admits goes further than the filter, since one lost broker would fill the diagram with
// decisions about the internal topics.
func (f *feed) admits(event *bus.Event) bool {
	internal := event.To == "" && slices.Contains(trace.InternalTopics, event.About["topic"])
	return f.filter.Admits(event) && (!internal || f.filter.Internal || f.filter.Topic != "" || len(f.filter.Kinds) > 0)
}

func keep(latest *[]shownEvent, event shownEvent, most int) {
	*latest = append((*latest)[max(len(*latest)+1-most, 0):], event)
}

func (f *feed) since(epoch string, after int64) news {
	events := append([]shownEvent{}, slices.Concat(f.messages, f.ofPartitions, f.others)...)
	events = slices.DeleteFunc(events, func(e shownEvent) bool { return epoch == f.epoch && e.Number <= after })
	slices.SortFunc(events, func(a, b shownEvent) int { return cmp.Compare(a.Number, b.Number) })
	return news{Epoch: f.epoch, Events: events}
}
