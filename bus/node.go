package bus

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// Node is one broker's place on the bus.
type Node struct {
	id NodeID
	// address is where peers dial this node's server.
	address string
	server  *Server
	logger  *slog.Logger
	tracer  *Tracer

	// These are set before Start, and only read after it.
	handlers  map[string]Handler
	onRefused func(NodeID)
	describe  func(asker NodeID) []byte
	origin    string

	cluster atomic.Pointer[string]
	drop    atomic.Pointer[func(NodeID, Message) bool]

	gate        Gate
	impairments atomic.Pointer[impairments]
	delayed     delayLine

	ctx     context.Context
	done    <-chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup

	// peers is replaced whole, under mu, so that sending takes no lock.
	peers atomic.Pointer[map[NodeID]*peer]
	mu    sync.Mutex
}

// NewNode prepares a node that publishes to server, which its peers reach at
// address. It is silent until Start.
func NewNode(server *Server, id NodeID, address string, logger *slog.Logger) *Node {
	n := &Node{
		id: id, address: address, server: server, logger: logger,
		tracer: NewTracer(id, logger), handlers: map[string]Handler{},
		onRefused: func(NodeID) {}, describe: func(NodeID) []byte { return nil },
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.done = n.ctx.Done()
	n.peers.Store(&map[NodeID]*peer{})
	n.cluster.Store(new(string))
	return n
}

// ID returns the node's id.
func (n *Node) ID() NodeID { return n.id }

// Tracer returns the tap through which this node's broker is traced.
func (n *Node) Tracer() *Tracer { return n.tracer }

// Register sets, before Start, who takes a kind of message.
func (n *Node) Register(kind string, handler Handler) { n.handlers[kind] = handler }

// OnRefused sets, before Start, who is told at once when a peer's port begins
// to refuse connections.
func (n *Node) OnRefused(notify func(NodeID)) { n.onRefused = notify }

// Start dials peers, at addresses that hold until a peer is known to have left them.
func (n *Node) Start(peers map[NodeID]string) error {
	tap, err := n.server.local()
	if err != nil {
		return fmt.Errorf("connect to the bus: %w", err)
	}
	serve, err := n.tracer.tap.open(tap, n.id)
	if err != nil {
		return fmt.Errorf("connect to the bus: %w", err)
	}
	n.running.Go(func() { serve(n.ctx) })
	n.running.Go(n.keepTime)

	n.server.mu.Lock()
	n.server.nodes[n.id] = n
	delete(n.server.departed, n.id)
	n.server.mu.Unlock()
	// A node is its own peer too, so that what it sends itself crosses the bus.
	n.learn(n.id, n.server.address, configured)
	for id, address := range peers {
		if id != n.id {
			n.learn(id, address, configured)
		}
	}
	return nil
}

// Close takes the node off the bus at once, without sending what is queued. To its
// peers it is then as a process that has ended, even if its server runs on.
func (n *Node) Close() {
	n.server.mu.Lock()
	if n.server.nodes[n.id] == n {
		delete(n.server.nodes, n.id)
		n.server.departed[n.id] = Presence{Node: n.id, Cluster: n.Cluster(), Peers: n.peerAddresses(), Departed: true}
		_ = n.server.desk.Publish(departureSubject(n.id), nil) // If the server has closed, so have their connections.
	}
	n.server.mu.Unlock()

	n.mu.Lock()
	n.cancel()
	n.mu.Unlock()
	n.running.Wait()
	n.Impair() // That ends the delays' timer.
}

// Cluster returns the id of the node's cluster, or "" before it has one.
func (n *Node) Cluster() string { return *n.cluster.Load() }

// ComeFrom names, before Start, the cluster that the node's data belongs to. Another
// cluster then refuses it at once, where it would otherwise be taken for a newcomer.
func (n *Node) ComeFrom(cluster string) { n.origin = cluster }

// allegiance is the cluster that the node has joined, or else the only one that it could.
func (n *Node) allegiance() string { return cmp.Or(n.Cluster(), n.origin) }

// JoinCluster makes the node exchange messages with the members of a cluster,
// and with no one else.
func (n *Node) JoinCluster(id string) {
	n.cluster.Store(&id)
	for _, peer := range *n.peers.Load() {
		peer.greeted()
	}
}

// Remember dials a peer at an address from our records, unless the operator or the peer
// itself has given one. The operator's comes second if it is one that the peer has left.
func (n *Node) Remember(id NodeID, address string, former ...string) {
	n.learn(id, address, remembered)
	if known := n.peer(id); known != nil {
		known.addresses.had(former...)
	}
}

// Forget stops dialing a peer, until it is learned of again.
func (n *Node) Forget(id NodeID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if known := n.peer(id); known != nil && id != n.id {
		peers := maps.Clone(*n.peers.Load())
		delete(peers, id)
		n.peers.Store(&peers)
		known.forget()
	}
}

func (n *Node) learn(id NodeID, address string, source addressSource) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil || id == n.id && source != configured {
		return
	}
	if known := n.peer(id); known != nil {
		known.addresses.set(address, source)
		return
	}
	added := newPeer(n, id)
	added.addresses.set(address, source)
	ctx, forget := context.WithCancel(n.ctx)
	added.forget = forget
	peers := maps.Clone(*n.peers.Load())
	peers[id] = added
	n.peers.Store(&peers)
	n.running.Go(func() { added.listen(ctx) })
	for _, lane := range added.lanes {
		n.running.Go(func() { lane.send(ctx) })
	}
}

