//go:build !race

package simulator

const quickSeeds = 60
