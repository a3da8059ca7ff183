package catalog

import (
	"context"
	"sync"
	"sync/atomic"
)

// Feed hands the latest catalog from one publisher to any number of readers.
// A reader may skip versions, but never sees one go back.
type Feed struct {
	latest atomic.Pointer[edition]

	mu        sync.Mutex
	followers []func()
}

type edition struct {
	catalog *Catalog
	// superseded is closed when there is a later edition.
	superseded chan struct{}
}

// NewFeed returns a feed that holds the empty catalog.
func NewFeed() *Feed {
	f := new(Feed)
	f.latest.Store(&edition{catalog: Empty(), superseded: make(chan struct{})})
	return f
}

// Current returns the latest catalog, for the cost of an atomic load.
func (f *Feed) Current() *Catalog { return f.latest.Load().catalog }

// Publish makes catalog the latest, unless a later one is out already.
func (f *Feed) Publish(catalog *Catalog) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.latest.Load(); catalog.Version > old.catalog.Version {
		f.latest.Store(&edition{catalog: catalog, superseded: make(chan struct{})})
		close(old.superseded)
		for _, changed := range f.followers {
			changed()
		}
	}
}

// Await returns the latest catalog as soon as that satisfies wanted.
func (f *Feed) Await(ctx context.Context, wanted func(*Catalog) bool) (*Catalog, error) {
	for {
		latest := f.latest.Load()
		if wanted(latest.catalog) {
			return latest.catalog, nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-latest.superseded:
		}
	}
}

// Follow calls changed at once, since a catalog may have come since the caller last
// looked, and then after each later one. That call must not block.
func (f *Feed) Follow(changed func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers = append(f.followers, changed)
	changed()
}
