package gateway_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/gatewaytest"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/config"
)

var (
	describeTopics = gatewaytest.Permission{Operation: access.Describe, On: kmsg.ACLResourceTypeTopic}
	readTopics     = gatewaytest.Permission{Operation: access.Read, On: kmsg.ACLResourceTypeTopic}
	writeTopics    = gatewaytest.Permission{Operation: access.Write, On: kmsg.ACLResourceTypeTopic}
	createTopics   = gatewaytest.Permission{Operation: access.Create, On: kmsg.ACLResourceTypeTopic}
	readGroups     = gatewaytest.Permission{Operation: access.Read, On: kmsg.ACLResourceTypeGroup}

	topicDenied = []string{kerr.TopicAuthorizationFailed.Message}
	oneRecord   = batchtest.Spec{Values: []string{"v"}}
)

// Each version of each API is refused to a client that has not logged in, to a user with no
// ACL, and to one who may do everything but what it needs. One who may do only that is served.
func TestEveryAPIRefusesAnUnauthorisedUser(t *testing.T) {
	g := startGuarded(t, nil)
	for key, api := range g.versions {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			covers := func(row gatewaytest.Row) bool { return row.Key == key && row.Covers(version) }
			if key != kmsg.Produce || version >= 3 { // The earlier ones are only advertised.
				assert.True(t, slices.ContainsFunc(gatewaytest.Rows, covers), "%s version %d is served, and has no row in gatewaytest.Rows", key.Name(), version)
			}
		}
	}

	g.awaitCoordinators()
	g.enrol(gatewaytest.Users()...)
	users := map[string]*peer{}
	for _, user := range gatewaytest.Users() {
		users[user.Name] = g.as(user.Name)
	}
	for _, row := range gatewaytest.Rows {
		scene, api := g.newScene(), g.versions[row.Key]
		for _, request := range scene.Furnish() {
			g.must(request)
		}
		// A commit of the rows' own offset would not show.
		commit := scene.Furnish()[0].(*kmsg.OffsetCommitRequest)
		commit.Topics[0].Partitions[0].Offset = 7
		g.must(commit)
		var versions []int16
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			if row.Covers(version) {
				versions = append(versions, version)
			}
		}
		play := func(user gatewaytest.User, check func(response kmsg.Response, about string)) {
			for _, version := range versions {
				check(users[user.Name].askAt(version, row.Request(scene)), fmt.Sprintf("%s version %d from %s", row.Key.Name(), version, user.Name))
			}
		}
		refused := func(need gatewaytest.Need) func(kmsg.Response, string) {
			return func(response kmsg.Response, about string) {
				if need.Refusal == nil {
					assert.False(t, row.Shows(scene, response), about)
				} else {
					assert.Equal(t, []string{need.Refusal.Message}, gatewaytest.Codes(response), about)
				}
			}
		}

		before := g.stateOf(scene)
		if len(row.Needs) == 0 {
			require.Contains(t, []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}, row.Key, "only these are open to all")
		} else {
			assert.Nil(t, g.dial(config.SASLPlaintext).askAt(versions[0], row.Request(scene)), "%s from a stranger", row.Key.Name())
			play(gatewaytest.Nobody, refused(row.Needs[0]))
		}
		for _, need := range row.Needs {
			play(need.Lacking(), refused(need))
		}
		assert.Equal(t, before, g.stateOf(scene), "a refused %s has changed something", row.Key.Name())
		for _, user := range row.Entitled() {
			play(user, func(response kmsg.Response, about string) {
				assert.NotContains(t, strings.Join(gatewaytest.Codes(response), " "), "AUTHORIZATION_FAILED", about)
				assert.True(t, row.Shows == nil || row.Shows(scene, response), about)
			})
		}
	}
}

var metadataVersion = regexp.MustCompile(`troupe_metadata_version\{.*`)

// stateOf returns what a request could change: the catalog, and a scene's log, offsets and transaction.
func (g *guarded) stateOf(scene gatewaytest.Scene) []any {
	version := metadataVersion.FindString(g.metrics())
	require.NotEmpty(g.t, version)
	return []any{
		version, g.must(scene.Fetch(0)),
		g.must(&kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: scene.Group, MemberEpoch: -1}}}),
		g.must(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{scene.TransactionalID}}),
	}
}

