package web

import (
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/trace"
)

// maxShownText keeps a client's long names from filling the buffers or the page.
const maxShownText = 600

// shownEvent is as much of an event as the page draws.
type shownEvent struct {
	// Number counts the events of one feed, from 1.
	Number   int64             `json:"number,omitempty"`
	Time     time.Time         `json:"time"`
	Broker   bus.NodeID        `json:"broker"`
	From     string            `json:"from"`
	To       string            `json:"to,omitempty"`
	Kind     string            `json:"kind"`
	Decision bool              `json:"decision,omitempty"`
	About    map[string]string `json:"about,omitempty"`
	Detail   string            `json:"detail,omitempty"`
	Cause    string            `json:"cause,omitempty"`
}

func show(event *bus.Event) shownEvent {
	shown := shownEvent{
		Time: event.Time, Broker: event.Broker, From: clip(event.From), To: clip(event.To), Kind: event.Kind,
		Decision: event.To == "" && slices.Contains(trace.DecisionKinds, event.Kind),
		About:    make(map[string]string, len(event.About)), Detail: clip(event.Detail), Cause: clip(event.Cause),
	}
	for role, name := range event.About {
		shown.About[role] = clip(name)
	}
	return shown
}

func clip(text string) string {
	if len(text) <= maxShownText {
		return text
	}
	return strings.ToValidUTF8(text[:maxShownText], "") + "…"
}
