package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

// Listener is a port for Kafka clients. Those who come by it are told of each broker's
// listener of the same name.
type Listener struct {
	net.Listener
	Advertised catalog.Endpoint

	// Start sets these. tls is nil for plaintext.
	security config.Listener
	tls      *tls.Config
}

// node is a broker as a client is told of it.
type node struct {
	id   int32
	host string
	port int32
	rack *string
}

// nodeOn reports false for a broker that lacks the listener.
func nodeOn(listener string, broker *catalog.Broker) (node, bool) {
	endpoint, found := broker.Endpoint(listener)
	told := node{id: int32(broker.ID), host: endpoint.Host, port: endpoint.Port}
	if broker.Rack != "" {
		told.rack = &broker.Rack
	}
	return told, found
}

// reachable reports whether a broker serves the clients of a listener.
func reachable(view *catalog.Catalog, listener string, id catalog.BrokerID) bool {
	if !view.Active(id) {
		return false
	}
	_, found := view.Broker(id).Endpoint(listener)
	return found
}

const (
	// maxArrivals bounds the addresses that are remembered, and so the warnings.
	maxArrivals   = 64
	lookupTimeout = 5 * time.Second
)

// arrivals are the broker's own addresses at which clients have asked for Metadata.
type arrivals struct {
	mu   sync.Mutex
	seen map[netip.AddrPort]bool
}

func (a *arrivals) first(at netip.AddrPort) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.seen[at] || len(a.seen) == maxArrivals {
		return false
	}
	if a.seen == nil {
		a.seen = map[netip.AddrPort]bool{}
	}
	a.seen[at] = true
	return true
}

// checkArrival warns if Metadata is about to send a client on to another address than the
// one that it came to. Such a client bootstraps well, and then fails with no word of why.
// A proxy or a mapped port looks the same from here, so the warning is given only once.
func (c *connection) checkArrival(r *request) {
	local, err := netip.ParseAddrPort(c.socket.LocalAddr().String())
	if err != nil || !c.gateway.arrivals.first(local) {
		return
	}
	g, advertised, client := c.gateway, c.listener.Advertised, r.clientID
	c.background(func() {
		ctx, cancel := context.WithTimeout(g.accepting, lookupTimeout)
		defer cancel()
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", advertised.Host)
		isLocal := func(address netip.Addr) bool { return address.Unmap() == local.Addr().WithZone("") }
		if g.accepting.Err() != nil || int32(local.Port()) == advertised.Port && slices.ContainsFunc(addresses, isLocal) {
			return
		}
		there := advertised.Address()
		if err != nil {
			there += ", whose name does not resolve here"
		}
		g.options.Logger.Warn(fmt.Sprintf("a client came to %s, but is told to connect to %s; unless that leads it to this broker, "+
			"it will list topics and then fail to produce or consume; if so, give --advertise %s://HOST:PORT an address that it can reach, "+
			"or add a listener for such clients with --listen", local, there, advertised.Listener),
			"address", c.socket.RemoteAddr().String(), "client", quote(client))
	})
}

type hiddenBroker struct {
	listener string
	id       catalog.BrokerID
}

// warnOfHidden says, once, why a listener's clients find partitions with no leader.
func (c *connection) warnOfHidden(id catalog.BrokerID) {
	if _, warned := c.gateway.hidden.LoadOrStore(hiddenBroker{c.listenerName(), id}, nil); !warned {
		c.gateway.options.Logger.Warn(fmt.Sprintf("%v has no listener named %s, so that listener's clients cannot use the partitions "+
			"that it leads; give every broker the same names in --listen", id, c.listenerName()))
	}
}
