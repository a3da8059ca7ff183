package web

import (
	"fmt"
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
	Dropped  bool              `json:"dropped,omitempty"`
	About    map[string]string `json:"about,omitempty"`
	Detail   string            `json:"detail,omitempty"`
	Cause    string            `json:"cause,omitempty"`
}

func show(event *bus.Event) shownEvent {
	shown := shownEvent{
		Time: event.Time, Broker: event.Broker, From: clip(event.From), To: clip(event.To), Kind: event.Kind, Dropped: event.Dropped,
		Decision: event.To == "" && slices.Contains(trace.DecisionKinds, event.Kind),
		About:    make(map[string]string, len(event.About)), Detail: clip(event.Detail), Cause: clip(event.Cause),
	}
	for role, name := range event.About {
		shown.About[role] = clip(name)
	}
	if also := event.Also; len(also) > 0 && shown.About[also[0].Role] == "" {
		shown.About[also[0].Role] = describeMentions(also)
	}
	return shown
}

// describeMentions names the first of the things that a request is about.
func describeMentions(also []bus.Mention) string {
	text := clip(also[0].Name)
	if len(also[0].Partitions) == 1 {
		text += fmt.Sprintf("/%d", also[0].Partitions[0])
	}
	if len(also) > 1 {
		text += fmt.Sprintf(" and %d more", len(also)-1)
	}
	return text
}

func clip(text string) string {
	if len(text) <= maxShownText {
		return text
	}
	return strings.ToValidUTF8(text[:maxShownText], "") + "…"
}
