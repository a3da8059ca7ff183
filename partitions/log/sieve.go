package log

import (
	"crypto/sha256"
	"time"

	"github.com/troupe/troupe/partitions/batch"
)

// keyHash stands for a key. Two keys with one hash would lose a record, so it is
// one whose collisions nobody can craft.
type keyHash [16]byte

func hashOf(key []byte) keyHash {
	sum := sha256.Sum256(key)
	return keyHash(sum[:len(keyHash{})])
}

// keyCost is what a key takes in a map that has just grown, rounded up.
const keyCost = 64

// sieve decides what one pass of the cleaner keeps.
type sieve struct {
	// latest has the last offset of each key from the clean point up to mapped.
	// It grows with the keys that are met, to at most maxKeys.
	latest  map[keyHash]batch.Offset
	maxKeys int
	mapped  batch.Offset

	// purgeBelow is at most the clean point: a tombstone goes only in a later
	// pass than what it deleted, so that no crash can leave the one without the other.
	purgeBelow   batch.Offset
	now, horizon batch.Timestamp

	// anchors are the end offsets of batches that stay, if only empty, so that a
	// copy of the log has its producers and epochs: the last batch of each, and a
	// producer's last five with a sequence, any of which it may yet send again.
	anchors map[batch.Offset]bool

	outcomes

	keep []bool // For each record of the batch that was judged last.
}

func (l *Log) newSieve(purge batch.Offset, keyBytes int64, now batch.Timestamp) sieve {
	s := sieve{
		latest: map[keyHash]batch.Offset{}, maxKeys: int(max(keyBytes/keyCost, 1)), mapped: l.state.CleanPoint,
		purgeBelow: min(purge, l.state.CleanPoint), now: now, horizon: now + batch.Timestamp(l.settings.DeleteRetention/time.Millisecond),
		anchors: map[batch.Offset]bool{},
	}
	for _, p := range l.producers.byID {
		if p.expired(now, l.settings.ProducerIDExpiration) {
			continue
		}
		s.anchors[p.latest.EndOffset] = true
		for _, b := range p.batches[:p.count] {
			s.anchors[b.EndOffset] = true
		}
	}
	for _, e := range l.epochs {
		s.anchors[e.start] = true
	}
	return s
}

// note maps the keys of the cursor's batch, and reports whether all had room.
func (s *sieve) note(c *cursor) (room bool) {
	if c.header.EndOffset() <= s.mapped {
		return true
	}
	if _, aborted := s.abortOf(c); aborted || c.header.Control {
		s.mapped = c.header.EndOffset()
		return true
	}
	room = true
	c.walk(func(record batch.Entry) bool {
		if record.Offset < s.mapped || record.Key == nil {
			return true
		}
		key := hashOf(record.Key)
		if len(s.latest) == s.maxKeys {
			if _, room = s.latest[key]; !room {
				s.mapped = record.Offset
				return false
			}
		}
		s.latest[key] = record.Offset
		return true
	})
	if room {
		s.mapped = c.header.EndOffset()
	}
	return room
}

// fate is what becomes of a batch.
type fate int8

const (
	untouched fate = iota
	filtered       // It has only the records in sieve.keep, and the verdict's horizon.
	emptied
	dropped
)

type verdict struct {
	fate    fate
	horizon batch.Timestamp
	// removed counts the records that go, and purged the tombstones and markers
	// among them that go for their age.
	removed, purged int
}

// judge decides on the cursor's batch, and moves open past it. The batch that ends at
// segmentEnd stays, so that segments still adjoin, and a reader's position still
// reaches the log's end.
func (s *sieve) judge(c *cursor, segmentEnd batch.Offset, open unmarked) (v verdict) {
	h := &c.header
	if h.BaseOffset >= s.mapped {
		return v
	}
	if h.Transactional {
		if _, sound := c.batch(); !sound {
			return v // Its header alone may decide its fate.
		}
	}
	anchored := h.EndOffset() == segmentEnd || s.anchors[h.EndOffset()]
	if h.Control {
		met := open[h.ProducerID]
		delete(open, h.ProducerID)
		v, anchored = s.judgeMarker(h, met), anchored || met.inherited
	} else if v = s.judgeRecords(c); h.Transactional && h.Count > 0 {
		met := open[h.ProducerID]
		met.stored, met.kept = true, met.kept || v.removed < int(h.Count)
		open[h.ProducerID] = met
	}
	switch none := v.removed == int(h.Count); {
	case none && !anchored:
		v.fate = dropped
	case none && h.Count > 0:
		v.fate = emptied
	case v.removed > 0 || v.horizon != horizonOf(h):
		v.fate = filtered
	}
	return v
}

func horizonOf(h *batch.Header) batch.Timestamp {
	if h.DeleteHorizon {
		return h.BaseTimestamp
	}
	return batch.NoTimestamp
}

func (s *sieve) expired(h *batch.Header) bool {
	return h.DeleteHorizon && h.BaseTimestamp <= s.now && h.EndOffset() <= s.purgeBelow
}

// judgeMarker goes by the records in this log, whatever horizon the marker came with
// from another. Like a tombstone, it goes only in a later pass than they do.
func (s *sieve) judgeMarker(h *batch.Header, met remains) verdict {
	s.keep = append(s.keep[:0], true)
	switch {
	case met.kept || h.Count == 0:
		return verdict{horizon: batch.NoTimestamp}
	case met.stored || !h.DeleteHorizon:
		return verdict{horizon: s.horizon}
	case s.expired(h):
		return verdict{removed: 1, purged: 1}
	}
	return verdict{horizon: h.BaseTimestamp}
}

func (s *sieve) judgeRecords(c *cursor) verdict {
	h, v := &c.header, verdict{horizon: batch.NoTimestamp}
	if _, aborted := s.abortOf(c); aborted {
		v.removed = int(h.Count)
		return v
	}
	expired, tombstones := s.expired(h), false
	s.keep = s.keep[:0]
	c.walk(func(record batch.Entry) bool {
		// A record without a key is from before the topic was compacted.
		keep := record.Offset >= s.mapped || record.Key != nil && s.latest[hashOf(record.Key)] <= record.Offset
		if keep && record.Tombstone && expired {
			keep = false
			v.purged++
		}
		if !keep {
			v.removed++
		}
		s.keep, tombstones = append(s.keep, keep), tombstones || keep && record.Tombstone
		return true
	})

	// A tombstone's time begins once all that it deleted is gone.
	if tombstones && h.DeleteHorizon {
		v.horizon = h.BaseTimestamp
	} else if tombstones && h.EndOffset() <= s.mapped {
		v.horizon = s.horizon
	}
	return v
}
