package broker

import (
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/troupe/troupe/gateway/metrics"
	"github.com/troupe/troupe/partitions/catalog"
)

// measured holds what a scrape may read of each broker that has run in a process.
type measured struct {
	mu      sync.Mutex
	brokers map[catalog.BrokerID]metrics.Broker
}

func (m *measured) set(broker metrics.Broker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.brokers == nil {
		m.brokers = map[catalog.BrokerID]metrics.Broker{}
	}
	m.brokers[broker.ID] = broker
}

func (m *measured) list() []metrics.Broker {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.brokers))
}

// Metrics serves those of the brokers of this process, through their stops and restarts.
func (s *Shared) Metrics() http.Handler { return metrics.NewHandler(s.Bus.Address(), s.measured.list) }

// measure shows scrapes the parts that have started so far.
func (b *Broker) measure() {
	b.shared.measured.set(metrics.Broker{ID: b.id, Node: b.node, Controller: b.core.Controller, Gateway: b.gateway})
}

// stopMeasuring leaves only word that the broker is down, since the rest would go stale.
func (b *Broker) stopMeasuring() {
	if b.core != nil {
		b.shared.measured.set(metrics.Broker{ID: b.id})
	}
}
