package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/fuzztest"
	"github.com/troupe/troupe/partitions/catalog"
)

func putTopic(draft *catalog.Draft, id byte, name string, partitions int32) {
	draft.PutTopic(catalog.Topic{ID: catalog.TopicID{id}, Name: name, Configs: map[string]string{"retention.ms": "1"}})
	for index := range partitions {
		replicas := []catalog.BrokerID{1}
		draft.PutPartition(catalog.Partition{ID: catalog.PartitionID{Topic: catalog.TopicID{id}, Index: index}, Replicas: replicas, Leader: 1, ISR: replicas})
	}
}

// FuzzChange requires any change to be refused, or to give a catalog whose topics
// are found by name and by id, and which a snapshot brings back.
func FuzzChange(f *testing.F) {
	build := func() *catalog.Catalog {
		draft := catalog.Empty().Edit()
		draft.PutBroker(catalog.Broker{ID: 1, Endpoints: []catalog.Endpoint{{Host: "localhost"}}})
		putTopic(draft, 1, "a", 2)
		putTopic(draft, 2, "b", 1)
		return draft.Catalog
	}
	base, untouched := build(), build()
	draft := base.Edit()
	draft.PutBroker(catalog.Broker{ID: 2, Fenced: true})
	draft.DeleteTopic(catalog.TopicID{2})
	putTopic(draft, 3, "b", 1)
	putTopic(draft, 1, "a", 3)
	for _, change := range []*catalog.Change{
		draft.Change(),
		{Base: 1, Brokers: []*catalog.Broker{nil}, Topics: []*catalog.Topic{nil}, Partitions: []*catalog.Partition{nil}},
		{Base: 1, Deleted: []catalog.TopicID{{1}, {1}}},
		{Base: 1, Topics: []*catalog.Topic{{ID: catalog.TopicID{1}, Name: "renamed"}}},
		{Base: 1, Topics: []*catalog.Topic{{ID: catalog.TopicID{9}, Name: "a"}}},
		{Base: 1, Partitions: []*catalog.Partition{{ID: catalog.PartitionID{Topic: catalog.TopicID{9}}}}},
		{Base: 1, Partitions: []*catalog.Partition{{ID: catalog.PartitionID{Topic: catalog.TopicID{1}, Index: 3}}}},
	} {
		f.Add(change.Encode())
	}

	f.Fuzz(func(t *testing.T, data []byte) {
		var (
			change *catalog.Change
			err    error
		)
		require.Less(t, fuzztest.Allocated(func() { change, err = catalog.DecodeChange(data) }), 64<<10+500*len(data))
		if err != nil {
			return
		}
		next, applied := base.Apply(change)
		require.Equal(t, untouched, base)
		if !applied {
			require.Same(t, base, next)
			return
		}
		for _, topic := range next.Topics() {
			require.Same(t, topic, next.TopicNamed(topic.Name))
			for _, partition := range topic.Partitions {
				require.Same(t, partition, next.Partition(partition.ID))
			}
		}
		for _, topic := range base.Topics() {
			if named := next.TopicNamed(topic.Name); named != nil {
				require.Same(t, named, next.Topic(named.ID))
			}
		}
		// Storage may turn an empty list into none, but only once.
		restored := throughStorage(t, catalog.Empty(), next.Snapshot())
		require.Len(t, restored.Snapshot().Encode(), len(next.Snapshot().Encode()))
		require.Equal(t, restored, throughStorage(t, catalog.Empty(), restored.Snapshot()))
	})
}
