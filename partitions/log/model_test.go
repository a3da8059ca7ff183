package log

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// TestMain fixes rapid's seed. Pass -rapid.seed=0 and -rapid.checks to explore.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const modelProducers = 3

type modelBatch struct {
	batch.Header
	bytes   []byte // Nil once compaction has dropped it.
	records []modelRecord
	// cleaned means that the producers can no longer be replayed from it.
	cleaned bool
	// decision is that of a marker, even one that is gone.
	decision decision
}

type modelRecord struct {
	Found
	key, value string
}

func modelBatchOf(b batch.Batch) modelBatch {
	made, values := modelBatch{Header: b.Header(), bytes: b}, batchtest.Values(b)
	for i, record := range batchtest.Records(b) {
		made.records = append(made.records, modelRecord{key: string(record.Key), value: values[i], Found: Found{
			Offset: made.BaseOffset + batch.Offset(record.OffsetDelta), Timestamp: made.BaseTimestamp + batch.Timestamp(record.TimestampDelta64), Epoch: made.LeaderEpoch,
		}})
	}
	return made
}

// model is a log as a plain list, and drives a real one alongside.
type model struct {
	h       *harness
	batches []modelBatch // Deleted ones included.
	start   batch.Offset
	synced  batch.Offset      // What no loss of power may take.
	latest  batch.LeaderEpoch // The latest epoch, which may hold no record.

	transactional bool // Whether the producers after the first are.

	// A Close that dies on its last sync leaves a clean stop that only the page
	// cache knows of. That may cost a scan, but no record.
	diedClosing bool
}

func (m *model) end() batch.Offset {
	if len(m.batches) == 0 {
		return 0
	}
	return m.batches[len(m.batches)-1].EndOffset()
}

func (m *model) cutAt(end batch.Offset) {
	m.batches = slices.DeleteFunc(m.batches, func(b modelBatch) bool { return b.EndOffset() > end })
	m.start = min(m.start, m.end())
	m.synced, m.latest = min(m.synced, m.end()), batch.NoLeaderEpoch
	if len(m.batches) > 0 {
		m.latest = m.batches[len(m.batches)-1].LeaderEpoch
	}
}

// truncateAt keeps the epoch that starts at the cut.
func (m *model) truncateAt(end batch.Offset) {
	reached := m.latest
	if at := slices.IndexFunc(m.batches, func(b modelBatch) bool { return b.EndOffset() > end }); at >= 0 {
		reached = m.batches[at].LeaderEpoch
	}
	wasReset := end < max(m.h.Origin().Base, min(m.h.Gaps().Below, m.end()))
	if m.cutAt(m.survivorOf(end)); !wasReset {
		m.latest = reached
	}
}

// stored returns the batches that the log's segments should hold.
func (m *model) stored() []modelBatch {
	return slices.DeleteFunc(slices.Clone(m.batches), func(b modelBatch) bool { return b.bytes == nil || b.BaseOffset < m.h.Origin().Base })
}

// survivorOf returns where a truncation leaves the log.
func (m *model) survivorOf(end batch.Offset) batch.Offset {
	if end < max(m.h.Origin().Base, m.h.Gaps().Below) {
		return 0
	}
	return end
}

func (m *model) lastFive(id batch.ProducerID) []modelBatch {
	own := slices.DeleteFunc(slices.Clone(m.batches), func(b modelBatch) bool { return b.ProducerID != id || b.Control })
	return own[max(0, len(own)-retainedBatches):]
}

func (m *model) drawOffset(t *rapid.T) batch.Offset {
	return batch.Offset(rapid.Int64Range(0, int64(m.end())+1).Draw(t, "offset"))
}

// drawRun adds batches to the model and returns their bytes.
func (m *model) drawRun(t *rapid.T, count int) (run []byte) {
	for range count {
		spec := batchtest.Spec{Timestamps: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) batch.Timestamp {
			return batch.Timestamp(m.end()) + batch.Timestamp(rapid.IntRange(0, 30).Draw(t, "ahead"))
		}), 1, 3).Draw(t, "timestamps")}
		value := rapid.SampledFrom([]string{"", "v", strings.Repeat("v", 40), batchtest.Null}).Draw(t, "value")
		for range spec.Timestamps {
			spec.Keys, spec.Values = append(spec.Keys, fmt.Sprint(rapid.IntRange(0, 9).Draw(t, "key"))), append(spec.Values, value)
		}
		id := batch.ProducerID(rapid.IntRange(-1, modelProducers-1).Draw(t, "producer"))
		if id >= 0 {
			spec.Producer, spec.Transactional = &batchtest.Producer{ID: id}, id > 0 && m.transactional
			if own := m.lastFive(id); len(own) > 0 {
				spec.Producer.Sequence = own[len(own)-1].LastSequence().Add(1)
			}
		}
		if m.latest < 0 || rapid.IntRange(0, 9).Draw(t, "election") == 9 {
			m.latest++
		}
		b, decided := batchtest.Build(spec), undecided
		if spec.Transactional {
			decided = rapid.SampledFrom([]decision{undecided, committed, aborted, undecided}).Draw(t, "marker")
		}
		if decided != undecided {
			b = markerOf(id, decided, spec.Timestamps[0])
		}
		b.Assign(m.end(), m.latest)
		m.batches = append(m.batches, modelBatchOf(b))
		m.batches[len(m.batches)-1].decision = decided
		run = append(run, b...)
	}
	return run
}

