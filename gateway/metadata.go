package gateway

// Metadata, versions 0 to 13.
//
// Unlike Kafka:
//   - A request that creates a topic waits a moment for it, so the first answer
//     usually has leaders.
//   - The controller is the real one when it is known, not a random broker.

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

// autoCreatePatience is short, since the request holds back all that follow it.
const autoCreatePatience = 2 * time.Second

var listenerNotFound = substitute{kerr.ListenerNotFound, 6, kerr.LeaderNotAvailable}

func startMetadata(c *connection, r *request, message *kmsg.MetadataRequest) task {
	g := c.gateway
	c.checkArrival(r)
	describe := func() task {
		return c.describe(r, metadataCost(g.options.Catalog.Current(), message), func() kmsg.Response { return c.metadata(message) })
	}
	missing := c.topicsToCreate(message)
	if len(missing) == 0 {
		return describe()
	}
	return &sequel{next: describe, task: c.startErrand(autoCreatePatience, func(ctx context.Context) kmsg.Response {
		g.autoCreate(ctx, missing)
		return nil
	})}
}

// wantsAllTopics allows for version 0, which has no null and takes an empty list for all.
func wantsAllTopics(message *kmsg.MetadataRequest) bool {
	return message.Topics == nil || len(message.Topics) == 0 && message.Version == 0
}

// entryCost is about what a topic or a partition takes, described and encoded.
const entryCost = 256

func catalogCost(view *catalog.Catalog) (cost int) {
	for topic := range view.UnorderedTopics() {
		cost += (1 + len(topic.Partitions)) * entryCost
	}
	return cost
}

// metadataCost is about what the reply takes, described and encoded.
func metadataCost(view *catalog.Catalog, message *kmsg.MetadataRequest) int {
	if wantsAllTopics(message) {
		return catalogCost(view)
	}
	entries := len(message.Topics)
	for _, wanted := range message.Topics {
		if topic := cmp.Or(view.Topic(wanted.TopicID), view.TopicNamed(orEmpty(wanted.Topic))); topic != nil {
			entries += len(topic.Partitions)
		}
	}
	return entries * entryCost
}

func hasID(topic kmsg.MetadataRequestTopic) bool { return topic.TopicID != catalog.TopicID{} }

func (g *Gateway) autoCreates(message *kmsg.MetadataRequest) bool {
	return g.options.Settings.AutoCreateTopics && (message.Version < 4 || message.AllowAutoTopicCreation)
}

func (c *connection) topicsToCreate(message *kmsg.MetadataRequest) (names []string) {
	g, settings := c.gateway, c.gateway.options.Settings
	if !g.autoCreates(message) || slices.ContainsFunc(message.Topics, hasID) || namesTooEarlyByID(message) {
		return nil
	}
	view := g.options.Catalog.Current()
	for _, topic := range message.Topics {
		name := orEmpty(topic.Topic)
		if view.TopicNamed(name) == nil && catalog.ValidateTopicName(name) == nil && name != shareTopic && name != catalog.MetadataTopic {
			names = append(names, name)
		}
	}
	// Any beyond the limit are created when the client asks again.
	names = slices.DeleteFunc(distinct(names, itself), func(name string) bool {
		// The reply says why not.
		return !c.may(access.Describe, access.Topic(name)) || !c.may(access.Create, access.Cluster) && !c.may(access.Create, access.Topic(name))
	})
	return names[:min(len(names), controller.MaxNewPartitions/int(settings.NumPartitions))]
}

// autoCreate leaves a topic that it cannot create unknown, as Kafka does, and
// tells the operator why.
func (g *Gateway) autoCreate(ctx context.Context, names []string) {
	commands := make([]controller.Command, len(names))
	for i, name := range names {
		commands[i].CreateTopic = g.defaultTopic(name)
	}
	for i, outcome := range g.command(ctx, commands) {
		switch {
		case errors.Is(outcome.Err, kerr.TopicAlreadyExists):
			// Another client was first. If its topic is late, ours asks again.
			_, _ = g.options.Catalog.Await(ctx, func(view *catalog.Catalog) bool { return view.TopicNamed(names[i]) != nil })
		case outcome.Err != nil:
			g.options.Logger.Warn("cannot create a topic that a client asked for", "topic", names[i], "cause", outcome.Err)
		}
	}
}

// defaultTopic is how a topic is made when nobody says how.
func (g *Gateway) defaultTopic(name string) *controller.CreateTopic {
	topic := &controller.CreateTopic{Seed: catalog.NewTopicID(), Name: name, Partitions: -1, ReplicationFactor: -1}
	settings := g.settings(g.options.Catalog.Current())
	if groups := &settings.Groups; name == group.Topic {
		topic.Partitions, topic.ReplicationFactor = groups.TopicPartitions, groups.TopicReplicationFactor
		topic.Configs = map[string]string{
			"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": strconv.FormatInt(groups.TopicSegmentBytes, 10),
		}
	}
	if transactions := &settings.Transactions; name == transaction.Topic {
		topic.Partitions, topic.ReplicationFactor = transactions.TopicPartitions, transactions.TopicReplicationFactor
		topic.Configs = map[string]string{
			"cleanup.policy": "compact", "compression.type": "uncompressed", "segment.bytes": strconv.FormatInt(transactions.TopicSegmentBytes, 10),
			"min.insync.replicas": strconv.Itoa(transactions.TopicMinISR), "unclean.leader.election.enable": "false",
		}
	}
	return topic
}

