package producer

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/refusal"
)

// blockTimeout is how long a client waits while we ask for more ids.
const blockTimeout = 5 * time.Second

// block is the producer ids from next up to end. It is never stored: a broker
// that restarts reserves a new one, so no id is given out twice.
type block struct {
	mu        sync.Mutex
	next, end batch.ProducerID
	// waiting is not empty while, and only while, a new block is being reserved.
	waiting []func(batch.ProducerID, error)
}

// NewID returns an id that the cluster has never given out.
func (s *Service) NewID(ctx context.Context) (id batch.ProducerID, err error) {
	type outcome struct {
		id  batch.ProducerID
		err error
	}
	drawn := make(chan outcome, 1)
	s.DrawID(func(id batch.ProducerID, err error) { drawn <- outcome{id, err} })
	select {
	case got := <-drawn:
		return got.id, got.err
	case <-ctx.Done():
		return batch.NoProducerID, noIDs(ctx.Err())
	}
}

// DrawID is NewID without the blocking. It calls reply once, on any goroutine.
func (s *Service) DrawID(reply func(batch.ProducerID, error)) {
	ids := &s.ids
	ids.mu.Lock()
	id, spent := ids.next, ids.next == ids.end
	if spent {
		ids.waiting = append(ids.waiting, reply)
	} else {
		ids.next++
	}
	first := spent && len(ids.waiting) == 1
	ids.mu.Unlock()
	if !spent {
		reply(id, nil)
	} else if first {
		s.Controller.Submit(controller.Command{AllocateProducers: &controller.AllocateProducers{}}, s.System.Now().Add(blockTimeout), s.reserved)
	}
}

func (s *Service) reserved(outcome controller.Outcome) {
	ids := &s.ids
	ids.mu.Lock()
	waiting := ids.waiting
	if ids.waiting = nil; outcome.Err == nil {
		ids.next, ids.end = outcome.FirstProducerID, outcome.FirstProducerID+controller.ProducerBlockSize
	}
	ids.mu.Unlock()
	for _, reply := range waiting {
		if outcome.Err == nil {
			s.DrawID(reply)
		} else {
			reply(batch.NoProducerID, noIDs(outcome.Err))
		}
	}
}

// noIDs has the code that every client retries; a timeout would be fatal to some.
func noIDs(cause error) error {
	return refusal.New(kerr.CoordinatorLoadInProgress, "cannot reserve producer ids: %v", cause)
}
