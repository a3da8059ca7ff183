package log

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// sent is a batch from producer 7, whose clock is decades behind.
func sent(epoch batch.ProducerEpoch, sequence batch.Sequence, records int) batchtest.Spec {
	return batchtest.Spec{
		Values: make([]string, records), Timestamps: make([]batch.Timestamp, records),
		Producer: &batchtest.Producer{ID: 7, Epoch: epoch, Sequence: sequence},
	}
}

func (h *harness) produce(spec batchtest.Spec) {
	_, duplicate, err := h.CheckSequence(batchtest.Build(spec).Header(), h.now)
	require.NoError(h.t, err)
	require.False(h.t, duplicate)
	h.add(spec)
}

func (h *harness) requireDuplicate(spec batchtest.Spec, base batch.Offset) {
	original, duplicate, err := h.CheckSequence(batchtest.Build(spec).Header(), h.now)
	require.NoError(h.t, err)
	require.True(h.t, duplicate)
	require.Equal(h.t, Stored{BaseOffset: base, EndOffset: base + batch.Offset(len(spec.Values))}, original)
}

func (h *harness) requireRefused(spec batchtest.Spec, code *kerr.Error) {
	_, _, err := h.CheckSequence(batchtest.Build(spec).Header(), h.now)
	require.ErrorIs(h.t, err, code)
}

func TestTheLastFiveBatchesAreRecognisedHoweverTheStateWasBuilt(t *testing.T) {
	withSnapshots := func(change func([]byte) []byte) func(*harness) {
		return func(h *harness) {
			h.stop()
			for _, name := range h.names(snapshotSuffix) {
				h.tamper(name, change)
			}
			h.open()
			require.Positive(h.t, h.Recovery().BytesScanned)
		}
	}
	for name, disturb := range map[string]func(*harness){
		"appends":           func(*harness) {},
		"snapshot":          (*harness).restart,
		"snapshot and log":  (*harness).kill,
		"missing snapshots": withSnapshots(remove),
		"damaged snapshots": withSnapshots(flip(20)),
		"truncation": func(h *harness) {
			h.produce(sent(0, 22, 1))
			h.restart()
			require.NoError(h.t, h.Truncate(22, h.now))
		},
		"replication": func(h *harness) {
			leaders := h.contents()
			require.NoError(h.t, h.Truncate(0, h.now))
			require.False(h.t, h.KnowsProducer(7, h.now))
			require.NoError(h.t, h.AppendReplicated(leaders, Gaps{}, h.now))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, h *harness) {
				for i := range batch.Sequence(11) {
					h.produce(sent(0, 2*i, 2))
				}
				disturb(h)
				for first := batch.Sequence(12); first < 22; first += 2 {
					h.requireDuplicate(sent(0, first, 2), batch.Offset(first))
				}
				h.requireRefused(sent(0, 10, 2), kerr.OutOfOrderSequenceNumber)
				h.requireRefused(sent(0, 20, 1), kerr.OutOfOrderSequenceNumber)
				h.requireRefused(sent(0, 23, 1), kerr.OutOfOrderSequenceNumber)
				h.produce(sent(0, 22, 1))
				require.False(t, h.Suspect())
			})
		})
	}
}

func TestATruncationDoesNotRebuildProducersFromADamagedHeader(t *testing.T) {
	size := len(batchtest.Build(sent(0, 0, 1)))
	for field, at := range map[string]int{"sequence": 56, "base offset": 2} {
		h := inMemory(t)
		h.settings.IndexIntervalBytes = 1 // The cut is then found without passing the damage.
		for sequence := range batch.Sequence(4) {
			h.produce(sent(0, sequence, 1))
		}
		h.rot(fileName(0, logSuffix), flip(size+at))
		require.ErrorContains(t, h.Truncate(3, h.now), "is damaged", field)
		require.True(t, h.Suspect(), field)
	}
}

func TestSequencesWrap(t *testing.T) {
	for _, records := range []int{2, 5} { // Ending at the wrap, and spanning it.
		h := inMemory(t)
		h.fill(1)
		h.produce(sent(0, math.MaxInt32-1, records))
		h.restart()
		h.requireDuplicate(sent(0, math.MaxInt32-1, records), 1)
		h.produce(sent(0, batch.Sequence(records-2), 1))
	}
}

func TestANewProducerEpochStartsAtZeroAndFencesTheOld(t *testing.T) {
	h := inMemory(t)
	h.produce(sent(1, 0, 1))
	h.requireRefused(sent(2, 1, 1), kerr.OutOfOrderSequenceNumber)
	h.produce(sent(2, 0, 1))
	h.requireDuplicate(sent(2, 0, 1), 1)
	h.requireRefused(sent(1, 0, 1), kerr.InvalidProducerEpoch)
}

func TestOnlyAnUnusedLogHoldsAnUnknownProducerToSequenceZero(t *testing.T) {
	h := inMemory(t)
	h.requireRefused(sent(0, 17, 1), kerr.OutOfOrderSequenceNumber)
	h.fill(1)
	h.produce(sent(0, 17, 1))
}

func TestProducersExpireByTheBrokersClockAcrossARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.produce(sent(0, 0, 1))
		h.now = h.now.Add(h.settings.ProducerIDExpiration - time.Millisecond)
		h.restart()
		h.requireDuplicate(sent(0, 0, 1), 0)
		h.now = h.now.Add(time.Millisecond)
		require.False(t, h.KnowsProducer(7, h.now))
		h.fill(1)
		require.Empty(t, h.producers.byID)
		h.produce(sent(0, 40, 1))
	})
}

func TestCrowdedLogForgetsIdleProducersSoonerAndReplaysThemAll(t *testing.T) {
	h := inMemory(t)
	from := func(id batch.ProducerID, sequence batch.Sequence) batchtest.Spec {
		spec := sent(0, sequence, 1)
		spec.Producer.ID = id
		return spec
	}
	for id := range batch.ProducerID(3) {
		h.produce(from(id, 0))
	}
	h.settings.MaxProducers = 2
	h.kill()
	require.Len(t, h.Producers(h.now), 3)
	h.requireRefused(from(3, 0), kerr.ThrottlingQuotaExceeded)
	h.produce(from(4, 9)) // It has been here before.
	h.requireRefused(from(5, 9), kerr.ThrottlingQuotaExceeded)

	h.now = h.now.Add(crowdedExpiration / 2)
	h.produce(from(0, 1))
	h.now = h.now.Add(crowdedExpiration / 2)
	h.produce(from(3, 0))
	h.requireDuplicate(from(0, 1), 4)
	require.Len(t, h.Producers(h.now), 2)
}

func TestSnapshotsBoundWhatARestartReads(t *testing.T) {
	h := inMemory(t)
	h.fill(11)
	for range 3 {
		h.restart()
		h.fill(1)
	}
	require.Equal(t, []batch.Offset{10, 12, 13}, h.offsetsOf(snapshotSuffix))

	appendNext, size := steadyAppender(h, 1<<20)
	repeat(snapshotInterval>>20+2, appendNext)
	before := h.memory.BytesRead()
	h.kill()
	require.EqualValues(t, 2*size, h.Recovery().BytesScanned)
	require.Less(t, h.memory.BytesRead()-before, int64(3*size))
}
