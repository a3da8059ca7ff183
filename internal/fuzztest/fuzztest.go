// Package fuzztest holds what the fuzz targets of several packages share.
package fuzztest

import (
	"encoding/binary"
	"runtime"
)

// Allocated returns how many bytes the process allocates while work runs.
func Allocated(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// Join makes one input of several parts, each of which may be nil.
func Join(parts ...[]byte) (input []byte) {
	for _, part := range parts {
		if part == nil {
			input = append(input, 0)
		} else {
			input = append(binary.AppendUvarint(input, uint64(len(part))+1), part...)
		}
	}
	return input
}

// Split is the inverse of Join. It makes some parts of any input.
func Split(input []byte) (parts [][]byte) {
	for {
		length, width := binary.Uvarint(input)
		if width <= 0 {
			return parts
		}
		var part []byte
		if input = input[width:]; length > 0 {
			end := min(length-1, uint64(len(input)))
			part, input = input[:end:end], input[end:]
		}
		parts = append(parts, part)
	}
}

// Choices reads an input as a series of decisions. Past its end each is 0.
type Choices []byte

// Below returns a number from 0 up to n, which is at most 65,536.
func (c *Choices) Below(n int) (choice int) {
	for reach := 1; reach < n && len(*c) > 0; reach <<= 8 {
		choice, *c = choice+reach*int((*c)[0]), (*c)[1:]
	}
	return choice % n
}

// Pick chooses one of the options.
func Pick[T any](c *Choices, options ...T) T { return options[c.Below(len(options))] }