func (n *Node) peer(id NodeID) *peer { return (*n.peers.Load())[id] }

// Contacts returns the state of the link with each known peer.
func (n *Node) Contacts() map[NodeID]Contact {
	peers := *n.peers.Load()
	contacts := make(map[NodeID]Contact, len(peers))
	for id, peer := range peers {
		if id != n.id {
			contacts[id] = peer.contact()
		}
	}
	return contacts
}

// Send queues a message on the control lane. Like all sends it never blocks,
// and has finished with the message when it returns.
func (n *Node) Send(to NodeID, message Message) { n.send(to, controlLane, "", message, nil, 0) }

// SendBytes queues a message on a stream of the control lane, with a body that
// the caller must not change afterwards.
func (n *Node) SendBytes(to NodeID, stream Stream, message Message, body []byte) {
	n.send(to, controlLane, stream, message, inMemory{bytes.NewReader(body)}, len(body))
}

// SendData queues a message on a stream of the data lane. The receiver's
// handler holds credit until it is Done, so the caller must keep a stream's
// unanswered bytes within StreamWindow, apart from a last message of any size.
func (n *Node) SendData(to NodeID, stream Stream, message Message, body Body) {
	n.send(to, dataLane, stream, message, body, 0)
}

// StreamWindow is one stream's share of the data lane's credit.
const StreamWindow = creditBytes / 4

func (n *Node) send(to NodeID, via laneID, stream Stream, message Message, body Body, bodyResident int) {
	peer, impaired := n.peer(to), n.impairments.Load()
	dropped, delay := impaired.fate(to, message.Kind())
	if dropped && peer != nil {
		n.tracer.between(to, message, true)
	}
	if drop := n.drop.Load(); peer == nil || dropped || (drop != nil && (*drop)(to, message)) {
		return
	}
	header := encode(message)
	queued := &outgoing{
		frame:  frame{kind: message.Kind(), headerSize: len(header), size: len(header)},
		header: header, body: body, resident: queuedOverhead + len(header) + bodyResident,
	}
	if body != nil {
		queued.frame.size += body.Size()
	}
	// The trace comes first, so that it is stamped before any answer.
	n.tracer.Sent(to, message)
	if delay > 0 {
		n.delayed.add(&delayedMessage{due: time.Now().Add(delay), lane: peer.lanes[via], stream: stream, message: queued})
		if n.impairments.Load() != impaired {
			n.releaseHealed() // Impair may have looked before the message was there.
		}
	} else {
		peer.lanes[via].queue(stream, queued)
	}
}

// UntilBeat returns the wait for the next time that is a multiple of period.
func UntilBeat(now time.Time, period time.Duration) time.Duration {
	return period - time.Duration(now.UnixNano())%period
}

func (n *Node) keepTime() {
	timer := time.NewTimer(UntilBeat(time.Now(), HeartbeatInterval))
	defer timer.Stop()
	for {
		select {
		case <-n.ctx.Done():
			return
		case now := <-timer.C:
			timer.Reset(UntilBeat(time.Now(), HeartbeatInterval))
			n.checkForObservers()
			for _, peer := range *n.peers.Load() {
				for _, lane := range peer.lanes {
					lane.outbox.dropIfStale(now)
					lane.beat()
				}
			}
		}
	}
}

func (n *Node) checkForObservers() cursor {
	return n.tracer.tap.watch(n.server.nats.GlobalAccount().SubscriptionInterest(watchSubject(n.id)))
}

type inMemory struct{ *bytes.Reader }

func (b inMemory) Size() int { return int(b.Reader.Size()) }
