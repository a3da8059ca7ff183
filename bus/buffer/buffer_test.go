package buffer

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBuffersHaveTheirLengthAndWasteAQuarterAtMost(t *testing.T) {
	for _, size := range []int{512, 641, 1024, 1025, 1<<20 + 100, largest, largest + 1} {
		for range 2 {
			buffer := New(size)
			require.Equal(t, size, len(buffer.Bytes))
			require.LessOrEqual(t, cap(buffer.Bytes), size+size/4)
			buffer.Recycle()
		}
	}
}
