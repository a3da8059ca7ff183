package simulator

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk/disktest"
	"github.com/troupe/troupe/partitions/replica"
)

// fault is one kind of thing that goes wrong.
type fault struct {
	name string
	// share is the chance that a plan has it, and churnShare that a plan of churn does.
	share, churnShare float64
	// strike returns what it did, or "" if it could do nothing just then.
	strike func(target) string
}

// target is a broker, and one of its partitions for the faults that need one.
type target struct {
	*machine
	partition *catalog.Partition
	topic     *catalog.Topic
}

var faults = []*fault{
	{"crash", 0.6, 0.9, target.crash},
	{"clean stop", 0.3, 0.1, target.cleanStop},
	{"pause", 0.3, 0.1, target.pause},
	{"power loss", 0.4, 0.3, target.powerLoss},
	{"blackout", 0.5, 0.3, target.blackout},
	{"lost disk", 0.3, 0.2, target.loseDisk},
	{"link cut one way", 0.25, 0, func(t target) string { return t.cut(false, t.somePeer()) }},
	{"link cut both ways", 0.25, 0, func(t target) string { return t.cut(true, t.somePeer()) }},
	{"isolation", 0.25, 0.1, func(t target) string { return t.cut(true, t.peers()...) }},
	{"stalled replication", 0.7, 0.6, target.stallReplication},
	{"stalled coordination", 0.3, 0, target.stallCoordination},
	{"actor crash", 0.3, 0, target.crashActor},
	{"step down", 0.5, 0.6, target.stepDown},
	{"setting changed", 0.3, 0.2, target.changeSetting},
	{moveFault, 0.4, 0.4, target.move},
	{"throttle", 0.1, 0.05, target.throttle},
	{removalFault, 0.3, 0.3, target.retire},
	{"failing disk", 0.1, 0, target.failDisk},
	{"full disk", 0.1, 0, target.fillDisk},
	{"flipped bit", 0.15, 0.1, target.flipBit},
	{"truncated file", 0.1, 0.1, target.cutFile},
	{"zeroed sector", 0.1, 0.1, target.zeroSector},
}

// Kinds lists all that a long run must have counted at least once.
func Kinds() []string {
	kinds := []string{
		"messages lost", "messages repeated", "messages delayed and reordered", "records acknowledged", "records read", "offsets committed",
		"transactions committed", "transactions aborted", "records through the pipeline", "topics deleted",
		"consumers sent to a follower", "records read from followers", "brokers that left and came back empty",
	}
	for _, f := range faults {
		kinds = append(kinds, "fault: "+f.name)
	}
	for kind, name := range counted {
		if kind != "data-loss" { // Only a topic that promises nothing comes to that.
			kinds = append(kinds, name)
		}
	}
	return kinds
}

func (w *world) scheduleFault() {
	w.After(w.Between(0, w.plan.faultGap), func() {
		if !w.calm {
			w.strike(pick(w.Scheduler, slices.Collect(w.newest.Partitions())...).ID)
			w.scheduleFault()
		}
	})
}

// considerAmbush aims a fault at a partition in the moments after a decision about it, or
// after the first commit of an epoch. That is when the rules have most to get right.
func (w *world) considerAmbush(id catalog.PartitionID) {
	if !w.calm && w.Elapsed() >= w.nextAmbush && w.Chance(w.plan.ambush) {
		delay := w.Between(0, pick(w.Scheduler, time.Millisecond, 5*time.Millisecond, 50*time.Millisecond))
		w.nextAmbush = w.Elapsed() + delay
		w.After(delay, func() { w.strike(id) })
	}
}

