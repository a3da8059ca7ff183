package simulator

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/disk/disktest"
	"github.com/troupe/troupe/tests/checker"
)

// scrubInterval is short, so that the end of a run need not wait long for damage to be found.
const scrubInterval = 2 * time.Second

// failDisk makes some kinds of operation fail, always or now and then.
func (t target) failDisk() string {
	operations := pick(t.Scheduler,
		[]disktest.Operation{disktest.Write}, []disktest.Operation{disktest.Sync, disktest.SyncDir}, []disktest.Operation{disktest.Read},
		[]disktest.Operation{disktest.Create, disktest.Write, disktest.Truncate, disktest.Rename, disktest.Remove, disktest.Sync})
	chance := pick(t.Scheduler, 0.05, 1)
	t.troubled, t.failing = true, func(operation disktest.Operation, _ string) error {
		if slices.Contains(operations, operation) && t.Chance(chance) {
			return syscall.EIO
		}
		return nil
	}
	return fmt.Sprintf("fails %v with chance %v, %v", operations, chance, t.lasting(func() { t.failing = nil }))
}

// fillDisk leaves little or no room on one machine, or on all of them.
func (t target) fillDisk() string {
	victims, room := pick(t.Scheduler, []*machine{t.machine}, t.machines), pick[int64](t.Scheduler, 0, 2000, 60_000)
	for _, m := range victims {
		m.troubled = true
		m.disk.SetCapacity(m.disk.Used() + room)
	}
	return fmt.Sprintf("is one of %d with room for %d bytes, %v", len(victims), room, t.lasting(func() {
		for _, m := range victims {
			m.disk.SetCapacity(disktest.Unlimited)
		}
	}))
}

// someFile picks a file of the partition's that is not empty, most often a segment.
func (t target) someFile() (path string, data []byte) {
	if !t.mayLose() || t.run != nil && t.run.process.Dead() {
		return "", nil
	}
	failing := t.failing
	t.failing = nil
	defer func() { t.failing = failing }()
	folder := t.folderOf(checker.Partition{Topic: t.topic.Name, Index: t.partition.ID.Index})
	names, _ := t.disk.ReadDir(folder)
	if t.Chance(0.7) {
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
	}
	if folder == "" || len(names) == 0 {
		return "", nil
	}
	path = filepath.Join(folder, pick(t.Scheduler, names[len(names)-1], pick(t.Scheduler, names...)))
	data, _ = disk.ReadFile(t.disk, path)
	return path, data
}

func (t target) damage(path string, change func([]byte) []byte) {
	if err := t.disk.Damage(path, change); err != nil {
		t.fail("cannot damage %s: %v", path, err)
	}
	t.troubled = true
	t.noteLoss(true)
}

func (t target) flipBit() string {
	path, data := t.someFile()
	if len(data) == 0 {
		return ""
	}
	at, bit := t.IntN(len(data)), byte(1)<<t.IntN(8)
	t.damage(path, func(data []byte) []byte {
		if data = slices.Clone(data); at < len(data) {
			data[at] ^= bit
		}
		return data
	})
	// No checksum covers a batch's offset, so a consumer cannot tell that it is wrong.
	for rest, err := data, error(nil); err == nil && len(data)-len(rest) <= at; _, rest, err = batch.Next(rest) {
		t.misleading = t.misleading || at-(len(data)-len(rest)) < 8
	}
	return fmt.Sprintf("at byte %d of %s", at, path)
}

func (t target) cutFile() string {
	path, data := t.someFile()
	if len(data) == 0 {
		return ""
	}
	size := t.IntN(len(data))
	t.damage(path, func(data []byte) []byte { return data[:min(size, len(data))] })
	return fmt.Sprintf("from %d to %d bytes, %s", len(data), size, path)
}

// zeroSector is damage that takes several batches with it.
func (t target) zeroSector() string {
	path, data := t.someFile()
	if len(data) == 0 {
		return ""
	}
	from := t.IntN(len(data))
	to := min(from+512, len(data))
	t.damage(path, func(data []byte) []byte {
		data = slices.Clone(data)
		clear(data[min(from, len(data)):min(to, len(data))])
		return data
	})
	return fmt.Sprintf("in bytes [%d,%d) of %s", from, to, path)
}
