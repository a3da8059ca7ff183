package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/catalog"
)

// identity is who a metadata store belongs to. The zero identity is a new store's.
type identity struct {
	Cluster string         `cbor:"1,keyasint"`
	RaftID  catalog.RaftID `cbor:"2,keyasint"`
	// Epoch is that of the last registration known to have been applied.
	Epoch catalog.BrokerEpoch `cbor:"3,keyasint"`
	// Incarnations starts with that registration's, and goes on with every start
	// since, each stored before it registers. The last is this run's.
	Incarnations []catalog.Incarnation `cbor:"4,keyasint"`
	// RecoveredAt is set if the cluster was recovered from this store.
	RecoveredAt int64 `cbor:"5,keyasint,omitempty"`
}

// registrationIn returns the broker's registration for this run, or nil.
func (i identity) registrationIn(c *catalog.Catalog) *catalog.Broker {
	broker := c.Broker(catalog.BrokerID(i.RaftID >> 32))
	if broker == nil || broker.Incarnation != i.Incarnations[len(i.Incarnations)-1] {
		return nil
	}
	return broker
}

// verdict is what a starting broker should do. At most one field is set; with
// none, it carries on with the store that it has.
type verdict struct {
	found bool
	// join names the cluster to join as a new member.
	join string
	// await says who must answer first.
	await string
	err   error
}

// judge decides how a broker starts. Two clusters must never be founded for one
// set of peers, so only the lowest id founds, and only when every peer says that
// there is none. Silence is not "none": that peer may hold the only copy.
func judge(self catalog.BrokerID, stored identity, directoryCluster string, answers map[catalog.BrokerID]answer) verdict {
	peers := slices.Sorted(maps.Keys(answers))
	ours := stored.Cluster
	if ours == "" {
		ours = directoryCluster
	}
	var silent []string
	members := map[string][]catalog.BrokerID{}
	for _, id := range peers {
		switch said := answers[id]; {
		case said.err != nil:
			silent = append(silent, fmt.Sprintf("%v (%v)", id, said.err))
		case said.cluster == stored.Cluster && said.member && said.recoveredAt < stored.RecoveredAt:
			return verdict{err: fmt.Errorf("the cluster was recovered from this data directory, but %v still runs as before the recovery; "+
				"stop every other broker first or, to keep the cluster that runs, start this one with an empty --data-dir", id)}
		case said.cluster != "":
			if members[said.cluster] = append(members[said.cluster], id); stored.Cluster == said.cluster && said.dismisses(stored.RaftID) {
				return verdict{err: ErrRemoved}
			}
			if stored.Cluster == said.cluster && said.ours.Epoch > stored.Epoch && !slices.Contains(stored.Incarnations, said.ours.Incarnation) {
				return verdict{join: ours}
			}
		}
	}
	for cluster, ids := range members {
		if ours != "" && cluster != ours && len(ids) > (len(peers)+1)/2 {
			return verdict{err: fmt.Errorf("the data directory belongs to cluster %s, but %s are in cluster %s; "+
				"correct --peers, or give an empty --data-dir to join them", ours, words.Brokers(ids), cluster)}
		}
	}
	switch {
	case stored.Cluster != "":
		return verdict{}
	case ours != "" && len(peers) == 0:
		return verdict{err: fmt.Errorf("the data directory has lost its %s, and there is no peer to get it from; restore that file", storeFile)}
	case ours != "":
		return verdict{join: ours}
	case len(members) > 1:
		return verdict{await: "the peers to agree: they belong to different clusters"}
	case len(members) == 1:
		return verdict{join: slices.Collect(maps.Keys(members))[0]}
	case len(silent) > 0:
		return verdict{await: strings.Join(silent, " and ") + " to say whether a cluster exists"}
	case len(peers) > 0 && peers[0] < self:
		return verdict{await: fmt.Sprintf("%v, the lowest id, to found the cluster", peers[0])}
	}
	return verdict{found: true}
}
