package inspect

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/replica"
)

func find[T, K any](sorted []T, key K, compare func(T, K) int) *T {
	if at, found := slices.BinarySearchFunc(sorted, key, compare); found {
		return &sorted[at]
	}
	return nil
}

// Broker returns a broker, or nil.
func (c *Cluster) Broker(id bus.NodeID) *Broker {
	return find(c.Brokers, id, func(b Broker, id bus.NodeID) int { return cmp.Compare(b.ID, id) })
}

// Partition returns a partition that was surveyed, or nil.
func (c *Cluster) Partition(name PartitionName) *Partition {
	return find(c.Partitions, name, func(p Partition, name PartitionName) int { return p.Name().compare(name) })
}

// Group returns a group that was surveyed, or nil.
func (c *Cluster) Group(id string) *Group {
	return find(c.Groups, id, func(g Group, id string) int { return cmp.Compare(g.ID, id) })
}

// Transaction returns a transactional id that was surveyed, or nil.
func (c *Cluster) Transaction(id string) *Transaction {
	return find(c.Transactions, id, func(t Transaction, id string) int { return cmp.Compare(t.ID, id) })
}

// PartitionsRead returns the surveyed partitions of a group's topics.
func (c *Cluster) PartitionsRead(g *Group) (read []*Partition) {
	for _, topic := range g.Topics() {
		for index := range int32(c.PartitionCounts[topic]) {
			if p := c.Partition(PartitionName{topic, index}); p != nil {
				read = append(read, p)
			}
		}
	}
	return read
}

// Topics returns those that the group subscribes to or has offsets in, sorted.
func (g *Group) Topics() []string {
	topics := slices.Clone(g.Report.Topics)
	for _, position := range g.Positions {
		topics = append(topics, position.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Name returns the partition's name.
func (p *Partition) Name() PartitionName { return PartitionName{p.Topic, p.Index} }

func (p *Position) name() PartitionName { return PartitionName{p.Topic, p.Partition} }

// Replica returns a broker's copy, or nil.
func (p *Partition) Replica(id bus.NodeID) *Replica {
	if at := slices.IndexFunc(p.Replicas, func(r Replica) bool { return r.Broker == id }); at >= 0 {
		return &p.Replicas[at]
	}
	return nil
}

// LeaderReport returns the leader's own account, or nil.
func (p *Partition) LeaderReport() *replica.Report {
	if leader := p.Replica(p.Leader); leader != nil {
		return leader.Report
	}
	return nil
}
