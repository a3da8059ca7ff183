package admission

import (
	"container/list"
	"sync"
)

// Allowance is the bytes that need no place on a Shelf. The limit on connections
// bounds those.
const Allowance = 64 << 10

// Shelf bounds memory whose release is up to clients, such as unread replies.
// Nobody waits for that, or a silent client would decide for how long. Instead,
// what has been there longest is pushed off.
type Shelf struct {
	limit int

	mu   sync.Mutex
	used int
	// items holds each *Item, oldest first.
	items list.List
}

// Item is one holder's memory. Only one goroutine at a time may use it.
type Item struct {
	// Evict asks the holder to let go. It runs on any goroutine, and must not block.
	Evict func()

	// listed is false if the item is certainly not on the shelf.
	listed bool
	// The shelf's lock guards these.
	bytes int
	place *list.Element
}

// NewShelf returns a shelf for that many bytes. An item that is alone may be larger.
func NewShelf(limit int) *Shelf { return &Shelf{limit: limit} }

// Hold says how large an item is now. It keeps its age until it is held at no more
// than the Allowance.
func (s *Shelf) Hold(item *Item, bytes int) {
	if bytes <= Allowance && !item.listed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if item.listed = bytes > Allowance; !item.listed {
		s.removeLocked(item)
		return
	}
	if item.place == nil {
		item.place = s.items.PushBack(item)
	}
	s.used, item.bytes = s.used-item.bytes+bytes, bytes
	for s.used > s.limit && s.items.Len() > 1 {
		oldest := s.items.Front().Value.(*Item)
		s.removeLocked(oldest)
		oldest.Evict()
	}
}

func (s *Shelf) removeLocked(item *Item) {
	if item.place != nil {
		s.items.Remove(item.place)
		s.used, item.bytes, item.place = s.used-item.bytes, 0, nil
	}
}
