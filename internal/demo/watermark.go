package demo

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/bus"
)

var watermark = Demo{
	Name:     "watermark",
	Question: "When can a record be read, if one follower is slow?",
	premise: `Records below the high watermark are committed: producers are answered, and consumers may read them.
		Here min.insync.replicas is 2, all three replicas have m0, and a producer then sends m1 and m2.`,
	scenes: []scene{
		{title: "With the default rule, while the slow follower still counts as in sync", play: waitForTheSlowFollower},
		{
			title:    "With the default rule, once replica.lag.time.max.ms (here 1 s, and by default 30 s) has passed",
			settings: []string{"replica.lag.time.max.ms=1000"}, play: outlastTheSlowFollower,
		},
		{title: "With troupe.commit.rule=quorum", play: passOverTheSlowFollower},
	},
	advice: `The default rule waits for every in-sync replica, so any of them can lead next. The quorum rule waits
		for min.insync.replicas of them, and in return an election must compare their logs.`,
}

const slowFollower bus.NodeID = 3

// outpace sends m1 and m2, and returns once every replica but the slow one has them.
func outpace(s *stage, configs ...string) (m1, m2 *write) {
	s.create(orders, 1, everyBroker, append(configs, "min.insync.replicas=2")...)
	producer := s.client("producer")
	s.write(producer, "m0")
	s.awaitStored("m0", everyBroker...)
	s.starve(s.leader(), slowFollower)
	m1, m2 = s.send(producer, "m1"), s.send(producer, "m2")
	s.awaitStored("m2", 1, 2)
	s.showLogs()
	return m1, m2
}

// showWatermark returns what can be read, and whether the slow follower is in sync after that.
func showWatermark(s *stage) (read values, slowInSync bool) {
	read = s.read()
	p := s.partition(orders)
	s.say("consumer", "reads %v; the high watermark is %d, with %s in sync", read, p.HighWatermark, some("broker", inSync(p)))
	return read, p.Replica(slowFollower).InSync
}

func waitForTheSlowFollower(s *stage) {
	m1, m2 := outpace(s)
	read, slowInSync := showWatermark(s)
	s.whyPartition(fmt.Sprintf("%d holds back the high watermark", slowFollower))
	hidden, _ := s.stored(1, orders).compare(read)
	s.expect(len(hidden) == 2 && slowInSync && !m1.answered() && !m2.answered(), "a slow follower that is in sync holds back the commit")
	s.conclude("%s are neither acknowledged nor readable, since %v is in sync and lacks them.", list(hidden), slowFollower)
}

func outlastTheSlowFollower(s *stage) {
	m1, m2 := outpace(s)
	offsets := []int64{s.acknowledged(m1), s.acknowledged(m2)}
	s.expect(!s.partition(orders).Replica(slowFollower).InSync, "the commit waits until the slow follower is out of sync")
	s.awaitISR(orders, 1, 2)
	s.because(s.decision("isr", slowFollower.String()+" has been behind"), "controller", "shrinks the in-sync replicas")
	concludeCommitted(s, offsets, false)
}

func passOverTheSlowFollower(s *stage) {
	m1, m2 := outpace(s, "troupe.commit.rule=quorum")
	concludeCommitted(s, []int64{s.acknowledged(m1), s.acknowledged(m2)}, true)
}

func concludeCommitted(s *stage, offsets []int64, wantSlowInSync bool) {
	read, slowInSync := showWatermark(s)
	state := "out of sync"
	if slowInSync {
		state = "still in sync"
	}
	s.expect(slices.Equal(read, values{"m0", "m1", "m2"}), "records that two of three replicas hold become readable")
	s.conclude("With %v %s, %s are acknowledged (%s) and readable.", slowFollower, state, list(read[1:]), some("offset", offsets))
	s.expect(slowInSync == wantSlowInSync, "only the quorum rule commits past a follower that is in sync")
}
