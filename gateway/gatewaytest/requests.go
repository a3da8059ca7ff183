package gatewaytest

// Each request fills the fields of every version.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
)

const (
	timeoutMillis = 30_000
	// These are of no producer, member or broker, so that a request which is allowed fails for that.
	strangerID     = 1 << 40
	strangerMember = "stranger"
	strangerBroker = 99
)

func (Scene) apiVersions() kmsg.Request {
	r := kmsg.NewPtrApiVersionsRequest()
	r.ClientSoftwareName, r.ClientSoftwareVersion = "test", "1"
	return r
}

func (s Scene) produce() kmsg.Request { return s.Produce(batchtest.Spec{Values: []string{"v"}}) }

func (s Scene) produceInTransaction() kmsg.Request {
	r := s.Produce(batchtest.Spec{Values: []string{"v"}, Transactional: true, Producer: &batchtest.Producer{ID: strangerID}})
	r.TransactionID = &s.TransactionalID
	return r
}

// Produce writes a batch to the topic.
func (s Scene) Produce(spec batchtest.Spec) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ProduceRequestTopic{{
		Topic: s.Topic, TopicID: s.TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Build(spec)}},
	}}}
}

func (s Scene) fetch() kmsg.Request { return s.Fetch(0) }

// Fetch reads the topic, with no wait and no session.
func (s Scene) Fetch(offset int64) *kmsg.FetchRequest {
	r, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, r.MaxBytes
	r.Topics = []kmsg.FetchRequestTopic{{Topic: s.Topic, TopicID: s.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return r
}

func (s Scene) listOffsets() kmsg.Request {
	r := kmsg.NewPtrListOffsetsRequest()
	r.Topics = []kmsg.ListOffsetsRequestTopic{{
		Topic: s.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}},
	}}
	return r
}

func (s Scene) offsetForLeaderEpoch() kmsg.Request {
	r := kmsg.NewPtrOffsetForLeaderEpochRequest()
	r.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: s.Topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
	}}
	return r
}

func (s Scene) deleteRecords() kmsg.Request {
	r := kmsg.NewPtrDeleteRecordsRequest()
	r.Topics = []kmsg.DeleteRecordsRequestTopic{{
		Topic: s.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{}},
	}}
	return r
}

func (s Scene) describeProducers() kmsg.Request {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.Topic, Partitions: []int32{0}}}}
}

func (s Scene) metadata() kmsg.Request {
	return &kmsg.MetadataRequest{
		Topics: []kmsg.MetadataRequestTopic{{Topic: &s.Topic}}, IncludeTopicAuthorizedOperations: true, IncludeClusterAuthorizedOperations: true,
	}
}

func (s Scene) metadataByID() kmsg.Request {
	return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.TopicID}}, IncludeTopicAuthorizedOperations: true}
}

func (s Scene) describePartitions() kmsg.Request {
	r := kmsg.NewPtrDescribeTopicPartitionsRequest()
	r.Topics = []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: s.Topic}}
	return r
}

func (s Scene) describeFromTopic() kmsg.Request {
	r := kmsg.NewPtrDescribeTopicPartitionsRequest()
	r.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: s.Topic}
	return r
}

func (s Scene) createTopics() kmsg.Request {
	r := kmsg.NewPtrCreateTopicsRequest()
	r.ValidateOnly, r.Topics = true, []kmsg.CreateTopicsRequestTopic{{Topic: s.Topic + "-more", NumPartitions: 1, ReplicationFactor: 1}}
	return r
}

func (s Scene) createPartitions() kmsg.Request {
	r := kmsg.NewPtrCreatePartitionsRequest()
	r.ValidateOnly, r.Topics = true, []kmsg.CreatePartitionsRequestTopic{{Topic: s.Topic, Count: 2}}
	return r
}

