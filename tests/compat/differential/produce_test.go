package differential_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Both brokers advertise older versions, and hang up on them.
const firstServedProduce = 3

var produceScripts = []script{
	{api: kmsg.Produce, name: "requests", play: produceRequests},
	{api: kmsg.Produce, name: "batches", play: ifServed(produceBatches)},
	{api: kmsg.Produce, name: "configs", play: ifServed(produceUnderConfigs)},
	{api: kmsg.Produce, name: "idempotence", play: ifServed(produceInSequence)},
	{api: kmsg.Produce, name: "transactions", play: ifServed(produceInTransactions)},
}

func ifServed(play func(*session)) func(*session) {
	return func(s *session) {
		if s.version < firstServedProduce {
			s.ask("too old", s.produce(missing, 0, newBatch(1).bytes()))
		} else {
			play(s)
		}
	}
}

func (s *session) produce(topic string, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: patienceMillis, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, TopicID: s.id(topic), Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}
}

// write is produce for a producer's next records.
func (s *session) write(p producer, topic string, partition, sequence int32, count int) *kmsg.ProduceRequest {
	request := s.produce(topic, partition, newBatch(count).from(p, sequence).bytes())
	if p.name != "" {
		request.TransactionID = &p.name
	}
	return request
}

func produceRequests(s *session) {
	topic, records := s.topic("t", 3), newBatch(2).bytes()
	for _, acks := range []int16{-1, 1, 0, 2, -2} {
		for _, to := range []partitions{of(topic, 0), of(topic, 3), of(missing, 0)} {
			s.ask(fmt.Sprint("acks=", acks), with(s.produce(to.topic, to.indexes[0], records), func(r *kmsg.ProduceRequest) { r.Acks = acks }))
		}
	}
	s.ask("a negative partition", s.produce(topic, -1, records))
	s.ask("an illegal name", s.produce(illegal, 0, records))
	s.ask("an empty name", s.produce("", 0, records))
	s.ask("a zero id", with(s.produce(missing, 0, records), func(r *kmsg.ProduceRequest) { r.Topics[0].TopicID = topicID{} }))
	s.ask("an internal topic", s.produce(offsetsLog, 0, records))
	s.ask("an internal topic", s.produce(txnLog, 0, records))
	s.ask("no topics", &kmsg.ProduceRequest{Acks: 1})
	s.ask("no partitions", with(s.produce(topic, 0, nil), func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions = nil }))
	s.ask("good beside unknown", with(s.produce(topic, 0, records), func(r *kmsg.ProduceRequest) {
		r.Topics[0].Partitions = append(r.Topics[0].Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: 1, Records: records}, kmsg.ProduceRequestTopicPartition{Partition: 7, Records: records})
		r.Topics = append(r.Topics, s.produce(missing, 0, records).Topics...)
	}))
	s.ask("a transactional id for a plain batch", with(s.produce(topic, 0, records), func(r *kmsg.ProduceRequest) { r.TransactionID = new(s.own("x")) }))
	s.ask("what was stored", s.fetch(0, of(topic, 0, 1)))
	s.ask("a partition named twice", with(s.produce(topic, 2, records), func(r *kmsg.ProduceRequest) {
		r.Topics[0].Partitions = slices.Repeat(r.Topics[0].Partitions, 2)
	}))
}

