package why

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/catalog"
)

// group reports false if there is no such group, and no memory of one.
func (e *explanation) group(id string) bool {
	home := e.cluster.Home(group.Topic, id)
	if home == nil {
		return e.unknowable()
	}
	said := len(e.Findings)
	heard, g := e.coordinator("group "+quote(id), home), e.cluster.Group(id)
	episodes := e.groupEpisodes(id)
	switch {
	case g == nil && heard && len(e.Findings) > said && len(episodes) == 0:
		e.say("There is no group %s yet, and a consumer cannot start one until that is mended.", quote(id))
	case g == nil && heard && len(episodes) == 0:
		return false
	case g == nil && heard:
		e.say("There is no group %s now.", quote(id))
	case g == nil:
	case g.Silent:
		e.trouble("The actor of group %s on %v is restarting, or is too busy to answer.", quote(id), g.Coordinator)
	default:
		e.membership(g)
		e.reading(g)
	}
	e.retell(e.moves(home, episodes), home, group.Subject(id), groupKinds)
	return true
}

// who names a member by its client, which is what people know it by.
func who(m report.Member) string {
	id := strings.TrimPrefix(m.ID, m.Client.ID+"-")
	member := "member " + quote(id)
	if m.InstanceID != "" {
		member = "static member " + quote(m.InstanceID)
	} else if len(id) > 12 {
		member = "member " + quote(fmt.Sprintf("%.8s…", id))
	}
	return fmt.Sprintf("client %s (%s at %s)", quote(m.Client.ID), member, strings.TrimPrefix(m.Client.Host, "/"))
}

func generation(consumerProtocol bool, number int32) string {
	if consumerProtocol {
		return fmt.Sprintf("epoch %d", number)
	}
	return fmt.Sprintf("generation %d", number)
}

// membership says how a group stands, and for whom it waits.
func (e *explanation) membership(g *inspect.Group) {
	name, members := quote(g.ID), counted(len(g.Members), "member")
	switch g.State {
	case "Empty":
		e.say("Group %s has no members. Its coordinator is %v.", name, g.Coordinator)
	case "Stable":
		e.say("Group %s is stable, with %s in %s. Its coordinator is %v.", name, members, generation(g.Type == "consumer", g.Report.Generation), g.Coordinator)
	default:
		e.trouble("Group %s is rebalancing (%s), with %s. Its coordinator is %v.", name, g.State, members, g.Coordinator)
	}
	if until := g.Report.Gathering; !until.IsZero() {
		e.say("It was empty, so it waits until %s for more members to come (group.initial.rebalance.delay.ms).", e.clock(until))
	} else if g.Report.Expected > 0 && g.State == "PreparingRebalance" {
		e.say("It waits for %s that asked for a member id, and did not come back with it.", counted(g.Report.Expected, "client"))
	}

	// Those who must act come before those who need only call.
	owing := slices.DeleteFunc(slices.Clone(g.Report.Members), func(m report.Member) bool { return m.Owes == "" && !e.overdue(m) })
	slices.SortStableFunc(owing, func(a, b report.Member) int { return e.urgency(b) - e.urgency(a) })
	for _, m := range owing[:min(len(owing), listed)] {
		e.debt(m, g.Type == "consumer")
	}
	if rest := len(owing) - listed; rest > 0 {
		e.say("It waits for %s too.", counted(rest, "other member"))
	}
}

// overdue reports whether a member has been silent for longer than clients leave between heartbeats.
func (e *explanation) overdue(m report.Member) bool {
	return !m.Heard.IsZero() && e.age(m.Heard) > m.SessionTimeout/2
}

func (e *explanation) urgency(m report.Member) int {
	if m.Owes == report.Heartbeat && !e.overdue(m) {
		return 0
	}
	return 1
}

func sessionSetting(consumerProtocol bool) string {
	if consumerProtocol {
		return "group.consumer.session.timeout.ms"
	}
	return "session.timeout.ms"
}

