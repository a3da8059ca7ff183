package demo

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/bus"
)

var duplicate = Demo{
	Name:     "duplicate",
	Question: "Can a producer's retry store a record twice?",
	premise: `A partition's leader copies a record to its followers, and dies before it answers. The producer
		cannot tell whether the record was stored, so it sends it again, to the follower that takes over.`,
	scenes: []scene{
		{title: "With enable.idempotence=false", play: retryAfterFailover(2, kgo.DisableIdempotentWrite())},
		{title: "With enable.idempotence=true", play: retryAfterFailover(1)},
	},
	advice: `An idempotent producer numbers its batches. The numbers are copied with the records, so a new
		leader knows a retry too. Keep enable.idempotence=true.`,
}

func retryAfterFailover(wantedCopies int, options ...kgo.Opt) func(*stage) {
	return func(s *stage) {
		s.create(orders, 1, everyBroker)
		producer, leader := s.client("producer", options...), s.leader()
		s.say("producer", "sends m1, and %v acknowledges it at offset %d", leader, s.write(producer, "m1")[0])

		trace := s.trace()
		s.check("drop acks", s.cluster.Drop(s.ctx, troupe.Every, int(leader), "ack"))
		s.say("FAULT", "%v stops hearing its followers confirm their copies, so it cannot answer", leader)
		m2 := s.send(producer, "m2")
		first := s.traced(trace, "m2", func(e bus.Event) bool { return e.Kind == "produce" })
		s.say("producer", "sends m2 to %v: %s", first.Broker, first.Detail)
		s.awaitStored("m2", everyBroker...)
		s.showLogs()
		s.expect(!m2.answered(), "the leader had not answered when it died")

		s.kill(leader)
		offset, successor := s.acknowledged(m2), s.showElection()
		retry := s.traced(trace, "the retry", func(e bus.Event) bool { return e.Kind == "produce" && e.Broker == successor })
		s.say("producer", "retries m2 at %v: %s", retry.Broker, retry.Detail)
		if len(s.stored(int32(successor), orders).places("m2")) == 1 {
			s.because(s.decision("duplicate", ""), successor.String(), "stores nothing")
		}
		s.say("producer", "is told that m2 is at offset %d, and sends m3", offset)
		s.write(producer, "m3")

		read := s.read()
		s.say("consumer", "reads %v", read)
		s.conclude("m2 is %s.", read.fate("m2"))
		places := read.places("m2")
		s.expect(len(places) == wantedCopies && int64(places[len(places)-1]) == offset,
			fmt.Sprintf("the copies of m2 number %d, and the last is where the producer was told", wantedCopies))
	}
}
