package gateway

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/internal/admission"
	"github.com/troupe/troupe/internal/fuzztest"
	"github.com/troupe/troupe/partitions/replica"
)

// FuzzFrames requires the reader to cut any stream where its lengths say, however
// the bytes arrive, and holds it and kmsg to the stated cost.
func FuzzFrames(f *testing.F) {
	for _, row := range apis {
		f.Add(slices.Concat(frameOf(row.key.Request(), row.oldest), frameOf(row.key.Request(), row.newest)), row.key%2 == 0)
	}
	f.Add(frameOf(produceOf(make([]byte, readAhead)), 13), false)
	f.Add(frameOf(kmsg.NewPtrApiVersionsRequest(), 99), false)
	f.Add(announce(kmsg.Produce, 9, testMaxFrame, 100), false)
	f.Add(append(announce(kmsg.Metadata, 9, 16, 11), 0xff, 0xff, 0xff, 0xff, 0x07), false)
	f.Add([]byte("GET / HTTP/1.1\r\n"), true)

	f.Fuzz(func(t *testing.T, stream []byte, trickles bool) {
		var source io.Reader = bytes.NewReader(stream)
		if trickles {
			source = iotest.OneByteReader(source)
		}
		frames := newTestReader(source, newMemory(-1))
		for {
			var (
				r   *request
				err error
			)
			require.Less(t, fuzztest.Allocated(func() { r, err = frames.next(t.Context()) }), 100*len(stream)+4*firstStep)
			if err != nil {
				require.True(t, len(stream) < lengthSize || !isRoutine(err), "%v must be logged", err)
				return
			}
			frame := stream[lengthSize:][:binary.BigEndian.Uint32(stream)]
			stream = stream[lengthSize+len(frame):]
			require.Equal(t, frame, r.buffer.Bytes)
			require.True(t, bytes.HasSuffix(frame, r.body))
			require.True(t, bytes.HasPrefix(frame[minFrame:], []byte(r.clientID)))
			require.EqualValues(t, int32(binary.BigEndian.Uint32(frame[4:])), r.correlationID)

			if r.api.serves(r.version) {
				message := r.api.key.Request()
				message.SetVersion(r.version)
				require.Less(t, fuzztest.Allocated(func() { _ = message.ReadFrom(r.body) }), decodeCost*max(r.size, readAhead))
			}
			frames.window.Leave(admission.Load{Requests: 1, Bytes: r.load})
			r.Refuse()
		}
	})
}

// FuzzProduce holds our parser of Produce to kmsg's.
func FuzzProduce(f *testing.F) {
	row := findAPI(apis, kmsg.Produce)
	for version := row.oldest; version <= row.newest; version++ {
		message := produceOf([]byte("records"), nil)
		message.Version, message.TransactionID = version, new("etl")
		message.Topics[0].UnknownTags.Set(9, []byte("y"))
		f.Add(message.AppendTo(nil), uint8(version-row.oldest))
	}
	f.Fuzz(func(t *testing.T, body []byte, choice uint8) {
		version := row.oldest + int16(choice)%(row.newest-row.oldest+1)
		parse := func(body []byte) (produceRequest, error) {
			return parseProduce(&request{api: row, version: version, flexible: row.flexible(version), body: body}, maxProduceEntries)
		}
		var (
			ours produceRequest
			err  error
		)
		require.Less(t, fuzztest.Allocated(func() { ours, err = parse(body) }), 64<<10+100*len(body))
		theirs := &kmsg.ProduceRequest{Version: version}
		if theirs.ReadFrom(body) != nil {
			// Only we take a null for a topic's name, which then names no topic.
			require.True(t, err != nil || slices.ContainsFunc(ours.topics, func(topic produceTopic) bool { return topic.name == "" && version < firstProduceByID }))
			return
		}
		want, entries := produceRequest{acks: replica.Acks(theirs.Acks), timeoutMillis: theirs.TimeoutMillis, topics: []produceTopic{}}, 0
		if theirs.TransactionID != nil {
			want.transactionalID = *theirs.TransactionID
		}
		for _, topic := range theirs.Topics {
			partitions := []producePartition{}
			for _, partition := range topic.Partitions {
				partitions = append(partitions, producePartition{partition.Partition, partition.Records})
			}
			want.topics, entries = append(want.topics, produceTopic{topic.Topic, topic.TopicID, partitions}), entries+1+len(partitions)
		}
		if err != nil && entries <= maxProduceEntries {
			// Only kmsg takes a null array, which it then writes as an empty one.
			ours, err = parse(theirs.AppendTo(nil))
			require.True(t, len(want.topics) == 0 || slices.ContainsFunc(want.topics, func(topic produceTopic) bool { return len(topic.partitions) == 0 }))
		}
		if entries <= maxProduceEntries {
			require.NoError(t, err)
			want.entries = entries
			require.Equal(t, want, ours)
		}
	})
}
