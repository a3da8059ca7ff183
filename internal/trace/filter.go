// Package trace works on the events that a bus.Observer yields: it filters them, keeps
// them in files, draws them, and picks out the steps of one write.
package trace

import (
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/bus"
)

// InternalTopics are the coordinators' own.
var InternalTopics = []string{"__consumer_offsets", "__transaction_state"}

// Filter admits the events that meet all its conditions. The zero value hides only
// heartbeats, and the replication of the internal topics.
type Filter struct {
	Topic, Group, Transaction string
	Partition                 *int32
	Producer                  *int64
	// Broker admits what that broker sent, was sent or decided.
	Broker bus.NodeID
	// Kinds admits these kinds in any case of letters, even if they are heartbeats.
	Kinds                []string
	Heartbeats, Internal bool
}

// Admits reports whether an event is to be shown.
func (f *Filter) Admits(event *bus.Event) bool {
	switch {
	case event.Kind == bus.KindMissed:
		return true // What was missed may be just what the filter looks for.
	case f.Broker != 0 && event.Broker != f.Broker && event.To != f.Broker.String(), !f.concerns(event.About):
		return false
	case slices.Contains(InternalTopics, event.About["topic"]) && event.To != "" && f.Topic == "" && !f.Internal:
		return false // Their 50 partitions each would bury the rest. Decisions about them are few, and stay.
	case len(f.Kinds) > 0:
		return slices.ContainsFunc(f.Kinds, func(kind string) bool { return strings.EqualFold(kind, event.Kind) })
	default:
		return f.Heartbeats || !event.Heartbeat
	}
}

func (f *Filter) concerns(about map[string]string) bool {
	return (f.Topic == "" || about["topic"] == f.Topic) &&
		(f.Group == "" || about["group"] == f.Group) &&
		(f.Transaction == "" || about["transaction"] == f.Transaction) &&
		(f.Partition == nil || about["partition"] == strconv.Itoa(int(*f.Partition))) &&
		(f.Producer == nil || about["producer"] == strconv.FormatInt(*f.Producer, 10))
}
