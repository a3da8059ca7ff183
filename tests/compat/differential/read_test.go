package differential_test

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var readScripts = []script{
	{api: kmsg.Fetch, name: "requests", play: fetchRequests},
	{api: kmsg.Fetch, name: "sessions", play: fetchSessions},
	{api: kmsg.ListOffsets, name: "requests", play: listOffsetsRequests},
	{api: kmsg.OffsetForLeaderEpoch, name: "requests", play: epochRequests},
	{api: kmsg.DeleteRecords, name: "requests", play: deleteRecordsRequests},
	{api: kmsg.DescribeProducers, name: "requests", play: describeProducersRequests},
}

const latest, earliest, greatestTimestamp = -1, -2, -3

func (s *session) fetch(offset int64, wanted ...partitions) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID = -1
	request.Topics = each(wanted, func(p partitions) kmsg.FetchRequestTopic {
		return kmsg.FetchRequestTopic{Topic: p.topic, TopicID: s.id(p.topic), Partitions: each(p.indexes, func(index int32) kmsg.FetchRequestTopicPartition {
			partition := kmsg.NewFetchRequestTopicPartition()
			partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = index, offset, 1<<20
			return partition
		})}
	})
	return request
}

func committed(request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.IsolationLevel = 1
	return request
}

func listOffsets(timestamp int64, wanted ...partitions) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: patienceMillis, Topics: each(wanted, func(p partitions) kmsg.ListOffsetsRequestTopic {
		return kmsg.ListOffsetsRequestTopic{Topic: p.topic, Partitions: each(p.indexes, func(index int32) kmsg.ListOffsetsRequestTopicPartition {
			return kmsg.ListOffsetsRequestTopicPartition{Partition: index, CurrentLeaderEpoch: -1, Timestamp: timestamp}
		})}
	})}
}

func endOfEpoch(current, epoch int32, wanted ...partitions) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: each(wanted, func(p partitions) kmsg.OffsetForLeaderEpochRequestTopic {
		return kmsg.OffsetForLeaderEpochRequestTopic{Topic: p.topic, Partitions: each(p.indexes, func(index int32) kmsg.OffsetForLeaderEpochRequestTopicPartition {
			return kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: index, CurrentLeaderEpoch: current, LeaderEpoch: epoch}
		})}
	})}
}

func deleteRecords(below int64, wanted ...partitions) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: patienceMillis, Topics: each(wanted, func(p partitions) kmsg.DeleteRecordsRequestTopic {
		return kmsg.DeleteRecordsRequestTopic{Topic: p.topic, Partitions: each(p.indexes, func(index int32) kmsg.DeleteRecordsRequestTopicPartition {
			return kmsg.DeleteRecordsRequestTopicPartition{Partition: index, Offset: below}
		})}
	})}
}

func describeProducers(wanted ...partitions) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: each(wanted, func(p partitions) kmsg.DescribeProducersRequestTopic {
		return kmsg.DescribeProducersRequestTopic{Topic: p.topic, Partitions: p.indexes}
	})}
}

// nowhere lists partitions that do not exist.
func nowhere() []partitions {
	return []partitions{of(left, -1, 3), of(missing, 0), of(illegal, 0), of("", 0)}
}

// filledTopic has plain records in partition 0, of which the first two are deleted; an
// aborted, a committed and an open transaction in partition 1; and nothing in partition 2.
func (s *session) filledTopic() string {
	topic := s.topic("t", 3)
	for i, millis := range []int64{0, 200, 100} {
		s.ask("fill", s.produce(topic, 0, newBatch(3).later(millis).flagged(int16(i)).bytes()))
	}
	s.ask("trim", deleteRecords(2, of(topic, 0)))
	p := s.newProducer("x")
	for _, commit := range []bool{false, true} {
		s.ask("fill", s.write(p, topic, 1, 0, 2))
		p = s.end("fill", p, commit)
	}
	s.ask("fill", s.write(p, topic, 1, 0, 2))
	return topic
}

