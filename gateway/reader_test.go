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
	"github.com/troupe/troupe/gateway/internal/sasl"
	"github.com/troupe/troupe/partitions/config"
)

const testMaxFrame = 100 << 20

func newTestReader(source io.Reader, memory *memory) *reader {
	return &reader{
		in: bufio.NewReaderSize(source, readAhead), setDeadline: func(time.Time) error { return nil },
		apis: apis, maxFrame: testMaxFrame, window: admission.NewWindow(), memory: memory, protocol: config.Plaintext,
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
	return newTestReader(bytes.NewReader(frame), newMemory(-1)).next(t.Context())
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
		frames := newTestReader(chop(bytes.NewReader(stream)), newMemory(-1))
		for _, records := range sent {
			r, err := frames.next(t.Context())
			require.NoError(t, err)
			require.Equal(t, "tester", r.clientID)
			require.EqualValues(t, 42, r.correlationID)
			parsed, err := parseProduce(r, maxProduceEntries)
			require.NoError(t, err)
			require.True(t, bytes.Equal(records, parsed.topics[0].partitions[0].records))
			r.Refuse()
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
		require.Less(t, cost, uint64(2*growth*sent+2*firstStep))
	}
}

// piped is a connection whose reader gives back each request as soon as it has it.
type piped struct {
	client net.Conn
	// outcomes has one for each request, and then what ended the connection.
	outcomes chan error
}

func newPiped(t *testing.T, memory *memory) piped {
	client, server := net.Pipe()
	context.AfterFunc(t.Context(), func() { _ = server.Close() })
	frames, outcomes := newTestReader(server, memory), make(chan error, 100)
	frames.setDeadline = server.SetReadDeadline
	go func() {
		for {
			r, err := frames.next(t.Context())
			if outcomes <- err; err != nil {
				return
			}
			r.Refuse()
			frames.window.Leave(admission.Load{Requests: 1, Bytes: r.load})
		}
	}()
	return piped{client, outcomes}
}

// send returns once the reader can get no further without time passing.
func (p piped) send(frame []byte) piped {
	go func() { _, _ = p.client.Write(frame) }()
	synctest.Wait()
	return p
}

func (p piped) requireServed(t *testing.T) {
	t.Helper()
	require.Len(t, p.outcomes, 1)
	require.NoError(t, <-p.outcomes)
}

func TestSlowFrameIsEvictedOnlyWhenOthersNeedItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := newMemory(-1)
		slow := newPiped(t, memory).send(announce(kmsg.Produce, 9, testMaxFrame, 1<<20))
		time.Sleep(10 * arrivalPatience)
		require.Empty(t, slow.outcomes)

		next := newPiped(t, memory).send(frameOf(produceOf(make([]byte, admission.WindowBytes)), 9))
		require.Empty(t, next.outcomes)
		for len(slow.outcomes) == 0 {
			slow.send([]byte{0}) // A trickle does not save it.
			time.Sleep(arrivalPatience / 20)
		}
		require.ErrorContains(t, <-slow.outcomes, "while other frames were waiting for memory")
		require.NoError(t, <-next.outcomes)
	})
}

func TestStalledFramesDelayOnlyTheirLike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, large := newMemory(128<<20), frameOf(produceOf(make([]byte, 1<<20)), 9)
		for range 10 {
			newPiped(t, memory).send(announce(kmsg.Produce, 9, testMaxFrame, 2*readAhead))
		}
		regular := newPiped(t, memory).send(large)
		regular.requireServed(t)

		for range 200 {
			newPiped(t, memory).send(large[:2*readAhead])
		}
		require.True(t, memory.unfamiliarFrames.Contended())
		regular.send(large).requireServed(t)
		newPiped(t, memory).send(frameOf(produceOf(make([]byte, firstStep/2)), 9)).requireServed(t)

		// A new connection's large frame is their like, and gets its turn as they are closed.
		require.NoError(t, <-newPiped(t, memory).send(large).outcomes)
	})
}

func TestDenseProduceRequestsWaitApartFromOrdinaryOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, dense := newMemory(1), frameOf(produceOf(make([][]byte, 1000)...), 9)
		greedy := newPiped(t, memory).send(dense)
		greedy.requireServed(t)

		var others admission.Claim
		memory.decoded.Charge(&others, 1<<30)
		require.Empty(t, greedy.send(dense).outcomes)
		require.Empty(t, newPiped(t, memory).send(dense).outcomes)
		newPiped(t, memory).send(frameOf(produceOf([]byte("records")), 9)).requireServed(t)
		others.Release()
		require.NoError(t, <-greedy.outcomes)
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
		parsed, err := parseProduce(r, maxProduceEntries)
		require.NoError(t, err)
		require.Equal(t, produceRequest{transactionalID: "etl", acks: -1, timeoutMillis: 1500, topics: []produceTopic{topic}, entries: 4}, parsed)

		for r.body = r.body[:len(r.body)-1]; len(r.body) > 0; r.body = r.body[:len(r.body)-1] {
			_, err := parseProduce(r, maxProduceEntries)
			require.ErrorContains(t, err, "malformed", "version %d cut to %d bytes", version, len(r.body))
		}
	}
}

func TestProduceWithCountlessPartitionsIsRefusedBeforeItCosts(t *testing.T) {
	frame := frameOf(produceOf(make([][]byte, maxProduceEntries)...), 9)
	var err error
	require.Less(t, allocatedBy(func() { _, err = readOne(t, frame) }), uint64(4*len(frame)))
	require.ErrorContains(t, err, "more than 20000 topics and partitions")
}

func TestAStrangerTakesNothingOfTheBudgets(t *testing.T) {
	// With no budget at all, whatever asks for a share panics.
	d := newTestReader(bytes.NewReader(announce(kmsg.SASLAuthenticate, 0, loginFrame, loginFrame)), new(memory))
	d.session = sasl.NewSession(&config.Listener{Mechanisms: []string{"PLAIN"}})
	require.NoError(t, d.session.Handshake("PLAIN", false, time.Now()))
	r, err := d.next(t.Context())
	require.NoError(t, err)
	require.True(t, r.costlyToDecode())
}

func TestOnlyAFirstProduceInheritsADebtAndForABoundedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for debt, wait := range map[time.Duration]time.Duration{0: 0, time.Second: time.Second, time.Hour: maxInheritedWait} {
			d := newTestReader(bytes.NewReader(bytes.Repeat(frameOf(produceOf([]byte("batch")), 9), 2)), newMemory(-1))
			d.debt = func(clientID string) time.Duration {
				require.Equal(t, "tester", clientID)
				return debt
			}
			began := time.Now()
			for range 2 {
				_, err := d.next(t.Context())
				require.NoError(t, err)
				require.Equal(t, wait, time.Since(began))
			}
		}
	})
}
