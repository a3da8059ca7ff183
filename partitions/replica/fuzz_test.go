package replica

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/fuzztest"
	"github.com/troupe/troupe/partitions/catalog"
)

// FuzzCheckpoint requires a file of high watermarks to be refused unless its
// checksum fits, and to be stored again as it was read.
func FuzzCheckpoint(f *testing.F) {
	for _, c := range []checkpoint{{}, {{Topic: catalog.TopicID{1}}: {Offset: 7, Epoch: 2}, {Index: 300}: {Offset: 1 << 40}}} {
		encoded, err := c.encode()
		require.NoError(f, err)
		f.Add(encoded, true)
		f.Add(encoded[:len(encoded)-1], false)
	}
	f.Fuzz(func(t *testing.T, data []byte, mend bool) {
		body := slices.Clip(data[:max(len(data)-crc32.Size, 0)])
		sealed := binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
		if mend {
			data = sealed
		}
		var (
			read checkpoint
			err  error
		)
		require.Less(t, fuzztest.Allocated(func() { read, err = decodeCheckpoint(data) }), 64<<10+500*len(data))
		if err != nil {
			require.Nil(t, read)
			return
		}
		require.Equal(t, sealed, data)
		encoded, err := read.encode()
		require.NoError(t, err)
		again, err := decodeCheckpoint(encoded)
		require.NoError(t, err)
		require.Equal(t, read, again)
	})
}
