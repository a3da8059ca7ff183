package protocol

// Edge cases, each with the answer that Kafka 4.4 gives in tests/compat/differential.

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTransactionInVersion2StartsAPartitionAtSequenceZero(t *testing.T) {
	g := brisk.newGroup(t)
	g.store(g.topic, values("plain"))
	x := g.newTransactor(version2)
	second := x.zombie()
	second.producer.Sequence++
	requireRefused(t, kerr.OutOfOrderSequenceNumber, g.produce(second.writeRequest("second")))
	x.mustWrite("first")
	x.mustWrite("second")
	require.Equal(t, []string{"plain", "first", "second"}, g.history())
}

func TestEmptyTransactionalIDIsNotANullOne(t *testing.T) {
	g := brisk.newGroup(t)
	x := g.newTransactor(version2)
	for _, version := range []int16{8, 13} {
		request := at(version, x.writeRequest("refused"))
		request.TransactionID = new("")
		requireRefused(t, kerr.InvalidRequest, g.produce(request))
	}
}

func TestOffsetMetadataIsMeasuredInUTF16Units(t *testing.T) {
	g := brisk.newGroup(t)
	for metadata, want := range map[string]*kerr.Error{
		strings.Repeat("語", 4096): nil, strings.Repeat("é", 4097): kerr.OffsetMetadataTooLarge,
		strings.Repeat("🎭", 2048): nil, strings.Repeat("🎭", 2049): kerr.OffsetMetadataTooLarge,
	} {
		request := g.commitRequest(g.topic, 1)
		request.Topics[0].Partitions[0].Metadata = &metadata
		requireCode(t, want, g.commit(request), len(metadata))
	}
}

func TestConsumerIsShownWithWhatItHasYetToGiveUp(t *testing.T) {
	g := brisk.newGroup(t)
	a := g.newConsumer("a").join()
	g.converge(a)
	g.newConsumer("b").join()
	eventually(t, "a revocation", func() bool { return a.send(a.quietRequest()).Assignment != nil })
	shown := func() []int32 { return g.describeConsumers().Members[0].Assignment.TopicPartitions[0].Partitions }
	require.Greater(t, len(shown()), len(a.assigned[g.topic.id]))

	before := a.epoch
	require.Nil(t, a.send(a.ackRequest()).Assignment, "a new epoch alone brings no assignment")
	require.Greater(t, a.epoch, before)
	require.Equal(t, a.assigned[g.topic.id], shown())
}

func TestClassicMemberIsShownWithItsAssignmentUntilTheNext(t *testing.T) {
	g := brisk.newGroup(t)
	a, b := g.newMember("a"), g.newMember("b")
	g.settle(a)
	shown := func() (work string) {
		for _, m := range g.describeClassic().Members {
			work += string(m.MemberAssignment)
		}
		return work
	}
	b.join()
	g.awaitMembers(2)
	require.Equal(t, "the work of a", shown())
	a.join()
	a.joined()
	b.joined()
	require.Equal(t, "the work of a", shown())
	require.Empty(t, ask[*kmsg.SyncGroupResponse](a.conn, a.syncRequest(b)).MemberAssignment)
	require.Equal(t, "the work of b", shown())
}

func TestStaticMemberThatIsFencedWhileItWaitsIsToldItsID(t *testing.T) {
	g := brisk.newGroup(t)
	g.settle(g.newMember("leader"))
	first := g.newStaticMember("twin")
	first.join()
	g.awaitMembers(2)
	g.newStaticMember("twin").join()
	fenced := receive[*kmsg.JoinGroupResponse](first.conn)
	requireCode(t, kerr.FencedInstanceID, fenced.ErrorCode)
	require.True(t, strings.HasPrefix(fenced.MemberID, "twin-"), fenced.MemberID)
}

func TestSyncGroupMustNameItsProtocolFromVersion5(t *testing.T) {
	g := brisk.newGroup(t)
	m := g.newMember("a")
	g.gather(m)
	request := m.syncRequest(m)
	request.Protocol = nil
	requireCode(t, kerr.InconsistentGroupProtocol, ask[*kmsg.SyncGroupResponse](m.conn, at(5, request)).ErrorCode)
	requireCode(t, nil, ask[*kmsg.SyncGroupResponse](m.conn, at(4, request)).ErrorCode)
}

