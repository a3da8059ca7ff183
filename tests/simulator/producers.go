package simulator

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/replica"
	"github.com/troupe/troupe/tests/checker"
)

// maxInFlight is the most that an idempotent producer may have.
const maxInFlight = 5

// keyLifetime is after how many records a key goes out of use, so that its last one must stay.
const keyLifetime = 15

// parcel is a batch, with what the checker knows of its records.
type parcel struct {
	writes []*checker.Write
	spec   batchtest.Spec
	acks   replica.Acks
	within producer.Transactional
}

// pack makes a batch of records like the model.
func (c *client) pack(model checker.Write, count int) *parcel {
	p := &parcel{acks: replica.AcksLeader, spec: batchtest.Spec{Transactional: model.Transaction != nil}}
	if model.Durable {
		p.acks = replica.AcksAll
	}
	for range count {
		write := model
		write.Name, write.Key = c.newName(), fmt.Sprintf("k%d", len(c.stamped)/keyLifetime+c.IntN(4))
		value := string(write.Name)
		if write.Tombstone = write.Partition.Topic == table && c.Chance(0.2); write.Tombstone {
			value = batchtest.Null
		}
		c.history.Send(&write)
		p.writes, p.spec.Keys, p.spec.Values = append(p.writes, &write), append(p.spec.Keys, write.Key), append(p.spec.Values, value)
		p.spec.Timestamps = append(p.spec.Timestamps, c.stamp(write.Name))
	}
	return p
}

// stamp returns a timestamp that no other record has, by which even a tombstone is known again.
func (w *world) stamp(name checker.Name) batch.Timestamp {
	stamp := batch.Timestamp(w.Now().Add(-w.Elapsed()-time.Minute).UnixMilli()) + batch.Timestamp(len(w.stamped))
	w.stamped[stamp] = name
	return stamp
}

func (p *parcel) String() string {
	names := make([]string, len(p.writes))
	for i, write := range p.writes {
		names[i] = string(write.Name)
	}
	return strings.Join(names, ",")
}

func (c *client) dispatch(p *parcel) *answer[replica.Produced] {
	partition := c.partition(p.writes[0].Partition)
	return send(c, partition.Leader, func(core *broker.Core, reply func(replica.Produced, error)) {
		core.Producers.Produce(&replica.Produce{Partition: partition.ID, Batch: batchtest.Build(p.spec), Acks: p.acks, Reply: reply}, p.within)
	})
}

func (c *client) collect(p *parcel, sent *answer[replica.Produced]) (replica.Produced, error) {
	produced, err := sent.wait(c)
	about := p.writes[0].Partition.String()
	if err != nil {
		c.whisper(about, "%v refuses %v: %v", sent.to, p, err)
		return produced, err
	}
	c.whisper(about, "%v acknowledges %v at offset %d, with acks=%d", sent.to, p, produced.BaseOffset, p.acks)
	for i, write := range p.writes {
		c.history.Acknowledge(write, checker.Offset(produced.BaseOffset)+checker.Offset(i))
		c.count("records acknowledged")
	}
	return produced, nil
}

func (c *client) deliver(p *parcel) (replica.Produced, error) { return c.collect(p, c.dispatch(p)) }

// producePlainly has no idempotence, and never retries.
func (c *client) producePlainly(topic string) {
	for ; ; c.rest() {
		if _, err := c.deliver(c.pack(checker.Write{Partition: c.somePartition(topic), Durable: c.Chance(0.4)}, 1+c.IntN(2))); err != nil {
			c.backOff()
		}
	}
}

func (c *client) drawProducerID() batch.ProducerID {
	id, _ := persist(c, func() (batch.ProducerID, error) {
		return call(c, pick(c.Scheduler, c.machines...).id, func(core *broker.Core, reply func(batch.ProducerID, error)) { core.Producers.DrawID(reply) })
	})
	if c.drawn[id] {
		c.fail("producer id %d was given out twice", id)
	}
	c.drawn[id] = true
	return id
}

// produceInOrder is an idempotent producer with several batches in flight. After a
// failure it sends again all from the first that is unacknowledged.
func (c *client) produceInOrder(where checker.Partition) {
	c.mayBeCredulous()
	for {
		next := batchtest.Producer{ID: c.drawProducerID()}
		var (
			window []*parcel
			begun  bool
			err    error
		)
		for err == nil || retriable(err) {
			for wanted := 1 + c.IntN(maxInFlight); len(window) < wanted; {
				p := c.pack(checker.Write{Partition: where, Durable: true, Producer: fmt.Sprint(next.ID)}, 1+c.IntN(2))
				p.spec.Producer, window = new(next), append(window, p)
				next.Sequence = next.Sequence.Add(int32(len(p.writes)))
			}
			sent := len(window)
			if window, err = c.flush(window); err != nil {
				c.backOff()
			}
			begun = begun || len(window) < sent
			c.rest()
		}
		// Only lost records leave a gap, or a first batch that was overtaken as its session crashed.
		if excused := !begun || c.history.Topics[where.Topic].Lossy; !excused || !errors.Is(err, kerr.OutOfOrderSequenceNumber) {
			c.fail("%s got %v", c.name, err)
		}
	}
}

func (c *client) flush(window []*parcel) (left []*parcel, err error) {
	sent := make([]*answer[replica.Produced], len(window))
	for i, p := range window {
		sent[i] = c.dispatch(p)
	}
	for i, p := range window {
		if _, err := c.collect(p, sent[i]); err != nil {
			return window[i:], err
		}
	}
	return nil, nil
}

func (c *client) deleteRecords(where checker.Partition) {
	for ; ; c.backOff() {
		c.sleep(c.Between(0, time.Second))
		page, err := c.fetch(where, c.start(where), checker.ReadUncommitted)
		if err != nil {
			continue
		}
		partition, below := c.partition(where), batch.Offset(c.Int64N(int64(page.HighWatermark)+1))
		c.history.Delete(where, checker.Offset(below))
		_, _ = call(c, partition.Leader, func(core *broker.Core, reply func(batch.Offset, error)) {
			core.Replicas.Send(&replica.DeleteRecords{Partition: partition.ID, Below: below, Until: c.Now().Add(time.Second), Reply: reply})
		})
	}
}
