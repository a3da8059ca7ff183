package replica

import (
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// verdict is a refusal that rests on our log, and that a producer takes as final. A
// leader that was deposed unawares lacks what its successor has stored, and would take
// the next batch for a gap, which tells the producer that records were lost.
//
// So a verdict waits for a roll call. Whoever could commit a record has then
// answered in our epoch after the batch came, so no successor had been elected.
type verdict struct {
	rollCall RollCall
	producer batch.ProducerID
	reply    *Reply[Produced]
	refusal  error
}

func (l *leader) holdVerdict(request *Produce, producer batch.ProducerID, err error, now time.Time) {
	l.rollCall++
	request.release()
	l.verdicts = append(l.verdicts, verdict{rollCall: l.rollCall, producer: producer, reply: &request.Reply, refusal: err})
	l.passVerdicts(now)
}

func (l *leader) passVerdicts(now time.Time) {
	switch partition := l.view.Partition; {
	case len(l.verdicts) == 0, partition.Quorum != partition.WantedQuorum:
	case l.belowMinISR():
		l.withdrawVerdicts(refusal.New(kerr.NotEnoughReplicas, "the batch cannot be judged: %s", l.describeShortISR()))
	default:
		answered := agreed(l, l.rollCall, func(p *progress) RollCall { return p.rollCall }, now)
		due := 0
		for ; due < len(l.verdicts) && l.verdicts[due].rollCall <= answered; due++ {
			l.pronounce(l.verdicts[due])
		}
		if l.verdicts = slices.Delete(l.verdicts, 0, due); len(l.verdicts) > 0 {
			l.callRoll(now)
		}
	}
}

// callRoll keeps at most one probe on its way to each follower, however many batches are refused.
func (l *leader) callRoll(now time.Time) {
	for _, follower := range l.followers {
		if l.reachable(follower) && !follower.probing && follower.rollCall < l.rollCall {
			follower.probing = true
			l.push(follower, log.Region{}, now)
		}
	}
}

func (l *leader) pronounce(v verdict) {
	decision := l.decision("refused-batch", slog.LevelDebug, v.refusal.Error(), "refused a batch of producer %d", v.producer)
	decision.About["producer"] = strconv.FormatInt(int64(v.producer), 10)
	l.effects.Decide(decision)
	v.reply.fail(v.refusal)
}

// withdrawVerdicts gives every waiting producer a retriable error in place of its verdict.
func (l *leader) withdrawVerdicts(err error) {
	for _, verdict := range l.verdicts {
		verdict.reply.fail(err)
	}
	l.verdicts = nil
}
