package log

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/fuzztest"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/disk"
)

// specimen is a log's folder as some stop left it, and what the log held.
type specimen struct {
	files              map[string][]byte
	compacted, stopped bool

	batches   []batch.Batch
	table     map[string]string
	stable    batch.Offset
	producers []ProducerState
}

// newSpecimen writes a log that has a file of every kind.
func newSpecimen(t require.TestingT, compacted, stopped bool) specimen {
	h := inMemory(t)
	h.settings.SegmentBytes = 400
	for round := range 5 {
		h.put("a=1 b=1", "c")
		h.putIn(7, "a=2")
		h.putIn(8, "d=2")
		h.mark(7, []decision{aborted, committed}[round%2])
		h.mark(8, aborted)
		h.epoch++
	}
	if h.deleteBelow(8); compacted {
		h.clean()
	}
	h.restart()
	h.settings.SegmentBytes = 1000
	h.putIn(7, "a=3")
	h.epoch++
	h.add(batchtest.Keyed("e=1", "f=1"))
	h.add(batchtest.Keyed("e=2"))
	s := specimen{
		compacted: compacted, stopped: stopped, batches: splitRun(h.contents()),
		table: h.committedTable(), stable: h.LastStableOffset(h.EndOffset()), producers: h.Producers(h.now),
	}
	if stopped {
		h.stop()
	}
	s.files = h.folderContent()
	return s
}

func (h *harness) folderContent() map[string][]byte {
	files := map[string][]byte{}
	for _, name := range h.names("") {
		files[name] = h.file(name)
	}
	return files
}

// harms are the things that may befall a file, at a position in it.
var harms = []func(data []byte, at int, value byte) []byte{
	func(data []byte, at int, value byte) []byte { data[at] ^= max(value, 1); return data },
	func(data []byte, at int, _ byte) []byte { return data[:at] },
	func([]byte, int, byte) []byte { return nil },
	func(data []byte, at int, value byte) []byte {
		clear(data[at:min(at+int(value), len(data))])
		return data
	},
	func(data []byte, at int, value byte) []byte {
		copy(data[at:], bytes.Repeat([]byte{value}, 8))
		return data
	},
	func(data []byte, at int, _ byte) []byte { return append(data, data[at:]...) },
}

// harmed returns a copy of the folder, after each harm that the input asks for.
func (s *specimen) harmed(choices fuzztest.Choices) map[string][]byte {
	files, names := maps.Clone(s.files), slices.Sorted(maps.Keys(s.files))
	for count := 0; len(choices) > 0 && count < 8; count++ {
		name, harm := fuzztest.Pick(&choices, names...), fuzztest.Pick(&choices, harms...)
		if at, value := choices.Below(1<<16), byte(choices.Below(256)); len(files[name]) > 0 {
			if files[name] = harm(slices.Clone(files[name]), at%len(files[name]), value); files[name] == nil {
				delete(files, name)
			}
		}
	}
	return files
}

// fuzzFolders runs a test on harmed specimens. Its seeds harm each file in each way.
func fuzzFolders(f *testing.F, test func(t *testing.T, s *specimen, files map[string][]byte, rebooted bool)) {
	specimens := []specimen{newSpecimen(f, false, false), newSpecimen(f, false, true), newSpecimen(f, true, false), newSpecimen(f, true, true)}
	for which, s := range specimens {
		for file := range len(s.files) {
			harm := (file + which) % len(harms)
			f.Add(uint8(which), file%3 == 0, []byte{byte(file), byte(harm), byte(9 + 16*which), 0, 0x40})
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, rebooted bool, input []byte) {
		s := &specimens[int(which)%len(specimens)]
		test(t, s, s.harmed(input), rebooted)
	})
}

// recoverFrom opens a folder with these files, in memory that their size bounds.
func recoverFrom(t *testing.T, s *specimen, files map[string][]byte, rebooted bool) *harness {
	h := inMemory(t)
	h.Abandon()
	for name, data := range files {
		require.NoError(t, disk.WriteAtomic(h.files, h.path(name), data, false))
	}
	if h.settings.Compact = s.compacted; rebooted {
		h.boots++
	}
	require.Less(t, fuzztest.Allocated(h.openRepeatedly), 4<<20)
	return h
}

