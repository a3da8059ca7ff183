package protocol

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/batch/batchtest"
)

func TestApiVersionsReportsVersion2OfTheTransactionProtocol(t *testing.T) {
	for version := int16(3); version <= served[kmsg.ApiVersions][1]; version++ {
		response := ask[*kmsg.ApiVersionsResponse](trio.dial(t, 1), versionsRequest(version))
		require.Contains(t, response.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: "transaction.version", MinVersionLevel: 2, MaxVersionLevel: 2})
		require.Contains(t, response.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: "transaction.version", MinVersion: 2, MaxVersion: 2})
		require.Positive(t, response.FinalizedFeaturesEpoch, "Java ignores the features of any other epoch")
	}
}

func TestFindCoordinatorNamesTheLeaderOfTheTransactionsPartition(t *testing.T) {
	x := brisk.newGroup(t).newTransactor(version2)
	described := x.describe(transactionsTopic)
	require.True(t, described.IsInternal)
	require.Len(t, described.Partitions, 50)
	require.Len(t, described.Partitions[0].Replicas, 3)
	configs := map[string]string{}
	for _, config := range x.configs(configsRequest(kmsg.ConfigResourceTypeTopic, transactionsTopic, "cleanup.policy", "min.insync.replicas", "unclean.leader.election.enable")).Configs {
		configs[config.Name] = *config.Value
	}
	require.Equal(t, map[string]string{"cleanup.policy": "compact", "min.insync.replicas": "2", "unclean.leader.election.enable": "false"}, configs)

	// Version 0 can ask only about groups.
	for version := int16(1); version <= served[kmsg.FindCoordinator][1]; version++ {
		for id, home := range homes {
			x.id = id
			response := ask[*kmsg.FindCoordinatorResponse](x.conn, at(version, x.findRequest()))
			code, broker := response.ErrorCode, response.NodeID
			if version >= 4 {
				code, broker = response.Coordinators[0].ErrorCode, response.Coordinators[0].NodeID
			}
			requireCode(t, nil, code)
			require.Equal(t, described.Partitions[home].Leader, broker)
		}
	}
}

func TestTransactionsAreKafkasRecordsInKafkasPartition(t *testing.T) {
	x := startAlone(t).newGroup(t).transactorNamed(version2, "my-group").mustClaim()
	x.mustWrite("a")
	x.mustEnd(committing)

	internal := topic{transactionsTopic, x.describe(transactionsTopic).TopicID}
	request := internal.fetchRequest(0)
	request.Topics[0].Partitions[0].Partition = int32(homes[x.id])
	var states []string
	for _, record := range batchtest.Records(x.fetch(request)[0].RecordBatches) {
		require.Equal(t, (&kmsg.TxnMetadataKey{TransactionalID: x.id}).AppendTo(nil), record.Key)
		var value kmsg.TxnMetadataValue
		require.NoError(t, value.ReadFrom(record.Value))
		require.Equal(t, []any{int16(1), int64(x.producer.ID), int32(forever)}, []any{value.Version, value.ProducerID, value.TimeoutMillis})
		states = append(states, value.State.String())
	}
	require.Equal(t, []string{"Empty", "Ongoing", "PrepareCommit", "CompleteCommit"}, states)
	requireCode(t, kerr.InvalidTopicException, x.produce(internal.produceRequest(values("forged"))).ErrorCode)
}

