package gatewaytest

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
)

const (
	topic       = kmsg.ACLResourceTypeTopic
	group       = kmsg.ACLResourceTypeGroup
	cluster     = kmsg.ACLResourceTypeCluster
	transaction = kmsg.ACLResourceTypeTransactionalId
)

func need(operation access.Operation, on kmsg.ACLResourceType) Need {
	return Need{[]Permission{{operation, on}}, access.Resource{Type: on}.Denial()}
}

func (n Need) or(operation access.Operation, on kmsg.ACLResourceType) Need {
	n.AnyOf = append(n.AnyOf, Permission{operation, on})
	return n
}

func row(key kmsg.Key, request func(Scene) kmsg.Request, needs ...Need) Row {
	return Row{Key: key, Needs: needs, Request: request}
}

func (r Row) versions(since, before int16) Row {
	r.Since, r.Before = since, before
	return r
}

// listing is a row whose refusal is a reply that leaves something out.
func listing[R kmsg.Response](key kmsg.Key, request func(Scene) kmsg.Request, needs Need, shows func(Scene, R) bool) Row {
	r := row(key, request, Need{AnyOf: needs.AnyOf})
	r.Shows = func(s Scene, response kmsg.Response) bool { return shows(s, response.(R)) }
	return r
}

// plain is a request with every field at its default.
func plain(key kmsg.Key) func(Scene) kmsg.Request {
	return func(Scene) kmsg.Request { return key.Request() }
}

