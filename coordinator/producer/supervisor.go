package producer

import (
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/partitions/batch"
)

const (
	// sweepInterval is the least that a session must be idle to be stopped, unless
	// sweepOpenings new ones come first. So a client that uses each producer id once
	// leaves at most twice as many behind.
	sweepInterval = 30 * time.Second
	sweepOpenings = 10_000
)

type sweep struct{}

// entry is the way to one producer's session.
type entry struct {
	// actor is nil while the session is being spawned or stopped, and early keeps
	// the requests that come then.
	actor *actors.Ref
	early []actors.Request
	// used is cleared by each sweep.
	used bool
}

// deliver hands a request to a producer's session, which is spawned if need be.
func (s *Service) deliver(id batch.ProducerID, request actors.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.supervisor == nil {
		request.Refuse()
		return
	}
	known := s.sessions[id]
	if known == nil {
		known = new(entry)
		s.sessions[id] = known
		s.supervisor.Send(&opening{service: s, id: id, entry: known})
	}
	if known.used = true; known.actor != nil {
		known.actor.Send(request)
	} else {
		known.early = append(known.early, request)
	}
}

// abandon needs mu held.
func (s *Service) abandon(id batch.ProducerID, entry *entry) {
	delete(s.sessions, id)
	for _, request := range entry.early {
		request.Refuse()
	}
}

// opening asks the supervisor to spawn a session.
type opening struct {
	service *Service
	id      batch.ProducerID
	entry   *entry
}

// Refuse implements actors.Request.
func (o *opening) Refuse() {
	o.service.mu.Lock()
	defer o.service.mu.Unlock()
	if o.service.sessions[o.id] == o.entry {
		o.service.abandon(o.id, o.entry)
	}
}

// supervisor is the parent of the sessions. A producer never has two at once, or a
// marker could pass through one while the other still let writes by.
type supervisor struct {
	*Service
	ctx      *actors.Context
	stopping map[*actors.Ref]batch.ProducerID
	// opened counts the sessions since the last sweep.
	opened int
}

func (s *supervisor) Start(ctx *actors.Context) error {
	s.ctx, s.stopping = ctx, map[*actors.Ref]batch.ProducerID{}
	ctx.After(sweepInterval, sweep{})
	return nil
}

func (s *supervisor) Receive(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch message := message.(type) {
	case *opening:
		if s.sessions[message.id] == message.entry {
			s.open(message.id, message.entry)
		}
		if s.opened++; s.opened >= sweepOpenings {
			s.sweep()
		}
	case sweep:
		s.ctx.After(sweepInterval, sweep{})
		s.sweep()
	case actors.ChildStopped:
		if id, ours := s.stopping[message.Child]; ours {
			if delete(s.stopping, message.Child); len(s.sessions[id].early) > 0 {
				s.open(id, s.sessions[id])
			} else {
				delete(s.sessions, id)
			}
		}
	}
	return nil
}

func (s *supervisor) sweep() {
	s.opened = 0
	for _, id := range slices.Sorted(maps.Keys(s.sessions)) {
		entry := s.sessions[id]
		if entry.actor == nil {
			continue // It has yet to see what it was sent.
		}
		if !entry.used {
			entry.actor.Stop()
			s.stopping[entry.actor], entry.actor = id, nil
		}
		entry.used = false
	}
	expiration := s.Expiration()
	maps.DeleteFunc(s.histories, func(id batch.ProducerID, h *history) bool {
		return s.sessions[id] == nil && (h.serial == 0 || s.ctx.Now().Sub(h.usedAt) > expiration)
	})
}

func (s *supervisor) open(id batch.ProducerID, entry *entry) {
	service := s.Service
	entry.actor = s.ctx.Spawn(actors.Spec{Name: ActorName(id), New: func() actors.Actor { return &sessionActor{Service: service, id: id} }})
	for _, request := range entry.early {
		entry.actor.Send(request)
	}
	entry.early = nil
}

// Stop forgets the sessions, which stop with their parent.
func (s *supervisor) Stop(error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.sessions)) {
		s.abandon(id, s.sessions[id])
	}
}
