package differential_test

import (
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var transactionScripts = []script{
	{api: kmsg.InitProducerID, name: "requests", play: initRequests},
	{api: kmsg.AddPartitionsToTxn, name: "requests", play: addPartitionsRequests},
	{api: kmsg.AddOffsetsToTxn, name: "requests", play: addOffsetsRequests},
	{api: kmsg.EndTxn, name: "requests", play: endRequests},
	{api: kmsg.TxnOffsetCommit, name: "requests", play: transactionalCommitRequests},
	{api: kmsg.WriteTxnMarkers, name: "requests", play: markerRequests},
	{api: kmsg.DescribeTransactions, name: "requests", play: describeTransactionsRequests},
	{api: kmsg.ListTransactions, name: "requests", play: listTransactionsRequests},
}

// A producer's name is its transactional id, or empty.
type producer struct {
	name  string
	id    int64
	epoch int16
}

// strangeProducer is an id that no broker has handed out.
const strangeProducer = 1 << 50

func (p producer) at(epoch int16) producer    { p.epoch = epoch; return p }
func (p producer) named(name string) producer { p.name = name; return p }

// impostors are requests' ways of being nearly a producer.
func (p producer) impostors() []producer {
	return []producer{p.at(p.epoch + 1), p.at(p.epoch - 1), {p.name, strangeProducer, p.epoch}, {p.name, -1, -1}, p.named(p.name + "?"), p.named("")}
}

func (p producer) init() *kmsg.InitProducerIDRequest {
	request := &kmsg.InitProducerIDRequest{TransactionTimeoutMillis: longMillis, ProducerID: p.id, ProducerEpoch: p.epoch}
	if p.name != "" {
		request.TransactionalID = &p.name
	}
	return request
}

// claim is a step that returns the producer that the broker names, or else the one that asked.
func (s *session) claim(label string, p producer) producer {
	if r := s.ask(label, p.init()).(*kmsg.InitProducerIDResponse); r.ErrorCode == 0 {
		p.id, p.epoch = r.ProducerID, r.ProducerEpoch
	}
	return p
}

func (s *session) newProducer(name string) producer {
	if name != "" {
		name = s.own(name)
	}
	return s.claim("a new producer", producer{name, -1, -1})
}

// end is a step that returns the producer of the next transaction.
func (s *session) end(label string, p producer, commit bool) producer {
	r := s.ask(label, &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}).(*kmsg.EndTxnResponse)
	if r.ErrorCode == 0 && r.Version >= firstEndTxnThatBumps {
		p.id, p.epoch = r.ProducerID, r.ProducerEpoch
	}
	return p
}

const firstEndTxnThatBumps, firstCommitThatEnlists, firstBatchedAddPartitions = 5, 5, 4

// useOldTransactions keeps the other APIs to version 1 of the transaction protocol.
func (s *session) useOldTransactions() {
	for api, version := range map[kmsg.Key]int16{
		kmsg.Produce: firstProduceThatEnlists - 1, kmsg.EndTxn: firstEndTxnThatBumps - 1,
		kmsg.TxnOffsetCommit: firstCommitThatEnlists - 1, kmsg.AddPartitionsToTxn: firstBatchedAddPartitions - 1,
	} {
		if api != s.api {
			s.pinned[api] = version
		}
	}
}

func addPartitions(p producer, places ...partitions) *kmsg.AddPartitionsToTxnRequest {
	topics := each(places, func(p partitions) kmsg.AddPartitionsToTxnRequestTopic {
		return kmsg.AddPartitionsToTxnRequestTopic{Topic: p.topic, Partitions: p.indexes}
	})
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Topics: topics,
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: each(topics, func(t kmsg.AddPartitionsToTxnRequestTopic) kmsg.AddPartitionsToTxnRequestTransactionTopic {
				return kmsg.AddPartitionsToTxnRequestTransactionTopic(t)
			}),
		}},
	}
}

func addOffsets(p producer, group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (s *session) commitInTransaction(p producer, m member, offset int64, places ...partitions) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
		Topics: each(places, func(p partitions) kmsg.TxnOffsetCommitRequestTopic {
			return kmsg.TxnOffsetCommitRequestTopic{Topic: p.topic, TopicID: s.id(p.topic), Partitions: each(p.indexes, func(index int32) kmsg.TxnOffsetCommitRequestTopicPartition {
				return kmsg.TxnOffsetCommitRequestTopicPartition{Partition: index, Offset: offset, LeaderEpoch: 3, Metadata: new("note")}
			})}
		}),
	}
}

func describeTransactions(producers ...producer) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: each(producers, func(p producer) string { return p.name })}
}