// Rows has at least one for each version of each API that is served. Each need is in the
// order in which it is asked for. A request that is allowed changes nothing beyond its scene.
var Rows = []Row{
	row(kmsg.ApiVersions, Scene.apiVersions),
	row(kmsg.SASLHandshake, plain(kmsg.SASLHandshake)),
	row(kmsg.SASLAuthenticate, plain(kmsg.SASLAuthenticate)),

	row(kmsg.Produce, Scene.produce, need(access.Write, topic)).versions(3, 0),
	row(kmsg.Produce, Scene.produceInTransaction, need(access.Write, transaction), need(access.Write, topic)).versions(3, 0),
	row(kmsg.Fetch, Scene.fetch, need(access.Read, topic)),
	row(kmsg.ListOffsets, Scene.listOffsets, need(access.Describe, topic)),
	row(kmsg.OffsetForLeaderEpoch, Scene.offsetForLeaderEpoch, need(access.Describe, topic).or(access.ClusterAction, cluster)),
	row(kmsg.DeleteRecords, Scene.deleteRecords, need(access.Delete, topic)),
	row(kmsg.DescribeProducers, Scene.describeProducers, need(access.Read, topic)),

	row(kmsg.Metadata, Scene.metadata, need(access.Describe, topic)),
	row(kmsg.Metadata, Scene.metadataByID, need(access.Describe, topic)).versions(12, 0),
	listing(kmsg.Metadata, plain(kmsg.Metadata), need(access.Describe, topic), func(s Scene, r *kmsg.MetadataResponse) bool {
		return slices.ContainsFunc(r.Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == s.Topic })
	}),
	row(kmsg.DescribeTopicPartitions, Scene.describePartitions, need(access.Describe, topic)),
	listing(kmsg.DescribeTopicPartitions, Scene.describeFromTopic, need(access.Describe, topic), func(s Scene, r *kmsg.DescribeTopicPartitionsResponse) bool {
		return slices.ContainsFunc(r.Topics, func(t kmsg.DescribeTopicPartitionsResponseTopic) bool { return *t.Topic == s.Topic })
	}),
	row(kmsg.CreateTopics, Scene.createTopics, need(access.Create, topic).or(access.Create, cluster)),
	row(kmsg.CreatePartitions, Scene.createPartitions, need(access.Alter, topic)),
	row(kmsg.DeleteTopics, Scene.deleteTopics, need(access.Delete, topic).or(access.Delete, cluster)),
	row(kmsg.DeleteTopics, Scene.deleteTopicsByID, need(access.Delete, topic).or(access.Delete, cluster)).versions(6, 0),

	row(kmsg.DescribeConfigs, describeConfigs(kmsg.ConfigResourceTypeTopic), need(access.DescribeConfigs, topic)),
	row(kmsg.DescribeConfigs, describeConfigs(kmsg.ConfigResourceTypeBroker), need(access.DescribeConfigs, cluster)),
	row(kmsg.AlterConfigs, alterConfigs(kmsg.ConfigResourceTypeTopic), need(access.AlterConfigs, topic)),
	row(kmsg.AlterConfigs, alterConfigs(kmsg.ConfigResourceTypeBroker), need(access.AlterConfigs, cluster)),
	row(kmsg.IncrementalAlterConfigs, changeConfigs(kmsg.ConfigResourceTypeTopic), need(access.AlterConfigs, topic)),
	row(kmsg.IncrementalAlterConfigs, changeConfigs(kmsg.ConfigResourceTypeBroker), need(access.AlterConfigs, cluster)),
	row(kmsg.ListConfigResources, Scene.listConfigResources, need(access.DescribeConfigs, cluster)),

	row(kmsg.FindCoordinator, Scene.findGroup, need(access.Describe, group)),
	row(kmsg.FindCoordinator, Scene.findTransaction, need(access.Describe, transaction)).versions(1, 0),
	row(kmsg.JoinGroup, Scene.joinGroup, need(access.Read, group)),
	row(kmsg.SyncGroup, Scene.syncGroup, need(access.Read, group)),
	row(kmsg.Heartbeat, Scene.heartbeat, need(access.Read, group)),
	row(kmsg.LeaveGroup, Scene.leaveGroup, need(access.Read, group)),
	row(kmsg.ConsumerGroupHeartbeat, Scene.consumerHeartbeat, need(access.Read, group), need(access.Describe, topic)),
	row(kmsg.OffsetCommit, Scene.offsetCommit, need(access.Read, group), need(access.Read, topic)),
	row(kmsg.OffsetFetch, Scene.offsetFetch, need(access.Describe, group), need(access.Describe, topic)),
	row(kmsg.OffsetDelete, Scene.offsetDelete, need(access.Delete, group), need(access.Read, topic)),
	row(kmsg.DescribeGroups, Scene.describeGroups, need(access.Describe, group)),
	row(kmsg.ConsumerGroupDescribe, Scene.consumerDescribe, need(access.Describe, group)),
	row(kmsg.DeleteGroups, Scene.deleteGroups, need(access.Delete, group)),
	listing(kmsg.ListGroups, plain(kmsg.ListGroups), need(access.Describe, group).or(access.Describe, cluster), func(s Scene, r *kmsg.ListGroupsResponse) bool {
		return slices.ContainsFunc(r.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group == s.Group })
	}),

	row(kmsg.InitProducerID, plain(kmsg.InitProducerID), need(access.IdempotentWrite, cluster).or(access.Write, topic)),
	row(kmsg.InitProducerID, Scene.initProducerID, need(access.Write, transaction)),
	row(kmsg.AddPartitionsToTxn, Scene.addPartitions, need(access.Write, transaction), need(access.Write, topic)).versions(0, 4),
	row(kmsg.AddPartitionsToTxn, Scene.addPartitions, need(access.ClusterAction, cluster)).versions(4, 0),
	row(kmsg.AddOffsetsToTxn, Scene.addOffsets, need(access.Write, transaction), need(access.Read, group)),
	row(kmsg.TxnOffsetCommit, Scene.txnOffsetCommit, need(access.Write, transaction), need(access.Read, group), need(access.Read, topic)),
	row(kmsg.EndTxn, Scene.endTxn, need(access.Write, transaction)),
	row(kmsg.WriteTxnMarkers, Scene.writeMarkers, need(access.Alter, cluster).or(access.ClusterAction, cluster)),
	row(kmsg.DescribeTransactions, Scene.describeTransactions, need(access.Describe, transaction)),
	listing(kmsg.ListTransactions, plain(kmsg.ListTransactions), need(access.Describe, transaction), func(s Scene, r *kmsg.ListTransactionsResponse) bool {
		return slices.ContainsFunc(r.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
			return t.TransactionalID == s.TransactionalID
		})
	}),

	// Any user is told of the brokers, as by Metadata.
	listing(kmsg.DescribeCluster, Scene.describeCluster, need(access.Describe, cluster), func(_ Scene, r *kmsg.DescribeClusterResponse) bool {
		return r.ClusterAuthorizedOperations != 0
	}),
	row(kmsg.DescribeLogDirs, Scene.describeLogDirs, need(access.Describe, cluster)).versions(3, 0),
	listing(kmsg.DescribeLogDirs, Scene.describeLogDirs, need(access.Describe, cluster), func(_ Scene, r *kmsg.DescribeLogDirsResponse) bool {
		return len(r.Dirs) > 0
	}),
	row(kmsg.DescribeQuorum, Scene.describeQuorum, need(access.Describe, cluster)),
	row(kmsg.ElectLeaders, Scene.electLeaders, need(access.Alter, cluster)),
	row(kmsg.AlterPartitionAssignments, Scene.cancelReassignment, need(access.Alter, cluster)),
	row(kmsg.ListPartitionReassignments, plain(kmsg.ListPartitionReassignments), need(access.Describe, cluster)),
	row(kmsg.UnregisterBroker, Scene.unregisterBroker, need(access.Alter, cluster)),

	row(kmsg.DescribeACLs, Scene.describeACLs, need(access.Describe, cluster)),
	row(kmsg.CreateACLs, Scene.createACLs, need(access.Alter, cluster)),
	row(kmsg.DeleteACLs, Scene.deleteACLs, need(access.Alter, cluster)),
	row(kmsg.DescribeUserSCRAMCredentials, Scene.describeUsers, need(access.Describe, cluster)),
	row(kmsg.AlterUserSCRAMCredentials, Scene.alterUsers, need(access.Alter, cluster)),
	row(kmsg.DescribeClientQuotas, Scene.describeQuotas, need(access.DescribeConfigs, cluster)),
	row(kmsg.AlterClientQuotas, Scene.alterQuotas, need(access.AlterConfigs, cluster)),
}
