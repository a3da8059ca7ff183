package log

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

var noLimits = CleanLimits{Committed: noLimit, Purge: noLimit}

const ampleKeyBytes = 1 << 20

// put appends a batch for each argument, whose records are separated by spaces,
// and rolls a segment for each "|".
func (h *harness) put(batches ...string) {
	h.settings.Compact = true
	for _, records := range batches {
		if records == "|" {
			require.NoError(h.t, h.roll())
		} else {
			h.add(batchtest.Keyed(strings.Fields(records)...))
		}
	}
	require.NoError(h.t, h.Sync())
}

// tryClean runs one job to its end, if one is due.
func (h *harness) tryClean(limits CleanLimits, keyBytes int64) (CleanReport, error) {
	job := h.Clean(limits, keyBytes, h.now)
	if job == nil {
		return CleanReport{}, nil
	}
	for {
		job.Run(context.Background())
		if more, err := h.Swap(job, h.now); err != nil {
			return job.Report(), err
		} else if !more {
			return job.Report(), job.Report().Failure
		}
	}
}

func (h *harness) cleanWithin(limits CleanLimits, keyBytes int64) CleanReport {
	report, err := h.tryClean(limits, keyBytes)
	require.NoError(h.t, err)
	return report
}

func (h *harness) clean() CleanReport { return h.cleanWithin(noLimits, ampleKeyBytes) }

func splitRun(run []byte) (batches []batch.Batch) {
	for len(run) > 0 {
		size := batch.Batch(run).Header().Size
		batches, run = append(batches, run[:size]), run[size:]
	}
	return batches
}

// layout spells each batch as its range of offsets, and its records as put takes them.
func (h *harness) layout() (batches []string) {
	for _, b := range splitRun(h.contents()) {
		require.NoError(h.t, b.Verify())
		text := fmt.Sprintf("[%d,%d)", b.Header().BaseOffset, b.Header().EndOffset())
		for _, record := range batchtest.Records(b) {
			if text += " " + string(record.Key); record.Value != nil {
				text += "=" + string(record.Value)
			}
		}
		batches = append(batches, text)
	}
	return batches
}

// table is what a reader of the whole log makes of it.
func (h *harness) table() map[string]string { return tableOf(h.contents()) }

func tableOf(run []byte) map[string]string {
	table := map[string]string{}
	for _, record := range batchtest.Records(run) {
		if table[string(record.Key)] = string(record.Value); record.Value == nil {
			delete(table, string(record.Key))
		}
	}
	return table
}

func TestCleaningKeepsTheLastOfEachKeyAndMergesWhatIsLeft(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.put("a=1 b=1 c=1", "d=1", "|", "c=2", "d=2", "|", "d=3", "|", "a=9")
		report := h.clean()
		want := []string{"[0,3) a=1 b=1", "[4,5) c=2", "[6,7) d=3", "[7,8) a=9"}
		require.Equal(t, want, h.layout())
		require.Equal(t, CleanReport{
			Cause: report.Cause, To: 7, Removed: 3, SegmentsBefore: 3, SegmentsAfter: 1, BytesBefore: 368, BytesAfter: 219,
		}, report)
		require.Equal(t, []batch.Offset{0, 7}, h.offsetsOf(logSuffix))
		require.Empty(t, h.names(disk.TemporarySuffix))

		h.restart()
		require.Zero(t, h.Recovery())
		require.Equal(t, want, h.layout())
		require.Zero(t, h.clean(), "the clean point outlasts a restart")
	})
}

func TestATombstoneStaysForDeleteRetentionMsFromItsFirstCleaning(t *testing.T) {
	h := inMemory(t)
	h.put("a=1", "b=1", "a", "|")
	h.now = h.now.Add(24 * time.Hour)
	h.clean()
	h.now = h.now.Add(time.Hour - time.Millisecond)
	h.kill()
	require.Zero(t, h.clean())
	require.Equal(t, []string{"[1,2) b=1", "[2,3) a"}, h.layout())

	h.now = h.now.Add(time.Millisecond)
	require.Zero(t, h.cleanWithin(CleanLimits{Committed: noLimit, Purge: 2}, ampleKeyBytes))
	require.Equal(t, 1, h.clean().Purged)
	require.Equal(t, []string{"[1,2) b=1", "[2,3)"}, h.layout())
	require.Equal(t, Gaps{Below: 3, Purged: 3}, h.Gaps())
	require.Zero(t, h.clean())
}