func TestInitProducerIdKeepsTheIDRaisesTheEpochAndAbortsWhatIsOpen(t *testing.T) {
	eachVersion(t, kmsg.InitProducerID, func(t *testing.T, version int16) {
		x := brisk.newGroup(t).transactorNamed(version1, freshName())
		requireCode(t, nil, x.init(at(version, x.claimRequest())))
		first := x.zombie()
		require.Zero(t, first.producer.Epoch)
		requireCode(t, nil, x.init(at(version, x.claimRequest())))
		require.Equal(t, batchtest.Producer{ID: first.producer.ID, Epoch: 1}, x.producer)

		x.mustWrite("a")
		x.mustSendOffset(7)
		x.timeout = 123_000
		requireCode(t, nil, x.init(at(version, x.claimRequest())))
		require.Equal(t, kmsg.DescribeTransactionsResponseTransactionState{
			TransactionalID: x.id, State: "Empty", TimeoutMillis: 123_000, StartTimestamp: -1, ProducerID: int64(first.producer.ID), ProducerEpoch: 3,
		}, x.description(), "one epoch goes to the abort")
		require.Equal(t, []string{"a", "ABORT"}, x.group.history())
		x.group.requireStableOffset(-1)

		if version >= 3 {
			requireCode(t, since(version, 4, kerr.ProducerFenced, kerr.InvalidProducerEpoch), first.init(at(version, first.bumpRequest())))
		}
	})
}

func TestTimeoutOutsideItsBoundsIsRefused(t *testing.T) {
	const maximum = 900_000
	g := brisk.newGroup(t)
	eachVersion(t, kmsg.InitProducerID, func(t *testing.T, version int16) {
		unborn, open := g.transactorNamed(version2, freshName()), g.newTransactor(version2)
		open.mustWrite("a")
		for _, x := range []*transactor{unborn, open} {
			requireUnchanged := x.watch()
			for _, x.timeout = range []int32{maximum + 1, math.MaxInt32, 0, -1} {
				requireCode(t, kerr.InvalidTransactionTimeout, x.init(at(version, x.claimRequest())))
			}
			requireUnchanged()
			x.timeout = maximum
			requireCode(t, nil, x.init(at(version, x.claimRequest())))
		}
	})
}

func TestAddPartitionsToTxnAddsAllOrNone(t *testing.T) {
	g := brisk.newGroup(t)
	eachVersion(t, kmsg.AddPartitionsToTxn, func(t *testing.T, version int16) {
		x := g.newTransactor(version1)
		add := func(x *transactor, name string, partitions ...int32) []int16 {
			return x.add(at(version, x.addRequest(name, partitions...)))
		}
		zombie, stranger, nameless := x.zombie(), x.mustClaim().zombie(), x.zombie()
		stranger.producer.ID++
		nameless.id = ""
		requireUnchanged := x.watch()
		requireCodes(t, add(x, g.topic.name, 0, 2, -1), kerr.OperationNotAttempted, kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition)
		requireCodes(t, add(x, "missing", 0), kerr.UnknownTopicOrPartition)
		requireCodes(t, add(x, transactionsTopic, 0), since(version, 4, kerr.InvalidTopicException, kerr.TopicAuthorizationFailed))
		if version < 4 {
			requireCodes(t, add(x, offsetsTopic, 0), kerr.TopicAuthorizationFailed)
		}
		requireCodes(t, add(zombie, g.topic.name, 0), since(version, 2, kerr.ProducerFenced, kerr.InvalidProducerEpoch))
		requireCodes(t, add(stranger, g.topic.name, 0), kerr.InvalidProducerIDMapping)
		requireCodes(t, add(nameless, g.topic.name, 0), kerr.InvalidRequest)
		requireUnchanged()

		before := time.Now().UnixMilli()
		requireCodes(t, add(x, g.topic.name, 1), nil)
		began := x.description().StartTimestamp
		require.True(t, before <= began && began <= time.Now().UnixMilli())
		requireCodes(t, add(x, g.topic.name, 0, 1), nil, nil)
		require.Equal(t, kmsg.DescribeTransactionsResponseTransactionState{
			TransactionalID: x.id, State: "Ongoing", TimeoutMillis: forever, StartTimestamp: began, ProducerID: int64(x.producer.ID), ProducerEpoch: 1,
			Topics: []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: g.topic.name, Partitions: []int32{0, 1}}},
		}, x.description())
	})
}

