package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// collectorRoom is garbage that may gather between collections, beyond what GOGC
	// allows. A broker's live heap is a few megabytes and it moves hundreds a second,
	// so it would otherwise collect all the time.
	collectorRoom = 32 << 20
	// collectorCeiling is the memory past which the collector works harder. Left to
	// itself it would double whatever greedy clients make a broker hold.
	collectorCeiling = 384 << 20
	// undoubled is about what they can. The heap beyond it is the broker's own state.
	undoubled = 256 << 20
)

// tuneCollector returns what must be kept alive for as long as the brokers run.
func tuneCollector() (room []byte) {
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		followLiveHeap(struct{}{})
	}
	// Go has no setting for a least heap. Pages that are never touched are not resident.
	return make([]byte, collectorRoom)
}

// followLiveHeap runs after each collection. A fixed limit would have a broker with
// much state do little but collect.
func followLiveHeap(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	held := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	debug.SetMemoryLimit(max(collectorCeiling, held*4/3, 2*held-undoubled))
	runtime.AddCleanup(new(*byte), followLiveHeap, struct{}{})
}
