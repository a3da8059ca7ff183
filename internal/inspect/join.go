package inspect

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// electionTime outlasts an election among voters that hear one another.
const electionTime = 2 * time.Second

// join puts the reports together. Where catalogs differ, the newest decides.
func (s *survey) join(reports map[bus.NodeID]*Report) *Cluster {
	newest := &Report{Version: -1}
	for _, id := range slices.Sorted(maps.Keys(reports)) {
		if reports[id].Version > newest.Version {
			newest = reports[id]
		}
	}
	c := &Cluster{Time: time.Now(), ID: newest.ClusterID, Quorum: quorumOf(newest.Voters, reports), TopicNames: newest.TopicNames}
	s.joinBrokers(c, newest, reports)
	c.joinPartitions(newest, reports)
	for _, broker := range c.Brokers {
		if report := reports[broker.ID]; report != nil {
			c.joinGroups(broker.ID, report)
			c.joinTransactions(broker.ID, report)
		}
	}
	slices.SortFunc(c.Groups, func(a, b Group) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(c.Transactions, func(a, b Transaction) int { return cmp.Compare(a.ID, b.ID) })
	return c
}

func quorumOf(voters []bus.NodeID, reports map[bus.NodeID]*Report) Quorum {
	quorum := Quorum{Voters: append([]bus.NodeID{}, voters...)}
	// A controller that was deposed unawares has the fewest followers.
	followers, present := map[bus.NodeID]int{}, 0
	for i, id := range slices.Sorted(maps.Keys(reports)) {
		report := reports[id]
		if slices.Contains(voters, id) {
			present++
		}
		if i == 0 || report.ControllerSilence < quorum.Silence {
			quorum.Silence = report.ControllerSilence
		}
		if report.Controller != catalog.NoBroker && report.ControllerSilence < electionTime {
			if followers[report.Controller]++; followers[report.Controller] > followers[quorum.Controller] {
				quorum.Controller = report.Controller
			}
		}
	}
	quorum.Lost = quorum.Controller == 0 && (2*present <= len(voters) || quorum.Silence >= electionTime)
	return quorum
}

func (s *survey) joinBrokers(c *Cluster, newest *Report, reports map[bus.NodeID]*Report) {
	brokers := map[bus.NodeID]Broker{}
	for id := range s.roster {
		brokers[id] = Broker{}
	}
	for _, known := range newest.Brokers {
		if known.Removed && reports[known.ID] == nil { // The roster has it until its peers give it up.
			delete(brokers, known.ID)
			continue
		}
		broker := Broker{Fenced: known.Fenced, ShutDown: known.Stopped, Epoch: known.Epoch}
		if len(known.Endpoints) > 0 {
			broker.Address = known.Endpoints[0].Address()
		}
		brokers[known.ID] = broker
	}
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		broker := brokers[id]
		broker.ID, broker.Bus = id, s.roster[id]
		if report := reports[id]; report != nil {
			broker.Serving, broker.DiskFull, broker.Started, broker.Unheard = report.Serving, report.DiskFull, report.Started, report.Unheard
			broker.Actors, broker.Limits, broker.History, broker.Latest = report.Actors, report.Limits, report.History, report.Latest
			broker.ReplicasStopped = report.ReplicasStopped
			broker.UnheardShards = map[string][]int32{group.Topic: report.Groups.Unheard, transaction.Topic: report.Transactions.Unheard}
			// A broker that has yet to hear of its election reports on nothing there, and misses nothing.
			for topic, unheard := range broker.UnheardShards {
				aware := report.ledBy(id, topic)
				unaware := slices.DeleteFunc(newest.ledBy(id, topic), func(index int32) bool { return slices.Contains(aware, index) })
				broker.UnheardShards[topic] = slices.Concat(unheard, unaware)
			}
		} else {
			broker.Silence = cmp.Or(s.silences[id], "the broker that was asked first does not know its address")
		}
		c.Brokers = append(c.Brokers, broker)
	}
}

// ledBy returns those of a topic's reported partitions that the report's catalog gives to a broker.
func (r *Report) ledBy(broker bus.NodeID, topic string) (indexes []int32) {
	if at := slices.IndexFunc(r.Topics, func(t TopicReport) bool { return t.Name == topic }); at >= 0 {
		for _, told := range r.Topics[at].Partitions {
			if told.Catalog.Leader == broker {
				indexes = append(indexes, told.Catalog.ID.Index)
			}
		}
	}
	return indexes
}

