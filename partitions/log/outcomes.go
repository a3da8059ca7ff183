package log

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/partitions/batch"
)

// outcomeWindow is for how many offsets the cleaner has the aborts in memory.
const outcomeWindow = 1 << 17

// outcomes tells a CleanJob which transactions were aborted.
type outcomes struct {
	// segments are copies of those whose markers the job may need, for their indexes.
	segments []segment
	// window has the aborts that overlap [from, to), by producer and then by offset.
	window   []abort
	from, to batch.Offset
}

// outcomesBelow is for an offset whose transactions end in segments that have rolled.
func (l *Log) outcomesBelow(end batch.Offset) (o outcomes, err error) {
	for _, s := range l.deciding(l.bounds.Base, end) {
		if s.aborts.count() == 0 {
			continue
		}
		s.aborts.verified = false // The job could not rebuild it.
		if err := l.ensureAborts(s); err != nil {
			return o, err
		}
		o.segments = append(o.segments, *s)
	}
	return o, nil
}

// abortOf finds the aborted transaction that the cursor's batch is part of, or ends.
// A failure is left with the cursor.
func (o *outcomes) abortOf(c *cursor) (entry abort, aborted bool) {
	h := &c.header
	if !h.Transactional {
		return entry, false
	}
	if h.BaseOffset < o.from || h.BaseOffset >= o.to {
		if err := o.load(h.BaseOffset); err != nil {
			c.err = err
			return entry, false
		}
	}
	at, _ := slices.BinarySearchFunc(o.window, abort{AbortedTransaction: AbortedTransaction{Producer: h.ProducerID}, Last: h.BaseOffset}, compareAborts)
	if at == len(o.window) {
		return entry, false
	}
	entry = o.window[at]
	return entry, entry.Producer == h.ProducerID && entry.First <= h.BaseOffset
}

func compareAborts(a, b abort) int {
	return cmp.Or(cmp.Compare(a.Producer, b.Producer), cmp.Compare(a.Last, b.Last))
}

func (o *outcomes) load(from batch.Offset) error {
	o.window, o.from, o.to = o.window[:0], from, from+outcomeWindow
	for i := range o.segments {
		// The files of those that the job has passed may have been replaced.
		if s := &o.segments[i]; s.End > from {
			if err := s.aborts.overlapping(o.from, o.to, func(entry abort) { o.window = append(o.window, entry) }); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(o.window, compareAborts)
	return nil
}

// decisionsEnd returns an offset below which lie the markers of all the
// transactions that began below end.
func (l *Log) decisionsEnd(end batch.Offset) batch.Offset {
	if deciding := l.deciding(end-1, end); len(deciding) > 0 && deciding[len(deciding)-1].Transactional {
		return deciding[len(deciding)-1].End
	}
	return end
}

// remains is what the cleaner has met of a transaction whose marker is still to come.
type remains struct {
	stored, kept bool // Some record is in the log; some record stays there.
	// inherited means that the origin has it open, so that a replay needs its end.
	inherited bool
}

// unmarked has the remains of each producer's transaction, at some place in the log.
type unmarked map[batch.ProducerID]remains

func (o *Origin) unmarked() unmarked {
	open := unmarked{}
	for id, p := range o.producers().byID {
		if p.inTransaction() {
			open[id] = remains{inherited: true}
		}
	}
	return open
}

// Purge is a log's latest purge of markers since it was opened. Unlike tombstones,
// markers are not purged in order: each waits for its transaction's records. So a
// purge may leave Gaps.Purged as it was, and yet take what a copy is waiting for.
type Purge struct {
	Count int64        `cbor:"1,keyasint,omitempty"`
	Below batch.Offset `cbor:"2,keyasint,omitempty"`
}

// LatestPurge returns what a copy must pass to NotePurge, along with the gaps.
func (l *Log) LatestPurge() Purge { return l.latestPurge }

// NotePurge must precede MissesTombstones. If the source may have purged a marker
// that we have not reached, what we copied no longer counts as copied after its purges.
func (l *Log) NotePurge(source Purge) error {
	known := l.sourcePurge
	l.sourcePurge = source
	if source == known || source.Count == known.Count+1 && source.Below <= l.EndOffset() {
		return nil
	}
	return l.ClampBounds()
}