// openRepeatedly does as a replica does. Open fails if a replay meets damage under a
// summary, and takes that summary away from the next try.
func (h *harness) openRepeatedly() {
	var err error
	for range len(h.names(summarySuffix)) + 1 {
		if h.Log, err = h.tryOpen(); !errors.As(err, new(*damageError)) {
			break
		}
	}
	require.NoError(h.t, err)
}

// requireSettled requires that a second recovery changes nothing, and that the log
// then takes a record and keeps it.
func (h *harness) requireSettled() {
	before, end, suspect := h.folderContent(), h.EndOffset(), h.Suspect()
	h.kill()
	require.Zero(h.t, h.Recovery())
	require.Equal(h.t, before, h.folderContent())
	require.Equal(h.t, suspect, h.Suspect())

	h.epoch = max(h.LatestEpoch(), 0)
	h.fill(1)
	h.kill()
	require.Empty(h.t, h.Recovery().Damage)
	require.Equal(h.t, end+1, h.EndOffset())
}

// FuzzRecovery harms the files of a log. What recovery keeps must be a run of what
// was written, and all of it unless the log is marked.
func FuzzRecovery(f *testing.F) {
	fuzzFolders(f, func(t *testing.T, s *specimen, files map[string][]byte, rebooted bool) {
		var last string
		for _, name := range slices.Sorted(maps.Keys(s.files)) {
			if base, suffix := parseFileName(name); suffix == logSuffix {
				// Recovery does not read what a summary covers, so this is what finding
				// the damage by other means does.
				if last = name; !bytes.HasPrefix(files[name], s.files[name][:min(len(files[name]), len(s.files[name]))]) {
					delete(files, fileName(base, summarySuffix))
				}
			}
		}
		intact := func(name string) bool { return bytes.Equal(s.files[name], files[name]) }
		h := recoverFrom(t, s, files, rebooted)

		// Only its neighbours vouch for the offset and epoch of a batch.
		const checked = 16
		kept, written, exact := splitRun(h.contents()), s.batches, true
		for !intact(boundsName) && len(kept) > 0 && len(written) > 0 && written[0].Header().BaseOffset < h.Origin().Base {
			written = written[1:]
		}
		require.LessOrEqual(t, len(kept), len(written))
		for i, b := range kept {
			require.Equal(t, written[i][checked:], b[checked:])
			exact = exact && bytes.Equal(written[i], b)
		}
		switch {
		case h.Suspect():
		case len(kept) < len(s.batches):
			require.False(t, s.stopped && intact(stateName), "a log that stopped cleanly lost records with no mark")
			require.True(t, s.mayLookTorn(last, files[last]), "records were lost with no mark")
		case exact && (intact(boundsName) || intact(stateName)):
			require.Equal(t, s.table, h.committedTable())
			require.Equal(t, s.stable, h.LastStableOffset(h.EndOffset()))
			require.True(t, s.compacted || slices.Equal(s.producers, h.Producers(h.now)), "the producers differ")
			for _, b := range kept {
				require.Equal(t, b.Header().LeaderEpoch, h.EpochAt(b.Header().BaseOffset))
			}
		}
		h.requireSettled()
	})
}

// mayLookTorn reports whether the last segment was cut short, or has damage both in
// a length and elsewhere.
func (s *specimen) mayLookTorn(name string, harmed []byte) bool {
	if len(harmed) != len(s.files[name]) {
		return true
	}
	mended, position := slices.Clone(harmed), 0
	for _, b := range splitRun(s.files[name]) {
		copy(mended[position+8:], b[8:12])
		position += len(b)
	}
	return !bytes.Equal(mended, harmed) && !bytes.Equal(mended, s.files[name])
}