func TestTheLastBatchesOfEachLiveProducerAndEachEpochStay(t *testing.T) {
	h := inMemory(t)
	for sequence := range batch.Sequence(2) {
		spec := batchtest.Keyed("a=1")
		spec.Producer = &batchtest.Producer{ID: 7, Sequence: sequence}
		h.add(spec)
	}
	h.put("a=2", "a=3")
	h.epoch++
	h.put("a=4", "a=5", "|")
	h.clean()
	require.Equal(t, []string{"[0,1)", "[1,2)", "[3,4)", "[5,6) a=5"}, h.layout())

	copied := inMemory(t)
	require.NoError(t, copied.AppendReplicated(h.contents(), h.Gaps(), h.now))
	copied.kill()
	require.Equal(t, h.epochs, copied.epochs)
	require.EqualValues(t, 2, copied.producers.byID[7].nextSequence())
	_, duplicate, err := copied.CheckSequence(batchtest.Build(sent(0, 0, 1)).Header(), h.now)
	require.NoError(t, err)
	require.True(t, duplicate, "a producer may still be retrying a batch that compaction has emptied")
	require.ErrorIs(t, inMemory(t).AppendReplicated(h.contents(), Gaps{}, h.now), ErrInvalidRun)

	h.now = h.now.Add(h.settings.ProducerIDExpiration)
	h.put("b=1", "|")
	h.clean()
	require.Equal(t, []string{"[3,4)", "[5,6) a=5", "[6,7) b=1"}, h.layout())
}

func TestOnlyCommittedAndSyncedRecordsReplaceOthers(t *testing.T) {
	h := inMemory(t)
	h.put("a=1", "b=1", "|", "a=2", "|")
	h.add(batchtest.Keyed("b=2"))
	require.NoError(t, h.roll())
	h.cleanWithin(CleanLimits{Committed: 2}, ampleKeyBytes)
	require.Len(t, h.layout(), 4)
	h.clean()
	require.Equal(t, []string{"[1,2) b=1", "[2,3) a=2", "[3,4) b=2"}, h.layout())
}

func TestTheDirtyRatioAndTheLagsSayWhenToClean(t *testing.T) {
	h := inMemory(t)
	h.now = time.UnixMilli(int64(batchtest.DefaultTimestamp))
	h.settings.MinDirtyRatio, h.settings.MinCompactionLag, h.settings.MaxCompactionLag = 0.5, time.Minute, time.Hour
	h.put("a=1", "b=1", "|")
	require.Zero(t, h.clean())
	h.now = h.now.Add(time.Minute + time.Millisecond)
	require.Contains(t, h.clean().Cause, "the dirty ratio, 1.00")

	h.put("a=2", "|", "b=2")
	h.now = h.now.Add(time.Hour)
	require.NoError(t, h.RollIfOverdue(h.now))
	require.Zero(t, h.clean())
	h.now = h.now.Add(time.Millisecond)
	require.NoError(t, h.RollIfOverdue(h.now))
	require.Contains(t, h.clean().Cause, "max.compaction.lag.ms")
	require.Equal(t, []string{"[2,3) a=2", "[3,4) b=2"}, h.layout())

	h.put("a=3", "a=4", "a=5", "|")
	h.settings.Compact = false
	require.Zero(t, h.clean())
}

func TestMoreKeysThanFitTakeSeveralPasses(t *testing.T) {
	h := inMemory(t)
	for round := range 2 {
		var records []string
		for key := range 20 {
			records = append(records, fmt.Sprintf("%d=%d", key, round))
		}
		h.put(strings.Join(records, " "), "|")
	}
	passes := 0
	for ; h.cleanWithin(noLimits, 3*keyCost).Cause != ""; passes++ {
		require.Len(t, h.table(), 20)
	}
	require.Equal(t, 14, passes)
	require.Equal(t, slices.Repeat([]string{"1"}, 20), batchtest.Values(h.contents()))
}

func TestASegmentThatLosesNothingIsNotRewritten(t *testing.T) {
	h := inMemory(t)
	h.settings.SegmentBytes = 100
	h.put("a=1", "b=1", "c=1", "|")
	h.memory.FailNext(disktest.Create, disk.TemporarySuffix, syscall.EIO)
	require.EqualValues(t, 3, h.clean().To)
	require.Zero(t, h.Gaps())
}

// overwrite leaves segments that clean into several groups, over several Runs.
func overwrite(h *harness) {
	h.settings.SegmentBytes = 160
	h.put("a=1", "b=1", "c=1 d=1", "e=1", "a=2 d", "f=1", "g=1", "e", "h=1", "b=2", "i=1", "|")
}

