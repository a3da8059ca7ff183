package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// table gives each measure's median and range and, for two entrants, the ratio
// of their medians.
func table(measures []measure, entrants []*entrant) string {
	heading := []string{"Measure"}
	for _, e := range entrants {
		heading = append(heading, e.name)
	}
	if len(entrants) == 2 {
		heading = append(heading, fmt.Sprintf("%s / %s", entrants[0].system, entrants[1].system))
	}
	rows := [][]string{heading, append([]string{"---"}, slices.Repeat([]string{"---:"}, len(heading)-1)...)}

	for _, measure := range measures {
		row := []string{measure.name}
		var medians []float64
		for _, e := range entrants {
			values := e.values[measure]
			if len(values) == 0 {
				continue
			}
			medians = append(medians, median(values))
			row = append(row, fmt.Sprintf("%.[1]*[2]f (%.[1]*[3]f–%.[1]*[4]f)", measure.decimals, median(values), slices.Min(values), slices.Max(values)))
		}
		if len(medians) == 2 {
			row = append(row, fmt.Sprintf("%.2f", medians[0]/medians[1]))
		}
		// Troupe comes first, so only the last cells can be empty.
		rows = append(rows, append(row, make([]string, len(heading)-len(row))...))
	}

	var text strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
	}
	return text.String()
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// conditions says how the figures were got.
func (c *contest) conditions(benchmarks []benchmark) string {
	var logBytes int64
	for _, e := range c.entrants {
		logBytes += e.logBytes
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Median (lowest–highest); rounds: %d. A cluster is %d processes, and the clients share their machine.\n", c.rounds, cluster.Size)
	fmt.Fprintf(&text, "Brokers have their defaults, but for %s.\n", strings.Join(settings, ", "))
	fmt.Fprintf(&text, "The logs came to %.1f GB, after any compaction.\n\n", float64(logBytes)/gigabyte)
	for _, b := range benchmarks {
		if !slices.ContainsFunc(c.entrants, func(e *entrant) bool { return b.admits(e.system) }) {
			continue
		}
		if b.warm == nil {
			fmt.Fprintf(&text, "- **%s**, on a new cluster each round. %s\n", b.name, b.method)
			continue
		}
		fmt.Fprintf(&text, "- **%s**, on one warm cluster. %s\n", b.name, b.method)
		for _, e := range c.entrants {
			if steps, ran := e.warmUps[b.name]; ran {
				fmt.Fprintf(&text, "  - %s warmed up for %d of %d steps, in %s\n", e.system, len(steps), b.warmUpSteps, steps)
			}
		}
	}
	return text.String()
}

func describeMachine(ctx context.Context, dir string) (string, error) {
	processors, cpuErr := cpu.InfoWithContext(ctx)
	memory, memoryErr := mem.VirtualMemoryWithContext(ctx)
	kernel, kernelErr := host.KernelVersionWithContext(ctx)
	usage, diskErr := disk.UsageWithContext(ctx, dir)
	if err := errors.Join(cpuErr, memoryErr, kernelErr, diskErr); err != nil {
		return "", fmt.Errorf("describe this machine: %w", err)
	}
	return fmt.Sprintf("Machine: %d cores of %s, %.0f GiB, %s %s on %s, data on %s; %s.",
		runtime.NumCPU(), processors[0].ModelName, float64(memory.Total)/(1<<30),
		runtime.GOOS, kernel, runtime.GOARCH, usage.Fstype, runtime.Version()), nil
}
