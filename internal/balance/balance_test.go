package balance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/troupe/troupe/partitions/catalog"
)

type id = catalog.BrokerID

func brokersIn(racks ...string) (brokers []Broker) {
	for i, rack := range racks {
		brokers = append(brokers, Broker{ID: id(i + 1), Rack: rack})
	}
	return brokers
}

// onThree is a topic as a cluster of three brokers places it.
func onThree(topic string, count int) (partitions []Partition) {
	for i := range count {
		partitions = append(partitions, Partition{topic, int32(i), []id{id(i%3 + 1), id((i+1)%3 + 1), id((i+2)%3 + 1)}})
	}
	return partitions
}

func copies(before, after []Partition) (n int) {
	for i, p := range after {
		for _, broker := range p.Replicas {
			if !slices.Contains(before[i].Replicas, broker) {
				n++
			}
		}
	}
	return n
}

func TestNewBrokersGetTheirShareAndNothingElseIsCopied(t *testing.T) {
	brokers, before := brokersIn("", "", "", "", ""), slices.Concat(onThree("large", 50), onThree("small", 5))
	after := Even(brokers, before)
	l := newLayout(brokers, after)
	for _, broker := range brokers {
		require.Equal(t, 30, l.replicas.byTopic[topicOn{"large", broker.ID}])
		require.Equal(t, 33, l.replicas.inAll[broker.ID])
		require.Equal(t, 11, l.leaders.inAll[broker.ID])
	}
	require.Equal(t, 66, copies(before, after))
}

func TestTopicsOfOnePartitionAreSpreadToo(t *testing.T) {
	var before []Partition
	for i := range 8 {
		before = append(before, Partition{fmt.Sprint(i), 0, []id{1}})
	}
	brokers := brokersIn("", "", "", "")
	require.Equal(t, map[id]int{1: 2, 2: 2, 3: 2, 4: 2}, newLayout(brokers, Even(brokers, before)).replicas.inAll)
}

func TestRacksComeBeforeCounts(t *testing.T) {
	for _, p := range Even(brokersIn("a", "a", "a", "b", "c"), onThree("t", 6)) {
		require.Subset(t, p.Replicas, []id{4, 5})
	}
}

func TestVacateMovesOnlyTheLeavingBrokersReplicas(t *testing.T) {
	staying := []Broker{{1, ""}, {2, ""}, {4, ""}, {5, ""}}
	before := append(onThree("t", 10), Partition{"wide", 0, []id{1, 2, 3, 4, 5}})
	after, stuck := Vacate(3, staying, before)
	require.Equal(t, before[10:], stuck)
	require.Equal(t, 10, copies(before, after))
	require.Equal(t, map[id]int{1: 10, 2: 10, 4: 5, 5: 5}, newLayout(staying, after[:10]).replicas.inAll)
}

func TestEvenLayoutIsValidAndFinal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		racks := rapid.SliceOfN(rapid.SampledFrom([]string{"", "", "a", "b"}), 1, 7).Draw(t, "racks")
		brokers := brokersIn(racks...)
		replicas := rapid.SliceOfNDistinct(rapid.IntRange(1, len(brokers)), 1, 3, rapid.ID)
		var before []Partition
		for i, drawn := range rapid.SliceOfN(replicas, 0, 30).Draw(t, "replicas") {
			p := Partition{Topic: fmt.Sprint(i % 3), Index: int32(i / 3)}
			for _, broker := range drawn {
				p.Replicas = append(p.Replicas, id(broker))
			}
			before = append(before, p)
		}
		racksOf := func(p Partition) int {
			distinct := map[string]bool{}
			for _, broker := range p.Replicas {
				distinct[racks[broker-1]] = true
			}
			return len(distinct)
		}
		after := Even(brokers, before)
		for i, p := range after {
			require.Len(t, slices.Compact(slices.Sorted(slices.Values(p.Replicas))), len(before[i].Replicas))
			require.Equal(t, min(len(p.Replicas), len(slices.Compact(slices.Sorted(slices.Values(racks))))), racksOf(p))
		}
		require.Equal(t, after, Even(brokers, after))
	})
}
