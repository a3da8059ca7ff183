package replica

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
)

// reprobeInterval is how long a leader waits for the answer to a probe.
const reprobeInterval = 500 * time.Millisecond

// leader is a replica's state while it leads, for one epoch. All that waits on
// it ends with it, so no ack can outlive its epoch.
//
// This file feeds the followers; commit.go decides what is committed, and isr.go who
// is in sync; produce.go and read.go serve clients, and coordinator.go a coordinator.
type leader struct {
	*Replica
	// epochStart is where the log ended when this epoch began.
	epochStart batch.Offset
	// flushedEnd is our own ack: the log's end as of the last Flush.
	flushedEnd batch.Offset
	followers  []*progress
	// strandedSince is when we became stranded, or last told the controller so.
	strandedSince time.Time

	// unflushed waits for our own Flush, and uncommitted for the high watermark.
	unflushed, uncommitted waiters
	deletions              deletions
	// verdicts wait for the answers to a roll call, and rollCall is the latest.
	verdicts []verdict
	rollCall RollCall
	// These belong to the partition's coordinator, if it has one.
	coordinated waiters
	tenure      Reply[struct{}]
}

func (r *Replica) lead(now time.Time) error {
	partition := r.view.Partition
	if err := r.log.RecordEpoch(partition.LeaderEpoch); err != nil {
		return err
	}
	r.leader = &leader{Replica: r, epochStart: r.log.EndOffset(), flushedEnd: r.highWatermark}
	for _, id := range partition.Replicas {
		if id == r.view.Self.ID {
			continue
		}
		follower := &progress{id: id, end: batch.NoOffset, acknowledged: batch.NoOffset, watermark: batch.NoOffset}
		if slices.Contains(partition.ISR, id) {
			follower.caughtUpAt = now // It has the whole lag time in which to greet.
		}
		r.leader.followers = append(r.leader.followers, follower)
		if r.view.Active[id] != 0 {
			r.effects.Send(id, &Invite{Route: r.route(0)})
		}
	}
	return r.Flush(now)
}

// dismiss fails every waiting write, and wakes every parked fetch.
func (l *leader) dismiss(err error) {
	l.unflushed.fail(err)
	l.uncommitted.fail(err)
	l.withdrawVerdicts(err)
	l.deletions.fail(err)
	l.coordinated.fail(err)
	l.tenure.fail(err)
	l.watches.wake()
}

func (l *leader) receive(from catalog.BrokerID, message Message, now time.Time) error {
	at := slices.IndexFunc(l.followers, func(p *progress) bool { return p.id == from })
	if at < 0 {
		return nil
	}
	follower := l.followers[at]
	before := follower.end
	switch message := message.(type) {
	case *Greeting:
		if message.FollowerEpoch < follower.epoch || !l.reconcile(follower, message, now) {
			return nil
		}
	case *Ack:
		if message.FollowerEpoch != follower.epoch {
			return nil
		}
		if message.Resend && message.Round == follower.round && message.End < follower.next {
			// The push may have been lost, or else our copy cannot be read or is not sound.
			if err := l.log.Inspect(message.End, pushBytes); err != nil {
				return err
			}
		}
		l.acknowledged(follower, message)
	default:
		return nil
	}
	if follower.end != before {
		follower.movedAt = now
	}
	follower.observe(l.log.EndOffset(), now)
	l.commit(now)
	if err := l.adoptStart(now); err != nil {
		return err
	}
	return l.pushTo(follower, now)
}

// reconcile reports whether a greeting comes from a prefix of our log. One that
// does not is no progress, however long its log.
func (l *leader) reconcile(follower *progress, greeting *Greeting, now time.Time) bool {
	theirs := greeting.Last
	if theirs.Epoch != batch.NoLeaderEpoch {
		if ours := l.endOfEpoch(theirs.Epoch); ours.Epoch != theirs.Epoch || ours.End < theirs.End {
			l.effects.Send(follower.id, &Diverged{Route: l.route(greeting.FollowerEpoch), Greeted: theirs, Leader: ours})
			return false
		}
	}
	if greeting.FollowerEpoch == follower.epoch {
		follower.stored(theirs.End)
	} else {
		follower.begin(greeting.FollowerEpoch, theirs.End, l.highWatermark, l.log.EndOffset(), now)
	}
	l.push(follower, log.Region{}, now)
	return true
}

