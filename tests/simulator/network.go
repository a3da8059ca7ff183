package simulator

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// weather is the chance that any one message is lost, comes twice, or comes late.
type weather struct {
	loss, repeats, delays float64
	// recordLoss takes only the pushes that carry records, so that logs drift apart
	// while their brokers go on talking.
	recordLoss float64
}

// link is the way from one broker to another.
type link struct {
	// cuts counts the faults that lose everything on it, heartbeats included.
	cuts int
	// filters lose or delay some kinds of message, while the brokers go on hearing each other.
	filters []*filter
	// free is when its latest message arrives. Those that nothing delays keep their order.
	free time.Duration
}

type filter struct {
	kinds []string // A push that carries records is also of the kind "records".
	// delay is 0 for a filter that loses its messages.
	delay time.Duration
}

// network stands in for the bus, and does all that the bus warns of.
type network struct {
	*world
	weather weather
	links   map[[2]catalog.BrokerID]*link
}

func newNetwork(w *world) *network { return &network{world: w, links: map[[2]catalog.BrokerID]*link{}} }

func (n *network) link(from, to catalog.BrokerID) *link {
	key := [2]catalog.BrokerID{from, to}
	if n.links[key] == nil {
		n.links[key] = new(link)
	}
	return n.links[key]
}

func (n *network) latency() time.Duration { return n.Between(50*time.Microsecond, time.Millisecond) }

// lateness is long enough for a message to outlive a few epochs.
func (n *network) lateness() time.Duration {
	return n.Between(0, pick(n.Scheduler, 5*time.Millisecond, 100*time.Millisecond, 1500*time.Millisecond))
}

// change makes a change to who can hear whom, having noted who could until now.
func (n *network) change(do func()) {
	for _, m := range n.machines {
		if m.run != nil {
			m.run.node.Contacts()
		}
	}
	do()
}

func (n *network) carry(from, to catalog.BrokerID, message bus.Message, body []byte) {
	link, kind, header := n.link(from, to), message.Kind(), bus.Encode(message)
	var summary bus.Summary
	if n.telling {
		summary = message.Summary()
	}
	tell := func(fate string) {
		if n.telling && !summary.Heartbeat {
			n.whisper(aboutOf(summary.About), "%d→%d %s %s%s", from, to, kind, summary.Detail, fate)
		}
	}
	link.free = max(link.free, n.Elapsed()+n.latency())
	delay, lost := link.free-n.Elapsed(), link.cuts > 0
	records := kind == "push" && len(body) > 0
	for _, f := range link.filters {
		if slices.Contains(f.kinds, kind) || records && slices.Contains(f.kinds, "records") {
			delay, lost = delay+f.delay, lost || f.delay == 0
		}
	}
	if lost || n.Chance(n.weather.loss) || records && n.Chance(n.weather.recordLoss) {
		n.count("messages lost")
		tell(" (lost)")
		return
	}
	arrive := func() {
		if run := n.machine(to).run; run != nil && run.node.joined {
			run.process.AfterFunc(0, func() {
				n.sign(kind, len(header)+len(body))
				tell("")
				if err := run.node.handlers[kind](header, &bus.Delivery{From: from, Body: slices.Clone(body)}); err != nil {
					n.fail("%v cannot read a %s message: %v", to, kind, err)
				}
			})
		}
	}
	if n.Chance(n.weather.repeats) {
		n.count("messages repeated")
		n.After(delay+n.lateness(), arrive)
	}
	if n.Chance(n.weather.delays) {
		n.count("messages delayed and reordered")
		delay += n.lateness()
	}
	n.After(delay, arrive)
}

// node is a bus.Endpoint, for one run of a broker.
type node struct {
	*run
	tracer    *bus.Tracer
	handlers  map[string]bus.Handler
	onRefused func(bus.NodeID)
	describe  func(bus.NodeID) []byte
	joined    bool
	contacts  map[bus.NodeID]bus.Contact
}

