package log

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

func batches(count int) int64 { return int64(count * recordBatchSize) }

func TestAnUnchangedLogOpensAndClosesWithoutAScanOrAWrite(t *testing.T) {
	h := inMemory(t)
	h.fill(25)
	h.stop()
	h.memory.LoseUnsynced()
	h.boots++
	h.memory.SetFault(func(operation disktest.Operation, path string) error {
		changes := []disktest.Operation{disktest.Write, disktest.Create, disktest.Sync, disktest.SyncDir}
		if slices.Contains(changes, operation) || operation == disktest.Read && strings.HasSuffix(path, logSuffix) {
			return errors.New("needless")
		}
		return nil
	})
	h.open()
	require.EqualValues(t, 25, h.EndOffset())
	require.Zero(t, h.Unsynced())
	h.stop()
}

func TestHowMuchRecoveryScansDependsOnTheBoot(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.fill(10)
		require.NoError(t, h.Sync())
		h.fill(25)
		h.kill()
		require.Equal(t, Recovery{BytesScanned: batches(5)}, h.Recovery())
		require.EqualValues(t, 25, h.Unsynced())
		h.boots++
		h.kill()
		require.Equal(t, Recovery{BytesScanned: batches(25)}, h.Recovery())
	})
}

func TestAnUnknownBootIsNeverTheSameBoot(t *testing.T) {
	require.False(t, bootOf("").sharesPageCacheWith(bootOf("")))
}

func TestATornTailIsDroppedWithoutAMark(t *testing.T) {
	for _, missing := range []int{1, recordBatchSize - 1} {
		onBoth(t, func(t *testing.T, h *harness) {
			h.fill(15)
			h.Abandon()
			h.tamper(fileName(10, logSuffix), shorten(missing))
			h.open()
			require.Equal(t, Recovery{BytesScanned: batches(4), BytesDropped: int64(recordBatchSize - missing)}, h.Recovery())
			require.False(t, h.Suspect())
			require.Equal(t, run(10, 14, 0), h.file(fileName(10, logSuffix)))
		})
	}
}

func TestALargeBatchOfBatchesIsTornOnlyIfItIsCutShort(t *testing.T) {
	for damaged, change := range map[bool]func([]byte) []byte{false: shorten(1), true: flip(recordBatchSize + 8)} {
		h := inMemory(t)
		h.settings.SegmentBytes = 1 << 30
		h.fill(1)
		h.add(batchtest.Spec{Values: []string{strings.Repeat(string(run(3, 9, 0)), 3*scanWindow/(6*recordBatchSize))}})
		h.Abandon()
		h.tamper(fileName(0, logSuffix), change)
		h.open()
		require.EqualValues(t, 1, h.EndOffset())
		require.Equal(t, damaged, h.Suspect())
	}
}

func TestDamageIsMarkedAndCutOff(t *testing.T) {
	killed := func(h *harness) { h.Abandon() }
	rebooted := func(h *harness) { h.Abandon(); h.boots++ }
	synced := func(h *harness) { require.NoError(h.t, h.Sync()); rebooted(h) }
	snapshotted := func(h *harness) { h.kill(); h.Abandon() }
	for name, c := range map[string]struct {
		stop    func(*harness)
		segment batch.Offset
		change  func([]byte) []byte
		end     batch.Offset
	}{
		"bad checksum":                  {killed, 20, flip(-1), 24},
		"bad magic":                     {killed, 20, flip(recordBatchSize + 16), 21},
		"bad offset":                    {killed, 20, flip(recordBatchSize + 7), 21},
		"bad epoch":                     {killed, 20, flip(recordBatchSize + 13), 21},
		"bad last epoch":                {killed, 20, flip(-recordBatchSize + 13), 24},
		"bad length":                    {killed, 20, flip(recordBatchSize + 9), 21},
		"bad last length":               {killed, 20, flip(-recordBatchSize + 9), 24},
		"bad length and checksum":       {killed, 20, both(flip(9), flip(18)), 20},
		"bad length before a tear":      {killed, 20, both(flip(3*recordBatchSize+9), shorten(70)), 23},
		"bad offset in a tear":          {killed, 20, both(flip(-recordBatchSize+7), shorten(1)), 24},
		"unsynced sealed segment":       {rebooted, 10, flip(-1), 19},
		"sealed segment cut short":      {killed, 10, shorten(1), 19},
		"first segment missing":         {(*harness).stop, 0, remove, 0},
		"middle segment missing":        {killed, 10, remove, 10},
		"last segment missing":          {killed, 20, remove, 20},
		"shorter than its clean stop":   {(*harness).stop, 20, shorten(recordBatchSize), 24},
		"shorter than its synced point": {synced, 20, shorten(1), 24},
		"shorter than a snapshot":       {snapshotted, 20, shorten(1), 24},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, h *harness) {
				h.fill(25)
				c.stop(h)
				h.tamper(fileName(c.segment, logSuffix), c.change)
				h.open()
				require.NotEmpty(t, h.Recovery().Damage)
				require.Equal(t, run(0, c.end, 0), h.contents())
				h.fill(1)
				h.kill()
				require.Empty(t, h.Recovery().Damage)
				require.True(t, h.Suspect())
				require.NoError(t, h.ClearSuspect())
				h.restart()
				require.False(t, h.Suspect())
			})
		})
	}
}

