package log

import (
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

func TestANewLogIsAnEmptyFolderAndNeedsNoSync(t *testing.T) {
	h := inMemory(t)
	require.True(t, h.Created())
	h.kill()
	require.True(t, h.Blank())
	require.Empty(t, h.names(""))
	require.NoError(t, h.RecordEpoch(0))
	h.fill(25)
	require.NoError(t, h.Truncate(25, h.now))
	require.Zero(t, h.memory.Count(disktest.Sync)+h.memory.Count(disktest.SyncDir))
	h.kill()
	require.False(t, h.Created())
}

func TestSegmentsRollBySize(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.fill(25)
		for _, suffix := range []string{logSuffix, indexSuffix, timeIndexSuffix} {
			require.Equal(t, []batch.Offset{0, 10, 20}, h.offsetsOf(suffix))
		}
		require.Equal(t, run(10, 20, 0), h.file("00000000000000000010.log"))
	})
}

func TestSegmentsRollByTheBrokersClockAcrossRestarts(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		for _, timestamp := range []batch.Timestamp{1, 1 << 50, batch.NoTimestamp} {
			h.add(batchtest.Spec{Values: []string{"v"}, Timestamps: []batch.Timestamp{timestamp}})
		}
		h.now = h.now.Add(h.settings.SegmentTime)
		h.restart()
		h.fill(1)
		h.now = h.now.Add(time.Millisecond)
		h.fill(2)
		require.Equal(t, []batch.Offset{0, 4}, h.offsetsOf(logSuffix))
	})
}

func TestSegmentsRollBeforeARelativeOffsetOverflows(t *testing.T) {
	h := inMemory(t)
	wide := batchtest.Encode(kmsg.RecordBatch{Magic: 2, LastOffsetDelta: math.MaxInt32 - 1, ProducerID: -1})
	require.NoError(t, h.Append(wide, h.now))
	h.fill(2)
	require.Equal(t, []batch.Offset{0, math.MaxInt32 + 1}, h.offsetsOf(logSuffix))
}

func TestAppendPanicsOnAMisplacedBatch(t *testing.T) {
	h := inMemory(t)
	h.epoch = 2
	h.fill(1)
	require.Panics(t, func() { _ = h.Append(oneRecord(2, 2), h.now) })
	require.Panics(t, func() { _ = h.Append(oneRecord(1, 1), h.now) })
}

func TestAnInvalidRunStoresNothing(t *testing.T) {
	for name, invalid := range map[string][]byte{
		"bad checksum":  flip(-1)(run(1, 4, 3)),
		"cut short":     shorten(1)(run(1, 4, 3)),
		"overlap":       run(0, 3, 3),
		"gap":           slices.Concat(run(1, 2, 3), run(3, 4, 3)),
		"stale epoch":   run(1, 2, 2),
		"falling epoch": slices.Concat(run(1, 2, 5), run(2, 3, 4)),
	} {
		t.Run(name, func(t *testing.T) {
			h := inMemory(t)
			require.NoError(t, h.AppendReplicated(run(0, 1, 3), Gaps{}, h.now))
			require.ErrorIs(t, h.AppendReplicated(invalid, Gaps{}, h.now), ErrInvalidRun)
			require.Equal(t, run(0, 1, 3), h.file(fileName(0, logSuffix)))
			require.EqualValues(t, 3, h.LatestEpoch())
		})
	}
}

func TestAReplicatedRunTakesOneWriteASegment(t *testing.T) {
	h := inMemory(t)
	writes := 0
	h.memory.SetFault(func(operation disktest.Operation, path string) error {
		if operation == disktest.Write && strings.HasSuffix(path, logSuffix) {
			writes++
		}
		return nil
	})
	require.NoError(t, h.AppendReplicated(run(0, 25, 0), Gaps{}, h.now))
	require.Equal(t, 3, writes)
	require.Equal(t, []batch.Offset{0, 10, 20}, h.offsetsOf(logSuffix))
}

