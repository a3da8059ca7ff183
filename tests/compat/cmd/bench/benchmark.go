package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// A section is some benchmarks whose figures share a table.
type section struct {
	name       string
	benchmarks []benchmark
	// derive, if it is set, adds the rows that follow from those of several benchmarks.
	derive func(*findings)
}

// sections lists all that is measured, in order. Peak is the rate of producing, in MB/s,
// of which the load for latency takes half.
func sections(p plan, peak func() float64) []section {
	targeted := []benchmark{crowdBenchmark(p)}
	for _, s := range shapes {
		targeted = append(targeted, produceBenchmark(s, p))
	}
	targeted = append(targeted, backlogBenchmark(p), pacedBenchmark(p, peak), singleBenchmark(p))
	targeted = append(targeted, flushBenchmarks(p)...)
	targeted = append(targeted, perfTestBenchmark(), failoverBenchmark(), startupBenchmark(), partitionsBenchmark())
	return []section{
		{name: "targets", benchmarks: targeted},
		tlsSection(p),
		{name: "ourselves", benchmarks: []benchmark{
			limitBenchmark(usual.shape), limitBenchmark(shapes[len(shapes)-1]),
			idempotenceBenchmark("in batches", usual, floodRound/2), idempotenceBenchmark("one record a request", crowd, crowdRound/2),
			growthBenchmark(),
		}},
		{name: "coordinators", benchmarks: []benchmark{
			commitBenchmark(), rebalanceBenchmark(classicProtocol), rebalanceBenchmark(consumerProtocol), transactionBenchmark(),
			groupMemoryBenchmark(), loadTimeBenchmark(),
		}},
		{name: "trace", benchmarks: []benchmark{traceBenchmark()}},
		{name: "slow-follower", benchmarks: []benchmark{slowFollowerBenchmark()}},
		{name: "greedy", benchmarks: []benchmark{greedyBenchmark()}},
	}
}

// quickParts is what -quick runs.
const quickParts = "connections,produce,read,latency"

// settings is all that the brokers of either system have besides their defaults. A round's
// topic is deleted after it, and its files must be gone before the next.
var settings = append([]string{"log.segment.delete.delay.ms=200"}, groupSettings...)

// A benchmark is one load, and the figures that each round of it gives. It sets
// one of warm, fresh and unstarted.
type benchmark struct {
	name string
	// part is what -only selects it by, as is its section's name.
	part       string
	troupeOnly bool
	// rounds is 3 unless it is set.
	rounds int

	// warm sets up a load on the cluster that an entrant keeps from one round and
	// one benchmark to the next. A JVM takes minutes to warm up, which a run can
	// afford once but not for each round.
	warm        func(context.Context, *cluster.Cluster) (warmLoad, error)
	warmUpSteps int
	// linked gives a warm load a cluster to itself, with proxies between its brokers.
	linked bool
	// secured gives a warm load a cluster with TLS, which it shares with the secured loads next to it.
	secured bool
	// fresh is one round on a cluster of its own, for what harms a cluster or
	// depends on its past.
	fresh func(context.Context, *cluster.Cluster) ([]figure, error)
	// unstarted is one round that starts its own cluster, in an empty folder.
	unstarted func(ctx context.Context, system cluster.System, dir string) ([]figure, error)

	// These bound what one replica writes as a load is set up, in a step of the warm-up, and in a round.
	setUpBytes, stepBytes, roundBytes int64
}

// A warmLoad leaves its cluster idle between calls, while another is measured.
type warmLoad interface {
	// warmUp does one step, which is the same work for every system.
	warmUp(context.Context) error
	measure(context.Context) ([]figure, error)
	close(context.Context) error
}

// stateless makes a warm load of a round that leaves nothing behind. Its warm-up is the same, with fewer bytes.
func stateless(round func(context.Context, *cluster.Cluster, int64) ([]figure, error), stepBytes, roundBytes int64) func(context.Context, *cluster.Cluster) (warmLoad, error) {
	return func(_ context.Context, c *cluster.Cluster) (warmLoad, error) {
		return statelessLoad{c, round, stepBytes, roundBytes}, nil
	}
}

type statelessLoad struct {
	cluster               *cluster.Cluster
	round                 func(ctx context.Context, c *cluster.Cluster, bytes int64) ([]figure, error)
	stepBytes, roundBytes int64
}

func (l statelessLoad) warmUp(ctx context.Context) error {
	_, err := l.round(ctx, l.cluster, l.stepBytes)
	return err
}

func (l statelessLoad) measure(ctx context.Context) ([]figure, error) {
	return l.round(ctx, l.cluster, l.roundBytes)
}

func (statelessLoad) close(context.Context) error { return nil }

// A measure is a row of the report.
type measure struct {
	name     string
	decimals int
}

// A figure is what one round found for a measure.
type figure struct {
	measure
	value float64
}

// parts lists what -only takes.
func parts() (names []string) {
	for _, s := range sections(plan{}, nil) {
		names = append(names, s.name)
		for _, b := range s.benchmarks {
			if !slices.Contains(names, b.part) {
				names = append(names, b.part)
			}
		}
	}
	return names
}

// only returns which benchmarks a comma-separated list of sections and parts asks for.
func only(list string) (func(section, benchmark) bool, error) {
	wanted := strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " "))
	if len(wanted) == 0 || slices.ContainsFunc(wanted, func(part string) bool { return !slices.Contains(parts(), part) }) {
		return nil, fmt.Errorf("-only is %q; it takes one or more of %s", list, strings.Join(parts(), ","))
	}
	setsThePace := produceBenchmark(usual.shape, plan{}).name
	return func(s section, b benchmark) bool {
		return slices.Contains(wanted, s.name) || slices.Contains(wanted, b.part) || b.name == setsThePace && slices.Contains(wanted, "latency")
	}, nil
}
