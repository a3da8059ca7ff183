package bus

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	dialTimeout = 2 * time.Second
	// A dying process may still accept a connection or two, so the first
	// redials come quickly: the refusal that follows is what fences it.
	firstRedial = 2 * time.Millisecond
	lastRedial  = 500 * time.Millisecond
)

// Contact is what a node knows of its link with one peer.
type Contact struct {
	// Last is the latest time at which both lanes worked both ways. Before any
	// contact it is when we began to dial.
	Last time.Time
	// Refused means that nothing listens at the peer's address: its process is
	// gone, which silence alone could not prove.
	Refused bool
}

type peer struct {
	node *Node
	id   NodeID
	// session is ours with this peer. One that is forgotten and learned of again gets another, since its lanes count from 0.
	session session
	lanes   [laneCount]*lane
	// heardUs is when, by its own account, the peer last heard us.
	heardUs instant
	refused atomic.Bool
	// linked is set while both lanes are subscribed at its server.
	linked atomic.Bool
	// redial cuts short the wait between two dials.
	redial chan struct{}
	forget context.CancelFunc

	addresses addresses

	mu        sync.Mutex
	complaint string
	// hangUp ends the present link, or the try to make one. It is nil before the first.
	hangUp context.CancelCauseFunc
}

func newPeer(node *Node, id NodeID) *peer {
	p := &peer{node: node, id: id, session: session(rand.Uint64() | 1), redial: make(chan struct{}, 1)}
	now := time.Now()
	p.heardUs.set(now)
	for id := range laneCount {
		p.lanes[id] = &lane{id: id, peer: p, wake: make(chan struct{}, 1)}
		p.lanes[id].heard.set(now)
	}
	return p
}

func (p *peer) heard() time.Time {
	return earlier(p.lanes[controlLane].heard.get(), p.lanes[dataLane].heard.get())
}

func (p *peer) contact() Contact {
	return Contact{Last: earlier(p.heard(), p.heardUs.get()), Refused: p.refused.Load()}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// admits keeps other clusters out. A node that has not yet learned its cluster
// neither speaks nor listens.
func (p *peer) admits(cluster string) bool {
	return cluster != "" && p.node.Cluster() != "" && !p.foreign(cluster)
}

var errForeign = errors.New("the peer belongs to another cluster")

// foreign reports, and logs, that both ends have a cluster and not the same one.
func (p *peer) foreign(cluster string) bool {
	ours := p.node.Cluster()
	differs := cluster != ours && cluster != "" && ours != ""
	if differs {
		p.complain(otherCluster(cluster, ours))
	}
	return differs
}

func otherCluster(theirs, ours string) string {
	return fmt.Sprintf("it belongs to cluster %q, not to %q; check --peers and --data-dir", theirs, ours)
}

func (p *peer) takeReport(header *envelopeHeader, now time.Time) {
	p.heardUs.set(now.Add(-time.Duration(header.SilenceMillis) * time.Millisecond))
	for id, credit := range header.Credit {
		if lane := p.lanes[id]; credit.Session == p.session && lane.outbox.grant(credit.Freed) {
			lane.kick()
		}
	}
}

// complain logs why a peer's traffic is ignored, once for each reason in a row.
func (p *peer) complain(reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if reason != p.complaint {
		p.complaint = reason
		p.node.logger.Warn("ignoring messages from a peer", "peer", int32(p.id), "address", p.addresses.current(), "cause", reason)
	}
}

// link notes that nothing is wrong with the peer now, so that the next thing is logged though it be the last again.
func (p *peer) link() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.complaint = ""
	p.linked.Store(true)
}

// moved gives up the old address, whose silence might otherwise take several pings to show.
func (p *peer) moved() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hangUp != nil {
		p.hangUp(nil)
	}
}

// greeted is called when the peer has just subscribed to us.
func (p *peer) greeted() {
	for _, lane := range p.lanes {
		lane.beat()
	}
	select {
	case p.redial <- struct{}{}:
	default:
	}
}

// listen keeps both lanes subscribed at the peer's server for as long as ctx lasts.
func (p *peer) listen(ctx context.Context) {
	for wait := firstRedial; ctx.Err() == nil; wait = min(2*wait, lastRedial) {
		began := time.Now()
		err := p.subscribe(ctx)
		if denial, ok := errors.AsType[Denial](err); ok {
			p.complain(denial.Error())
		}
		// Any other outcome, such as a timeout or a denial, proves nothing about the process.
		refused := errors.Is(err, syscall.ECONNREFUSED)
		if !p.refused.Swap(refused) && refused && ctx.Err() == nil {
			p.node.onRefused(p.id)
		}
		if err != nil {
			p.addresses.miss()
		} else if time.Since(began) > HeartbeatInterval {
			wait = firstRedial
		}
		select {
		case <-ctx.Done():
		case <-p.redial:
		case <-time.After(wait):
		}
	}
}

// dial connects to the peer's server.
func (p *peer) dial(ctx context.Context, address string) (socket, error) {
	home := p.node.server
	if address == home.address && home.node(p.id) == nil {
		return socket{}, notRunning(p.id)
	}
	c := home.caller
	c.node = p.node.id
	return c.dial(ctx, address)
}

// subscribe returns nil once a link that was up has broken.
func (p *peer) subscribe(ctx context.Context) (err error) {
	ctx, broken := context.WithCancelCause(ctx)
	defer broken(nil)
	defer func() { err = orDenial(ctx, err) }()
	p.mu.Lock()
	p.hangUp = broken
	p.mu.Unlock()
	address := p.addresses.current()
	var conn *nats.Conn
	for _, lane := range p.lanes {
		socket, err := p.dial(ctx, address)
		if err != nil {
			return err
		}
		subject := lane.id.subject(p.id, p.node.id)
		envelopes := newSiphon(socket.Conn, subject, &p.node.gate, lane.receive)
		socket.Conn = envelopes
		if conn, err = socket.connect(ctx, broken); err != nil {
			return err
		}
		defer conn.Close()
		// The mark must go before anything is heard from the peer, or it would be fenced
		// for it again. But a server that takes connections may have outlived its node.
		if p.refused.Load() {
			if _, err := p.introduce(ctx, conn, address); err != nil {
				return err
			}
			p.refused.Store(false)
		}
		if _, err = conn.Subscribe(departureSubject(p.id), func(*nats.Msg) { broken(nil) }); err != nil {
			return err
		}
		if _, err = conn.Subscribe(subject, func(msg *nats.Msg) { envelopes.takeQueued(msg.Data, ctx.Done()) }); err != nil {
			return err
		}
		if err = conn.FlushTimeout(dialTimeout); err != nil {
			return err
		}
	}
	// An address can pass to another broker. A link to that one would never
	// break, and so we would never look for the peer again.
	presence, err := p.introduce(ctx, conn, address)
	switch {
	case err != nil:
		return err
	case p.foreign(presence.Cluster):
		return errForeign
	case presence.Namesake != "":
		// We must introduce ourselves again, since that one may be our own last run, and about to fall silent.
		return Denial(fmt.Sprintf("it hears another %v, at %s; give each broker its own --id", p.node.id, presence.Namesake))
	}
	p.addresses.set(presence.Address, introduced)
	p.link()
	defer p.linked.Store(false)
	<-ctx.Done()
	return nil
}
