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
	start, end := l.log.StartOffset(), l.log.EndOffset()
	fetched := Fetched{HighWatermark: l.highWatermark, LastStableOffset: l.readableEnd(ReadCommitted), LogStartOffset: start}
	// An offset between the watermark and the end is in range, and gets nothing
	// yet: a new leader's watermark may be behind what the client has read.
	inRange := start <= request.Offset && request.Offset <= end
	if request.LastFetchedEpoch != batch.NoLeaderEpoch && request.Offset >= start {
		ours := l.endOfEpochForClient(request.LastFetchedEpoch)
		if ours.End == batch.NoOffset {
			inRange = false
		} else if ours.Epoch < request.LastFetchedEpoch || ours.End < request.Offset {
			diverged := fetched
			diverged.Diverged = new(ours)
			l.answerOnceConfirmed(request, diverged, nil, now)
			return nil
		}
	}
	if !inRange {
		err := refusal.New(kerr.OffsetOutOfRange, "offset %d is not within the log's [%d,%d]", request.Offset, start, end)
		if request.Offset < start {
			request.Reply.fail(err) // No successor's start is any lower.
		} else {
			l.answerOnceConfirmed(request, Fetched{}, err, now)
		}
		return nil
	}
	if err := l.checkWhole(request.Offset); err != nil {
		request.Reply.fail(err)
		return nil
	}
	if limit := l.readableEnd(request.Isolation); request.Offset < limit {
		var err error
		if fetched.Records, err = l.read(request, limit, now); err != nil {
			return err
		}
		if request.Isolation == ReadCommitted {
			if fetched.Aborted, err = l.log.AbortedIn(fetched.Records); err != nil {
				return err
			}
		}
		fetched.More = fetched.Records.Size() > 0 && fetched.Records.EndOffset() < limit
	}
	l.watches.add(request.Watch)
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

func (l *leader) readableEnd(isolation Isolation) batch.Offset {
	if isolation == ReadCommitted {
		return l.log.LastStableOffset(l.highWatermark)
	}
	return l.highWatermark
}

// endOfEpochForClient answers as Kafka does, which forgets the epochs below the
// start offset: they all end where the log starts.
func (l *leader) endOfEpochForClient(epoch batch.LeaderEpoch) EpochEnd {
	found := l.endOfEpoch(epoch)
	if start := l.log.StartOffset(); found.End != batch.NoOffset && found.End <= start {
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
