package log

import (
	"io"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

func (h *harness) deleteBelow(start batch.Offset) Deleted {
	deleted, err := h.DeleteBelow(start, h.now)
	require.NoError(h.t, err)
	return deleted
}

func (h *harness) expired(limit batch.Offset) batch.Offset {
	below, cause := h.Expired(limit, h.now)
	require.Equal(h.t, below > h.StartOffset(), cause != "")
	return below
}

func TestASegmentExpiresWithItsNewestRecord(t *testing.T) {
	h := inMemory(t)
	h.fill(25) // Offset n has timestamp 1000+n.
	h.settings.RetentionTime = time.Second
	for now, want := range map[int64]batch.Offset{2009: 0, 2010: 10, 2024: 20, 2025: 25} {
		h.now = time.UnixMilli(now)
		require.Equal(t, want, h.expired(noLimit), now)
	}
	h.now = time.UnixMilli(9000)
	require.EqualValues(t, 20, h.expired(24), "only whole segments below the limit")
	h.settings.Delete = false
	require.Zero(t, h.expired(noLimit))
}

func TestASegmentWithoutTimestampsExpiresByItsLastAppend(t *testing.T) {
	h := inMemory(t)
	h.settings.RetentionTime = time.Hour
	for range 2 {
		h.add(batchtest.Spec{Values: []string{"v"}, Timestamps: []batch.Timestamp{batch.NoTimestamp}})
		h.now = h.now.Add(time.Hour)
	}
	h.restart()
	require.Zero(t, h.expired(noLimit))
	h.now = h.now.Add(time.Millisecond)
	require.EqualValues(t, 2, h.expired(noLimit))
}

func TestRetentionBySizeNeverLeavesLessThanItsLimit(t *testing.T) {
	h := inMemory(t)
	h.fill(25)
	for limit, want := range map[int64]batch.Offset{batches(15) + 1: 0, batches(15): 10, batches(5): 20, 1: 20, 0: 25} {
		h.settings.RetentionBytes = limit
		require.Equal(t, want, h.expired(noLimit), limit)
	}
}

func TestDeletionRemovesWholeSegmentsAndOutlastsARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		for epoch := range batch.LeaderEpoch(5) {
			h.epoch = epoch
			h.fill(7)
		}
		require.Zero(t, h.deleteBelow(9))
		require.Equal(t, Deleted{Segments: 2, Bytes: batches(20)}, h.deleteBelow(23))
		require.Zero(t, h.deleteBelow(5))
		h.restart()
		require.Zero(t, h.Recovery())
		require.EqualValues(t, 23, h.StartOffset())
		for _, suffix := range []string{logSuffix, indexSuffix, timeIndexSuffix, summarySuffix} {
			require.Equal(t, []batch.Offset{20, 30}, h.offsetsOf(suffix))
		}
		require.Equal(t, "0\n3\n2 14\n3 21\n4 28\n", string(h.file(epochsName)))

		require.Equal(t, 2, h.deleteBelow(35).Segments)
		h.kill()
		require.Zero(t, h.Recovery())
		require.Empty(t, h.names(logSuffix))
		require.EqualValues(t, 35, h.EndOffset())
		h.fill(1)
		require.Equal(t, run(35, 36, 4), h.contents())
	})
}

func TestTimeLookupsPassOverDeletedRecordsInsideABatch(t *testing.T) {
	h := inMemory(t)
	h.add(batchtest.Spec{Values: make([]string, 4), Timestamps: []batch.Timestamp{9, 5, 3, 7}, Codec: batch.LZ4})
	h.add(batchtest.Spec{Values: make([]string, 1), Timestamps: []batch.Timestamp{6}})
	h.deleteBelow(2)
	found, _, err := h.FirstAtOrAfter(0, noLimit)
	require.NoError(t, err)
	require.Equal(t, Found{Offset: 2, Timestamp: 3}, found)
	found, _, err = h.MaxTimestamp(noLimit)
	require.NoError(t, err)
	require.Equal(t, Found{Offset: 3, Timestamp: 7}, found)
}

// writeThenOthers has producer 7 write offsets [0,7), and others the rest up to 25.
func writeThenOthers(h *harness) {
	for sequence := range batch.Sequence(7) {
		h.produce(sent(0, sequence, 1))
	}
	h.fill(18)
	require.NoError(h.t, h.Sync())
}

func (h *harness) requireProducerRemembered() {
	h.requireDuplicate(sent(0, 2, 1), 2)
	h.requireRefused(sent(0, 8, 1), kerr.OutOfOrderSequenceNumber)
}

func TestADeletionHappensWhollyOrNotAtAllAndKeepsItsProducers(t *testing.T) {
	for _, start := range []batch.Offset{23, 25} {
		atEveryStep(t, writeThenOthers, func(h *harness) error {
			_, err := h.DeleteBelow(start, h.now)
			return err
		}, func(h *harness, finished bool) {
			require.Empty(h.t, h.Recovery().Damage)
			require.EqualValues(h.t, 25, h.EndOffset())
			if finished || h.StartOffset() != 0 {
				require.Equal(h.t, start, h.StartOffset())
				require.NotContains(h.t, h.offsetsOf(logSuffix), batch.Offset(0))
			}
			h.requireProducerRemembered()
		})
	}
}

