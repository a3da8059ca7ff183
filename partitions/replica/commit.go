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
	held := l.held(partition.WantedQuorum, now)
	switch {
	case held < l.epochStart:
	case partition.Quorum != partition.WantedQuorum:
		// Elections go by the old rule until the controller has heard this.
		if l.petition == nil {
			l.ask(l.newPetition(AdoptRule, "the start of the epoch is committed under it"), now)
		}
	case l.belowMinISR():
		// Nothing commits, acks=1 writes included. That is what lets the replicas
		// that left last stay eligible.
	case held > l.highWatermark:
		l.highWatermark = held
		l.log.NoteCommitted(held)
		l.watches.wake()
	}
	if !l.belowMinISR() {
		l.uncommitted.release(l.highWatermark)
	}
	l.coordinated.release(l.highWatermark)
	l.answerDeletions()
	if l.petition == nil && !l.yieldIfFull(now) {
		l.reviewISR(now)
	}
}

// held returns how much of the log is on that many replicas, ours among them, or for
// 0 on the whole ISR.
func (l *leader) held(quorum int, now time.Time) batch.Offset {
	held := l.flushedEnd
	if quorum == 0 {
		for _, follower := range l.followers {
			if l.inISR(follower) || l.entering(follower) || l.keepingUp(follower, min(joiningLag, l.view.MaxLag), now) {
				held = min(held, follower.acknowledged)
			}
		}
		return held
	}
	ends := append(make([]batch.Offset, 0, 8), held)
	for _, follower := range l.followers {
		// A broker that has started again may have lost what its last run acknowledged.
		if l.view.Active[follower.id] == follower.epoch {
			ends = append(ends, min(held, follower.acknowledged))
		}
	}
	if len(ends) < quorum {
		return batch.NoOffset
	}
	slices.Sort(ends)
	return ends[len(ends)-quorum]
}
