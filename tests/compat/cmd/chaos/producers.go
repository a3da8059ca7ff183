package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/checker"
)

// A producer is one idempotent client, under the name by which the history knows it.
type producer struct {
	*clients
	client *kgo.Client
	name   string
}

// send names a write, notes it, and sends it without waiting. The name is a header, since a tombstone has no value.
func (p producer) send(ctx context.Context, write *checker.Write, done func(*kgo.Record, error)) {
	write.Name, write.Producer, write.Durable = checker.Name(p.unique(p.name)), p.name, true
	p.history.Send(write)
	record := &kgo.Record{
		Topic: write.Partition.Topic, Partition: write.Partition.Index, Key: []byte(write.Key),
		Headers: []kgo.RecordHeader{{Key: "name", Value: []byte(write.Name)}},
	}
	if !write.Tombstone {
		record.Value = []byte("value")
	}
	p.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		if err == nil {
			p.history.Acknowledge(write, checker.Offset(record.Offset))
			p.tally.add(recordsAcknowledged, 1)
		} else {
			err = fmt.Errorf("%v refused %s: %w", write.Partition, write.Name, err)
		}
		done(record, err)
	})
}

// sendAll returns once every write has its answer, or ctx ends: a client whose own
// context has ended answers nothing more until it is closed.
func (p producer) sendAll(ctx context.Context, writes []*checker.Write) error {
	answers := make(chan error, len(writes))
	for _, write := range writes {
		p.send(ctx, write, func(_ *kgo.Record, err error) { answers <- err })
	}
	var first error
	for range writes {
		select {
		case err := <-answers:
			first = cmp.Or(first, err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return first
}

// recordOf names a marker by all that its replicas must agree on.
func recordOf(record *kgo.Record) checker.Record {
	name := fmt.Sprintf("marker %x of producer %d in epoch %d", record.Key, record.ProducerID, record.ProducerEpoch)
	if len(record.Headers) > 0 {
		name = string(record.Headers[0].Value)
	}
	return checker.Record{Offset: checker.Offset(record.Offset), Name: checker.Name(name)}
}

// produce sends at every tick, whether or not the last writes were answered. It retries
// for ever, so no fault excuses a refusal.
func (c *clients) produce(s *shift, next func() []*checker.Write) {
	// What piles up in a long outage must still fit the smallest segment.
	p := producer{c, c.connect(s.ctx, kgo.ProducerBatchMaxBytes(2048)), c.unique("producer")}
	defer p.client.Close()
	for s.rest(c.tick) {
		for _, write := range next() {
			p.send(s.ctx, write, func(_ *kgo.Record, err error) {
				if err != nil && s.ctx.Err() == nil {
					c.fail(err)
				}
			})
		}
	}
	_ = p.client.Flush(s.ctx) // It fails only if the shift is cancelled, which its owner knows.
}

func (c *clients) plainWrites() (writes []*checker.Write) {
	for index := range int32(partitions) {
		writes = append(writes, &checker.Write{Partition: checker.Partition{Topic: plainTopic, Index: index}})
	}
	return writes
}

func (c *clients) keyedWrites() []*checker.Write {
	value, other := c.keyedWrite(), c.keyedWrite()
	other.Tombstone = rand.IntN(2) == 0
	return []*checker.Write{value, other}
}

// keyedWrite draws its key from a window that moves on. So a key is written about ten
// times and then left, and no later write can hide the loss of its last value or tombstone.
func (c *clients) keyedWrite() *checker.Write {
	key := int32(time.Since(c.began)/(5*c.tick)) + rand.Int32N(12)
	return &checker.Write{Partition: checker.Partition{Topic: compactedTopic, Index: key % partitions}, Key: fmt.Sprint(key)}
}
