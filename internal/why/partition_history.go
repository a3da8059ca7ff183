package why

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/catalog"
)

// partitionKinds leaves out what happens to a partition that is well, such as retention.
var partitionKinds = []string{
	"election", "offline", "isr", "commit-rule", "reassignment", "truncation", "reset", "damage", "data-loss", "repair", "disk-failure", "disk-recovery", "restart",
}

func (e *explanation) partitionEpisodes(p *inspect.Partition) (episodes []episode) {
	for _, kept := range e.recall(p.Catalog.ID.Subject(), partitionKinds...) {
		told := plainly(kept)
		if facts, found := bus.ReadFacts[controller.Revised](kept.Facts); found && kept.Event.Kind != "commit-rule" {
			told.text = describeRevision(facts, kept.Event.Cause)
		}
		episodes = append(episodes, told)
	}
	return episodes
}

func (e *explanation) lastUncleanElection(p *inspect.Partition) (at time.Time, found bool) {
	for _, kept := range e.recall(p.Catalog.ID.Subject(), "election") {
		if facts, read := bus.ReadFacts[controller.Revised](kept.Facts); read && facts.Unclean {
			at, found = kept.Event.Time, true
		}
	}
	return at, found
}

func describeRevision(facts controller.Revised, cause string) string {
	was, now := facts.Was, facts.Now
	var events []string
	switch {
	case now.Leader == catalog.NoBroker && was.Leader == catalog.NoBroker:
		events = append(events, "it stayed offline")
	case now.Leader == catalog.NoBroker:
		events = append(events, fmt.Sprintf("it lost its leader, %v, and went offline", was.Leader))
	case facts.Unclean:
		events = append(events, fmt.Sprintf("%v won an unclean election", now.Leader))
	case was.Leader == catalog.NoBroker:
		events = append(events, fmt.Sprintf("%v was elected leader", now.Leader))
	case now.Leader != was.Leader:
		events = append(events, fmt.Sprintf("%v took over from %v as leader", now.Leader, was.Leader))
	case now.LeaderEpoch != was.LeaderEpoch:
		events = append(events, fmt.Sprintf("%v began a new leader epoch", now.Leader))
	}
	if left := without(without(was.ISR, now.ISR), []bus.NodeID{was.Leader}); len(left) > 0 && now.Leader != catalog.NoBroker {
		events = append(events, words.Brokers(left)+" left the ISR")
	}
	if entered := without(now.ISR, was.ISR); len(entered) > 0 && was.Leader != catalog.NoBroker {
		events = append(events, words.Brokers(entered)+" entered the ISR")
	}
	if len(events) == 0 {
		events = append(events, words.Brokers(without(was.Eligible, now.Eligible))+" stopped being eligible to lead")
	}
	if cause == "" {
		return words.Series(events) + "."
	}
	return fmt.Sprintf("%s, because %s.", words.Series(events), cause)
}