func (c *Cluster) joinPartitions(newest *Report, reports map[bus.NodeID]*Report) {
	type copyOf struct {
		partition catalog.PartitionID
		broker    bus.NodeID
	}
	copies := map[copyOf]PartitionReport{}
	for id, report := range reports {
		for _, topic := range report.Topics {
			for _, told := range topic.Partitions {
				if told.Extent != nil || told.Asked {
					copies[copyOf{told.Catalog.ID, id}] = told
				}
			}
		}
	}
	c.PartitionCounts = map[string]int{}
	for _, topic := range newest.Topics {
		c.PartitionCounts[topic.Name] = topic.PartitionCount
		for _, told := range topic.Partitions {
			known := told.Catalog
			p := Partition{
				Topic: topic.Name, Index: known.ID.Index, Leader: known.Leader, LeaderEpoch: known.LeaderEpoch, MinISR: min(topic.MinISR, known.Factor()),
				HighWatermark: batch.NoOffset, LastStable: batch.NoOffset, Catalog: known, Created: known.Created,
				Described: told.Asked, UncleanElection: topic.UncleanElection,
			}
			for _, id := range known.Replicas {
				own := copies[copyOf{known.ID, id}]
				r := Replica{Broker: id, InSync: slices.Contains(known.ISR, id), Start: batch.NoOffset, End: batch.NoOffset, Report: own.Report, Trouble: own.Trouble}
				if own.Extent != nil {
					if r.Start, r.End = own.Extent.Start, own.Extent.End; id == known.Leader {
						p.HighWatermark, p.LastStable = own.Extent.HighWatermark, own.Extent.LastStable
					}
				}
				p.Replicas = append(p.Replicas, r)
			}
			c.Partitions = append(c.Partitions, p)
		}
	}
}

// Home returns the partition of a coordinator's topic that holds a key, or nil.
func (c *Cluster) Home(topic, key string) *Partition {
	if count := c.PartitionCounts[topic]; count > 0 {
		return c.Partition(PartitionName{topic, shard.IndexFor(key, count)})
	}
	return nil
}

// coordinates tells a key's coordinator from one that was deposed unawares.
func (c *Cluster) coordinates(broker bus.NodeID, topic, key string) bool {
	home := c.Home(topic, key)
	return home != nil && home.Leader == broker
}

func (c *Cluster) joinGroups(broker bus.NodeID, report *Report) {
	for _, id := range slices.AppendSeq(slices.Clone(report.Groups.Unseen), maps.Keys(report.Groups.Seen)) {
		if !c.coordinates(broker, group.Topic, id) {
			continue
		}
		told, seen := report.Groups.Seen[id]
		g := Group{ID: id, Coordinator: broker, Type: told.Type, State: told.State, Members: []Member{}, Positions: []Position{}, Silent: !seen, Report: told}
		for _, m := range told.Members {
			g.Members = append(g.Members, Member{ID: m.ID, ClientID: m.Client.ID, Host: m.Client.Host})
		}
		for _, offset := range told.Offsets {
			position := Position{Topic: offset.Topic, Partition: offset.Partition, Committed: offset.Committed, Lag: -1}
			if p := c.Partition(position.name()); p != nil && p.HighWatermark >= 0 && offset.Committed >= 0 {
				position.Lag = max(int64(p.HighWatermark-offset.Committed), 0) // A new leader's watermark may be stale.
			}
			g.Positions = append(g.Positions, position)
		}
		slices.SortFunc(g.Positions, func(a, b Position) int { return a.name().compare(b.name()) })
		c.Groups = append(c.Groups, g)
	}
}

func (c *Cluster) joinTransactions(broker bus.NodeID, report *Report) {
	for _, id := range slices.AppendSeq(slices.Clone(report.Transactions.Unseen), maps.Keys(report.Transactions.Seen)) {
		if !c.coordinates(broker, transaction.Topic, id) {
			continue
		}
		t := Transaction{ID: id, Coordinator: broker, Silent: true, ProducerID: batch.NoProducerID, Partitions: []PartitionName{}}
		if told, seen := report.Transactions.Seen[id]; seen {
			t.Silent, t.ProducerID, t.ProducerEpoch, t.State, t.Timeout = false, told.Producer.ID, told.Producer.Epoch, told.State, told.Timeout
			if t.Updated = time.UnixMilli(int64(told.Updated)); told.Began != batch.NoTimestamp {
				t.Began = time.UnixMilli(int64(told.Began))
			}
			for topic, indexes := range told.Partitions {
				for _, index := range indexes {
					t.Partitions = append(t.Partitions, PartitionName{topic, index})
				}
			}
			slices.SortFunc(t.Partitions, PartitionName.compare)
		}
		c.Transactions = append(c.Transactions, t)
	}
}