func fetchRequests(s *session) {
	topic := s.filledTopic()
	all := of(topic, 0, 1, 2)
	for _, offset := range []int64{-1, 0, 2, 4, 6, 7, 8, 9, 10, math.MaxInt64} {
		s.ask("each offset", s.fetch(offset, all))
		s.ask("each offset, read_committed", committed(s.fetch(offset, all)))
	}
	try := func(label string, change func(*kmsg.FetchRequest, *kmsg.FetchRequestTopicPartition)) {
		request := s.fetch(2, of(topic, 0, 1))
		change(request, &request.Topics[0].Partitions[0])
		s.ask(label, request)
	}
	for _, size := range []int32{-1, 0, 1, 150, 300} {
		try(fmt.Sprint("a request of at most ", size), func(r *kmsg.FetchRequest, _ *kmsg.FetchRequestTopicPartition) { r.MaxBytes = size })
		try(fmt.Sprint("a partition of at most ", size), func(_ *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) { p.PartitionMaxBytes = size })
	}
	for _, epoch := range []int32{-2, 0, 1} {
		try(fmt.Sprint("the current epoch is ", epoch), func(_ *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) { p.CurrentLeaderEpoch = epoch })
		try(fmt.Sprint("the last epoch was ", epoch), func(_ *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) { p.LastFetchedEpoch = epoch })
	}
	try("a log that has diverged", func(_ *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) {
		p.LastFetchedEpoch, p.FetchOffset = 0, 20
	})
	try("an epoch below the start", func(_ *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) {
		p.LastFetchedEpoch, p.FetchOffset = 0, 1
	})
	try("a rack", func(r *kmsg.FetchRequest, _ *kmsg.FetchRequestTopicPartition) { r.Rack = "north" })
	try("a wait in vain", func(r *kmsg.FetchRequest, _ *kmsg.FetchRequestTopicPartition) {
		r.MinBytes, r.MaxWaitMillis = 1<<20, 20
	})
	try("a negative wait", func(r *kmsg.FetchRequest, _ *kmsg.FetchRequestTopicPartition) {
		r.MinBytes, r.MaxWaitMillis = 1<<20, -1
	})
	try("an unknown isolation level", func(r *kmsg.FetchRequest, _ *kmsg.FetchRequestTopicPartition) { r.IsolationLevel = 2 })
	try("a replica's id", func(r *kmsg.FetchRequest, _ *kmsg.FetchRequestTopicPartition) { r.ReplicaID, r.ReplicaState.ID = 7, 7 })
	s.ask("unknown partitions", s.fetch(0, nowhere()...))
	s.ask("no topics", s.fetch(0))
	s.ask("no partitions", s.fetch(0, of(topic)))
	s.ask("a partition named twice", s.fetch(2, of(topic, 0, 0)))

	s.ask("fill", s.produce(topic, 2, newBatch(1).flagged(4).bytes()))
	s.ask("zstd", s.fetch(0, of(topic, 2)))
	woken := s.begin("a wait that a write ends", with(s.fetch(1, of(topic, 2)), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, patienceMillis }))
	s.ask("fill", s.produce(topic, 2, newBatch(1).bytes()))
	woken()
}

func fetchSessions(s *session) {
	topic := s.topic("t", 2)
	in := func(id, epoch int32, request *kmsg.FetchRequest) *kmsg.FetchRequest {
		request.SessionID, request.SessionEpoch = id, epoch
		return request
	}
	s.ask("fill", s.produce(topic, 0, newBatch(2).bytes()))
	s.ask("an unknown session", in(12345, 1, s.fetch(0, of(topic, 0))))
	s.ask("the end of an unknown session", in(12345, -1, s.fetch(0, of(topic, 0))))
	id := s.ask("a new session", in(0, 0, s.fetch(0, of(topic, 0, 1)))).(*kmsg.FetchResponse).SessionID
	s.ask("nothing new in a session", in(id, 1, s.fetch(2, of(topic, 0))))
	s.ask("a wrong epoch in a session", in(id, 1, s.fetch(0)))
	s.ask("fill", s.produce(topic, 1, newBatch(1).bytes()))
	s.ask("news in a session", in(id, 2, s.fetch(0)))
	s.ask("a partition that leaves a session", with(in(id, 3, s.fetch(0)), func(r *kmsg.FetchRequest) {
		r.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: topic, TopicID: s.id(topic), Partitions: []int32{1}}}
	}))
	s.ask("errors in a session", in(id, 4, s.fetch(9, of(topic, 0, 5), of(missing, 0))))
	s.ask("the same errors in a session", in(id, 5, s.fetch(0)))
	s.ask("the end of a session", in(id, -1, s.fetch(0, of(topic, 1))))
	s.ask("a session that has ended", in(id, 6, s.fetch(0)))
}