func TestAFailedAppendLeavesNothingAndCanBeRetried(t *testing.T) {
	for _, suffix := range []string{logSuffix, indexSuffix, snapshotSuffix + ".tmp", summarySuffix + ".tmp", stateName, epochsName + ".tmp"} {
		t.Run(suffix, func(t *testing.T) {
			h := inMemory(t)
			h.fill(10)
			h.memory.FailNext(disktest.Write, suffix, syscall.ENOSPC)
			require.ErrorIs(t, h.Append(oneRecord(10, 1), h.now), syscall.ENOSPC)
			require.EqualValues(t, 10, h.EndOffset())
			require.NoError(t, h.Append(oneRecord(10, 1), h.now))
			h.kill()
			require.Equal(t, Recovery{BytesScanned: int64(recordBatchSize)}, h.Recovery())
			require.Equal(t, slices.Concat(run(0, 10, 0), run(10, 11, 1)), h.contents())
		})
	}
}

// steadyAppender returns a function that appends an idempotent producer's next batch.
func steadyAppender(h *harness, valueSize int) (appendNext func(), size int) {
	h.settings.SegmentBytes, h.settings.IndexIntervalBytes = 1<<30, 4096
	b := batchtest.Build(batchtest.Spec{Values: []string{strings.Repeat("v", valueSize)}, Producer: &batchtest.Producer{ID: 7}})
	return func() {
		b.Assign(h.EndOffset(), 0)
		if err := h.Append(b, h.now); err != nil {
			require.NoError(h.t, err)
		}
	}, len(b)
}

func repeat(count int, do func()) {
	for range count {
		do()
	}
}

func TestSteadyAppendsAndTailReadsDoNotAllocate(t *testing.T) {
	h := onDisk(t)
	appendNext, _ := steadyAppender(h, 1000)
	repeat(1000, appendNext)
	require.Zero(t, testing.AllocsPerRun(1000, func() {
		appendNext()
		_, _ = h.Read(h.EndOffset()-5, noLimit, 1<<20)
	}))
}

func TestSteadyAppendsTakeOneWriteAndSyncsOneSync(t *testing.T) {
	h := inMemory(t)
	appendNext, _ := steadyAppender(h, 1000)
	appendNext()
	require.NoError(t, h.Sync())
	writes := h.memory.Count(disktest.Write)
	repeat(100, appendNext)
	require.Equal(t, writes+100, h.memory.Count(disktest.Write))
	require.EqualValues(t, 100, h.Unsynced())

	syncs := func() int { return h.memory.Count(disktest.Sync) + h.memory.Count(disktest.SyncDir) }
	before := syncs()
	require.NoError(t, h.Sync())
	require.NoError(t, h.Sync())
	require.Equal(t, before+1, syncs())
	require.Zero(t, h.Unsynced())
}

func BenchmarkAppend(b *testing.B) {
	h := onDisk(b)
	appendNext, size := steadyAppender(h, 1024)
	b.SetBytes(int64(size))
	b.ReportAllocs()
	for b.Loop() {
		appendNext()
	}
}

func TestIndexSearchSplitsAtEveryEntryInAFewReads(t *testing.T) {
	h := inMemory(t)
	appendNext, _ := steadyAppender(h, 10)
	h.settings.IndexIntervalBytes = 0
	const batches = 5000 // Their entries fill the search's window five times.
	repeat(batches, appendNext)
	for from := range batch.Offset(batches - 200) {
		reads := h.memory.Count(disktest.Read)
		region, err := h.Read(from, from+3, 1<<20)
		require.NoError(t, err)
		require.Equal(t, from+3, region.EndOffset())
		require.Equal(t, 3*region.FirstBatchSize(), region.Size())
		require.LessOrEqual(t, h.memory.Count(disktest.Read)-reads, 11)
	}
}

func BenchmarkBacklogRead(b *testing.B) {
	h := onDisk(b)
	appendNext, _ := steadyAppender(h, 8<<10)
	const batches = 8000
	repeat(batches, appendNext)
	b.ReportAllocs()
	for from := batch.Offset(0); b.Loop(); from = (from + 127) % (batches - 200) {
		if _, err := h.Read(from, batches, 1<<20); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkTailRead(b *testing.B) {
	h := onDisk(b)
	appendNext, _ := steadyAppender(h, 1024)
	repeat(1000, appendNext)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := h.Read(990, 998, 1<<20); err != nil {
			b.Fatal(err)
		}
	}
}