func (e *explanation) debt(m report.Member, consumerProtocol bool) {
	session := fmt.Sprintf("at %s, when %s (%s) runs out", e.clock(m.Heard.Add(m.SessionTimeout)), sessionSetting(consumerProtocol), words.Duration(m.SessionTimeout))
	limit := fmt.Sprintf("The group waits until %s (max.poll.interval.ms is %s).", e.clock(m.Due), words.Duration(m.RebalanceTimeout))
	heard := fmt.Sprintf("Its last heartbeat was %s ago.", span(e.age(m.Heard)))
	switch {
	case m.Owes == report.Return:
		e.trouble("%s has stopped. Its partitions wait for it to start again, and go to others %s.", who(m), session)
		e.advise("Start static member %s again.", quote(m.InstanceID))
		return
	case e.overdue(m):
		holds := "still holds its partitions"
		if m.Owes != "" {
			holds = "holds up the rebalance"
		}
		e.trouble("%s %s, and has sent no heartbeat for %s. It is dropped %s.", who(m), holds, span(e.age(m.Heard)), session)
		e.advise("See whether client %s has died, is paused or is cut off.", quote(m.Client.ID))
		return
	case m.Owes == report.Heartbeat:
		e.say("%s learns of its new assignment at its next heartbeat. %s", who(m), heard)
		return
	case m.Owes == report.Join:
		e.say("%s holds up the rebalance: it has not joined again. %s %s", who(m), heard, limit)
	case m.Owes == report.Assign:
		e.say("%s holds up the rebalance: it leads the group, and has not sent the assignments. %s %s", who(m), heard, limit)
	case m.Owes == report.Revoke:
		e.say("%s holds up the rebalance: it has not given up the partitions that others are to get. %s %s", who(m), heard, limit)
	}
	e.advise("If this lasts, see what keeps client %s from polling: a consumer takes part in a rebalance only between two batches of records.", quote(m.Client.ID))
}

// reading says how far behind a group is, and what it cannot read or commit.
func (e *explanation) reading(g *inspect.Group) {
	var lag int64
	worst := inspect.Position{}
	for _, position := range g.Positions {
		if lag += max(position.Lag, 0); position.Lag > worst.Lag {
			worst = position
		}
	}
	if lag > 0 && lag == worst.Lag {
		e.say("Its committed offsets are %s behind, in %s/%d.", counted(lag, "record"), worst.Topic, worst.Partition)
	} else if lag > 0 {
		e.say("Its committed offsets are %s behind, most of all in %s/%d (%d).", counted(lag, "record"), worst.Topic, worst.Partition, worst.Lag)
	}

	for _, producer := range g.Report.Pending[:min(len(g.Report.Pending), listed)] {
		const effect = "holds offsets of this group. They count only once it commits, and a member that is given their partitions waits until it ends."
		if t := e.transactionOf(producer); t != nil {
			e.say("Transaction %s %s", quote(t.ID), effect)
			e.progress(t)
			e.adviseEnding(t)
		} else {
			e.say("A transaction of producer %d %s", producer, effect)
		}
	}
	var offline, held []*inspect.Partition
	for _, p := range e.cluster.PartitionsRead(g) {
		if p.Leader == catalog.NoBroker || e.broker(p.Leader).Silence != "" {
			offline = append(offline, p)
		} else if p.LastStable < p.HighWatermark {
			held = append(held, p)
		}
	}
	if len(offline) > 0 {
		e.trouble("It cannot read %s, which %s no leader that answers.",
			some(offline, func(p *inspect.Partition) string { return p.Name().String() }), choose(len(offline), "has", "have"))
		e.advise("Ask `troupe why partition %s`.", argument(offline[0].Name().String(), "TOPIC/N"))
	}
	for _, p := range held[:min(len(held), listed)] {
		e.heldReaders(p)
	}
	if rest := len(held) - listed; rest > 0 {
		e.say("Open transactions hold back %s of its topics too.", counted(rest, "other partition"))
	}
}
