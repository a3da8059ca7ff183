package web

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/internal/trace"
)

const (
	shownBursts = 30
	// A burst ends at a pause of burstGap, or after longestBurst.
	burstGap     = time.Second
	longestBurst = 30 * time.Second
)

// burst is the decisions of one kind that one event caused for many partitions.
type burst struct {
	shownEvent
	// Others counts those beside the one that is shown. If Partial, there may have been more.
	Others  int  `json:"others"`
	Partial bool `json:"partial"`
	last    time.Time
}

// decisions come from the brokers' memory, so nobody has to trace for them.
func (c console) decisions(w http.ResponseWriter, _ *http.Request) {
	share(c.memo, w, "decisions", func(ctx context.Context) ([]burst, error) {
		cluster, err := inspect.Survey(ctx, c.bus, inspect.Query{Latest: true, History: true, Patience: patience})
		if err != nil {
			return nil, err
		}
		bursts := burstsOf(cluster.Brokers)
		slices.Reverse(bursts)
		return bursts[:min(len(bursts), shownBursts)], nil
	})
}

// burstsOf begins with the oldest.
func burstsOf(brokers []inspect.Broker) (bursts []burst) {
	var events []bus.Event
	// A broker may have decided more before its horizon.
	horizons := map[bus.NodeID]time.Time{}
	for _, broker := range brokers {
		if len(broker.Latest) == 0 {
			continue
		}
		events, horizons[broker.ID] = append(events, broker.Latest...), broker.Latest[0].Time
		// A fencing is the first to be pushed out of the latest, by the elections that it causes.
		for _, recalled := range broker.History {
			for _, kept := range recalled.Decisions {
				if kept.Event.Time.Before(horizons[broker.ID]) {
					events = append(events, kept.Event)
				}
			}
		}
	}
	slices.SortStableFunc(events, func(a, b bus.Event) int { return a.Time.Compare(b.Time) })

	open := map[string]int{}
	for _, event := range events {
		at, found := open[event.Kind]
		if event.About["partition"] == "" {
			bursts = append(bursts, burst{shownEvent: show(&event)})
			continue
		}
		if found && event.Time.Sub(bursts[at].last) <= burstGap && event.Time.Sub(bursts[at].Time) <= longestBurst {
			bursts[at].add(&event)
		} else {
			at, open[event.Kind] = len(bursts), len(bursts)
			bursts = append(bursts, burst{shownEvent: show(&event)})
		}
		bursts[at].last = event.Time
		bursts[at].Partial = bursts[at].Partial || event.Time.Sub(horizons[event.Broker]) < burstGap
	}
	return bursts
}

// add prefers to show a decision about one of the user's own topics.
func (b *burst) add(event *bus.Event) {
	b.Others++
	if slices.Contains(trace.InternalTopics, b.About["topic"]) && !slices.Contains(trace.InternalTopics, event.About["topic"]) {
		b.shownEvent = show(event)
	}
}
