//go:build full

package differential_test

// The flag has not been parsed yet, so -seeds still has the last word.
func init() { *seeds = 60 }
