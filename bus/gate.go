package bus

import (
	"sync/atomic"
)

// Gate holds up whoever comes to it while it is shut. The zero value is open, and
// passing an open one costs an atomic load.
type Gate struct {
	// opened is nil while the gate is open.
	opened atomic.Pointer[chan struct{}]
}

// Shut shuts the gate, if it is open.
func (g *Gate) Shut() { g.opened.CompareAndSwap(nil, new(make(chan struct{}))) }

// Open lets through all who wait.
func (g *Gate) Open() {
	if opened := g.opened.Swap(nil); opened != nil {
		close(*opened)
	}
}

// IsShut reports whether the gate is shut.
func (g *Gate) IsShut() bool { return g.opened.Load() != nil }

// Pass returns true once the gate has been open, or false if giveUp is closed first.
func (g *Gate) Pass(giveUp <-chan struct{}) bool {
	if opened := g.opened.Load(); opened != nil {
		select {
		case <-*opened:
		case <-giveUp:
			return false
		}
	}
	return true
}