func (w *world) strike(id catalog.PartitionID) {
	partition := w.newest.Partition(id)
	if w.calm || partition == nil {
		return
	}
	victim := pick(w.Scheduler, partition.Replicas...)
	switch draw := w.Float64(); {
	case draw < w.plan.regicide && partition.Leader != catalog.NoBroker:
		victim = partition.Leader
	case draw > 0.9:
		victim = pick(w.Scheduler, w.machines...).id
	}
	f := pick(w.Scheduler, w.plan.faults...)
	if did := f.strike(target{w.machine(victim), partition, w.newest.Topic(id.Topic)}); did != "" {
		w.count("fault: " + f.name)
		w.note("FAULT %s: %v %s", f.name, victim, did)
	}
}

// heal ends every fault.
func (w *world) heal() {
	w.note("the faults stop")
	w.calm, w.network.weather = true, weather{}
	w.network.change(func() {
		for _, link := range w.network.links {
			link.cuts, link.filters = 0, nil
		}
	})
	for _, m := range w.machines {
		m.disk.SetCapacity(disktest.Unlimited)
		if m.failing = nil; m.run != nil {
			m.run.fuse = nil
			w.network.change(func() { m.run.process.Pause(false) })
		}
	}
}

// lasting has a fault mended in due course, and says when.
func (w *world) lasting(mend func()) string {
	if !w.plan.relay {
		duration := w.Between(0, pick(w.Scheduler, w.plan.spells...))
		w.After(duration, mend)
		return fmt.Sprintf("for %v", duration.Round(time.Millisecond))
	}
	if w.mendLast != nil {
		w.After(w.Between(0, 5*time.Millisecond), w.mendLast)
	}
	w.mendLast = sync.OnceFunc(mend)
	w.After(time.Second, w.mendLast)
	return "until the next fault"
}

func (t target) peers() (ids []catalog.BrokerID) {
	for _, m := range t.machines {
		if m != t.machine {
			ids = append(ids, m.id)
		}
	}
	return ids
}

func (t target) somePeer() catalog.BrokerID { return pick(t.Scheduler, t.peers()...) }

// end brings about the end of a process, at once or in the middle of its work on the disk.
func (t target) end(then func() string) string {
	r := t.run
	if r == nil || r.fuse != nil || r.process.Dead() {
		return ""
	}
	if t.Chance(0.6) {
		return then()
	}
	r.fuse = &fuse{changes: t.IntN(pick(t.Scheduler, 3, 20)), then: func() {
		if t.run == r {
			t.note("%v %s", t.id, then())
		}
	}}
	return "is doomed"
}

func (t target) crash() string { return t.end(t.killNow) }

func (t target) killNow() string {
	t.kill()
	return fmt.Sprintf("is killed, %v", t.lasting(t.start))
}

func (t target) cleanStop() string {
	if !t.serving() || t.run.leaving {
		return ""
	}
	t.run.leaving = true
	t.run.stop(func() { t.note("%v has stopped, %v", t.id, t.lasting(t.start)) })
	return "begins to stop"
}

func (t target) pause() string {
	if !t.awake() {
		return ""
	}
	process := t.run.process
	t.network.change(func() { process.Pause(true) })
	return t.lasting(func() { t.network.change(func() { process.Pause(false) }) })
}

func (t target) powerLoss() string {
	if !t.plan.flushes && !t.mayLose() {
		return ""
	}
	return t.end(func() string {
		if !t.plan.flushes {
			if !t.mayLose() {
				return t.killNow()
			}
			t.noteLoss(false)
		}
		t.losePower()
		return fmt.Sprintf("loses power, %v", t.lasting(t.start))
	})
}

// blackout takes every machine's power at once, which only flush.messages=1 survives.
func (t target) blackout() string {
	if !t.plan.flushes || t.Chance(0.7) {
		return ""
	}
	for _, m := range t.machines {
		m.losePower()
		t.lasting(m.start)
	}
	return "and all the others lose power"
}

func (t target) loseDisk() string {
	if !t.mayLose() {
		return ""
	}
	t.noteLoss(false)
	t.kill()
	t.disk = disktest.NewMemory()
	return fmt.Sprintf("is away %v, and gets an empty disk", t.lasting(t.start))
}

