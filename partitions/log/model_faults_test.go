package log

import (
	"encoding/binary"
	"math"
	"slices"
	"syscall"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

// dieResetting requires a reset to base to have happened wholly or not at all.
func (m *model) dieResetting(t *rapid.T, base batch.Offset, reset func()) {
	kept, synced, boots := m.end(), m.synced, m.h.boots
	m.doomed(t, reset)
	m.synced = min(m.synced, base)
	if m.killedOrLostPower(t, base); m.h.boots > boots {
		kept = synced
	}
	if m.end() > base {
		require.GreaterOrEqual(t, m.end(), kept, "a reset was left half done")
	}
}

// failToAppend has one write stop halfway, as on a full disk, and tries again.
func (m *model) failToAppend(t *rapid.T) {
	b := m.drawRun(t, 1)
	m.h.memory.FailNext(disktest.Write, logSuffix, syscall.ENOSPC)
	require.ErrorIs(t, m.h.Append(b, m.h.now), syscall.ENOSPC)
	require.NoError(t, m.h.Append(b, m.h.now))
}

// harmTail kills the log, and then tears one of its newest batches or has it claim
// to be longer than its file. Only the second may leave a mark, and it must.
func (m *model) harmTail(t *rapid.T) {
	h := m.h
	require.NoError(t, h.AppendReplicated(m.drawRun(t, 3), Gaps{}, h.now))
	tail := slices.DeleteFunc(slices.Clone(m.batches[len(m.batches)-3:]), func(b modelBatch) bool { return b.BaseOffset < h.latestSnapshot() })
	tail = tail[rapid.IntRange(0, len(tail)-1).Draw(t, "first to go"):]
	position, torn := int(h.active().Size), rapid.Bool().Draw(t, "torn")
	for _, b := range tail {
		position -= b.Size
	}
	h.Abandon()
	h.tamper(fileName(h.active().base, logSuffix), func(data []byte) []byte {
		if torn {
			return data[:position+rapid.IntRange(0, tail[0].Size-1).Draw(t, "written")]
		}
		binary.BigEndian.PutUint32(data[position+8:], uint32(rapid.IntRange(len(data), math.MaxInt32).Draw(t, "length")))
		return data
	})
	m.recovered(t, tail[0].BaseOffset)
	require.Equal(t, tail[0].BaseOffset, m.end())
	require.Equal(t, torn, h.Recovery().Damage == "", h.Recovery().Damage)
}

// expire applies retention.bytes, which takes the oldest segments for as long as
// that many bytes stay.
func (m *model) expire(t *rapid.T) {
	h := m.h
	h.settings.RetentionBytes = rapid.Int64Range(0, 4000).Draw(t, "retention bytes")
	below, _ := h.Expired(m.end(), h.now)
	want := m.start
	for _, end := range append(h.offsetsOf(logSuffix), m.end()) {
		var staying int64
		for _, b := range m.stored() {
			if b.BaseOffset >= end {
				staying += int64(b.Size)
			}
		}
		if staying >= h.settings.RetentionBytes {
			want = max(want, end)
		}
	}
	require.Equal(t, want, below)
	h.deleteBelow(below)
	m.start = below
}

// checkEpochEnds requires an epoch to end where the batches of the next begin.
func (m *model) checkEpochEnds(t *rapid.T) {
	for i, b := range m.batches {
		if b.BaseOffset >= m.h.Origin().Base && (i == len(m.batches)-1 || m.batches[i+1].LeaderEpoch > b.LeaderEpoch) {
			if epoch, end := m.h.EndOfEpoch(b.LeaderEpoch); epoch != b.LeaderEpoch || end != b.EndOffset() {
				t.Fatalf("epoch %d ends at %d, but the log says that epoch %d ends at %d", b.LeaderEpoch, b.EndOffset(), epoch, end)
			}
		}
	}
}
