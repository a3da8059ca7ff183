package why

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// partition reports false if there is no such partition.
func (e *explanation) partition(name inspect.PartitionName) bool {
	p := e.cluster.Partition(name)
	if p == nil {
		return e.unknowable()
	}
	hindered := e.hindrance(p)
	if leader := p.LeaderReport(); leader != nil && leader.Leads {
		if !hindered {
			e.say("Partition %v takes writes: %v leads it, %s %s in sync, and the high watermark is %d.",
				name, p.Leader, words.Brokers(p.Catalog.ISR), choose(len(p.Catalog.ISR), "is", "are"), p.HighWatermark)
			e.followers(p)
		} else if !leader.CutOff && leader.NoRoomOn == 0 && len(p.Catalog.ISR) < p.MinISR {
			e.say("Writes with acks=1 are stored, but the high watermark stays at %d, so nobody reads them yet.", p.HighWatermark)
		}
		e.heldReaders(p)
	}
	e.move(p)
	if at, unclean := e.lastUncleanElection(p); unclean {
		e.say("Acknowledged records may have been lost in the election at %s.", e.clock(at))
	} else if e.Healthy {
		e.say("All is well.")
	}
	e.retell(e.partitionEpisodes(p), p, p.Catalog.ID.Subject(), partitionKinds)
	return true
}

// hindrance says what keeps a partition from committing records, and reports whether anything does.
func (e *explanation) hindrance(p *inspect.Partition) bool {
	name, leader := p.Name(), p.LeaderReport()
	if !p.Described {
		return false
	}
	if p.Leader == catalog.NoBroker {
		e.offline(p)
		return true
	}
	if ailment := e.ailment(p, p.Leader); ailment != "" {
		e.trouble("Partition %v serves nobody: its leader, %v, %s.%s", name, p.Leader, ailment, e.succession(p))
		return true
	}
	switch {
	case leader != nil && !leader.Leads && leader.Petition != nil:
		e.trouble("Partition %v serves nobody: %v waits for the controller to give it a new leader epoch, because %s.", name, p.Leader, leader.Petition.Cause)
	case leader == nil || !leader.Leads: // With no report and no ailment, its catalog lacks the topic.
		e.trouble("Partition %v serves nobody: %v has been elected, and has yet to hear of it.", name, p.Leader)
	case leader.CutOff:
		e.trouble("Partition %v refuses reads and writes: its leader, %v, hears neither a controller nor enough of its in-sync followers to commit, and so may have been replaced.", name, p.Leader)
		for _, follower := range leader.Followers {
			if follower.Silent && p.Replica(follower.ID).InSync {
				e.say("%v %s.", follower.ID, e.followerTrouble(p, follower))
			}
		}
	case leader.NoRoomOn != 0:
		e.trouble("Partition %v refuses producers: %v %s, and too few replicas have room to do without it.", name, leader.NoRoomOn, e.fullDisk(leader.NoRoomOn))
	case len(p.Catalog.ISR) < p.MinISR:
		e.trouble("Partition %v refuses writes with acks=all: only %s %s in sync, and min.insync.replicas is %d.",
			name, words.Brokers(p.Catalog.ISR), choose(len(p.Catalog.ISR), "is", "are"), p.MinISR)
		e.followers(p)
		e.advise("Writes to %v resume once %s caught up. A lower min.insync.replicas would let them in now, with fewer copies.",
			name, choose(p.MinISR-len(p.Catalog.ISR), "one more replica has", fmt.Sprintf("%d more replicas have", p.MinISR-len(p.Catalog.ISR))))
	case p.Catalog.Quorum != p.Catalog.WantedQuorum:
		e.trouble("Partition %v commits nothing until the controller has confirmed its change of troupe.commit.rule or min.insync.replicas.", name)
	case p.Catalog.Parting():
		e.trouble("Partition %v commits nothing until enough of %s have confirmed its log, which ends its move.", name, words.Brokers(p.Catalog.Move.Target))
	default:
		return e.heldWatermark(p)
	}
	return true
}

func (e *explanation) succession(p *inspect.Partition) string {
	heirs := without(slices.Concat(p.Catalog.ISR, p.Catalog.Eligible), []bus.NodeID{p.Leader})
	switch {
	case e.cluster.Quorum.Lost:
		return " No other can be elected without the quorum."
	case len(p.Replicas) == 1:
		return " There is no other replica."
	case p.Catalog.Quorum == 0 && !p.UncleanElection && len(e.silentAmong(heirs)) == len(heirs):
		return " No other replica that answers is known to have every committed record, so none can take over."
	case e.broker(p.Leader).Silence != "":
		return " Another is elected once the controller has missed it for broker.session.timeout.ms."
	}
	return ""
}