func TestNoMixOfEmptiedAndMissingFilesPassesForAShorterLog(t *testing.T) {
	harms := []func([]byte) []byte{func(data []byte) []byte { return data }, func([]byte) []byte { return []byte{} }, remove}
	names := []string{stateName, epochsName, fileName(0, logSuffix)}
	for mix := range 27 {
		h := inMemory(t)
		h.intact = true
		h.fill(5)
		require.NoError(t, h.Vouch())
		h.Abandon()
		for i, harm := range []int{mix % 3, mix / 3 % 3, mix / 9} {
			h.tamper(names[i], harms[harm])
		}
		h.open()
		require.True(t, h.EndOffset() == 5 || h.Suspect(), "mix %d left %q", mix, h.names(""))
	}
}

func TestAKillDuringALogsFirstWritesIsNoDamage(t *testing.T) {
	atEveryStep(t, func(h *harness) { h.intact = true }, func(h *harness) error {
		if err := h.RecordEpoch(0); err != nil {
			return err
		}
		return h.Append(oneRecord(0, 0), h.now)
	}, func(h *harness, _ bool) { require.True(h.t, h.boots > 0 || !h.Suspect()) })
}

func TestADamagedEpochAtTheEndOfAScannedSegmentIsShownByTheNext(t *testing.T) {
	h := inMemory(t)
	h.fill(25)
	h.stop()
	h.tamper(fileName(10, logSuffix), flip(-recordBatchSize+13))
	h.tamper(fileName(10, summarySuffix), remove)
	h.open()
	require.True(t, h.Suspect())
	h.requireSettled()
}

func TestTheMarkIsDurableBeforeAnyStepOfARepair(t *testing.T) {
	for steps, finished := 0, false; !finished; steps++ {
		h := inMemory(t)
		h.fill(25)
		h.stop()
		h.tamper(fileName(10, logSuffix), shorten(1))
		h.dieAfter(steps)
		if l, err := h.tryOpen(); err == nil {
			l.Abandon()
			finished = true
		}
		h.memory.SetFault(nil)
		h.loseUnsynced()
		require.True(t, h.Suspect(), "after %d steps", steps)
		require.EqualValues(t, 19, h.EndOffset())
	}
}

func TestRecordsCutByAKilledTruncationStayGone(t *testing.T) {
	for steps, finished := 0, false; !finished; steps++ {
		h := inMemory(t)
		h.fill(25)
		h.restart()
		h.dieAfter(steps)
		finished = h.Truncate(5, h.now) == nil
		h.memory.SetFault(nil)
		h.kill()
		end := h.EndOffset()
		h.loseUnsynced()
		require.Equal(t, run(0, end, 0), h.contents(), "after %d steps", steps)
		require.False(t, h.Suspect())
	}
}

func TestDamageFoundByAReadIsRepairedByTheNextOpen(t *testing.T) {
	const magic, higherOffset, lowerOffset = 16, 3, 7
	for _, field := range []int{magic, higherOffset, lowerOffset} {
		onBoth(t, func(t *testing.T, h *harness) {
			h.fill(25)
			h.stop()
			h.tamper(fileName(10, logSuffix), flip(recordBatchSize+field))
			h.open()
			_, err := h.Read(11, noLimit, 1)
			require.ErrorContains(t, err, "00000000000000000010.log is damaged")
			require.True(t, h.Suspect())
			h.kill()
			require.Equal(t, run(0, 11, 0), h.contents())
		})
	}
}

func TestDerivedFilesAreRebuiltAndAreNotDamage(t *testing.T) {
	for _, name := range []string{
		fileName(10, indexSuffix), fileName(10, timeIndexSuffix), fileName(20, indexSuffix),
		fileName(10, summarySuffix), fileName(25, snapshotSuffix), epochsName, stateName,
	} {
		for harm, change := range map[string]func([]byte) []byte{"missing": remove, "short": shorten(3), "changed": flip(-2)} {
			t.Run(name+" "+harm, func(t *testing.T) {
				h := inMemory(t)
				h.fill(12)
				h.epoch = 1
				h.fill(13)
				h.stop()
				sound := h.file(name)
				h.tamper(name, change)
				h.open()
				require.Equal(t, slices.Concat(run(0, 12, 0), run(12, 25, 1)), h.contents())
				for offset := range batch.Offset(25) {
					found, _, err := h.FirstAtOrAfter(batch.Timestamp(1000+offset), noLimit)
					require.NoError(t, err)
					require.Equal(t, offset, found.Offset)
					require.Equal(t, found.Epoch, h.EpochAt(offset))
				}
				h.restart()
				require.False(t, h.Suspect())
				require.Zero(t, h.Recovery())
				require.Equal(t, sound, h.file(name))
			})
		}
	}
}