func listOffsetsRequests(s *session) {
	topic := s.filledTopic()
	all := of(topic, 0, 1, 2)
	for isolation := range int8(2) {
		for _, timestamp := range []int64{-7, -6, -5, -4, greatestTimestamp, earliest, latest, 0, then + 5, then + 20, then + 105, then + 220, then + 221, math.MaxInt64} {
			s.ask("each time", with(listOffsets(timestamp, all), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = isolation }))
		}
	}
	for _, epoch := range []int32{-2, 0, 1} {
		s.ask("a current epoch", with(listOffsets(latest, all), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch }))
	}
	s.ask("an unknown isolation level", with(listOffsets(latest, all), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 2 }))
	s.ask("a replica's id", with(listOffsets(latest, all), func(r *kmsg.ListOffsetsRequest) { r.ReplicaID, r.IsolationLevel = 7, 1 }))
	s.ask("unknown partitions", listOffsets(latest, nowhere()...))
	s.ask("unknown partitions and an unknown time", listOffsets(-9, nowhere()...))
	s.ask("a partition named twice", listOffsets(latest, of(topic, 0, 0, 1)))
	s.ask("no topics", listOffsets(latest))
	s.ask("no partitions", listOffsets(latest, of(topic)))
	s.ask("trim", deleteRecords(latest, of(topic, 0)))
	s.ask("the greatest timestamp of a log that is all deleted", listOffsets(greatestTimestamp, of(topic, 0)))
	for _, timestamp := range []int64{-4, earliest, latest, 0} {
		s.ask("a log that is all deleted", listOffsets(timestamp, of(topic, 0)))
	}
}

func epochRequests(s *session) {
	topic := s.filledTopic()
	for _, current := range []int32{-2, -1, 0, 1} {
		for _, epoch := range []int32{-2, -1, 0, 1} {
			s.ask("each epoch", endOfEpoch(current, epoch, of(topic, 0, 1, 2)))
		}
	}
	s.ask("unknown partitions", endOfEpoch(-1, 0, nowhere()...))
	s.ask("a partition named twice", endOfEpoch(-1, 0, of(topic, 0, 0)))
	s.ask("no topics", endOfEpoch(-1, 0))
	s.ask("no partitions", endOfEpoch(-1, 0, of(topic)))
}

func deleteRecordsRequests(s *session) {
	topic := s.filledTopic()
	all := of(topic, 0, 1, 2)
	for _, below := range []int64{-2, 0, 4, 3, 7, 10, latest} {
		s.ask("each offset", deleteRecords(below, all))
		s.ask("the start", listOffsets(earliest, all))
		s.ask("what is left", committed(s.fetch(7, all)))
	}
	s.ask("unknown partitions", deleteRecords(0, nowhere()...))
	s.ask("an internal topic", deleteRecords(0, of(offsetsLog, 0, 9), of(txnLog, 0)))
	s.ask("a partition named twice", deleteRecords(0, of(topic, 0, 0)))
	s.ask("no topics", deleteRecords(0))
	s.ask("no partitions", deleteRecords(0, of(topic)))
	for _, name := range s.topics(
		newTopic(s.own("compact"), 1, "cleanup.policy=compact"), newTopic(s.own("both"), 1, "cleanup.policy=compact,delete"), newTopic(s.own("none"), 1, "cleanup.policy="),
	) {
		s.ask("fill", s.produce(name, 0, newBatch(2).bytes()))
		s.ask("each policy", deleteRecords(1, of(name, 0)))
	}
}

