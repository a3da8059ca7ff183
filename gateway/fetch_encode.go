package gateway

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/troupe/troupe/gateway/internal/fetchsession"
	"github.com/troupe/troupe/partitions/catalog"
)

const firstFlexibleFetch = 12

// fetchResponse is encoded by hand because kmsg would copy the records, which
// should go from the page cache to the socket.
type fetchResponse struct {
	version       int16
	code          int16
	session       fetchsession.ID
	readCommitted bool
	topics        []fetchTopic
	// leaders are the brokers that partitions hint at.
	leaders []node
}

type fetchTopic struct {
	name       string
	id         catalog.TopicID
	partitions []fetchPartition
}

func (f *fetchResponse) flexible() bool { return f.version >= firstFlexibleFetch }

func (f *fetchResponse) appendTo(out *output) {
	out.bytes = kbin.AppendInt32(out.bytes, 0) // the throttle time, which depends on the size
	if f.version >= 7 {
		out.bytes = kbin.AppendInt16(out.bytes, f.code)
		out.bytes = kbin.AppendInt32(out.bytes, int32(f.session))
	}
	out.bytes = f.appendLength(out.bytes, len(f.topics))
	for _, topic := range f.topics {
		switch {
		case f.version >= firstFetchByID:
			out.bytes = kbin.AppendUuid(out.bytes, topic.id)
		case f.flexible():
			out.bytes = kbin.AppendCompactString(out.bytes, topic.name)
		default:
			out.bytes = kbin.AppendString(out.bytes, topic.name)
		}
		out.bytes = f.appendLength(out.bytes, len(topic.partitions))
		for i := range topic.partitions {
			p := &topic.partitions[i]
			out.bytes = f.appendPartitionHead(out.bytes, p)
			out.appendRegion(p.fetched.Records)
			out.bytes = f.appendTags(out.bytes, divergingEpochTag(p), currentLeaderTag(p))
		}
		out.bytes = f.appendTags(out.bytes)
	}
	out.bytes = f.appendTags(out.bytes, endpointsTag(f.leaders))
}

// appendPartitionHead appends all that precedes the records, their length included.
func (f *fetchResponse) appendPartitionHead(b []byte, p *fetchPartition) []byte {
	b = kbin.AppendInt32(b, p.index)
	b = kbin.AppendInt16(b, p.code)
	b = kbin.AppendInt64(b, int64(p.fetched.HighWatermark))
	b = kbin.AppendInt64(b, int64(p.fetched.LastStableOffset))
	if f.version >= 5 {
		b = kbin.AppendInt64(b, int64(p.fetched.LogStartOffset))
	}
	abortedTransactions := -1
	if f.readCommitted {
		abortedTransactions = len(p.fetched.Aborted)
	}
	b = f.appendLength(b, abortedTransactions)
	for _, aborted := range p.fetched.Aborted {
		b = f.appendTags(kbin.AppendInt64(kbin.AppendInt64(b, int64(aborted.Producer)), int64(aborted.First)))
	}
	if f.version >= firstFetchFromFollower {
		preferred := catalog.NoBroker
		if p.fetched.Preferred != nil {
			preferred = *p.fetched.Preferred
		}
		b = kbin.AppendInt32(b, int32(preferred))
	}
	// Never null, which librdkafka cannot parse.
	return f.appendLength(b, p.fetched.Records.Size())
}

// appendLength appends the length of an array or of bytes; -1 is null.
func (f *fetchResponse) appendLength(b []byte, n int) []byte {
	if f.flexible() {
		return kbin.AppendUvarint(b, uint32(n+1))
	}
	return kbin.AppendInt32(b, int32(n))
}

// appendTags ends a struct. Each field's tag is its place in the list, and those
// that are nil are left out.
func (f *fetchResponse) appendTags(b []byte, fields ...[]byte) []byte {
	if !f.flexible() {
		return b
	}
	countAt := len(b)
	b = append(b, 0)
	for tag, field := range fields {
		if field != nil {
			b[countAt]++
			b = append(kbin.AppendUvarint(append(b, byte(tag)), uint32(len(field))), field...)
		}
	}
	return b
}

// noTags ends a struct inside a tagged field.
const noTags = 0

func divergingEpochTag(p *fetchPartition) []byte {
	diverged := p.fetched.Diverged
	if diverged == nil {
		return nil
	}
	return append(kbin.AppendInt64(kbin.AppendInt32(nil, int32(diverged.Epoch)), int64(diverged.End)), noTags)
}

func currentLeaderTag(p *fetchPartition) []byte {
	if p.leader == nil {
		return nil
	}
	return append(kbin.AppendInt32(kbin.AppendInt32(nil, int32(p.leader.Leader)), int32(p.leader.LeaderEpoch)), noTags)
}

func endpointsTag(brokers []node) []byte {
	if len(brokers) == 0 {
		return nil
	}
	b := kbin.AppendCompactArrayLen(nil, len(brokers))
	for _, broker := range brokers {
		b = kbin.AppendInt32(b, broker.id)
		b = kbin.AppendCompactString(b, broker.host)
		b = kbin.AppendInt32(b, broker.port)
		b = append(kbin.AppendCompactNullableString(b, broker.rack), noTags)
	}
	return b
}
