package why

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/catalog"
)

// retold is how many events an answer goes back.
const retold = 6

// recall returns every broker's decisions of some kinds about a subject, oldest first.
func (e *explanation) recall(subject bus.Subject, kinds ...string) (found []bus.Kept) {
	for _, b := range e.cluster.Brokers {
		for _, kept := range b.History[subject].Decisions {
			if slices.Contains(kinds, kept.Event.Kind) {
				found = append(found, kept)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b bus.Kept) int { return a.Event.Time.Compare(b.Event.Time) })
	return found
}

// episode is one entry of a history.
type episode struct {
	at time.Time
	// text follows the time, and advice is given only if the episode is told.
	text, advice string
	// first means that its subject has no earlier history.
	first bool
}

// plainly tells a decision in its own words.
func plainly(kept bus.Kept) episode {
	event, format := kept.Event, "on %[1]v, %[2]s (%[3]s)."
	switch event.Kind {
	case "truncation", "reset", "repair":
		format = "%[1]v %[2]s, because %[3]s."
	case "limit":
		format = "%[2]s, because %[3]s."
	case "disk-failure", "disk-recovery", "commit-rule":
		format = "%[2]s (%[3]s)."
	}
	return episode{at: event.Time, text: fmt.Sprintf(format, event.Broker, event.Detail, event.Cause)}
}

// repeated reports whether the next decision says the same. A client that is refused
// tries again and again, and would leave no room for what led there.
func repeated(decisions []bus.Kept, at int) bool {
	return at+1 < len(decisions) && decisions[at+1].Event.Kind == decisions[at].Event.Kind && decisions[at+1].Event.Cause == decisions[at].Event.Cause
}

// retell tells the latest episodes, and owns up to whatever may be missing among them.
// The partition is the subject, or is the one whose leaders coordinate it.
func (e *explanation) retell(episodes []episode, p *inspect.Partition, subject bus.Subject, kinds []string) {
	slices.SortStableFunc(episodes, func(a, b episode) int { return a.at.Compare(b.at) })
	var since time.Time
	if left := len(episodes) - retold; left > 0 {
		episodes = episodes[left:]
		since = episodes[0].at
	} else if len(episodes) > 0 && episodes[0].first {
		since = episodes[0].at
	}
	for _, told := range episodes {
		e.History = append(e.History, fmt.Sprintf("At %s, %s", e.clock(told.at), told.text))
		if told.advice != "" {
			e.advise("%s", told.advice)
		}
	}

	var silent []bus.NodeID
	for _, b := range e.cluster.Brokers {
		// Any broker may have been the controller, but only a replica the coordinator.
		if subject != p.Catalog.ID.Subject() && p.Replica(b.ID) == nil {
			continue
		}
		if b.Silence != "" {
			silent = append(silent, b.ID)
			continue
		}
		if restarted := (!b.Serving && !b.ReplicasStopped) || catalog.Version(b.Epoch) > p.Created; restarted && b.Started.After(since) {
			e.admit("History from %v goes back only to %s, when it started.", b.ID, e.clock(b.Started))
		}
		var forgotten time.Time
		for _, kind := range kinds {
			if until := b.History[subject].Forgotten[kind]; until.After(forgotten) {
				forgotten = until
			}
		}
		if forgotten.After(since) {
			e.admit("%v has had to forget some of what it decided up to %s.", b.ID, e.clock(forgotten))
		}
	}
	if len(silent) > 0 {
		e.admit("History from %s is missing, since %s not answer.", words.Brokers(silent), choose(len(silent), "it does", "they do"))
	}
}

// unknowable answers for a cluster of which no broker has told anything.
func (e *explanation) unknowable() bool {
	if e.cluster.ID == "" {
		e.Healthy = false
		e.admit("No broker that answers has the cluster's metadata, so nothing more can be said.")
	}
	return e.cluster.ID == ""
}
