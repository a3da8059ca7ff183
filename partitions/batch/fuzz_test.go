package batch_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/internal/fuzztest"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// codecState is what a decoder and an encoder may need, whatever the batch.
	codecState = 32 << 20
	// maxRatio is that of zstd, in which a block of 3 bytes may claim 128 KiB.
	maxRatio = 128 << 10 / 3
)

// FuzzAdmit checks that any bytes are either refused with a code, or stored in a
// form that franz-go reads and that is admitted again unchanged.
func FuzzAdmit(f *testing.F) {
	settings := []*config.Topic{topic(f), topic(f, "cleanup.policy=compact")}
	for _, codec := range codecs {
		settings = append(settings, topic(f, "compression.type="+compressionTypes[codec]))
		seed := batchtest.Build(batchtest.Spec{Values: []string{"a", strings.Repeat("b", 99)}, Keys: []string{"k"}, Codec: codec})
		f.Add([]byte(seed), uint8(0))
		f.Add([]byte(seed), uint8(codec)+1)
	}
	f.Add([]byte(holding(batch.Snappy, 2, xerial(plain("a", "b")[batch.HeaderSize:], 5))), uint8(0))

	f.Fuzz(func(t *testing.T, records []byte, choice uint8) {
		records = slices.Clone(records)
		if first, _, err := batch.Next(records); err == nil {
			batchtest.Reseal(first) // Otherwise the checksum hides all that lies behind it.
		}
		chosen := settings[int(choice)%len(settings)]
		var (
			admitted batch.Batch
			err      error
		)
		allocated := fuzztest.Allocated(func() { admitted, err = batch.Admit(records, chosen, now) })
		require.Less(t, allocated, codecState+2*min(maxRatio*len(records), 2*batch.MaxDecompressedBytes))
		if err != nil {
			code, message := refusal.Of(err)
			require.NotEqual(t, kerr.UnknownServerError.Code, code, message)
			return
		}
		decoded := batchtest.Records(admitted)
		require.Len(t, decoded, int(admitted.Header().Count))
		for i, record := range decoded {
			require.Equal(t, int32(i), record.OffsetDelta)
		}
		requireReadAlike(t, admitted)
		again, err := batch.Admit(slices.Clone(admitted), chosen, now)
		require.NoError(t, err)
		require.Equal(t, admitted, again)
	})
}

// requireReadAlike holds our readers of a sound batch to franz-go's.
func requireReadAlike(t *testing.T, b batch.Batch) {
	var walked []batch.Entry
	var copied []batch.Record
	header := b.Header()
	for _, record := range batchtest.Records(b) {
		copied = append(copied, batch.Record{Key: record.Key, Value: record.Value})
		walked = append(walked, batch.Entry{
			Offset: header.BaseOffset + batch.Offset(record.OffsetDelta), Timestamp: header.BaseTimestamp + batch.Timestamp(record.TimestampDelta64),
			Key: record.Key, Tombstone: record.Value == nil,
		})
	}
	require.Equal(t, walked, entries(t, b))
	records, err := b.Records()
	require.NoError(t, err)
	require.Equal(t, copied, records)
}

// FuzzRecordsInEveryCodec compresses after the mutation, which a codec's own checks
// would otherwise stop. The codec must make no difference to what is admitted.
func FuzzRecordsInEveryCodec(f *testing.F) {
	settings := topic(f)
	f.Add([]byte(fourRecords(batch.None)[batch.HeaderSize:]), uint8(4), uint8(0b0101))
	f.Add(batchtest.AppendRecord(nil, kmsg.Record{OffsetDelta: 3, Key: []byte{}, Headers: []kmsg.Header{{Key: "h"}}}), uint8(1), uint8(1))
	f.Add([]byte(plain("a", strings.Repeat("b", 300))[batch.HeaderSize:]), uint8(2), uint8(0b10))

	f.Fuzz(func(t *testing.T, records []byte, count, keep uint8) {
		want, wantErr := batch.Admit(holding(batch.None, int32(count), records), settings, now)
		sent := []batch.Batch{holding(batch.Snappy, int32(count), xerial(records, 1+int(keep)))}
		for _, codec := range codecs {
			sent = append(sent, holding(codec, int32(count), batchtest.Compress(codec, records)))
		}
		for _, b := range sent {
			got, err := batch.Admit(b, settings, now)
			require.Equal(t, wantErr == nil, err == nil, "%v: %v, but uncompressed: %v", b.Header().Codec, err, wantErr)
			if err == nil {
				require.Equal(t, batchtest.Records(want), batchtest.Records(got))
				requireReadAlike(t, got)
				requireReadAlike(t, requireFiltered(t, got, keep))
			}
		}
	})
}

