package bus

import (
	"maps"
	"sync"
)

// tally counts a broker's decisions by their kinds and their tags. The source has only
// so many of those, which bounds it.
type tally struct {
	mu     sync.Mutex
	counts map[string]uint64
}

func (t *tally) add(decision *Decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]uint64{}
	}
	t.counts[decision.Kind]++
	for _, tag := range decision.Tags {
		t.counts[tag]++
	}
}

// Tally returns how many decisions there have been of each kind, and with each tag.
func (t *Tracer) Tally() map[string]uint64 {
	t.tally.mu.Lock()
	defer t.tally.mu.Unlock()
	return maps.Clone(t.tally.counts)
}
