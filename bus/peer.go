package bus

import (
	"context"
	"errors"
	"fmt"
	"net"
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
	node  *Node
	id    NodeID
	lanes [laneCount]*lane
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
}

func newPeer(node *Node, id NodeID) *peer {
	p := &peer{node: node, id: id, redial: make(chan struct{}, 1)}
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
		p.complain(fmt.Sprintf("it belongs to cluster %q, not to %q; check --peers and --data-dir", cluster, ours))
	}
	return differs
}

func (p *peer) takeReport(header *envelopeHeader, now time.Time) {
	p.heardUs.set(now.Add(-time.Duration(header.SilenceMillis) * time.Millisecond))
	for id, credit := range header.Credit {
		if lane := p.lanes[id]; credit.Session == p.node.session && lane.outbox.grant(credit.Freed) {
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
		p.node.logger.Warn("ignoring messages from a peer", "peer", int32(p.id), "cause", reason)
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
		// Any other outcome, such as a timeout, proves nothing about the process.
		refused := errors.Is(err, syscall.ECONNREFUSED)
		if !p.refused.Swap(refused) && refused && ctx.Err() == nil {
			p.node.onRefused(p.id)
		}
		if err == nil && time.Since(began) > HeartbeatInterval {
			wait = firstRedial
		}
		select {
		case <-ctx.Done():
		case <-p.redial:
		case <-time.After(wait):
		}
	}
}

// subscribe returns nil once a link that was up has broken.
func (p *peer) subscribe(ctx context.Context) error {
	ctx, broken := context.WithCancel(ctx)
	defer broken()
	address := p.addresses.current()
	var conn *nats.Conn
	for _, lane := range p.lanes {
		var err error
		var envelopes *siphon
		subject := lane.id.subject(p.id, p.node.id)
		conn, err = connect(ctx, func(ctx context.Context) (net.Conn, error) {
			socket, err := p.node.server.dial(ctx, p.id, address)
			if err != nil {
				return nil, err
			}
			envelopes = newSiphon(socket, subject, &p.node.gate, lane.receive)
			return envelopes, nil
		}, broken)
		if err != nil {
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
		if _, err = conn.Subscribe(departureSubject(p.id), func(*nats.Msg) { broken() }); err != nil {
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
	if err != nil {
		return err
	}
	if p.foreign(presence.Cluster) {
		return errForeign
	}
	p.linked.Store(true)
	defer p.linked.Store(false)
	<-ctx.Done()
	return nil
}