func (e *explanation) offline(p *inspect.Partition) {
	name, known, since := p.Name(), p.Catalog, "is offline"
	if went := e.recall(known.ID.Subject(), "offline", "ballot", "election"); len(went) > 0 {
		// It may have gone through several epochs with no leader.
		at := len(went)
		for at > 0 && went[at-1].Event.Kind != "election" {
			at--
		}
		if at < len(went) {
			since = "has been offline since " + e.clock(went[at].Event.Time)
		}
	}
	e.trouble("Partition %v %s: it has no leader, so it takes no writes and serves no reads.", name, since)

	var absent []bus.NodeID
	members := known.Members()
	for _, id := range members {
		if b, r := e.broker(id), p.Replica(id); b.Fenced || r.Report == nil || r.Report.DiskFailure != "" {
			absent = append(absent, id)
		}
	}
	awaited := absent
	switch {
	case len(absent) == 0 && e.cluster.Quorum.Lost:
		e.say("Its replicas all run, but an election needs a controller.")
	case len(absent) == 0:
		e.say("Its replicas all run, and are telling the controller how complete their logs are. An election follows.")
	case known.Quorum > 0:
		trusted := without(without(members, absent), known.Distrusted)
		e.say("Under the quorum rule an election needs %d of its %d replicas to run and to be trusted, and it has %d. It waits for %s.",
			known.Witnesses(), len(members), len(trusted), words.Brokers(absent))
	case len(known.Eligible) > 0:
		awaited = known.Eligible
		e.say("It waits for %s%s, which %s known to have every committed record.",
			choose(len(awaited), "", "any of "), words.Brokers(awaited), choose(len(awaited), "alone is", "alone are"))
		e.admit("A broker that has lost power or its disk comes back without that trust, and the partition then waits for all its replicas.")
	default:
		e.say("No replica is known to have every committed record, so it waits for %s, to elect the most complete log of all.", words.Brokers(absent))
	}
	for _, id := range awaited {
		if ailment := e.ailment(p, id); ailment != "" {
			e.say("%v %s.", id, ailment)
		}
	}
	if doubted := slices.DeleteFunc(slices.Clone(known.Distrusted), known.Learns); len(doubted) > 0 {
		e.say("%s may have lost records, as after a loss of power or with a new disk.", words.Brokers(doubted))
	}
	if present := without(members, absent); len(present) > 0 && len(absent) > 0 && !p.UncleanElection {
		longest := slices.MaxFunc(present, func(a, b bus.NodeID) int { return int(p.Replica(a).End - p.Replica(b).End) })
		e.advise("If %s cannot come back, `troupe topic alter %s --config unclean.leader.election.enable=true` elects a replica that runs. "+
			"Records from offset %d on would be lost.", words.Brokers(awaited), argument(p.Topic, "TOPIC"), p.Replica(longest).End)
	}
}

// followers says why each replica outside the ISR is, and names any in it that has fallen silent.
func (e *explanation) followers(p *inspect.Partition) {
	for _, follower := range p.LeaderReport().Followers {
		if p.Catalog.Learns(follower.ID) {
			continue
		}
		if !p.Replica(follower.ID).InSync {
			e.trouble("%v is out of sync: it %s.", follower.ID, e.followerTrouble(p, follower))
		} else if follower.Silent || e.broker(follower.ID).Silence != "" {
			e.trouble("%v still counts as in sync, but it %s.", follower.ID, e.followerTrouble(p, follower))
		}
	}
}

// followerTrouble follows a broker's name.
func (e *explanation) followerTrouble(p *inspect.Partition, follower replica.FollowerReport) string {
	if ailment := e.ailment(p, follower.ID); ailment != "" {
		return ailment
	}
	switch behind := p.LeaderReport().Extent.End - p.Replica(follower.ID).End; {
	case follower.Silent:
		e.advise("Check the link between the bus ports of %s.", words.Brokers([]bus.NodeID{p.Leader, follower.ID}))
		return "runs, but is out of contact with the leader"
	case e.broker(follower.ID).DiskFull:
		return e.fullDisk(follower.ID)
	case follower.Lag < noticeable && e.age(e.broker(follower.ID).Started) < patience:
		return "has only just started"
	case behind > 0:
		e.advise("If %v does not catch up, check its disk, its load and its link from %v.", follower.ID, p.Leader)
		return fmt.Sprintf("runs, and its log is %s behind the leader's", counted(behind, "record"))
	case follower.End < p.Replica(follower.ID).End:
		e.advise("Check the link from %v to %v.", follower.ID, p.Leader)
		return "has every record, but its acks do not reach the leader"
	}
	return "has every record, and waits for the controller to let it into the ISR"
}

// heldWatermark names the followers for which commits have waited a noticeable time.
func (e *explanation) heldWatermark(p *inspect.Partition) (held bool) {
	leader := p.LeaderReport()
	end, watermark := leader.Extent.End, leader.Extent.HighWatermark
	late := func(follower replica.FollowerReport) bool { return follower.Lag >= noticeable }
	if quorum := p.Catalog.Quorum; quorum > 0 && len(slices.DeleteFunc(slices.Clone(leader.Followers), late)) >= quorum-1 {
		return false
	}
	for _, follower := range leader.Followers {
		if watermark == end || !late(follower) || !p.Replica(follower.ID).InSync {
			continue
		}
		held = true
		confirmed := fmt.Sprintf("has confirmed the log up to offset %d", follower.End)
		if follower.End == batch.NoOffset {
			confirmed = "has confirmed nothing to this leader"
		}
		e.trouble("%v holds back the high watermark of %v at %d, and has been behind for %s: it %s, and the leader's ends at %d. "+
			"Writes with acks=all wait for it, and readers cannot yet see %s.",
			follower.ID, p.Name(), watermark, span(follower.Lag), confirmed, end, counted(end-watermark, "record"))
		e.say("%v %s.", follower.ID, e.followerTrouble(p, follower))
		if limit := e.broker(p.Leader).Limits.ReplicaLagTime; e.cluster.Quorum.Lost {
			e.say("It cannot be taken out of the ISR without the quorum.")
		} else {
			e.say("It is taken out of the ISR once it has been behind for replica.lag.time.max.ms (%s).", words.Duration(limit))
		}
	}
	if held && p.Catalog.Quorum == 0 && p.MinISR > 1 && p.MinISR < len(p.Replicas) {
		e.advise("With troupe.commit.rule=quorum, topic %s would commit on any %d replicas, and not wait for the slowest.", p.Topic, p.MinISR)
	}
	return held
}
