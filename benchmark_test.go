package troupe_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// These follow a request through three brokers. Their client allocates nothing, so the counts are the brokers'.

func BenchmarkProduce(b *testing.B) {
	for _, records := range []int{1, 15, 250} {
		b.Run(fmt.Sprint("records=", records), func(b *testing.B) {
			leader := dialLeader(b)
			request := produceOf(records)
			b.SetBytes(int64(records) << 10)
			b.ReportAllocs()
			leader.repeat(b, request)
			require.EqualValues(b, (b.N-1)*records, decode[*kmsg.ProduceResponse](b, request, leader.reply).Topics[0].Partitions[0].BaseOffset)
		})
	}
}

func BenchmarkFetch(b *testing.B) {
	for _, records := range []int{1, 250} {
		b.Run(fmt.Sprint("records=", records), func(b *testing.B) {
			leader := dialLeader(b)
			leader.exchange(b, frameOf(produceOf(records)))
			request, wanted := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
			request.Version, wanted.PartitionMaxBytes = 11, 1<<20
			request.Topics = []kmsg.FetchRequestTopic{{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
			b.SetBytes(int64(records) << 10)
			b.ReportAllocs()
			leader.repeat(b, request)
			require.Greater(b, len(decode[*kmsg.FetchResponse](b, request, leader.reply).Topics[0].Partitions[0].RecordBatches), records<<10)
		})
	}
}

// produceOf returns a batch of records of 1 KiB, for acks=all.
func produceOf(records int) *kmsg.ProduceRequest {
	batch := batchtest.Build(batchtest.Spec{Values: slices.Repeat([]string{strings.Repeat("v", 1<<10)}, records)})
	return &kmsg.ProduceRequest{Version: 8, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
}

// bareClient speaks versions that have no tagged fields.
type bareClient struct {
	net.Conn
	reply []byte
}

func dialLeader(b *testing.B) *bareClient {
	cluster, err := troupe.Start(b.Context(), troupe.Config{Topics: []troupe.Topic{{Name: "t"}}})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, cluster.Close()) })
	dial := func(address string) *bareClient {
		socket, err := net.Dial("tcp", address)
		require.NoError(b, err)
		b.Cleanup(func() { _ = socket.Close() })
		return &bareClient{Conn: socket, reply: make([]byte, 1<<20)}
	}
	first, request := dial(cluster.Addrs()[0]), &kmsg.MetadataRequest{Version: 8, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}
	first.exchange(b, frameOf(request))
	return dial(cluster.Addrs()[decode[*kmsg.MetadataResponse](b, request, first.reply).Topics[0].Partitions[0].Leader-1])
}

func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)
}

func (c *bareClient) repeat(b *testing.B, request kmsg.Request) {
	frame := frameOf(request)
	for b.Loop() {
		c.exchange(b, frame)
	}
}

func (c *bareClient) exchange(b *testing.B, frame []byte) {
	_, err := c.Write(frame)
	if err == nil {
		_, err = io.ReadFull(c, c.reply[:4])
	}
	if err == nil {
		c.reply = c.reply[:binary.BigEndian.Uint32(c.reply[:4])]
		_, err = io.ReadFull(c, c.reply)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func decode[Response kmsg.Response](b *testing.B, request kmsg.Request, reply []byte) Response {
	const correlationID = 4
	response := request.ResponseKind()
	require.NoError(b, response.ReadFrom(reply[correlationID:]))
	return response.(Response)
}
