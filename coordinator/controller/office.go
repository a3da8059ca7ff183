package controller

import (
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// maxQueued bounds the commands that wait for a round. Others are dropped,
	// and their senders try again.
	maxQueued = 1 << 16
	// maxRound bounds the commands in one round, and so how long the actor is
	// away from raft's heartbeats.
	maxRound = 4096
)

// office is one term as the active controller. It runs rounds one after
// another, and tells nobody of a round until it is committed. When the term
// ends it is simply dropped: whoever is still waiting asks the next controller.
type office struct {
	*rules
	term uint64
	node *quorum.Node
	id   quorum.ID

	queue []ticket
	// asked holds each request that is queued or in flight, so that a resent
	// one is not decided twice.
	asked map[ticket]*request

	// These belong to the round in flight.
	taken     []ticket
	replies   []*reply
	decisions []bus.Decision
}

type ticket struct {
	from catalog.BrokerID
	id   requestID
}

func (o *office) accept(from catalog.BrokerID, asked *request) {
	if t := (ticket{from, asked.ID}); o.asked[t] == nil && len(o.queue) < maxQueued {
		o.asked[t] = asked
		o.queue = append(o.queue, t)
	}
}

// announce ends the last round. The node must be settled.
func (o *office) announce(current *catalog.Catalog, decide func(bus.Decision), send func(catalog.BrokerID, bus.Message)) {
	for _, decision := range o.decisions {
		decide(decision)
	}
	for i, answer := range o.replies {
		answer.Outcome.Version = current.Version
		delete(o.asked, o.taken[i])
		send(o.taken[i].from, answer)
	}
	o.decisions, o.taken, o.replies = nil, nil, nil
}

// decide runs a round, and reports whether there is anything to commit or
// announce. The node must be settled.
func (o *office) decide(current *catalog.Catalog, contacts map[catalog.BrokerID]bus.Contact, now time.Time) (bool, error) {
	members := o.node.Members()
	if next := nextMembershipStep(current, o.id, members); next != nil {
		o.decisions = []bus.Decision{next.decision}
		return true, o.node.ProposeStep(next.step, next.id)
	}

	round := o.begin(current, contacts, now)
	round.voters = brokersOf(voters(members))
	taken := min(len(o.queue), maxRound)
	o.taken, o.queue = o.queue[:taken], o.queue[taken:]
	for _, t := range o.taken {
		asked := o.asked[t]
		asked.catalog = current
		answer := &reply{ID: t.id, answers: asked}
		if asked.Command.DescribeQuorum != nil {
			answer.Outcome.Quorum = o.describeQuorum(members, round)
		} else {
			answer.Outcome = round.execute(asked.Command)
		}
		answer.Code, answer.Message = refusal.Of(answer.Outcome.Err)
		o.replies = append(o.replies, answer)
	}
	round.completeFounding()
	o.decisions = round.decisions
	if change := round.draft.Change(); change != nil {
		return true, o.node.Propose(change.Encode())
	}
	return taken > 0, nil
}
