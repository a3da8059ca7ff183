package replica

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/bus/words"
)

func (l *leader) inISR(follower *progress) bool {
	return slices.Contains(l.view.Partition.ISR, follower.id)
}

func (l *leader) belowMinISR() bool { return len(l.view.Partition.ISR) < l.view.MinISR }

func (l *leader) describeShortISR() string {
	return fmt.Sprintf("the ISR of %s/%d has %d replicas, and min.insync.replicas is %d",
		l.view.Topic, l.view.Partition.ID.Index, len(l.view.Partition.ISR), l.view.MinISR)
}

// entering reports whether the controller may have put a follower in the ISR
// without our knowing yet. It could then be elected, so it must count already.
func (l *leader) entering(follower *progress) bool {
	return l.petition != nil && slices.ContainsFunc(l.petition.Enter, func(m Member) bool { return m.ID == follower.id })
}

// keepingUp reports whether a follower is close behind, and one that the
// controller would admit. One that is fenced or stopping holds nobody up.
func (l *leader) keepingUp(follower *progress, within time.Duration, now time.Time) bool {
	return l.reachable(follower) && follower.responsive() && l.view.Active[follower.id] == follower.epoch &&
		follower.lag(l.log.EndOffset(), now) <= within && !l.spared(follower)
}

// mayEnter reports whether a follower has all that the ISR would vouch for. Our
// watermark may be stale, and our predecessor's further on, but never past the start
// of this epoch.
//
// Under the ISR rule that is every committed record. Under the quorum rule the watermark
// does not wait for it, so it is only what an earlier run of its broker may have acknowledged.
func (l *leader) mayEnter(follower *progress, now time.Time) bool {
	owed := l.highWatermark
	if l.view.Partition.Quorum > 0 {
		owed = follower.committedBefore
	}
	return l.keepingUp(follower, l.view.MaxLag, now) && follower.acknowledged >= max(owed, l.epochStart)
}

// stranded reports whether we cannot commit, while followers that we cannot reach
// might without us: enough of them are alive, and one may be elected.
func (l *leader) stranded() bool {
	if !l.belowMinISR() {
		return false
	}
	alive, successor := 0, false
	for _, follower := range l.followers {
		if l.view.silent(follower.id) && l.view.Active[follower.id] != 0 {
			alive++
			successor = successor || l.view.Partition.MayBeElected(follower.id)
		}
	}
	return alive >= l.view.MinISR && successor
}

func (l *leader) reviewISR(now time.Time) {
	var (
		change Petition
		causes []string
	)
	for _, follower := range l.followers {
		if l.view.silent(follower.id) {
			change.Silent = append(change.Silent, follower.id)
		}
		switch {
		case !l.inISR(follower):
			if l.mayEnter(follower, now) {
				change.Enter = append(change.Enter, Member{ID: follower.id, Epoch: follower.epoch})
				causes = append(causes, fmt.Sprintf("%v has caught up, to offset %d", follower.id, follower.end))
			}
		case l.view.silent(follower.id):
			change.Leave = append(change.Leave, follower.id)
			causes = append(causes, fmt.Sprintf("%v has been silent towards the leader for broker.session.timeout.ms", follower.id))
		case l.spared(follower):
			change.Leave = append(change.Leave, follower.id)
			causes = append(causes, describeFull(follower.id))
		case follower.lag(l.log.EndOffset(), now) > l.view.MaxLag:
			change.Leave = append(change.Leave, follower.id)
			causes = append(causes, fmt.Sprintf("%v has been behind for more than replica.lag.time.max.ms (%v)", follower.id, words.Duration(l.view.MaxLag)))
		case l.truant(follower, now):
			change.Leave = append(change.Leave, follower.id)
			causes = append(causes, fmt.Sprintf("%v has not answered its leader for more than replica.lag.time.max.ms (%v)", follower.id, words.Duration(l.view.MaxLag)))
		}
	}
	// The wait spares a leader that is only slow to redial a broker which has
	// returned, and paces a petition that the controller does not act on.
	switch {
	case !l.stranded():
		l.strandedSince = time.Time{}
	case l.strandedSince.IsZero():
		l.strandedSince = now
	case now.Sub(l.strandedSince) >= PetitionInterval:
		l.strandedSince = now
		causes = append(causes, "the leader cannot reach followers that are not fenced")
	}
	if len(causes) > 0 {
		petition := l.newPetition(AlterISR, strings.Join(causes, "; "))
		petition.Enter, petition.Leave, petition.Silent = change.Enter, change.Leave, change.Silent
		l.ask(petition, now)
	}
}
