package admission

import (
	"fmt"
	"sync"
)

// Door counts a broker's connections, in all and by the host that they come from.
type Door struct {
	spareFiles uint64

	mu               sync.Mutex
	limit, hostLimit int
	// remedy names what sets limit.
	remedy string
	count  int
	byHost map[string]int
}

// reservedFiles is the descriptors that clients must leave for logs and the bus.
const reservedFiles = 4096

// NewDoor returns a door with those limits, for a process that may open so many files.
func NewDoor(limit, hostLimit int, openFiles uint64) *Door {
	d := &Door{spareFiles: openFiles - min(reservedFiles, openFiles/2), byHost: map[string]int{}}
	d.SetLimits(limit, hostLimit)
	return d
}

// SetLimits affects only those who have yet to enter.
func (d *Door) SetLimits(limit, hostLimit int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.limit, d.hostLimit, d.remedy = limit, hostLimit, "max.connections"
	if d.spareFiles < uint64(limit) {
		d.limit, d.remedy = int(d.spareFiles), "the limit on open files, with ulimit -n"
	}
}

// Enter counts a connection, or says why there is no room for it.
func (d *Door) Enter(host string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.byHost[host] >= d.hostLimit:
		return fmt.Errorf("its host has %d connections; close some, or raise max.connections.per.ip", d.hostLimit)
	case d.count >= d.limit:
		return fmt.Errorf("the broker has %d connections; close some, or raise %s", d.limit, d.remedy)
	}
	d.count++
	d.byHost[host]++
	return nil
}

// Count returns how many have entered and not left.
func (d *Door) Count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.count
}

// Leave undoes an Enter that succeeded.
func (d *Door) Leave(host string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count--
	if d.byHost[host]--; d.byHost[host] == 0 {
		delete(d.byHost, host)
	}
}
