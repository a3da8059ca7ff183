package replica

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
)

// A full broker says so again at each spaceInterval, and is believed for spaceLease.
const (
	spaceInterval = 500 * time.Millisecond
	spaceLease    = 6 * spaceInterval
)

// Space tells a broker's peers whether it is below its reserve of free space.
type Space struct {
	Full bool `cbor:"1,keyasint,omitempty"`
}

// Kind implements bus.Message.
func (*Space) Kind() string { return "space" }

// Summary implements bus.Message.
func (m *Space) Summary() bus.Summary { return bus.Summary{Detail: fmt.Sprintf("full=%t", m.Full)} }

// fullDisks knows which brokers are full, this one included. It is safe for concurrent use.
type fullDisks struct {
	mu    sync.Mutex
	own   bool
	heard map[catalog.BrokerID]time.Time
}

func (f *fullDisks) hear(from catalog.BrokerID, full bool, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.heard[from] = now; !full {
		delete(f.heard, from)
	}
}

func (f *fullDisks) setOwn(full bool) (changed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed, f.own = f.own != full, full
	return changed
}

func (f *fullDisks) list(self catalog.BrokerID, now time.Time) (ids []catalog.BrokerID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.own {
		ids = append(ids, self)
	}
	for id, at := range f.heard {
		if now.Sub(at) < spaceLease {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

type gaugeDue struct{}

// gauge watches the disk's free space. It is an actor of its own, so that no other file
// work holds it up while the disk fills.
type gauge struct {
	*Service
	ctx *actors.Context
	// parent and sweeper act on what it finds.
	parent, sweeper *actors.Ref
	remindedAt      time.Time
	troubled        bool
}

func (g *gauge) Start(ctx *actors.Context) error {
	g.ctx = ctx
	return g.Receive(gaugeDue{})
}

func (g *gauge) Receive(any) error {
	g.ctx.OnTheBeat(TickInterval, gaugeDue{})
	now := g.ctx.Now()
	changed, err := g.reviewSpace()
	if err != nil && !g.troubled {
		g.Logger.Warn("cannot keep the reserve of free space", "cause", err)
	}
	if g.troubled = err != nil; changed {
		g.parent.Send(catalogChanged{})
	} else if now.Sub(g.remindedAt) < spaceInterval {
		return nil
	}
	g.remindedAt = now
	full := g.fullDisks.list(g.self.ID, now)
	if own := slices.Contains(full, g.self.ID); own || changed {
		for _, peer := range g.Controller.Applied().Current().Brokers() {
			if peer.ID != g.self.ID && !peer.Fenced {
				g.Node.Send(peer.ID, &Space{Full: own})
			}
		}
	}
	if len(full) > 0 {
		g.sweeper.Send(spaceWanted{}) // Only leaders apply retention, so a peer's need counts too.
	}
	return nil
}

func (*gauge) Stop(error) {}

func (s *Service) reviewSpace() (changed bool, err error) {
	full, free, err := s.Reserve.Review()
	if !s.fullDisks.setOwn(full) {
		return false, err
	}
	decision := bus.Decision{Kind: "disk-room", Subject: s.self.ID.Subject(), Cause: fmt.Sprintf("its disk has %d bytes free", free)}
	decision.Detail = fmt.Sprintf("%v takes records again", s.self.ID)
	if full {
		decision.Kind, decision.Level = "disk-full", slog.LevelError
		decision.Cause += fmt.Sprintf(", and troupe.disk.reserve.bytes is %d; free some space, delete records or lower a retention", s.Settings.DiskReserve)
		decision.Detail = fmt.Sprintf("%v takes no more records from producers", s.self.ID)
	}
	s.Node.Tracer().Decide(decision)
	return true, err
}
