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

// The roles in which an event names what it concerns.
const (
	roleTopic       = "topic"
	rolePartition   = "partition"
	roleGroup       = "group"
	roleTransaction = "transaction"
	roleProducer    = "producer"
)

// remembered is how many of a producer's ids, and of its latest appends, a filter keeps.
const remembered = 256

// Filter admits the events that meet all its conditions. The zero value hides only
// heartbeats, and the replication of the internal topics.
//
// It learns from the events that it is shown, so it serves one stream, in order.
type Filter struct {
	Topic, Group, Transaction string
	Partition                 *int32
	Producer                  *int64
	// Broker admits what that broker sent, was sent or decided, and the decisions that name it.
	Broker bus.NodeID
	// Kinds admits these kinds in any case of letters, even if they are heartbeats.
	Kinds                []string
	Heartbeats, Internal bool

	// Some events name only a transactional id, and some only a producer. These are
	// the names that have been seen together with the one that is wanted.
	producers   []string
	transaction string
	// appends are the wanted producer's, by which pushes, acks and watermarks are known as its own.
	appends []stretch
}

// stretch is some offsets of a partition.
type stretch struct {
	topic, partition string
	bus.Offsets
}

func stretchOf(event *bus.Event) stretch {
	return stretch{event.About[roleTopic], event.About[rolePartition], *event.Offsets}
}

func (s stretch) overlaps(other stretch) bool {
	return s.From < other.To && other.From < s.To && other.From < other.To && s.topic == other.topic && s.partition == other.partition
}

// Admits reports whether an event is to be shown.
func (f *Filter) Admits(event *bus.Event) bool {
	switch {
	case event.Kind == bus.KindMissed:
		return true // What was missed may be just what the filter looks for.
	case !f.hasWriter(event), !f.hasPartition(event), !f.hasBroker(event), f.Group != "" && !names(event, roleGroup, f.Group):
		return false
	case slices.Contains(InternalTopics, event.About[roleTopic]) && !isDecision(event) && f.Topic == "" && !f.Internal && !f.wantsWriter():
		return false // Their 50 partitions each would bury the rest. Decisions about them are few, and stay.
	case len(f.Kinds) > 0:
		return slices.ContainsFunc(f.Kinds, func(kind string) bool { return strings.EqualFold(kind, event.Kind) })
	default:
		return f.Heartbeats || !event.Heartbeat
	}
}

func isDecision(event *bus.Event) bool {
	return event.To == "" && event.Kind != kindAppend && event.Kind != kindWatermark
}

func names(event *bus.Event, role, name string) bool {
	return event.About[role] == name ||
		slices.ContainsFunc(event.Also, func(m bus.Mention) bool { return m.Role == role && m.Name == name })
}

func (f *Filter) hasBroker(event *bus.Event) bool {
	if f.Broker == 0 || event.Broker == f.Broker {
		return true
	}
	name := f.Broker.String()
	if !isDecision(event) {
		return event.To == name
	}
	// A decision may name any broker, as its subject or in its cause.
	return slices.ContainsFunc(strings.Split(event.Detail+" "+event.Cause, name)[1:], func(after string) bool {
		return after == "" || after[0] < '0' || after[0] > '9'
	})
}

// hasPartition takes what concerns a whole topic to concern each of its partitions.
func (f *Filter) hasPartition(event *bus.Event) bool {
	if f.Topic == "" && f.Partition == nil {
		return true
	}
	wanted := func(topic string) bool { return topic != "" && (f.Topic == "" || topic == f.Topic) }
	listed := false
	for _, m := range event.Also {
		if m.Role != roleTopic {
			continue
		}
		if listed = true; wanted(m.Name) && (f.Partition == nil || len(m.Partitions) == 0 || slices.Contains(m.Partitions, *f.Partition)) {
			return true
		}
	}
	partition := event.About[rolePartition]
	return !listed && wanted(event.About[roleTopic]) && (f.Partition == nil || partition == "" || partition == strconv.Itoa(int(*f.Partition)))
}

func (f *Filter) wantsWriter() bool { return f.Producer != nil || f.Transaction != "" }

func (f *Filter) hasWriter(event *bus.Event) bool {
	if !f.wantsWriter() {
		return true
	}
	producer, transaction := event.About[roleProducer], event.About[roleTransaction]
	if producer == "" && transaction == "" && event.Offsets != nil {
		return event.Kind != kindAppend && slices.ContainsFunc(f.appends, stretchOf(event).overlaps)
	}
	if f.Producer != nil && !names(event, roleProducer, strconv.FormatInt(*f.Producer, 10)) &&
		(producer != "" || f.transaction == "" || !names(event, roleTransaction, f.transaction)) {
		return false
	}
	if f.Transaction != "" && !names(event, roleTransaction, f.Transaction) && (transaction != "" || !slices.Contains(f.producers, producer)) {
		return false
	}
	if producer != "" && transaction != "" {
		if f.transaction = transaction; !slices.Contains(f.producers, producer) {
			f.producers = appendWithin(f.producers, producer, remembered)
		}
	}
	if event.Kind == kindAppend && event.Offsets != nil {
		f.appends = appendWithin(f.appends, stretchOf(event), remembered)
	}
	return true
}

// appendWithin keeps the latest items.
func appendWithin[T any](items []T, item T, most int) []T {
	return append(items[max(len(items)+1-most, 0):], item)
}
