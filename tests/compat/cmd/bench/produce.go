package main

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const (
	crowdSize = 200
	// These are the bytes that a replica stores in a round, and in a step of the warm-up.
	floodRound, floodStep = 280 * megabyte, 50 * megabyte
	crowdRound, crowdStep = 90 * megabyte, 30 * megabyte
)

var (
	// usual is the flood of any measure that names no other.
	usual     = flood{shape: shape{recordSize: load.RecordSize, batchBytes: javaBatchBytes}}
	crowd     = flood{shape: shape{recordSize: load.RecordSize}, crowd: crowdSize}
	flushEach = map[string]string{"flush.messages": "1"}

	shapes = []shape{
		usual.shape,
		{recordSize: load.RecordSize, batchBytes: javaBatchBytes, lz4: true},
		{recordSize: 100, batchBytes: javaBatchBytes},
		{recordSize: 100, batchBytes: javaBatchBytes, lz4: true},
		{recordSize: load.RecordSize, batchBytes: 256 << 10},
	}

	requestRate = measure{fmt.Sprintf("Requests a second from %d connections", crowdSize), 0}
	flushedRate = measure{"Produce with `flush.messages=1`, MB/s", 0}
	flushedOnes = measure{fmt.Sprintf("The same from %d connections, requests a second", crowdSize), 0}
	loadedRSS   = measure{"Peak resident memory after producing, MiB", 0}
)

func produceRate(s shape) measure { return measure{fmt.Sprintf("Produce, %v, MB/s", s), 0} }

func produceCPU(s shape) measure { return measure{fmt.Sprintf("Brokers' CPU, %v, s per GB", s), 2} }

// floodBenchmark warms up with small runs of the flood itself.
func floodBenchmark(part, name string, f flood, stepBytes, roundBytes int64, figures func(floodCost) []figure) benchmark {
	return benchmark{
		part: part, name: name, rounds: 5, warmUpSteps: 4, stepBytes: stepBytes, roundBytes: roundBytes,
		warm: stateless(func(ctx context.Context, c *cluster.Cluster, bytes int64) ([]figure, error) {
			found, err := f.run(ctx, c, bytes)
			return figures(found), err
		}, stepBytes, roundBytes),
	}
}

func produceBenchmark(s shape, p plan) benchmark {
	return floodBenchmark("produce", fmt.Sprint("Producing records of ", s), flood{shape: s}, floodStep, p.scaled(floodRound), func(found floodCost) []figure {
		perGigabyte := func(cpu time.Duration) float64 { return cpu.Seconds() * gigabyte / float64(found.values) }
		figures := []figure{{produceRate(s), found.megabytesPerSecond()}, {produceCPU(s), perGigabyte(found.cpu)}}
		if s == usual.shape {
			figures = append(figures, figure{measure{fmt.Sprintf("Client's CPU, %v, s per GB", s), 2}, perGigabyte(found.clientCPU)})
		}
		if s == shapes[len(shapes)-1] {
			figures = append(figures, figure{loadedRSS, float64(found.peakRSS) / mebibyte})
		}
		return figures
	})
}

// crowdBenchmark comes first, with a long warm-up: its many requests are what warms a JVM.
func crowdBenchmark(p plan) benchmark {
	b := floodBenchmark("connections", "Many connections", crowd, crowdStep, p.scaled(crowdRound), func(found floodCost) []figure {
		return []figure{
			{requestRate, found.recordsPerSecond()},
			{measure{"Brokers' CPU, µs per request", 0}, float64(found.cpu.Microseconds()) / float64(found.records)},
		}
	})
	b.warmUpSteps = 35
	return b
}

func flushBenchmarks(p plan) []benchmark {
	batches, ones := usual, crowd
	batches.configs, ones.configs = flushEach, flushEach
	return []benchmark{
		floodBenchmark("flush", "Syncing every batch", batches, floodStep/5, p.scaled(floodRound/2), func(found floodCost) []figure {
			return []figure{{flushedRate, found.megabytesPerSecond()}}
		}),
		floodBenchmark("flush", "Syncing every record", ones, crowdStep/20, p.scaled(crowdRound/10), func(found floodCost) []figure {
			return []figure{{flushedOnes, found.recordsPerSecond()}}
		}),
	}
}

// idempotenceBenchmark runs a flood with and without producer ids, taking turns to go first.
func idempotenceBenchmark(name string, f flood, bytes int64) benchmark {
	without := f
	without.anonymous = true
	pair := []flood{f, without}
	return benchmark{
		part: "idempotence", name: "Idempotence, " + name, troupeOnly: true, rounds: 10, warmUpSteps: 1, stepBytes: 2 * bytes, roundBytes: 2 * bytes,
		warm: stateless(func(ctx context.Context, c *cluster.Cluster, _ int64) ([]figure, error) {
			rates := map[bool]float64{}
			pair[0], pair[1] = pair[1], pair[0]
			for _, f := range pair {
				found, err := f.run(ctx, c, bytes)
				if err != nil {
					return nil, err
				}
				rates[f.anonymous] = found.recordsPerSecond()
			}
			return []figure{{measure{"Throughput with idempotence / without, " + name, 2}, rates[false] / rates[true]}}, nil
		}, 0, 0),
	}
}
