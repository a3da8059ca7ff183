package replica

// Only a leader decides to delete records, by retention or at a client's word.
// Its start offset travels in every push, so that all replicas come to share it.

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// DeleteRecords raises a partition's start offset. It is answered, with the
// lowest start among the replicas on active brokers, once that has reached Below.
type DeleteRecords struct {
	Partition catalog.PartitionID
	// Below is NoOffset for the high watermark.
	Below batch.Offset
	// Until is when the request may be forgotten.
	Until time.Time
	Reply Reply[batch.Offset]
}

func (r *DeleteRecords) target() catalog.PartitionID { return r.Partition }

// Refuse implements actors.Request.
func (r *DeleteRecords) Refuse() { r.Reply.fail(errUnavailable) }

// Expire deletes the committed records that retention lets go, if the replica leads.
func (r *Replica) Expire(now time.Time) error {
	if r.leader == nil {
		return nil
	}
	below, cause := r.log.Expired(r.highWatermark, now)
	return r.leader.raiseStart(below, cause, now)
}

func (l *leader) deleteRecords(request *DeleteRecords, now time.Time) error {
	if err := l.checkDeletion(request.Below); err != nil {
		request.Reply.fail(err)
		return nil
	}
	if request.Below == batch.NoOffset {
		request.Below = l.highWatermark
	}
	if err := l.raiseStart(request.Below, "a client sent DeleteRecords", now); err != nil {
		return err
	}
	l.deletions = slices.DeleteFunc(l.deletions, func(old *DeleteRecords) bool { return old.Until.Before(now) })
	l.deletions = append(l.deletions, request)
	l.answerDeletions()
	return nil
}

func (l *leader) checkDeletion(below batch.Offset) error {
	switch settings := l.view.Settings; {
	case settings.Compact && !settings.Delete:
		return refusal.New(kerr.PolicyViolation, "the cleanup.policy of %s is compact, without delete", l.view.Topic)
	case l.highWatermark < l.epochStart && (below == batch.NoOffset || l.highWatermark < below && below <= l.epochStart):
		// Our predecessor's watermark may have been further on.
		return refusal.New(kerr.LeaderNotAvailable,
			"the high watermark, %d, has yet to reach the start of the leader's epoch, %d", l.highWatermark, l.epochStart)
	case below < batch.NoOffset || below > l.highWatermark:
		return refusal.New(kerr.OffsetOutOfRange, "offset %d is not between 0 and the high watermark, %d", below, l.highWatermark)
	}
	return nil
}

// adoptStart finishes a deletion that an earlier leader made while we were away.
func (l *leader) adoptStart(now time.Time) error {
	for _, follower := range l.followers {
		if l.log.StartOffset() < follower.start && follower.start <= l.highWatermark {
			return l.raiseStart(follower.start, fmt.Sprintf("%v deleted them under an earlier leader", follower.id), now)
		}
	}
	return nil
}

func (l *leader) raiseStart(start batch.Offset, cause string, now time.Time) error {
	if start <= l.log.StartOffset() {
		return nil
	}
	if err := l.deleteBelow(start, cause, now); err != nil {
		return err
	}
	for _, follower := range l.followers {
		if l.unconfirmed(follower) {
			l.push(follower, log.Region{}, now)
		}
	}
	return nil
}

func (r *Replica) deleteBelow(start batch.Offset, cause string, now time.Time) error {
	before := r.log.StartOffset()
	deleted, err := r.log.DeleteBelow(start, now)
	if err == nil {
		r.effects.Decide(r.decision("deletion", slog.LevelInfo, cause,
			"deleted offsets [%d,%d); segments=%d bytes=%d", before, start, deleted.Segments, deleted.Bytes))
	}
	return err
}

// deletions are the requests that wait for followers.
type deletions []*DeleteRecords

func (l *leader) answerDeletions() {
	if len(l.deletions) == 0 {
		return
	}
	lowest := l.log.StartOffset()
	for _, follower := range l.followers {
		// One that is sent no batches cannot move its start past its end, and need not.
		if emptied := l.withheld(follower) && follower.start == follower.end; l.view.Active[follower.id] != 0 && !emptied {
			lowest = min(lowest, follower.start)
		}
	}
	l.deletions = slices.DeleteFunc(l.deletions, func(request *DeleteRecords) bool {
		if request.Below <= lowest {
			request.Reply.send(lowest, nil)
		}
		return request.Below <= lowest
	})
}

func (d *deletions) fail(err error) {
	for _, request := range *d {
		request.Reply.fail(err)
	}
	*d = nil
}
