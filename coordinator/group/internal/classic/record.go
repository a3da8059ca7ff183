package classic

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/shard"
)

// RecordType begins the key of a group's one record, Kafka's GroupMetadata.
const RecordType = 2

const (
	writtenVersion = 3
	newestVersion  = 4
)

func (g *Group) key() []byte {
	return (&kmsg.GroupMetadataKey{Version: RecordType, Group: g.id}).AppendTo(nil)
}

// store writes a group that is stable or empty.
func (g *Group) store(step *shard.Step) {
	value := kmsg.GroupMetadataValue{
		Version: writtenVersion, ProtocolType: g.protocolType, Generation: int32(g.generation),
		Protocol: g.protocol, CurrentStateTimestamp: g.stateSince.UnixMilli(),
	}
	for _, m := range g.ordered() {
		subscription := m.metadata(*g.protocol)
		value.Leader = &g.leader
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.client.ID, ClientHost: m.client.Host,
			SessionTimeoutMillis: int32(m.sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
			Subscription: subscription, Assignment: m.assignment,
		})
	}
	step.Store(g.key(), value.AppendTo(nil))
	g.stored = true
}

// Erase deletes an empty group from the log. It must not be used afterwards.
func (g *Group) Erase(step *shard.Step) {
	if g.stored {
		step.Store(g.key(), nil)
	}
}

// Replay replaces the group with a stored one.
func (g *Group) Replay(stored []byte) error {
	*g = *New(g.id, g.settings, g.newID)
	if stored == nil {
		return nil
	}
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(stored); err != nil {
		return fmt.Errorf("read its metadata: %w", err)
	}
	if value.Version > newestVersion {
		return fmt.Errorf("its metadata is in version %d; start the release that wrote it", value.Version)
	}
	if len(value.Members) > 0 && (value.Protocol == nil || value.Leader == nil) {
		return errors.New("its metadata has members, but no protocol or no leader")
	}
	g.stored, g.protocolType, g.generation = true, value.ProtocolType, Generation(value.Generation)
	g.stateSince = time.UnixMilli(value.CurrentStateTimestamp)
	for _, m := range value.Members {
		g.state, g.protocol, g.leader = Stable, value.Protocol, *value.Leader
		g.assignedBytes += len(m.Assignment)
		g.add(&member{
			id: m.MemberID, instanceID: m.InstanceID, client: shard.Client{ID: m.ClientID, Host: m.ClientHost},
			sessionTimeout: millis(m.SessionTimeoutMillis), rebalanceTimeout: millis(m.RebalanceTimeoutMillis),
			protocols: []kmsg.JoinGroupRequestProtocol{{Name: *value.Protocol, Metadata: m.Subscription}}, assignment: m.Assignment,
		})
	}
	return nil
}