// reseal makes a harmed file pass its checksums.
func reseal(name string, data []byte) {
	sealEnd := func(sealed []byte) {
		if end := len(sealed) - crc32.Size; end >= 0 {
			binary.BigEndian.PutUint32(sealed[end:], crc32.Checksum(sealed[:end], castagnoli))
		}
	}
	switch header := 1 + binary.Size(boundsHeader{}) + crc32.Size; {
	case strings.HasSuffix(name, logSuffix):
		for b, rest, err := batch.Next(data); err == nil; b, rest, err = batch.Next(rest) {
			batchtest.Reseal(b)
		}
	case strings.HasSuffix(name, snapshotSuffix) && len(data) >= snapshotChecksumFrom:
		binary.BigEndian.PutUint32(data[snapshotChecksumFrom-crc32.Size:], crc32.Checksum(data[snapshotChecksumFrom:], castagnoli))
	case strings.HasSuffix(name, summarySuffix), name == stateName:
		sealEnd(data)
	case name == boundsName && len(data) >= header:
		reseal(snapshotSuffix, data[header:])
		binary.BigEndian.PutUint32(data[header-2*crc32.Size:], crc32.Checksum(data[header:], castagnoli))
		sealEnd(data[:header])
	}
}

// FuzzRecoveryPastChecksums mends the checksums after the harm, so the files may
// say anything. The log must still open, answer or fail, and go on.
func FuzzRecoveryPastChecksums(f *testing.F) {
	fuzzFolders(f, func(t *testing.T, s *specimen, files map[string][]byte, rebooted bool) {
		for name, data := range files {
			files[name] = slices.Clone(data)
			reseal(name, files[name])
		}
		h := recoverFrom(t, s, files, rebooted)
		for found := 0; h.readThrough(); found++ {
			require.True(t, h.Suspect())
			require.Less(t, found, len(s.batches), "recovery does not get rid of the damage")
			h.Abandon()
			h.openRepeatedly()
		}
		require.LessOrEqual(t, h.Origin().Base, h.StartOffset())
		require.LessOrEqual(t, h.StartOffset(), h.EndOffset())
		require.GreaterOrEqual(t, h.Unsynced(), int64(0))
		h.requireSettled()
	})
}

// readThrough reads as clients do, and reports whether that stopped the log.
func (h *harness) readThrough() (stopped bool) {
	_, _, _ = h.FirstAtOrAfter(batchtest.DefaultTimestamp, noLimit)
	_, _, _ = h.MaxTimestamp(noLimit)
	for from := h.Origin().Base; from < h.EndOffset(); {
		region, err := h.ReadOn(from, noLimit, 150)
		if err == nil {
			_, err = h.AbortedIn(region)
		}
		if err != nil {
			break
		}
		require.Greater(h.t, region.EndOffset(), from)
		from = region.EndOffset()
	}
	return h.failure != nil
}

// FuzzSnapshot requires of the producers in any snapshot that they are stored again
// as they were read, and that markers end all their transactions.
func FuzzSnapshot(f *testing.F) {
	for name, data := range newSpecimen(f, false, true).files {
		if strings.HasSuffix(name, snapshotSuffix) {
			f.Add(data, true)
		}
	}
	f.Add(new(producers).encode(), false)
	f.Fuzz(func(t *testing.T, data []byte, mend bool) {
		if data = slices.Clone(data); mend {
			reseal(snapshotSuffix, data)
		}
		var (
			read producers
			ok   bool
		)
		require.Less(t, fuzztest.Allocated(func() { read, ok = decodeProducers(data) }), 64<<10+20*len(data))
		if !ok {
			return
		}
		again, ok := decodeProducers(read.encode())
		require.True(t, ok)
		require.Equal(t, read, again)
		for id := range read.byID {
			marker := markerOf(id, aborted, 0)
			marker.Assign(math.MaxInt64-1, 0)
			read.apply(new(marker.Header()), marker, 0, never)
		}
		require.Equal(t, noneOpen, read.oldest())
	})
}
