package demo

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/bus"
)

var acks = Demo{
	Name:     "acks",
	Question: "What does an acknowledgement promise?",
	premise: `A producer's acks says when it is answered: never (0), once the leader has the record (1), or once
		the in-sync replicas have it (all). A topic's min.insync.replicas says how few of those will do.`,
	scenes: []scene{
		{title: "With acks=0, acks=1 and acks=all, when the leader dies before copying (min.insync.replicas=1)", play: loseTheLeader},
		{title: "With acks=all and each min.insync.replicas (min), as one broker after another stops", play: loseTheFollowers},
	},
	advice: `With acks=all, three replicas and min.insync.replicas=2, every acknowledged record has two copies,
		and writes go on with one broker down.`,
}

func loseTheLeader(s *stage) {
	s.create(orders, 1, everyBroker, "min.insync.replicas=1")
	leader, trace := s.leader(), s.trace()
	careful := s.client("acks-all")
	s.say("acks=all", "sends m1, and %v acknowledges it at offset %d", leader, s.write(careful, "m1")[0])
	s.starve(leader, troupe.Every)

	s.send(s.client("acks-0", kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()), "m2")
	s.awaitStored("m2", int32(leader))
	hasty := s.client("acks-1", kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	hastyOffset := s.write(hasty, "m3")[0]
	replyTo := func(client string) func(bus.Event) bool {
		return func(e bus.Event) bool { return e.Kind == "produce-reply" && strings.Contains(e.To, client) }
	}
	s.traced(trace, "the reply to m3", replyTo("acks-1"))
	s.expect(len(trace.find(replyTo("acks-0"))) == 0, "acks=0 gets no answer")
	s.say("acks=0", "sends m2, and no answer is sent")
	s.say("acks=1", "sends m3, and %v acknowledges it at offset %d", leader, hastyOffset)
	m4 := s.send(careful, "m4")
	s.awaitStored("m4", int32(leader))
	s.expect(!m4.answered(), "acks=all waits for the followers")
	s.say("acks=all", "sends m4, and waits")
	s.showLogs()

	s.kill(leader)
	offset, successor := s.acknowledged(m4), s.leader()
	s.say("acks=all", "retries m4, and %v acknowledges it at offset %d", successor, offset)
	s.check("stop a broker", s.cluster.StopReplicas(s.ctx, int(successor)))
	s.say("FAULT", "%v stops too", successor)
	last := s.leader()
	s.awaitCommitted(offset)
	read := s.read()
	s.say("consumer", "reads %v from %v, the last one left", read, last)
	s.conclude("acks=0: m2 is %s. acks=1: m3 was acknowledged, and is %s.", read.fate("m2"), read.fate("m3"))
	s.conclude("acks=all: m1 is %s, and m4 is %s.", read.fate("m1"), read.fate("m4"))
	s.expect(slices.Equal(read, values{"m1", "m4"}), "only acks=all outlives the leader")
}

func loseTheFollowers(s *stage) {
	type column struct {
		topic    string
		replicas []int32
		minimum  int
	}
	topics := []column{{"a", everyBroker, 1}, {"b", everyBroker, 2}, {"c", everyBroker, 3}, {"d", everyBroker[:1], 2}}
	rows := [][]string{{"brokers up"}}
	for _, t := range topics {
		s.create(t.topic, 1, t.replicas, fmt.Sprint("min.insync.replicas=", t.minimum))
		rows[0] = append(rows[0], fmt.Sprintf("%s, min=%d", counted(len(s.partition(t.topic).Replicas), "replica", "replicas"), t.minimum))
	}
	// A refusal would otherwise be retried for ever.
	producer := s.client("producer", kgo.DisableIdempotentWrite(), kgo.RecordRetries(0))
	var refusals int
	shown := true
	for up := len(everyBroker); up > 0; up-- {
		if up < len(everyBroker) {
			s.check("stop a broker", s.cluster.StopReplicas(s.ctx, int(everyBroker[up])))
		}
		value, row := fmt.Sprint("m", len(rows)), []string{list(everyBroker[:up])}
		for _, t := range topics {
			inSync := t.replicas[:min(up, len(t.replicas))]
			s.awaitISR(t.topic, inSync...)
			err := producer.ProduceSync(s.ctx, &kgo.Record{Topic: t.topic, Value: []byte(value)}).FirstErr()
			copies := len(slices.DeleteFunc(slices.Clone(everyBroker), func(broker int32) bool { return !slices.Contains(s.stored(broker, t.topic), value) }))
			if errors.Is(err, kerr.NotEnoughReplicas) {
				refusals++
				row = append(row, "refused")
				shown = shown && copies == 0 && len(inSync) < min(t.minimum, len(t.replicas))
			} else {
				s.check("write "+value, err)
				row = append(row, "acked, "+counted(copies, "copy", "copies"))
				shown = shown && copies == len(inSync) && copies >= min(t.minimum, len(t.replicas))
			}
		}
		rows = append(rows, row)
	}
	s.table(rows...)
	s.expect(shown, "a write is refused when, and only when, too few replicas are in sync")
	s.conclude(`%d writes found fewer replicas in sync than the minimum, got %s, and stored nothing.
		A topic with fewer replicas than the minimum needs only those that it has.`, refusals, kerr.NotEnoughReplicas.Message)
}
