package fetchsession

import (
	"container/list"
	"math"
	"slices"
	"sync"
	"time"
	"unique"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// ID names a session on one broker.
type ID int32

// NoSession is the id in a reply that belongs to none.
const NoSession ID = 0

// Epoch numbers a session's requests.
type Epoch int32

// A request with one of these epochs is a full one, and closes any session that it names.
const (
	// Opening asks for a new session.
	Opening Epoch = 0
	// Sessionless asks for none.
	Sessionless Epoch = -1
)

func (e Epoch) next() Epoch {
	if e == math.MaxInt32 {
		return 1
	}
	return e + 1
}

// Topic is a topic as a client names it, by one field or the other. It need not exist.
type Topic struct {
	Name string
	ID   catalog.TopicID
}

// Key names a partition. Its topic is interned, so that a long name costs nothing to compare.
type Key struct {
	Topic unique.Handle[Topic]
	Index int32
}

// Position is what a client asks of a partition.
type Position struct {
	Offset                               batch.Offset
	CurrentLeaderEpoch, LastFetchedEpoch batch.LeaderEpoch
	MaxBytes                             int32
}

// Bounds are the offsets of which a client is told whenever they change.
type Bounds struct{ LogStartOffset, HighWatermark batch.Offset }

// Partition is one partition of a request or of a session.
type Partition struct {
	Key
	Position
	told Bounds
}

// Outcome is what a fetch found in a partition.
type Outcome struct {
	// Bounds are NoOffset after an error, so the client hears of the recovery too.
	Bounds
	HasRecords bool
	// Notable is an error, a divergence or a preferred replica, which is told every time.
	Notable bool
}

type session struct {
	id      ID
	owner   access.Principal
	byID    bool
	created time.Time

	// mu is taken before the cache's lock, so a large session holds up only its own client.
	mu sync.Mutex
	// epoch is that of the request to come. Only it may change which partitions there are.
	epoch Epoch
	// partitions are in the order in which they get a reply's bytes.
	partitions []Partition

	// The cache's lock guards these.
	size Size
	used time.Time
	// client is the last to use the session, or nil if that has gone on without it.
	client *Client
	// place is nil once the session has left the cache.
	place *list.Element
}

// distinct keeps a partition that is named twice in its first place, with its last position.
func distinct(asked []Partition) (kept []Partition, places map[Key]int) {
	kept, places = asked[:0], make(map[Key]int, len(asked))
	for _, partition := range asked {
		if place, again := places[partition.Key]; again {
			kept[place] = partition
		} else {
			places[partition.Key], kept = len(kept), append(kept, partition)
		}
	}
	return kept, places
}

// amend applies an incremental request. A session keeps no index, since every fetch
// goes through all its partitions anyway.
func (s *session) amend(asked []Partition, places map[Key]int, forgotten []Key) {
	for i := range s.partitions {
		held := &s.partitions[i]
		if place, named := places[held.Key]; named {
			held.Position = asked[place].Position
			delete(places, held.Key)
		}
	}
	for _, partition := range asked {
		if _, added := places[partition.Key]; added {
			partition.told = Bounds{batch.NoOffset, batch.NoOffset}
			s.partitions = append(s.partitions, partition)
		}
	}
	if len(forgotten) == 0 {
		return
	}
	gone := make(map[Key]bool, len(forgotten))
	for _, key := range forgotten {
		gone[key] = true
	}
	// The copy gives back the memory of a session that has shrunk.
	s.partitions = slices.Clone(slices.DeleteFunc(s.partitions, func(held Partition) bool { return gone[held.Key] }))
}

// tell reports which outcomes the client knows already. Partitions that gave records go
// to the back, so that a busy one cannot take every reply's bytes.
func (s *session) tell(outcomes []Outcome) (known []bool) {
	known = make([]bool, len(outcomes))
	var served []Partition
	waiting := s.partitions[:0]
	for i, outcome := range outcomes {
		partition := s.partitions[i]
		known[i] = !outcome.HasRecords && !outcome.Notable && outcome.Bounds == partition.told
		if partition.told = outcome.Bounds; outcome.HasRecords {
			served = append(served, partition)
		} else {
			waiting = append(waiting, partition)
		}
	}
	copy(s.partitions[len(waiting):], served)
	return known
}

// partitionCost covers a Partition, and the slack of the slice that holds it.
const partitionCost = 128

// Size measures a session.
type Size struct{ Partitions, Bytes int }

func sizeOf(partitions []Partition) Size {
	size := Size{Partitions: len(partitions)}
	for i := range partitions {
		size.Bytes += partitionCost + len(partitions[i].Topic.Value().Name)
	}
	return size
}