func (l *leader) acknowledged(follower *progress, ack *Ack) {
	if ack.End > l.log.EndOffset() {
		panic(fmt.Sprintf("%v acknowledged offset %d in epoch %d, past the leader's end at %d",
			follower.id, ack.End, ack.LeaderEpoch, l.log.EndOffset()))
	}
	follower.stored(ack.End)
	follower.start, follower.acknowledged = ack.Start, max(follower.acknowledged, ack.End)
	follower.watermark, follower.probing = max(follower.watermark, ack.HighWatermark), false
	follower.rollCall, follower.hasReaders = max(follower.rollCall, ack.RollCall), ack.HasReaders
	if ack.Resend && ack.Round == follower.round {
		follower.end, follower.acknowledged = ack.End, ack.End // They are lower than we knew if the follower has been reset.
		follower.rewind()
	}
}

func (l *leader) reachable(follower *progress) bool {
	return follower.greeted() && !l.view.silent(follower.id)
}

func (l *leader) pushToAll(now time.Time) error {
	for _, follower := range l.followers {
		if err := l.pushTo(follower, now); err != nil {
			return err
		}
	}
	return nil
}

// pushTo fills a follower's window. It names stretches of the log and holds no
// bytes, so a follower that is level and one that is far behind cost the same.
func (l *leader) pushTo(follower *progress, now time.Time) error {
	for end := l.log.EndOffset(); l.reachable(follower) && follower.next < end && follower.hasRoom(); {
		if origin := l.log.Origin(); follower.next < origin.Base {
			l.pushOrigin(follower, origin, now)
			continue
		}
		whole := l.log.WholeUntil(follower.next)
		limit := pushBytes
		rate, throttled := l.view.Throttles[follower.id]
		if throttled = throttled && !l.entering(follower); throttled {
			limit = follower.allowance.earn(rate, now)
		}
		if whole == follower.next || l.withheld(follower) || limit == 0 {
			break
		}
		batches, err := l.log.Read(follower.next, whole, limit)
		if err != nil {
			return err
		}
		if batches.Size() == 0 {
			panic(fmt.Sprintf("the log has no batch in [%d,%d)", follower.next, end))
		}
		if throttled && !follower.allowance.pay(batches.Size()) {
			break
		}
		l.push(follower, batches, now)
	}
	return nil
}

func (l *leader) push(follower *progress, batches log.Region, now time.Time) {
	push := l.newPush(follower, now)
	if batches.Size() > 0 {
		push.To = batches.EndOffset()
		push.Epochs = l.epochsIn(push.From, push.To)
		follower.sent(push.To, batches.Size())
	}
	follower.told = min(push.HighWatermark, push.To)
	l.effects.Push(follower.id, push, batches)
}

func (l *leader) pushOrigin(follower *progress, origin log.Origin, now time.Time) {
	follower.sent(origin.Base, len(origin.Producers))
	push := l.newPush(follower, now)
	push.Origin = &origin
	l.effects.Push(follower.id, push, log.Region{})
}

func (l *leader) newPush(follower *progress, now time.Time) *Push {
	follower.pushedAt = now
	return &Push{
		Route: l.route(follower.epoch), Round: follower.round, RollCall: l.rollCall, From: follower.next, To: follower.next,
		HighWatermark: l.highWatermark, EpochStart: l.epochStart, Start: l.log.StartOffset(), Gaps: l.log.Gaps(), Purge: l.log.LatestPurge(),
	}
}

// unconfirmed reports whether a follower has yet to confirm our start, end, watermark and roll call.
func (l *leader) unconfirmed(follower *progress) bool {
	return l.reachable(follower) && (follower.start < l.log.StartOffset() || follower.acknowledged < l.log.EndOffset() ||
		follower.watermark < l.highWatermark || follower.rollCall < l.rollCall)
}

// probe sends an empty push where the last one has not settled things. It
// queues behind those on their way, so its answer tells a loss from a delay,
// and a follower that is merely slow is never sent anything twice.
func (l *leader) probe(now time.Time) {
	for _, follower := range l.followers {
		patience := TickInterval
		if follower.probing {
			patience = reprobeInterval
		}
		if l.unconfirmed(follower) && now.Sub(follower.pushedAt) >= patience {
			follower.probing = true
			l.push(follower, log.Region{}, now)
		}
	}
}

func (l *leader) idle() bool {
	return !l.stranded() && !slices.ContainsFunc(l.followers, func(follower *progress) bool {
		return l.unconfirmed(follower) || (!follower.greeted() && l.inISR(follower))
	})
}