func TestBatchedAddPartitionsToTxnAnswersEachTransactionAndMayOnlyVerify(t *testing.T) {
	g := startAlone(t).newGroup(t)
	for _, version := range []int16{4, 5} {
		verified, added := g.newTransactor(version1), g.newTransactor(version1)
		verified.mustWrite("a")
		requireUnchanged := verified.watch()
		request := at(version, verified.addRequest(g.topic.name, 0, 1))
		request.Transactions[0].VerifyOnly = true
		request.Transactions = append(request.Transactions, added.addRequest(g.topic.name, 1).Transactions...)
		requireCodes(t, added.add(request), nil, kerr.TransactionAbortable, nil)
		requireUnchanged()
		require.Equal(t, "Ongoing", added.description().State)
	}
}

func TestAddOffsetsToTxnAddsTheGroupsPartition(t *testing.T) {
	g := brisk.groupNamed(t, "console-consumer")
	eachVersion(t, kmsg.AddOffsetsToTxn, func(t *testing.T, version int16) {
		x := g.transactorNamed(version1, freshName())
		requireCode(t, kerr.InvalidProducerIDMapping, x.addOffsets(version))
		zombie := x.mustClaim().zombie()
		requireUnchanged := x.mustClaim().watch()
		requireCode(t, since(version, 2, kerr.ProducerFenced, kerr.InvalidProducerEpoch), zombie.addOffsets(version))
		requireUnchanged()

		requireCode(t, nil, x.addOffsets(version))
		want := []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: offsetsTopic, Partitions: []int32{int32(homes[g.id])}}}
		require.Equal(t, want, x.description().Topics)
		x.mustEnd(committing)
	})
}

func TestTxnOffsetCommitTakesEffectWithItsTransaction(t *testing.T) {
	eachVersion(t, kmsg.TxnOffsetCommit, func(t *testing.T, version int16) {
		g := brisk.newGroup(t)
		x := g.newTransactor(since(version, 5, version2, version1))
		request := func(x *transactor) *kmsg.TxnOffsetCommitRequest { return at(version, x.offsetRequest(7)) }
		zombie := x.zombie()
		requireUnchanged := x.mustClaim().watch()
		requireCode(t, kerr.InvalidProducerEpoch, g.sendOffset(request(zombie)))
		zombie.producer.ID++
		requireCode(t, kerr.InvalidProducerIDMapping, g.sendOffset(request(zombie)))
		requireCode(t, kerr.InvalidGroupID, g.sendOffset(with(request(x), func(r *kmsg.TxnOffsetCommitRequest) { r.Group = "" })))
		if x.dialect == version1 {
			requireCode(t, since(version, 4, kerr.TransactionAbortable, kerr.InvalidTxnState), g.sendOffset(request(x)), "the group was never added")
		}
		requireUnchanged()

		if x.dialect == version1 {
			requireCode(t, nil, x.addOffsets(0))
		}
		mixed := request(x)
		mixed.Topics[0].Partitions = []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Offset: 7, LeaderEpoch: 3, Metadata: new("note")}, {Partition: 1, Metadata: new(strings.Repeat("m", 4097))}, {Partition: 2},
		}
		mixed.Topics = append(mixed.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: "missing", TopicID: [16]byte{1}, Partitions: mixed.Topics[0].Partitions[:1]})
		var codes []int16
		for _, each := range ask[*kmsg.TxnOffsetCommitResponse](g.conn, mixed).Topics {
			for _, partition := range each.Partitions {
				codes = append(codes, partition.ErrorCode)
			}
		}
		requireCodes(t, codes, nil, kerr.OffsetMetadataTooLarge, kerr.UnknownTopicOrPartition, since(version, 6, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
		require.Empty(t, g.offsets())

		x.mustEnd(committing)
		want := []kmsg.OffsetFetchResponseGroupTopicPartition{{Offset: 7, LeaderEpoch: since[int32](version, 2, 3, -1), Metadata: new("note")}}
		require.Equal(t, want, g.fetchOffsets(g.fetchAllRequest()).Topics[0].Partitions)
	})
}

