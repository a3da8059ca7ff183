package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/shard"
)

const (
	// offsetCost is about what an offset holds beside its strings.
	offsetCost = 192
	// maxOffsetBytes bounds a group's offsets, and apart from them those of its open
	// transactions. It has room for one in each of 100,000 partitions.
	maxOffsetBytes = 32 << 20
)

// Size implements shard.Machine.
func (g *Group) Size() int {
	return len(g.id) + g.offsetBytes + g.pendingBytes + g.members().Size()
}

// offsetSize counts the group's id, which the log repeats for each offset.
func (g *Group) offsetSize(where place, offset Offset) int {
	return offsetCost + len(g.id) + len(where.topic) + len(offset.Metadata)
}

// sizeIn returns the size of the offset at a place, or 0 if there is none.
func (g *Group) sizeIn(offsets map[place]committed, where place) int {
	if old, found := offsets[where]; found {
		return g.offsetSize(where, old.Offset)
	}
	return 0
}

// checkRoom lets a group that is full go on committing the partitions that it has.
func (g *Group) checkRoom(commit *Commit, step *shard.Step) error {
	var growth, pending int
	for i, partition := range commit.Partitions {
		if topic := step.Catalog.Topic(partition.Topic); topic != nil {
			where := place{topic.Name, partition.Index}
			size := g.offsetSize(where, commit.Offsets[i])
			if growth += max(size-g.sizeIn(g.offsets, where), 0); commit.Producer != nil {
				pending += max(size-g.sizeIn(g.pending[commit.Producer.ID], where), 0)
			}
		}
	}
	if growth > 0 && g.offsetBytes+growth > maxOffsetBytes || pending > 0 && g.pendingBytes+pending > maxOffsetBytes {
		return step.OverLimit(kerr.InvalidCommitOffsetSize,
			"the group's offsets would pass %d MiB; commit less metadata, or delete those that are not needed", maxOffsetBytes>>20)
	}
	return step.CheckGrowth(max(growth, pending))
}
