package why

import (
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/catalog"
)

// move says what a reassignment still waits for. Copying is no trouble.
func (e *explanation) move(p *inspect.Partition) {
	move := p.Catalog.Move
	if move == nil {
		return
	}
	e.say("It is being moved from %s to %s.", words.Brokers(move.Original), words.Brokers(move.Target))
	for _, id := range move.Learners {
		if ailment := e.ailment(p, id); ailment != "" {
			e.trouble("The move waits for %v, which %s.", id, ailment)
			e.advise("`troupe cluster rebalance --cancel` takes back every move that is under way.")
		} else if p.Leader != catalog.NoBroker {
			e.say("%v has %s left to copy.", id, counted(max(p.Replica(p.Leader).End-p.Replica(id).End, 0), "record"))
		}
	}
	if awaited := without(move.Target, p.Catalog.ISR); len(move.Learners) == 0 && len(awaited) > 0 {
		e.say("The move ends once enough of those are in sync, and %s %s not.", words.Brokers(awaited), choose(len(awaited), "is", "are"))
	}
}
