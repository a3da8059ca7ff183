package log

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

type decision int8

const (
	undecided decision = iota
	committed
	aborted
)

func markerOf(id batch.ProducerID, decided decision, at batch.Timestamp) batch.Batch {
	return batch.Marker{Producer: batch.Producer{ID: id}, Commit: decided == committed}.Batch(at)
}

// putIn is put for one batch of a producer's transaction.
func (h *harness) putIn(id batch.ProducerID, records string) {
	spec := batchtest.Keyed(strings.Fields(records)...)
	spec.Producer, spec.Transactional = &batchtest.Producer{ID: id}, true
	if p := h.producers.byID[id]; p != nil {
		spec.Producer.Sequence = p.nextSequence()
	}
	h.add(spec)
}

func (h *harness) mark(id batch.ProducerID, decided decision) {
	b := markerOf(id, decided, batchtest.DefaultTimestamp)
	b.Assign(h.EndOffset(), h.epoch)
	require.NoError(h.t, h.Append(b, h.now))
}

// readCommitted returns the batches that a consumer takes from one fetch, and its next offset.
func (h *harness) readCommitted(from batch.Offset, maxBytes int) (taken []batch.Batch, next batch.Offset) {
	region, err := h.ReadOn(from, h.LastStableOffset(h.EndOffset()), maxBytes)
	require.NoError(h.t, err)
	listed, err := h.AbortedIn(region)
	require.NoError(h.t, err)
	skipping := map[batch.ProducerID]bool{}
	for _, b := range splitRun(h.bytesOf(region)) {
		header := b.Header()
		listed = slices.DeleteFunc(listed, func(a AbortedTransaction) bool {
			skipping[a.Producer] = skipping[a.Producer] || a.First < header.EndOffset()
			return a.First < header.EndOffset()
		})
		if header.Control {
			if marker, found, _ := b.Marker(); found && !marker.Commit {
				delete(skipping, header.ProducerID)
			}
		} else if header.Count > 0 && !skipping[header.ProducerID] {
			taken = append(taken, b)
		}
	}
	return taken, region.EndOffset()
}

// committedTable is table for a consumer of committed records.
func (h *harness) committedTable() map[string]string {
	var run []byte
	for from := h.StartOffset(); from < h.LastStableOffset(h.EndOffset()); {
		taken, next := h.readCommitted(from, 200)
		require.Greater(h.t, next, from)
		run, from = append(run, slices.Concat(taken...)...), next
	}
	return tableOf(run)
}

// markers spells the log's markers, and its batches of records, by their offsets.
func (h *harness) markers() (batches []string) {
	for _, b := range splitRun(h.contents()) {
		header, kind := b.Header(), "records"
		if header.Control {
			kind = "marker"
		}
		if header.Count == 0 {
			kind = "no " + kind
		}
		batches = append(batches, fmt.Sprintf("%d: %s", header.BaseOffset, kind))
	}
	return batches
}

// cleanLater lets delete.retention.ms pass, and cleans.
func (h *harness) cleanLater() CleanReport {
	h.now = h.now.Add(h.settings.DeleteRetention)
	return h.clean()
}

// decisionOf says what became of a batch, by the next marker of its producer.
func (m *model) decisionOf(of modelBatch) decision {
	if !of.Transactional {
		return committed
	}
	for _, b := range m.batches {
		if b.Control && b.ProducerID == of.ProducerID && b.BaseOffset >= of.BaseOffset {
			return b.decision
		}
	}
	return undecided
}

// stableAt is the last stable offset for a high watermark.
func (m *model) stableAt(highWatermark batch.Offset) batch.Offset {
	open := map[batch.ProducerID]batch.Offset{}
	for _, b := range m.batches {
		if _, begun := open[b.ProducerID]; b.Control && b.BaseOffset < highWatermark {
			delete(open, b.ProducerID)
		} else if b.Transactional && !b.Control && !begun {
			open[b.ProducerID] = b.BaseOffset
		}
	}
	stable := highWatermark
	for _, first := range open {
		stable = min(stable, max(first, m.start))
	}
	return stable
}

func (m *model) checkTransactions(t *rapid.T) {
	require.Equal(t, m.stableAt(m.end()), m.h.LastStableOffset(m.end()))
	// What has been cleaned or deleted was committed.
	if highWatermark := m.end() - m.drawOffset(t)/4; highWatermark >= max(m.start, m.h.Gaps().Below) {
		require.Equal(t, m.stableAt(highWatermark), m.h.LastStableOffset(highWatermark), "at high watermark %d", highWatermark)
	}
	for range 3 {
		from := max(m.drawOffset(t), m.start)
		taken, next := m.h.readCommitted(from, rapid.IntRange(0, 1500).Draw(t, "max bytes"))
		var want, got []batch.Offset
		for _, b := range m.stored() {
			if len(b.records) > 0 && b.records[len(b.records)-1].Offset >= from && b.EndOffset() <= next && !b.Control && m.decisionOf(b) != aborted {
				want = append(want, b.BaseOffset)
			}
		}
		for _, b := range taken {
			if records := modelBatchOf(b).records; records[len(records)-1].Offset >= from {
				got = append(got, b.Header().BaseOffset)
			}
		}
		require.Equal(t, want, got, "from offset %d", from)
	}
}

