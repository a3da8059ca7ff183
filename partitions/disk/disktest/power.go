package disktest

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// LosePower ends a boot. What was synced stays. Each other name, and each other
// file's content, is kept, lost or torn by itself, as the seed decides. Open
// files fail from then on.
func (m *Memory) LosePower(seed uint64) { m.reboot(rand.New(rand.NewPCG(seed, 0))) }

// LoseUnsynced is the loss of power in which nothing unsynced survives.
func (m *Memory) LoseUnsynced() { m.reboot(nil) }

func (m *Memory) reboot(random *rand.Rand) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.endProcess()
	m.root = m.root.survivor(random)
}

// survivor returns a copy, so a file that survives a rename under both of its
// names becomes two files.
func (n *node) survivor(random *rand.Rand) *node {
	if n.entries == nil {
		data := n.survivingData(random)
		return &node{data: slices.Clone(data), syncedData: slices.Clone(data), rows: maps.Clone(n.rows)}
	}
	names := maps.Clone(n.syncedEntries)
	maps.Copy(names, n.entries)
	folder := newFolder()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		entry := n.syncedEntries[name]
		if random != nil && random.IntN(3) > 0 {
			entry = n.entries[name]
		}
		if entry != nil {
			folder.entries[name] = entry.survivor(random)
		}
	}
	folder.syncedEntries = maps.Clone(folder.entries)
	return folder
}

func (n *node) survivingData(random *rand.Rand) []byte {
	if random == nil || bytes.Equal(n.data, n.syncedData) {
		return n.syncedData
	}
	// The disk holds new bytes up to some point, and old ones after it.
	torn := slices.Clone(n.data[:random.IntN(len(n.data)+1)])
	torn = append(torn, n.syncedData[min(len(torn), len(n.syncedData)):]...)
	switch random.IntN(4) {
	case 0:
		return n.syncedData
	case 1:
		return n.data
	case 2:
		return torn
	default: // The new size reached the disk before the bytes did.
		return resize(torn, len(n.data))
	}
}
