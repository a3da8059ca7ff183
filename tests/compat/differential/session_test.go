package differential_test

import (
	"crypto/sha256"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type topicID = [16]byte

// A session is one case on one broker. It keeps the steps that are to be compared.
type session struct {
	t      *testing.T
	broker *broker
	conn   *conn
	// prefix starts the names of the case's topics, groups and transactional ids.
	prefix string

	api     kmsg.Key
	version int16
	// pinned has versions that stand in for the newest.
	pinned map[kmsg.Key]int16
	// random is nil except in a walk.
	random *rand.Rand

	steps    []*step
	topicIDs map[string]topicID
	aliases  *aliases
}

type step struct {
	label   string
	request kmsg.Request
	// response is nil if the broker hung up.
	response kmsg.Response
}

func newSession(t *testing.T, b *broker, prefix string) *session {
	s := &session{
		t: t, broker: b, prefix: prefix, api: noAPI,
		pinned: map[kmsg.Key]int16{}, topicIDs: map[string]topicID{}, aliases: newAliases(prefix),
	}
	maps.Copy(s.topicIDs, b.topicIDs)
	s.aliases.learnBroker(b)
	return s
}

// own returns a name that no other case uses.
func (s *session) own(name string) string { return s.prefix + name }

// id returns the id that a topic has or last had, or else one that no topic has.
func (s *session) id(topic string) topicID {
	if id, known := s.topicIDs[topic]; known {
		return id
	}
	sum := sha256.Sum256([]byte(strings.TrimPrefix(topic, s.prefix)))
	return topicID(sum[:])
}

// versionOf returns the version for the next request of an API.
func (s *session) versionOf(api kmsg.Key) int16 {
	served := s.broker.versions[api]
	if version, ok := s.pinned[api]; ok {
		return version
	}
	switch {
	case api == s.api:
		return s.version
	case s.random != nil:
		oldest := served.MinVersion
		if api == kmsg.Produce {
			oldest = firstServedProduce
		}
		return oldest + int16(s.random.IntN(int(served.MaxVersion-oldest)+1))
	}
	return served.MaxVersion
}

// ask is a step. It returns once what the request set going has ended. If the broker
// hangs up, the response is an empty one.
func (s *session) ask(label string, request kmsg.Request) kmsg.Response {
	return s.askAt(s.versionOf(kmsg.Key(request.Key())), label, request)
}

func (s *session) askAt(version int16, label string, request kmsg.Request) kmsg.Response {
	request.SetVersion(version)
	response := s.roundTrip(request)
	if isTooEarly(response) {
		s.poll("a producer id", func() bool {
			s.settle(request)
			response = s.roundTrip(request)
			return !isTooEarly(response)
		})
	}
	s.note(label, request, response)
	s.settle(request)
	if response == nil {
		return request.ResponseKind()
	}
	return response
}

// note makes a step of an exchange that is over.
func (s *session) note(label string, request kmsg.Request, response kmsg.Response) {
	s.steps = append(s.steps, &step{label, request, response})
	s.aliases.learn(request, response)
}

// isTooEarly reports whether InitProducerId is to be sent again, as any client would.
func isTooEarly(response kmsg.Response) bool {
	init, ok := response.(*kmsg.InitProducerIDResponse)
	return ok && (init.ErrorCode == kerr.ConcurrentTransactions.Code || init.ErrorCode == kerr.CoordinatorLoadInProgress.Code)
}

// begin is a step whose answer waits for later steps. The function returns that answer.
func (s *session) begin(label string, request kmsg.Request) func() kmsg.Response {
	request.SetVersion(s.versionOf(kmsg.Key(request.Key())))
	c, begun := dial(s.t, s.broker.Addr), &step{label: label, request: request}
	c.send(request)
	s.steps = append(s.steps, begun)
	return func() kmsg.Response {
		begun.response = c.receive(request)
		s.aliases.learn(request, begun.response)
		return begun.response
	}
}

func (s *session) roundTrip(request kmsg.Request) kmsg.Response {
	if s.conn == nil {
		s.conn = dial(s.t, s.broker.Addr)
	}
	if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.TransactionID != nil || request.Key() == int16(kmsg.TxnOffsetCommit) {
		s.broker.verifying.Lock()
		defer s.broker.verifying.Unlock()
	}
	response := s.conn.roundTrip(request)
	if response == nil {
		s.conn = nil
	}
	return response
}

// peek sends a request whose answer is not compared.
func (s *session) peek(request kmsg.Request) kmsg.Response {
	request.SetVersion(s.broker.versions[kmsg.Key(request.Key())].MaxVersion)
	response := s.roundTrip(request)
	require.NotNil(s.t, response, "the broker hung up on %s", kmsg.NameForKey(request.Key()))
	return response
}

// until peeks until the answer is the one awaited.
func (s *session) until(what string, request kmsg.Request, awaited func(kmsg.Response) bool) {
	s.poll(what, func() bool { return awaited(s.peek(request)) })
}

func (s *session) poll(what string, done func() bool) {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "gave up waiting for %s", what)
		time.Sleep(pause)
	}
}