func TestTheIndexOfAbortsIsInKafkasFormatAndOnlyWhereThereAreSome(t *testing.T) {
	h := onDisk(t)
	h.putIn(7, "a=1")
	h.putIn(8, "b=1")
	h.put("|")
	h.mark(7, aborted)
	h.mark(7, aborted)
	h.mark(8, committed)
	h.stop()
	require.Equal(t, []batch.Offset{2}, h.offsetsOf(abortsSuffix))
	// The version, the producer, and the first, last and last stable offsets.
	require.Equal(t, fmt.Sprintf("0000%016x%016x%016x%016x", 7, 0, 2, 1), hex.EncodeToString(h.file(fileName(2, abortsSuffix))))
}

func TestAFetchReadsNoIndexThatHasNothingForIt(t *testing.T) {
	h := inMemory(t)
	h.putIn(1, "long=1")
	for range 3 * indexRun {
		h.putIn(2, "a=1")
		h.mark(2, aborted)
	}
	h.mark(1, committed)
	h.restart()
	region := h.region(0, 1, math.MaxInt)
	before := h.memory.BytesRead()
	listed, err := h.AbortedIn(region)
	require.NoError(t, err)
	require.Empty(t, listed)
	require.Equal(t, before, h.memory.BytesRead())
}

func TestManyAbortsInOneSegmentAreFoundWhetherWrittenOrPending(t *testing.T) {
	h := inMemory(t)
	h.settings.SegmentBytes = 1 << 20
	for range maxHolds + indexRun/2 {
		h.putIn(2, "a=1")
		h.mark(2, aborted)
	}
	require.Len(t, h.producers.holds, maxHolds)
	require.Less(t, h.LastStableOffset(h.EndOffset()-1), h.EndOffset()-1)
	h.NoteCommitted(h.EndOffset())
	require.Empty(t, h.producers.holds)
	listed, err := h.AbortedIn(h.region(2, noLimit, math.MaxInt))
	require.NoError(t, err)
	require.Len(t, listed, maxHolds+indexRun/2-1)
}

func TestAProducerWithAnOpenTransactionNeverExpires(t *testing.T) {
	h := inMemory(t)
	h.fill(1)
	h.putIn(7, "a=1")
	h.deleteBelow(2)
	h.now = h.now.Add(2 * h.settings.ProducerIDExpiration)
	h.fill(1)
	h.restart()
	require.Equal(t, []ProducerState{{
		Producer: batch.Producer{ID: 7}, LastTimestamp: batchtest.DefaultTimestamp, CoordinatorEpoch: batch.NoLeaderEpoch, TransactionStart: 1,
	}}, h.Producers(h.now))
	require.EqualValues(t, 2, h.LastStableOffset(3))
	h.mark(7, committed)
	require.Empty(t, h.Producers(h.now.Add(h.settings.ProducerIDExpiration)))
}

func TestACoordinatorsBatchesOpenATransactionWithoutASequence(t *testing.T) {
	h := inMemory(t)
	for range 2 {
		b := batch.Build([]batch.Record{{Key: []byte("k")}}, batch.Producer{ID: 7}, 0)
		b.Assign(h.EndOffset(), 0)
		require.NoError(t, h.Append(b, h.now))
		h.restart()
	}
	require.Zero(t, h.LastStableOffset(2))
	h.mark(7, aborted)
	require.EqualValues(t, 3, h.LastStableOffset(3))
	taken, _ := h.readCommitted(0, math.MaxInt)
	require.Empty(t, taken)
}

func TestCleaningWaitsForTheMarkerAndAbortedRecordsReplaceNothing(t *testing.T) {
	h := inMemory(t)
	h.put("a=1", "|")
	h.putIn(7, "a=2")
	h.put("b=1", "b=2", "|")
	require.EqualValues(t, 1, h.clean().To)
	h.mark(7, aborted)
	h.put("c=1")
	require.Zero(t, h.clean(), "the marker's segment has not rolled")
	h.put("|")
	require.Zero(t, h.cleanWithin(CleanLimits{Committed: 4}, ampleKeyBytes), "the marker is not committed")
	h.clean()
	require.Equal(t, []string{"0: records", "1: no records", "3: records", "4: marker", "5: records"}, h.markers())
	require.Equal(t, map[string]string{"a": "1", "b": "2", "c": "1"}, h.committedTable())
}

func TestAMarkerOutlastsItsRecordsByDeleteRetentionMs(t *testing.T) {
	h := inMemory(t)
	h.putIn(7, "a=1")
	h.mark(7, committed)
	h.putIn(7, "b=1")
	h.mark(7, committed)
	h.put("|")
	h.clean()
	require.Zero(t, h.cleanLater())

	h.put("a=2", "b=2", "|")
	h.clean()
	h.now = h.now.Add(h.settings.DeleteRetention - time.Millisecond)
	require.Zero(t, h.clean())
	require.Equal(t, []string{"0: no records", "1: marker", "2: no records", "3: marker", "4: records", "5: records"}, h.markers())
	h.now = h.now.Add(time.Millisecond)
	require.Equal(t, 2, h.clean().Purged)
	require.Equal(t, []string{"0: no records", "2: no records", "3: no marker", "4: records", "5: records"}, h.markers())
}

