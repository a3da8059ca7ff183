package controller

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// load is how much has been assigned to a broker.
type load struct{ preferred, replicas int }

// assign returns each new partition's replicas. Every partition has an active one.
func (r *round) assign(command *CreateTopic) ([][]catalog.BrokerID, error) {
	partitions, factor := int(command.Partitions), int(command.ReplicationFactor)
	if len(command.Assignment) > 0 {
		if partitions != -1 || factor != -1 {
			return nil, refusal.New(kerr.InvalidRequest, "with an assignment, the partition count and replication factor must be -1")
		}
		return command.Assignment, r.checkAssignment(command.Assignment, 0, len(command.Assignment[0]))
	}
	if partitions == -1 {
		partitions = int(r.settings.NumPartitions)
	}
	if factor == -1 {
		factor = int(r.shared().DefaultReplicationFactor)
	}
	active, fenced := r.brokersByLoad()
	switch registered := len(active) + len(fenced); {
	case factor < 1:
		return nil, refusal.New(kerr.InvalidReplicationFactor, "the replication factor must be above 0, or -1 for the default")
	case partitions < 1:
		return nil, refusal.New(kerr.InvalidPartitions, "the number of partitions must be above 0, or -1 for the default")
	case partitions > MaxNewPartitions:
		return nil, refusal.New(kerr.PolicyViolation, "a request may create at most %d partitions", MaxNewPartitions)
	case factor > registered:
		return nil, refusal.New(kerr.InvalidReplicationFactor, "a replication factor of %d needs more than the cluster's %s", factor, count(registered, "broker"))
	case len(active) == 0:
		return nil, refusal.New(kerr.InvalidReplicationFactor, "every broker is fenced")
	}

	return r.place(partitions, factor, active, fenced), nil
}

// place lets the active brokers take turns to lead, and gives each partition the
// followers that hold the fewest replicas, in as many racks as can be.
func (r *round) place(partitions, factor int, active, fenced []catalog.BrokerID) [][]catalog.BrokerID {
	held := map[catalog.BrokerID]int{}
	for _, id := range active {
		held[id] = r.loadOf(id).replicas
	}
	for index := range partitions {
		held[active[index%len(active)]]++
	}
	assignment, byID := make([][]catalog.BrokerID, partitions), slices.Sorted(slices.Values(active))
	for index := range assignment {
		leader := active[index%len(active)]
		// Followers shift each time that a leader's turn comes round, so that a
		// failed broker's partitions pass to all the others and not to one.
		turn := r.loadOf(leader).preferred + index/len(active)
		others := rotate(without(byID, leader), slices.Index(byID, leader)+turn)
		lightest := slices.SortedStableFunc(slices.Values(others), func(a, b catalog.BrokerID) int { return cmp.Compare(held[a], held[b]) })
		// As in Kafka, a fenced broker makes up the number, so that topics can be
		// created while one is down.
		away := rotate(fenced, index)
		unused := r.spread(leader, slices.Concat(lightest, away), factor-1)
		assignment[index] = slices.Clip(without(slices.Concat([]catalog.BrokerID{leader}, others, away), unused...))
		for _, id := range assignment[index][1:] {
			held[id]++
		}
	}
	return assignment
}

// spread takes followers from the candidates, each the first of those in a rack with the
// fewest of the partition's replicas, and returns the rest. Brokers with no rack share one.
func (r *round) spread(leader catalog.BrokerID, candidates []catalog.BrokerID, followers int) (unused []catalog.BrokerID) {
	rackOf := func(id catalog.BrokerID) string { return r.draft.Broker(id).Rack }
	inRack := map[string]int{rackOf(leader): 1}
	for range followers {
		next := slices.MinFunc(candidates, func(a, b catalog.BrokerID) int { return cmp.Compare(inRack[rackOf(a)], inRack[rackOf(b)]) })
		inRack[rackOf(next)]++
		candidates = without(candidates, next)
	}
	return candidates
}

func rotate(ids []catalog.BrokerID, by int) []catalog.BrokerID {
	if len(ids) == 0 {
		return nil
	}
	return slices.Concat(ids[by%len(ids):], ids[:by%len(ids)])
}

// checkRoom never refuses a coordinator's topic, which existing clients may need.
func (r *round) checkRoom(name string, partitions int) error {
	r.countLoad()
	held := 0
	for _, each := range r.load {
		held += each.preferred
	}
	if held+partitions <= r.settings.MaxPartitions || isCoordinators(name) {
		return nil
	}
	return refusal.New(kerr.PolicyViolation, "the cluster has %s, and %d more would pass troupe.max.partitions (%d)",
		count(held, "partition"), partitions, r.settings.MaxPartitions)
}

func (r *round) countLoad() {
	if r.load == nil {
		r.load = map[catalog.BrokerID]*load{}
		for topic := range r.draft.UnorderedTopics() {
			for _, partition := range topic.Partitions {
				r.addLoad(partition.Replicas)
			}
		}
	}
}

// brokersByLoad puts the least loaded first, so that small topics even out too.
func (r *round) brokersByLoad() (active, fenced []catalog.BrokerID) {
	r.countLoad()
	brokers := r.draft.Brokers()
	slices.SortStableFunc(brokers, func(a, b *catalog.Broker) int {
		x, y := r.loadOf(a.ID), r.loadOf(b.ID)
		return cmp.Or(cmp.Compare(x.preferred, y.preferred), cmp.Compare(x.replicas, y.replicas))
	})
	for _, broker := range brokers {
		if broker.Fenced {
			fenced = append(fenced, broker.ID)
		} else {
			active = append(active, broker.ID)
		}
	}
	return active, fenced
}

func (r *round) loadOf(id catalog.BrokerID) *load {
	if r.load[id] == nil {
		r.load[id] = new(load)
	}
	return r.load[id]
}

func (r *round) addLoad(replicas []catalog.BrokerID) {
	if r.load == nil {
		return // They will be counted with the rest.
	}
	r.loadOf(replicas[0]).preferred++
	for _, id := range replicas {
		r.loadOf(id).replicas++
	}
}

// checkAssignment is for the partitions from index first on, where partition 0 has factor replicas.
func (r *round) checkAssignment(assignment [][]catalog.BrokerID, first, factor int) error {
	if len(assignment) > MaxNewPartitions {
		return refusal.New(kerr.PolicyViolation, "a request may create at most %d partitions", MaxNewPartitions)
	}
	for i, replicas := range assignment {
		index := first + i
		if err := r.checkReplicas(index, replicas); err != nil {
			return err
		}
		if len(replicas) != factor {
			return refusal.New(kerr.InvalidReplicaAssignment, "partition %d has %s, but partition 0 has %d", index, count(len(replicas), "replica"), factor)
		}
		if !slices.ContainsFunc(replicas, r.draft.Active) {
			return refusal.New(kerr.InvalidReplicaAssignment, "partition %d is assigned to no broker that is running", index)
		}
	}
	return nil
}

func (r *round) checkReplicas(index int, replicas []catalog.BrokerID) error {
	if len(replicas) == 0 {
		return refusal.New(kerr.InvalidReplicaAssignment, "partition %d is assigned to no broker", index)
	}
	for at, id := range replicas {
		if r.draft.Broker(id) == nil {
			return refusal.New(kerr.InvalidReplicaAssignment, "partition %d is assigned to %v, which is not registered", index, id)
		}
		if slices.Contains(replicas[:at], id) {
			return refusal.New(kerr.InvalidReplicaAssignment, "partition %d is assigned to %v twice", index, id)
		}
	}
	return nil
}
