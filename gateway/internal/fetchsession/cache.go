// Package fetchsession keeps incremental fetch sessions (KIP-227). A session remembers what
// a consumer reads and what it was last told, so that requests and replies carry only changes.
//
// A session is only a saving. A client that loses one, or is given none, sends full
// requests. So the cache refuses and evicts freely, and nothing waits for room in it.
//
// It is not a supported API; only the root package is.
package fetchsession

import (
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// grace is how long a session may go unused before it is stale, and how long a new one is
// safe from those that are larger.
const grace = 2 * time.Minute

// Limits bound a cache.
type Limits struct {
	Slots int
	// Bytes is for all sessions, and SessionBytes for each.
	Bytes, SessionBytes int
}

// Cache holds a broker's sessions. It is safe for concurrent use.
type Cache struct {
	limits Limits

	mu       sync.Mutex
	sessions map[ID]*session
	// byUse holds each *session: those without a client, and then the least recently used.
	byUse list.List
	bytes int
}

// Client is a connection. Only the session that it used last counts as being in use, so
// one that opens many takes nobody's slot. The zero Client is ready.
type Client struct{ latest ID }

// NewCache returns an empty cache.
func NewCache(limits Limits) *Cache { return &Cache{limits: limits, sessions: map[ID]*session{}} }

// Leave says that a client has gone. Its session may still be continued, while there is room for it.
func (c *Cache) Leave(client *Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disownLocked(client)
}

func (c *Cache) disownLocked(client *Client) {
	if s := c.sessions[client.latest]; s != nil && s.client == client {
		s.client = nil
		c.byUse.MoveToFront(s.place)
	}
}

func (c *Cache) find(id ID) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sessions[id]
}

func (c *Cache) close(id ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.sessions[id]; s != nil {
		c.removeLocked(s)
	}
}

// open returns NoSession if there is no room.
func (c *Cache) open(s *session, client *Client, now time.Time) ID {
	size := sizeOf(s.partitions)
	c.mu.Lock()
	defer c.mu.Unlock()
	for s.id == NoSession || c.sessions[s.id] != nil {
		s.id = rand.N[ID](math.MaxInt32)
	}
	c.sessions[s.id], s.place = s, c.byUse.PushBack(s)
	if c.useLocked(s, size, client, now); len(c.sessions) > c.limits.Slots {
		c.removeLocked(c.leastWorthyLocked(s, now))
	}
	if s.place == nil {
		return NoSession
	}
	return s.id
}

// use reports whether a session, at its new size, is still in the cache.
func (c *Cache) use(s *session, size Size, client *Client, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.place != nil {
		c.useLocked(s, size, client, now)
	}
	return s.place != nil
}

func (c *Cache) useLocked(s *session, size Size, client *Client, now time.Time) {
	if size.Bytes > c.limits.SessionBytes {
		c.removeLocked(s)
		return
	}
	c.disownLocked(client)
	c.bytes += size.Bytes - s.size.Bytes
	s.size, s.used, s.client, client.latest = size, now, client, s.id
	c.byUse.MoveToBack(s.place)
	for c.bytes > c.limits.Bytes {
		c.removeLocked(c.greediestLocked(s, now))
	}
}

// leastWorthyLocked chooses who goes without a slot: a session that is not in use, or else the
// smallest that is past its grace, if the newcomer is larger and so has more to save.
func (c *Cache) leastWorthyLocked(newcomer *session, now time.Time) *session {
	return c.chooseLocked(newcomer, now, func(s, chosen *session) bool {
		return s.size.Partitions < chosen.size.Partitions && now.Sub(s.created) > grace
	})
}

// greediestLocked chooses who gives up memory: a session that is not in use, or else the largest.
func (c *Cache) greediestLocked(grown *session, now time.Time) *session {
	return c.chooseLocked(grown, now, func(s, chosen *session) bool { return s.size.Bytes > chosen.size.Bytes })
}

func (c *Cache) chooseLocked(chosen *session, now time.Time, sooner func(s, chosen *session) bool) *session {
	if first := c.byUse.Front().Value.(*session); first.client == nil || now.Sub(first.used) > grace {
		return first
	}
	for place := c.byUse.Front(); place != nil; place = place.Next() {
		if s := place.Value.(*session); sooner(s, chosen) {
			chosen = s
		}
	}
	return chosen
}

func (c *Cache) removeLocked(s *session) {
	delete(c.sessions, s.id)
	c.byUse.Remove(s.place)
	c.bytes -= s.size.Bytes
	s.place, s.client = nil, nil
}
