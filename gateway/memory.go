package gateway

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/internal/admission"
)

// memory is all that clients may make the gateway hold, beyond a little for each
// connection. Each use has a share of its own, so that those who fill one delay
// nobody who needs another.
type memory struct {
	// A frame is familiar if its connection has completed one of half its size.
	// Whoever stalls inside a frame loses the connection, and that standing with it.
	familiarFrames, unfamiliarFrames, unwieldyFrames *admission.Budget
	// decoded is for requests that are many times their size once decoded.
	decoded *admission.Budget
	// recalled is for fetches that take many partitions from their sessions.
	recalled *admission.Budget
	// descriptions is for replies that are being built from the catalog.
	descriptions *admission.Budget
	// inquiries counts the requests that have other actors list what they hold.
	inquiries *admission.Budget
	// overdue takes over from the others for requests that something holds up.
	overdue *admission.Budget

	replies, polls *admission.Shelf
}

const (
	replyBytes = 64 << 20
	pollBytes  = 64 << 20
	// allSessionBytes bounds the fetch sessions together, and sessionBytes each of them.
	allSessionBytes = 64 << 20
	sessionBytes    = 8 << 20
	// freeWork is the cost up to which a request that runs alone needs no budget.
	// So clients can connect, beat and consume whoever has filled the broker.
	freeWork = 256 << 10
)

func newMemory(queuedMaxRequestBytes int64) *memory {
	return &memory{
		familiarFrames:   admission.NewBudget(queuedMaxRequestBytes),
		unfamiliarFrames: admission.NewBudget(64 << 20),
		unwieldyFrames:   admission.NewBudget(64 << 20),
		decoded:          admission.NewBudget(64 << 20),
		recalled:         admission.NewBudget(64 << 20),
		descriptions:     admission.NewBudget(16 << 20),
		inquiries:        admission.NewBudget(8),
		overdue:          admission.NewBudget(max(queuedMaxRequestBytes, 128<<20)),
		replies:          admission.NewShelf(replyBytes),
		polls:            admission.NewShelf(pollBytes),
	}
}

// describe answers from the catalog, once there is room to build a reply of that cost.
func (c *connection) describe(r *request, cost int, answer func() kmsg.Response) task {
	if cost <= freeWork {
		return answered{answer()}
	}
	return c.onceGranted(c.gateway.memory.descriptions, r, cost, func() task { return answered{answer()} })
}

// inquiry wraps the start of a request whose reply may be of any size, however
// small the request is. Only a few of them run at a time.
func inquiry[R kmsg.Request](start func(*connection, *request, R) task) func(*connection, *request, R) task {
	return func(c *connection, r *request, message R) task {
		return c.onceGranted(c.gateway.memory.inquiries, r, 1, func() task { return start(c, r, message) })
	}
}

func (c *connection) onceGranted(budget *admission.Budget, r *request, amount int, start func() task) task {
	waiting := c.runErrand(func() kmsg.Response {
		_ = budget.Take(c.waiting, &r.answer, amount) // It fails only once the connection is muted.
		return nil
	})
	return &sequel{task: waiting, next: func() task {
		if c.muted {
			return answered{}
		}
		return start()
	}}
}
