package controller

import (
	"github.com/fxamacker/cbor/v2"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
)

// description is what a broker says to a peer that asks after the cluster.
type description struct {
	Cluster   string            `cbor:"1,keyasint"`
	Asker     catalog.Broker    `cbor:"2,keyasint"`
	Dismissed bool              `cbor:"3,keyasint,omitempty"`
	Version   catalog.Version   `cbor:"4,keyasint,omitempty"`
	Brokers   []*catalog.Broker `cbor:"5,keyasint,omitempty"`
	// Member means that it has joined in this run, the cluster as it has been since RecoveredAt.
	Member      bool  `cbor:"6,keyasint,omitempty"`
	RecoveredAt int64 `cbor:"7,keyasint,omitempty"`
}

// describe takes the cluster id from what is stored, so that a broker which is itself
// still starting never says "none" when it has one.
func (s *Service) describe(asker bus.NodeID) []byte {
	member := s.member.Load() // Read first, so that the catalog is no older.
	current := s.applied.Current()
	said := description{
		Cluster: s.Directory.ClusterID(), Version: current.Version, Brokers: current.Brokers(), Member: member, RecoveredAt: current.Cluster.RecoveredAt,
	}
	var stored identity
	if said.Cluster == "" && cbor.Unmarshal(s.store.Identity(), &stored) == nil {
		said.Cluster = stored.Cluster
	}
	if last := current.LastRegistration(asker); last != nil {
		said.Asker, said.Dismissed = *last, dismissed(last, s.Voters())
	}
	return encode(said)
}

// answer is what a peer said when asked, or why it said nothing.
type answer struct {
	err error
	// cluster is "" if the peer belongs to none.
	cluster string
	// ours is the asker's registration, as far as the peer knows.
	ours      catalog.Broker
	dismissed bool
	// brokers are from that version of its catalog.
	version catalog.Version
	brokers []*catalog.Broker
	// member means that it runs in the cluster as that has been since recoveredAt.
	member      bool
	recoveredAt int64
}

func hear(presence bus.Presence, err error) answer {
	var said description
	if err == nil {
		err = cbor.Unmarshal(presence.Description, &said)
	}
	return answer{
		err: err, cluster: said.Cluster, ours: said.Asker, dismissed: said.Dismissed,
		version: said.Version, brokers: said.Brokers, member: said.Member, recoveredAt: said.RecoveredAt,
	}
}

// dismisses reports whether the cluster has done with the data directory of that raft id.
func (a answer) dismisses(id catalog.RaftID) bool { return a.dismissed && a.ours.RaftID == id }
