package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// benchmarks lists all that a run measures, in order. Producing comes first,
// because a broker's peak memory counts all that it has ever done.
func benchmarks(floodBytes int64) []benchmark {
	return []benchmark{
		produceBenchmark(floodBytes),
		commitBenchmark(),
		rebalanceBenchmark(classicProtocol),
		rebalanceBenchmark(consumerProtocol),
		transactionBenchmark(),
		traceBenchmark(),
		slowFollowerBenchmark(),
		startupBenchmark(),
		failoverBenchmark(),
		groupMemoryBenchmark(),
		loadTimeBenchmark(),
		greedyBenchmark(),
	}
}

// settings is all that the brokers of either system have besides their defaults.
var settings = groupSettings

// A benchmark is one load, and the figures that each round of it gives. It sets
// one of warm, fresh and unstarted.
type benchmark struct {
	name string
	// part is what -only selects it by.
	part string
	// method tells the report's reader what was done and counted.
	method     string
	troupeOnly bool

	// warm sets up a load on the cluster that an entrant keeps from one round and
	// one benchmark to the next. A JVM takes minutes to warm up, which a run can
	// afford once but not for each round.
	warm        func(context.Context, *cluster.Cluster) (warmLoad, error)
	warmUpSteps int
	// linked gives a warm load a cluster to itself, with proxies between its brokers.
	linked bool
	// fresh is one round on a cluster of its own, for what harms a cluster or
	// depends on its past.
	fresh func(context.Context, *cluster.Cluster) ([]figure, error)
	// unstarted is one round that starts its own cluster, in an empty folder.
	unstarted func(ctx context.Context, system cluster.System, dir string) ([]figure, error)

	// These bound what one replica writes in a step of the warm-up, and in a round.
	stepBytes, roundBytes int64
}

// A warmLoad leaves its cluster idle between calls, while another is measured.
type warmLoad interface {
	// warmUp does one step, which is the same work for every system.
	warmUp(context.Context) error
	measure(context.Context) ([]figure, error)
	close()
}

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

func parts() []string {
	var names []string
	for _, b := range benchmarks(0) {
		if !slices.Contains(names, b.part) {
			names = append(names, b.part)
		}
	}
	return names
}

// only keeps the benchmarks of the parts in a comma-separated list.
func only(list string, all []benchmark) ([]benchmark, error) {
	wanted := strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " "))
	if len(wanted) == 0 || slices.ContainsFunc(wanted, func(part string) bool { return !slices.Contains(parts(), part) }) {
		return nil, fmt.Errorf("-only is %q; it takes one or more of %s", list, strings.Join(parts(), ","))
	}
	return slices.DeleteFunc(all, func(b benchmark) bool { return !slices.Contains(wanted, b.part) }), nil
}