func TestCleaningOfTransactionsSurvivesACrashAtAnyStep(t *testing.T) {
	prepare := func(h *harness) {
		h.settings.SegmentBytes = 160
		h.put("a=1")
		h.putIn(7, "a=no")
		h.putIn(8, "b=1")
		h.mark(7, aborted)
		h.putIn(7, "c=1")
		h.mark(8, committed)
		h.mark(7, committed)
		h.put("b=2", "|")
	}
	want := map[string]string{"a": "1", "b": "2", "c": "1"}
	for _, prepare := range []func(*harness){prepare, func(h *harness) { prepare(h); h.clean(); h.now = h.now.Add(time.Hour) }} {
		atEveryStep(t, prepare, func(h *harness) error {
			_, err := h.tryClean(noLimits, ampleKeyBytes)
			return err
		}, func(h *harness, _ bool) {
			require.Empty(h.t, h.Recovery().Damage)
			require.Equal(h.t, want, h.committedTable())
			require.NoError(h.t, h.Sync())
			h.cleanLater()
			h.cleanLater()
			require.Equal(h.t, want, h.committedTable())
			require.Empty(h.t, h.names(abortsSuffix))
		})
	}
}

func (h *harness) catchUpWith(leader *harness) {
	for h.EndOffset() < leader.EndOffset() {
		h.copyFrom(leader, math.MaxInt)
	}
	require.Equal(h.t, h.EndOffset(), h.LastStableOffset(h.EndOffset()), "a transaction never ends")
	require.Equal(h.t, leader.committedTable(), h.committedTable())
}

func TestACopyStartsAgainWhenAMarkerIsPurgedBelowAnEarlierPurge(t *testing.T) {
	leader, copied := inMemory(t), inMemory(t)
	leader.putIn(7, "a=1")
	leader.mark(7, committed)
	leader.put("b", "c=1", "|")
	leader.clean()
	leader.cleanLater()
	copied.copyFrom(leader, 1)

	leader.now = leader.now.Add(leader.settings.ProducerIDExpiration)
	leader.put("a=2", "|")
	leader.clean()
	require.Equal(t, 1, leader.cleanLater().Purged)
	require.Equal(t, copied.Gaps().Purged, leader.Gaps().Purged)
	copied.catchUpWith(leader)
}

func TestATransactionThatAnOriginHasOpenEndsInEveryCopy(t *testing.T) {
	logs := []*harness{inMemory(t), inMemory(t)}
	for _, h := range logs {
		h.putIn(7, "a=1")
		h.put("|")
		h.mark(7, aborted)
		h.put("b=1", "|")
		h.now = h.now.Add(h.settings.ProducerIDExpiration)
	}
	deleted, whole := logs[0], logs[1]
	deleted.deleteBelow(1)
	for _, h := range logs {
		h.clean()
		require.Equal(t, 1, h.cleanLater().Purged)
	}
	require.Equal(t, []string{"1: no marker", "2: records"}, deleted.markers())
	require.Equal(t, []string{"2: records"}, whole.markers())

	for _, next := range logs {
		copied := inMemory(t)
		copied.copyFrom(deleted, math.MaxInt)
		if next != deleted {
			require.NoError(t, copied.ClampBounds())
		}
		copied.catchUpWith(next)
	}
}

func TestNoSnapshotReopensATransactionWhoseMarkerIsPurged(t *testing.T) {
	h := inMemory(t)
	h.settings.SegmentBytes = 160
	h.put("a=1")
	h.putIn(7, "a=2")
	h.put("|")
	h.mark(7, aborted)
	h.put("b=1", "|")
	h.now = h.now.Add(h.settings.ProducerIDExpiration)
	h.clean()
	h.cleanLater()
	require.Equal(t, []string{"0: records", "1: no records", "3: records"}, h.markers())
	h.deleteBelow(2)
	inMemory(t).catchUpWith(h)
}

func TestFlippedBitInAnIndexOfAbortsIsNeverServed(t *testing.T) {
	for at := range abortEntrySize {
		h := inMemory(t)
		h.putIn(7, "a=aborted")
		h.mark(7, aborted)
		h.putIn(7, "b=committed")
		h.mark(7, committed)
		h.put("|", "c=1")
		want := map[string]string{"b": "committed", "c": "1"}
		require.Equal(t, want, h.committedTable())
		require.NoError(t, h.memory.Damage(h.folder.pathOf(fileName(0, abortsSuffix)), func(data []byte) []byte {
			if at < len(data) {
				data[at] ^= 2
			}
			return data
		}))
		require.Equal(t, want, h.committedTable(), "byte %d", at)
	}
}
