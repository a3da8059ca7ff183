package controller

import (
	"slices"
	"sync"
	"time"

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
	self, contacts := a.Node.ID(), a.Node.Contacts()
	voting := voters(a.node.Members())
	running := slices.DeleteFunc(slices.Clone(voting), func(voter quorum.Member) bool { return contacts[brokerOf(voter.ID)].Refused })
	heir := func(id catalog.BrokerID) bool { return id != self && a.catalog.Active(id) && !contacts[id].Refused }
	anyHeir := slices.ContainsFunc(a.catalog.Brokers(), func(broker *catalog.Broker) bool { return heir(broker.ID) })

	switch broker := a.registration(); {
	case broker == nil, !anyHeir, len(running) <= len(voting)/2:
		a.departure.Refuse()
	case !broker.Stopped:
	case a.office == nil:
		// A vote of ours may still be what elects the next controller.
		if a.leader != catalog.NoBroker {
			a.departure.Refuse()
		}
	case a.node.Settled():
		at := slices.IndexFunc(voting, func(voter quorum.Member) bool { return voter.CaughtUp && heir(brokerOf(voter.ID)) })
		if at >= 0 {
			a.node.TransferTo(voting[at].ID)
			return a.node.Advance()
		}
	}
	return nil
}