// requireFiltered keeps the records that a mask names, and always the last. Every
// other mask also sets a delete horizon.
func requireFiltered(t *testing.T, b batch.Batch, mask uint8) batch.Batch {
	all := entries(t, b)
	var keep []bool
	var want []batch.Entry
	for i, entry := range all {
		if keep = append(keep, mask>>(i%8)&1 == 1 || i == len(all)-1); keep[i] {
			want = append(want, entry)
		}
	}
	filtered, err := b.Filter(keep, []batch.Timestamp{batch.NoTimestamp, nowMillis}[mask%2])
	require.NoError(t, err)
	require.NoError(t, filtered.Verify())
	require.Equal(t, want, entries(t, filtered))
	require.Equal(t, b.Header().EndOffset(), filtered.Header().EndOffset())
	require.Equal(t, b.Header().LastSequence(), filtered.Header().LastSequence())
	return filtered
}

// FuzzStoredBatch takes bytes as from a disk or a peer, which Admit has not seen.
func FuzzStoredBatch(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(fourRecords(codec)), true, uint8(codec))
	}
	f.Add([]byte(batch.Marker{Commit: true}.Batch(nowMillis)), false, uint8(0))
	f.Add([]byte(fourRecords(batch.None).Emptied()), true, uint8(0))

	f.Fuzz(func(t *testing.T, run []byte, mend bool, keep uint8) {
		b, rest, err := batch.Next(slices.Clone(run))
		if err != nil {
			return
		}
		require.Equal(t, run, slices.Concat([]byte(b), rest))
		sealed := slices.Clone(b)
		batchtest.Reseal(sealed)
		require.Equal(t, slices.Equal(b, sealed), b.Verify() == nil)
		if mend {
			b = sealed
		}
		var theirs kmsg.RecordBatch
		require.NoError(t, theirs.ReadFrom(b))
		header := b.Header()
		require.Equal(t,
			[]int64{theirs.FirstOffset, theirs.FirstTimestamp, theirs.MaxTimestamp, theirs.ProducerID, int64(theirs.FirstSequence), int64(theirs.NumRecords)},
			[]int64{int64(header.BaseOffset), int64(header.BaseTimestamp), int64(header.MaxTimestamp), int64(header.ProducerID), int64(header.BaseSequence), int64(header.Count)})
		if b.Verify() != nil {
			return
		}

		var walkErr, recordsErr, markerErr error
		var records []batch.Record
		allocated := fuzztest.Allocated(func() {
			walkErr = b.Walk(func(batch.Entry) bool { return true })
			records, recordsErr = b.Records()
			_, _, markerErr = b.Marker()
		})
		if header.Codec == batch.None {
			require.Less(t, allocated, 64<<10+100*len(b))
		}
		for _, err := range []error{walkErr, recordsErr, markerErr} {
			require.True(t, err == nil || errors.Is(err, kerr.CorruptMessage), err)
		}
		require.Equal(t, walkErr == nil, recordsErr == nil, "Walk: %v; Records: %v", walkErr, recordsErr)
		if len(records) > 0 {
			for i, entry := range entries(t, b) {
				require.Equal(t, entry.Key, records[i].Key)
				require.Equal(t, entry.Tombstone, records[i].Value == nil)
			}
			requireFiltered(t, b, keep)
		}
	})
}

// BenchmarkAdmit counts decompressed bytes. Half of each value is noise.
func BenchmarkAdmit(b *testing.B) {
	run := func(codec batch.Codec, valueBytes int, compression string) {
		var values []string
		for half := range slices.Chunk(noise(64<<10), valueBytes/2) {
			values = append(values, string(half)+strings.Repeat("v", len(half)))
		}
		sent := batchtest.Build(batchtest.Spec{Values: values, Codec: codec})
		settings := topic(b, "compression.type="+compression)
		b.Run(fmt.Sprintf("codec=%v/value=%d/topic=%s", codec, valueBytes, compression), func(b *testing.B) {
			b.SetBytes(128 << 10)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := batch.Admit(sent, settings, now); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run(batch.None, 32, "producer")
	for _, codec := range codecs {
		run(codec, 1024, "producer")
	}
	run(batch.None, 1024, "zstd")
}
