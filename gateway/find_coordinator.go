package gateway

// FindCoordinator, versions 0 to 6.
//
// Unlike Kafka:
//   - The request that creates a coordinator's topic waits a moment for it, so the
//     first answer usually names a broker.
//   - There are no share groups, and so no coordinator for them.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	groupCoordinator       = 0
	transactionCoordinator = 1
	shareCoordinator       = 2

	firstBatchedFindCoordinator = 4
	firstShareFindCoordinator   = 6
)

var coordinatorTopics = map[int8]string{groupCoordinator: group.Topic, transactionCoordinator: transaction.Topic}

func startFindCoordinator(c *connection, _ *request, message *kmsg.FindCoordinatorRequest) task {
	find := func() task { return answered{c.findCoordinator(message)} }
	keys := message.CoordinatorKeys
	if message.Version < firstBatchedFindCoordinator {
		keys = []string{message.CoordinatorKey}
	}
	// A client that is refused them all must not have a topic created.
	allowed := func(key string) bool { return c.may(coordinatorNeeds(message.CoordinatorType, key)) }
	if topic, served := coordinatorTopics[message.CoordinatorType]; served && slices.ContainsFunc(keys, allowed) {
		return c.onceCreated(topic, find)
	}
	return find()
}

// coordinatorNeeds returns what a client must be allowed, to be told of a key's coordinator.
func coordinatorNeeds(kind int8, key string) (access.Operation, access.Resource) {
	switch kind {
	case groupCoordinator:
		return access.Describe, access.Group(key)
	case transactionCoordinator:
		return access.Describe, access.TransactionalID(key)
	}
	return access.ClusterAction, access.Cluster
}

func (c *connection) findCoordinator(message *kmsg.FindCoordinatorRequest) kmsg.Response {
	view := c.gateway.options.Catalog.Current()
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: int32(catalog.NoBroker), Port: -1}
		broker, err := c.coordinatorOf(view, message, key)
		if found.ErrorCode, found.ErrorMessage = explain(err); err == nil {
			found.NodeID, found.Host, found.Port = broker.id, broker.host, broker.port
		}
		return found
	}
	response := message.ResponseKind().(*kmsg.FindCoordinatorResponse)
	if message.Version < firstBatchedFindCoordinator {
		found := find(message.CoordinatorKey)
		response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
		response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
	}
	for _, key := range distinct(message.CoordinatorKeys, itself) {
		response.Coordinators = append(response.Coordinators, find(key))
	}
	return response
}

func (c *connection) coordinatorOf(view *catalog.Catalog, message *kmsg.FindCoordinatorRequest, key string) (node, error) {
	name, served := coordinatorTopics[message.CoordinatorType]
	kind, listener := message.CoordinatorType, c.listenerName()
	if !served && (kind != shareCoordinator || message.Version < firstShareFindCoordinator) {
		return node{}, refusal.New(kerr.InvalidRequest, "%d is no type of coordinator", kind)
	}
	if err := c.authorize(coordinatorNeeds(kind, key)); err != nil {
		return node{}, err
	}
	if !served {
		return node{}, refusal.New(kerr.CoordinatorNotAvailable, "this broker has no share groups")
	}
	topic := view.TopicNamed(name)
	if topic == nil {
		return node{}, refusal.New(kerr.CoordinatorNotAvailable, "%s has not been created yet; the broker's log says why", name)
	}
	partition := shard.PartitionFor(topic, key)
	if !view.Active(partition.Leader) {
		return node{}, refusal.New(kerr.CoordinatorNotAvailable, "%s/%d has no leader", topic.Name, partition.ID.Index)
	}
	told, listens := nodeOn(listener, view.Broker(partition.Leader))
	if !listens {
		return node{}, refusal.New(kerr.CoordinatorNotAvailable, "the coordinator, %v, has no listener named %s", partition.Leader, listener)
	}
	return told, nil
}