func (t target) cut(bothWays bool, peers ...catalog.BrokerID) string {
	var links []*link
	outward := t.Chance(0.5)
	for _, peer := range peers {
		if outward || bothWays {
			links = append(links, t.network.link(t.id, peer))
		}
		if !outward || bothWays {
			links = append(links, t.network.link(peer, t.id))
		}
	}
	change := func(by int) {
		t.network.change(func() {
			for _, link := range links {
				link.cuts = max(link.cuts+by, 0)
			}
		})
	}
	change(+1)
	way := map[bool]string{true: "to", false: "from"}[outward || bothWays]
	return fmt.Sprintf("%s %s, %v", way, catalog.FormatBrokers(peers), t.lasting(func() { change(-1) }))
}

func (t target) stallReplication() string {
	return t.stall(pick(t.Scheduler, []string{"push"}, []string{"records"}, []string{"records"}, []string{"ack"}, []string{"greeting", "diverged"}, []string{"push", "ack", "greeting"}))
}

func (t target) stallCoordination() string {
	return t.stall(pick(t.Scheduler, []string{"raft"}, []string{"command"}, []string{"outcome"}, []string{"heartbeat"},
		[]string{"markers"}, []string{"marked"}, []string{"enlist", "enlist-reply"}))
}

// stall loses or delays some kinds of message, between the broker and one or all of its peers.
func (t target) stall(kinds []string) string {
	f := &filter{kinds: kinds, delay: pick(t.Scheduler, 0, 0, t.network.lateness())}
	peers := pick(t.Scheduler, t.peers(), []catalog.BrokerID{t.somePeer()})
	var links []*link
	for _, peer := range peers {
		links = append(links, t.network.link(t.id, peer), t.network.link(peer, t.id))
	}
	for _, link := range links {
		link.filters = append(link.filters, f)
	}
	duration := t.lasting(func() {
		for _, link := range links {
			link.filters = slices.DeleteFunc(link.filters, func(other *filter) bool { return other == f })
		}
	})
	if f.delay > 0 {
		return fmt.Sprintf("and %s get each other's %v %v late, %v", catalog.FormatBrokers(peers), kinds, f.delay.Round(time.Millisecond), duration)
	}
	return fmt.Sprintf("and %s lose each other's %v, %v", catalog.FormatBrokers(peers), kinds, duration)
}

func (t target) crashActor() string {
	if !t.serving() {
		return ""
	}
	system := t.run.core.System
	actor := system.Find(replica.ActorName(t.topic.Name, t.partition.ID.Index))
	if names := system.Names(); len(names) > 0 && (actor == nil || t.Chance(0.6)) {
		actor = system.Find(pick(t.Scheduler, names...))
	}
	if actor == nil {
		return ""
	}
	t.run.crashed = true
	actor.Crash()
	return "in " + actor.Name()
}

// stepDown is what a failing replica asks for. It ends an epoch and leaves the metadata quorum whole.
func (t target) stepDown() string {
	if !t.serving() || !slices.Contains(t.partition.ISR, t.id) {
		return ""
	}
	t.run.core.Replicas.StepDown(t.partition, "a fault")
	return fmt.Sprintf("from %s/%d", t.topic.Name, t.partition.ID.Index)
}

func (t target) changeSetting() string {
	if !t.serving() {
		return ""
	}
	name, value := "troupe.commit.rule", string(pick(t.Scheduler, config.ISRRule, config.QuorumRule))
	if len(t.plan.minimums) > 1 && t.Chance(0.6) {
		name, value = "min.insync.replicas", strconv.Itoa(pick(t.Scheduler, t.plan.minimums...))
	}
	alter := &controller.AlterTopic{Name: t.topic.Name, Alter: controller.Alter{Changes: []config.Alteration{{Name: name, Value: &value}}}}
	t.submit(controller.Command{AlterTopic: alter})
	return fmt.Sprintf("is asked for %s=%s on %s", name, value, t.topic.Name)
}