func (s Scene) deleteTopics() kmsg.Request {
	r := kmsg.NewPtrDeleteTopicsRequest()
	r.TopicNames, r.Topics = []string{s.Topic}, []kmsg.DeleteTopicsRequestTopic{{Topic: &s.Topic}}
	return r
}

func (s Scene) deleteTopicsByID() kmsg.Request {
	r := kmsg.NewPtrDeleteTopicsRequest()
	r.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: s.TopicID}}
	return r
}

// nameOf takes the brokers' defaults for the scene's broker.
func (s Scene) nameOf(kind kmsg.ConfigResourceType) string {
	if kind == kmsg.ConfigResourceTypeTopic {
		return s.Topic
	}
	return ""
}

func describeConfigs(kind kmsg.ConfigResourceType) func(Scene) kmsg.Request {
	return func(s Scene) kmsg.Request {
		return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kind, ResourceName: s.nameOf(kind), ConfigNames: []string{"retention.ms"}},
		}}
	}
}

func alterConfigs(kind kmsg.ConfigResourceType) func(Scene) kmsg.Request {
	return func(s Scene) kmsg.Request {
		return &kmsg.AlterConfigsRequest{ValidateOnly: true, Resources: []kmsg.AlterConfigsRequestResource{
			// Kafka will not let the brokers' defaults lose this one.
			{ResourceType: kind, ResourceName: s.nameOf(kind), Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "min.insync.replicas", Value: new("1")}}},
		}}
	}
}

func changeConfigs(kind kmsg.ConfigResourceType) func(Scene) kmsg.Request {
	return func(s Scene) kmsg.Request {
		return &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: true, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: kind, ResourceName: s.nameOf(kind)},
		}}
	}
}

func (Scene) listConfigResources() kmsg.Request {
	return &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeBroker)}}
}

func (s Scene) findGroup() kmsg.Request {
	return &kmsg.FindCoordinatorRequest{CoordinatorKey: s.Group, CoordinatorKeys: []string{s.Group}}
}

func (s Scene) findTransaction() kmsg.Request {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: s.TransactionalID, CoordinatorKeys: []string{s.TransactionalID}}
}

func (s Scene) joinGroup() kmsg.Request {
	return &kmsg.JoinGroupRequest{
		Group: s.Group, MemberID: strangerMember, SessionTimeoutMillis: timeoutMillis, RebalanceTimeoutMillis: timeoutMillis,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	}
}

func (s Scene) syncGroup() kmsg.Request {
	return &kmsg.SyncGroupRequest{Group: s.Group, MemberID: strangerMember, ProtocolType: new("consumer"), Protocol: new("range")}
}

func (s Scene) heartbeat() kmsg.Request {
	return &kmsg.HeartbeatRequest{Group: s.Group, MemberID: strangerMember}
}

func (s Scene) leaveGroup() kmsg.Request {
	return &kmsg.LeaveGroupRequest{Group: s.Group, MemberID: strangerMember, Members: []kmsg.LeaveGroupRequestMember{{MemberID: strangerMember}}}
}

func (s Scene) consumerHeartbeat() kmsg.Request {
	r := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	r.Group, r.MemberID, r.MemberEpoch, r.SubscribedTopicNames = s.Group, strangerMember, 1, []string{s.Topic}
	return r
}

func (s Scene) offsetCommit() kmsg.Request {
	r := kmsg.NewPtrOffsetCommitRequest()
	r.Group, r.Topics = s.Group, []kmsg.OffsetCommitRequestTopic{{
		Topic: s.Topic, TopicID: s.TopicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{LeaderEpoch: -1}},
	}}
	return r
}

func (s Scene) offsetFetch() kmsg.Request {
	return &kmsg.OffsetFetchRequest{
		Group: s.Group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: s.Topic, Partitions: []int32{0}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{
			Group: s.Group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: s.Topic, TopicID: s.TopicID, Partitions: []int32{0}}},
		}},
	}
}

