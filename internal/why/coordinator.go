package why

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/catalog"
)

// coordinator says what is wrong with the coordinator of a group or a transaction, which is
// the leader of its home partition. It reports whether that could say what it holds.
func (e *explanation) coordinator(of string, home *inspect.Partition) (heard bool) {
	b, leader := e.broker(home.Leader), home.LeaderReport()
	heard = home.Leader != catalog.NoBroker && b.Serving && !slices.Contains(b.UnheardShards[home.Topic], home.Index)
	before := len(e.Findings)
	// A full disk stops only producers.
	hindered := (leader == nil || leader.NoRoomOn == 0) && e.hindrance(home)
	var preface string
	switch {
	case home.Leader == catalog.NoBroker:
		preface = fmt.Sprintf("%s has no coordinator, because %v, the partition that stores it, is offline.", of, home.Name())
	case hindered:
		preface = fmt.Sprintf("The coordinator of %s, %v, can store nothing for it, because of the state of %v.", of, home.Leader, home.Name())
	case !heard:
		preface = fmt.Sprintf("The coordinator of %s, %v, is still loading %v, or is too busy to answer.", of, home.Leader, home.Name())
	default:
		return true
	}
	e.Healthy, e.Findings = false, slices.Insert(e.Findings, before, capital(preface))
	return heard
}

// moves tells of the elections that gave a group or a transaction another coordinator, since its first episode.
func (e *explanation) moves(home *inspect.Partition, episodes []episode) []episode {
	born := len(episodes) > 0 && episodes[0].first
	for _, kept := range e.recall(home.Catalog.ID.Subject(), "election", "offline") {
		facts, found := bus.ReadFacts[controller.Revised](kept.Facts)
		if !found || facts.Was.Leader == facts.Now.Leader || (born && kept.Event.Time.Before(episodes[0].at)) {
			continue
		}
		what := fmt.Sprintf("its coordinator moved from %v to %v", facts.Was.Leader, facts.Now.Leader)
		if facts.Now.Leader == catalog.NoBroker {
			what = fmt.Sprintf("it lost its coordinator, %v", facts.Was.Leader)
		} else if facts.Was.Leader == catalog.NoBroker {
			what = fmt.Sprintf("%v became its coordinator", facts.Now.Leader)
		}
		episodes = append(episodes, episode{at: kept.Event.Time, text: fmt.Sprintf("%s, because %s.", what, kept.Event.Cause)})
	}
	return episodes
}
