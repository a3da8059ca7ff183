package catalog

import (
	"net"
	"strconv"
	"strings"

	"github.com/troupe/troupe/bus"
)

// BrokerID names a broker, to clients and on the bus alike.
type BrokerID = bus.NodeID

// NoBroker is the leader of an offline partition.
const NoBroker BrokerID = -1

// BrokerEpoch names one registration of a broker, and so one run of its
// process. It is the version of the catalog in which that first appeared.
type BrokerEpoch Version

// Incarnation is a random number that a broker draws each time it starts, by
// which it knows its own registration.
type Incarnation uint64

// RaftID names a member of the metadata quorum. It belongs to a data directory,
// not to a broker id, since a wiped disk has forgotten its votes.
type RaftID uint64

// Broker is a broker's latest registration.
type Broker struct {
	ID          BrokerID    `cbor:"1,keyasint"`
	Epoch       BrokerEpoch `cbor:"2,keyasint"`
	Incarnation Incarnation `cbor:"3,keyasint"`
	RaftID      RaftID      `cbor:"4,keyasint"`
	// Endpoints are advertised to clients, the first listener's first; Bus is for brokers.
	Endpoints []Endpoint `cbor:"10,keyasint"`
	Bus       string     `cbor:"7,keyasint"`
	// FormerBuses are where it was before it moved, and where stale lists of peers still put it.
	FormerBuses []string `cbor:"12,keyasint,omitempty"`
	// Rack is "" for a broker that names none.
	Rack string `cbor:"11,keyasint,omitempty"`
	// A Fenced broker is in no ISR, leads nothing, and is hidden from clients.
	Fenced bool `cbor:"8,keyasint,omitempty"`
	// Stopped means that it asked to be fenced, and stays so in this epoch.
	Stopped bool `cbor:"9,keyasint,omitempty"`
	// A Removed broker is stopped too. It is kept only so that its data directory cannot register again.
	Removed bool `cbor:"13,keyasint,omitempty"`
	// A Survivor's logs are trusted at its next registration, whatever they may have lost.
	Survivor bool `cbor:"14,keyasint,omitempty"`
}

// Endpoint is where the clients of one listener are told to connect.
type Endpoint struct {
	Listener string `cbor:"1,keyasint"`
	Host     string `cbor:"2,keyasint"`
	Port     int32  `cbor:"3,keyasint"`
}

// Address is the endpoint as HOST:PORT.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// Endpoint returns that of the broker's listener with the given name.
func (b *Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range b.Endpoints {
		if endpoint.Listener == listener {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

// FormatBrokers writes ids as people read them in a trace: "[1,2,3]".
func FormatBrokers(ids []BrokerID) string {
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = strconv.Itoa(int(id))
	}
	return "[" + strings.Join(words, ",") + "]"
}
