package replica

// What a leader does about brokers that are below their reserve of free space. Where
// enough replicas have room, it does without the others. Where too few have, it keeps
// them all and refuses producers, so that markers and coordinators' records still commit.

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

func (s *Surroundings) full(id catalog.BrokerID) bool { return slices.Contains(s.Full, id) }

func describeFull(id catalog.BrokerID) string {
	return fmt.Sprintf("the disk of %v has less free space than troupe.disk.reserve.bytes", id)
}

func (v *View) ofCoordinator() bool {
	return v.Topic == "__consumer_offsets" || v.Topic == "__transaction_state"
}

// enoughHaveRoom reports whether the ISR could commit without its full brokers.
func (v *View) enoughHaveRoom() bool {
	return len(slices.DeleteFunc(slices.Clone(v.Partition.ISR), v.full)) >= v.MinISR
}

// lacksRoom returns the broker for whose full disk producers are refused, or 0.
func (l *leader) lacksRoom() catalog.BrokerID {
	if l.view.full(l.view.Self.ID) {
		return l.view.Self.ID
	}
	if at := slices.IndexFunc(l.view.Partition.ISR, l.view.full); at >= 0 && !l.view.enoughHaveRoom() {
		return l.view.Partition.ISR[at]
	}
	return 0
}

func (l *leader) checkRoom() error {
	if full := l.lacksRoom(); full != 0 {
		return refusal.New(kerr.KafkaStorageError, "%s; writes resume when there is room", describeFull(full))
	}
	return nil
}

// spared reports whether a follower is to be out of the ISR, and sent no batches, because
// its disk is full. One that is needed is not, unless it has much to copy.
func (l *leader) spared(follower *progress) bool {
	if !l.view.full(follower.id) {
		return false
	}
	near := l.inISR(follower) || slices.Contains(l.view.Partition.Eligible, follower.id) || follower.end >= l.highWatermark || l.view.ofCoordinator()
	return l.view.enoughHaveRoom() || !near
}

// withheld is spared, once commits no longer wait for the follower.
func (l *leader) withheld(follower *progress) bool {
	return l.spared(follower) && !l.inISR(follower) && !l.entering(follower)
}

// yieldIfFull reports whether the leader has asked to be replaced by one with room.
func (l *leader) yieldIfFull(now time.Time) bool {
	yields := l.view.full(l.view.Self.ID) && l.view.enoughHaveRoom() && l.replaceable()
	if yields {
		l.ask(l.newPetition(StepDown, describeFull(l.view.Self.ID)), now)
	}
	return yields
}

// replaceable reports whether an election would fall on a follower with room. A ballot
// with too few witnesses elects nobody, and one in which our log is the longest may elect us again.
func (l *leader) replaceable() bool {
	partition := l.view.Partition
	if partition.Quorum == 0 {
		return true
	}
	return partition.HasWitnesses(func(id catalog.BrokerID) bool { return l.view.Active[id] != 0 }) &&
		slices.ContainsFunc(l.followers, func(follower *progress) bool {
			return l.inISR(follower) && !l.view.full(follower.id) && follower.acknowledged == l.log.EndOffset()
		})
}
