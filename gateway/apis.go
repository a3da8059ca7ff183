package gateway

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is one row of the table from which requests are both served and advertised.
type api struct {
	key            kmsg.Key
	oldest, newest int16
	// maxFrame is the API's own limit; socket.request.max.bytes may be lower.
	maxFrame int
	// kind names the request in a trace.
	kind  string
	start handler
}

const (
	// smallFrame has room for a client id and another string of the greatest length.
	smallFrame = 128 << 10
	// listFrame has room for some 20,000 topics or 30,000 partitions.
	listFrame = 1 << 20
	// decodeCost is how many times its own size kmsg may allocate to decode a
	// crafted frame. It is why frames other than Produce have low limits.
	decodeCost = 80
)

// apis has the ranges of Kafka 4.4, in order of key.
var apis = []api{
	{kmsg.Produce, 3, 13, math.MaxInt32, "produce", startProduce},
	{kmsg.Fetch, 4, 18, listFrame, "fetch", decoded(startFetch)},
	{kmsg.ListOffsets, 1, 11, listFrame, "list-offsets", decoded(startListOffsets)},
	{kmsg.Metadata, 0, 13, listFrame, "metadata", decoded(startMetadata)},
	{kmsg.OffsetCommit, 2, 10, listFrame, "offset-commit", decoded(startOffsetCommit)},
	{kmsg.OffsetFetch, 1, 10, listFrame, "offset-fetch", decoded(startOffsetFetch)},
	{kmsg.FindCoordinator, 0, 6, listFrame, "find-coordinator", decoded(startFindCoordinator)},
	{kmsg.JoinGroup, 0, 9, listFrame, "join-group", decoded(startJoinGroup)},
	{kmsg.Heartbeat, 0, 4, smallFrame, "heartbeat", decoded(startHeartbeat)},
	{kmsg.LeaveGroup, 0, 5, listFrame, "leave-group", decoded(startLeaveGroup)},
	{kmsg.SyncGroup, 0, 5, listFrame, "sync-group", decoded(startSyncGroup)},
	{kmsg.DescribeGroups, 0, 6, listFrame, "describe-groups", decoded(inquiry(startDescribeGroups))},
	{kmsg.ListGroups, 0, 5, smallFrame, "list-groups", decoded(inquiry(errandOf((*connection).listGroups)))},
	{kmsg.SASLHandshake, 0, 1, smallFrame, "sasl-handshake", decoded(startSASLHandshake)},
	{kmsg.ApiVersions, 0, 5, smallFrame, "api-versions", startAPIVersions},
	{kmsg.CreateTopics, 2, 7, listFrame, "create-topics", blocking((*connection).createTopics)},
	{kmsg.DeleteTopics, 1, 6, listFrame, "delete-topics", blocking((*connection).deleteTopics)},
	{kmsg.DeleteRecords, 0, 2, listFrame, "delete-records", decoded(startDeleteRecords)},
	{kmsg.InitProducerID, 0, 5, smallFrame, "init-producer-id", decoded(startInitProducerID)},
	{kmsg.OffsetForLeaderEpoch, 2, 4, listFrame, "offset-for-leader-epoch", decoded(startOffsetForLeaderEpoch)},
	{kmsg.AddPartitionsToTxn, 0, 5, listFrame, "add-partitions-to-txn", decoded(startAddPartitionsToTxn)},
	{kmsg.AddOffsetsToTxn, 0, 4, smallFrame, "add-offsets-to-txn", decoded(startAddOffsetsToTxn)},
	{kmsg.EndTxn, 0, 5, smallFrame, "end-txn", decoded(startEndTxn)},
	{kmsg.WriteTxnMarkers, 1, 2, smallFrame, "write-txn-markers", decoded(startWriteTxnMarkers)},
	{kmsg.TxnOffsetCommit, 0, 6, listFrame, "txn-offset-commit", decoded(startTxnOffsetCommit)},
	{kmsg.DescribeACLs, 1, 3, smallFrame, "describe-acls", decoded(startDescribeACLs)},
	{kmsg.CreateACLs, 1, 3, listFrame, "create-acls", blocking((*connection).createACLs)},
	{kmsg.DeleteACLs, 1, 3, listFrame, "delete-acls", blocking((*connection).deleteACLs)},
	{kmsg.DescribeConfigs, 1, 4, listFrame, "describe-configs", decoded(startDescribeConfigs)},
	{kmsg.AlterConfigs, 0, 2, listFrame, "replace-configs", blocking((*connection).alterConfigs)},
	{kmsg.DescribeLogDirs, 1, 5, listFrame, "describe-log-dirs", decoded(inquiry(startDescribeLogDirs))},
	{kmsg.SASLAuthenticate, 0, 2, smallFrame, "sasl-authenticate", startSASLAuthenticate},
	{kmsg.CreatePartitions, 0, 3, listFrame, "create-partitions", blocking((*connection).createPartitions)},
	{kmsg.DeleteGroups, 0, 3, listFrame, "delete-groups", decoded(startDeleteGroups)},
	{kmsg.ElectLeaders, 0, 2, listFrame, "elect-leaders", blocking((*connection).electLeaders)},
	{kmsg.IncrementalAlterConfigs, 0, 1, listFrame, "alter-configs", blocking((*connection).incrementalAlterConfigs)},
	{kmsg.AlterPartitionAssignments, 0, 1, listFrame, "alter-reassignments", blocking((*connection).alterReassignments)},
	{kmsg.ListPartitionReassignments, 0, 0, listFrame, "list-reassignments", immediate((*connection).listReassignments)},
	{kmsg.OffsetDelete, 0, 0, listFrame, "offset-delete", decoded(startOffsetDelete)},
	{kmsg.DescribeClientQuotas, 0, 1, smallFrame, "describe-quotas", decoded(startDescribeClientQuotas)},
	{kmsg.AlterClientQuotas, 0, 1, listFrame, "alter-quotas", blocking((*connection).alterClientQuotas)},
	{kmsg.DescribeUserSCRAMCredentials, 0, 0, listFrame, "describe-users", decoded(startDescribeUsers)},
	{kmsg.AlterUserSCRAMCredentials, 0, 0, listFrame, "alter-users", decoded(startAlterUsers)},
	{kmsg.DescribeQuorum, 0, 2, smallFrame, "describe-quorum", blocking((*connection).describeQuorum)},
	{kmsg.DescribeCluster, 0, 2, smallFrame, "describe-cluster", immediate((*connection).describeCluster)},
	{kmsg.DescribeProducers, 0, 0, listFrame, "describe-producers", decoded(inquiry(startDescribeProducers))},
	{kmsg.UnregisterBroker, 0, 0, smallFrame, "unregister-broker", blocking((*connection).unregisterBroker)},
	{kmsg.DescribeTransactions, 0, 0, listFrame, "describe-transactions", decoded(inquiry(startDescribeTransactions))},
	{kmsg.ListTransactions, 0, 2, smallFrame, "list-transactions", decoded(inquiry(errandOf((*connection).listTransactions)))},
	{kmsg.ConsumerGroupHeartbeat, 0, 1, listFrame, "consumer-heartbeat", decoded(startConsumerGroupHeartbeat)},
	{kmsg.ConsumerGroupDescribe, 0, 1, listFrame, "consumer-group-describe", decoded(inquiry(startConsumerGroupDescribe))},
	{kmsg.ListConfigResources, 0, 1, smallFrame, "list-config-resources", decoded(startListConfigResources)},
	{kmsg.DescribeTopicPartitions, 0, 0, listFrame, "describe-topic-partitions", decoded(startDescribeTopicPartitions)},
}

