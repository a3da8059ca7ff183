package replica

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// produce appends a batch, or finds that it has before, and parks the request
// until as many replicas as it asks for have it.
func (l *leader) produce(request *Produce, now time.Time) error {
	header := request.Batch.Header()
	stored, duplicate, err := l.admit(request, header, now)
	switch {
	case kerr.IsRetriable(err):
		request.Reply.fail(err)
		return nil
	case err != nil:
		l.refuse(request, header.ProducerID, err, now)
		return nil
	case duplicate:
		// The original may not be committed yet, so the retry waits as it would.
		l.noteDuplicate(request, header, stored)
	default:
		if stored, err = l.append(request.Batch, request, now); err != nil {
			return err
		}
	}

	answer := Produced{BaseOffset: stored.BaseOffset, LogAppendTime: batch.NoTimestamp, LogStartOffset: l.log.StartOffset()}
	if l.view.Settings.LogAppendTime {
		answer.LogAppendTime = stored.Timestamp
	}
	queue := &l.unflushed
	if request.Acks == AcksAll {
		queue = &l.uncommitted
	}
	request.release()
	queue.add(waiter{end: stored.EndOffset, reply: &request.Reply, answer: answer})
	l.flushDue = true
	return nil
}

func (l *leader) admit(request *Produce, header batch.Header, now time.Time) (original log.Stored, duplicate bool, err error) {
	if err := l.checkRoom(); err != nil {
		return original, false, err
	}
	switch {
	case request.Acks == AcksAll && l.belowMinISR():
		return original, false, refusal.New(kerr.NotEnoughReplicas, "acks=all is refused: %s", l.describeShortISR())
	case header.ProducerID == batch.NoProducerID:
		return original, false, nil
	case request.Overtaking && !l.log.KnowsProducer(header.ProducerID, now):
		return original, false, refusal.New(kerr.OutOfOrderSequenceNumber,
			"sequence %d of producer %d has overtaken an earlier batch that was refused", header.BaseSequence, header.ProducerID)
	}
	return l.log.CheckSequence(header, now)
}

// append takes the request, if there is one, only for the trace.
func (l *leader) append(b batch.Batch, request *Produce, now time.Time) (log.Stored, error) {
	base := l.log.EndOffset()
	for _, follower := range l.followers {
		follower.observe(base, now) // One that is level starts to lag now, not when it last acked.
	}
	if l.view.Settings.LogAppendTime {
		b.StampAppendTime(batch.Timestamp(now.UnixMilli()))
	}
	b.Assign(base, l.view.Partition.LeaderEpoch)
	if err := l.log.Append(b, now); err != nil {
		return log.Stored{}, err
	}
	l.traceAppend(b, base, request)
	return log.Stored{BaseOffset: base, EndOffset: l.log.EndOffset(), Timestamp: b.Header().MaxTimestamp}, nil
}

// refuse gives a producer an answer that it takes as final.
func (l *leader) refuse(request *Produce, producer batch.ProducerID, err error, now time.Time) {
	request.release()
	onceConfirmed(l, &request.Reply, func() {
		decision := l.decision("refused-batch", slog.LevelDebug, err.Error(), "refused a batch of producer %d", producer)
		decision.About["producer"] = strconv.FormatInt(int64(producer), 10)
		l.effects.Decide(decision)
		request.Reply.fail(err)
	}, now)
}

func (l *leader) noteDuplicate(request *Produce, header batch.Header, original log.Stored) {
	cause := fmt.Sprintf("producer %d sent sequence %d again", header.ProducerID, header.BaseSequence)
	decision := l.decision("duplicate", slog.LevelDebug, cause,
		"dropped a retry of offsets [%d,%d)", original.BaseOffset, original.EndOffset)
	decision.About["producer"] = strconv.FormatInt(int64(header.ProducerID), 10)
	decision.Write, decision.Offsets = request.traced(), traced(l.view.Partition.LeaderEpoch, original.BaseOffset, original.EndOffset)
	l.effects.Decide(decision)
}

// waiter is a write whose answer is due once some offset reaches its end.
type waiter struct {
	end    batch.Offset
	reply  *Reply[Produced]
	answer Produced
}

// waiters are ordered by their ends.
type waiters []waiter

func (w *waiters) add(added waiter) {
	at := len(*w)
	for at > 0 && (*w)[at-1].end > added.end {
		at-- // Only a duplicate goes anywhere but last.
	}
	*w = slices.Insert(*w, at, added)
}

func (w *waiters) release(upTo batch.Offset) {
	due := 0
	for ; due < len(*w) && (*w)[due].end <= upTo; due++ {
		(*w)[due].reply.send((*w)[due].answer, nil)
	}
	*w = slices.Delete(*w, 0, due)
}

func (w *waiters) fail(err error) {
	for _, waiter := range *w {
		waiter.reply.fail(err)
	}
	*w = nil
}