func describeProducersRequests(s *session) {
	topic := s.filledTopic()
	s.ask("fill", s.write(s.newProducer(""), topic, 0, 0, 3))
	s.ask("producers of each kind", describeProducers(of(topic, 0, 1, 2)))
	s.ask("unknown partitions", describeProducers(nowhere()...))
	s.ask("a partition named twice", describeProducers(of(topic, 0, 0)))
	s.ask("no topics", describeProducers())
	s.ask("no partitions", describeProducers(of(topic)))
	s.ask("trim", deleteRecords(latest, of(topic, 0, 1)))
	s.ask("producers whose records are deleted", describeProducers(of(topic, 0, 1)))
}

// walkLog writes, trims and reads two partitions.
func walkLog(s *session) {
	topic := s.topic("t", 2, pick(s, "cleanup.policy=delete", "cleanup.policy=compact,delete", "max.message.bytes=200"))
	producers := []producer{s.newProducer(""), s.newProducer("")}
	trims := pick(s, true, false)
	var sequences [2][2]int32
	var ends [2]int64
	write := func(index int32, b *batch) (stored bool) {
		request := with(s.produce(topic, index, b.bytes()), func(r *kmsg.ProduceRequest) { r.Acks = pick[int16](s, -1, 1) })
		result := s.ask(drawn, request).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		if stored = result.ErrorCode == 0 && result.BaseOffset == ends[index]; stored {
			ends[index] += int64(b.NumRecords)
		}
		return stored
	}
	anyBatch := func() *batch {
		b := newBatch(1 + s.random.IntN(5)).later(s.random.Int64N(500)).flagged(int16(s.random.IntN(len(codecs))))
		last := &b.records[len(b.records)-1]
		last.Key, last.Value = rarely(s, last.Key, nil), rarely(s, last.Value, nil, make([]byte, 300))
		return b
	}
	somewhere := func() (partitions, int64) {
		index := s.random.Int32N(2)
		return rarely(s, of(topic, index), slices.Concat(nowhere(), []partitions{of(topic, 1, 0)})...), s.random.Int64N(ends[index]+3) - 1
	}
	for index := range int32(2) {
		write(index, newBatch(1))
	}
	idempotent := func() {
		who, index := s.random.IntN(2), s.random.Int32N(2)
		p, next := producers[who], &sequences[who][index]
		b := anyBatch().from(p.at(rarely(s, p.epoch, p.epoch+1, max(p.epoch-1, 0))), rarely(s, *next, 0, *next+1, max(*next-2, 0)))
		if write(index, b) {
			producers[who].epoch, *next = b.ProducerEpoch, b.FirstSequence+b.NumRecords
		}
	}
	fetch := func() {
		where, offset := somewhere()
		request := s.fetch(offset, where)
		request.IsolationLevel, request.Topics[0].Partitions[0].CurrentLeaderEpoch = pick[int8](s, 0, 1), rarely[int32](s, -1, 0, 1)
		request.Topics[0].Partitions[0].PartitionMaxBytes = pick[int32](s, 1<<20, 1, 250)
		s.ask(drawn, request)
	}
	s.wander(150, idempotent, idempotent, fetch, fetch,
		func() { write(s.random.Int32N(2), anyBatch()) },
		func() {
			where, _ := somewhere()
			timestamp := pick(s, then+s.random.Int64N(600), -1-s.random.Int64N(6))
			if timestamp == greatestTimestamp && trims {
				timestamp = earliest // Kafka might name a record that is deleted.
			}
			s.ask(drawn, listOffsets(timestamp, where))
		},
		func() {
			where, offset := somewhere()
			if !trims {
				offset = 0
			}
			s.ask(drawn, pick[kmsg.Request](s, deleteRecords(offset, where), endOfEpoch(-1, pick[int32](s, -1, 0, 1), where), describeProducers(where)))
		},
	)
}
