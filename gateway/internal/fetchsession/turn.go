package fetchsession

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/access"
)

// Request is the part of a Fetch that concerns its session.
type Request struct {
	ID    ID
	Epoch Epoch
	// ByID means that topics are named by id. A session keeps to one way.
	ByID bool
	// Owner is who asks. To anyone else a session does not exist, since its replies name its topics.
	Owner access.Principal
	// Partitions becomes the cache's own.
	Partitions []Partition
	Forgotten  []Key
}

// Turn is one fetch's dealings with the cache: Begin, Partitions, and then Finish.
type Turn struct {
	cache  *Cache
	client *Client
	owner  access.Principal
	byID   bool
	// epoch is the request's, or Sessionless if that has emptied its session.
	epoch Epoch
	// asked is set for a full fetch.
	asked []Partition

	// These are set for an incremental one. Until Partitions it holds no session, so one
	// that waits for memory keeps none from being freed.
	id      ID
	size    Size
	session *session
}

// Begin takes in a request. Its errors, and those of the turn, are Kafka's for the reply as a whole.
func (c *Cache) Begin(request Request, client *Client, now time.Time) (Turn, error) {
	asked, places := distinct(request.Partitions)
	turn := Turn{cache: c, client: client, owner: request.Owner, byID: request.ByID, epoch: request.Epoch}
	var s *session
	if request.ID != NoSession {
		s = c.find(request.ID)
	}
	owned := s != nil && s.owner == request.Owner
	if !turn.incremental() {
		if turn.asked = asked; owned {
			c.close(request.ID)
		}
		return turn, nil
	}
	if !owned {
		return Turn{}, kerr.FetchSessionIDNotFound
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.epoch != request.Epoch:
		return Turn{}, kerr.InvalidFetchSessionEpoch
	case s.byID != request.ByID:
		return Turn{}, kerr.FetchSessionTopicIDError
	}
	s.epoch = s.epoch.next()
	if s.amend(asked, places, request.Forgotten); len(s.partitions) == 0 {
		c.close(s.id)
		turn.epoch, turn.asked = Sessionless, asked
		return turn, nil
	}
	if turn.id, turn.size = s.id, sizeOf(s.partitions); !c.use(s, turn.size, client, now) {
		return Turn{}, kerr.FetchSessionIDNotFound
	}
	return turn, nil
}

func (t *Turn) incremental() bool { return t.epoch != Opening && t.epoch != Sessionless }

// Recalled is how much Partitions takes from a session, which the size of the request does not
// show. It is zero for a full fetch.
func (t *Turn) Recalled() Size { return t.size }

// Partitions returns what the fetch is to read, in order. The caller must not change it.
func (t *Turn) Partitions() ([]Partition, error) {
	if !t.incremental() {
		return t.asked, nil
	}
	if t.session = t.cache.find(t.id); t.session == nil {
		return nil, kerr.FetchSessionIDNotFound
	}
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	if t.overtaken() {
		return nil, kerr.InvalidFetchSessionEpoch
	}
	return slices.Clone(t.session.partitions), nil
}

// overtaken reports whether the session's next request has come, by another connection.
func (t *Turn) overtaken() bool { return t.session.epoch != t.epoch.next() }

// Finish takes an outcome for each of Partitions. It returns the id for the reply, and which
// partitions that leaves out, or nil for none.
func (t *Turn) Finish(outcomes []Outcome, now time.Time) (id ID, omitted []bool, err error) {
	switch t.epoch {
	case Sessionless:
		return NoSession, nil, nil
	case Opening:
		s := &session{owner: t.owner, byID: t.byID, created: now, epoch: Opening.next(), partitions: slices.Clone(t.asked)}
		for i, outcome := range outcomes {
			s.partitions[i].told = outcome.Bounds
		}
		return t.cache.open(s, t.client, now), nil, nil
	}
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	if t.overtaken() {
		return t.id, nil, kerr.InvalidFetchSessionEpoch
	}
	return t.id, t.session.tell(outcomes), nil
}
