package log

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

func TestEndOfEpochAnswersAsKafkaDoes(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		for _, h.epoch = range []batch.LeaderEpoch{2, 4} {
			h.fill(3)
		}
		require.NoError(t, h.RecordEpoch(6))
		require.NoError(t, h.RecordEpoch(7)) // It replaces 6, which holds no record.
		require.Equal(t, "0\n3\n2 0\n4 3\n7 6\n", string(h.file(epochsName)))
		h.kill()
		for asked, want := range map[batch.LeaderEpoch]epochStart{
			-1: {-1, -1}, 0: {0, 0}, 2: {2, 3}, 3: {2, 3}, 4: {4, 6}, 6: {4, 6}, 7: {7, 6}, 8: {-1, -1},
		} {
			epoch, end := h.EndOfEpoch(asked)
			require.Equal(t, want, epochStart{epoch, end}, "epoch %d", asked)
		}
	})
}

func TestEpochThatStartsAtACutIsKeptUntilAnEarlierOnesBatchComes(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.fill(3)
		require.NoError(t, h.RecordEpoch(5))
		require.NoError(t, h.Append(h.batchAt(3, 5), h.now))
		require.NoError(t, h.Truncate(3, h.now))
		h.kill()
		require.EqualValues(t, 5, h.LatestEpoch())
		require.NoError(t, h.AppendReplicated(h.batchAt(3, 0), Gaps{}, h.now))
		h.kill()
		require.EqualValues(t, 0, h.LatestEpoch())
		require.EqualValues(t, 4, h.EndOffset())
	})
}

func (*harness) batchAt(base batch.Offset, epoch batch.LeaderEpoch) batch.Batch {
	made := batchtest.Build(batchtest.Spec{Values: []string{"v"}})
	made.Assign(base, epoch)
	return made
}

func TestTopicThatFlushesNeverLosesAnEmptyEpochToALossOfPower(t *testing.T) {
	for seed := range uint64(20) {
		h := inMemory(t)
		h.settings.FlushMessages = 1
		h.fill(3)
		require.NoError(t, h.Sync())
		require.NoError(t, h.RecordEpoch(5))
		h.memory.LosePower(seed)
		h.kill()
		require.EqualValues(t, 5, h.LatestEpoch())
	}
}

func TestASyncedEmptyEpochSurvivesALossOfPower(t *testing.T) {
	h := inMemory(t)
	h.restart()
	require.NoError(t, h.RecordEpoch(5))
	h.kill()
	require.NoError(t, h.Sync())
	h.loseUnsynced()
	require.EqualValues(t, 5, h.LatestEpoch())
}

func TestRecoveryDropsEpochsThatStartPastTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.fill(3)
		require.NoError(t, h.RecordEpoch(5))
		h.Abandon()
		h.tamper(fileName(0, logSuffix), shorten(1))
		h.open()
		require.Equal(t, "0\n1\n0 0\n", string(h.file(epochsName)))
	})
}
