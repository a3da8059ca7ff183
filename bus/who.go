package bus

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
)

// whoSubject is the one request on the bus. It needs no cluster id, so that a
// newcomer or the command line can ask it.
const whoSubject = "troupe.who"

type question struct {
	// A node that asks also introduces itself to the node named by To.
	From    NodeID `cbor:"1,keyasint,omitempty"`
	To      NodeID `cbor:"2,keyasint,omitempty"`
	Address string `cbor:"3,keyasint,omitempty"`
	Cluster string `cbor:"4,keyasint,omitempty"`
	// Decisions asks for each node's recent decisions.
	Decisions bool `cbor:"5,keyasint,omitempty"`
}

// Presence is a node's answer to the question of who is there.
type Presence struct {
	Node NodeID `cbor:"1,keyasint"`
	// Cluster is "" while the node belongs to none.
	Cluster string            `cbor:"2,keyasint"`
	Peers   map[NodeID]string `cbor:"3,keyasint"`
	// Trace is where its trace has come to, if anyone watches.
	Trace cursor `cbor:"10,keyasint,omitzero"`
	// Description is what the node's owner has to say to the asker.
	Description []byte `cbor:"4,keyasint,omitempty"`
	// Decisions are events in the JSON of a trace.
	Decisions [][]byte `cbor:"5,keyasint,omitempty"`
	// With Departed or Paused it is the server that speaks, for a node that cannot.
	Departed bool `cbor:"6,keyasint,omitempty"`
	Paused   bool `cbor:"7,keyasint,omitempty"`
}

// Describe sets, before Start, the source of the node's Presence.Description.
func (n *Node) Describe(describe func(asker NodeID) []byte) { n.describe = describe }

// Ask introduces this node to a peer, and calls reply, on any goroutine, with what
// the peer says of itself. A node that is closed does neither.
func (n *Node) Ask(id NodeID, patience time.Duration, reply func(Presence, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil {
		n.running.Go(func() {
			ctx, cancel := context.WithTimeout(n.ctx, patience)
			defer cancel()
			reply(n.ask(ctx, id))
		})
	}
}

func (n *Node) ask(ctx context.Context, id NodeID) (Presence, error) {
	peer := n.peer(id)
	if peer == nil {
		return Presence{}, fmt.Errorf("%v has no known address", id)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	address := peer.addresses.current()
	conn, err := connect(ctx, func(ctx context.Context) (net.Conn, error) { return n.server.dial(ctx, id, address) }, cancel)
	if err != nil {
		return Presence{}, err
	}
	defer conn.Close()
	return peer.introduce(ctx, conn, address)
}

// introduce makes the peer dial us and send its heartbeats at once. It fails
// unless the peer is at the server behind conn, which was dialed at address.
func (p *peer) introduce(ctx context.Context, conn *nats.Conn, address string) (Presence, error) {
	n := p.node
	present, err := ask(ctx, conn, question{From: n.id, To: p.id, Address: n.address, Cluster: n.Cluster()})
	if err != nil {
		return Presence{}, err
	}
	for _, presence := range present {
		switch {
		case presence.Node != p.id:
		case presence.Departed:
			return Presence{}, notRunning(p.id)
		case presence.Paused:
			return Presence{}, fmt.Errorf("%v does not answer", p.id)
		default:
			return presence, nil
		}
	}
	if len(present) == 0 || address == n.server.address {
		return Presence{}, fmt.Errorf("%v has not started at %s", p.id, address)
	}
	err = fmt.Errorf("%s is the bus of %v, not of %v; check --peers", address, present[0].Node, p.id)
	p.complain(err.Error())
	return Presence{}, err
}

// ask returns the nodes that share the server behind conn.
func ask(ctx context.Context, conn *nats.Conn, q question) ([]Presence, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	reply, err := conn.RequestWithContext(ctx, whoSubject, encode(q))
	if err != nil {
		return nil, err
	}
	var present []Presence
	err = cbor.Unmarshal(reply.Data, &present)
	return present, err
}

func (s *Server) openDesk() (err error) {
	if s.desk, err = s.local(); err != nil {
		return err
	}
	if _, err = s.desk.Subscribe(whoSubject, s.answer); err != nil {
		return err
	}
	return s.desk.Flush()
}

func (s *Server) answer(request *nats.Msg) {
	var q question
	if cbor.Unmarshal(request.Data, &q) != nil {
		return
	}
	s.mu.Lock()
	nodes, present := maps.Clone(s.nodes), slices.Collect(maps.Values(s.departed))
	s.mu.Unlock()

	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		present = append(present, nodes[id].answer(q))
	}
	_ = request.Respond(encode(present)) // The asker tries again.
}

func (n *Node) peerAddresses() map[NodeID]string {
	addresses := map[NodeID]string{}
	for id, peer := range *n.peers.Load() {
		if id != n.id {
			addresses[id] = peer.addresses.current()
		}
	}
	return addresses
}

func (n *Node) answer(q question) Presence {
	presence := Presence{Node: n.id, Cluster: n.Cluster(), Peers: n.peerAddresses(), Description: n.describe(q.From), Paused: n.gate.IsShut()}
	if !presence.Paused && q.To == n.id && q.From > 0 && (q.Cluster == "" || q.Cluster == presence.Cluster || presence.Cluster == "") {
		n.meet(q.From, q.Address)
	}
	// An observer asks after subscribing, and so misses nothing from then on.
	presence.Trace = n.checkForObservers()
	if q.Decisions && q.To == n.id {
		presence.Decisions = encodeLatest(n.tracer.Decisions())
	}
	return presence
}

// meet takes a peer's word for its address, unless that peer is being heard at another.
// A second process that is given the same id by mistake would otherwise displace the first.
func (n *Node) meet(id NodeID, address string) {
	if known := n.peer(id); known != nil && known.linked.Load() && time.Since(known.heard()) < dialTimeout && known.addresses.contradicts(address) {
		known.complain(fmt.Sprintf("a second process claims to be %v, at %s, while the first answers at %s; give each broker its own --id",
			id, address, known.addresses.current()))
		return
	}
	n.learn(id, address, introduced)
	if peer := n.peer(id); peer != nil {
		peer.greeted()
	}
}

// encodeLatest keeps within answerPiece, since the server would drop a larger answer
// whole. Clients choose the names in a decision, and with them its size.
func encodeLatest(decisions []Event) (latest [][]byte) {
	room := answerPiece
	for _, decision := range slices.Backward(decisions) {
		decision.fit()
		if encoded := decision.encode(); len(encoded) <= room {
			latest, room = append(latest, encoded), room-len(encoded)
		}
	}
	slices.Reverse(latest)
	return latest
}
