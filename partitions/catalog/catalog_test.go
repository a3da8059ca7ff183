package catalog_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// edit makes one random edit. There are so few names that they often pass from
// one topic to another within a draft.
func edit(t *rapid.T, draft *catalog.Draft) {
	number := rapid.IntRange(1, 9).Draw(t, "number")
	name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name")
	switch topic, kind := draft.TopicNamed(name), rapid.IntRange(0, 6).Draw(t, "kind"); {
	case kind == 0:
		draft.SetCluster(catalog.Cluster{ID: "cluster", NextProducerID: batch.ProducerID(number)})
	case kind == 1:
		draft.PutBroker(catalog.Broker{ID: catalog.BrokerID(number%3 + 1), Epoch: catalog.BrokerEpoch(number), Fenced: number > 5})
	case topic == nil:
		draft.PutTopic(catalog.Topic{ID: catalog.NewTopicID(), Name: name, Created: draft.Version})
	case kind == 2:
		draft.DeleteTopic(topic.ID)
	case kind == 3:
		altered := *topic
		altered.Configs = map[string]string{"retention.ms": fmt.Sprint(number)}
		draft.PutTopic(altered)
	default:
		index := rapid.IntRange(0, len(topic.Partitions)).Draw(t, "index")
		replicas := []catalog.BrokerID{catalog.BrokerID(number)}
		draft.PutPartition(catalog.Partition{
			ID: catalog.PartitionID{Topic: topic.ID, Index: int32(index)}, Replicas: replicas, Leader: replicas[0], ISR: replicas,
		})
	}
}

func throughStorage(t require.TestingT, base *catalog.Catalog, change *catalog.Change) *catalog.Catalog {
	decoded, err := catalog.DecodeChange(change.Encode())
	require.NoError(t, err)
	next, applied := base.Apply(decoded)
	require.True(t, applied)
	return next
}

func TestChangeAndSnapshotBothRebuildTheDraftAndLeaveItsBaseAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		current := catalog.Empty()
		for range rapid.IntRange(1, 6).Draw(t, "versions") {
			before, draft := current.Snapshot().Encode(), current.Edit()
			for range rapid.IntRange(1, 8).Draw(t, "edits") {
				edit(t, draft)
			}
			change := draft.Change()
			if change == nil {
				require.Equal(t, current.Cluster, draft.Cluster)
				continue
			}
			next := throughStorage(t, current, change)
			require.Equal(t, draft.Catalog, next)
			require.Equal(t, draft.Catalog, throughStorage(t, catalog.Empty(), next.Snapshot()))
			require.Equal(t, before, current.Snapshot().Encode())
			current = next
		}
	})
}

func withTopic(partitions int, topic catalog.Topic) *catalog.Catalog {
	draft := catalog.Empty().Edit()
	draft.SetCluster(catalog.Cluster{MinInSyncReplicas: 2})
	draft.PutTopic(topic)
	for index := range int32(partitions) {
		draft.PutPartition(catalog.Partition{ID: catalog.PartitionID{Topic: topic.ID, Index: index}, Replicas: []catalog.BrokerID{1, 2, 3}[:1+index%3]})
	}
	return draft.Catalog
}

// Replicas tell by its pointer that a partition has not changed.
func TestChangeCarriesOnlyWhatWasEditedAndTheRestIsShared(t *testing.T) {
	base := withTopic(3, catalog.Topic{Name: "t"})
	require.Nil(t, base.Edit().Change())
	draft := base.Edit()
	draft.PutPartition(catalog.Partition{ID: catalog.PartitionID{Index: 1}, Leader: 2})
	require.Len(t, draft.Change().Partitions, 1)
	next := throughStorage(t, base, draft.Change())
	require.Same(t, base.Partition(catalog.PartitionID{Index: 2}), next.Partition(catalog.PartitionID{Index: 2}))

	again, applied := next.Apply(draft.Change())
	require.False(t, applied, "a change fits only the version that it was decided on")
	require.Same(t, next, again)
}

func TestWhateverWasEncodedCanBeDecoded(t *testing.T) {
	const pastTheDecodersDefault = 1<<17 + 1
	draft := withTopic(pastTheDecodersDefault, catalog.Topic{Name: "t"}).Edit()
	draft.PutBroker(catalog.Broker{ID: 1, Rack: "caf\xe9"})
	restored := throughStorage(t, catalog.Empty(), draft.Snapshot())
	require.Equal(t, "caf\xe9", restored.Broker(1).Rack)
	require.Equal(t, pastTheDecodersDefault, len(restored.TopicNamed("t").Partitions))
}

func TestChangeOfALaterFormatIsRefusedWithTheRemedy(t *testing.T) {
	encoded := catalog.Empty().Snapshot().Encode()
	encoded[0]++
	_, err := catalog.DecodeChange(encoded)
	require.ErrorContains(t, err, "start the release that wrote it")
}

func TestMinISRIsTheTopicsOrTheClustersAndAtMostTheReplicas(t *testing.T) {
	for override, want := range map[int][]int{0: {1, 2, 2}, 1: {1, 1, 1}, 5: {1, 2, 3}} {
		c := withTopic(3, catalog.Topic{Name: "t", MinInSyncReplicas: override})
		var got []int
		for partition := range c.Partitions() {
			got = append(got, c.MinISR(partition))
		}
		require.Equal(t, want, got, "with an override of %d", override)
	}
}

func TestTopicNamesFollowKafkasRules(t *testing.T) {
	for _, name := range []string{"a", "...", "-A_b.9", strings.Repeat("x", 249)} {
		require.NoError(t, catalog.ValidateTopicName(name))
	}
	for _, name := range []string{"", ".", "..", "a/b", "a b", "café", "caf\xe9", strings.Repeat("x", 250)} {
		require.ErrorIs(t, catalog.ValidateTopicName(name), kerr.InvalidTopicException, "%q", name)
	}
}

func TestFeedWakesItsWaitersAndNeverGoesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed, first := catalog.NewFeed(), catalog.Empty().Edit().Catalog
		second := first.Edit().Catalog
		awaited := make(chan *catalog.Catalog, 1)
		go func() {
			found, _ := feed.Await(t.Context(), func(c *catalog.Catalog) bool { return c.Version >= second.Version })
			awaited <- found
		}()
		feed.Publish(first)
		synctest.Wait()
		require.Empty(t, awaited)
		feed.Publish(second)
		require.Same(t, second, <-awaited)
		feed.Publish(first)
		require.Same(t, second, feed.Current())

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := feed.Await(ended, func(*catalog.Catalog) bool { return false })
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestFollowerOfAFeedHearsOfACatalogThatCameJustBefore(t *testing.T) {
	feed, first := catalog.NewFeed(), catalog.Empty().Edit().Catalog
	feed.Publish(first)
	var heard []catalog.Version
	feed.Follow(func() { heard = append(heard, feed.Current().Version) })
	second := first.Edit().Catalog
	feed.Publish(second)
	require.Equal(t, []catalog.Version{first.Version, second.Version}, heard)
}