// producersInEachState gives them names that end in the suffix. None is in its first epoch.
func (s *session) producersInEachState(topic, suffix string) (producers []producer) {
	for _, state := range []string{"empty", "ongoing", "committed", "aborted"} {
		s.newProducer(state + suffix)
		p := s.newProducer(state + suffix)
		if state != "empty" {
			s.ask("begin", addPartitions(p, of(topic, 0)))
		}
		if state == "committed" || state == "aborted" {
			p = s.end("end", p, state == "committed")
		}
		producers = append(producers, p)
	}
	return producers
}

func (s *session) labelOf(p producer) string { return strings.TrimPrefix(p.name, s.prefix) }

func initRequests(s *session) {
	p := s.newProducer("")
	s.claim("an idempotent producer again", p)
	s.claim("an id with no epoch", p.at(-1))
	s.claim("an epoch with no id", producer{id: -1})
	s.ask("an empty transactional id", with(producer{id: -1, epoch: -1}.init(), func(r *kmsg.InitProducerIDRequest) { r.TransactionalID = new("") }))
	for _, timeout := range []int32{-1, 0, 900_000, 900_001} {
		for _, name := range []string{"", s.own("timed")} {
			s.ask("each timeout", with(producer{name, -1, -1}.init(), func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis = timeout }))
		}
	}
	s.claim("an unknown transactional id with a producer", producer{s.own("unknown"), strangeProducer, 4})

	topic := s.topic("t", 1)
	for _, p := range s.producersInEachState(topic, "") {
		s.claim("a successor when "+s.labelOf(p), producer{p.name, -1, -1})
		s.claim("its predecessor when "+s.labelOf(p), p)
		s.ask("after a successor when "+s.labelOf(p), describeTransactions(p))
	}
	for _, p := range s.producersInEachState(topic, ", renewing") {
		s.claim("a stranger when "+s.labelOf(p), producer{p.name, strangeProducer, p.epoch})
		s.claim("itself when "+s.labelOf(p), p)
		s.claim("itself again when "+s.labelOf(p), p)
		s.ask("after itself when "+s.labelOf(p), describeTransactions(p))
	}
	for _, p := range s.producersInEachState(topic, ", mistaken") {
		s.claim("a wrong epoch when "+s.labelOf(p), p.at(p.epoch+5))
		s.ask("after a wrong epoch when "+s.labelOf(p), describeTransactions(p))
	}
}

func addPartitionsRequests(s *session) {
	s.useOldTransactions()
	topic := s.topic("t", 3)
	verify := func(r *kmsg.AddPartitionsToTxnRequest) { r.Transactions[0].VerifyOnly = true }
	producers := s.producersInEachState(topic, "")
	for _, p := range producers {
		for _, other := range p.impostors() {
			s.ask("nearly a producer", addPartitions(other, of(topic, 1)))
			s.ask("nearly a producer, to verify", with(addPartitions(other, of(topic, 0)), verify))
		}
		s.ask("unknown partitions", addPartitions(p, append(nowhere(), of(topic, 1))...))
		s.ask("verify", with(addPartitions(p, of(topic, 0, 1)), verify))
		s.ask("before the addition", describeTransactions(p))
		s.ask("add", addPartitions(p, of(topic, 0, 2)))
		s.ask("add again", addPartitions(p, of(topic, 2)))
		s.ask("after the addition", describeTransactions(p))
	}
	p := s.newProducer("x")
	s.ask("no topics", addPartitions(p))
	s.ask("after no topics", describeTransactions(p))
	s.ask("no partitions", addPartitions(p, of(topic)))
	s.ask("a partition named twice", addPartitions(p, of(topic, 1, 1)))
	s.ask("the topic of offsets", addPartitions(p, of(offsetsLog, 0), of(topic, 0)))
	s.ask("the topic of transactions", addPartitions(p, of(txnLog, 0)))
	if s.version >= firstBatchedAddPartitions {
		s.ask("many transactions", with(addPartitions(producers[0], of(topic, 1)), func(r *kmsg.AddPartitionsToTxnRequest) {
			r.Transactions = append(r.Transactions, addPartitions(producers[1].at(0), of(topic, 1)).Transactions...)
		}))
	}
}

func addOffsetsRequests(s *session) {
	s.useOldTransactions()
	for _, p := range s.producersInEachState(s.topic("t", 1), "") {
		for _, other := range p.impostors() {
			s.ask("nearly a producer", addOffsets(other, "a"))
		}
		for _, group := range []string{"a", "a", "", "b"} {
			s.ask("add", addOffsets(p, group))
			s.ask("after the addition", describeTransactions(p))
		}
	}
}

