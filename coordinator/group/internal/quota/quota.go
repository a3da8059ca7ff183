// Package quota bounds the memory of a group's members, under either protocol.
package quota

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/shard"
)

const (
	// MemberCost is about what a member holds beside its strings.
	MemberCost = 512
	// StringCost is about what each string in a list holds beside its bytes.
	StringCost = 64

	// maxBytes is where a group takes no newcomer.
	maxBytes = 32 << 20
)

// Check says whether members of that size may grow. Those who have a seat get twice
// the room, so that a crowd of newcomers cannot keep them from joining again.
func Check(size, growth int, seated bool, step *shard.Step) error {
	limit := maxBytes
	if seated {
		limit *= 2
	}
	if growth > 0 && size+growth > limit {
		return step.OverLimit(kerr.GroupMaxSizeReached, "the group's members and their subscriptions would pass %d MiB", limit>>20)
	}
	return step.CheckGrowth(growth)
}
