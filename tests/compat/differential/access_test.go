package differential_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/troupe/troupe/gateway/gatewaytest"
	"github.com/troupe/troupe/partitions/config"
)

// guardedSettings are those of a second pair of brokers, whose plaintext clients are super users.
var guardedSettings = []string{
	"authorizer.class.name=" + config.StandardAuthorizer,
	"super.users=User:ANONYMOUS",
	"sasl.enabled.mechanisms=SCRAM-SHA-256",
	"connection.failed.authentication.delay.ms=0",
}

// kafkaGuardedSettings name the module without which Kafka serves no SCRAM.
var kafkaGuardedSettings = []string{
	"listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
}

var accessScripts = append(refusalScripts(),
	script{api: kmsg.SASLHandshake, name: "logins", play: logins, guarded: true},
	script{api: kmsg.SASLAuthenticate, name: "logins", play: logins, guarded: true},
	script{api: kmsg.DescribeACLs, name: "rules", play: rules, guarded: true},
	script{api: kmsg.AlterUserSCRAMCredentials, name: "requests", play: userRequests},
	script{api: kmsg.AlterClientQuotas, name: "requests", play: quotaRequests},
	script{api: kmsg.Metadata, name: "creation", play: creation, guarded: true},
)

// refusalScripts has the rows by which the gateway's own test shows that every API is guarded.
func refusalScripts() (scripts []script) {
	for i, row := range gatewaytest.Rows {
		scripts = append(scripts, script{api: row.Key, name: fmt.Sprint("refusals-", i), guarded: true, covers: row.Covers, play: func(s *session) {
			scene := s.scene()
			s.askAs(gatewaytest.Nobody, row.Request(scene))
			for _, need := range row.Needs {
				s.askAs(need.Lacking(), row.Request(scene))
			}
			for i, user := range row.Entitled() {
				if i > 0 {
					scene = s.scene() // The last user may have changed it.
				}
				s.askAs(user, row.Request(scene))
			}
		}})
	}
	return scripts
}

// scene makes a new topic, group and transactional id.
func (s *session) scene() gatewaytest.Scene {
	name := fmt.Sprint(len(s.topicIDs))
	scene := gatewaytest.Scene{Topic: s.topic("t"+name, 1), Group: s.own("g" + name), TransactionalID: s.own("x" + name)}
	scene.TopicID = s.id(scene.Topic)
	for _, request := range scene.Furnish() {
		s.until("the scene", request, func(response kmsg.Response) bool {
			if succeeded(response) {
				s.aliases.learn(request, response)
			}
			return succeeded(response)
		})
	}
	return scene
}

func (b *broker) enrol(t *testing.T) {
	s := newSession(t, b, "case-")
	credentials, acls := gatewaytest.Enrol(gatewaytest.Users()...)
	require.True(t, succeeded(s.peek(credentials)) && succeeded(s.peek(acls)))
	s.catchUp()
}

// askAs is a step on a connection of the user's. It is labelled with the user's name.
func (s *session) askAs(user gatewaytest.User, request kmsg.Request) {
	c := dial(s.t, s.broker.SASLAddr)
	defer c.socket.Close()
	c.roundTrip(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"})
	require.True(s.t, succeeded(s.converse(c, 1, user.Name, gatewaytest.Password)), user.Name)
	request.SetVersion(s.versionOf(kmsg.Key(request.Key())))
	s.broker.verifying.Lock()
	defer s.broker.verifying.Unlock()
	s.note(user.Name, request, c.roundTrip(request))
}

// converse returns the last answer, without its token, which is drawn at random.
func (s *session) converse(c *conn, version int16, user, password string) (last *kmsg.SASLAuthenticateResponse) {
	exchange, token, err := scram.Auth{User: user, Pass: password}.AsSha256Mechanism().Authenticate(s.t.Context(), "")
	for done := false; !done; done, token, err = exchange.Challenge(token) {
		require.NoError(s.t, err)
		last = c.roundTrip(&kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: token}).(*kmsg.SASLAuthenticateResponse)
		if token, last.SASLAuthBytes = last.SASLAuthBytes, nil; last.ErrorCode != 0 {
			break
		}
	}
	return last
}

