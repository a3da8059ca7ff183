package requests

import (
	"math"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/internal/fuzztest"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// author makes requests out of a fuzzer's input. Bytes that were mutated on the wire
// would seldom decode, and hardly ever name a topic, a member or a producer. Here
// each byte decides one field, and 0 gives it the value that a client would.
type author struct {
	choices fuzztest.Choices
	// usual has those values by the field's name. Replies add the ids that they give.
	usual map[string]any
}

const topic = "t"

func newAuthor(input []byte) *author {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{topic}}).AppendTo(nil)
	return &author{choices: input, usual: map[string]any{
		"Topic": topic, "TopicNames": topic, "SubscribedTopicNames": topic, "ResourceName": topic, "ResourceType": 2,
		"Group": "g", "Groups": "g", "CoordinatorKey": "g", "CoordinatorKeys": "g",
		"TransactionID": "x", "TransactionalID": "x", "TransactionalIDs": "x",
		"ProtocolType": "consumer", "Metadata": subscription, "Name": "retention.ms", "Value": "100000",
		"NumPartitions": 2, "ReplicationFactor": 1, "Acks": -1, "MaxBytes": 1000, "PartitionMaxBytes": 1000,
		"SessionTimeoutMillis": 100, "RebalanceTimeoutMillis": 10, "TransactionTimeoutMillis": 100,
		"ProducerID": -1, "ProducerEpoch": -1, "Generation": -1, "ReplicaID": -1, "CurrentLeaderEpoch": -1, "LastFetchedEpoch": -1,
	}}
}

var (
	// No number is both large and allowed as a count of partitions.
	numbers = []int64{0, 1, -1, 2, -2, 3, -3, -4, 5, math.MaxInt32, math.MinInt32, math.MaxInt64, math.MinInt64, 1<<30 + math.MaxInt16}
	texts   = []string{
		"", topic, "g", "x", "other", "__consumer_offsets", "__transaction_state", "..", "\xff\x00", "(", ".*", strings.Repeat("n", math.MaxInt16),
		"range", "uniform", "classic", "Empty", "Ongoing", "0", "1", "-1", "9223372036854775807",
		"cleanup.policy", "compact", "compression.type", "gzip", "min.insync.replicas", "segment.ms", "retention.bytes", "max.message.bytes", "flush.ms",
	}
	// optional are the fields that a client usually leaves null or empty.
	optional = map[string]bool{
		"InstanceID": true, "ServerAssignor": true, "SubscribedTopicRegex": true, "ReplicaAssignment": true, "ForgottenTopics": true,
	}
)

func (a *author) request(served []kmsg.ApiVersionsResponseApiKey) kmsg.Request {
	api := fuzztest.Pick(&a.choices, served...)
	request := kmsg.RequestForKey(api.ApiKey)
	a.fill(reflect.ValueOf(request).Elem(), "")
	request.SetVersion(api.MaxVersion - int16(a.choices.Below(int(api.MaxVersion-api.MinVersion)+1)))
	if beat, ok := request.(*kmsg.ConsumerGroupHeartbeatRequest); ok && beat.MemberEpoch == 0 && beat.MemberID == "" {
		beat.MemberID, beat.Topics = "m", beat.Topics[:0] // That is how a member joins.
	}
	return request
}

func (a *author) fill(field reflect.Value, name string) {
	if field.Kind() == reflect.Struct {
		for member, value := range field.Fields() {
			if member.Name != "UnknownTags" && member.Name != "Version" {
				a.fill(value, member.Name)
			}
		}
		return
	}
	choice := a.choices.Below(256)
	switch usual := reflect.ValueOf(a.usual[name]); {
	case name == "Records":
		field.SetBytes(a.batch(choice))
	case field.Kind() == reflect.Pointer:
		if optional[name] != (choice%2 == 0) {
			field.Set(reflect.New(field.Type().Elem()))
			a.fill(field.Elem(), name)
		}
	case field.Kind() == reflect.Slice && field.Type().Elem().Kind() != reflect.Uint8:
		if count := []int{1, 0, 2, -1}[choice%4]; count >= 0 && (choice > 0 || !optional[name]) {
			field.Set(reflect.MakeSlice(field.Type(), count, count))
			for i := range count {
				a.fill(field.Index(i), name)
			}
		}
	case choice == 0:
		if usual.IsValid() && usual.CanConvert(field.Type()) && usual.CanInt() == field.CanInt() {
			field.Set(usual.Convert(field.Type()))
		}
	case field.CanInt():
		field.SetInt(numbers[choice%len(numbers)])
	case field.Kind() == reflect.Bool:
		field.SetBool(true)
	case field.Kind() == reflect.Array:
		field.Index(0).SetUint(uint64(choice % 2))
	default:
		field.Set(reflect.ValueOf(texts[choice%len(texts)]).Convert(field.Type()))
	}
}

func (a *author) batch(choice int) []byte {
	spec := batchtest.Keyed("k=v", "k")
	var stamp struct {
		ProducerID, Timestamp int64
		ProducerEpoch         int16
		Sequence              int32
	}
	a.fill(reflect.ValueOf(&stamp).Elem(), "")
	spec.Transactional, spec.Timestamps = (stamp.ProducerID >= 0) == (choice%2 == 0), []batch.Timestamp{batchtest.DefaultTimestamp + batch.Timestamp(stamp.Timestamp)}
	spec.Producer = &batchtest.Producer{ID: batch.ProducerID(stamp.ProducerID), Epoch: batch.ProducerEpoch(stamp.ProducerEpoch), Sequence: batch.Sequence(stamp.Sequence)}
	return batchtest.Build(spec)
}

// learn takes the ids out of a reply.
func (a *author) learn(field reflect.Value, name string) {
	switch field = reflect.Indirect(field); {
	case !field.IsValid():
	case field.Kind() == reflect.Struct && name != "UnknownTags":
		for member, value := range field.Fields() {
			a.learn(value, member.Name)
		}
	case field.Kind() == reflect.Slice && field.Len() > 0:
		a.learn(field.Index(0), name)
	case name == "ProducerEpoch", !field.IsZero() && (name == "TopicID" || name == "MemberID" || name == "MemberEpoch" || name == "Generation"), name == "ProducerID":
		a.usual[name] = field.Interface()
	}
}
