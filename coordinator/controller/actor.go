package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/catalog"
)

const (
	// tickInterval makes raft's election timeout 500 ms to 1 s. A leader that
	// has died is replaced much sooner, since its port refuses connections.
	tickInterval = 50 * time.Millisecond
	// campaignStagger keeps voters who all learn of that at once from splitting the vote.
	campaignStagger = 40 * time.Millisecond
	// heartbeatsPerSession is how many heartbeats a broker sends in a session timeout.
	heartbeatsPerSession = 10
)

// What the controller's actor receives, beside a *submission and a *departure.
type (
	tick     struct{}
	advance  struct{}
	campaign struct{}
	beatNow  struct{}
	refused  catalog.BrokerID
	received struct {
		from    catalog.BrokerID
		message bus.Message
		body    []byte
	}
)

// controllerActor is a broker's member of the metadata quorum. It applies the
// log to the catalog, speaks for its broker to the active controller, and is
// that controller while it leads the quorum.
type controllerActor struct {
	*Service
	ctx      *actors.Context
	identity identity
	// obstruct tells the joiner why this member will never get its seat.
	obstruct func(error)
	node     *quorum.Node
	catalog  *catalog.Catalog
	client   *client
	// office is nil unless this member leads.
	office    *office
	departure *departure

	// leader is the broker that leads the quorum, or NoBroker.
	leader                               catalog.BrokerID
	tickedAt, beatAt, removalsReviewedAt time.Time
	// awakeSince is when the actor last came out of a stall, during which it was
	// we who were deaf and not the others silent.
	awakeSince    time.Time
	advanceQueued bool
}

func (a *controllerActor) Start(ctx *actors.Context) (err error) {
	a.ctx, a.catalog, a.leader, a.client = ctx, catalog.Empty(), catalog.NoBroker, newClient(requestID(a.System.Random()>>1), a.sendCommand)
	if a.node, err = quorum.Open(quorum.ID(a.identity.RaftID), a.store, a, a.Logger); err != nil {
		return err
	}
	a.campaignSoon(catalog.NoBroker)
	return a.Receive(tick{})
}

func (a *controllerActor) Stop(error) {
	a.client.close()
	if a.departure != nil {
		a.departure.Refuse()
	}
	a.active.Store(int32(catalog.NoBroker))
}

func (a *controllerActor) Receive(message any) error {
	now := a.ctx.Now()
	switch message := message.(type) {
	case advance:
		a.advanceQueued = false
		return a.advance()
	case tick:
		a.tick(now)
	case received:
		if err := a.receive(message, now); err != nil {
			return err
		}
	case *submission:
		a.client.submit(message, a.leader, now)
	case *departure:
		a.departure, a.beatAt = message, time.Time{}
	case beatNow:
		a.beatAt = time.Time{}
	case refused:
		if catalog.BrokerID(message) == a.leader {
			a.node.ForgetLeader()
			a.campaignSoon(a.leader)
		}
	case campaign:
		a.node.Campaign()
	}
	// Whatever else is waiting goes first, and shares the write.
	if !a.advanceQueued {
		a.advanceQueued = true
		a.ctx.Self().Send(advance{})
	}
	return nil
}

func (a *controllerActor) tick(now time.Time) {
	a.ctx.After(tickInterval, tick{})
	a.tickedAt = a.noticeStall(now)
	a.node.Tick()
	a.reviewRemovals(now)
	a.client.retry(a.leader, now)
}

func (a *controllerActor) noticeStall(now time.Time) time.Time {
	if now.Sub(a.tickedAt) > a.Settings.SessionTimeout/2 {
		a.awakeSince = now
		if a.office != nil {
			a.office.since = now
		}
	}
	return now
}

func (a *controllerActor) campaignSoon(dead catalog.BrokerID) {
	rank := 0
	for _, voter := range voters(a.node.Members()) {
		if id := brokerOf(voter.ID); id < a.Node.ID() && id != dead {
			rank++
		}
	}
	// The first try may come before the others have given up on the old leader.
	for _, after := range []time.Duration{0, maxVoters * campaignStagger} {
		a.ctx.After(after+time.Millisecond+time.Duration(rank)*campaignStagger, campaign{})
	}
}

func (a *controllerActor) receive(r received, now time.Time) error {
	switch message := r.message.(type) {
	case *raftMessage:
		step := new(raftpb.Message)
		if err := proto.Unmarshal(r.body, step); err != nil {
			a.Logger.Warn("dropped a malformed raft message", "peer", int32(r.from), "cause", err)
			return nil
		}
		err := a.node.Step(step)
		if errors.Is(err, quorum.ErrOutdated) {
			a.obstruct(errOutdated)
			return nil
		}
		if quorum.ID(step.GetFrom()) == a.node.Leader() {
			a.heard.Store(&now)
		}
		return err
	case *reply:
		a.client.answered(message)
	case *request:
		if a.office != nil {
			a.office.accept(r.from, message)
		}
	case *heartbeat:
		if a.office != nil {
			a.office.heartbeat(a.catalog, r.from, message, now)
		}
	}
	return nil
}