func findAPI(table []api, key kmsg.Key) *api {
	for i := range table {
		if table[i].key == key {
			return &table[i]
		}
	}
	return nil
}

func (a *api) serves(version int16) bool { return a.oldest <= version && version <= a.newest }

// pipelined reports whether requests of this API run side by side on a connection.
func (a *api) pipelined() bool { return a.key == kmsg.Produce }

func (a *api) flexible(version int16) bool {
	if a.key == kmsg.Produce {
		return version >= firstFlexibleProduce // This saves an allocation on the hot path.
	}
	message := a.key.Request()
	message.SetVersion(version)
	return message.IsFlexible()
}

// A handler begins a request on its connection's actor, and must not block. An
// error closes the connection.
type handler func(*connection, *request) (task, error)

// decoded makes a handler of one that takes the request as kmsg decodes it.
func decoded[R kmsg.Request](start func(*connection, *request, R) task) handler {
	return func(c *connection, r *request) (task, error) {
		message := r.api.key.Request()
		message.SetVersion(r.version)
		if err := message.ReadFrom(r.body); err != nil {
			return nil, r.malformed()
		}
		c.traceRequest(r, message)
		return start(c, r, message.(R)), nil
	}
}

// immediate makes a handler of a function that answers from memory.
func immediate[R kmsg.Request](answer func(*connection, R) kmsg.Response) handler {
	return decoded(func(c *connection, _ *request, message R) task {
		return answered{answer(c, message)}
	})
}

// controllerPatience is how long a request that names no timeout waits for the
// controller. It is below the 30 s after which most clients give up, so that they
// hear why.
const controllerPatience = 20 * time.Second

// blocking makes a handler of a function that waits for the controller.
//
// A timeout of 0 or less counts as none. Clients that send one mean "start, and
// do not wait", and hide a REQUEST_TIMED_OUT; the true outcome serves them better.
func blocking[R kmsg.Request](answer func(*connection, context.Context, R) kmsg.Response) handler {
	return decoded(errandOf(answer))
}

func errandOf[R kmsg.Request](answer func(*connection, context.Context, R) kmsg.Response) func(*connection, *request, R) task {
	return func(c *connection, _ *request, message R) task {
		timeout := controllerPatience
		if timed, ok := kmsg.Request(message).(kmsg.TimeoutRequest); ok && timed.Timeout() > 0 {
			timeout = millis(timed.Timeout())
		}
		return c.startErrand(timeout, func(ctx context.Context) kmsg.Response { return answer(c, ctx, message) })
	}
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

// apiName names a key for people, whether or not Kafka has such an API.
func apiName(key kmsg.Key) string { return fmt.Sprintf("%s (key %d)", key.Name(), int16(key)) }
