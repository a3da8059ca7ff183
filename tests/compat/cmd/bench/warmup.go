package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// A cost is what some work took.
type cost struct {
	elapsed   time.Duration
	cpu       time.Duration // the brokers'
	clientCPU time.Duration
	peakRSS   uint64
}

func costOf(c *cluster.Cluster, work func() error) (cost, error) {
	before, err := c.Usage()
	if err != nil {
		return cost{}, err
	}
	began, ownBefore := time.Now(), ownCPU()
	if err := work(); err != nil {
		return cost{}, err
	}
	elapsed, own := time.Since(began), ownCPU()-ownBefore
	after, err := c.Usage()
	return cost{elapsed, after.CPU - before.CPU, own, after.PeakRSS}, err
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for an unknown subject.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// warm does so many steps, or as many as begin within limit. A JVM compiles what
// has run often, on threads that must share the cores with the load, so each step
// ends with a rest in which they catch up. The steps are equal work, so the brokers
// are warm once their CPU time stops falling.
func warm(ctx context.Context, c *cluster.Cluster, load warmLoad, steps int, limit time.Duration) error {
	for done, end := 0, time.Now().Add(limit); done < steps && time.Now().Before(end); done++ {
		step, err := costOf(c, func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			if err := load.warmUp(ctx); err != nil {
				return err
			}
			return settle(ctx, c)
		})
		if err != nil {
			return err
		}
		log.Printf("  step %d of %d: %.1f s, and %.1f s of the brokers' CPU time", done+1, steps, step.elapsed.Seconds(), step.cpu.Seconds())
	}
	return nil
}

// settle returns once the kernel has no writes pending and the brokers use under
// a fifth of a core, so that past work is not charged to what comes next.
func settle(ctx context.Context, c *cluster.Cluster) error {
	syscall.Sync()
	return cluster.Await(ctx, func() error {
		rest, err := costOf(c, func() error {
			time.Sleep(250 * time.Millisecond)
			return nil
		})
		if err == nil && rest.cpu > rest.elapsed/5 {
			err = fmt.Errorf("idle brokers used %s of CPU time in %s", rest.cpu, rest.elapsed)
		}
		return err
	})
}

// touchMemory uses so many bytes, and frees them for the page cache to take next. A virtual
// machine may have given its free memory back to its host, and the faults that return
// it can cost more than all that a broker does.
func touchMemory(bytes int64) error {
	memory, err := syscall.Mmap(-1, 0, int(bytes), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return err
	}
	for at := 0; at < len(memory); at += os.Getpagesize() {
		memory[at] = 1
	}
	return syscall.Munmap(memory)
}
