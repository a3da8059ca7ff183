package batch

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

// MaxDecompressedBytes is the most that a batch's records may decompress to,
// unless the topic's max.message.bytes is greater.
const MaxDecompressedBytes = 64 << 20

// Admit checks one partition's bytes from a Produce request, and returns the
// batch to append or a refusal. The checks run in Kafka's order, so bytes with
// several faults get the same code. A refusal that blames particular records is
// a *RecordsError.
//
// The batch is records itself, with its header corrected in place, unless it had
// to be recompressed or its records renumbered. Its offset, its leader epoch and
// any append time are left for the leader to set.
func Admit(records []byte, settings *config.Topic, now time.Time) (Batch, error) {
	b, err := only(records)
	if err != nil {
		return nil, err
	}
	header := b.Header()
	if err := b.checkHeader(header, settings); err != nil {
		return nil, err
	}
	limit := int64(max(MaxDecompressedBytes, settings.MaxMessageBytes))
	admitted, err := b.admit(header, settings, now, usualPace(header, limit))
	if !errors.Is(err, errUnusual) {
		return admitted, err
	}
	if unusualWaiting.Add(1) > maxUnusualWaiting {
		err = errCrowded
	} else {
		admitted, err = b.admit(header, settings, now, pace{limit: limit, tokens: unusualDecoding})
	}
	unusualWaiting.Add(-1)
	return admitted, err
}

func (b Batch) admit(header Header, settings *config.Topic, now time.Time, pace pace) (Batch, error) {
	found, err := b.checkRecords(header, settings, Timestamp(now.UnixMilli()), pace)
	if err != nil {
		return nil, err
	}

	if header.MaxTimestamp != found.maxTimestamp || header.LogAppendTime || header.DeleteHorizon {
		b[flagsAt] &^= logAppendTimeFlag | deleteHorizonFlag
		b.setMaxTimestamp(found.maxTimestamp)
		b.seal()
	}
	if target := storedCodec(settings, header.Codec); target != header.Codec || found.misnumbered {
		b, err = b.rewrite(target, pace, settings.MaxMessageBytes)
		if errors.Is(err, errFull) {
			return nil, refusal.New(kerr.MessageTooLarge,
				"stored with compression %v, the record batch would exceed the topic's max.message.bytes of %d",
				target, settings.MaxMessageBytes)
		}
		if err != nil {
			return nil, err
		}
	}
	if int64(len(b)) > settings.SegmentBytes {
		return nil, refusal.New(kerr.RecordListTooLarge,
			"the record batch has %d bytes, more than the topic's segment.bytes of %d", len(b), settings.SegmentBytes)
	}
	return b, nil
}

// only returns the one v2 batch in records. Like Kafka, it drops a fragment that
// follows the batch.
func only(records []byte) (Batch, error) {
	size, err := wholeSize(records)
	switch {
	case err != nil:
		return nil, err
	case size == 0:
		return nil, refusal.New(kerr.InvalidRecord, "the partition's data holds no whole record batch")
	case records[magicAt] != magic:
		return nil, refusal.New(kerr.InvalidRecord,
			"the records are in message format v%d, and only v%d is supported", records[magicAt], magic)
	}
	second, err := wholeSize(records[size:])
	switch {
	case err != nil:
		return nil, err
	case second != 0:
		return nil, refusal.New(kerr.InvalidRecord, "the partition's data holds more than one record batch")
	case size < HeaderSize:
		return nil, refusal.New(kerr.CorruptMessage, "the record batch has %d bytes, too few for its header", size)
	}
	return Batch(records[:size:size]), nil
}

// wholeSize returns the size of the batch, or of the message in an older format,
// that starts b. It returns 0 if b ends inside it.
func wholeSize(b []byte) (int, error) {
	const minV0Length = 14
	if len(b) < prefixSize {
		return 0, nil
	}
	length := int(int32At(b, lengthAt))
	switch {
	case length < minV0Length:
		return 0, refusal.New(kerr.CorruptMessage, "a record batch declares a length of %d, too short for any format", length)
	case len(b) > magicAt && b[magicAt] > magic:
		return 0, refusal.New(kerr.CorruptMessage, "a record batch has the unknown magic byte %d", b[magicAt])
	case prefixSize+length > len(b):
		return 0, nil
	}
	return prefixSize + length, nil
}