// produceBatches keeps each kind of batch that only one broker stores to a partition of its own.
func produceBatches(s *session) {
	topic := s.topic("t", 2)
	try := func(label string, b *batch) { s.ask(label, s.produce(topic, 0, b.bytes())) }
	for codec := range int16(len(codecs)) {
		try("each codec", newBatch(3).flagged(codec))
	}
	for codec := range int16(2) {
		spoil := func(label string, change func(*batch)) {
			try(label+[]string{"", ", compressed"}[codec], with(newBatch(3).flagged(codec), change))
		}
		spoil("nulls and headers", func(b *batch) {
			b.records[0].Key, b.records[1].Value, b.records[2].Value = nil, nil, []byte{}
			b.records[2].Headers = []kmsg.Header{{Key: "a", Value: []byte("1")}, {Key: "a"}, {Key: "", Value: []byte{}}}
		})
		spoil("a base offset", func(b *batch) { b.FirstOffset = 5 })
		spoil("a leader epoch", func(b *batch) { b.PartitionLeaderEpoch = 9 })
		spoil("a wrong greatest timestamp", func(b *batch) { b.MaxTimestamp += 500 })
		spoil("timestamps that fall", func(b *batch) { b.records[2].TimestampDelta64 = -30 })
		spoil("no timestamps", func(b *batch) {
			b.FirstTimestamp, b.MaxTimestamp = -1, -1
			b.records[1].TimestampDelta64, b.records[2].TimestampDelta64 = 0, 0
		})
		spoil("a timestamp of next week", func(b *batch) { b.later(7 * 24 * 3600 * 1000) })
		spoil("stamped as if by the broker", func(b *batch) { b.flagged(logAppendTimeBit) })
		spoil("a control batch", func(b *batch) { b.flagged(controlBit) })
		spoil("a count that is too high", func(b *batch) { b.NumRecords, b.LastOffsetDelta = 4, 3 })
		spoil("a count that is too low", func(b *batch) { b.NumRecords, b.LastOffsetDelta = 2, 1 })
		spoil("a negative count", func(b *batch) { b.NumRecords = -1 })
		spoil("a wrong last offset", func(b *batch) { b.LastOffsetDelta = 7 })
		spoil("no records", func(b *batch) { b.records, b.NumRecords, b.LastOffsetDelta = nil, 0, -1 })
		spoil("records that are noise", func(b *batch) { b.Records = bytes.Repeat([]byte{0x7e}, 40) })
		spoil("a producer with no sequence", func(b *batch) { b.ProducerID, b.ProducerEpoch = strangeProducer, 0 })
		spoil("a transaction with no id", func(b *batch) { b.from(producer{name: "x", id: strangeProducer}, 0) })
	}
	try("an unknown codec", newBatch(1).flagged(6))
	for _, magic := range []int8{0, 1, 3} {
		try(fmt.Sprint("magic ", magic), with(newBatch(1), func(b *batch) { b.Magic = magic }))
	}

	good := newBatch(2).bytes()
	flipped := slices.Clone(good)
	flipped[len(flipped)-2] ^= 1
	short := slices.Clone(good)
	short[afterLength-1] = 5
	// Null records are left out: Kafka never answers them.
	for _, raw := range []struct {
		label   string
		records []byte
	}{
		{"a wrong checksum", flipped}, {"a length below any header's", short}, {"no bytes", []byte{}},
		{"part of a header", good[:30]}, {"part of a length", good[:10]}, {"part of a batch", good[:len(good)-1]},
		{"two batches", slices.Concat(good, good)}, {"a batch and a few bytes", slices.Concat(good, good[:5])},
	} {
		s.ask(raw.label, s.produce(topic, 0, raw.records))
	}
	s.ask("what was stored", s.fetch(0, of(topic, 0)))

	for codec := range int16(2) {
		s.ask("wrong offset deltas", s.produce(topic, 1, with(newBatch(3).flagged(codec), func(b *batch) { b.records[1].OffsetDelta = 2 }).bytes()))
	}
	s.ask("what wrong offset deltas became", s.fetch(0, of(topic, 1)))
}

func produceUnderConfigs(s *session) {
	topics := s.topics(
		newTopic(s.own("compact"), 1, "cleanup.policy=compact", "compression.type=uncompressed"),
		newTopic(s.own("stamped"), 1, "message.timestamp.type=LogAppendTime", "compression.type=lz4"),
		newTopic(s.own("strict"), 1, "max.message.bytes=300", "message.timestamp.before.max.ms=7200000", "min.insync.replicas=2"),
	)
	for _, topic := range topics {
		for codec := range int16(2) {
			try := func(label string, b *batch) { s.ask(label, s.produce(topic, 0, b.flagged(codec).bytes())) }
			try("a good batch", newBatch(2))
			try("records with no key", with(newBatch(3), func(b *batch) { b.records[0].Key, b.records[2].Key = nil, nil }))
			try("records of yesterday", newBatch(2).later(-24*3600*1000))
			try("records of tomorrow with no key", with(newBatch(2).later(24*3600*1000), func(b *batch) { b.records[0].Key = nil }))
			try("a large record", with(newBatch(1), func(b *batch) { b.records[0].Value = make([]byte, 1000) }))
		}
		s.ask("what was stored", s.fetch(0, of(topic, 0)))
	}
}