func logins(s *session) {
	var c *conn
	ask := func(label string, request kmsg.Request) {
		request.SetVersion(s.versionOf(kmsg.Key(request.Key())))
		s.note(label, request, c.roundTrip(request))
	}
	anew := func(label string, request kmsg.Request) {
		c = dial(s.t, s.broker.SASLAddr)
		ask(label, request)
	}
	handshake := func(mechanism string) kmsg.Request { return &kmsg.SASLHandshakeRequest{Mechanism: mechanism} }

	s.ask("on a plaintext listener", handshake("PLAIN"))
	s.ask("on a plaintext listener", new(kmsg.SASLAuthenticateRequest))
	anew("before the handshake", metadata(left))
	anew("before the handshake", new(kmsg.SASLAuthenticateRequest))
	anew("a mechanism that is not enabled", handshake("SCRAM-SHA-512"))
	ask("after a refusal", handshake("SCRAM-SHA-256"))
	if s.versionOf(kmsg.SASLHandshake) == 0 {
		return // Its tokens are not requests.
	}
	anew("a handshake", handshake("SCRAM-SHA-256"))
	ask("a token that is noise", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("noise")})
	anew("a handshake", handshake("SCRAM-SHA-256"))
	ask("in place of a token", &kmsg.HeartbeatRequest{Group: s.own("g")})

	for _, login := range [][2]string{{gatewaytest.Nobody.Name, "wrong"}, {"unknown", gatewaytest.Password}, {gatewaytest.Nobody.Name, gatewaytest.Password}} {
		anew("a handshake", handshake("SCRAM-SHA-256"))
		version := s.versionOf(kmsg.SASLAuthenticate)
		s.note(fmt.Sprint(login), &kmsg.SASLAuthenticateRequest{Version: version}, s.converse(c, version, login[0], login[1]))
		ask(fmt.Sprint("after ", login), metadata(left))
	}
}

func creation(s *session) {
	for _, user := range gatewaytest.Users() {
		if user.Name == "only-DESCRIBE.TOPIC" || user.Name == "only-CREATE.TOPIC" {
			s.askAs(user, with(metadata(s.own("new"), s.own("not/legal")), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true }))
		}
	}
	s.pinned[kmsg.Metadata] = s.broker.versions[kmsg.Metadata].MaxVersion
	s.ask("what became of it", metadata(s.own("new")))
}

func rules(s *session) {
	type creation = kmsg.CreateACLsRequestCreation
	principal := "User:" + s.own("u")
	rule := func(pattern kmsg.ACLResourcePatternType, name string, change func(*creation)) creation {
		return *with(&creation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, ResourcePatternType: pattern,
			Principal: principal, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}, change)
	}
	const literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	same := func(*creation) {}
	s.ask("good and bad rules", &kmsg.CreateACLsRequest{Creations: []creation{
		rule(literal, "abc", same), rule(literal, "abc", same), rule(prefixed, "ab", same), rule(literal, "*", same),
		rule(prefixed, "abcd", func(c *creation) { c.Host = "10.0.0.0/8" }),
		rule(literal, "g", func(c *creation) {
			c.ResourceType, c.PermissionType = kmsg.ACLResourceTypeGroup, kmsg.ACLPermissionTypeDeny
		}),
		rule(literal, "", same),
		rule(literal, "other", func(c *creation) { c.ResourceType = kmsg.ACLResourceTypeCluster }),
		rule(literal, "x", func(c *creation) { c.Principal = "no type" }),
		rule(literal, "x", func(c *creation) { c.Host = "10.0.0.0/99" }),
	}})
	s.catchUp()
	describe := func(pattern kmsg.ACLResourcePatternType, name *string) {
		s.ask(fmt.Sprint(pattern, name != nil), &kmsg.DescribeACLsRequest{
			ResourceType: kmsg.ACLResourceTypeAny, ResourceName: name, ResourcePatternType: pattern,
			Principal: &principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		})
	}
	for pattern := kmsg.ACLResourcePatternTypeAny; pattern <= prefixed; pattern++ {
		describe(pattern, new("abc"))
		describe(pattern, nil)
	}
	filter := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: new("abc"), ResourcePatternType: kmsg.ACLResourcePatternTypeMatch,
		Principal: &principal, Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	s.ask("a filter twice", &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filter, filter}})
	s.catchUp()
	describe(kmsg.ACLResourcePatternTypeAny, nil)
}

