package shard

import (
	"slices"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/replica"
)

const (
	// maxAppends is how many appends may await their commit. What comes meanwhile
	// shares the next, so batches grow with the load and never wait for a timer.
	maxAppends = 2
	// batchBytes is where an append takes no further entry. One entry may pass it.
	batchBytes = 512 << 10
	// maxBacklog is the bytes of entries at which a shard takes no more. Callers
	// time out and come again, so nothing else bounds them while a disk hangs.
	maxBacklog = 16 << 20
	// entryCost is about what an entry and its caller hold beside the records.
	entryCost = 1 << 10
)

// flush queues behind the entries that are already in the shard's mailbox.
type flush struct{}

// entry is the outcome of one step, from its machine's actor until it is committed.
type entry[R Request, S comparable] struct {
	seat    *seat[R, S]
	records []batch.Record
	cuts    []int
	// producer is whose transaction the records are part of, or NoProducer.
	producer batch.Producer
	// marker takes the place of a seat and records.
	marker    batch.Batch
	replies   []func(error)
	decisions []bus.Decision

	// reports means that the rest is set: the machine as the step left it, and
	// the last turn that it had seen.
	reports bool
	summary S
	exists  bool
	turn    uint64
}

func (e *entry[R, S]) reply(err error) {
	replies := e.replies
	e.replies = nil
	for _, reply := range replies {
		reply(err)
	}
}

func (e *entry[R, S]) cost() int {
	cost := entryCost
	for _, record := range e.records {
		cost += len(record.Key) + len(record.Value)
	}
	return cost
}

// Refuse implements actors.Request.
func (e *entry[R, S]) Refuse() { e.reply(errNotCoordinator) }

// journal turns a shard's entries into appends, and publishes them in order.
type journal[R Request, S comparable] struct {
	shard *shard[R, S]
	// entries begins with those that have been sent, which is the first sent of them.
	entries []*entry[R, S]
	sent    int
	appends int
	// backlog is the cost of the machines' entries.
	backlog int
	// end is where the log ends once all that is sent is stored.
	end         batch.Offset
	flushQueued bool
}

func (j *journal[R, S]) add(added *entry[R, S]) {
	switch {
	case added.seat.shard != j.shard:
		added.Refuse() // It rests on the state of an incarnation that has failed.
	case len(added.records) == 0 && added.seat.uncommitted == 0:
		j.shard.publish(added)
	default:
		j.backlog += added.cost()
		added.seat.uncommitted++
		j.enqueue(added)
	}
}

func (j *journal[R, S]) enqueue(added *entry[R, S]) {
	j.entries = append(j.entries, added)
	if !j.flushQueued {
		j.flushQueued = true
		j.shard.self.Send(flush{})
	}
}

func (j *journal[R, S]) flush() {
	j.flushQueued = false
	for j.appends < maxAppends {
		if j.sent == 0 {
			j.publishReads()
		}
		batches, count := j.nextBatches(timestampOf(j.shard.ctx.Now()))
		if len(batches) == 0 {
			return
		}
		s, at := j.shard, j.end
		for _, next := range batches {
			j.end += batch.Offset(next.Header().Count)
		}
		s.Replicas.Send(&replica.Append{
			Partition: s.partition, LeaderEpoch: s.epoch, At: at, Batches: batches,
			Reply: func(_ replica.Produced, err error) { s.post(func() { j.appended(count, err) }) },
		})
		j.sent += count
		j.appends++
	}
}

// nextBatches stores so many of the unsent entries. Neighbours share a batch
// unless they belong to different transactions.
func (j *journal[R, S]) nextBatches(now batch.Timestamp) (batches []batch.Batch, count int) {
	var (
		records  []batch.Record
		producer batch.Producer
		// size is of all the records, and sealed of those in batches.
		size, sealed int
	)
	seal := func() {
		if len(records) > 0 {
			batches, records, sealed = append(batches, batch.Build(records, producer, now)), records[:0], size
		}
	}
	for _, next := range j.entries[j.sent:] {
		if size >= batchBytes {
			break
		}
		count++
		if next.marker != nil {
			seal()
			batches = append(batches, next.marker)
		} else if len(next.records) > 0 && next.producer != producer {
			seal()
			producer = next.producer
		}
		for i, record := range next.records {
			if _, cut := slices.BinarySearch(next.cuts, i); cut && size-sealed >= batchBytes {
				seal()
			}
			records, size = append(records, record), size+len(record.Key)+len(record.Value)
		}
	}
	seal()
	return batches, count
}

// appended takes the answer to the oldest append. A refusal may overtake it, but
// then ends the shard.
func (j *journal[R, S]) appended(count int, err error) {
	if err != nil {
		j.shard.resign(err)
		return
	}
	j.sent -= count
	j.appends--
	j.publish(count)
	j.flush()
}

// publishReads publishes the entries that waited only for those before them.
func (j *journal[R, S]) publishReads() {
	count := slices.IndexFunc(j.entries, func(e *entry[R, S]) bool { return len(e.records) > 0 || e.marker != nil })
	if count < 0 {
		count = len(j.entries)
	}
	j.publish(count)
}

func (j *journal[R, S]) publish(count int) {
	for _, done := range j.entries[:count] {
		if done.marker != nil {
			done.reply(nil)
			continue
		}
		done.seat.uncommitted--
		j.backlog -= done.cost()
		j.shard.publish(done)
	}
	j.entries = slices.Delete(j.entries, 0, count)
}

func (j *journal[R, S]) fail() {
	for _, lost := range j.entries {
		lost.Refuse()
	}
}
