package main

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const (
	manyPartitions = 3000
	idleTime       = 10 * time.Second
	// rehearsals is how many smaller topics are made and deleted first, to warm a JVM.
	rehearsals, rehearsedPartitions = 3, 600
)

var (
	wideCreation = measure{"3,000 partitions: time to create and write to each, s", 2}
	wideIdleCPU  = measure{"3,000 partitions: idle CPU, % of a core", 1}
	wideRSS      = measure{"3,000 partitions: resident memory, MiB", 0}
	wideFailover = measure{"3,000 partitions: time to fail over, s", 2}
)

func partitionsBenchmark() benchmark {
	return benchmark{
		name: "Many partitions", part: "partitions", fresh: measurePartitions,
		// Each of a partition's few files takes a block.
		roundBytes: 2*crowdStep + (manyPartitions+rehearsals*rehearsedPartitions)*8*4096,
	}
}

func measurePartitions(ctx context.Context, c *cluster.Cluster) ([]figure, error) {
	if _, err := crowd.run(ctx, c, 2*crowdStep); err != nil {
		return nil, err
	}
	for n := range rehearsals {
		rehearsal := topic{c, fmt.Sprint("rehearsal", n), rehearsedPartitions}
		if err := rehearsal.open(ctx); err != nil {
			return nil, err
		}
		if err := rehearsal.delete(ctx); err != nil {
			return nil, err
		}
	}
	if err := settle(ctx, c); err != nil {
		return nil, err
	}

	wide := topic{c, "wide", manyPartitions}
	creation, err := costOf(c, func() error { return wide.open(ctx) })
	if err != nil {
		return nil, err
	}
	if err := c.AwaitInSync(ctx, wide.name); err != nil {
		return nil, err
	}
	time.Sleep(2 * idleTime) // Work that was put off is no part of idling.
	idle, err := costOf(c, func() error { time.Sleep(idleTime); return nil })
	if err != nil {
		return nil, err
	}
	usage, err := c.Usage()
	if err != nil {
		return nil, err
	}
	failover, err := timeFailover(ctx, wide)
	return []figure{
		{wideCreation, creation.elapsed.Seconds()}, {wideIdleCPU, 100 * idle.cpu.Seconds() / idle.elapsed.Seconds()},
		{wideRSS, float64(usage.RSS) / mebibyte}, {wideFailover, failover.Seconds()},
	}, err
}

// timeFailover kills a broker that is not the controller, and waits until each partition has acknowledged a write.
func timeFailover(ctx context.Context, t topic) (time.Duration, error) {
	controller, err := t.cluster.Controller(ctx)
	if err != nil {
		return 0, err
	}
	producer, err := newIdentity(ctx, controller)
	if err != nil {
		return 0, err
	}
	killed := time.Now()
	controller.Peers()[0].Kill()
	err = t.touch(ctx, producer)
	return time.Since(killed), err
}
