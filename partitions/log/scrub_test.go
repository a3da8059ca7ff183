package log

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

// scrub makes one pass.
func (h *harness) scrub() (total ScrubReport, err error) {
	for pass := h.Scrub(); !total.Finished && err == nil; {
		h.NextStep(pass, int64(3*recordBatchSize), h.now)
		pass.Run()
		var step ScrubReport
		step, err = h.FinishStep(pass, h.now)
		total.BytesRead, total.Rebuilt, total.Finished = total.BytesRead+step.BytesRead, append(total.Rebuilt, step.Rebuilt...), step.Finished
		if step.Unreadable != nil {
			total.Unreadable = step.Unreadable
		}
	}
	return total, err
}

// rot changes a file in place, so that those who hold it open see that.
func (h *harness) rot(name string, change func([]byte) []byte) {
	require.NoError(h.t, h.memory.Damage(h.path(name), func(data []byte) []byte {
		if len(data) == 0 {
			return data // Nothing is synced.
		}
		return change(data)
	}))
}

// threeEpochs holds 25 batches in three segments. Epochs 2 and 5 start at offsets 14 and 20.
func threeEpochs(t require.TestingT) *harness {
	h := inMemory(t)
	h.fill(14)
	h.epoch = 2
	h.fill(6)
	h.epoch = 5
	h.fill(5)
	require.NoError(t, h.Sync())
	return h
}

func TestScrubOfASoundLogReadsItAllAndChangesNothing(t *testing.T) {
	h := threeEpochs(t)
	h.restart()
	writes := h.memory.Count(disktest.Write)
	report, err := h.scrub()
	require.NoError(t, err)
	require.Empty(t, report.Rebuilt)
	require.Greater(t, report.BytesRead, int64(25*recordBatchSize))
	require.Equal(t, writes, h.memory.Count(disktest.Write))
}

func TestScrubFindsEveryFlippedByteAndRecoveryCutsThere(t *testing.T) {
	for _, offset := range []int{10, 13, 14, 19, 24} {
		for at := range recordBatchSize {
			h := threeEpochs(labelled{t, fmt.Sprintf("byte %d of batch %d", at, offset)})
			whole := h.contents()
			h.rot(fileName(batch.Offset(offset/10*10), logSuffix), flip(offset%10*recordBatchSize+at))
			_, err := h.scrub()
			require.True(h.t, IsDamage(err), err)
			h.kill()
			require.True(h.t, h.Suspect())
			require.Equal(h.t, whole[:offset*recordBatchSize], h.contents())
		}
	}
}

func TestScrubFindsSegmentsThatAreShortOrGone(t *testing.T) {
	for _, base := range []batch.Offset{10, 20} {
		h := threeEpochs(t)
		h.rot(fileName(base, logSuffix), shorten(recordBatchSize))
		_, err := h.scrub()
		require.ErrorContains(t, err, "the file ends there")

		h = threeEpochs(t)
		h.tamper(fileName(base, logSuffix), remove)
		_, err = h.scrub()
		require.ErrorContains(t, err, "the file is missing")
		require.True(t, h.Suspect())
	}
}

func TestScrubRebuildsEachFileBesideTheSegments(t *testing.T) {
	prepare := func(t require.TestingT) *harness {
		h := threeEpochs(t)
		h.putIn(7, "k=v")
		h.mark(7, aborted)
		h.NoteCommitted(h.EndOffset())
		h.fill(10)
		h.deleteBelow(10)
		h.restart()
		return h
	}
	names := slices.DeleteFunc(prepare(t).names(""), func(name string) bool { return strings.HasSuffix(name, logSuffix) })
	require.Contains(t, names, fileName(20, abortsSuffix))
	for _, name := range names {
		for harm, change := range map[string]func([]byte) []byte{"flipped": flip(-2), "short": shorten(1), "removed": remove} {
			h := prepare(labelled{t, name + " is " + harm})
			whole := h.file(name)
			if len(whole) == 0 {
				continue
			}
			h.tamper(name, change)
			report, err := h.scrub()
			require.NoError(h.t, err)
			require.Equal(h.t, []string{name}, report.Rebuilt)
			if name != stateName && !strings.HasSuffix(name, snapshotSuffix) { // These say when they were made.
				require.Equal(h.t, whole, h.file(name))
			}
			report, err = h.scrub()
			require.NoError(h.t, err)
			require.Empty(h.t, report.Rebuilt)
			h.restart()
			require.Equal(h.t, Recovery{}, h.Recovery())
		}
	}
}

func TestScrubRemovesWhatFollowsARolledSegment(t *testing.T) {
	h := threeEpochs(t)
	h.rot(fileName(0, logSuffix), func(data []byte) []byte { return append(data, "junk"...) })
	report, err := h.scrub()
	require.NoError(t, err)
	require.Equal(t, []string{fileName(0, logSuffix)}, report.Rebuilt)
	h.restart()
	require.Equal(t, Recovery{}, h.Recovery())
}

func TestScrubTakesNoChangeOfTheLogForDamage(t *testing.T) {
	for name, change := range map[string]func(*harness){
		"append":   func(h *harness) { h.epoch++; h.fill(12) },
		"truncate": func(h *harness) { require.NoError(h.t, h.Truncate(12, h.now)); h.epoch++; h.fill(12) },
		"delete":   func(h *harness) { h.deleteBelow(20) },
		"reset":    func(h *harness) { require.NoError(h.t, h.Reset(NoOrigin, h.now)) },
	} {
		for when := range 12 {
			h := threeEpochs(labelled{t, fmt.Sprintf("%s in step %d", name, when)})
			for pass, step, report := h.Scrub(), 0, (ScrubReport{}); !report.Finished; step++ {
				h.NextStep(pass, int64(3*recordBatchSize), h.now)
				if step == when {
					change(h)
				}
				pass.Run()
				var err error
				report, err = h.FinishStep(pass, h.now)
				require.NoError(h.t, err)
				require.Empty(h.t, report.Rebuilt)
			}
		}
	}
}

func TestSegmentThatStaysUnreadableIsCutOffOnceItIsNoticed(t *testing.T) {
	h := threeEpochs(t)
	h.memory.FailNext(disktest.Read, logSuffix, syscall.EIO)
	report, err := h.scrub()
	require.NoError(t, errors.Join(err, report.Unreadable))

	h.memory.SetFault(func(operation disktest.Operation, path string) error {
		if operation == disktest.Read && path == h.path(fileName(10, logSuffix)) {
			return syscall.EIO
		}
		return nil
	})
	report, err = h.scrub()
	require.NoError(t, err)
	require.ErrorContains(t, h.NoticeDamage(report.Unreadable), "input/output error")
	h.kill()
	require.Equal(t, run(0, 10, 0), h.contents())
}

func TestReadNeverSkipsABatchForAFlippedOffset(t *testing.T) {
	for offset := range 10 {
		h := threeEpochs(t)
		h.rot(fileName(0, logSuffix), flip(offset*recordBatchSize+7))
		_, err := h.Read(batch.Offset(offset), noLimit, 1)
		require.True(t, IsDamage(err), "offset %d: %v", offset, err)
	}
}
