package broker

import (
	"fmt"
	"net/http"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/gateway"
	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/partitions/catalog"
)

// Kill stops the broker as the end of its process would: it says nothing more,
// syncs nothing, and leaves its files as they are.
func (b *Broker) Kill() { _ = b.stop(killed) }

// stopReplicas leaves nothing running of a broker that serves, but its vote.
func (b *Broker) stopReplicas() {
	b.serving.Store(false)
	b.replicasStopped.Store(true)
	b.gateway.Close()
	b.core.StopReplicas()
}

// Paused reports whether the broker is frozen, and so must answer nobody.
func (b *Broker) Paused() bool { return b.node.Gate().IsShut() }

func (b *Broker) status() fault.BrokerStatus {
	status, known := fault.BrokerStatus{ID: b.id, Active: map[bus.NodeID]int64{}}, b.core.Controller.Applied().Current()
	if b.Serving() {
		status.Epoch, known = int64(b.epoch), b.Catalog().Current()
	}
	for _, other := range known.Brokers() {
		if !other.Fenced {
			status.Active[other.ID] = int64(other.Epoch)
		}
	}
	for partition := range known.Partitions() {
		if partition.Leader == catalog.NoBroker || partition.UnderReplicated() {
			status.OutOfSync = fmt.Sprintf("%s/%d", known.Topic(partition.ID.Topic).Name, partition.ID.Index)
			break
		}
	}
	return status
}

// Node is the broker's place on the bus, where messages can be dropped and
// decisions read.
func (b *Broker) Node() *bus.Node { return b.node }

// Actors is the broker's supervision tree, in which an actor can be crashed.
func (b *Broker) Actors() *actors.System { return b.core.System }

// Controller is the broker's door to the controller.
func (b *Broker) Controller() *controller.Service { return b.core.Controller }

// Metrics serves those of the broker's process.
func (b *Broker) Metrics() http.Handler { return b.shared.Metrics() }

// Gateway is where replies can be lost. The broker must be ready.
func (b *Broker) Gateway() *gateway.Gateway { return b.gateway }