func newNode(r *run) *node {
	n := &node{run: r, tracer: bus.NewTracer(r.id, r.logger), handlers: map[string]bus.Handler{}, contacts: map[bus.NodeID]bus.Contact{}}
	for _, peer := range r.machines {
		if peer.id != r.id {
			n.contacts[peer.id] = bus.Contact{Last: r.Now()}
		}
	}
	return n
}

func (n *node) ID() bus.NodeID                            { return n.id }
func (n *node) Tracer() *bus.Tracer                       { return n.tracer }
func (n *node) Register(kind string, handler bus.Handler) { n.handlers[kind] = handler }
func (n *node) OnRefused(notify func(bus.NodeID))         { n.onRefused = notify }
func (n *node) Describe(describe func(bus.NodeID) []byte) { n.describe = describe }
func (n *node) JoinCluster(string)                        { n.network.change(func() { n.joined = true }) }

// Remember has nothing to do, since every broker is among the first peers.
func (*node) Remember(bus.NodeID, string, ...string) {}

// Forget has nothing to do either.
func (*node) Forget(bus.NodeID) {}

func (n *node) reaches(peer *machine) bool {
	return n.network.link(n.id, peer.id).cuts == 0 && n.network.link(peer.id, n.id).cuts == 0
}

func (n *node) Contacts() map[bus.NodeID]bus.Contact {
	contacts := make(map[bus.NodeID]bus.Contact, len(n.contacts))
	for _, peer := range n.machines {
		if peer.id == n.id {
			continue
		}
		contact := n.contacts[peer.id]
		contact.Refused = peer.refuses() && n.reaches(peer)
		if n.joined && !n.process.Paused() && peer.awake() && peer.run.node.joined && n.reaches(peer) {
			contact.Last = n.Now()
		}
		n.contacts[peer.id], contacts[peer.id] = contact, contact
	}
	return contacts
}

var errSilent = errors.New("no answer")

func (n *node) Ask(id bus.NodeID, patience time.Duration, reply func(bus.Presence, error)) {
	n.process.AfterFunc(n.network.latency(), func() {
		switch peer := n.world.machine(id); {
		case n.reaches(peer) && peer.refuses():
			reply(bus.Presence{}, syscall.ECONNREFUSED)
		case n.reaches(peer) && peer.awake():
			reply(bus.Presence{Node: id, Description: peer.run.node.describe(n.id)}, nil)
		default:
			n.process.AfterFunc(patience, func() { reply(bus.Presence{}, errSilent) })
		}
	})
}

func (n *node) Send(to bus.NodeID, message bus.Message) { n.SendBytes(to, "", message, nil) }

func (n *node) SendBytes(to bus.NodeID, _ bus.Stream, message bus.Message, body []byte) {
	if ack, ok := message.(*replica.Ack); ok {
		n.stored[ack.Partition] = ack.End
	}
	if push, ok := message.(*replica.Push); ok && push.HighWatermark >= push.EpochStart && push.LeaderEpoch > n.established[push.Partition] {
		n.established[push.Partition] = push.LeaderEpoch
		n.peek(push.Partition, push.HighWatermark)
		n.considerAmbush(push.Partition)
	}
	if _, known := n.contacts[to]; (known || to == n.id) && n.joined && !n.process.Dead() {
		n.network.carry(n.id, to, message, body)
	}
}

func (n *node) SendData(to bus.NodeID, stream bus.Stream, message bus.Message, body bus.Body) {
	data := make([]byte, body.Size())
	if len(data) > 0 {
		if _, err := body.ReadAt(data, 0); err != nil {
			return
		}
	}
	n.SendBytes(to, stream, message, data)
}

func aboutOf(labels map[string]string) string {
	if labels["partition"] != "" {
		return labels["topic"] + "/" + labels["partition"]
	}
	return labels["group"] + labels["transaction"]
}
