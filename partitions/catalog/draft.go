package catalog

import (
	"maps"
	"slices"
)

// Draft is the next catalog in the making. Reads through it see its own edits,
// so one decision can build on another before either is committed.
type Draft struct {
	*Catalog
	base *Catalog
	// ownsMaps and ownsTopic say what has been copied from base. Most drafts
	// end up empty, and so copy nothing.
	ownsMaps  bool
	ownsTopic map[TopicID]bool
	// accessChange is nil until ChangeAccess.
	accessChange *AccessChange
}

// Edit starts a draft of the version after c.
func (c *Catalog) Edit() *Draft {
	next := *c
	next.Version++
	return &Draft{Catalog: &next, base: c}
}

// SetCluster replaces the cluster-wide values.
func (d *Draft) SetCluster(cluster Cluster) { d.Cluster = cluster }

// PutBroker adds or replaces a broker.
func (d *Draft) PutBroker(broker Broker) {
	d.ownMaps()
	if d.Broker(broker.ID) != nil {
		d.size--
	}
	if d.brokers[broker.ID] = &broker; !broker.Removed {
		d.size++
	}
}

// PutTopic adds a topic with no partitions, or replaces one and keeps those it has.
func (d *Draft) PutTopic(topic Topic) {
	d.ownMaps()
	topic.Partitions = nil
	if old := d.topics[topic.ID]; old != nil {
		topic.Partitions = slices.Clone(old.Partitions)
	}
	d.topics[topic.ID], d.names[topic.Name], d.ownsTopic[topic.ID] = &topic, &topic, true
}

// PutPartition replaces a partition, or adds the one after its topic's last.
// Its slices must not be changed afterwards.
func (d *Draft) PutPartition(partition Partition) {
	id := partition.ID
	if !d.ownsTopic[id.Topic] {
		d.PutTopic(*d.topics[id.Topic])
	}
	if topic := d.topics[id.Topic]; int(id.Index) == len(topic.Partitions) {
		topic.Partitions = append(topic.Partitions, &partition)
	} else {
		topic.Partitions[id.Index] = &partition
	}
}

// DeleteTopic removes a topic that exists, with its partitions.
func (d *Draft) DeleteTopic(id TopicID) {
	d.ownMaps()
	delete(d.names, d.topics[id].Name)
	delete(d.topics, id)
	delete(d.ownsTopic, id)
}

func (d *Draft) ownMaps() {
	if !d.ownsMaps {
		d.brokers, d.topics, d.names = maps.Clone(d.brokers), maps.Clone(d.topics), maps.Clone(d.names)
		d.ownsMaps, d.ownsTopic = true, map[TopicID]bool{}
	}
}

// Change returns the edits so far, or nil if there are none.
func (d *Draft) Change() *Change {
	if !d.ownsMaps && d.Cluster == d.base.Cluster && d.Overrides == d.base.Overrides && d.accessChange == nil {
		return nil
	}
	change := &Change{Base: d.base.Version, Version: d.Version, Cluster: d.Cluster, Access: d.accessChange}
	if d.Overrides != d.base.Overrides {
		change.Overrides = d.Overrides
	}
	for _, broker := range d.LastRegistrations() {
		if broker != d.base.brokers[broker.ID] {
			change.Brokers = append(change.Brokers, broker)
		}
	}
	for id := range d.base.topics {
		if d.topics[id] == nil {
			change.Deleted = append(change.Deleted, id)
		}
	}
	slices.SortFunc(change.Deleted, compareTopicIDs)
	for _, id := range slices.SortedFunc(maps.Keys(d.ownsTopic), compareTopicIDs) {
		change.Topics = append(change.Topics, d.topics[id])
		for _, partition := range d.topics[id].Partitions {
			if partition != d.base.Partition(partition.ID) {
				change.Partitions = append(change.Partitions, partition)
			}
		}
	}
	return change
}

func compareTopicIDs(a, b TopicID) int { return slices.Compare(a[:], b[:]) }
