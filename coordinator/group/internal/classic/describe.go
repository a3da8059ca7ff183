package classic

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/catalog"
)

// ConsumerProtocol is the one protocol type whose metadata a coordinator can read.
const ConsumerProtocol = "consumer"

// Describe answers DescribeGroups. Only a stable group shows what its members said, but a
// rebalance shows the assignments that it is to replace.
func (g *Group) Describe() *kmsg.DescribeGroupsResponseGroup {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group, described.State, described.ProtocolType = g.id, string(g.state), g.protocolType
	for _, m := range g.ordered() {
		shown := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.id, InstanceID: m.instanceID, ClientID: m.client.ID, ClientHost: m.client.Host}
		if shown.MemberAssignment = m.assignment; g.state == Stable {
			described.Protocol, shown.ProtocolMetadata = *g.protocol, m.metadata(*g.protocol)
		}
		described.Members = append(described.Members, shown)
	}
	return &described
}

// Subscriptions returns the topics that the members read, if that can be known.
func (g *Group) Subscriptions(*catalog.Catalog) (topics map[string]bool, known bool) {
	if g.state == Empty {
		return nil, true
	}
	if g.protocolType != ConsumerProtocol {
		return nil, false
	}
	topics = map[string]bool{}
	for _, m := range g.members {
		if !addTopics(topics, m.protocols) {
			return nil, false
		}
	}
	return topics, true
}

// addTopics reports false if a subscription cannot be read.
func addTopics(topics map[string]bool, protocols []kmsg.JoinGroupRequestProtocol) bool {
	for _, protocol := range protocols {
		// Every version of a subscription begins alike.
		in := kbin.Reader{Src: protocol.Metadata}
		in.Int16()
		for range in.ArrayLen() {
			topics[in.String()] = true
		}
		if !in.Ok() {
			return false
		}
	}
	return true
}
