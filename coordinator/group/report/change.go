package report

import (
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/partitions/catalog"
)

// Change is the facts of a rebalance, and of a member's going or returning.
type Change struct {
	// Cause is for the log, and is "" if nothing has changed.
	Cause   string `cbor:"-"`
	Trigger Trigger
	// Member is who did it, or was dropped. A rebalance for TopicsChanged or TooLarge has none.
	Member Member
	// Tenure is for how long it had been a member, or 0 if that is not known.
	Tenure time.Duration
	// Reason is the client's own (KIP-800), or "".
	Reason string
	// Added and Removed are the first few topics that were subscribed to or created, and the opposite.
	Added, Removed []string

	// Generation is the one that ends, and First that the group had none before.
	Generation int32
	First      bool
	// Assignor is a classic group's, and ConsumerProtocol says that it is not one.
	Assignor         string
	ConsumerProtocol bool
}

// Trigger is what happened.
type Trigger string

// The triggers. Those that begin with Missed are the coordinator's reasons to drop a member.
const (
	Joined  Trigger = "joined"
	Left    Trigger = "left"
	Removed Trigger = "removed"
	// Rejoined is a classic member's request for a rebalance, with the same topics as before.
	Rejoined     Trigger = "rejoined"
	Resubscribed Trigger = "resubscribed"
	// Paused and Restarted are a static member's stop, and the start of its next run.
	Paused    Trigger = "paused"
	Restarted Trigger = "restarted"

	MissedHeartbeats Trigger = "missed-heartbeats"
	MissedJoin       Trigger = "missed-join"
	MissedSync       Trigger = "missed-sync"
	MissedRevocation Trigger = "missed-revocation"
	// MissedFirstRebalance is a newcomer's, whose first rebalance never ended.
	MissedFirstRebalance Trigger = "missed-first-rebalance"

	TopicsChanged Trigger = "topics-changed"
	TooLarge      Trigger = "too-large"
)

// Settled is the facts of the end of a rebalance.
type Settled struct {
	Generation int32
	Members    int
}

// Topics are those of a group's that existed at some time. It is nil if that is not known.
type Topics map[string]catalog.TopicID

// Existing looks up the topics that a group subscribes to.
func Existing(names map[string]bool, c *catalog.Catalog) Topics {
	topics := Topics{}
	for name := range names {
		if topic := c.TopicNamed(name); topic != nil {
			topics[topic.Name] = topic.ID
		}
	}
	return topics
}

// Names lists the topics, sorted.
func (t Topics) Names() []string { return slices.Sorted(maps.Keys(t)) }

// Compare notes what one set of topics has gained and lost, and reports whether that is anything.
func Compare[V comparable](change *Change, before, after map[string]V) (differ bool) {
	change.Added, change.Removed = onlyIn(after, before), onlyIn(before, after)
	return len(change.Added)+len(change.Removed) > 0
}

func onlyIn[V comparable](these, others map[string]V) (names []string) {
	// These keep the facts small, whatever a client subscribes to.
	const most, longest = 5, 256
	for _, name := range slices.Sorted(maps.Keys(these)) {
		if other, found := others[name]; (!found || other != these[name]) && len(names) < most {
			names = append(names, name[:min(len(name), longest)])
		}
	}
	return names
}

// Clipped is the member with names of at most the length that people are shown.
func (m Member) Clipped() Member {
	clip := func(text string) string { return text[:min(len(text), 400)] }
	m.ID, m.InstanceID, m.Client.ID = clip(m.ID), clip(m.InstanceID), clip(m.Client.ID)
	return m
}
