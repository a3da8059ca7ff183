// Package buffer keeps the memory that records pass through, so that moving them makes no garbage.
//
// It is not a supported API; only the root package is.
package buffer

import (
	"slices"
	"sync"
)

// largest is the size of the last class.
const largest = 16 << 20

// classSizes has four sizes to each doubling, so a buffer is at most a quarter
// larger than was asked for. Buffers beyond the last are not pooled.
var classSizes = func() (sizes []int) {
	for base := 512; base < largest; base *= 2 {
		sizes = append(sizes, base+base/4, base+base/2, 2*base-base/4, 2*base)
	}
	return sizes
}()

var pools = make([]sync.Pool, len(classSizes))

// Buffer is memory for a frame or a message. It comes holding whatever its last user left.
type Buffer struct{ Bytes []byte }

// New returns a buffer of that length.
func New(size int) *Buffer {
	class, _ := slices.BinarySearch(classSizes, size)
	if class == len(classSizes) {
		return &Buffer{Bytes: make([]byte, size)}
	}
	if buffer, ok := pools[class].Get().(*Buffer); ok {
		buffer.Bytes = buffer.Bytes[:size]
		return buffer
	}
	return &Buffer{Bytes: make([]byte, size, classSizes[class])}
}

// Recycle hands the buffer to its next user. Nothing may still refer to its
// bytes; if in doubt, leave it to the garbage collector.
func (b *Buffer) Recycle() {
	if class, pooled := slices.BinarySearch(classSizes, cap(b.Bytes)); pooled {
		pools[class].Put(b)
	}
}