// advance does all that the events so far have made due.
func (a *controllerActor) advance() error {
	for busy := true; busy; {
		if err := a.node.Advance(); err != nil {
			return err
		}
		now := a.ctx.Now()
		a.publish(now)
		if a.office == nil || !a.node.Settled() {
			break
		}
		a.office.announce(a.catalog, a.Node.Tracer().Decide, a.send)
		// A controller that took its own seat might leave before the others knew that it had.
		if a.removed() && a.handOver() {
			continue
		}
		var err error
		if busy, err = a.office.decide(a.catalog, a.contacts(now), now); err != nil {
			return fmt.Errorf("propose a change of metadata: %w", err)
		}
	}
	a.beat(a.ctx.Now())
	if a.departure != nil {
		return a.depart()
	}
	return nil
}

func (a *controllerActor) contacts(now time.Time) map[catalog.BrokerID]bus.Contact {
	a.noticeStall(now)
	contacts := a.Node.Contacts()
	for id, contact := range contacts {
		if contact.Last.Before(a.awakeSince) {
			contacts[id] = bus.Contact{Last: a.awakeSince, Refused: contact.Refused}
		}
	}
	return contacts
}

// publish tells the rest of the broker what the quorum has come to.
func (a *controllerActor) publish(now time.Time) {
	self, leader := quorum.ID(a.identity.RaftID), catalog.NoBroker
	if a.node.Leader() != 0 {
		leader = brokerOf(a.node.Leader())
	}
	switch leads := a.node.Leader() == self; {
	case !leads:
		a.office = nil
	case a.office == nil || a.office.term != a.node.Term():
		a.office = &office{
			rules: newRules(a.Node.ID(), a.Settings, now), term: a.node.Term(), node: a.node, id: self, asked: map[ticket]*request{},
		}
		detail := fmt.Sprintf("%v is the active controller, in term %d", a.Node.ID(), a.node.Term())
		a.Node.Tracer().Decide(bus.Decision{Kind: "controller", Summary: bus.Summary{Detail: detail}, Cause: "the metadata quorum elected it"})
		fallthrough
	default:
		a.heard.Store(&now)
	}
	if leader != a.leader {
		a.leader, a.beatAt = leader, time.Time{}
		a.active.Store(int32(leader))
		a.client.retry(leader, now)
	}

	if a.catalog.Version > a.applied.Current().Version {
		for _, broker := range a.catalog.Brokers() {
			a.Node.Remember(broker.ID, broker.Bus, broker.FormerBuses...)
		}
		a.applied.Publish(a.catalog)
	}
	voting := voters(a.node.Members())
	ids := brokersOf(voting)
	a.voters.Store(&ids)
	if a.removed() && !slices.Contains(ids, a.Node.ID()) {
		a.Removed()
	}
	a.seated.Store(len(voting) >= maxVoters || slices.ContainsFunc(voting, func(voter quorum.Member) bool { return voter.ID == self }))
}

// registration returns this run's, once it has been applied.
func (a *controllerActor) registration() *catalog.Broker { return a.identity.registrationIn(a.catalog) }

func (a *controllerActor) beat(now time.Time) {
	broker := a.registration()
	if broker != nil && a.leader != catalog.NoBroker && now.Sub(a.beatAt) >= a.Settings.SessionTimeout/heartbeatsPerSession {
		a.beatAt = now
		a.send(a.leader, &heartbeat{Epoch: broker.Epoch, Applied: a.catalog.Version, Stopping: a.departure != nil, ReplicasStopped: a.replicasStopped.Load()})
	}
}

func (a *controllerActor) sendCommand(to catalog.BrokerID, id requestID, command Command) {
	message := &request{ID: id, Command: command, catalog: a.catalog}
	if to != catalog.NoBroker {
		a.send(to, message)
		return
	}
	for _, peer := range slices.Sorted(maps.Keys(a.Node.Contacts())) {
		a.send(peer, message)
	}
}

func (a *controllerActor) send(to catalog.BrokerID, message bus.Message) {
	if to != a.Node.ID() {
		a.Node.Send(to, message)
		return
	}
	a.Node.Tracer().Sent(to, message)
	a.ctx.Self().Send(received{from: to, message: message})
}
