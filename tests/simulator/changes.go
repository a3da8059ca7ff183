package simulator

// What an operator does to a cluster among its faults: moving replicas, and taking a broker
// out, which then returns with an empty disk as a new one.

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

const (
	moveFault    = "replicas moved"
	removalFault = "broker removed"
)

func (m *machine) submit(command controller.Command) {
	m.run.core.Controller.Submit(command, m.Now().Add(time.Second), func(controller.Outcome) {})
}

// fewestReplicas keeps a committed record on more brokers than may lose their data.
func (p *plan) fewestReplicas() int { return max(slices.Min(p.minimums), 2) }

func (t target) move() string {
	if !t.serving() {
		return ""
	}
	command := &controller.Reassign{Topic: t.topic.Name, Index: t.partition.ID.Index, Cancel: t.partition.Move != nil && t.Chance(0.5)}
	if !command.Cancel {
		factor := pick(t.Scheduler, t.plan.replicas, t.partition.Factor(), t.plan.fewestReplicas()+t.IntN(t.plan.brokers-t.plan.fewestReplicas()+1))
		for _, at := range t.Perm(t.plan.brokers)[:factor] {
			command.Target = append(command.Target, t.machines[at].id)
		}
	}
	t.submit(controller.Command{Reassign: command})
	return fmt.Sprintf("is asked to move %s/%d to %s (cancel=%t)", command.Topic, command.Index, catalog.FormatBrokers(command.Target), command.Cancel)
}

// throttle slows every replica of a topic that is out of sync, those that are moving among them.
func (t target) throttle() string {
	if !t.serving() {
		return ""
	}
	side, rate := pick(t.Scheduler, "leader", "follower"), strconv.Itoa(pick(t.Scheduler, 20_000, 200_000))
	t.submit(controller.Command{AlterBroker: &controller.AlterBroker{
		Broker: catalog.NoBroker, Alter: controller.Alter{Changes: []config.Alteration{{Name: side + ".replication.throttled.rate", Value: &rate}}},
	}})
	t.submit(controller.Command{AlterTopic: &controller.AlterTopic{
		Name: t.topic.Name, Alter: controller.Alter{Changes: []config.Alteration{{Name: side + ".replication.throttled.replicas", Value: new("*")}}},
	}})
	return fmt.Sprintf("is asked to hold each %s of %s to %s bytes a second", side, t.topic.Name, rate)
}

// retire keeps at its work for a while. It is always the same broker that goes, so that
// late commands cannot leave fewer voters than the plan counts on.
func (t target) retire() string {
	if t.plan.retiree == 0 || t.retiring {
		return ""
	}
	t.retiring = true
	var step func(left int)
	step = func(left int) {
		leaving := t.newest.Broker(t.plan.retiree)
		if t.retiring = left > 0 && leaving != nil && !t.calm; !t.retiring {
			return
		}
		if m := pick(t.Scheduler, t.machines...); m.serving() {
			m.vacate(leaving.ID)
			m.submit(controller.Command{RemoveBroker: &controller.RemoveBroker{ID: leaving.ID, RaftID: leaving.RaftID}})
		}
		t.After(t.Between(0, 200*time.Millisecond), func() { step(left - 1) })
	}
	step(20)
	return fmt.Sprintf("sees %v being taken out", t.plan.retiree)
}

func (m *machine) vacate(leaving catalog.BrokerID) {
	for partition := range m.newest.Partitions() {
		replicas := partition.Replicas
		if partition.Move != nil {
			replicas = partition.Move.Target
		}
		if !slices.Contains(replicas, leaving) {
			continue
		}
		staying := slices.DeleteFunc(slices.Clone(replicas), func(id catalog.BrokerID) bool { return id == leaving })
		for _, other := range m.machines {
			if len(staying) < len(replicas) && !slices.Contains(replicas, other.id) {
				staying = append(staying, other.id)
			}
		}
		m.submit(controller.Command{Reassign: &controller.Reassign{Topic: m.newest.Topic(partition.ID.Topic).Name, Index: partition.ID.Index, Target: staying}})
	}
}

// leave is the end of a broker that has learned of its removal. It loses nothing that counts.
func (r *run) leave() {
	if r.process.Dead() {
		return
	}
	if last := r.newest.LastRegistration(r.id); r.id != r.plan.retiree || last == nil || !last.Removed {
		r.fail("%v takes itself for removed, and is not", r.id)
	}
	r.process.Kill()
	r.After(0, func() {
		if r.run == r {
			r.kill()
			r.disk = disktest.NewMemory()
			r.count("brokers that left and came back empty")
			r.note("%v has left the cluster, %v", r.id, r.lasting(r.start))
		}
	})
}