func TestCleaningSurvivesACrashAtAnyStep(t *testing.T) {
	overwritten := map[string]string{"a": "2", "b": "2", "c": "1", "f": "1", "g": "1", "h": "1", "i": "1"}
	finish := func(h *harness) {
		require.NoError(h.t, h.Sync())
		for range 2 {
			h.clean()
			h.now = h.now.Add(time.Hour)
		}
		h.clean()
	}
	for name, prepare := range map[string]func(*harness){
		"overwritten records": overwrite,
		"tombstones":          func(h *harness) { overwrite(h); h.clean(); h.now = h.now.Add(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			atEveryStep(t, prepare, func(h *harness) error {
				_, err := h.tryClean(noLimits, ampleKeyBytes)
				return err
			}, func(h *harness, _ bool) {
				require.Empty(h.t, h.Recovery().Damage)
				require.Empty(h.t, h.names(disk.TemporarySuffix))
				require.EqualValues(h.t, 13, h.EndOffset())
				require.Equal(h.t, overwritten, h.table())
				finish(h)
				require.Equal(h.t, overwritten, h.table())
				require.Len(h.t, batchtest.Records(h.contents()), len(overwritten))
			})
		})
	}
}

func TestAJobThatFailsOrIsOvertakenLeavesTheLogAsItWas(t *testing.T) {
	for want, upset := range map[error]func(*harness){
		syscall.ENOSPC: func(h *harness) { h.memory.FailNext(disktest.Write, logSuffix+disk.TemporarySuffix, syscall.ENOSPC) },
		ErrOvertaken:   func(h *harness) { h.deleteBelow(2) },
	} {
		h := inMemory(t)
		overwrite(h)
		job := h.Clean(noLimits, ampleKeyBytes, h.now)
		require.Nil(t, h.Clean(noLimits, ampleKeyBytes, h.now))
		upset(h)
		before := h.layout()
		job.Run(t.Context())
		more, err := h.Swap(job, h.now)
		require.NoError(t, err)
		require.False(t, more)
		require.ErrorIs(t, job.Report().Failure, want)
		require.NoError(t, h.NoticeDamage(job.Report().Failure))
		require.Equal(t, before, h.layout())
		require.Empty(t, h.names(disk.TemporarySuffix))
		require.NotZero(t, h.clean().Removed)
	}
}

func TestTheCleanerDoesNotLaunderDamage(t *testing.T) {
	h := inMemory(t)
	h.put("a=1 b=1", "a=2", "|")
	h.stop()
	h.tamper(fileName(0, logSuffix), flip(batch.HeaderSize+16))
	h.open()
	_, err := h.tryClean(noLimits, ampleKeyBytes)
	require.ErrorContains(t, err, "is damaged")
	require.Error(t, h.NoticeDamage(err))
	require.True(t, h.Suspect())
}

func TestARegionKeepsItsBytesThroughASwap(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.cache = disk.NewCache(h.files, 16) // The harness's own has no room for retired files.
		h.restart()
		h.put("a=1", "a=2", "|", "a=3", "|")
		before := h.contents()
		regions := []Region{h.region(0, noLimit, math.MaxInt), h.region(2, noLimit, math.MaxInt)}
		h.clean()
		require.Equal(t, before, slices.Concat(h.bytesOf(regions[0]), h.bytesOf(regions[1])))
		h.Reclaim(h.now.Add(time.Minute), false)()
		for _, region := range regions {
			_, err := region.WriteTo(io.Discard)
			require.ErrorIs(t, err, ErrStale)
		}
	})
}

func TestAConsumerIsReadOnToARecordWhereThereIsOne(t *testing.T) {
	h := inMemory(t)
	h.settings.SegmentBytes = 100
	h.put("a=1 b=1 c=1", "b=2", "b=3 c=2", "d=1", "d", "|")
	h.clean()
	h.now = h.now.Add(time.Hour)
	h.clean()
	require.Equal(t, []string{"[0,3) a=1", "[3,4)", "[4,6) b=3 c=2", "[6,7)", "[7,8)"}, h.layout())
	for from, want := range []batch.Offset{3, 6, 6, 6, 6, 6, 8, 8} {
		region, err := h.ReadOn(batch.Offset(from), 8, math.MaxInt)
		require.NoError(t, err)
		require.NotZero(t, region.Size())
		require.Equal(t, want, region.EndOffset(), "from %d", from)
	}
}

func TestATruncationIntoTheGapsLeavesANewLog(t *testing.T) {
	h := inMemory(t)
	h.put("a=1", "b=1", "|", "a=2", "|", "c=1")
	h.clean()
	require.NoError(t, h.Truncate(3, h.now))
	require.EqualValues(t, 3, h.EndOffset())
	require.NoError(t, h.Truncate(2, h.now)) // Without a=2, it would need a=1.
	require.Zero(t, h.EndOffset())
	require.Zero(t, h.Gaps())
}
