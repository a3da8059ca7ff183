package shard

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/replica"
)

// readBytes is how much of the log is read at a time.
const readBytes = 256 << 10

// replayed is what a partition's log amounts to.
type replayed[R Request, S comparable] struct {
	machines map[string]Machine[R, S]
	open     openTransactions
	records  int
	end      batch.Offset
}

func (r *replayed[R, S]) machine(key string, create func(string) Machine[R, S]) Machine[R, S] {
	if r.machines[key] == nil {
		r.machines[key] = create(key)
	}
	return r.machines[key]
}

// What a loader receives.
type (
	loadDue struct{}
	// answer is its replica's, to the one request that it has out.
	answer[T any] struct {
		result T
		err    error
	}
)

// loader is the actor that builds the wanted machines from the log, so that its
// parent can go on answering. It tries for as long as the replica refuses, as one
// does that is between two epochs; any other error means that the log cannot be understood.
type loader[R Request, S comparable] struct {
	shard  *shard[R, S]
	wanted func(key string) bool
	// done is called once, and must not block.
	done func(*replayed[R, S], error)

	ctx    *actors.Context
	result *replayed[R, S]
	next   batch.Offset
	buffer []byte
}

func (s *shard[R, S]) load(parent *actors.Context, wanted func(key string) bool, done func(*replayed[R, S], error)) {
	parent.Spawn(actors.Spec{
		Name: "loader of " + parent.Self().Name(), Temporary: true,
		New:    func() actors.Actor { return &loader[R, S]{shard: s, wanted: wanted, done: done} },
		Failed: func(cause error, _ int) { done(nil, cause) },
	})
}

func (l *loader[R, S]) Start(ctx *actors.Context) error {
	l.ctx = ctx
	return l.Receive(loadDue{})
}

func (*loader[R, S]) Stop(error) {}

func (l *loader[R, S]) Receive(message any) error {
	switch message := message.(type) {
	case loadDue:
		l.shard.rebuffed.Store(false)
		// Our predecessor may have acknowledged anything that the log holds.
		l.shard.Replicas.Send(&replica.Append{Partition: l.shard.partition, LeaderEpoch: l.shard.epoch, Reply: replyTo[replica.Produced](l.ctx.Self())})
	case answer[replica.Produced]:
		if !l.refused(message.err) {
			l.result = &replayed[R, S]{machines: map[string]Machine[R, S]{}, open: openTransactions{}, end: message.result.BaseOffset}
			l.next = message.result.LogStartOffset
			l.readOn(nil)
		}
	case answer[replica.Fetched]:
		if !l.refused(message.err) {
			l.readOn(l.take(message.result.Records))
		}
	}
	return nil
}

func replyTo[T any](self *actors.Ref) replica.Reply[T] {
	return func(result T, err error) { self.Send(answer[T]{result, err}) }
}

func (l *loader[R, S]) refused(err error) bool {
	if err != nil {
		l.shard.rebuffed.Store(true)
		l.ctx.After(retryInterval, loadDue{})
	}
	return err != nil
}

func (l *loader[R, S]) readOn(err error) {
	if err != nil || l.next >= l.result.end {
		l.done(l.result, err)
		l.ctx.Self().Stop()
		return
	}
	l.shard.Replicas.Send(&replica.Fetch{
		Partition: l.shard.partition, CurrentLeaderEpoch: l.shard.epoch, LastFetchedEpoch: batch.NoLeaderEpoch,
		Offset: l.next, MaxBytes: readBytes, Verified: true, Reply: replyTo[replica.Fetched](l.ctx.Self()),
	})
}

func (l *loader[R, S]) take(region log.Region) error {
	topic, index := l.shard.Topic, l.shard.partition.Index
	if region.Size() == 0 {
		return fmt.Errorf("%s/%d has no batch in [%d,%d)", topic, index, l.next, l.result.end)
	}
	l.buffer = slices.Grow(l.buffer[:0], region.Size())[:region.Size()]
	if _, err := region.ReadAt(l.buffer, 0); errors.Is(err, log.ErrStale) {
		return nil // Compaction has rewritten the segment.
	} else if err != nil {
		return err
	}
	if err := l.shard.apply(l.buffer, l.result, l.wanted); err != nil {
		return fmt.Errorf("replay %s/%d from offset %d: %w", topic, index, l.next, err)
	}
	l.next = region.EndOffset()
	return nil
}

func (r *Runtime[R, S]) apply(run []byte, into *replayed[R, S], wanted func(string) bool) error {
	for len(run) > 0 {
		stored, rest, err := batch.Next(run)
		if err == nil {
			err = stored.Verify()
		}
		switch {
		case err != nil:
		case stored.Header().Control:
			err = into.applyMarker(stored)
		default:
			err = r.applyRecords(stored, into, wanted)
		}
		if err != nil {
			return err
		}
		run = rest
	}
	return nil
}

func (r *Runtime[R, S]) applyRecords(stored batch.Batch, into *replayed[R, S], wanted func(string) bool) error {
	records, err := stored.Records()
	if err != nil {
		return err
	}
	header := stored.Header()
	for _, record := range records {
		key, known := r.Owner(record.Key)
		if !known || !wanted(key) {
			continue
		}
		if machine := into.machine(key, r.New); header.Transactional {
			into.open.note(batch.Producer{ID: header.ProducerID, Epoch: header.ProducerEpoch}, key)
			err = machine.(Participant).ReplayPending(header.ProducerID, record)
		} else {
			err = machine.Replay(record)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", ActorName(r.Noun, key), err)
		}
		into.records++
	}
	return nil
}

func (r *replayed[R, S]) applyMarker(stored batch.Batch) error {
	marker, found, err := stored.Marker()
	if open := r.open[marker.Producer.ID]; found && open != nil {
		delete(r.open, marker.Producer.ID)
		for key := range open.keys {
			endTransaction(r.machines[key], marker)
		}
	}
	return err
}