// doomed has every operation fail after a few, as if the process had died there.
func (m *model) doomed(t *rapid.T, do func()) { m.doomedWithin(t, 60, do) }

func (m *model) doomedWithin(t *rapid.T, operations int, do func()) {
	m.h.dieAfter(rapid.IntRange(0, operations).Draw(t, "operations"))
	do()
	m.h.Abandon()
	m.h.memory.SetFault(nil)
}

// recovered reopens the log, which must hold at least the records below floor.
func (m *model) recovered(t *rapid.T, floor batch.Offset) {
	m.h.open()
	require.GreaterOrEqual(t, m.h.EndOffset(), floor)
	m.cutAt(m.h.EndOffset())
	require.GreaterOrEqual(t, m.h.LatestEpoch(), m.latest)
	m.latest = m.h.LatestEpoch()
}

func (m *model) killed(t *rapid.T, floor batch.Offset) {
	m.recovered(t, floor)
	require.Empty(t, m.h.Recovery().Damage)
}

func (m *model) lostPower(t *rapid.T) {
	m.h.memory.LosePower(rapid.Uint64().Draw(t, "seed"))
	m.h.boots++
	if rapid.Bool().Draw(t, "dies recovering") {
		m.doomed(t, func() {
			if l, err := m.h.tryOpen(); err == nil {
				l.Abandon()
			}
		})
	}
	m.recovered(t, m.synced)
	if m.h.Recovery().Damage != "" {
		require.True(t, m.h.Suspect())
	}
}

func (m *model) killedOrLostPower(t *rapid.T, floor batch.Offset) {
	if rapid.Bool().Draw(t, "power too") {
		m.lostPower(t)
	} else {
		m.killed(t, floor)
	}
}

func (m *model) clean(t *rapid.T) error {
	m.h.now = m.h.now.Add(time.Duration(rapid.IntRange(0, 1).Draw(t, "delete retentions")) * m.h.settings.DeleteRetention)
	limits := CleanLimits{Committed: m.end() - m.drawOffset(t)/4, Purge: noLimit}
	_, err := m.h.tryClean(limits, rapid.SampledFrom([]int64{ampleKeyBytes, 3 * keyCost}).Draw(t, "key bytes"))
	return err
}

// cleaned takes over what the log now holds, if compaction may have left just that.
func (m *model) cleaned(t *rapid.T) {
	left, latest := map[batch.Offset]modelBatch{}, map[string]batch.Offset{}
	for _, b := range splitRun(m.h.contents()) {
		left[b.Header().BaseOffset] = modelBatchOf(b)
	}
	for _, b := range m.stored() {
		for _, record := range b.records {
			if !b.Control && m.decisionOf(b) == committed {
				latest[record.key] = record.Offset
			}
		}
	}
	stays, remains := map[string]bool{}, map[batch.ProducerID]bool{}
	for i, old := range m.batches {
		m.batches[i].cleaned = old.cleaned || old.BaseOffset < m.h.Gaps().Below
		if old.bytes == nil || old.BaseOffset < m.h.Origin().Base {
			continue
		}
		now, kept := left[old.BaseOffset]
		require.Subset(t, old.records, now.records)
		for _, record := range old.records {
			switch decided := m.decisionOf(old); {
			case slices.Contains(now.records, record):
				stays[record.key] = stays[record.key] || decided == committed
				remains[old.ProducerID] = !old.Control
			case old.Control:
				require.False(t, remains[old.ProducerID], "a marker went before its records")
				require.True(t, old.DeleteHorizon && old.BaseTimestamp <= timestampOf(m.h.now), "a marker went early")
			case decided == aborted:
			case latest[record.key] <= record.Offset:
				require.Equal(t, committed, decided)
				require.Equal(t, batchtest.Null, record.value, "the last record of a key is gone")
				require.True(t, old.DeleteHorizon && old.BaseTimestamp <= timestampOf(m.h.now), "a tombstone went early")
				require.False(t, stays[record.key], "a deleted key is back")
			}
		}
		if !kept {
			now.Header = old.Header
		}
		now.cleaned, now.decision = m.batches[i].cleaned, old.decision
		m.batches[i] = now
	}
}