func produceInSequence(s *session) {
	topic, p := s.topic("t", 3), s.newProducer("")
	s.ask("the first batch", s.write(p, topic, 0, 0, 2))
	s.ask("the same again", s.write(p, topic, 0, 0, 2))
	s.ask("the same start, but longer", s.write(p, topic, 0, 0, 3))
	s.ask("a gap", s.write(p, topic, 0, 3, 1))
	for sequence := int32(2); sequence < 8; sequence++ {
		s.ask("the next batch", s.write(p, topic, 0, sequence, 1))
	}
	s.ask("the fifth last again", s.write(p, topic, 0, 3, 1))
	s.ask("the sixth last again", s.write(p, topic, 0, 2, 1))
	s.ask("a new epoch that goes on counting", s.write(p.at(1), topic, 0, 8, 1))
	s.ask("a new epoch", s.write(p.at(2), topic, 0, 0, 1))
	s.ask("the old epoch", s.write(p, topic, 0, 8, 1))
	s.ask("the old epoch's last again", s.write(p, topic, 0, 7, 1))
	s.ask("a negative epoch", s.write(p.at(-1), topic, 0, 0, 1))
	stranger := producer{id: strangeProducer}
	s.ask("a stranger in mid-sequence", s.write(stranger, topic, 0, math.MaxInt32-1, 2))
	s.ask("a sequence that wraps", s.write(stranger, topic, 0, 0, 1))
	s.ask("what was stored", s.fetch(0, of(topic, 0)))
	s.ask("the producers", describeProducers(of(topic, 0)))
	s.ask("a stranger in mid-sequence, in an empty partition", s.write(stranger, topic, 1, 5, 1))
}

const firstProduceThatEnlists = 12

func produceInTransactions(s *session) {
	topic, p := s.topic("t", 3), s.newProducer("x")
	if s.version < firstProduceThatEnlists {
		s.useOldTransactions()
	}
	s.ask("a partition that was not added", s.write(p, topic, 1, 0, 1))
	s.ask("add it", addPartitions(p, of(topic, 0)))
	s.ask("the first batch", s.write(p, topic, 0, 0, 2))
	s.ask("the same again", s.write(p, topic, 0, 0, 2))
	s.ask("a gap", s.write(p, topic, 0, 5, 1))
	s.ask("a plain batch inside the transaction", s.write(producer{id: p.id, epoch: p.epoch}, topic, 0, 2, 1))
	s.ask("an unknown transactional id", s.write(p.named(s.own("y")), topic, 2, 0, 1))
	s.ask("an empty transactional id", with(s.write(p, topic, 2, 0, 1), func(r *kmsg.ProduceRequest) { r.TransactionID = new("") }))
	s.ask("another producer's id", s.write(producer{name: p.name, id: strangeProducer}, topic, 2, 0, 1))
	s.ask("a later epoch", s.write(p.at(p.epoch+1), topic, 2, 0, 1))
	s.ask("while it is open", committed(s.fetch(0, of(topic, 0, 1, 2))))
	next := s.end("commit", p, true)
	s.ask("a batch that comes late", s.write(p, topic, 0, 2, 1))
	s.ask("add again", addPartitions(next, of(topic, 0)))
	s.ask("a sequence that goes on", s.write(next, topic, 0, 2, 1))
	s.ask("a sequence that starts again", s.write(next, topic, 0, 0, 1))
	s.newProducer("x")
	s.ask("a fenced producer", s.write(next, topic, 0, 3, 1))
	s.ask("a fenced producer, in a new partition", s.write(next, topic, 2, 0, 1))
	s.ask("what was stored", committed(s.fetch(0, of(topic, 0, 1, 2))))

	other := s.newProducer("z")
	s.ask("add it", addPartitions(other, of(topic, 1)))
	s.ask("a later epoch", s.write(other.at(other.epoch+1), topic, 1, 0, 1))
	s.ask("the first batch", s.write(other, topic, 1, 0, 1))
	s.ask("a later epoch", s.write(other.at(other.epoch+1), topic, 1, 0, 1))
	s.ask("the next batch, after one of a later epoch", s.write(other, topic, 1, 1, 1))
}