func TestTxnOffsetCommitFencesAConsumerThatHasLostItsPlace(t *testing.T) {
	for version := int16(3); version <= served[kmsg.TxnOffsetCommit][1]; version++ {
		classic, modern := brisk.newGroup(t), brisk.newGroup(t)
		expect := func(want *kerr.Error, g *group, memberID string, instanceID *string, generation int32) {
			t.Helper()
			x := g.newTransactor(version1)
			requireCode(t, nil, x.addOffsets(4))
			request := at(version, x.offsetRequest(7))
			request.MemberID, request.InstanceID, request.Generation = memberID, instanceID, generation
			requireCode(t, want, g.sendOffset(request), "version %d", version)
			x.mustEnd(committing)
			require.Equal(t, want == nil, len(g.offsets()) > 0)
		}
		expect(since(version, 6, kerr.GroupIDNotFound, kerr.IllegalGeneration), classic, "a", nil, 1)

		m := classic.newStaticMember("a")
		classic.settle(m)
		expect(kerr.IllegalGeneration, classic, m.id(), nil, m.generation+1)
		expect(kerr.UnknownMemberID, classic, "stranger", nil, m.generation)
		expect(kerr.FencedInstanceID, classic, "stranger", new("a"), m.generation)
		expect(nil, classic, m.id(), new("a"), m.generation)

		c := modern.newConsumer("b").join()
		expect(since(version, 6, kerr.StaleMemberEpoch, kerr.IllegalGeneration), modern, "b", nil, c.epoch+1)
		expect(kerr.UnknownMemberID, modern, "stranger", nil, c.epoch)
		expect(nil, modern, "", nil, -1)
	}
}

func TestEndTxnWritesMarkersAndItsRetryGetsTheSameOutcome(t *testing.T) {
	eachVersion(t, kmsg.EndTxn, func(t *testing.T, version int16) {
		x := brisk.newGroup(t).newTransactor(since(version, 5, version2, version1))
		for _, outcome := range []bool{committing, aborting} {
			x.mustWrite("a")
			request, epoch := at(version, x.endRequest(outcome)), x.producer.Epoch
			// The first retry may come before the markers are written, and the second comes after.
			for range 3 {
				requireCode(t, nil, x.end(request))
				require.Equal(t, since(version, 5, epoch+1, epoch), x.producer.Epoch)
			}
			requireUnchanged := x.watch()
			request.Commit = !outcome
			requireCode(t, kerr.InvalidTxnState, x.end(request))
			requireUnchanged()
		}
		require.Equal(t, []string{"a", "COMMIT", "a", "ABORT"}, x.group.history())

		zombie := x.zombie()
		x.mustClaim().mustWrite("b")
		requireUnchanged := x.watch()
		for _, outcome := range []bool{committing, aborting} {
			requireCode(t, since(version, 2, kerr.ProducerFenced, kerr.InvalidProducerEpoch), zombie.end(at(version, zombie.endRequest(outcome))))
			stranger := with(at(version, x.endRequest(outcome)), func(r *kmsg.EndTxnRequest) { r.ProducerID++ })
			requireCode(t, kerr.InvalidProducerIDMapping, x.end(stranger))
		}
		requireUnchanged()
	})
}

