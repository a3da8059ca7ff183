package differential_test

import (
	"cmp"
	"fmt"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// aliases name what each broker chooses for itself, by when and how it was handed out.
// So an id is still compared: it must be the one that the broker gave before.
type aliases struct {
	prefix                             string
	port, saslPort, clusterID, dataDir string
	topics                             map[topicID]string
	namesakes                          map[string]int
	producers                          map[int64]string
	members                            map[string]string
	fetchSessions                      map[int32]string
}

func newAliases(prefix string) *aliases {
	return &aliases{
		prefix: prefix, topics: map[topicID]string{}, namesakes: map[string]int{},
		producers: map[int64]string{}, members: map[string]string{}, fetchSessions: map[int32]string{},
	}
}

func (a *aliases) learnBroker(b *broker) {
	_, a.port, _ = net.SplitHostPort(b.Addr)
	_, a.saslPort, _ = net.SplitHostPort(b.SASLAddr)
	a.clusterID, a.dataDir = b.clusterID, b.DataDir
	for name, id := range b.topicIDs {
		a.learnTopic(&name, id)
	}
}

func (a *aliases) learn(request kmsg.Request, response kmsg.Response) {
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for _, topic := range r.Topics {
			if topic.ErrorCode == 0 {
				a.learnTopic(topic.Topic, topic.TopicID)
			}
		}
	case *kmsg.CreateTopicsResponse:
		for _, topic := range r.Topics {
			a.learnTopic(&topic.Topic, topic.TopicID)
		}
	case *kmsg.InitProducerIDResponse:
		number(a.producers, "producer", r.ProducerID, r.ErrorCode == 0)
	case *kmsg.EndTxnResponse:
		number(a.producers, "producer", r.ProducerID, r.ErrorCode == 0 && r.ProducerID >= 0)
	case *kmsg.FetchResponse:
		number(a.fetchSessions, "session", r.SessionID, r.SessionID != 0)
	case *kmsg.JoinGroupResponse:
		number(a.members, "member", r.MemberID, r.MemberID != "" && r.MemberID != request.(*kmsg.JoinGroupRequest).MemberID)
	case *kmsg.ConsumerGroupHeartbeatResponse:
		if r.MemberID != nil {
			number(a.members, "member", *r.MemberID, *r.MemberID != request.(*kmsg.ConsumerGroupHeartbeatRequest).MemberID)
		}
	}
}

func number[ID comparable](known map[ID]string, kind string, id ID, handedOut bool) {
	if handedOut && known[id] == "" {
		known[id] = fmt.Sprint(kind, " ", len(known)+1)
	}
}

func (a *aliases) learnTopic(name *string, id topicID) {
	if name != nil && id != (topicID{}) && a.topics[id] == "" {
		a.topics[id] = "id of " + strings.TrimPrefix(*name, a.prefix) + strings.Repeat("'", a.namesakes[*name])
		a.namesakes[*name]++
	}
}

var (
	began = time.Now()
	// then is when records are stamped: before anything that a broker stamps, and too
	// lately for them to expire.
	then = began.Add(-time.Hour).UnixMilli()
)

// of returns the alias of a field's value, if it has one.
func (a *aliases) of(field string, value any) (alias string, ok bool) {
	switch v := value.(type) {
	case topicID:
		alias = a.topics[v]
	case string:
		if alias = a.members[v]; field == "ClusterID" && v == a.clusterID {
			alias = "the cluster's id"
		} else if field == "Dir" && v == a.dataDir {
			alias = "the data directory"
		}
	case int32:
		if field == "SessionID" {
			alias = a.fetchSessions[v]
		} else if field == "Port" && fmt.Sprint(v) == a.port {
			alias = "the broker's port"
		} else if field == "Port" && fmt.Sprint(v) == a.saslPort {
			alias = "the broker's SASL port"
		}
	case int64:
		switch {
		case strings.HasPrefix(field, "ProducerID"):
			alias = a.producers[v]
		case field == "UsableBytes" && v > 0:
			alias = "some"
		case !strings.Contains(field, "Time"):
		case v >= began.UnixMilli() && v <= time.Now().UnixMilli():
			alias = "now"
		case v > then/2:
			alias = fmt.Sprintf("then%+d", v-then)
		}
	}
	return alias, alias != ""
}

var anyPrefix = regexp.MustCompile(`^case\d+-`)

// isForeign reports whether an entry of a listing belongs to another case. With no prefix, none does.
func (a *aliases) isForeign(entry reflect.Value) bool {
	for _, value := range entry.Fields() {
		if value = reflect.Indirect(value); value.Kind() == reflect.String {
			if prefix := anyPrefix.FindString(value.String()); prefix != "" {
				return a.prefix != "" && prefix != a.prefix
			}
		}
	}
	return false
}

// comparablePart returns a part of an answer without what depends on how a broker stores things.
func comparablePart(part any) any {
	switch p := part.(type) {
	case kmsg.FetchResponse:
		// The order of the partitions decides how many parts a topic has.
		var whole []kmsg.FetchResponseTopic
		for _, part := range p.Topics {
			at := slices.IndexFunc(whole, func(t kmsg.FetchResponseTopic) bool { return t.Topic == part.Topic && t.TopicID == part.TopicID })
			if at < 0 {
				whole = append(whole, part)
			} else {
				whole[at].Partitions = slices.Concat(whole[at].Partitions, part.Partitions)
			}
		}
		p.Topics = whole
		return p
	case kmsg.FetchResponseTopicPartition:
		// Kafka lists them up to the end of the segment.
		var end int64
		for _, b := range readBatches(p.RecordBatches) {
			end = b.Header.FirstOffset + int64(b.Header.LastOffsetDelta) + 1
		}
		p.AbortedTransactions = slices.DeleteFunc(slices.Clone(p.AbortedTransactions),
			func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool { return t.FirstOffset >= end })
		return p
	case kmsg.DescribeLogDirsResponseDirTopic:
		if p.Topic == offsetsLog || p.Topic == txnLog {
			p.Partitions = each(p.Partitions, func(log kmsg.DescribeLogDirsResponseDirTopicPartition) kmsg.DescribeLogDirsResponseDirTopicPartition {
				log.Size = 0
				return log
			})
		}
		return p
	case kmsg.DescribeClientQuotasResponse:
		// An entry has no one field to be known by.
		names := func(entry kmsg.DescribeClientQuotasResponseEntry) []string {
			return slices.Sorted(slices.Values(each(entry.Entity, func(half kmsg.DescribeClientQuotasResponseEntryEntity) string {
				return half.Type + "=" + *cmp.Or(half.Name, new(""))
			})))
		}
		p.Entries = slices.Clone(p.Entries)
		slices.SortFunc(p.Entries, func(x, y kmsg.DescribeClientQuotasResponseEntry) int { return slices.Compare(names(x), names(y)) })
		return p
	case kmsg.DescribeQuorumResponseTopicPartition:
		p.LeaderEpoch, p.HighWatermark = min(p.LeaderEpoch, 1), min(p.HighWatermark, 1)
		return p
	case kmsg.DescribeQuorumResponseTopicPartitionReplicaState:
		p.LogEndOffset = min(p.LogEndOffset, 1)
		return p
	}
	return part
}
