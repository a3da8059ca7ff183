package actors

import (
	"cmp"
	"maps"
	"slices"
)

// Status is a live actor, with those that it supervises.
type Status struct {
	Name     string `json:"name"`
	Restarts int    `json:"restarts,omitempty"`
	// LastFailure is the cause of the latest restart, and Down that the next is still awaited.
	LastFailure string   `json:"last_failure,omitempty"`
	Down        bool     `json:"down,omitempty"`
	Children    []Status `json:"children,omitempty"`
}

// setback is what an actor's failures have come to. Each replaces the last.
type setback struct {
	restarts int
	cause    string
	down     bool
}

func (r *Ref) failed(cause error) {
	next := setback{restarts: 1, cause: cause.Error(), down: true}
	if last := r.setback.Load(); last != nil {
		next.restarts += last.restarts
	}
	r.setback.Store(&next)
}

func (r *Ref) revived() {
	if last := r.setback.Load(); last != nil {
		r.setback.Store(&setback{restarts: last.restarts, cause: last.cause})
	}
}

// Status describes the actor without its children, and without asking it.
func (r *Ref) Status() Status {
	status := Status{Name: r.name}
	if last := r.setback.Load(); last != nil {
		status.Restarts, status.LastFailure, status.Down = last.restarts, last.cause, last.down
	}
	return status
}

// Tree returns the live actors, each parent's in the order of their spawning. It wakes none.
func (s *System) Tree() []Status {
	s.mu.Lock()
	live := maps.Clone(s.live)
	s.mu.Unlock()
	children := map[*Ref][]*Ref{}
	for _, ref := range slices.SortedFunc(maps.Keys(live), func(a, b *Ref) int { return cmp.Compare(live[a], live[b]) }) {
		children[ref.parent] = append(children[ref.parent], ref)
	}
	var under func(parent *Ref) []Status
	under = func(parent *Ref) (tree []Status) {
		for _, ref := range children[parent] {
			status := ref.Status()
			status.Children = under(ref)
			tree = append(tree, status)
		}
		return tree
	}
	return under(nil)
}
