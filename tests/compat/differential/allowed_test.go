package differential_test

import "github.com/twmb/franz-go/pkg/kmsg"

const (
	partition   = "Topics[*].Partitions[*]"
	serverError = "UNKNOWN_SERVER_ERROR"
)

// allowed has the differences that stay, by the subject of their row in docs/differences.md.
// Where a refusal changes every field of an answer, one excuse takes those and another pins the code.
var allowed = map[string][]excuse{
	"APIs that are missing": {
		{kmsg.ApiVersions, anyStep, "ApiKeys[*]", present, absent},
	},
	"Features": {
		{kmsg.ApiVersions, anyStep, "FinalizedFeaturesEpoch", "*", "1"},
		{kmsg.ApiVersions, anyStep, "*Features[s*.version]", present, absent},
		{kmsg.ApiVersions, anyStep, "SupportedFeatures[kraft.version]", present, absent},
		{kmsg.ApiVersions, anyStep, "SupportedFeatures[*].MinVersion", "*", "*"},
		{kmsg.ApiVersions, anyStep, "SupportedFeatures[*]", absent, present},
	},
	"Share groups": {
		{kmsg.FindCoordinator, "a share group's key that is malformed", "Coordinators[a].ErrorCode", "INVALID_REQUEST", "COORDINATOR_NOT_AVAILABLE"},
	},
	"A topic that Metadata creates": {
		{kmsg.Metadata, "a topic to create", "Topics[t].ErrorCode", "UNKNOWN_TOPIC_OR_PARTITION", "NONE"},
		{kmsg.Metadata, "a topic to create", "Topics[t].*", null, "*"},
	},
	"Something named twice": {
		{kmsg.Produce, "a partition named twice", "Topics[*].Partitions[2 again]", absent, present},
		{kmsg.DeleteRecords, "a partition named twice", "Topics[t].Partitions[0 again]", absent, present},
		{kmsg.ListOffsets, "a partition named twice", "Topics[t].Partitions[0 again]", absent, present},
		{kmsg.DeleteTopics, "a topic by its id and by its name", "Topics[d again]", absent, present},
		{kmsg.DescribeProducers, "a partition named twice", "Topics[t].Partitions[0 again]", present, absent},
		{kmsg.OffsetFetch, "a partition named twice", "*Partitions[1 again]", present, absent},
		{kmsg.OffsetFetch, "a group named twice", "Groups[* again]", present, absent},
		{kmsg.DescribeGroups, "a group named twice", "Groups[* again]", present, absent},
		{kmsg.ConsumerGroupDescribe, "a group named twice", "Groups[* again]", present, absent},
		{kmsg.FindCoordinator, "a key named twice", "Coordinators[a again]", present, absent},
		{kmsg.DescribeConfigs, "a resource named twice", "Resources[left again]", present, absent},
		{kmsg.DescribeTransactions, "an id named twice", "TransactionStates[* again]", present, absent},
		{kmsg.LeaveGroup, "a member named twice in consumers", "Members[a again].ErrorCode", "NONE", "UNKNOWN_MEMBER_ID"},
	},
	"A topic with no partitions": {
		{kmsg.Produce, "no partitions", "Topics", null, present},
		{kmsg.ListOffsets, "no partitions", "Topics", null, present},
		{kmsg.DeleteRecords, "no partitions", "Topics", null, present},
		{kmsg.OffsetCommit, "no partitions", "Topics", null, present},
		{kmsg.TxnOffsetCommit, "no partitions", "Topics", null, present},
	},
	"Input on which Kafka throws": {
		{kmsg.Produce, "an unknown codec", partition + ".ErrorCode", serverError, "UNSUPPORTED_COMPRESSION_TYPE"},
		{kmsg.Produce, "records that are noise, compressed", partition + ".ErrorCode", serverError, "INVALID_RECORD"},
		{kmsg.Produce, "an unknown codec", partition + ".LogStartOffset", "0", "-1"},
		{kmsg.Produce, "records that are noise, compressed", partition + ".LogStartOffset", "0", "-1"},
		{kmsg.Fetch, "* of at most -1", partition + ".ErrorCode", serverError, "NONE"},
		{kmsg.Fetch, "* of at most -1", partition + ".*", "*", "*"},
		{kmsg.Fetch, "an unknown isolation level", "*ErrorCode", serverError, "NONE"},
		{kmsg.Fetch, "an unknown isolation level", "Topics*", "*", "*"},
		{kmsg.ListOffsets, "an unknown isolation level", partition + ".ErrorCode", serverError, "NONE"},
		{kmsg.ListOffsets, "an unknown isolation level", partition + ".*", "-1", "*"},
		{kmsg.Metadata, "neither id nor name", "Topics[unnamed].ErrorCode", serverError, "INVALID_TOPIC_EXCEPTION"},
		{kmsg.Metadata, "neither id nor name", "*", "*", "*"},
		{kmsg.IncrementalAlterConfigs, "an unknown operation", "Resources[t].ErrorCode", serverError, "INVALID_REQUEST"},
	},
	"Wrong offset deltas": {
		{kmsg.Produce, "wrong offset deltas", partition + ".ErrorCode", serverError, "NONE"},
		{kmsg.Produce, "wrong offset deltas", partition + ".BaseOffset", "-1", "3"},
		{kmsg.Fetch, "what wrong offset deltas became", partition + ".*", "3", "6"},
		{kmsg.Fetch, "what wrong offset deltas became", partition + ".RecordBatches[0].Records[1].OffsetDelta", "2", "1"},
		{kmsg.Fetch, "what wrong offset deltas became", partition + ".RecordBatches[1]", absent, present},
	},
	"The log's start in a refusal": {
		{kmsg.Produce, anyStep, partition + "(refused).LogStartOffset", "*", "-1"},
	},
	"The time of a duplicate": {
		{kmsg.Produce, anyStep, partition + ".LogAppendTime", "then+*", "-1"},
	},
	"An unknown producer in an empty partition": {
		{kmsg.Produce, "a stranger in mid-sequence, in an empty partition", partition + ".ErrorCode", "NONE", "OUT_OF_ORDER_SEQUENCE_NUMBER"},
		{kmsg.Produce, "a stranger in mid-sequence, in an empty partition", partition + ".*Offset", "0", "-1"},
	},
	"A refused batch of a later epoch": {
		{kmsg.Produce, "the next batch, after one of a later epoch", partition + ".ErrorCode", "OUT_OF_ORDER_SEQUENCE_NUMBER", "NONE"},
		{kmsg.Produce, "the next batch, after one of a later epoch", partition + ".BaseOffset", "-1", "*"},
	},
	"A replica's id": {
		{kmsg.Fetch, "a replica's id", partition + ".ErrorCode", "NOT_LEADER_FOR_PARTITION", "NONE"},
		{kmsg.Fetch, "a replica's id", partition + ".*", "*", "*"},
		{kmsg.Fetch, "a replica's id", "", hungUp, present},
		{kmsg.ListOffsets, "a replica's id", "Topics[t].Partitions[1].Offset", "8", "6"},
	},
	"Aborted transactions in a refusal": {
		{kmsg.Fetch, anyStep, partition + "(refused).AbortedTransactions", empty, null},
		{kmsg.Fetch, anyStep, partition + "(refused).AbortedTransactions", null, empty},
	},
	"Offsets below the start": {
		{kmsg.Fetch, "what is left", "Topics[*].Partitions[1].LastStableOffset", "6", "7"},
		{kmsg.ListOffsets, "the greatest timestamp of a log that is all deleted", partition + ".*", "*", "-1"},
	},
	"Troupe's own config": {
		{kmsg.CreateTopics, anyStep, "Topics[*].Configs[troupe.commit.rule]", absent, present},
		{kmsg.DescribeConfigs, anyStep, "Resources[*].Configs[troupe.commit.rule]", absent, present},
	},
	"Configs of loggers, client metrics and groups": {
		{kmsg.DescribeConfigs, "loggers and client metrics", "Resources[1].ErrorCode", "NONE", "INVALID_REQUEST"},
		{kmsg.DescribeConfigs, "a group", "Resources[g].Configs", present, null},
		{kmsg.ListConfigResources, anyStep, "ConfigResources[1 again]", present, absent},
	},
	"A ratio of NaN": {
		{kmsg.IncrementalAlterConfigs, "min.cleanable.dirty.ratio=NaN", "Resources[left].ErrorCode", "NONE", "INVALID_CONFIG"},
	},
	"An unknown broker setting": {
		{kmsg.IncrementalAlterConfigs, "an unknown broker setting", "Resources[*].ErrorCode", "NONE", "INVALID_REQUEST"},
	},
	"Growing an internal topic": {
		{kmsg.CreatePartitions, "an internal topic", "Topics[*].ErrorCode", "NONE", "INVALID_*"},
	},
	"A request in place of a token": {
		{kmsg.Heartbeat, "in place of a token", "", present, hungUp},
	},
	"Other quotas": {
		{kmsg.AlterClientQuotas, "a share of the threads", "Entries[0].ErrorCode", "NONE", "INVALID_REQUEST"},
	},
	"A voter": {
		{kmsg.DescribeQuorum, anyStep, "Nodes[0].Listeners[BUS]", absent, present},
		{kmsg.DescribeQuorum, anyStep, "Nodes[0].Listeners[CONTROLLER]", present, absent},
		{kmsg.DescribeQuorum, anyStep, partition + ".CurrentVoters[0].ReplicaDirectoryID", null, "*"},
	},
	"A group or a transaction with nothing in it": {
		{kmsg.DescribeGroups, "after no protocol*", "Groups[*].ErrorCode", "NONE", "GROUP_ID_NOT_FOUND"},
		{kmsg.DescribeGroups, "after no protocol*", "Groups[*].State", `"Empty"`, `"Dead"`},
		{kmsg.DescribeGroups, "after its last offset", "Groups[*].ErrorCode", "NONE", "GROUP_ID_NOT_FOUND"},
		{kmsg.DescribeGroups, "after its last offset", "Groups[*].State", `"Empty"`, `"Dead"`},
		{kmsg.DescribeTransactions, "after no topics", "TransactionStates[x].State", `"Ongoing"`, `"Empty"`},
		{kmsg.DescribeTransactions, "after no topics", "TransactionStates[x].StartTimestamp", "now", "-1"},
	},
	"An unused member id that leaves": {
		{kmsg.Heartbeat, "after an id that was never used has left", "ErrorCode", "REBALANCE_IN_PROGRESS", "NONE"},
	},
	"A consumer that waits for partitions": {
		{kmsg.ConsumerGroupHeartbeat, anyStep, "HeartbeatIntervalMillis", "5000", "250"},
	},
	"A static consumer that joins again": {
		{kmsg.ConsumerGroupHeartbeat, "a static member that joins again", "ErrorCode", "UNRELEASED_INSTANCE_ID", "NONE"},
		{kmsg.ConsumerGroupHeartbeat, "a static member that joins again", "*", "*", "*"},
	},
	"A consumer's previous epoch": {
		{kmsg.ConsumerGroupHeartbeat, "the epoch before that", "ErrorCode", "FENCED_MEMBER_EPOCH", "NONE"},
		{kmsg.ConsumerGroupHeartbeat, "the epoch before that", "*", "*", "*"},
	},
	"When consumers are assigned": {
		{kmsg.ConsumerGroupDescribe, "before the next heartbeat", "Groups[g].State", `"Assigning"`, `"Reconciling"`},
		{kmsg.ConsumerGroupDescribe, "before the next heartbeat", "Groups[g].*Assignment*", "*", "*"},
		{kmsg.ConsumerGroupHeartbeat, "a second member, with no topics", "MemberEpoch", "2", "3"},
		{kmsg.ConsumerGroupDescribe, "a pattern", "Groups[pattern].*Epoch", "3", "2"},
	},
	"A wrong epoch against an open transaction": {
		{kmsg.DescribeTransactions, "after a wrong epoch when ongoing*", "TransactionStates[*].State", `"CompleteAbort"`, `"Ongoing"`},
		{kmsg.DescribeTransactions, "after a wrong epoch when ongoing*", "TransactionStates[*].ProducerEpoch", "2", "1"},
		{kmsg.DescribeTransactions, "after a wrong epoch when ongoing*", "TransactionStates[*].Topics", null, present},
	},
	"Enlisting the transaction log": {
		{kmsg.AddPartitionsToTxn, "the topic of transactions", "Transactions[x].*.ErrorCode", "NONE", "INVALID_TOPIC_EXCEPTION"},
	},
	"A marker's transaction version": {
		{kmsg.WriteTxnMarkers, "a marker of version 2 in the same epoch", "Markers[*].ErrorCode", "INVALID_PRODUCER_EPOCH", "NONE"},
	},
}