func (b Batch) checkHeader(header Header, settings *config.Topic) error {
	switch {
	case !header.Codec.known():
		return refusal.New(kerr.UnsupportedCompressionType, "the record batch is compressed with the unknown %v", header.Codec)
	case header.BaseOffset != 0:
		return refusal.New(kerr.InvalidRecord, "a produced record batch must have base offset 0, not %d", header.BaseOffset)
	case header.Size > settings.MaxMessageBytes:
		return refusal.New(kerr.MessageTooLarge,
			"the record batch has %d bytes, more than the topic's max.message.bytes of %d", header.Size, settings.MaxMessageBytes)
	}
	if err := b.Verify(); err != nil {
		return err
	}
	switch {
	case header.Count <= 0 || int64(header.Count) != int64(header.LastOffsetDelta)+1:
		return refusal.New(kerr.InvalidRecord,
			"the record batch declares %d records and a last offset delta of %d; it needs at least one record, and an offset for each",
			header.Count, header.LastOffsetDelta)
	case header.Control:
		return refusal.New(kerr.InvalidRecord, "only a broker may write a control batch")
	case header.Transactional && header.ProducerID <= NoProducerID:
		return refusal.New(kerr.InvalidRecord, "a record batch of a transaction needs a producer id, not %d", header.ProducerID)
	case header.ProducerID > NoProducerID && header.BaseSequence < 0:
		return refusal.New(kerr.InvalidRecord,
			"the record batch of producer %d has the negative sequence %d", header.ProducerID, header.BaseSequence)
	}
	return nil
}

// findings is what a walk of acceptable records learns.
type findings struct {
	maxTimestamp Timestamp
	misnumbered  bool // the offset deltas are not 0, 1, 2, …
}

func (b Batch) checkRecords(header Header, settings *config.Topic, now Timestamp, pace pace) (findings, error) {
	records := b.scan(header.Codec, pace)
	defer records.close()

	found := findings{maxTimestamp: NoTimestamp}
	var faults faultList
	for index := int32(0); index < header.Count && records.err == nil; index++ {
		head := records.head()
		if header.Codec != None && head.length > int64(settings.MaxDecompressedMessageBytes) {
			return findings{}, refusal.New(kerr.InvalidRecord,
				"record %d decompresses to %d bytes, more than the topic's max.decompressed.message.bytes of %d",
				index, head.length, settings.MaxDecompressedMessageBytes)
		}
		hasKey := records.body(head)
		timestamp := header.BaseTimestamp + Timestamp(head.timestampDelta)
		if kind := judge(&header, settings, hasKey, timestamp, now); kind != noFault {
			faults.add(index, kind, timestamp, now, settings)
		}
		found.maxTimestamp = max(found.maxTimestamp, timestamp)
		found.misnumbered = found.misnumbered || head.offsetDelta != int64(index)
	}
	if records.more() {
		records.fail(errTrailingBytes)
	}

	switch {
	case records.err != nil && pace.tentative:
		// A decoder that is held to a low limit may take good bytes for bad.
		return findings{}, errUnusual
	case errors.Is(records.err, errTooLarge):
		return findings{}, refusal.New(kerr.MessageTooLarge,
			"the record batch decompresses to more than %d bytes; send smaller batches", pace.limit)
	case records.err != nil:
		return findings{}, refusal.New(kerr.InvalidRecord,
			"the record batch (compression %v) is malformed: %v", header.Codec, records.err)
	}
	return found, faults.err()
}

func storedCodec(settings *config.Topic, produced Codec) Codec {
	if settings.Compression == "uncompressed" {
		return None
	}
	if named := slices.Index(codecNames[:], settings.Compression); named >= 0 {
		return Codec(named)
	}
	return produced
}
