package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// Append is a write by the coordinator that keeps its state in a partition. It
// is answered once it is committed. Unlike a Produce it outwaits a short ISR,
// since the coordinator has already acted on it.
type Append struct {
	Partition   catalog.PartitionID
	LeaderEpoch batch.LeaderEpoch
	// At is where the log must end, so that no write is stored after one that
	// was refused.
	At batch.Offset
	// With no Batches, At is ignored: the answer tells where the log ended, once
	// all of that is committed.
	Batches []batch.Batch
	Reply   Reply[Produced]
}

// Tenure is answered, with an error, when the replica stops serving as leader.
// It replaces any earlier one.
type Tenure struct {
	Partition   catalog.PartitionID
	LeaderEpoch batch.LeaderEpoch
	Reply       Reply[struct{}]
}

// Confirm is answered once a roll call has shown that the replica still leads.
type Confirm struct {
	Partition   catalog.PartitionID
	LeaderEpoch batch.LeaderEpoch
	Reply       Reply[struct{}]
}

func (r *Confirm) target() catalog.PartitionID { return r.Partition }
func (r *Append) target() catalog.PartitionID  { return r.Partition }
func (r *Tenure) target() catalog.PartitionID  { return r.Partition }

// Refuse implements actors.Request.
func (r *Append) Refuse() { r.Reply.fail(errUnavailable) }

// Refuse implements actors.Request.
func (r *Tenure) Refuse() { r.Reply.fail(errUnavailable) }

// Refuse implements actors.Request.
func (r *Confirm) Refuse() { r.Reply.fail(errUnavailable) }

func (l *leader) appendForCoordinator(request *Append, now time.Time) error {
	answer := Produced{BaseOffset: l.log.EndOffset(), LogAppendTime: batch.NoTimestamp, LogStartOffset: l.log.StartOffset()}
	if len(request.Batches) > 0 && request.At != answer.BaseOffset {
		request.Reply.fail(refusal.New(kerr.NotLeaderForPartition, "the log ends at offset %d, not at %d", answer.BaseOffset, request.At))
		return nil
	}
	for _, next := range request.Batches {
		if _, err := l.append(next, nil, now); err != nil {
			return err
		}
	}
	request.Batches = nil
	l.coordinated.add(waiter{end: l.log.EndOffset(), reply: &request.Reply, answer: answer})
	l.flushDue = true
	return nil
}
