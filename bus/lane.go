package bus

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/bus/buffer"
)

// HeartbeatInterval is how often each lane shows that it is alive.
const HeartbeatInterval = 100 * time.Millisecond

type laneID int

const (
	controlLane laneID = iota
	dataLane
	laneCount
)

func (id laneID) subject(from, to NodeID) string {
	return fmt.Sprintf("troupe.%d.%d.%s", from, to, [...]string{"control", "data"}[id])
}

// lane is one of the two paths between this node and a peer, both ways.
type lane struct {
	id   laneID
	peer *peer

	outbox outbox
	wake   chan struct{}
	// beatDue makes the sender publish even if it has no frames.
	beatDue atomic.Bool

	// receiving keeps a dying connection's last envelope apart from its
	// successor's first.
	receiving sync.Mutex
	inbound   atomic.Pointer[inbound]
	heard     instant
}

func (l *lane) queue(stream Stream, message *outgoing) {
	if l.outbox.add(stream, message) {
		l.kick()
	}
}

func (l *lane) kick() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *lane) beat() {
	l.beatDue.Store(true)
	l.kick()
}

// send is the lane's sender goroutine. Publishing may block, and here it blocks
// no actor.
func (l *lane) send(ctx context.Context) {
	node := l.peer.node
	out := publisher{server: node.server, subject: l.id.subject(node.id, l.peer.id)}
	defer out.close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		}
		// Whoever is ready to run may have more to send. On an idle broker nobody is.
		runtime.Gosched()
		for node.gate.Pass(node.done) && (l.beatDue.Swap(false) || l.outbox.sendable()) {
			envelope := l.outbox.pack(appendEnvelopeHeader(out.blank(), l.header()))
			// A failure is a loss like any other; the next envelope reveals it.
			if mute, _ := node.impairments.Load().cut(l.peer); !mute {
				_ = out.publish(ctx, envelope)
			}
		}
	}
}

func (l *lane) header() *envelopeHeader {
	node := l.peer.node
	header := &envelopeHeader{Cluster: node.Cluster(), Session: l.peer.session, Start: l.outbox.position()}
	if l.id == controlLane {
		for id, lane := range l.peer.lanes {
			if in := lane.inbound.Load(); in != nil {
				header.Credit[id] = in.report()
			}
		}
		header.SilenceMillis = time.Since(l.peer.heard()).Milliseconds()
	}
	return header
}

// receive takes one envelope from the peer, and keeps none of it.
func (l *lane) receive(data []byte) {
	peer := l.peer
	if _, deaf := peer.node.impairments.Load().cut(peer); deaf {
		return
	}
	l.receiving.Lock()
	defer l.receiving.Unlock()
	header, frames, err := parseEnvelope(data)
	if err != nil {
		peer.complain(err.Error())
		return
	}
	if !peer.admits(header.Cluster) {
		return
	}
	now := time.Now()
	l.heard.set(now)
	if l.id == controlLane {
		peer.takeReport(&header, now)
	}

	in := l.inbound.Load()
	if in == nil || in.session != header.Session {
		in = &inbound{session: header.Session, creditDue: peer.lanes[controlLane].beat, partial: map[uint64]*buffer.Buffer{}}
		l.inbound.Store(in)
		// The peer's queue is shut until it learns that we hear this session.
		in.creditDue()
	}
	if !in.advance(header.Start, len(frames)) {
		return
	}
	if err := l.deliver(in, frames); err != nil {
		peer.complain(err.Error())
	}
	in.release(0)
}

func (l *lane) deliver(in *inbound, frames []byte) error {
	for len(frames) > 0 {
		f, piece, rest, err := parseFrame(frames)
		if err != nil {
			return err
		}
		frames = rest
		var memory *buffer.Buffer
		// A data message's body must outlast its envelope, and goes to memory that is used again.
		if f.length < f.size || l.id == dataLane && f.headerSize < f.size {
			if memory = in.assemble(f, piece); memory == nil {
				continue
			}
			piece = memory.Bytes
		}
		handle := l.peer.node.handlers[f.kind]
		if handle == nil {
			continue
		}
		delivery := &Delivery{From: l.peer.id, Body: piece[f.headerSize:]}
		if l.id == dataLane && memory != nil {
			in.hold(delivery, memory)
		} else if memory == nil {
			delivery.Body = append([]byte(nil), delivery.Body...)
		}
		if err := handle(piece[:f.headerSize], delivery); err != nil {
			delivery.Done()
			l.peer.complain(fmt.Sprintf("malformed %q message: %v", f.kind, err))
		}
	}
	return nil
}

// instant is a time that goroutines share, kept on the monotonic clock.
type instant struct{ sinceOrigin atomic.Int64 }

var origin = time.Now()

func (i *instant) set(t time.Time) { i.sinceOrigin.Store(int64(t.Sub(origin))) }

func (i *instant) get() time.Time { return origin.Add(time.Duration(i.sinceOrigin.Load())) }