func TestATransactionShowsOnlyTheTopicsThatMayBeDescribed(t *testing.T) {
	g := startGuarded(t, nil)
	g.awaitCoordinators()
	open, secret := g.newScene(), g.newScene()
	producer := g.must(open.Furnish()[1]).(*kmsg.InitProducerIDResponse)
	require.Empty(t, gatewaytest.Codes(g.admin.askAt(3, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: open.TransactionalID, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: open.Topic, Partitions: []int32{0}}, {Topic: secret.Topic, Partitions: []int32{0}}},
	})))
	user := g.userWith("user", describeTopics, gatewaytest.Permission{Operation: access.Describe, On: kmsg.ACLResourceTypeTransactionalId})
	g.deny("user", secret.Topic)
	shown := func(p *peer) (topics []string) {
		described := p.ask(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{open.TransactionalID}}).(*kmsg.DescribeTransactionsResponse)
		for _, topic := range described.TransactionStates[0].Topics {
			topics = append(topics, topic.Topic)
		}
		return topics
	}
	require.Equal(t, []string{open.Topic, secret.Topic}, shown(g.admin))
	require.Equal(t, []string{open.Topic}, shown(user))
}

func TestARefusalDoesNotTellWhetherATopicExistsOrItsName(t *testing.T) {
	g := startGuarded(t, nil)
	g.awaitCoordinators()
	user := g.userWith("outsider", gatewaytest.Permission{Operation: kmsg.ACLOperationAll, On: kmsg.ACLResourceTypeGroup},
		gatewaytest.Permission{Operation: kmsg.ACLOperationAll, On: kmsg.ACLResourceTypeTransactionalId})
	there := g.newScene()
	for _, request := range there.Furnish() {
		g.must(request)
	}
	missing, byID := there, there
	missing.Topic, byID.Topic = strings.Replace(there.Topic, "topic", "other", 1), ""

	for _, row := range gatewaytest.Rows {
		for api, version := g.versions[row.Key], g.versions[row.Key].MinVersion; version <= api.MaxVersion; version++ {
			if !row.Covers(version) || !slices.ContainsFunc(row.Needs, func(n gatewaytest.Need) bool { return n.Refusal == kerr.TopicAuthorizationFailed }) {
				continue
			}
			answer := func(scene gatewaytest.Scene) string {
				return string(user.askAt(version, row.Request(scene)).AppendTo(nil))
			}
			require.Equal(t, answer(there), strings.ReplaceAll(answer(missing), missing.Topic, there.Topic), "%s version %d", row.Key.Name(), version)
			require.NotContains(t, answer(byID), there.Topic, "%s version %d", row.Key.Name(), version)
		}
	}
	every := &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: there.Group, MemberEpoch: -1}}}
	require.Len(t, g.must(every).(*kmsg.OffsetFetchResponse).Groups[0].Topics, 1)
	require.Empty(t, user.ask(every).(*kmsg.OffsetFetchResponse).Groups[0].Topics)
	require.NotEmpty(t, g.log.linesWith(`\"User:outsider\" at 127.0.0.1 may not WRITE topic \"`+there.Topic))
}

func TestATopicIsCreatedOnDemandOnlyForWhoeverMayCreateIt(t *testing.T) {
	g := startGuarded(t, nil)
	request := &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("case-new")}}}
	for _, user := range []*peer{g.userWith("describer", describeTopics), g.userWith("creator", createTopics)} {
		require.Equal(t, topicDenied, gatewaytest.Codes(user.ask(request)))
		user.ask(&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"case-group"}})
	}
	require.Empty(t, g.must(kmsg.NewPtrMetadataRequest()).(*kmsg.MetadataResponse).Topics)

	both := g.userWith("both", describeTopics, createTopics)
	g.eventually("the topic", func() bool { return len(gatewaytest.Codes(both.ask(request))) == 0 })
}

func TestARefusedAddPartitionsWithNoPartitionsLeavesTheTransactionAlone(t *testing.T) {
	g := startGuarded(t, nil)
	g.awaitCoordinators()
	scene := g.newScene()
	producer := g.must(scene.Furnish()[1]).(*kmsg.InitProducerIDResponse)
	g.userWith("outsider").askAt(3, &kmsg.AddPartitionsToTxnRequest{TransactionalID: scene.TransactionalID, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch})
	described := g.must(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{scene.TransactionalID}}).(*kmsg.DescribeTransactionsResponse)
	require.Equal(t, "Empty", described.TransactionStates[0].State)
}

