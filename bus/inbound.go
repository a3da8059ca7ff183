package bus

import (
	"slices"
	"sync"
)

const (
	// maxCharge caps the credit that one message holds at its receiver, so that
	// a huge batch waiting for a slow disk cannot stop the other streams.
	maxCharge = creditBytes / 4
	// reportEvery is how much must be freed before credit is worth an envelope
	// of its own. Less rides along with the next control message.
	reportEvery = creditBytes / 8
)

// inbound is what one lane has received in one session of its sender.
type inbound struct {
	session session
	// creditDue asks for a credit report to be sent soon.
	creditDue func()
	// partial holds messages that still lack pieces, at most maxSplit of them.
	// Only the lane's goroutine touches it.
	partial map[uint64][]byte

	mu sync.Mutex
	// seen is the end of the latest envelope. Whatever lies before it and is
	// not held is free, whether it was consumed, lost or discarded.
	seen     position
	held     int64
	reported position
}

// advance notes an envelope, and reports whether its frames are new.
func (in *inbound) advance(start position, frameBytes int) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if start < in.seen {
		return false
	}
	if start > in.seen {
		clear(in.partial)
	}
	in.seen = start + position(frameBytes)
	return true
}

// assemble returns the whole message once piece completes it.
func (in *inbound) assemble(f frame, piece []byte) ([]byte, bool) {
	if f.length == f.size {
		return piece, true
	}
	sofar := in.partial[f.id]
	delete(in.partial, f.id)
	if len(sofar) != f.offset || len(in.partial) == maxSplit {
		return nil, false
	}
	if have := len(sofar) + len(piece); have > cap(sofar) {
		// The claimed size is believed only up to a point; past it, memory
		// follows the bytes that really come.
		sofar = slices.Grow(sofar, max(have, min(f.size, creditBytes, creditBytes/envelopeBytes*have))-len(sofar))
	}
	if sofar = append(sofar, piece...); len(sofar) == f.size {
		return sofar, true
	}
	in.partial[f.id] = sofar
	return nil, false
}

func (in *inbound) hold(delivery *Delivery) {
	charge := int64(min(len(delivery.Body), maxCharge))
	delivery.held = in
	delivery.charge.Store(charge)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.held += charge
}

// release frees charge bytes, and asks for a report if enough is now free.
func (in *inbound) release(charge int64) {
	in.mu.Lock()
	in.held -= charge
	due := in.seen-position(in.held)-in.reported >= reportEvery
	in.mu.Unlock()
	if due {
		in.creditDue()
	}
}

func (in *inbound) report() credit {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.reported = in.seen - position(in.held)
	return credit{Session: in.session, Freed: in.reported}
}
