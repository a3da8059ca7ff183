package why

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/internal/inspect"
)

// Quorum says what is wrong with the metadata quorum, if anything is.
func Quorum(c *inspect.Cluster) Answer { return explain(c).Answer }

func (e *explanation) quorum() {
	quorum := e.cluster.Quorum
	if quorum.Controller != 0 {
		return
	}
	const effect = "Until the quorum is back, no leader is elected, no broker is fenced or let in, and no ISR or topic changes."
	absent, needed := e.silentAmong(quorum.Voters), len(quorum.Voters)/2+1
	switch short := needed - (len(quorum.Voters) - len(absent)); {
	case e.cluster.Silent():
		e.trouble("There is no metadata quorum, since no broker answers.")
		e.advise("Bring the brokers back, with their data directories.")
	case !quorum.Lost:
		e.trouble("The metadata quorum is electing a controller.")
	case len(quorum.Voters) == 0:
		e.trouble("There is no metadata quorum: no broker that answers has joined a cluster. A new one is founded only once every broker in --peers runs.")
		e.advise("Start every broker in --peers. The log of each says whom it is waiting for.")
	case short > 0:
		e.trouble("The metadata quorum is lost: it needs %d of its %s, and %s %s not answer. %s",
			needed, counted(len(quorum.Voters), "voter"), words.Brokers(absent), choose(len(absent), "does", "do"), effect)
		if short < len(absent) {
			e.advise("First bring back at least %d of %s, with %s, to restore the quorum.", short, words.Brokers(absent), choose(short, "its data directory", "their data directories"))
		} else {
			e.advise("First bring back %s, to restore the quorum.", words.Brokers(absent))
		}
	default:
		var cuts []string
		for _, id := range without(quorum.Voters, absent) {
			if unheard := without(e.broker(id).Unheard, absent); len(unheard) > 0 {
				cuts = append(cuts, fmt.Sprintf(" %s is out of contact with %s.", capital(id.String()), words.Brokers(unheard)))
			}
		}
		e.trouble("The metadata quorum is lost: enough voters run, but none has heard a controller for %s.%s %s", span(quorum.Silence), strings.Join(cuts, ""), effect)
		e.advise("First check the links between the brokers' bus ports, and the brokers' logs, to restore the quorum.")
	}
}

// broker returns one that is silent in place of one that is not known.
func (e *explanation) broker(id bus.NodeID) *inspect.Broker {
	if b := e.cluster.Broker(id); b != nil {
		return b
	}
	return &inspect.Broker{ID: id, Silence: "it is not registered"}
}

func (e *explanation) silentAmong(ids []bus.NodeID) []bus.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id bus.NodeID) bool { return e.broker(id).Silence == "" })
}

// ailment says, after a broker's name, why its replica of a partition is not at work, and
// gives the advice. It is "" if nothing is known against it.
func (e *explanation) ailment(p *inspect.Partition, id bus.NodeID) string {
	b, r := e.broker(id), p.Replica(id)
	fenced := ""
	// Only its latest fencing will do, and another controller may have decided that.
	switch turns := e.recall(id.Subject(), "fence", "unfence", "registration"); {
	case !b.Fenced:
	case len(turns) == 0 || turns[len(turns)-1].Event.Kind != "fence":
		fenced = "is fenced"
	case b.ShutDown:
		fenced = "was shut down at " + e.clock(turns[len(turns)-1].Event.Time)
	default:
		last := turns[len(turns)-1].Event
		fenced = fmt.Sprintf("was fenced at %s, because %s", e.clock(last.Time), last.Cause)
	}
	switch {
	case b.Silence != "":
		if !e.cluster.Quorum.Lost {
			e.advise("Bring %v back.", id)
		}
		if fenced != "" {
			fenced += ", and "
		}
		return fmt.Sprintf("%sdoes not answer (%s)", fenced, b.Silence)
	case b.ReplicasStopped:
		e.advise("Restart %v.", id)
		return "has had its replicas stopped by a fault, and only votes"
	case !b.Serving:
		return fmt.Sprintf("started at %s, and has yet to be let in by a controller", e.clock(b.Started))
	case fenced != "" && len(b.Unheard) > 0:
		e.advise("Check the links between the bus port of %v and those of its peers.", id)
		return fmt.Sprintf("%s; it runs, but is out of contact with %s", fenced, words.Brokers(b.Unheard))
	case fenced != "":
		return fenced
	case r.Trouble != "":
		e.advise("Look at the log and the disk of %v.", id)
		return "runs, but its replica " + r.Trouble
	case r.Report != nil && r.Report.DiskFailure != "":
		e.advise("Repair or replace the disk of %v. Its replica resumes by itself once a write succeeds.", id)
		return fmt.Sprintf("has stopped its replica, because its disk failed (%s)", r.Report.DiskFailure)
	case r.Report != nil && r.Report.Suspect:
		return "may have lost records, and waits for the controller to note that"
	}
	return ""
}

func (e *explanation) fullDisk(id bus.NodeID) string {
	e.advise("Free some space on the disk of %v, delete records, or lower retention.ms or retention.bytes.", id)
	if reserve := e.broker(id).Limits.DiskReserve; reserve > 0 {
		return fmt.Sprintf("has less free disk space than troupe.disk.reserve.bytes (%d)", reserve)
	}
	return "has less free disk space than troupe.disk.reserve.bytes"
}