func userRequests(s *session) {
	type (
		upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
		deletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
	)
	put := func(name string, mechanism int8, iterations int32) upsertion {
		return *with(new(gatewaytest.Credential(name)), func(u *upsertion) { u.Mechanism, u.Iterations = mechanism, iterations })
	}
	a, b := s.own("a"), s.own("b")
	alter := func(label string, deletions []deletion, upsertions ...upsertion) {
		s.ask(label, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions})
		s.catchUp()
		s.ask("after "+label, &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: a}, {Name: b}}})
	}
	alter("good and bad users", nil, put(a, 1, 4096), put("", 1, 4096), put(s.own("c"), 3, 4096), put(s.own("d"), 1, 4095), put(s.own("e"), 2, 16385))
	alter("a user twice", nil, put(b, 1, 4096), put(b, 2, 4096))
	alter("a deletion and an upsertion", []deletion{{Name: a, Mechanism: 1}}, put(a, 2, 4096))
	alter("what is not there", []deletion{{Name: a, Mechanism: 2}, {Name: b, Mechanism: 1}})
	alter("a deletion", []deletion{{Name: a, Mechanism: 1}}, put(b, 2, 16384))
	s.ask("a user twice", &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: b}, {Name: b}}})
	s.ask("every user", new(kmsg.DescribeUserSCRAMCredentialsRequest))
}

func quotaRequests(s *session) {
	type (
		half      = kmsg.AlterClientQuotasRequestEntryEntity
		op        = kmsg.AlterClientQuotasRequestEntryOp
		component = kmsg.DescribeClientQuotasRequestComponent
	)
	s.pinned[kmsg.DescribeClientQuotas] = s.version
	user, client := half{Type: "user", Name: new(s.own("u"))}, half{Type: "client-id", Name: new(s.own("c"))}
	produced := func(rate float64) op { return op{Key: "producer_byte_rate", Value: rate} }
	alter := func(label string, entity []half, ops ...op) {
		s.ask(label, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{Entity: entity, Ops: ops}}})
	}
	describe := func(label string, components ...component) {
		for _, strict := range []bool{false, true} {
			s.ask(fmt.Sprint(label, ", strict=", strict), &kmsg.DescribeClientQuotasRequest{Components: components, Strict: strict})
		}
	}
	alter("a user", []half{user}, produced(1), op{Key: "consumer_byte_rate", Value: 2})
	alter("a user's client", []half{user, client}, produced(3))
	alter("a user's default client", []half{user, {Type: "client-id"}}, produced(4))
	for _, rate := range []float64{0, -1, 1.5, math.Inf(1)} {
		alter(fmt.Sprint("a rate of ", rate), []half{client}, produced(rate))
	}
	alter("no entity", nil, produced(1))
	alter("an empty name", []half{{Type: "user", Name: new("")}}, produced(1))
	alter("an unknown type", []half{{Type: "planet", Name: user.Name}}, produced(1))
	alter("an unknown key", []half{client}, op{Key: "speed", Value: 1})
	alter("an unknown key removed", []half{client}, op{Key: "speed", Remove: true})
	alter("a key twice", []half{client}, produced(1), produced(2))
	alter("a share of the threads", []half{{Type: "user", Name: new(s.own("other"))}}, op{Key: "request_percentage", Value: 50})
	s.ask("only validated", &kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []kmsg.AlterClientQuotasRequestEntry{{Entity: []half{client}, Ops: []op{produced(9)}}}})
	s.catchUp()

	theUser := component{EntityType: "user", Match: user.Name}
	describe("the user", theUser)
	describe("the client", component{EntityType: "client-id", Match: client.Name})
	describe("the user's default", theUser, component{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeDefault})
	describe("the user's clients", theUser, component{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny})
	describe("addresses", component{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny})
	describe("a type twice", theUser, theUser)
	describe("an unknown type", component{EntityType: "planet", MatchType: kmsg.QuotasMatchTypeAny})
	describe("no name to match", component{EntityType: "user"})
	alter("a removal", []half{user}, op{Key: "producer_byte_rate", Remove: true})
	s.catchUp()
	describe("what is left", theUser)
}
