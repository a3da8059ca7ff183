package main

import (
	"context"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

var firstWrite = measure{"From start to the first acknowledged write, s", 2}

func startupBenchmark() benchmark {
	return benchmark{
		name: "Starting", part: "startup",
		unstarted: func(ctx context.Context, system cluster.System, dir string) ([]figure, error) {
			elapsed, err := cluster.TimeStart(ctx, system, dir, func(c *cluster.Cluster) error { return topic{c, "first", load.Partitions}.open(ctx) })
			figures := []figure{{firstWrite, elapsed.Seconds()}}
			if troupe, embeds := system.(cluster.Troupe); embeds && err == nil {
				elapsed, err = troupe.TimeDev(ctx, dir)
				figures = append(figures, figure{measure{"Until `troupe dev` is ready, s", 2}, elapsed.Seconds()})
			}
			return figures, err
		},
	}
}