func TestProducersAreReplayedForADeletionWhoseSnapshotIsLost(t *testing.T) {
	h := inMemory(t)
	writeThenOthers(h)
	for _, name := range h.names(snapshotSuffix) {
		h.tamper(name, flip(-1))
	}
	h.deleteBelow(25)
	h.loseUnsynced()
	h.requireProducerRemembered()
}

func TestAnotherLogGoesOnFromAnOrigin(t *testing.T) {
	source := inMemory(t)
	source.epoch = 4
	writeThenOthers(source)
	source.deleteBelow(22)
	origin, rest := source.Origin(), source.contents()

	atEveryStep(t, func(h *harness) { h.fill(14); h.deleteBelow(12); h.restart() }, func(h *harness) error { return h.Reset(origin, h.now) },
		func(h *harness, finished bool) {
			if !finished && h.EndOffset() <= 14 {
				require.Equal(h.t, run(10, 14, 0), h.contents())
				return
			}
			require.Equal(h.t, origin, h.Origin())
			require.NoError(h.t, h.AppendReplicated(rest, Gaps{}, h.now))
			require.Equal(h.t, rest, h.contents())
			require.Equal(h.t, source.epochs, h.epochs)
			h.requireProducerRemembered()
		})
}

func TestACrashInAResetLeavesNoPrefixOfACompactedLog(t *testing.T) {
	atEveryStep(t, func(h *harness) {
		h.put("a=1 b=1", "|")
		h.settings.SegmentBytes = 100
		h.put("a=2", "|", "c=1")
		h.clean()
	}, func(h *harness) error { return h.Reset(NoOrigin, h.now) }, func(h *harness, finished bool) {
		if finished || h.EndOffset() == 0 {
			require.Empty(h.t, h.names(logSuffix))
			require.Equal(h.t, batch.NoLeaderEpoch, h.LatestEpoch())
			require.Zero(h.t, h.Gaps())
		} else {
			require.Equal(h.t, []string{"[0,2) b=1", "[2,3) a=2", "[3,4) c=1"}, h.layout())
		}
		require.Empty(h.t, h.names(resetName))
		require.False(h.t, h.Suspect())
	})
}

func TestTruncationLowersTheStartAndBelowTheOriginLeavesANewLog(t *testing.T) {
	h := inMemory(t)
	writeThenOthers(h)
	h.deleteBelow(24)
	require.NoError(t, h.Truncate(22, h.now))
	h.fill(3)
	h.kill()
	require.EqualValues(t, 22, h.StartOffset())

	require.NoError(t, h.Truncate(3, h.now))
	h.loseUnsynced()
	require.Zero(t, h.Recovery())
	require.Zero(t, h.EndOffset())
	require.Equal(t, batch.NoLeaderEpoch, h.LatestEpoch())
	require.False(t, h.KnowsProducer(7, h.now))
}

func TestALogThatLosesItsBoundsIsMarkedButKeepsItsRecords(t *testing.T) {
	for _, harm := range []func([]byte) []byte{remove, flip(3), flip(-1)} {
		h := inMemory(t)
		writeThenOthers(h)
		h.deleteBelow(15)
		before := h.contents()
		h.stop()
		h.tamper(boundsName, harm)
		h.open()
		require.Contains(t, h.Recovery().Damage, boundsName)
		require.True(t, h.Suspect())
		require.Equal(t, before, h.contents())
		h.requireProducerRemembered()
		h.kill()
		require.Empty(t, h.Recovery().Damage)
	}
}

func TestARegionOutlivesItsSegmentUntilThatIsReclaimed(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.fill(15)
		region, job := h.region(2, noLimit, math.MaxInt), h.SealedSync()
		h.deleteBelow(10)
		h.Reclaim(h.now.Add(time.Minute-1), false)()
		require.Equal(t, run(2, 10, 0), h.bytesOf(region))

		due, _ := h.ReclaimDue()
		h.Reclaim(due, false)()
		_, err := region.WriteTo(io.Discard)
		require.ErrorIs(t, err, ErrStale)
		_, more := h.ReclaimDue()
		require.False(t, more)
		require.NoError(t, job.Run())
		require.NoError(t, h.Synced(job))
	})
}

func TestASegmentOfDeletedRecordsDoesNotCountTowardsRetentionBytes(t *testing.T) {
	h := inMemory(t)
	h.fill(10)
	h.deleteBelow(8)
	require.NoError(t, h.Truncate(8, h.now))
	require.NoError(t, h.roll())
	h.fill(3)
	h.settings.RetentionBytes = batches(5)
	require.EqualValues(t, 8, h.expired(noLimit))
}