func (m *model) actions() map[string]func(*rapid.T) {
	h := m.h
	return map[string]func(*rapid.T){
		"": m.check,
		"append": func(t *rapid.T) {
			for range rapid.IntRange(1, 12).Draw(t, "count") {
				require.NoError(t, h.Append(m.drawRun(t, 1), h.now))
			}
		},
		"replicate": func(t *rapid.T) {
			require.NoError(t, h.AppendReplicated(m.drawRun(t, rapid.IntRange(3, 25).Draw(t, "count")), Gaps{}, h.now))
		},
		"record epoch": func(t *rapid.T) {
			m.latest += 2
			require.NoError(t, h.RecordEpoch(m.latest))
		},
		"truncate": func(t *rapid.T) {
			end := m.end() - m.drawOffset(t)
			m.truncateAt(end)
			require.NoError(t, h.Truncate(end, h.now))
		},
		"delete": func(t *rapid.T) {
			start := min(m.drawOffset(t), m.end())
			h.deleteBelow(start)
			m.start = max(m.start, start)
		},
		"roll": func(t *rapid.T) {
			h.now = h.now.Add(time.Second)
			h.settings.MaxCompactionLag = time.Millisecond
			require.NoError(t, h.RollIfOverdue(h.now))
			h.settings.MaxCompactionLag = never
		},
		"clean": func(t *rapid.T) {
			require.NoError(t, h.Sync())
			m.synced = m.end()
			require.NoError(t, m.clean(t))
			m.cleaned(t)
		},
		"die cleaning": func(t *rapid.T) {
			m.doomedWithin(t, 250, func() { _ = m.clean(t) })
			m.killedOrLostPower(t, m.end())
			m.cleaned(t)
		},
		"die deleting": func(t *rapid.T) {
			start := min(m.drawOffset(t), m.end())
			m.doomed(t, func() { _, _ = h.DeleteBelow(start, h.now) })
			m.killedOrLostPower(t, m.end())
			if h.StartOffset() > m.start {
				m.start = min(start, m.end())
			}
		},
		"sync": func(t *rapid.T) {
			require.NoError(t, h.Sync())
			m.synced = m.end()
		},
		"sync sealed": func(t *rapid.T) {
			if job := h.SealedSync(); job != nil {
				require.NoError(t, job.Run())
				require.NoError(t, h.Synced(job))
				m.synced = max(m.synced, h.active().base)
			}
		},
		"restart": func(t *rapid.T) {
			h.stop()
			if m.synced = m.end(); rapid.Bool().Draw(t, "reboot") {
				h.memory.LoseUnsynced()
				h.boots++
			}
			h.open()
			require.Empty(t, h.Recovery().Damage)
			require.True(t, h.Recovery().BytesScanned == 0 || m.diedClosing)
		},
		"damage the aborts": func(t *rapid.T) {
			h.Abandon()
			if names := h.names(abortsSuffix); len(names) > 0 {
				if name := rapid.SampledFrom(names).Draw(t, "file"); len(h.file(name)) > 0 {
					h.tamper(name, rapid.SampledFrom([]func([]byte) []byte{remove, flip(-17), shorten(1)}).Draw(t, "how"))
				}
			}
			m.killed(t, m.end())
			m.diedClosing = true // The damage may cost a scan.
		},
		"kill": func(t *rapid.T) {
			h.kill()
			require.Empty(t, h.Recovery().Damage)
		},
		"lose power": func(t *rapid.T) {
			h.Abandon()
			m.lostPower(t)
		},
		"die appending": func(t *rapid.T) {
			floor := m.end()
			run := m.drawRun(t, 12)
			m.doomed(t, func() { _ = h.AppendReplicated(run, Gaps{}, h.now) })
			m.killed(t, floor)
		},
		"die closing": func(t *rapid.T) {
			m.doomed(t, func() { _ = h.Close() })
			m.diedClosing = true
			m.killed(t, m.end())
		},
		"die truncating": func(t *rapid.T) {
			var floor batch.Offset
			if len(m.batches) > 0 {
				floor = rapid.SampledFrom(m.batches).Draw(t, "first to go").BaseOffset
			}
			if floor < max(h.Origin().Base, h.Gaps().Below) {
				m.dieResetting(t, 0, func() { _ = h.Truncate(floor, h.now) })
				return
			}
			m.doomed(t, func() { _ = h.Truncate(floor, h.now) })
			m.synced = min(m.synced, floor)
			m.killedOrLostPower(t, floor)
		},
		"die resetting": func(t *rapid.T) {
			origin := rapid.SampledFrom([]Origin{h.Origin(), NoOrigin}).Draw(t, "origin")
			m.dieResetting(t, origin.Base, func() { _ = h.Reset(origin, h.now) })
		},
		"reset": func(t *rapid.T) {
			require.NoError(t, h.Rebase(h.Origin(), Gaps{}, h.now))
			m.cutAt(h.Origin().Base)
		},
		"fail to append": m.failToAppend,
		"harm the tail":  m.harmTail,
		"expire":         m.expire,
		"tidy": func(t *rapid.T) {
			h.NoteCommitted(m.start)
			h.Reclaim(h.now.Add(h.settings.FileDeleteDelay), false)()
			require.NoError(t, h.ClampBounds())
		},
	}
}

