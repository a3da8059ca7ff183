package demo

import (
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
)

var quickToLeave = []string{"replica.lag.time.max.ms=500"}

var unclean = Demo{
	Name:     "unclean",
	Question: "What happens when the only up-to-date replica dies?",
	premise: `With min.insync.replicas=1, a leader whose followers have fallen behind goes on alone. If it then
		dies, the partition can wait for it, or be led by a replica that lacks acknowledged records.`,
	scenes: []scene{
		{title: "With unclean.leader.election.enable=false, the default", settings: quickToLeave, play: waitForTheLeader},
		{title: "With unclean.leader.election.enable=true", settings: quickToLeave, play: electAStaleFollower},
	},
	advice: `The setting trades records for availability. With min.insync.replicas=2 no record is acknowledged
		by one replica alone, so one broker's death does not force that choice.`,
}

// loseTheLastInSync returns the dead leader, which alone has m2.
func loseTheLastInSync(s *stage, config string) bus.NodeID {
	s.create(orders, 1, everyBroker, "min.insync.replicas=1", config)
	producer, leader := s.client("producer"), s.leader()
	s.write(producer, "m1")
	s.awaitStored("m1", everyBroker...)
	s.starve(leader, troupe.Every)
	offset := s.write(producer, "m2")[0]
	s.awaitISR(orders, int32(leader))
	s.say("producer", "sends m2, which is acknowledged at offset %d once only %s is in sync", offset, some("broker", inSync(s.partition(orders))))
	s.showLogs()
	s.kill(leader)
	return leader
}

func bringBack(s *stage, broker bus.NodeID) {
	s.check("heal the cluster", s.cluster.Heal(s.ctx))
	s.say("REPAIR", "%v restarts from its files", broker)
}

func waitForTheLeader(s *stage) {
	dead := loseTheLastInSync(s, "unclean.leader.election.enable=false")
	m3 := s.send(s.client("producer"), "m3")
	s.whyPartition("offline", "It waits for")
	s.expect(s.partition(orders).Leader == catalog.NoBroker && !m3.answered(), "the partition is offline until its leader returns")
	s.say("producer", "sends m3, and waits")

	bringBack(s, dead)
	offset := s.acknowledged(m3)
	s.say("producer", "has m3 acknowledged by %v, at offset %d", s.leader(), offset)
	read := s.read()
	s.say("consumer", "reads %v", read)
	s.conclude("The partition was offline until %v returned. m2 is %s.", dead, read.fate("m2"))
	s.expect(slices.Equal(read, values{"m1", "m2", "m3"}), "nothing is lost")
}

func electAStaleFollower(s *stage) {
	dead := loseTheLastInSync(s, "unclean.leader.election.enable=true")
	had, successor := s.stored(int32(dead), orders), s.showElection()
	offset := s.write(s.client("producer"), "m3")[0]
	s.say("producer", "sends m3, and %v acknowledges it at offset %d", successor, offset)

	bringBack(s, dead)
	s.awaitStored("m3", everyBroker...)
	dropped, _ := had.compare(s.stored(int32(dead), orders))
	s.because(s.decision("truncation", ""), dead.String(), "drops its extra records (%v)", dropped)
	s.showLogs()
	read := s.read()
	s.say("consumer", "reads %v", read)
	s.conclude("Writes went on without %v. m2 was acknowledged, and is %s.", dead, read.fate("m2"))
	s.expect(slices.Equal(read, values{"m1", "m3"}) && slices.Equal(s.stored(int32(dead), orders), read), "the old leader drops what only it had")
}
