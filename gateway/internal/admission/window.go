package admission

import (
	"context"
	"sync"
	"time"
)

// What one connection may have in flight. A request that is alone may be larger.
const (
	WindowRequests = 128
	WindowBytes    = 16 << 20
)

// Load is a number of requests, and the bytes of their frames and replies.
type Load struct{ Requests, Bytes int }

// Window is what a connection has in flight, from a request's first byte to its
// reply's last. Only the connection's reader may call Enter.
type Window struct {
	// eased holds a token if the load may have fallen since Enter last looked.
	eased chan struct{}

	mu   sync.Mutex
	load Load
	// shared is whether the latest request to enter allows others beside it.
	shared bool
	// restUntil is zero, or when the next request may enter.
	restUntil time.Time
}

// NewWindow returns an empty window.
func NewWindow() *Window { return &Window{eased: make(chan struct{}, 1)} }

// Enter waits until a request may begin. Shared requests run side by side; any
// other waits for an empty window, and has it to itself.
func (w *Window) Enter(ctx context.Context, bytes int, shared bool) error {
	for !w.tryEnter(bytes, shared) {
		select {
		case <-w.eased:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for until := w.takeRest(); !until.IsZero(); until = w.takeRest() {
		select {
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Drain waits until every request has been answered.
func (w *Window) Drain(ctx context.Context) error {
	err := w.Enter(ctx, 0, false)
	if err == nil {
		w.Leave(Load{Requests: 1})
	}
	return err
}

// Rest holds the next request back until a time, or a later one that it has been given.
func (w *Window) Rest(until time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if until.After(w.restUntil) {
		w.restUntil = until
	}
}

func (w *Window) takeRest() (until time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	until, w.restUntil = w.restUntil, time.Time{}
	return until
}

func (w *Window) tryEnter(bytes int, shared bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	fits := w.load.Requests < WindowRequests && w.load.Bytes+bytes <= WindowBytes
	if w.load.Requests > 0 && (!shared || !w.shared || !fits) {
		return false
	}
	w.load.Requests++
	w.load.Bytes += bytes
	w.shared = shared
	return true
}

// Grow counts the bytes of a reply that waits to be written.
func (w *Window) Grow(bytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.load.Bytes += bytes
}

// Leave gives back what Enter and Grow took.
func (w *Window) Leave(load Load) {
	w.mu.Lock()
	w.load.Requests -= load.Requests
	w.load.Bytes -= load.Bytes
	w.mu.Unlock()
	select {
	case w.eased <- struct{}{}:
	default:
	}
}
