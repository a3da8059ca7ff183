//go:build race

package simulator

// One goroutine has no races, and the detector makes a seed ten times as slow.
const quickSeeds = 4
