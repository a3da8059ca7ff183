package catalog

import "slices"

// Move is a reassignment that is under way. Meanwhile its partition's Replicas are those of
// Target, followed by those that are to go.
type Move struct {
	// Original is what a cancellation returns to.
	Original []BrokerID `cbor:"1,keyasint"`
	Target   []BrokerID `cbor:"2,keyasint"`
	// Learners have never been in the ISR. No commit counts them and no election, so
	// they can be dropped at any time.
	Learners []BrokerID `cbor:"3,keyasint,omitempty"`
	// Parting changes only with the leader epoch, and only under the quorum rule. While it is
	// set nothing commits, and the move ends once a quorum of Target has the epoch's start.
	Parting bool `cbor:"4,keyasint,omitempty"`
}

// Members are the replicas that commit and elect.
func (p *Partition) Members() []BrokerID {
	if p.Move == nil {
		return p.Replicas
	}
	return except(p.Replicas, p.Move.Learners)
}

// Learns reports whether a replica is one that does not count yet.
func (p *Partition) Learns(id BrokerID) bool {
	return p.Move != nil && slices.Contains(p.Move.Learners, id)
}

// Parting reports whether this leader epoch is for ending a move under the quorum rule.
func (p *Partition) Parting() bool { return p.Move != nil && p.Move.Parting }

// Adopting reports whether nothing commits until the controller has heard that the start of
// the leader's epoch is committed by a new rule, or on new replicas.
func (p *Partition) Adopting() bool { return p.Quorum != p.WantedQuorum || p.Parting() }

// Counts reports whether a replica's acks go towards a quorum in this leader epoch.
func (p *Partition) Counts(id BrokerID) bool {
	return !p.Learns(id) && (!p.Parting() || slices.Contains(p.Move.Target, id))
}

// Factor is the number of replicas that the partition has until a move is over.
func (p *Partition) Factor() int {
	if p.Move == nil {
		return len(p.Replicas)
	}
	return len(p.Move.Original)
}

// UnderReplicated goes by Factor, as Kafka does, so that a move sets off no alarm.
func (p *Partition) UnderReplicated() bool { return len(p.ISR) < p.Factor() }

// Adding lists the replicas that a move brings, by id.
func (p *Partition) Adding() []BrokerID {
	if p.Move == nil {
		return nil
	}
	return slices.Sorted(slices.Values(except(p.Move.Target, p.Move.Original)))
}

// Removing lists the replicas that a move takes away, by id.
func (p *Partition) Removing() []BrokerID {
	if p.Move == nil {
		return nil
	}
	return slices.Sorted(slices.Values(except(p.Replicas, p.Move.Target)))
}

func except(ids, unwanted []BrokerID) []BrokerID {
	return slices.DeleteFunc(slices.Clone(ids), func(id BrokerID) bool { return slices.Contains(unwanted, id) })
}
