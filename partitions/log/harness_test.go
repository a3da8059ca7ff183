package log

import (
	"bytes"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

const (
	noLimit = batch.Offset(math.MaxInt64)
	never   = time.Duration(math.MaxInt64)
)

// recordBatchSize is the size of the batches that fill and produce append.
var recordBatchSize = len(batchtest.Build(batchtest.Spec{Values: []string{"0000"}}))

// harness is a log, the machine that it runs on, and that machine's clock.
type harness struct {
	*Log
	t        require.TestingT
	files    disk.FS
	memory   *disktest.Memory // Nil on real files.
	cache    *disk.Cache
	dir      string
	settings *config.Topic
	boots    int
	lastCopy bool
	intact   bool
	now      time.Time
	epoch    batch.LeaderEpoch
}

// newHarness opens a log whose segments hold ten of fill's batches.
func newHarness(t require.TestingT, files disk.FS, root string) *harness {
	h := &harness{
		t: t, files: files, cache: disk.NewCache(files, 4), dir: filepath.Join(root, "orders-0"),
		now: time.UnixMilli(1_800_000_000_000),
		settings: &config.Topic{
			SegmentBytes: int64(10 * recordBatchSize), SegmentTime: 7 * 24 * time.Hour,
			IndexIntervalBytes: 100, ProducerIDExpiration: 24 * time.Hour, MaxProducers: 100_000,
			Delete: true, RetentionTime: never, RetentionBytes: -1, FileDeleteDelay: time.Minute,
			DeleteRetention: time.Hour, MaxCompactionLag: never, FlushMessages: math.MaxInt64, FlushTime: never,
		},
	}
	h.memory, _ = files.(*disktest.Memory)
	h.open()
	return h
}

func inMemory(t require.TestingT) *harness { return newHarness(t, disktest.NewMemory(), "/") }

func onDisk(t testing.TB) *harness {
	h := newHarness(t, disk.OS, t.TempDir())
	t.Cleanup(func() { h.Abandon() })
	return h
}

func onBoth(t *testing.T, test func(t *testing.T, h *harness)) {
	t.Run("memory", func(t *testing.T) { test(t, inMemory(t)) })
	t.Run("disk", func(t *testing.T) { test(t, onDisk(t)) })
}

func (h *harness) tryOpen() (*Log, error) {
	return Open(Options{Files: h.cache, Dir: h.dir, Settings: h.settings, BootID: fmt.Sprint("boot ", h.boots), LastCopy: h.lastCopy, Intact: h.intact}, h.now)
}

func (h *harness) open() {
	var err error
	h.Log, err = h.tryOpen()
	require.NoError(h.t, err)
}

func (h *harness) stop() { require.NoError(h.t, h.Close()) }

func (h *harness) restart() { h.stop(); h.open() }

func (h *harness) kill() { h.Abandon(); h.open() }

func (h *harness) loseUnsynced() {
	h.Abandon()
	h.memory.LoseUnsynced()
	h.boots++
	h.open()
}

// dieAfter fails every operation after the next few, as if the process had died.
func (h *harness) dieAfter(operations int) {
	h.memory.SetFault(func(disktest.Operation, string) error {
		if operations--; operations < 0 {
			return syscall.EIO
		}
		return nil
	})
}

// atEveryStep has a change die after 0, 1, 2… file operations, until it gets
// through. Each time the process is killed, or the power fails in one of several
// ways, or both; then check is given the reopened log.
func atEveryStep(t *testing.T, prepare func(*harness), change func(*harness) error, check func(h *harness, finished bool)) {
	const endings = 6
	for steps, finished := 0, false; !finished; steps++ {
		for ending := range endings {
			h := inMemory(labelled{t, fmt.Sprintf("after %d steps, with ending %d", steps, ending)})
			prepare(h)
			h.dieAfter(steps)
			finished = change(h) == nil
			h.Abandon()
			h.memory.SetFault(nil)
			if ending <= 1 {
				h.open()
				require.True(h.t, h.lastCopy || h.Recovery().Damage == "", h.Recovery().Damage)
			}
			if ending >= 1 {
				h.Abandon()
				h.memory.LosePower(uint64(steps*endings + ending))
				h.boots++
				h.open()
			}
			check(h, finished)
		}
	}
}

type labelled struct {
	*testing.T
	label string
}

func (l labelled) Errorf(format string, args ...any) { l.T.Errorf(l.label+": "+format, args...) }

func (h *harness) add(spec batchtest.Spec) {
	b := batchtest.Build(spec)
	b.Assign(h.EndOffset(), h.epoch)
	require.NoError(h.t, h.Append(b, h.now))
}

// oneRecord returns a batch whose value and timestamp tell its offset.
func oneRecord(offset batch.Offset, epoch batch.LeaderEpoch) batch.Batch {
	b := batchtest.Build(batchtest.Spec{
		Values: []string{fmt.Sprintf("%04d", offset)}, Timestamps: []batch.Timestamp{batch.Timestamp(1000 + offset)},
	})
	b.Assign(offset, epoch)
	return b
}

func run(from, to batch.Offset, epoch batch.LeaderEpoch) (batches []byte) {
	for offset := from; offset < to; offset++ {
		batches = append(batches, oneRecord(offset, epoch)...)
	}
	return batches
}

func (h *harness) fill(count int) {
	for range count {
		require.NoError(h.t, h.Append(oneRecord(h.EndOffset(), h.epoch), h.now))
	}
}

func (h *harness) region(from, limit batch.Offset, maxBytes int) Region {
	region, err := h.Read(from, limit, maxBytes)
	require.NoError(h.t, err)
	return region
}

func (h *harness) bytesOf(region Region) []byte {
	var out bytes.Buffer
	_, err := region.WriteTo(&out)
	require.NoError(h.t, err)
	require.Equal(h.t, region.Size(), out.Len())
	return out.Bytes()
}

func (h *harness) contents() (all []byte) {
	for from := h.Origin().Base; from < h.EndOffset(); {
		region := h.region(from, noLimit, math.MaxInt)
		require.Greater(h.t, region.EndOffset(), from)
		all, from = append(all, h.bytesOf(region)...), region.EndOffset()
	}
	return all
}

func (h *harness) path(name string) string { return filepath.Join(h.dir, name) }

func (h *harness) names(suffix string) (names []string) {
	all, err := h.files.ReadDir(h.dir)
	require.NoError(h.t, err)
	for _, name := range all {
		if strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
	}
	return names
}

func (h *harness) offsetsOf(suffix string) (offsets []batch.Offset) {
	for _, name := range h.names(suffix) {
		offset, _ := parseFileName(name)
		offsets = append(offsets, offset)
	}
	return offsets
}

func (h *harness) file(name string) []byte {
	data, err := disk.ReadFile(h.files, h.path(name))
	require.NoError(h.t, err)
	return data
}

// tamper changes a file behind the log's back. A nil result removes it.
func (h *harness) tamper(name string, change func([]byte) []byte) {
	if data := change(h.file(name)); data != nil {
		require.NoError(h.t, disk.WriteAtomic(h.files, h.path(name), data, true))
	} else {
		require.NoError(h.t, h.files.Remove(h.path(name)))
	}
}

func remove([]byte) []byte { return nil }

func flip(position int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(position+len(data))%len(data)] ^= 1
		return data
	}
}

func shorten(by int) func([]byte) []byte {
	return func(data []byte) []byte { return data[:len(data)-by] }
}

func both(first, second func([]byte) []byte) func([]byte) []byte {
	return func(data []byte) []byte { return second(first(data)) }
}
