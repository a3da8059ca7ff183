// Package balance plans which replicas to move. It goes by counts and racks, and not by bytes.
package balance

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/partitions/catalog"
)

// Broker is one that replicas may be moved to.
type Broker struct {
	ID catalog.BrokerID
	// Rack is "" for those that share the nameless one.
	Rack string
}

// Partition has its preferred leader first.
type Partition struct {
	Topic    string
	Index    int32
	Replicas []catalog.BrokerID
}

// Even spreads each partition over the racks, then each topic over the brokers, then all the
// replicas, and last the preferred leaders. A layout that it has returned is left as it is.
func Even(brokers []Broker, partitions []Partition) []Partition {
	l := newLayout(brokers, partitions)
	// Each aim waits for those before it, since their moves often serve it too.
	for aims := 1; aims <= len(gain{}); aims++ {
		l.untilSettled(func(p *Partition) bool { return l.improve(p, aims) })
	}
	l.untilSettled(l.improveLeader)
	return l.partitions
}

// Vacate moves every replica of one broker, and no other, to the given brokers. It also returns
// the partitions that those hold already, which it leaves as they are.
func Vacate(leaving catalog.BrokerID, brokers []Broker, partitions []Partition) (moved, stuck []Partition) {
	l := newLayout(brokers, partitions)
	for i := range l.partitions {
		p := &l.partitions[i]
		if !slices.Contains(p.Replicas, leaving) {
			continue
		}
		if to, _, found := l.bestHome(p, leaving); found {
			l.replace(p, leaving, to)
		} else {
			stuck = append(stuck, *p)
		}
	}
	return l.partitions, stuck
}

// gain is by how much a move narrows a gap: between racks, within its topic, and in all.
// Those are compared in that order. Every move with a positive gain lowers a sum of squares, so
// there is an end to them.
type gain [3]int

func (g gain) compare(other gain, aims int) int { return slices.Compare(g[:aims], other[:aims]) }

// tally counts replicas, or leaders, for each broker.
type tally struct {
	byTopic map[topicOn]int
	inAll   map[catalog.BrokerID]int
}

type topicOn struct {
	topic  string
	broker catalog.BrokerID
}

func newTally() tally { return tally{map[topicOn]int{}, map[catalog.BrokerID]int{}} }

func (t tally) add(topic string, id catalog.BrokerID, n int) {
	t.byTopic[topicOn{topic, id}] += n
	t.inAll[id] += n
}

func (t tally) gain(topic string, from, to catalog.BrokerID) gain {
	return gain{0, t.byTopic[topicOn{topic, from}] - 1 - t.byTopic[topicOn{topic, to}], t.inAll[from] - 1 - t.inAll[to]}
}

type layout struct {
	brokers           []Broker
	racks             map[catalog.BrokerID]string
	partitions        []Partition
	replicas, leaders tally
}

func newLayout(brokers []Broker, partitions []Partition) *layout {
	l := &layout{racks: map[catalog.BrokerID]string{}, replicas: newTally(), leaders: newTally()}
	l.brokers = slices.SortedFunc(slices.Values(brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	for _, broker := range brokers {
		l.racks[broker.ID] = broker.Rack
	}
	for _, p := range partitions {
		p.Replicas = slices.Clone(p.Replicas)
		l.count(&p, +1)
		l.partitions = append(l.partitions, p)
	}
	return l
}

func (l *layout) count(p *Partition, n int) {
	l.leaders.add(p.Topic, p.Replicas[0], n)
	for _, id := range p.Replicas {
		l.replicas.add(p.Topic, id, n)
	}
}

// untilSettled changes a partition at most once in a pass, so that the moves are spread over them all.
func (l *layout) untilSettled(improve func(*Partition) bool) {
	for changed := true; changed; {
		changed = false
		for i := range l.partitions {
			changed = improve(&l.partitions[i]) || changed
		}
	}
}

func (l *layout) improve(p *Partition, aims int) bool {
	var best gain
	from, to := catalog.NoBroker, catalog.NoBroker
	for _, id := range p.Replicas {
		home, gained, found := l.bestHome(p, id)
		if found && gained.compare(gain{}, aims) > 0 && gained.compare(best, len(best)) > 0 {
			best, from, to = gained, id, home
		}
	}
	if from != catalog.NoBroker {
		l.replace(p, from, to)
	}
	return from != catalog.NoBroker
}

func (l *layout) bestHome(p *Partition, from catalog.BrokerID) (home catalog.BrokerID, best gain, found bool) {
	inRack := map[string]int{}
	for _, id := range p.Replicas {
		if id != from {
			inRack[l.racks[id]]++
		}
	}
	for _, broker := range l.brokers {
		gained := l.replicas.gain(p.Topic, from, broker.ID)
		gained[0] = inRack[l.racks[from]] - inRack[broker.Rack]
		if !slices.Contains(p.Replicas, broker.ID) && (!found || gained.compare(best, len(best)) > 0) {
			home, best, found = broker.ID, gained, true
		}
	}
	return home, best, found
}

// improveLeader only reorders, which copies nothing.
func (l *layout) improveLeader(p *Partition) bool {
	leader, best := p.Replicas[0], gain{}
	for _, id := range p.Replicas[1:] {
		if gained := l.leaders.gain(p.Topic, p.Replicas[0], id); gained.compare(best, len(best)) > 0 {
			leader, best = id, gained
		}
	}
	was := p.Replicas[0]
	l.replace(p, was, leader)
	return leader != was
}

// replace swaps the two if the partition has both.
func (l *layout) replace(p *Partition, from, to catalog.BrokerID) {
	l.count(p, -1)
	for i, id := range p.Replicas {
		switch id {
		case from:
			p.Replicas[i] = to
		case to:
			p.Replicas[i] = from
		}
	}
	l.count(p, +1)
}
