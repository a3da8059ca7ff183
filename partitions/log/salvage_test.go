package log

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/disk"
)

// salvaged finds the damage in a last copy, and reopens it.
func (h *harness) salvaged() {
	_, err := h.scrub()
	require.True(h.t, IsDamage(err), err)
	h.lastCopy = true
	h.kill()
	require.True(h.t, h.Suspect())
	_, err = h.scrub()
	require.NoError(h.t, err)
}

func TestLastCopyLosesOnlyTheBatchWithAFlippedByte(t *testing.T) {
	for _, offset := range []int{0, 13, 14, 19, 23} {
		for at := range recordBatchSize {
			h := threeEpochs(labelled{t, fmt.Sprintf("byte %d of batch %d", at, offset)})
			whole, hole := h.contents(), Hole{batch.Offset(offset), batch.Offset(offset + 1)}
			h.rot(fileName(hole.From/10*10, logSuffix), flip(offset%10*recordBatchSize+at))
			h.salvaged()
			from, to := offset*recordBatchSize, (offset+1)*recordBatchSize
			require.Equal(h.t, []Hole{hole}, h.Holes())
			require.EqualValues(h.t, slices.Concat(whole[:from], batch.StandIn(hole.From, hole.To, h.EpochAt(hole.From)), whole[to:]), h.contents())
			require.Equal(h.t, flip(at)(whole[from:to]), h.file(hole.name(openHoleSuffix)))
		}
	}
}

func TestLastCopyKeepsTheSegmentsAfterOneThatIsShortOrGone(t *testing.T) {
	for lost, change := range map[batch.Offset]func([]byte) []byte{10: remove, 12: shorten(8 * recordBatchSize), 13: shorten(7*recordBatchSize - 5)} {
		h := threeEpochs(t)
		h.tamper(fileName(10, logSuffix), change)
		h.salvaged()
		require.Equal(t, []Hole{{lost, 20}}, h.Holes())
		require.EqualValues(t, slices.Concat(run(0, lost, 0), batch.StandIn(lost, 14, 0), batch.StandIn(14, 20, 2), run(20, 25, 5)), h.contents())
	}
}

func TestLastCopyIsCutWhereNothingSoundFollows(t *testing.T) {
	h := threeEpochs(t)
	h.rot(fileName(20, logSuffix), both(flip(-1), flip(2*recordBatchSize-1)))
	h.salvaged()
	require.Equal(t, []Hole{{21, 22}}, h.Holes())
	require.EqualValues(t, 24, h.EndOffset())
}

func TestBatchInsideADamagedRecordIsNotTakenForTheNext(t *testing.T) {
	h := inMemory(t)
	h.add(batchtest.Spec{Values: []string{string(oneRecord(1, 0))}})
	genuine := batchtest.Spec{Values: []string{"genuine"}}
	h.add(genuine)
	h.rot(fileName(0, logSuffix), flip(30))
	h.salvaged()
	require.Equal(t, []string{"genuine"}, batchtest.Values(h.contents()))
}

func TestHolesStayOpenUntilTheyAreGivenUpOrCut(t *testing.T) {
	h := threeEpochs(t)
	h.rot(fileName(0, logSuffix), both(flip(3*recordBatchSize-1), flip(7*recordBatchSize-1)))
	h.salvaged()
	h.loseUnsynced()
	require.Equal(t, []Hole{{2, 3}, {6, 7}}, h.Holes())
	require.Equal(t, []batch.Offset{2, 2, 6, 25}, []batch.Offset{h.WholeUntil(0), h.WholeUntil(2), h.WholeUntil(3), h.WholeUntil(7)})

	kept, err := h.GiveUp(Hole{2, 3})
	require.NoError(t, err)
	h.loseUnsynced()
	require.Equal(t, []Hole{{6, 7}}, h.Holes())
	size, err := disk.FileSize(h.files, kept)
	require.NoError(t, err)
	require.EqualValues(t, recordBatchSize, size)

	require.NoError(t, h.CutAtHoles(h.now))
	require.EqualValues(t, 6, h.EndOffset())
	h.fill(5)
	h.restart()
	require.Empty(t, h.Holes())
}

func TestSalvageSurvivesACrashAtEveryStep(t *testing.T) {
	atEveryStep(t, func(h *harness) {
		h.fill(25)
		h.stop()
		h.tamper(fileName(10, logSuffix), shorten(5))
		h.lastCopy = true
	}, func(h *harness) error {
		opened, err := h.tryOpen()
		if err == nil {
			h.Log = opened
		}
		return err
	}, func(h *harness, _ bool) {
		require.True(h.t, h.Suspect())
		require.Equal(h.t, []Hole{{19, 20}}, h.Holes())
		require.EqualValues(h.t, slices.Concat(run(0, 19, 0), batch.StandIn(19, 20, 0), run(20, 25, 0)), h.contents())
	})
}

func TestFollowerWithSomeOfTheLostRecordsGoesOnFromThere(t *testing.T) {
	h := inMemory(t)
	h.fill(3)
	require.NoError(t, h.AppendReplicated(slices.Concat(batch.StandIn(1, 6, 0), run(6, 8, 0)), Gaps{}, h.now))
	require.EqualValues(t, slices.Concat(run(0, 3, 0), batch.StandIn(3, 6, 0), run(6, 8, 0)), h.contents())
}
