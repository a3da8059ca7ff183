package assignor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/catalog"
)

func topicOf(number, partitions int) *catalog.Topic {
	topic := &catalog.Topic{ID: catalog.TopicID{1, byte(number), byte(number >> 8)}, Name: fmt.Sprintf("t%04d", number)}
	for index := range int32(partitions) {
		topic.Partitions = append(topic.Partitions, &catalog.Partition{ID: catalog.PartitionID{Topic: topic.ID, Index: index}})
	}
	return topic
}

func membersOf(count int, topics ...*catalog.Topic) (members []Member) {
	for n := range count {
		members = append(members, Member{ID: fmt.Sprintf("m%04d", n), Topics: topics})
	}
	return members
}

// reassign makes an assignment current, and counts the partitions that a member lost by it.
func reassign(assign Assignor, members []Member) (taken int) {
	for i, assigned := range assign(members) {
		for _, partition := range members[i].Current {
			if !slices.Contains(assigned, partition) {
				taken++
			}
		}
		members[i].Current = assigned
	}
	return taken
}

func subscribes(m Member, id catalog.TopicID) bool {
	return slices.ContainsFunc(m.Topics, func(topic *catalog.Topic) bool { return topic.ID == id })
}

func TestEveryPartitionGoesToOneSubscriberHoweverSubscriptionsChange(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var topics []*catalog.Topic
		for n := range 1 + random.IntN(5) {
			topics = append(topics, topicOf(n, 1+random.IntN(12)))
		}
		for name, assign := range Named {
			members := membersOf(1 + random.IntN(8))
			for range 4 {
				var want, got []catalog.PartitionID
				for i := range members {
					members[i].Topics = slices.DeleteFunc(slices.Clone(topics), func(*catalog.Topic) bool { return random.IntN(3) == 0 })
				}
				for _, topic := range topics {
					for _, partition := range topic.Partitions {
						if slices.ContainsFunc(members, func(m Member) bool { return subscribes(m, topic.ID) }) {
							want = append(want, partition.ID)
						}
					}
				}
				reassign(assign, members)
				for _, m := range members {
					got = append(got, m.Current...)
					for _, partition := range m.Current {
						require.True(t, subscribes(m, partition.Topic), "%s, seed %d", name, seed)
						couldTake := func(other Member) bool {
							return subscribes(other, partition.Topic) && len(other.Current)+2 <= len(m.Current)
						}
						require.False(t, name == "uniform" && slices.ContainsFunc(members, couldTake), "uneven, seed %d", seed)
					}
				}
				require.ElementsMatch(t, want, got, "%s, seed %d", name, seed)
				require.Zero(t, reassign(assign, members), "%s moves partitions for no reason, seed %d", name, seed)
			}
		}
	}
}

func TestUniformMovesOnlyWhatANewcomerNeeds(t *testing.T) {
	topics := []*catalog.Topic{topicOf(0, 50), topicOf(1, 7), topicOf(2, 43)}
	all := membersOf(12, topics...)
	reassign(Uniform, all[:1])
	for size := 2; size <= len(all); size++ {
		require.Equal(t, 100/size, reassign(Uniform, all[:size]))
	}
	for size := len(all) - 1; size >= 1; size-- {
		require.Zero(t, reassign(Uniform, all[:size]))
	}
}

func TestRangeKeepsLikeTopicsTogetherAndStaticMembersInPlace(t *testing.T) {
	a, b := topicOf(0, 5), topicOf(1, 5)
	stretch := func(from, to int) (ids []catalog.PartitionID) {
		for _, partition := range slices.Concat(a.Partitions[from:to], b.Partitions[from:to]) {
			ids = append(ids, partition.ID)
		}
		return ids
	}
	members := membersOf(3, a, b)
	members[1].InstanceID, members[2].InstanceID = "second", "first"
	require.Equal(t, [][]catalog.PartitionID{stretch(4, 5), stretch(2, 4), stretch(0, 2)}, Range(members))
}

func BenchmarkUniformForANewcomerAmongAThousand(b *testing.B) {
	var topics []*catalog.Topic
	for n := range 100 {
		topics = append(topics, topicOf(n, 100))
	}
	members := membersOf(1000, topics...)
	reassign(Uniform, members[1:])
	b.ReportAllocs()
	for b.Loop() {
		Uniform(members)
	}
}
