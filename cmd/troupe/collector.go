package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// collectorRoom is the least garbage that may gather between collections. A broker's
	// live heap may be a few megabytes, and it would otherwise collect all the time.
	collectorRoom = 24 << 20
	// leastHeap is the heap below which Go never collects, for each 100 of GOGC.
	leastHeap = 4 << 20
	// collectorCeiling is the memory past which the collector works harder. Left to
	// itself it would double whatever greedy clients make a broker hold.
	collectorCeiling = 384 << 20
	// undoubled is about what they can. The heap beyond it is the broker's own state.
	undoubled = 256 << 20
)

func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		followLiveHeap(struct{}{})
	}
}

// followLiveHeap runs after each collection. A fixed limit would have a broker with
// much state do little but collect.
func followLiveHeap(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	held := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	debug.SetGCPercent(int(max(100, 100*collectorRoom/max(held, leastHeap))))
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(collectorCeiling, held*4/3, 2*held-undoubled))
	}
	runtime.AddCleanup(new(*byte), followLiveHeap, struct{}{})
}
