package transaction

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
)

// An id is stored as Kafka's TransactionLog record.
const (
	recordType    = 0
	recordVersion = 1
	// ownTag holds what Kafka has no field for: the serial (int64), and the epoch of
	// the predecessor (int16), whose id is in PreviousProducerId.
	ownTag = 10_000

	// Version is the level of the feature transaction.version.
	Version = 2
)

// Owner returns the transactional id that a record belongs to.
func Owner(recordKey []byte) (id string, known bool) {
	var key kmsg.TxnMetadataKey
	err := key.ReadFrom(recordKey)
	return key.TransactionalID, err == nil && key.Version == recordType
}

func (t *Transaction) key() []byte {
	return (&kmsg.TxnMetadataKey{Version: recordType, TransactionalID: t.id}).AppendTo(nil)
}

func (t *Transaction) store(step *shard.Step) {
	t.updated = timestampOf(step.Now)
	value := kmsg.NewTxnMetadataValue()
	value.Version, value.State, value.TimeoutMillis = recordVersion, t.state, int32(t.timeout.Milliseconds())
	value.ProducerID, value.ProducerEpoch = int64(t.producer.ID), int16(t.producer.Epoch)
	value.PreviousProducerID, value.NextProducerID = int64(t.predecessor.ID), int64(t.nextID)
	if value.StartTimestamp, value.LastUpdateTimestamp = int64(t.began), int64(t.updated); t.bumpsEpoch {
		value.ClientTransactionVersion = Version
	}
	indexes := t.byTopic()
	for _, topic := range slices.Sorted(maps.Keys(indexes)) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: indexes[topic]})
	}
	value.UnknownTags.Set(ownTag, kbin.AppendInt16(kbin.AppendInt64(nil, int64(t.serial)), int16(t.predecessor.Epoch)))
	// A record replaces the one before, so a step needs only its last.
	step.Records = step.Records[:0]
	step.Store(t.key(), value.AppendTo(nil))
}

// Replay implements shard.Machine.
func (t *Transaction) Replay(record batch.Record) error {
	if t.stored = absent; record.Value == nil {
		return nil
	}
	var value kmsg.TxnMetadataValue
	if err := value.ReadFrom(record.Value); err != nil {
		return fmt.Errorf("read its state: %w", err)
	}
	if value.Version != recordVersion {
		return fmt.Errorf("its state is in version %d; start the release that wrote it", value.Version)
	}
	if value.State < empty || value.State > completeAbort {
		return fmt.Errorf("its state is the unknown number %d; start the release that wrote it", value.State)
	}
	var own kbin.Reader
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == ownTag {
			own.Src = field
		}
	})
	t.stored = stored{
		serial:      Serial(own.Int64()),
		predecessor: batch.Producer{ID: batch.ProducerID(value.PreviousProducerID), Epoch: batch.ProducerEpoch(own.Int16())},
		producer:    batch.Producer{ID: batch.ProducerID(value.ProducerID), Epoch: batch.ProducerEpoch(value.ProducerEpoch)},
		nextID:      batch.ProducerID(value.NextProducerID),
		timeout:     time.Duration(value.TimeoutMillis) * time.Millisecond,
		state:       value.State, bumpsEpoch: value.ClientTransactionVersion >= Version,
		began: batch.Timestamp(value.StartTimestamp), updated: batch.Timestamp(value.LastUpdateTimestamp),
		partitions: map[place]bool{},
	}
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			t.partitions[place{topic.Topic, index}] = true
		}
	}
	return own.Complete()
}