func TestListGroupsTrimsStatesButNotTypes(t *testing.T) {
	g := brisk.newGroup(t)
	g.mustCommit(g.topic, 1)
	require.NotEmpty(t, g.listGroups(newest(&kmsg.ListGroupsRequest{StatesFilter: []string{" empty "}})))
	require.Empty(t, g.listGroups(newest(&kmsg.ListGroupsRequest{TypesFilter: []string{" classic"}})))
}

func TestOfSeveralFaultsInATopicKafkasFirstIsNamed(t *testing.T) {
	c, taken := trio.newTopic(t, 1)
	null, gap := []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms"}}, []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: 1, Replicas: []int32{1}}}
	for want, spec := range map[*kerr.Error]kmsg.CreateTopicsRequestTopic{
		kerr.InvalidTopicException: {Topic: "..", Configs: null},
		kerr.TopicAlreadyExists:    {Topic: taken.name, Configs: null},
		kerr.InvalidConfig:         {Topic: freshName(), Configs: null, ReplicaAssignment: gap},
		kerr.InvalidRequest:        {Topic: freshName(), NumPartitions: 1, ReplicationFactor: 1, ReplicaAssignment: gap},
	} {
		result := c.create(createRequest(spec))[0]
		requireCode(t, want, result.ErrorCode)
		require.Equal(t, []kmsg.CreateTopicsResponseTopicConfig{}, result.Configs)
	}
	for name, want := range map[string]*kerr.Error{"": kerr.InvalidRequest, "a/b": kerr.InvalidTopicException, freshName(): kerr.InvalidConfig} {
		requireCode(t, want, c.alter(alterRequest(kmsg.ConfigResourceTypeTopic, name, change(kmsg.IncrementalAlterConfigOpSet, "retention.ms", "soon"))).ErrorCode)
	}
	producers := ask[*kmsg.DescribeProducersResponse](c, &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "a/b", Partitions: []int32{0}}}})
	requireCode(t, kerr.InvalidTopicException, producers.Topics[0].Partitions[0].ErrorCode)
}

func TestMetadataTellsNothingBesideARefusedOrUnknownID(t *testing.T) {
	c := trio.dial(t, 1)
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: [16]byte{9}}}, IncludeTopicAuthorizedOperations: true}
	for version, brokers := range map[int16]int{11: 0, 12: 3} {
		response := ask[*kmsg.MetadataResponse](c, at(version, request))
		require.Len(t, response.Brokers, brokers)
		require.Equal(t, kmsg.NewMetadataResponseTopic().AuthorizedOperations, response.Topics[0].AuthorizedOperations)
	}
}

func TestDefaultOfAnotherNameIsNoSynonym(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	request := configsRequest(kmsg.ConfigResourceTypeTopic, tp.name, "segment.ms")
	request.IncludeSynonyms = true
	require.Empty(t, c.configs(request).Configs[0].ConfigSynonyms)
}

func TestFetchTakesAnyNegativeEpochForNone(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	c.store(tp, values("a"))
	request := tp.fetchRequest(0)
	request.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
	requireCode(t, nil, c.fetch(request)[0].ErrorCode)
}

func TestElectionOfNoPartitionsSucceedsWhateverItsType(t *testing.T) {
	request := newest(&kmsg.ElectLeadersRequest{ElectionType: 2, Topics: []kmsg.ElectLeadersRequestTopic{}})
	requireCode(t, nil, ask[*kmsg.ElectLeadersResponse](trio.dial(t, 1), request).ErrorCode)
}

func TestMetadataThatIsRefusedCreatesNoTopic(t *testing.T) {
	c, name := trio.dial(t, 1), freshName()
	request := &kmsg.MetadataRequest{Version: 11, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}, {}}}
	requireCode(t, kerr.InvalidRequest, ask[*kmsg.MetadataResponse](c, request).Topics[0].ErrorCode)
	requireCode(t, nil, c.create(createRequest(topicSpec(name, 1, 1)))[0].ErrorCode)
}