func (c *connection) metadata(message *kmsg.MetadataRequest) kmsg.Response {
	view := c.gateway.options.Catalog.Current()
	response := message.ResponseKind().(*kmsg.MetadataResponse)
	if namesTooEarlyByID(message) {
		for _, wanted := range message.Topics {
			refused := kmsg.NewMetadataResponseTopic()
			refused.ErrorCode, refused.Topic, refused.TopicID = kerr.InvalidRequest.Code, new(orEmpty(wanted.Topic)), wanted.TopicID
			response.Topics = append(response.Topics, refused)
		}
		return response
	}
	response.ClusterID, response.ControllerID = &view.Cluster.ID, int32(c.controllerForClients(view))
	for _, broker := range view.Brokers() {
		if told, listens := nodeOn(c.listenerName(), broker); listens && !broker.Fenced {
			response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: told.id, Host: told.host, Port: told.port, Rack: told.rack})
		} else if !broker.Fenced {
			c.warnOfHidden(broker.ID)
		}
	}
	if message.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = c.operationsOnCluster()
	}
	response.Topics = c.describeTopics(view, message)
	if message.IncludeTopicAuthorizedOperations {
		for i, topic := range response.Topics {
			// An unknown id is no topic's.
			if topic.Topic != nil && topic.ErrorCode != kerr.TopicAuthorizationFailed.Code {
				response.Topics[i].AuthorizedOperations = c.operationsOn(access.Topic(*topic.Topic))
			}
		}
	}
	return response
}

// namesTooEarlyByID is for versions 10 and 11, which have the fields for ids. Kafka serves them from 12.
func namesTooEarlyByID(message *kmsg.MetadataRequest) bool {
	return message.Version < 12 && slices.ContainsFunc(message.Topics, func(topic kmsg.MetadataRequestTopic) bool { return hasID(topic) || topic.Topic == nil })
}

func (c *connection) describeTopics(view *catalog.Catalog, message *kmsg.MetadataRequest) (described []kmsg.MetadataResponseTopic) {
	if wantsAllTopics(message) {
		for _, topic := range view.Topics() {
			if c.may(access.Describe, access.Topic(topic.Name)) {
				described = append(described, c.describeTopic(view, topic, message.Version))
			}
		}
		return described
	}

	byID := slices.ContainsFunc(message.Topics, hasID)
	type key struct {
		id   catalog.TopicID
		name string
	}
	seen := map[key]bool{}
	for _, wanted := range message.Topics {
		asked := key{name: orEmpty(wanted.Topic)}
		ref := topicByName(view, asked.name)
		switch {
		case byID && !hasID(wanted):
			continue // As in Kafka, ids leave no room for names.
		case byID:
			asked, ref = key{id: wanted.TopicID}, topicByID(view, wanted.TopicID)
		case ref.err != nil && catalog.ValidateTopicName(asked.name) != nil:
			ref.err = kerr.InvalidTopicException
		}
		if seen[asked] {
			continue
		}
		seen[asked] = true
		if ref = c.authorizeTopic(access.Describe, ref); ref.err == nil {
			described = append(described, c.describeTopic(view, ref.topic, message.Version))
			continue
		}
		missing := kmsg.NewMetadataResponseTopic()
		missing.IsInternal = isInternal(asked.name) && !ref.denied()
		if !byID && !ref.denied() && c.gateway.autoCreates(message) {
			ref.err = cmp.Or(c.authorizeCreation(asked.name), ref.err)
		}
		missing.ErrorCode, missing.TopicID = codeOf(ref.err), wanted.TopicID
		if !byID {
			missing.Topic = &asked.name
		}
		described = append(described, missing)
	}
	return described
}

func (c *connection) describeTopic(view *catalog.Catalog, topic *catalog.Topic, version int16) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &topic.Name, topic.ID, isInternal(topic.Name)
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, partition := range topic.Partitions {
		p := &described.Partitions[i]
		p.Partition, p.Leader, p.LeaderEpoch = partition.ID.Index, int32(partition.Leader), int32(partition.LeaderEpoch)
		for _, id := range partition.ISR {
			p.ISR = append(p.ISR, int32(id))
		}
		for _, id := range partition.Replicas {
			if !reachable(view, c.listenerName(), id) {
				p.OfflineReplicas = append(p.OfflineReplicas, int32(id))
				if version == 0 {
					// Its clients expect an address for every replica.
					p.ErrorCode = kerr.ReplicaNotAvailable.Code
					continue
				}
			}
			p.Replicas = append(p.Replicas, int32(id))
		}
		switch {
		case partition.Leader == catalog.NoBroker:
			p.ErrorCode = kerr.LeaderNotAvailable.Code
		case !reachable(view, c.listenerName(), partition.Leader):
			p.Leader, p.ErrorCode = int32(catalog.NoBroker), listenerNotFound.apply(kerr.ListenerNotFound.Code, version)
		}
	}
	return described
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
