package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// WriteMarker ends a producer's transaction, and is answered once that is committed.
type WriteMarker struct {
	Partition   catalog.PartitionID
	LeaderEpoch batch.LeaderEpoch
	Marker      batch.Marker
	Reply       Reply[Produced]
}

func (r *WriteMarker) target() catalog.PartitionID { return r.Partition }

// Refuse implements actors.Request.
func (r *WriteMarker) Refuse() { r.Reply.fail(errUnavailable) }

func (l *leader) writeMarker(request *WriteMarker, now time.Time) error {
	end, err := l.log.CheckMarker(request.Marker, now)
	if err == nil && l.belowMinISR() {
		err = refusal.New(kerr.NotEnoughReplicas, "the marker is refused: %s", l.describeShortISR())
	}
	if err != nil {
		request.Reply.fail(err)
		return nil
	}
	// A retry waits for the original, if that has yet to be committed.
	if end <= l.highWatermark {
		stored, err := l.append(request.Marker.Batch(batch.Timestamp(now.UnixMilli())), nil, now)
		if err != nil {
			return err
		}
		end = stored.EndOffset
	}
	l.uncommitted.add(waiter{end: end, reply: &request.Reply, answer: Produced{BaseOffset: end - 1}})
	l.flushDue = true
	return nil
}

// DescribeProducers asks any replica, leader or not, for the producers that its log knows.
type DescribeProducers struct {
	Partition catalog.PartitionID
	Reply     Reply[[]log.ProducerState]
}

func (r *DescribeProducers) target() catalog.PartitionID { return r.Partition }

// Refuse implements actors.Request.
func (r *DescribeProducers) Refuse() { r.Reply.fail(errUnavailable) }
