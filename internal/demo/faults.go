package demo

import (
	"github.com/troupe/troupe"
	"github.com/troupe/troupe/bus"
)

// leader waits for the leader of the topic's first partition.
func (s *stage) leader() bus.NodeID {
	leader, err := s.cluster.Leader(s.ctx, orders, 0)
	s.check("find the leader of "+orders, err)
	return bus.NodeID(leader)
}

// showElection waits for a new leader, and tells why the controller chose one.
func (s *stage) showElection() bus.NodeID {
	election, leader := s.decision("election", ""), s.leader()
	s.because(election, "controller", "makes %v the leader", leader)
	return leader
}

func (s *stage) kill(broker bus.NodeID) {
	s.check("kill a broker", s.cluster.Kill(s.ctx, int(broker)))
	s.say("FAULT", "%v is killed", broker)
}

// starve loses the records that a leader sends to a follower, or to troupe.Every.
func (s *stage) starve(leader, follower bus.NodeID) {
	s.check("drop pushes", s.cluster.Drop(s.ctx, int(leader), int(follower), "push"))
	if follower == troupe.Every {
		s.say("FAULT", "the records that %v sends to its followers stop arriving", leader)
	} else {
		s.say("FAULT", "the records that %v sends to %v stop arriving", leader, follower)
	}
}
