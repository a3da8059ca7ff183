package replica

import (
	"slices"
	"sync"

	"github.com/troupe/troupe/actors"
)

// turns lets a broker's replicas use something one at a time, in the order of their
// asking. It is safe for concurrent use.
type turns struct {
	mu sync.Mutex
	// queue begins with the turn that it is.
	queue []*turn
}

// turn is sent to its actor when it comes. Only the incarnation that asked for it may use it.
type turn struct {
	of    *turns
	actor *actors.Ref
}

func (t *turns) await(actor *actors.Ref) *turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	added := &turn{of: t, actor: actor}
	if t.queue = append(t.queue, added); len(t.queue) == 1 {
		actor.Send(added)
	}
	return added
}

// end gives up a turn, whether or not it has come. It does nothing for nil.
func (t *turn) end() {
	if t == nil {
		return
	}
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	at := slices.Index(t.of.queue, t)
	if t.of.queue = slices.Delete(t.of.queue, at, at+1); at == 0 && len(t.of.queue) > 0 {
		t.of.queue[0].actor.Send(t.of.queue[0])
	}
}