func endRequests(s *session) {
	if s.version < firstEndTxnThatBumps {
		s.useOldTransactions()
	}
	topic := s.topic("t", 1)
	for _, commit := range []bool{true, false} {
		for _, p := range s.producersInEachState(topic, fmt.Sprint(", commit=", commit)) {
			for i, other := range p.impostors() {
				s.end(fmt.Sprint("impostor ", i, " when ", s.labelOf(p)), other, commit)
			}
			s.end("when "+s.labelOf(p), p, commit)
			s.end("again when "+s.labelOf(p), p, commit)
			s.end("the opposite when "+s.labelOf(p), p, !commit)
			s.ask("after the end when "+s.labelOf(p), describeTransactions(p))
		}
	}
	s.ask("the markers", committed(s.fetch(0, of(topic, 0))))
}

func transactionalCommitRequests(s *session) {
	if s.version < firstCommitThatEnlists {
		s.useOldTransactions()
	}
	p, m := s.newProducer("x"), outsider(s.own("g"))
	s.ask("a group that was not added", s.commitInTransaction(p, m, 1, of(left, 0)))
	members := s.groupsOfEachKind()
	for _, m := range members {
		label := "in " + m.group[len(s.prefix):]
		s.ask("add", addOffsets(p, m.group))
		for i, other := range append([]member{m}, m.impostors()...) {
			s.ask(label, s.commitInTransaction(p, other, int64(i), of(left, 0), of(missing, 0)))
		}
	}
	s.ask("add", addOffsets(p, m.group))
	s.ask("unknown partitions", s.commitInTransaction(p, m, 1, nowhere()...))
	s.ask("no topics", s.commitInTransaction(p, m, 1))
	s.ask("no partitions", s.commitInTransaction(p, m, 1, of(left)))
	s.ask("metadata of each kind", with(s.commitInTransaction(p, m, 2, of(left, 0, 1, 2)), func(r *kmsg.TxnOffsetCommitRequest) {
		r.Topics[0].Partitions[0].Metadata, r.Topics[0].Partitions[1].Metadata = nil, new(strings.Repeat("x", 4097))
	}))
	next := s.end("commit", p, true)
	for _, group := range append(groupsOf(members), m.group) {
		s.ask("what was committed", stable(s.offsetFetch(group)))
	}
	s.ask("a commit that comes late", s.commitInTransaction(p, m, 3, of(left, 0)))
	for i, other := range next.impostors() {
		s.ask(fmt.Sprint("impostor ", i), s.commitInTransaction(other, m, 4, of(left, 0)))
	}

	s.ask("add", addOffsets(next, m.group))
	s.ask("a commit to abort", s.commitInTransaction(next, m, 5, of(left, 0), of(right, 0)))
	s.ask("a plain commit meanwhile", s.commit(m, 6, of(left, 0)))
	s.newProducer("x")
	s.ask("a fenced producer", s.commitInTransaction(next, m, 7, of(left, 0)))
	s.ask("at the end", stable(s.offsetFetch(m.group)))
}

func markerRequests(s *session) {
	s.newProducer("x") // So that there is an earlier epoch.
	topic, p := s.topic("t", 3), s.newProducer("x")
	marker := func(p producer, coordinatorEpoch int32, places ...partitions) *kmsg.WriteTxnMarkersRequest {
		return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.id, ProducerEpoch: p.epoch, CoordinatorEpoch: coordinatorEpoch,
			Topics: each(places, func(p partitions) kmsg.WriteTxnMarkersRequestMarkerTopic {
				return kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: p.topic, Partitions: p.indexes}
			}),
		}}}
	}
	for index := range int32(3) {
		s.ask("fill", s.write(p, topic, index, 0, 1))
	}
	s.ask("an old epoch", marker(p.at(p.epoch-1), 0, of(topic, 0)))
	s.ask("an abort", marker(p, 5, of(topic, 0)))
	s.ask("the same again", marker(p, 5, of(topic, 0)))
	s.ask("an old coordinator", marker(p, 4, of(topic, 0)))
	s.ask("a commit in a new epoch", with(marker(p.at(p.epoch+1), 0, of(topic, 1)), func(r *kmsg.WriteTxnMarkersRequest) { r.Markers[0].Committed = true }))
	s.ask("a stranger", marker(producer{id: strangeProducer, epoch: math.MaxInt16}, 0, of(topic, 1)))
	s.ask("unknown partitions", marker(p, 5, nowhere()...))
	s.ask("what was stored", committed(s.fetch(0, of(topic, 0, 1, 2))))
	s.ask("the producers", describeProducers(of(topic, 0, 1, 2)))
	s.ask("a marker of version 2 in the same epoch", with(marker(p, 0, of(topic, 2)), func(r *kmsg.WriteTxnMarkersRequest) { r.Markers[0].TransactionVersion = 2 }))
}

