package simulator

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/troupe/troupe/partitions/disk/disktest"
)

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
