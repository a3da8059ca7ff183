package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// rollCallPatience bounds the verdicts that wait. Once the oldest has waited this long
// no more are taken, since its client is about to give up and ask again.
const rollCallPatience = 5 * time.Second

// verdict is an answer that rests on our log being the whole of the partition, and that
// a client acts on for good. A leader that was deposed unawares lacks what its successor
// has stored. It would tell a producer of a gap, which means that records were lost, or
// a consumer that it is past the end, which makes it read them all again.
//
// So a verdict waits for a roll call. Whoever could commit a record has then
// answered in our epoch after the request came, so no successor had been elected.
type verdict struct {
	rollCall RollCall
	since    time.Time
	give     func()
	withdraw func(error)
}

// onceConfirmed gives a verdict after a roll call, or else fails the request with an error
// that clients retry. Below the minimum no follower can confirm us, and consumers must still
// learn of a log that an unclean election has cut, so there it is enough to hear the controller.
func onceConfirmed[T any](l *leader, reply *Reply[T], give func(), now time.Time) {
	if l.belowMinISR() && !l.view.ControllerSilent {
		give()
		return
	}
	if len(l.verdicts) > 0 && now.Sub(l.verdicts[0].since) >= rollCallPatience {
		reply.fail(refusal.New(kerr.NotLeaderForPartition,
			"%v cannot confirm that it leads: a roll call has been open for over %v", l.view.Self.ID, rollCallPatience))
		return
	}
	l.rollCall++
	l.verdicts = append(l.verdicts, verdict{rollCall: l.rollCall, since: now, give: give, withdraw: reply.fail})
	l.passVerdicts(now)
}

func (l *leader) passVerdicts(now time.Time) {
	switch partition := l.view.Partition; {
	case len(l.verdicts) == 0:
	case l.belowMinISR():
		l.withdrawVerdicts(refusal.New(kerr.NotLeaderForPartition, "%v cannot confirm that it leads: %s", l.view.Self.ID, l.describeShortISR()))
	case !partition.Adopting():
		answered := agreed(l, l.rollCall, func(p *progress) RollCall { return p.rollCall }, now)
		due := 0
		for ; due < len(l.verdicts) && l.verdicts[due].rollCall <= answered; due++ {
			l.verdicts[due].give()
		}
		if l.verdicts = slices.Delete(l.verdicts, 0, due); len(l.verdicts) > 0 {
			l.callRoll(now)
		}
	}
}

// callRoll keeps at most one probe on its way to each follower, however many verdicts wait.
func (l *leader) callRoll(now time.Time) {
	for _, follower := range l.followers {
		if l.reachable(follower) && !follower.probing && follower.rollCall < l.rollCall {
			follower.probing = true
			l.push(follower, log.Region{}, now)
		}
	}
}

// truant reports whether a follower has kept a verdict waiting for the whole lag time. On a
// quiet partition one that is stuck is never behind, and so nothing else would end the wait.
func (l *leader) truant(follower *progress, now time.Time) bool {
	return len(l.verdicts) > 0 && follower.rollCall < l.verdicts[0].rollCall && now.Sub(l.verdicts[0].since) > l.view.MaxLag
}

func (l *leader) withdrawVerdicts(err error) {
	for _, verdict := range l.verdicts {
		verdict.withdraw(err)
	}
	l.verdicts = nil
}
