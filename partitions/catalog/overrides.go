package catalog

import (
	"maps"
	"sync"

	"github.com/troupe/troupe/partitions/config"
)

// Overrides are the broker settings that have been altered while the cluster ran.
type Overrides struct {
	// ByBroker has those that all brokers share under NoBroker.
	ByBroker map[BrokerID]map[string]string `cbor:"1,keyasint"`
	// resolved saves Settings from working out the same again.
	resolved sync.Map
}

// Of returns a broker's own overrides, or for NoBroker the shared ones.
func (o *Overrides) Of(id BrokerID) map[string]string {
	if o == nil {
		return nil
	}
	return o.ByBroker[id]
}

// Override replaces a broker's own overrides, or for NoBroker the shared ones.
func (d *Draft) Override(id BrokerID, values map[string]string) {
	next := &Overrides{ByBroker: map[BrokerID]map[string]string{}}
	if d.Overrides != nil {
		maps.Copy(next.ByBroker, d.Overrides.ByBroker)
	}
	if next.ByBroker[id] = values; len(values) == 0 {
		delete(next.ByBroker, id)
	}
	d.Overrides = next
}

// Settings returns those in force on a broker that started with the given ones. It returns
// the same pointer for as long as neither an override nor a default changes. For NoBroker only the shared ones count.
func (c *Catalog) Settings(id BrokerID, started *config.Broker) *config.Broker {
	if c.Size() > 0 {
		started = started.ForSize(c.Size())
	}
	if c.Overrides == nil {
		return started
	}
	type broker struct {
		id      BrokerID
		started *config.Broker
	}
	settings, known := c.Overrides.resolved.Load(broker{id, started})
	if !known {
		var own map[string]string
		if id != NoBroker {
			own = c.Overrides.Of(id)
		}
		settings, _ = c.Overrides.resolved.LoadOrStore(broker{id, started}, started.With(c.Overrides.Of(NoBroker), own))
	}
	return settings.(*config.Broker)
}