func describeTransactionsRequests(s *session) {
	producers := s.producersInEachState(s.topic("t", 1), "")
	s.ask("each state", describeTransactions(producers...))
	s.ask("unknown ids", describeTransactions(producer{name: s.own("unknown")}, producer{}))
	s.ask("an id named twice", describeTransactions(producers[0], producers[0]))
	s.ask("no ids", describeTransactions())
	s.ask("delete the topic", deleteTopics(s.own("t")))
	s.ask("a transaction whose topic is gone", describeTransactions(producers[1]))
	s.end("a transaction whose topic is gone", producers[1], true)
}

func listTransactionsRequests(s *session) {
	producers := s.producersInEachState(s.topic("t", 1), "")
	try := func(label string, change func(*kmsg.ListTransactionsRequest)) {
		s.ask(label, with(kmsg.NewPtrListTransactionsRequest(), change))
	}
	for _, states := range [][]string{nil, {"Ongoing"}, {"Empty", "CompleteAbort", "Dead", "PrepareEpochFence"}, {"ongoing", "asleep", "asleep"}, {"CompleteCommit", ""}} {
		try(fmt.Sprintf("states %q", states), func(r *kmsg.ListTransactionsRequest) { r.StateFilters = states })
	}
	try("producers", func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{producers[1].id, strangeProducer} })
	try("a duration", func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = 100 * longMillis })
	for _, pattern := range []string{"", ".*ted", "ted", "(", "(?=c).*"} {
		try("the pattern "+pattern, func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = &pattern })
	}
}

// walkTransactions has two transactional ids, which keep to one version of the protocol.
func walkTransactions(s *session) {
	topic, group := s.topic("t", 2), s.own("g")
	old := pick(s, true, false)
	// versions draws those of the protocol afresh for each step.
	versions := func() {
		if old {
			s.pinned[kmsg.Produce], s.pinned[kmsg.EndTxn] = firstServedProduce+int16(s.random.IntN(9)), int16(s.random.IntN(firstEndTxnThatBumps))
			s.pinned[kmsg.TxnOffsetCommit] = int16(s.random.IntN(firstCommitThatEnlists))
		} else {
			s.pinned[kmsg.Produce], s.pinned[kmsg.EndTxn] = pick[int16](s, 12, 13), firstEndTxnThatBumps
			s.pinned[kmsg.TxnOffsetCommit] = pick[int16](s, 5, 6)
		}
	}
	versions()
	for index := range int32(2) {
		s.ask("fill", s.produce(topic, index, newBatch(1).bytes()))
	}
	producers := []producer{s.newProducer("x"), s.newProducer("y")}
	type stream struct {
		producer
		index int32
	}
	sequences := map[stream]int32{}
	// move gives a step one of the producers, now and then with a wrong epoch.
	move := func(take func(current *producer, p producer)) func() {
		return func() {
			versions()
			current := &producers[s.random.IntN(len(producers))]
			take(current, rarely(s, *current, current.at(current.epoch+1), current.at(max(current.epoch-1, 0))))
		}
	}
	write := move(func(current *producer, p producer) {
		p.epoch = min(p.epoch, current.epoch) // Kafka remembers a later one, though it refuses it.
		at := stream{p, s.random.Int32N(2)}
		if old && rarely(s, true, false) {
			s.ask(drawn, addPartitions(p, of(topic, at.index)))
		}
		sequence := rarely(s, sequences[at], sequences[at]+1)
		if succeeded(s.ask(drawn, s.write(p, topic, at.index, sequence, 1))) {
			sequences[at] = max(sequences[at], sequence+1)
		}
	})
	end := move(func(current *producer, p producer) {
		if next := s.end(drawn, p, pick(s, true, false)); next != p {
			*current = next
		}
	})
	s.wander(100, write, write, write, end, end,
		move(func(_ *producer, p producer) {
			if old && rarely(s, true, false) {
				s.ask(drawn, addOffsets(p, group))
			}
			s.ask(drawn, s.commitInTransaction(p, outsider(group), s.random.Int64N(100), of(left, s.random.Int32N(2))))
		}),
		move(func(current *producer, _ producer) {
			*current = s.claim(drawn, producer{current.name, -1, -1})
		}),
		func() { s.ask(drawn, committed(s.fetch(s.random.Int64N(8), of(topic, 0, 1)))) },
		func() {
			s.ask(drawn, pick[kmsg.Request](s, describeTransactions(producers...), describeProducers(of(topic, 0, 1)), stable(s.offsetFetch(group, of(left, 0, 1))),
				with(listOffsets(latest, of(topic, 0, 1)), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 })))
		},
	)
}
