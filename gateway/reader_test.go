package gateway

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"runtime"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/internal/admission"
)

const testMaxFrame = 100 << 20

func newTestReader(source io.Reader, budget *admission.Budget) *reader {
	return &reader{
		in: bufio.NewReaderSize(source, readAhead), apis: apis, maxFrame: testMaxFrame,
		window: admission.NewWindow(), budget: budget, evict: func(error) {},
	}
}

func frameOf(message kmsg.Request, version int16) []byte {
	message.SetVersion(version)
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, message, 42)
}

func produceOf(records ...[]byte) *kmsg.ProduceRequest {
	topic := kmsg.ProduceRequestTopic{Topic: "orders", TopicID: [16]byte{7}}
	for i, r := range records {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: r})
	}
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 1500, Topics: []kmsg.ProduceRequestTopic{topic}}
}

// announce returns the start of a frame that claims a size, and some of its bytes.
func announce(key kmsg.Key, version int16, size, sent int) []byte {
	frame := kbin.AppendInt16(kbin.AppendInt16(kbin.AppendInt32(nil, int32(size)), int16(key)), version)
	return append(frame, make([]byte, sent-4)...)
}

func readOne(t *testing.T, frame []byte) (*request, error) {
	return newTestReader(bytes.NewReader(frame), admission.NewBudget(-1)).next(t.Context())
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestFramesComeWholeHoweverTheBytesArrive(t *testing.T) {
	var stream []byte
	var sent [][]byte
	for _, size := range []int{0, 1, readAhead - 60, readAhead, firstStep, 10*firstStep + 3, 3 * firstStep} {
		records := make([]byte, size)
		for i := range records {
			records[i] = byte(i % 251)
		}
		sent, stream = append(sent, records), append(stream, frameOf(produceOf(records), 9)...)
	}
	for _, chop := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		frames := newTestReader(chop(bytes.NewReader(stream)), admission.NewBudget(-1))
		for _, records := range sent {
			r, err := frames.next(t.Context())
			require.NoError(t, err)
			require.Equal(t, "tester", r.clientID)
			require.EqualValues(t, 42, r.correlationID)
			parsed, err := parseProduce(r)
			require.NoError(t, err)
			require.True(t, bytes.Equal(records, parsed.topics[0].partitions[0].records))
			r.recycle()
		}
		_, err := frames.next(t.Context())
		require.Equal(t, io.EOF, err)
	}
}

func TestBadFramesAreNamedForWhatTheyAre(t *testing.T) {
	for want, frame := range map[string][]byte{
		"TLS handshake":                  {0x16, 0x03, 0x01, 0x02, 0x00},
		"sent HTTP":                      []byte("GET / HTTP/1.1\r\n"),
		"length is -1":                   {0xff, 0xff, 0xff, 0xff},
		"length is 0":                    {0, 0, 0, 0},
		"raise socket.request.max.bytes": announce(kmsg.Produce, 9, testMaxFrame+1, 4),
		"that API's limit of 1048576":    announce(kmsg.Metadata, 9, listFrame+1, 10),
		"hung up inside a frame of 500":  announce(kmsg.Produce, 9, 500, 100),
		"header of a Metadata":           append(announce(kmsg.Metadata, 1, 10, 8), 0, 99),

		`"tester" sent Vote (key 52) version 1`:   frameOf(kmsg.NewPtrVoteRequest(), 1),
		`"tester" sent Produce (key 0) version 2`: frameOf(produceOf(), 2),
		`"tester" sent Fetch (key 1) version 19`:  frameOf(kmsg.NewPtrFetchRequest(), 19),
		"(key -5) version 0":                      announce(-5, 0, 10, 10),
	} {
		_, err := readOne(t, frame)
		require.ErrorContains(t, err, want)
		require.False(t, isRoutine(err), "%v must be logged", err)
	}
}

func TestFrameCostsOnlyTheBytesThatCame(t *testing.T) {
	for _, sent := range []int{minFrame, readAhead, 1 << 20} {
		frame := announce(kmsg.Produce, 9, testMaxFrame, sent)
		cost := allocatedBy(func() {
			_, err := readOne(t, frame)
			require.ErrorContains(t, err, "hung up")
		})
		require.Less(t, cost, uint64(5*sent+2*firstStep))
	}
}

// pipeReader reads one request from a client that sends frame and then stalls.
func pipeReader(t *testing.T, budget *admission.Budget, frame []byte) <-chan error {
	client, server := net.Pipe()
	ctx, cancel := context.WithCancelCause(t.Context())
	context.AfterFunc(ctx, func() { _ = server.Close() })
	frames := newTestReader(server, budget)
	frames.evict = cancel
	go func() { _, _ = client.Write(frame) }()
	outcome := make(chan error, 1)
	go func() {
		r, err := frames.next(ctx)
		if err == nil {
			r.release()
		} else if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		outcome <- err
	}()
	synctest.Wait()
	return outcome
}

func TestStalledFrameIsEvictedOnlyWhenOthersNeedItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := admission.NewBudget(1 << 20)
		stalled := pipeReader(t, budget, announce(kmsg.Produce, 9, testMaxFrame, 1<<20))
		time.Sleep(10 * arrivalPatience)
		require.NoError(t, <-pipeReader(t, budget, frameOf(kmsg.NewPtrMetadataRequest(), 9)))
		require.Empty(t, stalled)

		require.NoError(t, <-pipeReader(t, budget, frameOf(produceOf(make([]byte, 100)), 9)))
		require.ErrorContains(t, <-stalled, "raise queued.max.request.bytes")
	})
}

func TestProduceIsParsedAsKmsgEncodesItAtEveryVersion(t *testing.T) {
	row := findAPI(apis, kmsg.Produce)
	for version := row.oldest; version <= row.newest; version++ {
		message := produceOf([]byte("first"), nil, []byte("third"))
		message.TransactionID = new("etl")
		message.UnknownTags.Set(9, []byte("x"))
		message.Topics[0].UnknownTags.Set(9, []byte("y"))
		message.Topics[0].Partitions[0].UnknownTags.Set(9, []byte("z"))
		r, err := readOne(t, frameOf(message, version))
		require.NoError(t, err)

		topic := produceTopic{name: "orders", partitions: []producePartition{{0, []byte("first")}, {1, nil}, {2, []byte("third")}}}
		if version >= firstProduceByID {
			topic.name, topic.id = "", [16]byte{7}
		}
		parsed, err := parseProduce(r)
		require.NoError(t, err)
		require.Equal(t, produceRequest{transactionalID: "etl", acks: -1, timeoutMillis: 1500, topics: []produceTopic{topic}}, parsed)

		for r.body = r.body[:len(r.body)-1]; len(r.body) > 0; r.body = r.body[:len(r.body)-1] {
			_, err := parseProduce(r)
			require.ErrorContains(t, err, "malformed", "version %d cut to %d bytes", version, len(r.body))
		}
	}
}

func TestProduceWithCountlessPartitionsIsRefusedBeforeItCosts(t *testing.T) {
	r, err := readOne(t, frameOf(produceOf(make([][]byte, maxProduceEntries)...), 9))
	require.NoError(t, err)
	require.Less(t, allocatedBy(func() { _, err = parseProduce(r) }), uint64(r.size))
	require.ErrorContains(t, err, "more than 20000 topics and partitions")
}
