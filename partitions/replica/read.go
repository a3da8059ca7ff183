package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

func (l *leader) fetch(request *Fetch, now time.Time) error {
	if request.Offset < l.log.StartOffset() {
		request.Reply.fail(l.outOfRange(request.Offset)) // No successor's start is any lower.
		return nil
	}
	// An offset between the watermark and the end is in range, and gets nothing
	// yet: a new leader's watermark may be behind what the client has read.
	inRange, fetched := request.Offset <= l.log.EndOffset(), l.bounds()
	if request.LastFetchedEpoch != batch.NoLeaderEpoch {
		if ours := l.endOfEpochForClient(request.LastFetchedEpoch); ours.End == batch.NoOffset {
			inRange = false
		} else if !ours.covers(request) {
			fetched.Diverged = new(ours)
			l.answerOnceConfirmed(request, fetched, nil, now)
			return nil
		}
	}
	if !inRange {
		l.answerOnceConfirmed(request, Fetched{}, l.outOfRange(request.Offset), now)
		return nil
	}
	if fetched.Preferred = l.preferredReplica(request); fetched.Preferred != nil {
		request.Reply.send(fetched, nil)
		return nil
	}
	return l.serveRecords(request, now)
}

// covers reports whether this, the end of a fetch's last epoch, includes all that its client has read.
func (e EpochEnd) covers(request *Fetch) bool {
	return e.Epoch >= request.LastFetchedEpoch && e.End >= request.Offset
}

func (r *Replica) outOfRange(offset batch.Offset) error {
	return refusal.New(kerr.OffsetOutOfRange, "offset %d is not within the log's [%d,%d]", offset, r.log.StartOffset(), r.log.EndOffset())
}

// bounds is an answer with no records.
func (r *Replica) bounds() Fetched {
	return Fetched{HighWatermark: r.highWatermark, LastStableOffset: r.readableEnd(ReadCommitted), LogStartOffset: r.log.StartOffset()}
}

// serveRecords answers a fetch whose offset is in range.
func (r *Replica) serveRecords(request *Fetch, now time.Time) error {
	if err := r.checkWhole(request.Offset); err != nil {
		request.Reply.fail(err)
		return nil
	}
	fetched := r.bounds()
	if limit := r.readableEnd(request.Isolation); request.Offset < limit {
		var err error
		if fetched.Records, err = r.read(request, limit, now); err != nil {
			return err
		}
		if request.Isolation == ReadCommitted {
			if fetched.Aborted, err = r.log.AbortedIn(fetched.Records); err != nil {
				return err
			}
		}
		fetched.More = fetched.Records.Size() > 0 && fetched.Records.EndOffset() < limit
	}
	r.watches.add(request.Watch)
	request.Reply.send(fetched, nil)
	return nil
}

func (l *leader) answerOnceConfirmed(request *Fetch, fetched Fetched, err error, now time.Time) {
	onceConfirmed(l, &request.Reply, func() { request.Reply.send(fetched, err) }, now)
}

func (l *leader) tellEndOfEpoch(request *EndOfEpoch, now time.Time) {
	found := l.endOfEpochForClient(request.Epoch)
	tell := func() { request.Reply.send(found, nil) }
	if request.Epoch > l.view.Partition.LeaderEpoch {
		onceConfirmed(l, &request.Reply, tell, now) // The client may have read from a successor.
	} else {
		tell()
	}
}

func (r *Replica) readableEnd(isolation Isolation) batch.Offset {
	if isolation == ReadCommitted {
		return r.log.LastStableOffset(r.highWatermark)
	}
	return r.highWatermark
}

// endOfEpochForClient answers as Kafka does, which forgets the epochs below the
// start offset: they all end where the log starts.
func (r *Replica) endOfEpochForClient(epoch batch.LeaderEpoch) EpochEnd {
	found := r.endOfEpoch(epoch)
	if start := r.log.StartOffset(); found.End != batch.NoOffset && found.End <= start {
		return EpochEnd{Epoch: epoch, End: start}
	}
	return found
}

func (l *leader) listOffset(request *ListOffset) (err error) {
	nothing := log.Found{Offset: batch.NoOffset, Timestamp: batch.NoTimestamp, Epoch: batch.NoLeaderEpoch}
	answer, limit := nothing, l.readableEnd(request.Isolation)
	// settled means that the answer cannot depend on where the watermark is.
	var settled bool
	switch request.Timestamp {
	case Earliest, EarliestLocal:
		answer.Offset, settled = l.log.StartOffset(), true
		answer.Epoch = l.log.EpochAt(answer.Offset)
	case LatestTiered, EarliestPendingUpload:
		settled = true
	case Latest:
		answer.Offset, answer.Epoch = limit, l.view.Partition.LeaderEpoch
	case MaxTimestamp:
		var found bool
		if answer, found, err = l.log.MaxTimestamp(limit); !found {
			answer = nothing
		}
	default:
		if answer, settled, err = l.log.FirstAtOrAfter(request.Timestamp, limit); !settled {
			answer = nothing
		}
	}
	switch {
	case err != nil:
		return err
	case !settled && l.highWatermark < l.epochStart:
		// Our predecessor's watermark may have been further on, and an end
		// offset must never be seen to go back (KIP-207).
		request.Reply.fail(refusal.New(kerr.OffsetNotAvailable,
			"the high watermark, %d, has yet to reach the start of the leader's epoch, %d", l.highWatermark, l.epochStart))
	default:
		request.Reply.send(answer, nil)
	}
	return nil
}

// watches are the fetches that wait for the high watermark to move.
type watches struct {
	// list is in order of arrival, and places gives each owner's place in it.
	list   []Watch
	places map[WatchOwner]int
	// pruneAt is the size at which watches that are over are next dropped, so that
	// those on a quiet partition need neither a timer nor a cancellation.
	pruneAt int
}

func (w *watches) add(watch Watch) {
	if watch.Wake == nil {
		return
	}
	if len(w.list) >= w.pruneAt {
		w.list = slices.DeleteFunc(w.list, func(old Watch) bool { return old.Over() })
		w.places, w.pruneAt = make(map[WatchOwner]int, len(w.list)), 2*len(w.list)+4
		for place, kept := range w.list {
			w.places[kept.Owner] = place
		}
	}
	if place, watching := w.places[watch.Owner]; watching {
		w.list[place] = watch
	} else {
		w.places[watch.Owner] = len(w.list)
		w.list = append(w.list, watch)
	}
}

func (w *watches) wake() {
	for _, watch := range w.list {
		watch.Wake()
	}
	clear(w.list)
	clear(w.places)
	w.list = w.list[:0]
}