func TestEndTxnWithNothingOpenFollowsKafkasTable(t *testing.T) {
	const current, previous = 0, 1
	refused, fenced := kerr.InvalidTxnState, kerr.ProducerFenced
	g := brisk.newGroup(t)
	for _, row := range []struct {
		dialect dialect
		state   string
		age     int16
		// These are the answers to each.
		abort, commit *kerr.Error
	}{
		{version1, "Empty", current, refused, refused},
		{version1, "CompleteAbort", current, nil, refused},
		{version1, "CompleteCommit", current, refused, nil},
		{version1, "Empty", previous, fenced, fenced},
		{version1, "CompleteAbort", previous, fenced, fenced},
		{version1, "CompleteCommit", previous, fenced, fenced},
		{version2, "Empty", current, nil, refused},
		{version2, "CompleteAbort", current, nil, refused},
		{version2, "CompleteCommit", current, nil, refused},
		{version2, "Empty", previous, fenced, fenced},
		{version2, "CompleteAbort", previous, nil, refused},
		{version2, "CompleteCommit", previous, refused, nil},
	} {
		for outcome, want := range map[bool]*kerr.Error{aborting: row.abort, committing: row.commit} {
			x := g.newTransactor(row.dialect)
			if requireCode(t, nil, x.init(x.bumpRequest())); row.state != "Empty" {
				x.mustWrite("a")
				x.mustEnd(row.state == "CompleteCommit")
			}
			request, epoch, requireUnchanged := x.endRequest(outcome), x.producer.Epoch, x.watch()
			request.ProducerEpoch -= row.age
			requireCode(t, want, x.end(request), "%+v, commit=%t", row, outcome)
			if row.dialect == version2 && row.age == current && want == nil {
				require.Equal(t, epoch+1, x.producer.Epoch)
				x.awaitState("CompleteAbort")
			} else {
				requireUnchanged()
			}
		}
	}
}

func (x *transactor) markerRequest(name string, partitions ...int32) *kmsg.WriteTxnMarkersRequest {
	id, epoch := x.identity()
	return newest(&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: id, ProducerEpoch: epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: name, Partitions: partitions}},
	}}})
}

func (c *conn) mark(request *kmsg.WriteTxnMarkersRequest) (codes []int16) {
	outcome := ask[*kmsg.WriteTxnMarkersResponse](c, request).Markers[0]
	require.Equal(c.t, request.Markers[0].ProducerID, outcome.ProducerID)
	for _, partition := range outcome.Topics[0].Partitions {
		codes = append(codes, partition.ErrorCode)
	}
	return codes
}

func TestWriteTxnMarkersAbortsATransactionInOnePartition(t *testing.T) {
	eachVersion(t, kmsg.WriteTxnMarkers, func(t *testing.T, version int16) {
		g := brisk.groupNamed(t, "abc")
		x := g.newTransactor(version1)
		zombie := x.zombie()
		x.mustClaim().mustWrite("a")
		x.mustSendOffset(7)
		home := int32(homes[g.id])

		requireUnchanged := x.watch()
		requireCodes(t, g.mark(at(version, zombie.markerRequest(g.topic.name, 0))), kerr.InvalidProducerEpoch)
		requireCodes(t, g.mark(at(version, zombie.markerRequest(offsetsTopic, home))), kerr.InvalidProducerEpoch)
		requireCodes(t, g.mark(at(version, x.markerRequest("missing", 0))), kerr.UnknownTopicOrPartition)
		requireCodes(t, brisk.dial(t, g.broker%3+1).mark(at(version, x.markerRequest(offsetsTopic, home))), kerr.NotLeaderForPartition)
		requireUnchanged()

		requireCodes(t, g.mark(at(version, x.markerRequest(g.topic.name, 0, 2))), nil, kerr.UnknownTopicOrPartition)
		require.Equal(t, []string{"a", "ABORT"}, g.history())
		requireCodes(t, g.mark(at(version, x.markerRequest(offsetsTopic, home))), nil)
		g.requireStableOffset(-1)
		require.Equal(t, "Ongoing", x.description().State, "its coordinator is not told")
		x.mustEnd(aborting)
	})
}

func TestDescribeTransactionsAnswersForEachID(t *testing.T) {
	x := startAlone(t, "transaction.state.log.num.partitions=1").newGroup(t).newTransactor(version2)
	x.mustWrite("a")
	began := x.description().StartTimestamp
	x.mustEnd(committing)
	described := ask[*kmsg.DescribeTransactionsResponse](x.conn, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"missing", x.id, ""}})
	require.Equal(t, []kmsg.DescribeTransactionsResponseTransactionState{
		{TransactionalID: "missing", ErrorCode: kerr.TransactionalIDNotFound.Code},
		{TransactionalID: x.id, State: "CompleteCommit", TimeoutMillis: forever, StartTimestamp: began, ProducerID: int64(x.producer.ID), ProducerEpoch: 1},
		{ErrorCode: kerr.InvalidRequest.Code},
	}, described.TransactionStates)
}