func (m *model) check(t *rapid.T) {
	require.Equal(t, m.end(), m.h.EndOffset())
	require.Equal(t, m.latest, m.h.LatestEpoch())
	require.Equal(t, m.start, m.h.StartOffset())
	var all []byte
	for _, b := range m.stored() {
		all = append(all, b.bytes...)
		if got := m.h.EpochAt(b.BaseOffset); got != b.LeaderEpoch {
			t.Fatalf("offset %d is in epoch %d, not %d", b.BaseOffset, b.LeaderEpoch, got)
		}
	}
	require.True(t, bytes.Equal(all, m.h.contents()), "the log's bytes differ")
	for range 3 {
		m.checkRead(t, m.drawOffset(t), m.end()-m.drawOffset(t), rapid.IntRange(0, 1000).Draw(t, "max bytes"))
		m.checkTimes(t, batch.Timestamp(m.drawOffset(t))+10, m.end()-m.drawOffset(t))
	}
	m.checkTransactions(t)
	m.checkEpochEnds(t)
	for id := range batch.ProducerID(modelProducers) {
		own := m.lastFive(id)
		if !slices.ContainsFunc(m.batches, func(b modelBatch) bool { return b.ProducerID == id }) {
			require.False(t, m.h.KnowsProducer(id, m.h.now))
		}
		for _, b := range own {
			if b.cleaned {
				continue
			}
			original, duplicate, err := m.h.CheckSequence(b.Header, m.h.now)
			require.NoError(t, err)
			require.True(t, duplicate)
			require.Equal(t, Stored{b.BaseOffset, b.EndOffset(), b.MaxTimestamp}, original)
		}
	}
}

func (m *model) checkRead(t *rapid.T, from, limit batch.Offset, maxBytes int) {
	var want []byte
	end, first, bases := from, 0, m.h.offsetsOf(logSuffix)
	for _, b := range m.stored() {
		if b.EndOffset() <= from {
			continue
		}
		if b.EndOffset() > limit || want != nil && (len(want)+b.Size > maxBytes || slices.Contains(bases, end)) {
			break
		}
		if want == nil {
			first = b.Size
		}
		want, end = append(want, b.bytes...), b.EndOffset()
	}
	region := m.h.region(from, limit, maxBytes)
	require.Equal(t, end, region.EndOffset())
	require.Equal(t, first, region.FirstBatchSize())
	require.True(t, bytes.Equal(want, m.h.bytesOf(region)), "the region's bytes differ")
}

func (m *model) checkTimes(t *rapid.T, target batch.Timestamp, limit batch.Offset) {
	var first, greatest []Found
	for _, b := range m.batches {
		for _, stored := range b.records {
			record, timestamp := stored.Found, stored.Timestamp
			if record.Offset < m.start {
				continue
			}
			if first == nil && record.Offset < limit && timestamp >= target {
				first = []Found{record}
			}
			if b.EndOffset() <= limit && (greatest == nil || timestamp > greatest[0].Timestamp) {
				greatest = []Found{record}
			}
		}
	}
	listed := func(found Found, ok bool, err error) []Found {
		require.NoError(t, err)
		if !ok {
			return nil
		}
		return []Found{found}
	}
	require.Equal(t, first, listed(m.h.FirstAtOrAfter(target, limit)))
	require.Equal(t, greatest, listed(m.h.MaxTimestamp(limit)))
}

func TestLogAgreesWithAPlainListThroughCrashes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{h: inMemory(t), latest: batch.NoLeaderEpoch}
		m.h.settings.SegmentBytes = rapid.SampledFrom([]int64{1500, 200, 1 << 20}).Draw(t, "segment bytes")
		m.h.settings.IndexIntervalBytes = rapid.SampledFrom([]int{250, 0, 4096}).Draw(t, "index interval")
		m.h.settings.Compact, m.h.settings.DeleteRetention = true, time.Second
		m.transactional = rapid.IntRange(0, 3).Draw(t, "plain") < 3
		t.Repeat(m.actions())
		m.h.Abandon()
		require.Zero(t, m.h.memory.OpenFiles())
	})
}