func TestARevokedReaderGetsNothingFromItsPollOrItsSession(t *testing.T) {
	g := startGuarded(t, nil)
	scene, reader := g.newScene(), g.userWith("reader", readTopics)
	opening := scene.Fetch(0)
	opening.SessionEpoch = 0
	session := reader.ask(opening).(*kmsg.FetchResponse).SessionID
	next := func(epoch, wait int32) *kmsg.FetchRequest {
		request := kmsg.NewPtrFetchRequest()
		request.SessionID, request.SessionEpoch, request.MinBytes, request.MaxWaitMillis = session, epoch, 1, wait
		return request
	}

	// To another user the session is not there, to go on with or to close.
	other := g.userWith("other", readTopics)
	require.Equal(t, []string{kerr.FetchSessionIDNotFound.Message}, gatewaytest.Codes(other.ask(next(1, 0))))
	other.ask(next(-1, 0))

	poll := next(1, int32(patience.Milliseconds()))
	trace := g.watch()
	reader.clientID = "poller"
	reader.send(opening.Version, poll)
	// A fetch is traced once it has been allowed, so only a second look can refuse this one.
	g.eventually("the poll to begin", func() bool { return len(trace.linesWith("poller")) > 0 })
	g.deny("reader", scene.Topic)
	g.must(scene.Produce(oneRecord))
	for _, response := range []kmsg.Response{reader.receive(poll), reader.ask(next(2, 0))} {
		require.Equal(t, topicDenied, gatewaytest.Codes(response))
		require.Empty(t, response.(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches)
	}
}

func TestAPatternMatchesOnlyWhatEachMemberMayDescribe(t *testing.T) {
	g := startGuarded(t, nil)
	g.awaitCoordinators()
	open, secret := g.newScene(), g.newScene()
	g.userWith("member", readGroups, describeTopics)
	g.deny("member", secret.Topic)

	beat := func(p *peer, id string, epoch int32) *kmsg.ConsumerGroupHeartbeatResponse {
		request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		request.Group, request.MemberID, request.MemberEpoch, request.RebalanceTimeoutMillis = open.Group, id, epoch, 60_000
		request.SubscribedTopicRegex, request.Topics = new("case.*"), []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		return p.ask(request).(*kmsg.ConsumerGroupHeartbeatResponse)
	}
	describe := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{open.Group}}
	targets := func() (epoch int32, topics map[string][]string) {
		group := g.must(describe).(*kmsg.ConsumerGroupDescribeResponse).Groups[0]
		topics = map[string][]string{}
		for _, member := range group.Members {
			for _, topic := range member.TargetAssignment.TopicPartitions {
				topics[member.MemberID] = append(topics[member.MemberID], topic.Topic)
			}
		}
		return group.Epoch, topics
	}
	member := g.as("member")
	var joined *kmsg.ConsumerGroupHeartbeatResponse
	g.eventually("the coordinator", func() bool { joined = beat(member, "limited", 0); return joined.ErrorCode == 0 })
	require.Len(t, joined.Assignment.Topics, 1)
	require.Equal(t, open.TopicID, joined.Assignment.Topics[0].TopicID)

	superEpoch := beat(g.admin, "super", 0).MemberEpoch
	epoch, topics := targets()
	require.Equal(t, map[string][]string{"limited": {open.Topic}, "super": {secret.Topic}}, topics)
	require.Equal(t, topicDenied, gatewaytest.Codes(member.ask(describe)))

	// A new coordinator knows who each member is before it has heard from them.
	g.restart()
	g.eventually("the coordinator", func() bool { return beat(g.admin, "super", superEpoch).ErrorCode == 0 })
	sameEpoch, sameTopics := targets()
	require.Equal(t, epoch, sameEpoch)
	require.Equal(t, topics, sameTopics)

	// The group as a whole reads the same topics after this, and yet one of them must move.
	g.deny("member", open.Topic)
	g.eventually("the topic to move", func() bool {
		superEpoch = beat(g.admin, "super", superEpoch).MemberEpoch
		_, topics = targets()
		return len(topics["super"]) == 2
	})
}
