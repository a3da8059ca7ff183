package main

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const (
	backlogBytes  = 1500 * megabyte
	readingGroups = 3
)

var readRate = measure{"Three groups reading a backlog, MB/s", 0}

func backlogBenchmark(p plan) benchmark {
	bytes := p.scaled(backlogBytes)
	return benchmark{
		part: "read", name: "Reading a backlog", rounds: 5, warmUpSteps: 4, setUpBytes: bytes,
		warm: func(ctx context.Context, c *cluster.Cluster) (warmLoad, error) { return newBacklog(ctx, c, bytes) },
	}
}

// A backlog is a topic whose partitions are all of one length.
type backlog struct {
	topic  topic
	end    int64
	groups int
}

func newBacklog(ctx context.Context, c *cluster.Cluster, bytes int64) (*backlog, error) {
	if err := awaitOffsetsTopic(ctx, c); err != nil {
		return nil, err
	}
	w, err := usual.open(ctx, c)
	if err != nil {
		return nil, err
	}
	defer w.hangUp()
	if err := w.each(ctx, func(s *stream) error {
		left := bytes / w.requestBytes() / int64(len(w.streams))
		return pipeline(w.depth, func() bool { left--; return left >= 0 }, s.send, func() error { return w.await(s) })
	}); err != nil {
		return nil, err
	}
	return &backlog{topic: w.topic, end: w.acked.Load() / load.Partitions}, w.check(ctx)
}

func (b *backlog) close(ctx context.Context) error { return b.topic.delete(ctx) }

func (b *backlog) warmUp(ctx context.Context) error {
	_, err := b.measure(ctx)
	return err
}

func (b *backlog) measure(ctx context.Context) ([]figure, error) {
	spent, read, err := b.readAll(ctx)
	return []figure{
		{readRate, read / megabyte / spent.elapsed.Seconds()},
		{measure{"Brokers' CPU, s per GB read", 3}, spent.cpu.Seconds() * gigabyte / read},
		{measure{"Client's CPU, s per GB read", 3}, spent.clientCPU.Seconds() * gigabyte / read},
	}, err
}

// readAll has some new groups each read the whole topic, and returns how many bytes they read in all.
func (b *backlog) readAll(ctx context.Context) (_ cost, read float64, _ error) {
	byAddr, err := coordinators(ctx, b.topic.cluster, groupIDs(firstReadingGroup+b.groups, firstReadingGroup+b.groups+readingGroups))
	if err != nil {
		return cost{}, 0, err
	}
	b.groups += readingGroups
	var bytes atomic.Int64
	spent, err := costOf(b.topic.cluster, func() error {
		running, ctx := errgroup.WithContext(ctx)
		for addr, groups := range byAddr {
			for _, group := range groups {
				running.Go(func() error { return b.consume(ctx, addr, group, &bytes) })
			}
		}
		return running.Wait()
	})
	return spent, float64(bytes.Load()), err
}

// firstReadingGroup keeps these groups apart from those of other loads.
const firstReadingGroup = 90_000

// consume joins a new group, reads the whole topic, and commits.
func (b *backlog) consume(ctx context.Context, coordinator, group string, bytes *atomic.Int64) error {
	m, err := dialAndJoin(ctx, coordinator, group, b.topic.name, b.topic.partitions)
	if err != nil {
		return err
	}
	defer m.connection.Close()
	if err := b.topic.read(ctx, 0, b.end*load.Partitions/cluster.Size,
		func(_ int, batch []byte) { bytes.Add(int64(len(batch))) }); err != nil {
		return err
	}
	return m.connection.during(ctx, func() error { return m.commitAt(b.end) })
}
