package gateway

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

const (
	firstFlexibleProduce = 9
	firstProduceByID     = 13
	// maxProduceEntries bounds the topics and partitions of one request, together.
	maxProduceEntries = 20_000
	// produceEntryCost is about what each of those holds until it is answered. On the
	// wire it may have as few as three bytes.
	produceEntryCost = 512
)

// produceRequest is parsed by hand because it alone may fill a large frame, where
// kmsg's decodeCost would come to gigabytes. Records stay where they were read.
type produceRequest struct {
	transactionalID string
	// anonymous means that the transactional id is null, and not just empty.
	anonymous     bool
	acks          replica.Acks
	timeoutMillis int32
	topics        []produceTopic
	// entries counts the topics and their partitions.
	entries int
}

type produceTopic struct {
	name       string
	id         catalog.TopicID
	partitions []producePartition
}

type producePartition struct {
	index   int32
	records []byte
}

var errManyEntries = errors.New("send smaller ones")

func parseProduce(r *request, maxEntries int) (parsed produceRequest, err error) {
	in := fieldReader{Reader: kbin.Reader{Src: r.body}, flexible: r.flexible, maxEntries: maxEntries}
	parsed.transactionalID, parsed.anonymous = in.nullableText()
	parsed.acks, parsed.timeoutMillis = replica.Acks(in.Int16()), in.Int32()
	parsed.topics = make([]produceTopic, in.count())
	for i := range parsed.topics {
		topic := &parsed.topics[i]
		if r.version >= firstProduceByID {
			topic.id = in.Uuid()
		} else {
			topic.name = in.text()
		}
		topic.partitions = make([]producePartition, in.count())
		for j := range topic.partitions {
			topic.partitions[j] = producePartition{index: in.Int32(), records: in.bytes()}
			in.skipTags()
		}
		in.skipTags()
	}
	in.skipTags()
	parsed.entries = in.entries

	switch {
	case in.entries > maxEntries:
		return produceRequest{}, fmt.Errorf("client %s sent a Produce request for more than %d topics and partitions; %w",
			quote(r.clientID), maxEntries, errManyEntries)
	case !in.Ok():
		return parsed, r.malformed()
	}
	return parsed, nil
}

// fieldReader reads the fields whose encoding depends on the version.
type fieldReader struct {
	kbin.Reader
	flexible bool
	// entries is the sum of the counts that were read.
	entries, maxEntries int
}

// count reads an array's length. Past maxEntries it returns 0.
func (f *fieldReader) count() int {
	var n int32
	if f.flexible {
		n = f.CompactArrayLen()
	} else {
		n = f.ArrayLen()
	}
	if n < 0 {
		f.Span(-1) // No array here may be null, so this fails the reader.
		return 0
	}
	if f.entries += int(n); f.entries > f.maxEntries {
		return 0
	}
	return int(n)
}

// text reads a string, taking null for empty.
func (f *fieldReader) text() string {
	text, _ := f.nullableText()
	return text
}

func (f *fieldReader) nullableText() (text string, null bool) {
	var length int
	if f.flexible {
		length = int(f.Uvarint()) - 1
	} else {
		length = int(f.Int16())
	}
	return string(f.Span(max(length, 0))), length < 0
}

func (f *fieldReader) bytes() []byte {
	if f.flexible {
		return f.CompactNullableBytes()
	}
	return f.NullableBytes()
}

func (f *fieldReader) skipTags() {
	if f.flexible {
		kmsg.SkipTags(&f.Reader)
	}
}
