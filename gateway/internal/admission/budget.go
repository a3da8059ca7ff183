// Package admission bounds what clients make a broker hold: a Budget that requests
// wait for, a Shelf for what waits for its client, a Window for each connection, and
// a Door that counts connections.
//
// Callers give back whatever they take.
//
// It is not a supported API; only the root package is.
package admission

import (
	"context"
	"slices"
	"sort"
	"sync"
)

// leastTurn is the size below which claims wait in plain order of arrival. A
// request that is a tenth of the size is not a tenth of the work.
const leastTurn = 256 << 10

// Budget is the bytes that some requests may hold together. As in Kafka, a claim
// is granted whole while any room is left, so that small ones cannot starve a
// large one.
//
// Those that wait are served by fair queueing: a claim's turn comes when each of
// the others could have had as many bytes. So large ones cannot starve a small one.
type Budget struct {
	limit int64

	mu   sync.Mutex
	used int64
	// served is how many bytes a waiter would have had, if all had shared alike.
	served int64
	// waiting is in order of turn, and is empty while there is room.
	waiting []*waiter
	// wanted is the bytes that they wait for.
	wanted int64
}

type waiter struct {
	bytes, turn int64
	granted     chan struct{}
}

// NewBudget returns a budget of that many bytes, or with no limit if negative.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Take fills an empty claim, waiting for room until ctx ends.
func (b *Budget) Take(ctx context.Context, claim *Claim, bytes int) error {
	if w := b.enqueue(int64(bytes)); w != nil {
		select {
		case <-w.granted:
		case <-ctx.Done():
			if b.withdraw(w) {
				return context.Cause(ctx)
			}
		}
	}
	claim.fill(b, int64(bytes))
	return nil
}

// enqueue returns nil if the bytes were granted at once.
func (b *Budget) enqueue(bytes int64) *waiter {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.grantLocked(bytes) {
		return nil
	}
	w := &waiter{bytes: bytes, turn: b.served + max(bytes, leastTurn), granted: make(chan struct{})}
	at := sort.Search(len(b.waiting), func(i int) bool { return b.waiting[i].turn > w.turn })
	b.waiting, b.wanted = slices.Insert(b.waiting, at, w), b.wanted+bytes
	return w
}

// withdraw reports false if the waiter has been granted its bytes after all.
func (b *Budget) withdraw(w *waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.Index(b.waiting, w)
	if at >= 0 {
		b.waiting, b.wanted = slices.Delete(b.waiting, at, at+1), b.wanted-w.bytes
	}
	return at >= 0
}

func (b *Budget) grantLocked(bytes int64) bool {
	if b.limit >= 0 && b.used >= b.limit {
		return false
	}
	b.used += bytes
	return true
}

func (b *Budget) giveBack(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	for len(b.waiting) > 0 && b.grantLocked(b.waiting[0].bytes) {
		b.served += max(b.waiting[0].bytes, leastTurn) / int64(len(b.waiting))
		close(b.waiting[0].granted)
		b.waiting, b.wanted = b.waiting[1:], b.wanted-b.waiting[0].bytes
	}
}

// Charge fills an empty claim whether or not there is room. It is for a request
// that has been admitted, and turns out to cost more.
func (b *Budget) Charge(claim *Claim, bytes int) {
	b.mu.Lock()
	b.used += int64(bytes)
	b.mu.Unlock()
	claim.fill(b, int64(bytes))
}

// Adopt takes a claim over from the budget that granted it, if there is room.
func (b *Budget) Adopt(claim *Claim) {
	claim.mu.Lock()
	defer claim.mu.Unlock()
	if claim.budget == nil {
		return
	}
	b.mu.Lock()
	granted := b.grantLocked(claim.bytes)
	b.mu.Unlock()
	if granted {
		claim.budget.giveBack(claim.bytes)
		claim.budget = b
	}
}

// Contended reports whether any request is waiting for room.
func (b *Budget) Contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) > 0
}

// Swamped reports whether many requests wait, for several times the whole budget.
func (b *Budget) Swamped() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) >= 64 && b.wanted > 2*b.limit
}

// Claim is what one request holds of a Budget. The zero Claim is empty. It is safe
// for concurrent use.
type Claim struct {
	mu       sync.Mutex
	budget   *Budget
	bytes    int64
	released bool
}

func (c *Claim) fill(budget *Budget, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.released {
		budget.giveBack(bytes)
		return
	}
	c.budget, c.bytes = budget, bytes
}

// Release gives back what the claim holds, and anything that it is granted later.
// It is safe to repeat.
func (c *Claim) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.released = true; c.budget != nil {
		c.budget.giveBack(c.bytes)
		c.budget = nil
	}
}
