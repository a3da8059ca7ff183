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
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// findings is what a section's rounds found.
type findings struct {
	// names has the entrants', Troupe's first.
	names []string
	rows  []*row
}

// A row has each entrant's values of a measure.
type row struct {
	measure
	values [2][]float64
}

func (f *findings) add(entrant int, found figure) {
	r := f.row(found.measure)
	if r == nil {
		r = &row{measure: found.measure}
		f.rows = append(f.rows, r)
	}
	r.values[entrant] = append(r.values[entrant], found.value)
}

func (f *findings) row(m measure) *row {
	if at := slices.IndexFunc(f.rows, func(r *row) bool { return r.measure == m }); at >= 0 {
		return f.rows[at]
	}
	return nil
}

func (r *row) compared() bool { return len(r.values[0]) > 0 && len(r.values[1]) > 0 }

func (r *row) ratio() float64 { return median(r.values[0]) / median(r.values[1]) }

// tied reports whether the two spreads overlap. Of five rounds or more, the lowest
// and the highest do not count, or one bad round could hide a loss.
func (r *row) tied() bool {
	var low, high [2]float64
	for i, values := range r.values {
		sorted := slices.Sorted(slices.Values(values))
		if len(sorted) >= 5 {
			sorted = sorted[1 : len(sorted)-1]
		}
		low[i], high[i] = sorted[0], sorted[len(sorted)-1]
	}
	return low[0] <= high[1] && low[1] <= high[0]
}

func (r *row) ratioText() string {
	text := fmt.Sprintf("%.2f", r.ratio())
	if r.ratio() < 0.1 {
		text = fmt.Sprintf("%.3f", r.ratio())
	}
	if r.tied() {
		return "parity (" + text + ")"
	}
	return text
}

// table gives each measure's median and range and, for two entrants, the ratio of
// their medians and how that stands to its target.
func (f *findings) table() string {
	heading := []string{"Measure", f.names[0]}
	if slices.ContainsFunc(f.rows, (*row).compared) {
		heading = append(heading, f.names[1], "Ratio")
	}
	rows := [][]string{nil, nil}
	for _, r := range f.rows {
		cells := []string{r.name, r.spread(0)}
		if r.compared() {
			cells = append(cells, r.spread(1), r.ratioText())
			if t, aimed := targets[r.measure]; aimed && strings.HasPrefix(f.names[1], "Kafka") {
				cells, heading = append(cells, t.String(), t.verdict(r)), append(heading[:4], "Must, goal", "Reached")
			}
		}
		rows = append(rows, cells)
	}
	rows[0], rows[1] = heading, append([]string{"---"}, slices.Repeat([]string{"---:"}, len(heading)-1)...)

	var text strings.Builder
	for _, cells := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(append(cells, make([]string, len(heading)-len(cells))...), " | "))
	}
	return text.String()
}

func (r *row) spread(entrant int) string {
	values := r.values[entrant]
	format := func(value float64) number.Formatter { return number.Decimal(value, number.Scale(r.decimals)) }
	return message.NewPrinter(language.English).Sprintf("%v (%v–%v)", format(median(values)), format(slices.Min(values)), format(slices.Max(values)))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func describeMachine(ctx context.Context, dir string) (string, error) {
	processors, cpuErr := cpu.InfoWithContext(ctx)
	memory, memoryErr := mem.VirtualMemoryWithContext(ctx)
	kernel, kernelErr := host.KernelVersionWithContext(ctx)
	usage, diskErr := disk.UsageWithContext(ctx, dir)
	if err := errors.Join(cpuErr, memoryErr, kernelErr, diskErr); err != nil {
		return "", fmt.Errorf("describe this machine: %w", err)
	}
	release, _, _ := strings.Cut(kernel, "-")
	fileSystem := strings.Replace(usage.Fstype, "ext2/ext3", "ext", 1) // ext4 has the same magic number.
	return fmt.Sprintf("Machine: %d cores of %s, %.0f GiB, %s %s on %s, data on %s; %s.",
		runtime.NumCPU(), processors[0].ModelName, float64(memory.Total)/(1<<30),
		runtime.GOOS, release, runtime.GOARCH, fileSystem, runtime.Version()), nil
}
