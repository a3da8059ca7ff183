package main

import "fmt"

// A target is a ratio to Kafka that must be reached, and one to aim for.
type target struct {
	must, goal float64
	// more means that a greater figure is better.
	more bool
}

var targets = func() map[measure]target {
	all := map[measure]target{
		requestRate: {1.2, 2, true}, readRate: {1, 1.2, true},
		withTLS.produceRate(): {1, 1.5, true}, withTLS.readRate(): {1, 1.2, true},
		pacedP99: {0.8, 0.5, false}, singleP99: {0.8, 0.5, false},
		loadedRSS: {0.25, 0.1, false}, finalRSS: {0.25, 0.1, false},
		flushedRate: {1, 1, true}, flushedOnes: {1, 1, true}, perfTestRate: {1, 1.5, true},
		brokerStall: {0.2, 0.05, false}, controllerStall: {0.2, 0.05, false}, firstWrite: {0.1, 0.03, false},
		wideCreation: {0.5, 0.2, false}, wideIdleCPU: {0.5, 0.2, false}, wideRSS: {0.5, 0.2, false}, wideFailover: {0.5, 0.2, false},
	}
	for _, s := range shapes {
		all[produceRate(s)], all[produceCPU(s)] = target{1, 1.5, true}, target{1, 0.6, false}
	}
	return all
}()

func (t target) String() string { return fmt.Sprintf("%g, %g", t.must, t.goal) }

// lead is how many times better than the peer's a ratio is.
func (t target) lead(ratio float64) float64 {
	if t.more {
		return ratio
	}
	return 1 / ratio
}

// verdict counts a tie as 1.
func (t target) verdict(r *row) string {
	lead := t.lead(r.ratio())
	if r.tied() {
		lead = 1
	}
	switch {
	case lead >= t.lead(t.goal):
		return "goal"
	case lead >= t.lead(t.must):
		return "must"
	}
	return "**neither**"
}
