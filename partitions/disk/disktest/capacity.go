package disktest

import (
	"maps"
	"math"
)

// SetCapacity has writes fail with ENOSPC once the files hold so many bytes. It may be
// less than they hold already, as if another program had taken the rest. A removed file
// keeps its bytes until it is closed. Names take no room.
func (m *Memory) SetCapacity(bytes int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.capacity = bytes
}

// Unlimited is the capacity that a Memory starts with.
const Unlimited = math.MaxInt64

// Used returns how many bytes count against the capacity.
func (m *Memory) Used() int64 {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.used()
}

// Free implements disk.Volume. It is not counted, and never fails.
func (m *Memory) Free(string) (int64, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.free(), nil
}

func (m *Memory) free() int64 {
	if m.capacity == Unlimited {
		return Unlimited
	}
	return max(m.capacity-m.used(), 0)
}

func (m *Memory) used() (bytes int64) {
	unnamed := maps.Clone(m.opened)
	var walk func(*node)
	walk = func(n *node) {
		delete(unnamed, n)
		bytes += int64(len(n.data)) + sizeOfRows(n.rows)
		for _, entry := range n.entries {
			walk(entry)
		}
	}
	walk(m.root)
	for n := range unnamed {
		walk(n)
	}
	return bytes
}

func sizeOfRows(rows map[string][]byte) (bytes int64) {
	for _, value := range rows {
		bytes += int64(len(value))
	}
	return bytes
}
