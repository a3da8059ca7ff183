package group

import (
	"context"
	"maps"
	"slices"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/catalog"
)

// Subject files the decisions about a group.
func Subject(id string) bus.Subject { return shard.Subject(noun, id) }

// Inspect reports on the named groups, or on all, of those that this broker coordinates.
func (s *Service) Inspect(ctx context.Context, ids []string, all bool) shard.Inspection[report.Group] {
	selection := shard.Selection[Listing]{Keys: ids}
	if all {
		selection.Also = func(Listing) bool { return true }
	}
	return shard.Inspect(ctx, s.runtime, selection, func(machine shard.Machine[Request, Listing], c *catalog.Catalog) report.Group {
		return machine.(*Group).report(c)
	})
}

func (g *Group) report(c *catalog.Catalog) report.Group {
	told := g.members().Report()
	listing, _ := g.Summary()
	told.Type, told.State, told.Pending = listing.Type, listing.State, slices.Sorted(maps.Keys(g.pending))
	for where, offset := range g.offsets {
		if c.Topic(offset.topic) != nil {
			told.Offsets = append(told.Offsets, report.Offset{Topic: where.topic, Partition: where.index, Committed: offset.Offset.Offset})
		}
	}
	return told
}
