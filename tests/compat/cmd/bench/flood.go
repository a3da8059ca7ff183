package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

// floodProducers is enough to keep Kafka busy, which serves a connection's requests one at a time.
const floodProducers = 8

// A flood writes to a new topic as fast as the brokers acknowledge.
type flood struct {
	shape
	// crowd, if set, is how many producers there are, each with one partition and one request at
	// a time. Otherwise each request of floodProducers has a batch for all that its broker leads.
	crowd      int
	partitions int32 // 0 for load.Partitions
	anonymous  bool
	configs    map[string]string
}

// A flooding is a flood's topic and producers.
type flooding struct {
	topic    topic
	template template
	streams  []*stream
	depth    int
	// acked counts the records, with those that were not timed.
	acked atomic.Int64
}

var topicsMade atomic.Int32

// open returns once every producer has had an answer, so that no round times a topic's start.
func (f flood) open(ctx context.Context, c *cluster.Cluster) (*flooding, error) {
	t := topic{c, fmt.Sprint("flood", topicsMade.Add(1)), load.Partitions}
	if f.partitions > 0 {
		t.partitions = f.partitions
	}
	if err := c.CreateTopic(ctx, t.name, t.partitions, f.configs); err != nil {
		return nil, err
	}
	if err := t.touchAnew(ctx); err != nil {
		return nil, err
	}
	w := &flooding{topic: t, template: f.template(), depth: maxInFlight}
	if f.crowd > 0 {
		w.depth = 1
	}
	w.acked.Store(int64(t.partitions))
	err := w.connect(ctx, f)
	for _, s := range w.streams {
		if err == nil {
			err = s.during(ctx, func() error { return errors.Join(s.send(), w.await(s)) })
		}
	}
	if err != nil {
		w.hangUp()
		return nil, err
	}
	return w, nil
}

func (w *flooding) connect(ctx context.Context, f flood) error {
	led, err := w.topic.leaders(ctx)
	if err != nil {
		return err
	}
	brokers, producers := w.topic.cluster.Brokers, floodProducers
	if f.crowd > 0 {
		producers = f.crowd
	}
	for n := range producers {
		producer := anonymous
		if !f.anonymous {
			if producer, err = newIdentity(ctx, brokers[0]); err != nil {
				return err
			}
		}
		for i, partitions := range led {
			if len(partitions) == 0 || f.crowd > 0 && i != n%cluster.Size {
				continue
			}
			if f.crowd > 0 {
				partitions = partitions[n/cluster.Size%len(partitions):][:1]
			}
			s, err := newStream(ctx, brokers[i].Addr, w.topic.name, partitions, producer, w.template)
			if err != nil {
				return err
			}
			w.streams = append(w.streams, s)
		}
	}
	return nil
}

func (w *flooding) await(s *stream) error {
	w.acked.Add(int64(len(s.batches)) * int64(s.count))
	return s.await()
}

// requestBytes is what one request stores in a replica.
func (w *flooding) requestBytes() int64 { return int64(len(w.streams[0].batches)) * w.template.size() }

// write stores about so many bytes in a replica, and returns how many records that took.
func (w *flooding) write(ctx context.Context, bytes int64) (records int64, _ error) {
	var left atomic.Int64
	left.Store(bytes / w.requestBytes())
	before := w.acked.Load()
	err := w.each(ctx, func(s *stream) error {
		return pipeline(w.depth, func() bool { return left.Add(-1) >= 0 }, s.send, func() error { return w.await(s) })
	})
	return w.acked.Load() - before, err
}

func (w *flooding) each(ctx context.Context, work func(*stream) error) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, s := range w.streams {
		running.Go(func() error { return s.during(ctx, func() error { return work(s) }) })
	}
	return running.Wait()
}

func (w *flooding) hangUp() {
	for _, s := range w.streams {
		s.Close()
	}
}

// check fails unless the high watermarks add up to what was acknowledged.
func (w *flooding) check(ctx context.Context) error {
	committed, err := w.topic.committed(ctx)
	if acked := w.acked.Load(); err == nil && committed != acked {
		err = fmt.Errorf("%d records were acknowledged but %d are committed", acked, committed)
	}
	return err
}

// during lends a new flooding to brokers at rest, for so many bytes. Then it checks the topic, and deletes it.
func (f flood) during(ctx context.Context, c *cluster.Cluster, bytes int64, work func(*flooding) error) error {
	w, err := f.open(ctx, c)
	if err != nil {
		return err
	}
	defer w.hangUp()
	if err := settle(ctx, c); err != nil {
		return err
	}
	if err := touchMemory(cluster.Size * bytes); err != nil {
		return err
	}
	if err := work(w); err != nil {
		return err
	}
	if err := errors.Join(w.topic.checkUndisturbed(ctx), w.check(ctx)); err != nil {
		return err
	}
	return w.topic.delete(ctx)
}

// A floodCost is what a flood wrote, and what that took.
type floodCost struct {
	cost
	records, values int64
}

func (f floodCost) recordsPerSecond() float64 { return float64(f.records) / f.elapsed.Seconds() }

func (f floodCost) megabytesPerSecond() float64 {
	return float64(f.values) / megabyte / f.elapsed.Seconds()
}

func (f flood) run(ctx context.Context, c *cluster.Cluster, bytes int64) (found floodCost, _ error) {
	err := f.during(ctx, c, bytes, func(w *flooding) (err error) {
		found.cost, err = costOf(c, func() (err error) {
			found.records, err = w.write(ctx, bytes)
			return err
		})
		return err
	})
	found.values = found.records * int64(f.recordSize)
	return found, err
}
