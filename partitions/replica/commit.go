package replica

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/refusal"
)

// joiningLag is how close a follower outside the ISR must be for the ISR rule
// to wait for it. Under steady writes it could never reach the
// watermark otherwise.
const joiningLag = 500 * time.Millisecond

// update takes a view of the same leader epoch.
func (l *leader) update(old *View, now time.Time) {
	if l.view.Partition.Epoch != old.Partition.Epoch {
		l.petition = nil
	}
	for _, follower := range l.followers {
		if slices.Contains(old.Partition.ISR, follower.id) && !l.inISR(follower) {
			follower.doubt()
		}
	}
	if err := l.checkContact(); err != nil {
		l.dismiss(err)
	}
	if l.belowMinISR() {
		l.uncommitted.fail(refusal.New(kerr.NotEnoughReplicasAfterAppend,
			"the record is in the leader's log, but %s", l.describeShortISR()))
	}
	l.commit(now)
}

func (l *leader) flushed(now time.Time) {
	l.flushedEnd = l.log.EndOffset()
	l.unflushed.release(l.flushedEnd)
	l.commit(now)
}

// checkContact refuses clients while we hear neither the controller nor enough
// followers to commit, since another broker has then most likely replaced us.
// Safety does not rest on it; it sends clients looking for that broker.
func (l *leader) checkContact() error {
	if !l.view.ControllerSilent {
		return nil
	}
	isr := l.view.Partition.ISR
	heard := slices.DeleteFunc(slices.Clone(isr), l.view.silent)
	if len(heard) < min(cmp.Or(l.view.Partition.Quorum, len(isr)), len(isr)) {
		return refusal.New(kerr.NotLeaderForPartition,
			"%v hears neither the controller nor its in-sync followers", l.view.Self.ID)
	}
	return nil
}

// commit moves the high watermark, and then reviews the ISR against it.
//
// Nothing commits before the start of this epoch does. Until then a replica that
// lacks these records could still show a later epoch than those that hold them.
func (l *leader) commit(now time.Time) {
	partition := l.view.Partition
	held := agreed(l, l.flushedEnd, func(p *progress) batch.Offset { return p.acknowledged }, now)
	switch {
	case held < l.epochStart:
	case partition.Adopting():
		// Elections go by the old rule, and the old replicas, until the controller has heard this.
		if l.petition == nil {
			l.ask(l.newPetition(AdoptRule, "the start of the epoch is committed under it"), now)
		}
	case l.belowMinISR():
		// Nothing commits, acks=1 writes included. That is what lets the replicas
		// that left last stay eligible.
	case held > l.highWatermark:
		l.traceWatermark(held)
		l.highWatermark = held
		l.log.NoteCommitted(held)
		l.watches.wake()
	}
	if !l.belowMinISR() {
		l.uncommitted.release(l.highWatermark)
	}
	l.coordinated.release(l.highWatermark)
	l.announceWatermark(now)
	l.answerDeletions()
	l.passVerdicts(now)
	if l.petition == nil && !l.yieldIfFull(now) {
		l.reviewISR(now)
	}
}

// agreed returns how far the replicas that commit have all come, by some measure in
// which we have come to own. It is -1 if there are too few of them.
func agreed[N batch.Offset | RollCall](l *leader, own N, measure func(*progress) N, now time.Time) N {
	partition := l.view.Partition
	quorum := partition.WantedQuorum
	if quorum == 0 {
		for _, follower := range l.followers {
			if l.inISR(follower) || l.entering(follower) || l.keepingUp(follower, min(joiningLag, l.view.MaxLag), now) {
				own = min(own, measure(follower))
			}
		}
		return own
	}
	if partition.Parting() {
		quorum = min(quorum, len(partition.Move.Target))
	}
	reached := make([]N, 0, 8)
	if partition.Counts(l.view.Self.ID) {
		reached = append(reached, own)
	}
	for _, follower := range l.followers {
		// A broker that has started again may have lost what its last run acknowledged.
		if l.view.Active[follower.id] == follower.epoch && partition.Counts(follower.id) {
			reached = append(reached, min(own, measure(follower)))
		}
	}
	if len(reached) < quorum {
		return -1
	}
	slices.Sort(reached)
	return reached[len(reached)-quorum]
}
