package main

import (
	"context"
	"time"

	"github.com/troupe/troupe/tests/compat/cluster"
)

func startupBenchmark() benchmark {
	return benchmark{
		name: "Starting", part: "startup",
		method: "The time runs from the launch of `troupe dev --temp`, or of three Kafka brokers at once, until each broker answers Metadata " +
			"and lists itself. Kafka's storage is formatted beforehand, and that is not counted.",
		unstarted: func(ctx context.Context, system cluster.System, dir string) ([]figure, error) {
			start := func() (time.Duration, error) { return cluster.TimeStart(ctx, system, dir) }
			if troupe, embeds := system.(cluster.Troupe); embeds {
				start = func() (time.Duration, error) { return troupe.TimeDev(ctx, dir) }
			}
			elapsed, err := start()
			return []figure{{measure{"Time until a new cluster of three is ready, s", 2}, elapsed.Seconds()}}, err
		},
	}
}
