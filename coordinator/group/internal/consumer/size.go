package consumer

import (
	"cmp"

	"github.com/troupe/troupe/coordinator/group/internal/quota"
	"github.com/troupe/troupe/coordinator/shard"
)

// partitionCost is about what an assigned partition holds, in a target, a member
// and the index of owners.
const partitionCost = 128

// Size is about what the members hold.
func (g *Group) Size() int { return g.profileBytes + g.patternBytes + len(g.owners)*partitionCost }

func (p *profile) size() int {
	size := quota.MemberCost + len(p.instanceID) + len(p.rackID) + len(p.client.ID) + len(p.client.Principal) + len(p.pattern)
	for _, name := range p.topics {
		size += quota.StringCost + len(name)
	}
	return size
}

// checkRoom says whether the group can hold what a heartbeat brings.
func (g *Group) checkRoom(request *Request, client shard.Client, step *shard.Step) error {
	growth, err := g.checkPattern(request.SubscribedTopicRegex)
	if err != nil {
		return err
	}
	known := cmp.Or(g.members[request.MemberID], g.static[orEmpty(request.InstanceID)])
	switch {
	case known != nil:
		if updated, changed := known.updated(request, client); changed {
			growth += updated.size() - known.size()
		}
	case Joins(request):
		first, _ := profile{instanceID: orEmpty(request.InstanceID)}.updated(request, client)
		growth += len(request.MemberID) + first.size()
	default:
		return nil // It is about to be told that it is unknown.
	}
	return quota.Check(g.profileBytes+g.patternBytes, growth, known != nil, step)
}
