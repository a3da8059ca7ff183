package classic

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group/internal/quota"
	"github.com/troupe/troupe/coordinator/shard"
)

// Size is about what the members hold, counting those that have only been given an id.
func (g *Group) Size() int { return g.memberBytes + g.assignedBytes + len(g.pending)*quota.MemberCost }

// size leaves out the assignment.
func (m *member) size() int {
	size := quota.MemberCost + len(m.client.ID)
	if m.instanceID != nil {
		size += len(*m.instanceID)
	}
	for _, protocol := range m.protocols {
		size += quota.StringCost + len(protocol.Name) + len(protocol.Metadata)
	}
	return size
}

// checkRoom takes the member that a request comes from, or nil.
func (g *Group) checkRoom(known *member, request *kmsg.JoinGroupRequest, client shard.Client, step *shard.Step) error {
	growth := (&member{instanceID: request.InstanceID, client: client, protocols: distinct(request.Protocols)}).size()
	_, pending := g.pending[request.MemberID]
	switch {
	case known != nil:
		growth -= known.size()
	case request.MemberID != "" && !pending:
		return nil // It is about to be told that it is unknown.
	}
	return quota.Check(g.Size(), growth, known != nil || pending, step)
}
