package protocol

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const clientID = "protocol-test"

// served is Kafka 4.4's range for each API.
var served = map[kmsg.Key][2]int16{
	kmsg.Produce: {3, 13}, kmsg.Fetch: {4, 18}, kmsg.ListOffsets: {1, 11}, kmsg.Metadata: {0, 13},
	kmsg.FindCoordinator: {0, 6}, kmsg.ApiVersions: {0, 5}, kmsg.CreateTopics: {2, 7}, kmsg.DeleteTopics: {1, 6},
	kmsg.InitProducerID: {0, 5}, kmsg.OffsetForLeaderEpoch: {2, 4}, kmsg.DescribeConfigs: {1, 4},
	kmsg.IncrementalAlterConfigs: {0, 1}, kmsg.DescribeCluster: {0, 2}, kmsg.DeleteRecords: {0, 2},
	kmsg.CreatePartitions: {0, 3}, kmsg.AlterConfigs: {0, 2}, kmsg.ListConfigResources: {0, 1}, kmsg.DescribeTopicPartitions: {0, 0},
	kmsg.DescribeLogDirs: {1, 5}, kmsg.ElectLeaders: {0, 2}, kmsg.DescribeQuorum: {0, 2},
	kmsg.DescribeACLs: {1, 3}, kmsg.CreateACLs: {1, 3}, kmsg.DeleteACLs: {1, 3}, kmsg.SASLHandshake: {0, 1}, kmsg.SASLAuthenticate: {0, 2},
	kmsg.DescribeUserSCRAMCredentials: {0, 0}, kmsg.AlterUserSCRAMCredentials: {0, 0}, kmsg.DescribeClientQuotas: {0, 1}, kmsg.AlterClientQuotas: {0, 1},
	kmsg.AlterPartitionAssignments: {0, 1}, kmsg.ListPartitionReassignments: {0, 0}, kmsg.UnregisterBroker: {0, 0},

	kmsg.JoinGroup: {0, 9}, kmsg.SyncGroup: {0, 5}, kmsg.Heartbeat: {0, 4}, kmsg.LeaveGroup: {0, 5},
	kmsg.OffsetCommit: {2, 10}, kmsg.OffsetFetch: {1, 10}, kmsg.OffsetDelete: {0, 0},
	kmsg.ListGroups: {0, 5}, kmsg.DescribeGroups: {0, 6}, kmsg.DeleteGroups: {0, 3},
	kmsg.ConsumerGroupHeartbeat: {0, 1}, kmsg.ConsumerGroupDescribe: {0, 1},

	kmsg.AddPartitionsToTxn: {0, 5}, kmsg.AddOffsetsToTxn: {0, 4}, kmsg.EndTxn: {0, 5}, kmsg.TxnOffsetCommit: {0, 6},
	kmsg.WriteTxnMarkers: {1, 2}, kmsg.DescribeTransactions: {0, 0}, kmsg.ListTransactions: {0, 2}, kmsg.DescribeProducers: {0, 0},
}

// eachVersion runs a subtest, in turn, for every version of an API.
func eachVersion(t *testing.T, key kmsg.Key, test func(t *testing.T, version int16)) {
	for version := served[key][0]; version <= served[key][1]; version++ {
		t.Run(fmt.Sprintf("v%d", version), func(t *testing.T) { test(t, version) })
	}
}

// at sets a request's version.
func at[R kmsg.Request](version int16, request R) R {
	request.SetVersion(version)
	return request
}

func newest[R kmsg.Request](request R) R { return at(served[kmsg.Key(request.Key())][1], request) }

// conn is a raw connection to one broker.
type conn struct {
	*net.TCPConn
	t    *testing.T
	last int32
	// awaited are the requests that are owed a reply, oldest first.
	awaited []sent
}

type sent struct {
	correlationID int32
	request       kmsg.Request
}

// dial connects to a broker, counting from 1.
func (c *cluster) dial(t *testing.T, broker int) *conn { return dial(t, c.Addrs()[broker-1]) }

func dial(t *testing.T, address string) *conn {
	socket, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	require.NoError(t, socket.SetDeadline(time.Now().Add(patience)))
	return &conn{TCPConn: socket.(*net.TCPConn), t: t}
}

// frames encodes requests, and expects a reply to each but those with acks=0.
func (c *conn) frames(requests ...kmsg.Request) (frames []byte) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))
	for _, request := range requests {
		c.last++
		frames = append(frames, formatter.AppendRequest(nil, request, c.last)...)
		if produce, ok := request.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			c.awaited = append(c.awaited, sent{c.last, request})
		}
	}
	return frames
}

func (c *conn) write(frames []byte) {
	c.t.Helper()
	_, err := c.Write(frames)
	require.NoError(c.t, err)
}

// send writes requests all at once.
func (c *conn) send(requests ...kmsg.Request) { c.write(c.frames(requests...)) }

// receive reads the reply to the oldest request. The reply must be, byte for byte,
// what kmsg makes of its contents.
func receive[R kmsg.Response](c *conn) R {
	c.t.Helper()
	asked := c.awaited[0]
	c.awaited = c.awaited[1:]
	var size int32
	require.NoError(c.t, binary.Read(c, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	require.NoError(c.t, err)
	require.Equal(c.t, asked.correlationID, int32(binary.BigEndian.Uint32(frame)), "correlation id")

	body, response := frame[4:], asked.request.ResponseKind()
	if response.IsFlexible() && kmsg.Key(response.Key()) != kmsg.ApiVersions {
		require.Zero(c.t, body[0], "header tags")
		body = body[1:]
	}
	require.NoError(c.t, response.ReadFrom(body))
	require.True(c.t, bytes.Equal(body, response.AppendTo(nil)), "the reply is not in canonical form")
	return response.(R)
}

func ask[R kmsg.Response](c *conn, request kmsg.Request) R {
	c.t.Helper()
	c.send(request)
	return receive[R](c)
}

// requireOpen shows that the connection still serves.
func (c *conn) requireOpen() {
	c.t.Helper()
	require.Zero(c.t, ask[*kmsg.ApiVersionsResponse](c, kmsg.NewPtrApiVersionsRequest()).ErrorCode)
}

// requireClosed shows that the broker hangs up without another byte.
func (c *conn) requireClosed() {
	c.t.Helper()
	n, err := c.Read(make([]byte, 1))
	require.Zero(c.t, n, "the broker replied")
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded)
}

// requireQuiet shows that nothing arrives for a moment.
func (c *conn) requireQuiet() {
	c.t.Helper()
	require.NoError(c.t, c.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	_, err := c.Read(make([]byte, 1))
	require.ErrorIs(c.t, err, os.ErrDeadlineExceeded)
	require.NoError(c.t, c.SetReadDeadline(time.Now().Add(patience)))
}

// requireCode compares by name; nil stands for success.
func requireCode(t *testing.T, want *kerr.Error, got int16, context ...any) {
	t.Helper()
	name := func(code *kerr.Error) string {
		if code == nil {
			return "NONE"
		}
		return code.Message
	}
	require.Equal(t, name(want), name(kerr.TypedErrorForCode(got)), context...)
}
