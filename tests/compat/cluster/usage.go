package cluster

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Usage is what the brokers' running processes have cost since they started.
type Usage struct {
	RSS     uint64        // the sum of the brokers' resident sizes now, in bytes
	PeakRSS uint64        // the sum of each broker's highest resident size, in bytes
	CPU     time.Duration // user and system time
}

// Usage measures a cluster whose brokers are all running.
func (c *Cluster) Usage() (Usage, error) {
	var usage Usage
	for _, b := range c.Brokers {
		times, err := b.meter.process.Times()
		if err != nil {
			return Usage{}, fmt.Errorf("measure %s: %w", b, err)
		}
		memory, err := b.meter.process.MemoryInfo()
		if err != nil {
			return Usage{}, fmt.Errorf("measure %s: %w", b, err)
		}
		usage.RSS += memory.RSS
		usage.CPU += time.Duration((times.User + times.System) * float64(time.Second))
		usage.PeakRSS += b.meter.peakRSS.Load()
	}
	return usage, nil
}

// PeakRSS is the highest resident size of the broker's present process, in bytes.
func (b *Broker) PeakRSS() uint64 { return b.meter.peakRSS.Load() }

// A meter samples a process's resident size until it ends. The peak in rusage
// will not do: on Linux it counts the parent's memory from before the exec.
type meter struct {
	process *process.Process
	peakRSS atomic.Uint64
}

const sampleInterval = 50 * time.Millisecond

func startMeter(p *Process) *meter {
	m := &meter{process: &process.Process{Pid: int32(p.PID())}}
	go func() {
		for !p.ended() {
			if memory, err := m.process.MemoryInfo(); err == nil {
				m.peakRSS.Store(max(m.peakRSS.Load(), memory.RSS))
			}
			time.Sleep(sampleInterval)
		}
	}()
	return m
}
