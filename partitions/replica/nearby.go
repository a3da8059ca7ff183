package replica

// A consumer may read from a follower that is nearer to it than the leader (KIP-392). A
// follower serves what it knows to be committed. It passes no verdict that rests on having
// the whole log: it sends the consumer back to the leader, which can call the roll.

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// readerMemory is how long after a fetch a follower takes itself to have consumers.
const readerMemory = time.Minute

// preferredReplica returns the follower that should serve a fetch in our place, or nil. Of
// those that are near, in sync and hold the offset, it is the furthest on.
func (l *leader) preferredReplica(request *Fetch) *catalog.BrokerID {
	if l.view.ControllerSilent {
		return nil // The followers may not hear one either, and would send the consumer back.
	}
	var best *progress
	for _, follower := range l.followers {
		fit := slices.Contains(request.Nearby, follower.id) && l.inISR(follower) &&
			l.reachable(follower) && l.view.Active[follower.id] == follower.epoch &&
			follower.start <= request.Offset && request.Offset <= follower.acknowledged
		if fit && (best == nil || cmp.Or(cmp.Compare(follower.acknowledged, best.acknowledged), follower.caughtUpAt.Compare(best.caughtUpAt)) > 0) {
			best = follower
		}
	}
	if best == nil {
		return nil
	}
	return new(best.id)
}

// announceWatermark spares a follower's consumers the wait for the next probe. One with
// pushes unanswered is told when it has answered them, so its window bounds these too.
func (l *leader) announceWatermark(now time.Time) {
	for _, follower := range l.followers {
		if follower.hasReaders && l.reachable(follower) && len(follower.unanswered) == 0 && follower.told < min(l.highWatermark, follower.next) {
			l.push(follower, log.Region{}, now)
		}
	}
}

func (f *follower) fetch(request *Fetch, now time.Time) error {
	if err := cmp.Or(f.checkLeaderEpoch(request.CurrentLeaderEpoch), f.checkCurrent(), f.checkPosition(request)); err != nil {
		request.Reply.fail(err)
		return nil
	}
	f.readAt = now
	return f.serveRecords(request, now)
}

// checkCurrent refuses consumers unless the log is a prefix of the leader's, and can be
// expected to grow with it. They would otherwise wait here, unaware of what they miss.
func (f *follower) checkCurrent() error {
	var flaw string
	switch view := f.view; {
	case !f.reconciled:
		flaw = "has yet to compare its log with the leader's"
	case !slices.Contains(view.Partition.ISR, view.Self.ID):
		flaw = "is out of sync"
	case view.silent(view.Partition.Leader):
		flaw = "does not hear the leader"
	case view.ControllerSilent:
		flaw = "does not hear the controller"
	default:
		return nil
	}
	return f.referToLeader(flaw)
}

func (f *follower) checkPosition(request *Fetch) error {
	switch end := f.log.EndOffset(); {
	case request.Offset < f.log.StartOffset():
		return f.outOfRange(request.Offset) // Only a leader's deletion has raised our start.
	case request.Offset > max(end, f.leaderWatermark):
		return f.referToLeader("cannot tell whether the offset exists")
	case request.Offset > end:
		return refusal.New(kerr.OffsetNotAvailable, "offset %d is committed, but %v has copied the log only up to %d", request.Offset, f.view.Self.ID, end)
	}
	if request.LastFetchedEpoch != batch.NoLeaderEpoch && !f.endOfEpochForClient(request.LastFetchedEpoch).covers(request) {
		return f.referToLeader("does not have the last record that was read")
	}
	return nil
}

func (f *follower) referToLeader(flaw string) error {
	partition := f.view.Partition
	return refusal.New(kerr.NotLeaderForPartition, "%s/%d is led by %v, and %v %s", f.view.Topic, partition.ID.Index, partition.Leader, f.view.Self.ID, flaw)
}
