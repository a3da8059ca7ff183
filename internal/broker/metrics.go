package broker

import (
	"net/http"
	"sync"

	"github.com/troupe/troupe/gateway/metrics"
	"github.com/troupe/troupe/partitions/catalog"
)

// measured holds each broker that has run in a process. One that has stopped is nil.
type measured struct {
	mu      sync.Mutex
	brokers map[catalog.BrokerID]*Broker
}

func (m *measured) set(id catalog.BrokerID, b *Broker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.brokers == nil {
		m.brokers = map[catalog.BrokerID]*Broker{}
	}
	m.brokers[id] = b
}

// list gives only the id of a broker that is stopped or paused, since it would go on claiming roles that others have taken.
func (m *measured) list() (list []metrics.Broker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, b := range m.brokers {
		parts := metrics.Broker{ID: id}
		if b != nil && !b.Paused() {
			if parts.Node, parts.Controller = b.node, b.core.Controller; b.Serving() {
				parts.Gateway = b.gateway
			}
		}
		list = append(list, parts)
	}
	return list
}

// Metrics serves those of the brokers of this process, through their stops and restarts.
func (s *Shared) Metrics() http.Handler { return metrics.NewHandler(s.Bus.Address(), s.measured.list) }

func (b *Broker) measure() { b.shared.measured.set(b.id, b) }

func (b *Broker) stopMeasuring() {
	if b.core != nil {
		b.shared.measured.set(b.id, nil)
	}
}