// settle waits for the work that a broker may leave until after its answer.
func (s *session) settle(request kmsg.Request) {
	switch r := request.(type) {
	case *kmsg.CreateTopicsRequest:
		if !r.ValidateOnly {
			s.catchUp()
			s.learnTopics(each(r.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })...)
		}
	case *kmsg.CreatePartitionsRequest:
		if !r.ValidateOnly {
			s.catchUp()
			s.learnTopics(each(r.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })...)
		}
	case *kmsg.DeleteTopicsRequest:
		s.catchUp()
	case *kmsg.IncrementalAlterConfigsRequest:
		if !r.ValidateOnly {
			s.catchUp()
		}
	case *kmsg.AlterConfigsRequest:
		if !r.ValidateOnly {
			s.catchUp()
		}
	case *kmsg.InitProducerIDRequest:
		if r.TransactionalID != nil {
			s.awaitMarkers(*r.TransactionalID)
		}
	case *kmsg.EndTxnRequest:
		s.awaitMarkers(r.TransactionalID)
	}
}

func (s *session) awaitMarkers(id string) {
	s.until("the markers of "+id, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}, func(r kmsg.Response) bool {
		return !strings.HasPrefix(r.(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State, "Prepare")
	})
}

// learnTopics notes the ids of those topics that exist, and waits for their leaders.
func (s *session) learnTopics(names ...string) {
	request := metadata(slices.Compact(slices.Sorted(slices.Values(names)))...)
	response := s.peek(request).(*kmsg.MetadataResponse)
	s.aliases.learn(request, response)
	for _, topic := range response.Topics {
		if topic.ErrorCode == 0 {
			s.topicIDs[*topic.Topic] = topic.TopicID
			indexes := each(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) int32 { return p.Partition })
			s.until("the leaders of "+*topic.Topic, listOffsets(latest, of(*topic.Topic, indexes...)), succeeded)
		}
	}
}

// topic creates a topic of the case's own, as no step. Configs are each name=value.
func (s *session) topic(name string, partitions int32, configs ...string) string {
	return s.topics(newTopic(s.own(name), partitions, configs...))[0]
}

func (s *session) topics(topics ...kmsg.CreateTopicsRequestTopic) []string {
	request := createTopics(topics...)
	response := s.peek(request)
	require.True(s.t, succeeded(response), "%+v", response)
	s.settle(request)
	return each(topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
}

func (s *session) transcript() []exchange {
	return each(s.steps, func(taken *step) exchange {
		return exchange{
			label: taken.label, api: kmsg.Key(taken.request.Key()), version: taken.request.GetVersion(),
			request: func() tree { return s.aliases.tree(taken.request) }, answer: s.aliases.tree(taken.response),
		}
	})
}

// Some partitions of one topic.
type partitions struct {
	topic   string
	indexes []int32
}

func of(topic string, indexes ...int32) partitions { return partitions{topic, indexes} }

// each returns an empty list, and not a null one, for no items.
func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// with returns a request after a change to it.
func with[R any](request *R, change func(*R)) *R {
	change(request)
	return request
}

// pick draws one of the choices. A walk names a choice twice to make it likelier.
func pick[T any](s *session, choices ...T) T { return choices[s.random.IntN(len(choices))] }

// rarely returns the usual value, but for one time in eight.
func rarely[T any](s *session, usual T, others ...T) T {
	if other := pick(s, others...); s.random.IntN(8) == 0 {
		return other
	}
	return usual
}

// wander takes so many random steps.
func (s *session) wander(steps int, moves ...func()) {
	for range steps {
		pick(s, moves...)()
	}
}

// drawn is the label of a step in a walk.
const drawn = "at random"
