package cluster

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

// chunksInFlight bounds what one direction of a connection holds while it is cut or slow.
const chunksInFlight = 1024

// A Link is a loopback proxy that stands for the network between a broker and a peer
// that it dials. While the peer has no process, the link's port refuses connections
// as the peer's would, unless a cut hides that.
type Link struct {
	addr, target string
	ctx          context.Context
	cancel       context.CancelFunc

	mu       sync.Mutex
	listener net.Listener // nil while the port refuses
	targetUp bool
	mended   chan struct{} // nil unless the link is cut
	delay    time.Duration
}

func newLink(addr, target string) *Link {
	ctx, cancel := context.WithCancel(context.Background())
	return &Link{addr: addr, target: target, ctx: ctx, cancel: cancel}
}

// Cut makes the link silent: no byte passes, nor the end of a connection, and a new
// connection is taken but never answered.
func (l *Link) Cut() error {
	return l.change(func() {
		if l.mended == nil {
			l.mended = make(chan struct{})
		}
	})
}

// Mend undoes Cut. What was held back then arrives late, as TCP would resend it.
func (l *Link) Mend() error {
	return l.change(func() {
		if l.mended != nil {
			close(l.mended)
			l.mended = nil
		}
	})
}

// Slow adds so much to a round trip, half of it each way, and limits no rate. Zero undoes it.
func (l *Link) Slow(roundTrip time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay = roundTrip / 2
}

func (l *Link) setTargetUp(up bool) error { return l.change(func() { l.targetUp = up }) }

func (l *Link) close() {
	_ = l.change(l.cancel) // Only listening can fail.
}

// change applies an edit, and opens or closes the port to match.
func (l *Link) change(edit func()) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	switch open := l.ctx.Err() == nil && (l.targetUp || l.mended != nil); {
	case open && l.listener == nil:
		if l.listener, err = net.Listen("tcp", l.addr); err == nil {
			go l.accept(l.listener)
		}
	case !open && l.listener != nil:
		l.listener.Close()
		l.listener = nil
	}
	return err
}

func (l *Link) accept(listener net.Listener) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go l.carry(near)
	}
}

func (l *Link) carry(near net.Conn) {
	defer near.Close()
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	if !l.awaitPassage(ctx) {
		return
	}
	far, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	defer far.Close()
	go func() { l.forward(ctx, near, far); cancel() }()
	go func() { l.forward(ctx, far, near); cancel() }()
	<-ctx.Done()
}

// forward reads ahead of its writing, so that delays overlap and do not add up.
func (l *Link) forward(ctx context.Context, from, to net.Conn) {
	type chunk struct {
		bytes []byte
		due   time.Time
	}
	chunks := make(chan chunk, chunksInFlight)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			_, delay := l.state()
			select {
			case chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		next, open := <-chunks
		time.Sleep(time.Until(next.due))
		if !l.awaitPassage(ctx) || !open {
			return
		}
		if _, err := to.Write(next.bytes); err != nil {
			return
		}
	}
}

func (l *Link) state() (mended <-chan struct{}, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mended, l.delay
}

// awaitPassage waits out a cut, and reports false if ctx ends first.
func (l *Link) awaitPassage(ctx context.Context) bool {
	if mended, _ := l.state(); mended != nil {
		select {
		case <-mended:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