func TestAFailedSyncMarksAndStopsTheLog(t *testing.T) {
	for name, sync := range map[string]func(*harness) error{
		"Sync":  func(h *harness) error { return h.Sync() },
		"Close": func(h *harness) error { return h.Close() },
		"SyncJob": func(h *harness) error {
			job := h.SealedSync()
			require.Error(t, job.Run())
			return h.Synced(job)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := inMemory(t)
			h.fill(15)
			h.memory.FailNext(disktest.Sync, logSuffix, syscall.EIO)
			require.ErrorIs(t, sync(h), syscall.EIO)
			require.Error(t, h.Sync())
			h.kill()
			require.Equal(t, batches(15), h.Recovery().BytesScanned)
			h.loseUnsynced()
			require.True(t, h.Suspect())
		})
	}
}

func TestASyncJobMakesRolledSegmentsDurable(t *testing.T) {
	h := inMemory(t)
	h.fill(10)
	require.Nil(t, h.SealedSync())
	h.fill(15)
	job := h.SealedSync()
	require.Nil(t, h.SealedSync())
	done := make(chan error)
	go func() { done <- job.Run() }()
	h.fill(2)
	require.NoError(t, <-done)
	require.NoError(t, h.Synced(job))
	require.Nil(t, h.SealedSync())
	require.EqualValues(t, 7, h.Unsynced())

	h.fill(4)
	require.NoError(t, h.SealedSync().Run())
	h.loseUnsynced()
	require.Equal(t, run(0, 30, 0), h.contents())
	require.Equal(t, Recovery{BytesScanned: batches(10)}, h.Recovery())
}

func TestASyncJobIsHarmlessAfterATruncation(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.fill(25)
		job := h.SealedSync()
		require.NoError(t, h.Truncate(5, h.now))
		require.NoError(t, job.Run())
		h.fill(20)
		require.NoError(t, h.Synced(job))
		require.EqualValues(t, 20, h.Unsynced())
		require.NotNil(t, h.SealedSync())
	})
}

func TestFileThatWasCutShortAfterAKillIsNoTornTail(t *testing.T) {
	for _, lost := range []int{1, recordBatchSize} {
		h := inMemory(t)
		h.fill(3)
		require.NoError(t, h.Vouch())
		require.NoError(t, h.memory.Damage(h.folder.pathOf(fileName(0, logSuffix)), func(data []byte) []byte { return data[:max(len(data)-lost, 0)] }))
		h.kill()
		require.True(t, h.Suspect())
		require.Contains(t, h.Recovery().Damage, "had reached 3")
	}
}

func TestFlippedDigitCannotGiveALogALaterEpoch(t *testing.T) {
	h := inMemory(t)
	h.fill(3)
	require.NoError(t, h.RecordEpoch(1))
	require.NoError(t, h.memory.Damage(h.folder.pathOf(epochsName), func(data []byte) []byte { return bytes.Replace(data, []byte("1 3"), []byte("9 3"), 1) }))
	h.kill()
	require.EqualValues(t, 1, h.LatestEpoch())
}

func TestTornFirstBatchOfAnEpochDoesNotTakeTheEpochWithIt(t *testing.T) {
	h := inMemory(t)
	h.fill(3)
	require.NoError(t, h.RecordEpoch(1))
	torn := h.batchAt(3, 1)[:batch.HeaderSize+1]
	require.NoError(t, h.memory.Damage(h.folder.pathOf(fileName(0, logSuffix)), func(data []byte) []byte { return append(data, torn...) }))
	for range 2 {
		h.kill()
		require.False(t, h.Suspect())
		require.EqualValues(t, 1, h.LatestEpoch())
	}
}

func TestFlippedEpochInTheLastBatchIsNotBelievedAfterALossOfPower(t *testing.T) {
	h := inMemory(t)
	h.fill(3)
	require.NoError(t, h.Sync())
	const lastByteOfEpoch = 15
	require.NoError(t, h.memory.Damage(h.folder.pathOf(fileName(0, logSuffix)), func(data []byte) []byte {
		data[2*recordBatchSize+lastByteOfEpoch] ^= 2
		return data
	}))
	h.loseUnsynced()
	require.True(t, h.Suspect())
	require.EqualValues(t, 0, h.LatestEpoch())
}

func TestFlippedDigitCannotGiveALogALaterEpochAfterALossOfPower(t *testing.T) {
	for records := range 2 {
		h := inMemory(t)
		h.settings.FlushMessages = 1
		h.fill(3)
		h.epoch = 6
		require.NoError(t, h.RecordEpoch(h.epoch))
		h.fill(records)
		require.NoError(t, h.Sync())
		require.NoError(t, h.memory.Damage(h.folder.pathOf(epochsName), func(data []byte) []byte { return bytes.Replace(data, []byte("6 3"), []byte("7 3"), 1) }))
		h.loseUnsynced()
		require.EqualValues(t, 6, h.LatestEpoch())
	}
}