func TestListTransactionsFiltersByStateProducerAgeAndPattern(t *testing.T) {
	g := startAlone(t, "transaction.state.log.num.partitions=2").newGroup(t)
	idle, open, done := g.transactorNamed(version2, "etl").mustClaim(), g.transactorNamed(version2, "etl-1").mustClaim(), g.transactorNamed(version2, "other").mustClaim()
	open.mustWrite("a")
	done.mustWrite("b")
	done.mustEnd(aborting)
	var all []kmsg.ListTransactionsResponseTransactionState
	for _, x := range []*transactor{idle, open, done} {
		all = append(all, kmsg.ListTransactionsResponseTransactionState{TransactionalID: x.id, ProducerID: int64(x.producer.ID), TransactionState: x.description().State})
	}

	type filter = kmsg.ListTransactionsRequest
	eachVersion(t, kmsg.ListTransactions, func(t *testing.T, version int16) {
		list := func(edit func(*filter)) *kmsg.ListTransactionsResponse {
			return g.listTransactions(with(at(version, kmsg.NewPtrListTransactionsRequest()), edit))
		}
		require.ElementsMatch(t, all, list(func(*filter) {}).TransactionStates)
		byState := list(func(f *filter) { f.StateFilters = []string{"Ongoing", "CompleteAbort", "Dead", "empty"} })
		require.ElementsMatch(t, all[1:], byState.TransactionStates)
		require.Equal(t, []string{"empty"}, byState.UnknownStateFilters)
		require.Empty(t, list(func(f *filter) { f.StateFilters = []string{"nonsense"} }).TransactionStates)
		require.ElementsMatch(t, all[2:], list(func(f *filter) { f.ProducerIDFilters = []int64{all[2].ProducerID, -5} }).TransactionStates)
		// As in Kafka, one that never began counts as begun in 1970.
		require.ElementsMatch(t, since(version, 1, all[:1], all), list(func(f *filter) { f.DurationFilterMillis = forever }).TransactionStates)
		for pattern, want := range map[string][]kmsg.ListTransactionsResponseTransactionState{"": all, "etl": all[:1], "etl|etl-.": all[:2], "tl.*": nil} {
			require.ElementsMatch(t, since(version, 2, want, all), list(func(f *filter) { f.TransactionalIDPattern = &pattern }).TransactionStates, pattern)
		}
		requireCode(t, since(version, 2, kerr.InvalidRegularExpression, nil), list(func(f *filter) { f.TransactionalIDPattern = new("(") }).ErrorCode)
	})
}

func TestOtherBrokersSendATransactionsRequestsAway(t *testing.T) {
	g := brisk.newGroup(t)
	x := g.newTransactor(version1)
	x.mustWrite("a")
	requireUnchanged, wrong := x.watch(), x.zombie()
	wrong.conn = brisk.dial(t, x.broker%3+1).await(g.topic)
	for api, code := range map[string]int16{
		"InitProducerId":       wrong.init(x.claimRequest()),
		"AddPartitionsToTxn":   wrong.add(x.addRequest(g.topic.name, 1))[0],
		"AddOffsetsToTxn":      wrong.addOffsets(4),
		"EndTxn":               wrong.end(x.endRequest(committing)),
		"DescribeTransactions": wrong.description().ErrorCode,
		"TxnOffsetCommit":      brisk.dial(t, g.broker%3+1).await(g.topic).sendOffset(newest(x.offsetRequest(7))),
	} {
		requireCode(t, kerr.NotCoordinator, code, api)
	}
	listed := wrong.listTransactions(newest(kmsg.NewPtrListTransactionsRequest())).TransactionStates
	require.False(t, slices.ContainsFunc(listed, func(l kmsg.ListTransactionsResponseTransactionState) bool { return l.TransactionalID == x.id }))
	requireUnchanged()
}
