package gateway

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
)

// vicinity is where a consumer's rack puts it among the brokers (KIP-392). It is zero if
// the consumer names no rack, or replica.selector.class is not set.
type vicinity struct {
	// here means that this broker is in the rack. If it is not, others has those that are.
	here   bool
	others []catalog.BrokerID
}

func (c *connection) vicinityOf(rack string) (v vicinity) {
	options := &c.gateway.options
	if rack == "" || !options.Settings.RackAwareReads {
		return vicinity{}
	}
	view := options.Catalog.Current()
	for _, broker := range view.Brokers() {
		switch {
		case broker.Rack != rack:
		case broker.ID == options.Broker:
			return vicinity{here: true}
		case reachable(view, c.listenerName(), broker.ID):
			v.others = append(v.others, broker.ID)
		}
	}
	return v
}

// wayBack returns the replica that a refused fetch should prefer: its leader, if that may have
// sent it here. Some clients take the error only as a cause to refresh their metadata, which
// shows no change, and would go on asking this follower.
func (f *fetch) wayBack(view *catalog.Catalog, p *fetchPartition) *catalog.BrokerID {
	if !f.vicinity.here || p.code != kerr.NotLeaderForPartition.Code && p.code != kerr.KafkaStorageError.Code {
		return nil
	}
	c, partition := f.connection, view.Partition(p.query.Partition)
	if partition == nil || partition.Leader == c.gateway.options.Broker || !reachable(view, c.listenerName(), partition.Leader) {
		return nil
	}
	return new(partition.Leader)
}
