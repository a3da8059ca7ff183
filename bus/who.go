package bus

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
)

const (
	// whoSubject needs no cluster id, so that a newcomer or the command line can ask it.
	whoSubject = "troupe.who"
	// meetSubject is the same question from a node. An answerer cannot tell who has published,
	// so only a subject that is closed to observers keeps them from posing as peers.
	meetSubject = "troupe.meet"
)

type question struct {
	// A node that asks also introduces itself to the node named by To. From counts only on meetSubject.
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
	// Address is the one that it gives for itself, whichever was dialed.
	Address string `cbor:"9,keyasint,omitempty"`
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
	// Namesake is where the node hears another with the asker's id, and so has not taken the asker's address.
	Namesake string `cbor:"8,keyasint,omitempty"`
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
	ctx, broken := context.WithCancelCause(ctx)
	defer broken(nil)
	address := peer.addresses.current()
	socket, err := peer.dial(ctx, address)
	if err != nil {
		return Presence{}, err
	}
	conn, err := socket.connect(ctx, broken)
	if err != nil {
		return Presence{}, err
	}
	defer conn.Close()
	presence, err := peer.introduce(ctx, conn, address)
	return presence, orDenial(ctx, err)
}

// introduce makes the peer dial us and send its heartbeats at once. It fails
// unless the peer is at the server behind conn, which was dialed at address.
func (p *peer) introduce(ctx context.Context, conn *nats.Conn, address string) (Presence, error) {
	n := p.node
	present, err := ask(ctx, conn, question{From: n.id, To: p.id, Address: n.address, Cluster: n.allegiance()})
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
	subject := whoSubject
	if q.From != 0 {
		subject = meetSubject
	}
	reply, err := conn.RequestWithContext(ctx, subject, encode(q))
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
	for _, subject := range []string{whoSubject, meetSubject} {
		if _, err = s.desk.Subscribe(subject, s.answer); err != nil {
			return err
		}
	}
	return s.desk.Flush()
}

func (s *Server) answer(request *nats.Msg) {
	var q question
	if !answerable(request) || cbor.Unmarshal(request.Data, &q) != nil {
		return
	}
	if request.Subject != meetSubject {
		q.From = 0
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
	presence := Presence{Node: n.id, Address: n.address, Cluster: n.Cluster(), Peers: n.peerAddresses(), Description: n.describe(q.From), Paused: n.gate.IsShut()}
	if !presence.Paused && q.To == n.id && q.From > 0 {
		presence.Namesake = n.meet(q)
	}
	// An observer asks after subscribing, and so misses nothing from then on.
	presence.Trace = n.checkForObservers()
	if q.Decisions && q.To == n.id {
		presence.Decisions = encodeLatest(n.tracer.Decisions())
	}
	return presence
}

// meet takes a peer's word for its address, unless that peer is being heard at another, which it returns.
// A second process that is given the same id by mistake would otherwise displace the first.
func (n *Node) meet(q question) (namesake string) {
	known := n.peer(q.From)
	var was string
	if known != nil {
		was = known.addresses.current()
	}
	switch ours := n.allegiance(); {
	case q.Cluster != ours && q.Cluster != "" && ours != "":
		if known != nil && q.Address == was {
			known.complain(otherCluster(q.Cluster, ours)) // Our own dialing finds the same, and one line does for both.
		} else {
			n.server.log.refused(q.Address, q.From.String(), otherCluster(q.Cluster, ours))
		}
		return ""
	case known != nil && known.linked.Load() && time.Since(known.heard()) < dialTimeout && known.addresses.contradicts(q.Address):
		n.server.log.refused(q.Address, q.From.String(),
			fmt.Sprintf("a second process claims to be %v, while the first answers at %s; give each broker its own --id", q.From, was))
		return was
	}
	n.learn(q.From, q.Address, introduced)
	if peer := n.peer(q.From); peer != nil {
		if peer == known && peer.addresses.current() != was {
			peer.moved()
		}
		peer.greeted()
	}
	return ""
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
