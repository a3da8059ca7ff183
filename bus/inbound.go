package bus

import (
	"sync"

	"github.com/troupe/troupe/bus/buffer"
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
	partial map[uint64]*buffer.Buffer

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

// assemble adds a piece to its message, and returns that once it is whole.
func (in *inbound) assemble(f frame, piece []byte) (whole *buffer.Buffer) {
	sofar, begun := in.partial[f.id]
	delete(in.partial, f.id)
	var held []byte
	if begun {
		held = sofar.Bytes
	}
	have := len(held) + len(piece)
	if len(held) != f.offset || have < f.size && len(in.partial) == maxSplit {
		return nil
	}
	if !begun || have > cap(held) {
		// The claimed size is believed only up to a point; past it, memory
		// follows the bytes that really come.
		larger := buffer.New(min(f.size, 2*have+min(creditBytes, 30*have)))
		larger.Bytes = append(larger.Bytes[:0], held...)
		if begun {
			sofar.Recycle()
		}
		sofar = larger
	}
	if sofar.Bytes = append(sofar.Bytes, piece...); have == f.size {
		return sofar
	}
	in.partial[f.id] = sofar
	return nil
}

// hold charges for a delivery, whose body lies in memory, until it is done.
func (in *inbound) hold(delivery *Delivery, memory *buffer.Buffer) {
	charge := int64(min(len(delivery.Body), maxCharge))
	delivery.held, delivery.memory = in, memory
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
