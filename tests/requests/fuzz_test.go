// Package requests fuzzes a running broker with well-formed requests of every API.
package requests

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe"
)

// patience is reached only by a test that fails.
const patience = 30 * time.Second

// FuzzRequests requires a reply in canonical form to each request, and that the
// broker logs no error, as it would for an actor that failed. Inputs share the
// broker, so a failure may need those that came before it.
func FuzzRequests(f *testing.F) {
	var failure firstLine
	cluster, err := troupe.Start(f.Context(), troupe.Config{
		Brokers: 1, Logger: slog.New(slog.NewTextHandler(&failure, &slog.HandlerOptions{Level: slog.LevelError})),
		Settings: map[string]string{
			"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "1",
			"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
		},
	})
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, cluster.Close()) })
	address := cluster.Addrs()[0]
	served := ask(f, address, kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse).ApiKeys
	served[kmsg.Produce].MinVersion = 3 // Like Kafka, the broker lists older versions that it does not serve.

	// A seed's requests have the usual value in every field.
	seed := func(keys ...kmsg.Key) {
		var input []byte
		for _, key := range keys {
			one := make([]byte, 256)
			one[0] = byte(slices.IndexFunc(served, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == int16(key) }))
			a := newAuthor(one)
			a.request(served)
			input = append(input, one[:len(one)-len(a.choices)]...)
		}
		f.Add(input)
	}
	for _, api := range served {
		seed(kmsg.FindCoordinator, kmsg.Key(api.ApiKey))
	}
	seed(kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.DeleteRecords)
	seed(kmsg.JoinGroup, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.OffsetCommit, kmsg.LeaveGroup)
	seed(kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupHeartbeat, kmsg.OffsetCommit, kmsg.ConsumerGroupDescribe, kmsg.LeaveGroup)
	seed(kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn)

	f.Fuzz(func(t *testing.T, input []byte) {
		// Asking for these makes them, if they are not there.
		a := newAuthor(input)
		ask(t, address, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1, CoordinatorKey: "x"})
		a.learn(reflect.ValueOf(ask(t, address, &kmsg.MetadataRequest{
			Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}},
		})), "")
		for count := 0; len(a.choices) > 0 && count < 8; count++ {
			request := a.request(served)
			t.Logf("%T %.600s", request, fmt.Sprintf("%+v", request))
			a.learn(reflect.ValueOf(ask(t, address, request)), "")
		}
		if line := failure.Load(); line != nil {
			t.Fatalf("the broker logged %s", *line)
		}
	})
}

type firstLine struct{ atomic.Pointer[string] }

func (l *firstLine) Write(line []byte) (int, error) {
	l.CompareAndSwap(nil, new(string(line)))
	return len(line), nil
}

// ask returns nil if a request may go unanswered, and does.
func ask(t testing.TB, address string, request kmsg.Request) kmsg.Response {
	socket, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer socket.Close()
	require.NoError(t, socket.(*net.TCPConn).SetLinger(0)) // Or the ports would run out.

	wait := patience
	switch request := request.(type) {
	case *kmsg.FetchRequest, *kmsg.JoinGroupRequest, *kmsg.SyncGroupRequest:
		wait = 20 * time.Millisecond // They wait for other clients.
	case *kmsg.ProduceRequest:
		if request.Acks == 0 {
			wait = time.Millisecond
		}
	}
	frame := new(kmsg.RequestFormatter).AppendRequest(nil, request, 7)
	if len(frame) > 128<<10 {
		return nil // The broker may hang up on a frame of this size.
	}
	_, err = socket.Write(frame)
	require.NoError(t, err)
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(wait)))
	var header struct{ Size, CorrelationID int32 }
	err = binary.Read(socket, binary.BigEndian, &header)
	if wait < patience && errors.Is(err, os.ErrDeadlineExceeded) || wait == time.Millisecond && err != nil {
		return nil
	}
	require.NoError(t, err)
	require.EqualValues(t, 7, header.CorrelationID)
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(patience)))
	body, response := make([]byte, header.Size-4), request.ResponseKind()
	_, err = io.ReadFull(socket, body)
	require.NoError(t, err)
	if response.IsFlexible() && request.Key() != int16(kmsg.ApiVersions) {
		body = body[1:] // The header's tags.
	}
	require.NoError(t, response.ReadFrom(body))
	require.True(t, bytes.Equal(body, response.AppendTo(nil)), "the reply is not in canonical form")
	return response
}
