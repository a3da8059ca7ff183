package controller

import (
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/catalog"
)

// departureTimeout bounds a handover, which needs a quorum that may be stopping too.
const departureTimeout = 5 * time.Second

// departure is a request to hand this broker's work to others.
type departure struct {
	once sync.Once
	left func()
}

// Refuse implements actors.Request. It also ends a departure that went well.
func (d *departure) Refuse() { d.once.Do(d.left) }

// Leave has the controller move this broker's leaderships and take it out of
// every ISR, and then hands on the controller's role if it is here. So nobody
// waits for a timeout when the broker stops. It calls left once, on any goroutine.
func (s *Service) Leave(left func()) {
	d := new(departure)
	stopTimer := s.System.AfterFunc(departureTimeout, func() {
		d.once.Do(func() {
			s.Logger.Warn("stopping without a handover", "cause", "no controller answered within "+departureTimeout.String())
			left()
		})
	})
	d.left = func() {
		stopTimer()
		left()
	}
	s.deliver(d)
}

// ReplicasStopped has this broker fenced for the rest of its epoch. It goes on voting,
// and may be the active controller.
func (s *Service) ReplicasStopped() {
	s.replicasStopped.Store(true)
	s.deliver(beatNow{})
}

// depart takes the next step of a departure. Heartbeats do the asking.
func (a *controllerActor) depart() error {
	contacts, voting := a.Node.Contacts(), voters(a.node.Members())
	running := slices.DeleteFunc(slices.Clone(voting), func(voter quorum.Member) bool { return contacts[brokerOf(voter.ID)].Refused })
	anyHeir := slices.ContainsFunc(a.catalog.Brokers(), func(broker *catalog.Broker) bool { return a.heir(broker.ID, contacts) })

	switch broker := a.registration(); {
	case broker == nil, !anyHeir, len(running) <= len(voting)/2:
		a.departure.Refuse()
	case !broker.Stopped:
	case a.office == nil:
		// A vote of ours may still be what elects the next controller.
		if a.leader != catalog.NoBroker {
			a.departure.Refuse()
		}
	case a.node.Settled() && a.handOver():
		return a.node.Advance()
	}
	return nil
}

func (a *controllerActor) heir(id catalog.BrokerID, contacts map[catalog.BrokerID]bus.Contact) bool {
	return id != a.Node.ID() && a.catalog.Active(id) && !contacts[id].Refused
}

// handOver offers the controller's role to a voter that has caught up, if there is one.
func (a *controllerActor) handOver() (offered bool) {
	contacts := a.Node.Contacts()
	for _, voter := range voters(a.node.Members()) {
		if voter.CaughtUp && a.heir(brokerOf(voter.ID), contacts) {
			a.node.TransferTo(voter.ID)
			return true
		}
	}
	return false
}
