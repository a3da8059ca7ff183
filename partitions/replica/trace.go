package replica

import (
	"fmt"
	"strconv"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

func traced(epoch batch.LeaderEpoch, from, to batch.Offset) *bus.Offsets {
	return &bus.Offsets{LeaderEpoch: int32(epoch), From: int64(from), To: int64(to)}
}

// traceAppend has no request for what a coordinator writes.
func (l *leader) traceAppend(b batch.Batch, base batch.Offset, request *Produce) {
	if !l.effects.Traces(l.view.Topic) {
		return
	}
	epoch, end := l.view.Partition.LeaderEpoch, l.log.EndOffset()
	summary := bus.Summary{
		About: catalog.About(l.view.Topic, l.view.Partition.ID.Index), Write: request.traced(),
		Offsets: traced(epoch, base, end), Detail: fmt.Sprintf("epoch=%d offsets=[%d,%d)", epoch, base, end),
	}
	header := b.Header()
	if header.ProducerID != batch.NoProducerID {
		summary.About["producer"] = strconv.FormatInt(int64(header.ProducerID), 10)
	}
	if header.Control {
		summary.Detail += " marker"
	}
	for _, follower := range l.followers {
		summary.Offsets.Followers = append(summary.Offsets.Followers, follower.id)
	}
	l.effects.Trace("append", summary)
}

// traceWatermark comes before the watermark moves, and so before any reply that it frees.
func (l *leader) traceWatermark(to batch.Offset) {
	if !l.effects.Traces(l.view.Topic) {
		return
	}
	epoch := l.view.Partition.LeaderEpoch
	summary := bus.Summary{
		About:   catalog.About(l.view.Topic, l.view.Partition.ID.Index),
		Offsets: traced(epoch, l.highWatermark, to), Detail: fmt.Sprintf("epoch=%d high-watermark=%d", epoch, to),
	}
	for _, follower := range l.followers {
		if follower.acknowledged >= to {
			summary.Offsets.Followers = append(summary.Offsets.Followers, follower.id)
		}
	}
	l.effects.Trace("watermark", summary)
}

func (r *Produce) traced() *bus.Write {
	if r == nil {
		return nil
	}
	return &bus.Write{ID: r.TraceID, Acks: r.Acks.String()}
}

func (a Acks) String() string {
	if a == AcksAll {
		return "all"
	}
	return strconv.Itoa(int(a))
}
