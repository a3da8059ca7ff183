package broker

import (
	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/gateway"
)

// Kill stops the broker as the end of its process would: it says nothing more,
// syncs nothing, and leaves its files as they are.
func (b *Broker) Kill() { _ = b.stop(killed) }

// Node is the broker's place on the bus, where messages can be dropped and
// decisions read.
func (b *Broker) Node() *bus.Node { return b.node }

// Actors is the broker's supervision tree, in which an actor can be crashed.
func (b *Broker) Actors() *actors.System { return b.core.System }

// Controller is the broker's door to the controller.
func (b *Broker) Controller() *controller.Service { return b.core.Controller }

// Gateway is where replies can be lost. The broker must be ready.
func (b *Broker) Gateway() *gateway.Gateway { return b.gateway }
