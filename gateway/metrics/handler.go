// Package metrics answers Prometheus. It keeps no state: each scrape reads the brokers'
// own counters and catalogs, so a series ends with the topic or group that it describes.
//
// Whatever could be told by several brokers is told by one, so that a sum over brokers
// counts it once: a partition by its leader, a group by its coordinator, and the cluster
// by its controller.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/gateway"
	"github.com/troupe/troupe/internal/inspect"
)

const (
	// surveyPatience is the longest that a silent peer can hold up a scrape.
	surveyPatience = time.Second
	// maxScrapes run at once, and others wait for them.
	maxScrapes = 4
)

// Broker is the parts of a broker that a scrape reads. One that is not running has only its ID.
type Broker struct {
	ID         bus.NodeID
	Node       *bus.Node
	Controller *controller.Service
	// Gateway is nil while the broker serves no clients.
	Gateway *gateway.Gateway
}

// NewHandler serves the metrics of the brokers of one process, whose bus is at busAddress.
func NewHandler(busAddress string, brokers func() []Broker) http.Handler {
	runtime, process := collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})
	turns := make(chan struct{}, maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-r.Context().Done():
			return
		}
		// The survey comes first, so that the rest is fresh however long that took.
		cluster := survey(r.Context(), busAddress, brokers())
		registry := prometheus.NewRegistry()
		registry.MustRegister(runtime, process, &scrape{brokers: brokers(), cluster: cluster})
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

// survey returns an empty cluster if it learns nothing, since a scrape is most wanted then.
func survey(ctx context.Context, busAddress string, brokers []Broker) *inspect.Cluster {
	query := inspect.Query{AllGroups: true, Patience: surveyPatience}
	for _, broker := range brokers {
		query.Coordinators = append(query.Coordinators, broker.ID)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*surveyPatience)
	defer cancel()
	cluster, err := inspect.Survey(ctx, busAddress, query)
	if err != nil {
		return new(inspect.Cluster)
	}
	return cluster
}