func (s Scene) offsetDelete() kmsg.Request {
	return &kmsg.OffsetDeleteRequest{Group: s.Group, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: s.Topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}},
	}}}
}

func (s Scene) describeGroups() kmsg.Request {
	return &kmsg.DescribeGroupsRequest{Groups: []string{s.Group}, IncludeAuthorizedOperations: true}
}

func (s Scene) consumerDescribe() kmsg.Request {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.Group}, IncludeAuthorizedOperations: true}
}

func (s Scene) deleteGroups() kmsg.Request {
	return &kmsg.DeleteGroupsRequest{Groups: []string{s.Group}}
}

func (s Scene) initProducerID() kmsg.Request {
	r := kmsg.NewPtrInitProducerIDRequest()
	r.TransactionalID, r.TransactionTimeoutMillis = &s.TransactionalID, timeoutMillis
	return r
}

func (s Scene) addPartitions() kmsg.Request {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: s.TransactionalID, ProducerID: strangerID, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.Topic, Partitions: []int32{0}}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: s.TransactionalID, ProducerID: strangerID,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: s.Topic, Partitions: []int32{0}}},
		}},
	}
}

func (s Scene) addOffsets() kmsg.Request {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.TransactionalID, ProducerID: strangerID, Group: s.Group}
}

func (s Scene) txnOffsetCommit() kmsg.Request {
	r := kmsg.NewPtrTxnOffsetCommitRequest()
	r.TransactionalID, r.ProducerID, r.Group = s.TransactionalID, strangerID, s.Group
	r.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
		Topic: s.Topic, TopicID: s.TopicID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{LeaderEpoch: -1}},
	}}
	return r
}

func (s Scene) endTxn() kmsg.Request {
	return &kmsg.EndTxnRequest{TransactionalID: s.TransactionalID, ProducerID: strangerID}
}

func (s Scene) writeMarkers() kmsg.Request {
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: strangerID, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: s.Topic, Partitions: []int32{0}}},
	}}}
}

func (s Scene) describeTransactions() kmsg.Request {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.TransactionalID}}
}

func (Scene) describeCluster() kmsg.Request {
	r := kmsg.NewPtrDescribeClusterRequest()
	r.IncludeClusterAuthorizedOperations = true
	return r
}

func (s Scene) describeLogDirs() kmsg.Request {
	return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: s.Topic, Partitions: []int32{0}}}}
}

func (Scene) describeQuorum() kmsg.Request {
	return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
		Topic: catalog.MetadataTopic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}},
	}}}
}

func (s Scene) electLeaders() kmsg.Request {
	r := kmsg.NewPtrElectLeadersRequest()
	r.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: s.Topic, Partitions: []int32{0}}}
	return r
}

func (s Scene) cancelReassignment() kmsg.Request {
	r := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	r.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: s.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{}},
	}}
	return r
}

func (Scene) unregisterBroker() kmsg.Request {
	return &kmsg.UnregisterBrokerRequest{BrokerID: strangerBroker}
}

// The ACL, the user and the quota of a scene are named for its topic.

func (s Scene) describeACLs() kmsg.Request {
	return &kmsg.DescribeACLsRequest{
		ResourceType: topic, ResourceName: &s.Topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func (s Scene) createACLs() kmsg.Request {
	return &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{
		Permission{access.Read, topic}.ACL(s.Topic, kmsg.ACLPermissionTypeAllow),
	}}
}

func (s Scene) deleteACLs() kmsg.Request {
	return &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Principal: new("User:" + s.Topic),
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}}
}

func (s Scene) describeUsers() kmsg.Request {
	return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: s.Topic}}}
}

func (s Scene) alterUsers() kmsg.Request {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Credential(s.Topic)}}
}

func (s Scene) describeQuotas() kmsg.Request {
	return &kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: &s.Topic}}}
}

func (s Scene) alterQuotas() kmsg.Request {
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &s.Topic}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: access.Produced.String(), Value: 1024}},
	}}}
}
