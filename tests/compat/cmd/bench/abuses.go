package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// An abuse is what each greedy connection does.
type abuse struct {
	name string
	// prepare returns a function that ends only when its connection does.
	prepare func() misbehaviour
}

type misbehaviour func(*connection)

const hugeFrame = 100 * mebibyte

var abuses = []abuse{
	{"Announce 100 MiB and stall", partOfFrame(hugeFrame, 16<<10, 0)},
	{"Announce 100 MiB and trickle", partOfFrame(hugeFrame, hugeFrame-1, 100*time.Millisecond)},
	{"Stream all but the end of 100 MiB", partOfFrame(hugeFrame, hugeFrame-1, 0)},
	{"Stream all but the end of 1 MiB", partOfFrame(mebibyte, mebibyte-1, 0)},
	{"Announce 1 MiB and trickle", partOfFrame(mebibyte, mebibyte-1, 200*time.Millisecond)},
	{"Never read Metadata", neverRead(func() kmsg.Request { return &kmsg.MetadataRequest{Version: 9} })},
	{"Never read DescribeConfigs", neverRead(everyConfig)},
	{"Never read Fetch", neverRead(func() kmsg.Request { return fetchFrom(politeTopic, 1) })},
	{"Never read Produce", neverRead(func() kmsg.Request { return produceTo("missing", 19_000, nil) })},
	{"Long polls of 1,000 partitions", neverRead(func() kmsg.Request { return fetchFrom(wideTopic, greedyPartitions) })},
	{"Decompression bombs", neverRead(func() kmsg.Request { return produceTo(wideTopic, 1, bomb()) })},
}

const (
	politeTopic = "polite"
	wideTopic   = "wide"
	// smallTopics is how many there are to describe the configs of.
	smallTopics = 200
)

func smallTopic(number int) string { return fmt.Sprint("small-", number) }

// createGreedTopics puts every partition on one broker alone.
func createGreedTopics(ctx context.Context, b *cluster.Broker) error {
	request := &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: int32(time.Minute.Milliseconds())}
	add := func(name string, partitions int32) {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
		for index := range partitions {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: index, Replicas: []int32{b.ID}})
		}
		request.Topics = append(request.Topics, topic)
	}
	add(politeTopic, 1)
	add(wideTopic, greedyPartitions)
	for number := range smallTopics {
		add(smallTopic(number), 1)
	}
	c, err := dial(ctx, b.Addr)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.during(ctx, func() error {
		response, err := call[*kmsg.CreateTopicsResponse](c, request)
		for _, topic := range response.Topics {
			err = errors.Join(err, kerr.ErrorForCode(topic.ErrorCode))
		}
		return err
	})
}

// dialNarrow keeps the client's socket buffers small. On a machine of its own they
// would take nothing from the broker's.
func dialNarrow(ctx context.Context, addr string) (*connection, error) {
	c, err := dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	socket := c.Conn.(*net.TCPConn)
	return c, errors.Join(socket.SetReadBuffer(32<<10), socket.SetWriteBuffer(128<<10))
}

// keepAt misbehaves until ctx ends, on a new connection whenever the broker closes one.
func keepAt(ctx context.Context, c *connection, misbehave misbehaviour) (err error) {
	for addr := c.RemoteAddr().String(); err == nil; c, err = dialNarrow(ctx, addr) {
		_ = c.during(ctx, func() error { // The next dial fails too if ctx has ended.
			misbehave(c)
			return c.Close()
		})
	}
	return err
}

// partOfFrame announces a Produce request, and sends so many of its bytes, with a
// pause after every 16 KiB.
func partOfFrame(size, sent int, pause time.Duration) func() misbehaviour {
	return func() misbehaviour {
		// Zeros make its key Produce's.
		length, zeros := binary.BigEndian.AppendUint32(nil, uint32(size)), make([]byte, 16<<10)
		return func(c *connection) {
			_, err := c.Write(length)
			for left := sent; left > 0 && err == nil; left -= len(zeros) {
				_, err = c.Write(zeros[:min(left, len(zeros))])
				time.Sleep(pause)
			}
			_, _ = io.Copy(io.Discard, c) // This waits for the broker to hang up.
		}
	}
}

func neverRead(request func() kmsg.Request) func() misbehaviour {
	return func() misbehaviour {
		frame := formatter.AppendRequest(nil, request(), 0)
		frames := slices.Repeat(frame, max(16<<10/len(frame), 1))
		return func(c *connection) {
			for err := error(nil); err == nil; {
				_, err = c.Write(frames)
			}
		}
	}
}

func everyConfig() kmsg.Request {
	request := &kmsg.DescribeConfigsRequest{Version: 3, IncludeSynonyms: true, IncludeDocumentation: true}
	for number := range smallTopics {
		request.Resources = append(request.Resources,
			kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: smallTopic(number)})
	}
	return request
}

// fetchFrom reads from the start, and waits for as long as it may if there is nothing.
func fetchFrom(topic string, partitions int32) kmsg.Request {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = 11, 1, math.MaxInt32
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for index := range partitions {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.PartitionMaxBytes = index, math.MaxInt32
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	return request
}

func produceTo(topic string, times int, records []byte) kmsg.Request {
	partitions := slices.Repeat([]kmsg.ProduceRequestTopicPartition{{Records: records}}, times)
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: partitions}}}
}

// bomb is 65 records of a mebibyte, in gzip, which declares no size up front. So it
// is refused only once it has been decompressed as far as the limit.
func bomb() []byte {
	const count, lengthEnd, checksumEnd = 65, 12, 21
	record := kmsg.Record{Value: make([]byte, mebibyte)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	compressor, _ := kgo.DefaultCompressor(kgo.GzipCompression()) // It knows its own codecs.
	records, codec := compressor.Compress(new(bytes.Buffer), slices.Repeat(record.AppendTo(nil), count))

	b := kmsg.RecordBatch{Magic: 2, Attributes: int16(codec), LastOffsetDelta: count - 1, ProducerID: -1, NumRecords: count, Records: records}
	encoded := b.AppendTo(nil)
	b.Length, b.CRC = int32(len(encoded)-lengthEnd), int32(crc32.Checksum(encoded[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}
