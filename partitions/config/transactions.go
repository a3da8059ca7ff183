package config

import "time"

// Transactions is the settings of the transaction coordinator.
type Transactions struct {
	// These shape __transaction_state when it is created.
	TopicPartitions        int32
	TopicReplicationFactor int16
	TopicMinISR            int
	TopicSegmentBytes      int64

	MaxBytes                int64
	MaxTimeout              time.Duration
	IDExpiration            time.Duration
	ExpirationCheckInterval time.Duration
}

var (
	abortsOnTime   = gap{reason: "Troupe aborts each transaction when its timeout ends"}
	alwaysVerifies = gap{reason: "Troupe always checks that a write belongs to an open transaction"}
	noTwoPhase     = gap{reason: "Troupe has no two-phase commit"}
)

var transactionSettings = []setting{
	{name: "transaction.state.log.num.partitions", rule: intBetween(1, 10_000), fallback: "50",
		doc: "The partitions of the topic that holds transactions' state."},
	{name: "transaction.state.log.replication.factor", rule: shortFrom(1), fallback: "3",
		doc: "The replicas of the topic that holds transactions' state."},
	{name: "transaction.state.log.min.isr", rule: intFrom(1), fallback: "2",
		doc: "The min.insync.replicas of the topic that holds transactions' state."},
	// It is far below Kafka's 100 MiB for the same reason as offsets.topic.segment.bytes.
	{name: "transaction.state.log.segment.bytes", rule: intFrom(1 << 20), fallback: "2097152",
		doc: "The segment.bytes of the topic that holds transactions' state."},
	{name: "transaction.max.timeout.ms", rule: intFrom(1), fallback: "900000",
		doc: "The longest transaction.timeout.ms that a producer may ask for."},
	{name: "transactional.id.expiration.ms", rule: intFrom(1), fallback: "604800000",
		doc: "How long a transactional id is remembered after its last transaction."},
	{name: "transaction.remove.expired.transaction.cleanup.interval.ms", rule: intFrom(1), fallback: "3600000",
		doc: "How often expired transactional ids are looked for."},
	{name: "transaction.abort.timed.out.transaction.cleanup.interval.ms", rule: intFrom(1), fallback: "10000",
		ignored: &abortsOnTime, doc: "How often transactions that have timed out are looked for."},
	{name: "transaction.partition.verification.enable", rule: boolean, fallback: "true", live: true,
		ignored: alwaysVerifies.unless("true"), doc: "Whether a leader asks the coordinator before a transaction's first write."},
	{name: "transaction.two.phase.commit.enable", rule: boolean, fallback: "false",
		ignored: noTwoPhase.unless("false"), doc: "Whether producers may take part in an outside two-phase commit."},
}

func (b *Broker) resolveTransactions() {
	b.Transactions = Transactions{
		TopicPartitions:         int32(number(b.value("transaction.state.log.num.partitions"))),
		TopicReplicationFactor:  int16(number(b.value("transaction.state.log.replication.factor"))),
		TopicMinISR:             int(number(b.value("transaction.state.log.min.isr"))),
		MaxBytes:                number(b.value("troupe.coordinator.max.bytes")),
		TopicSegmentBytes:       number(b.value("transaction.state.log.segment.bytes")),
		MaxTimeout:              duration(b.value("transaction.max.timeout.ms"), time.Millisecond),
		IDExpiration:            duration(b.value("transactional.id.expiration.ms"), time.Millisecond),
		ExpirationCheckInterval: duration(b.value("transaction.remove.expired.transaction.cleanup.interval.ms"), time.Millisecond),
	}
}
