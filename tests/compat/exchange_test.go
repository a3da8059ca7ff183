package compat_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const recordsPerWriter = 20

// anHourAgo stamps records before any broker would, and too lately for retention to take them.
var anHourAgo = time.Now().Add(-time.Hour).UnixMilli()

func TestClientsReadOneAnothersRecordsInEveryCodec(t *testing.T) {
	ctx, c := start(t, subject)
	exchange(t, ctx, c)
}

// exchange gives each client a partition for each codec, and then has every
// client read them all.
func exchange(t *testing.T, ctx context.Context, c *cluster.Cluster) {
	v := venue{c, startJVM(t, ctx, c), "exchange", int32(len(clients) * len(codecNames)), recordsPerWriter}
	require.NoError(t, c.CreateTopic(ctx, v.topic, v.partitions, nil))

	var written []record
	began := time.Now().UnixMilli()
	for i, writer := range clients {
		for codec := range codec(len(codecNames)) {
			partition := int32(i*len(codecNames)) + int32(codec)
			records := samples(partition, fmt.Sprintf("%s in %s", writer.name, codec))
			written = append(written, records...)
			t.Run(fmt.Sprintf("%s writes %s", writer.name, codec), func(t *testing.T) {
				writer.write(t, ctx, v, codec, records)
				requireStoredCodec(t, ctx, v, partition, codec)
			})
		}
	}
	if t.Failed() {
		return // Readers would wait for records that never came.
	}
	ended := time.Now().UnixMilli()

	// Where the writer chose the timestamp, the first reader's answer binds the rest.
	stamped := map[int]bool{}
	for _, reader := range clients {
		t.Run(reader.name+" reads", func(t *testing.T) {
			read := reader.read(t, ctx, v)
			require.Equal(t, len(written), len(read), "number of records")
			slices.SortStableFunc(read, func(a, b record) int { return cmp.Compare(a.Partition, b.Partition) })
			for i, got := range read {
				writer := clients[int(written[i].Partition)/len(codecNames)]
				if writer.ownClock && !stamped[i] {
					require.WithinRange(t, time.UnixMilli(got.Timestamp), time.UnixMilli(began), time.UnixMilli(ended))
					written[i].Timestamp, stamped[i] = got.Timestamp, true
				}
				require.Equal(t, written[i], got, "written by %s", writer.name)
			}
		})
	}
}

// samples returns records that each shrink when compressed, since some clients
// send a batch plain otherwise. Their timestamps rise and fall.
func samples(partition int32, label string) []record {
	records := make([]record, recordsPerWriter)
	for i := range records {
		text := fmt.Sprintf("%s, número %d ✓ ", label, i)
		records[i] = record{
			Partition: partition,
			Offset:    int64(i),
			Timestamp: anHourAgo + int64(i*7%recordsPerWriter)*1001,
			Key:       []byte(strings.Repeat(text, 10)),
			Value:     []byte(strings.Repeat(text, 20)),
			Headers:   []header{{"writer", []byte(label)}, {"twice", []byte("é")}, {"twice", []byte("ü")}},
		}
	}
	records[3].Key = nil
	records[5].Value = nil
	// This one spans several of snappy's 32 KiB blocks and lz4's 64 KiB ones.
	records[7].Value = slices.Repeat(records[7].Value, 200)
	return records
}

// requireStoredCodec reads the leader's disk. A client that misreads
// ApiVersions falls back to no compression, and nothing else would show it.
func requireStoredCodec(t *testing.T, ctx context.Context, v venue, partition int32, want codec) {
	const codecBits, bytesBeforeLengthEnds = 0b111, 12
	leader, err := v.cluster.Leader(ctx, v.topic, partition)
	require.NoError(t, err)
	log, err := storedLog(leader, v.topic, partition)
	require.NoError(t, err)
	stored := 0
	for len(log) > 0 {
		var batch kmsg.RecordBatch
		require.NoError(t, batch.ReadFrom(log))
		require.Equal(t, want, codec(batch.Attributes&codecBits), "codec of the batch at offset %d", batch.FirstOffset)
		stored += int(batch.NumRecords)
		log = log[bytesBeforeLengthEnds+batch.Length:]
	}
	require.Equal(t, v.each, stored, "records on the leader's disk")
}
