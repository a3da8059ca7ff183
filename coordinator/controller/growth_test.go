package controller

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/replica"
)

func TestRepeatOfAGrowthSucceedsAndAddsNothing(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2})
	grow := Command{GrowTopic: &GrowTopic{Nonce: 1, Name: "t", Count: 3}}
	require.NoError(t, c.do(grow).Err)
	grown := c.catalog
	require.Equal(t, grown.Version, grown.TopicNamed("t").Partitions[2].Created)
	require.NoError(t, c.do(grow).Err)
	require.Same(t, grown, c.catalog)
	require.ErrorIs(t, c.do(Command{GrowTopic: &GrowTopic{Nonce: 2, Name: "t", Count: 3}}).Err, kerr.InvalidPartitions)
}

func TestTopicOfACoordinatorCannotGrow(t *testing.T) {
	c := newCluster(t, 3)
	require.NoError(t, c.do(Command{CreateTopic: creation("__consumer_offsets", 2, 3)}).Err)
	require.ErrorIs(t, c.do(Command{GrowTopic: &GrowTopic{Nonce: 1, Name: "__consumer_offsets", Count: 3}}).Err, kerr.InvalidRequest)
}

func TestReplicasAreSpreadOverRacksAndEvenlyWithinThem(t *testing.T) {
	for racks := 2; racks <= 3; racks++ {
		c := newCluster(t, 6)
		for n := range id(6) {
			c.start(n+1, func(command *Register) { command.Broker.Rack = fmt.Sprint(int(n) % racks) })
		}
		require.NoError(t, c.do(Command{CreateTopic: creation("t", 6, 3)}).Err)
		require.NoError(t, c.do(Command{GrowTopic: &GrowTopic{Nonce: 1, Name: "t", Count: 60}}).Err)
		held := map[id]int{}
		for partition := range c.catalog.Partitions() {
			used := map[string]bool{}
			for _, n := range partition.Replicas {
				used[c.catalog.Broker(n).Rack] = true
				held[n]++
			}
			require.Len(t, used, racks, partition.Replicas)
		}
		for n := range id(6) {
			require.InDelta(t, 30, held[n+1], 1, held)
		}
	}
}

func TestLateRequestForAnUncleanElectionDoesNothingInALaterOutage(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2}, "min.insync.replicas=1")
	late := &Elect{Partition: c.partition().ID, LeaderEpoch: c.partition().LeaderEpoch, Unclean: true}
	c.kill(2, 1)
	c.start(2)
	c.ask(2, replica.Petition{Plea: replica.ReportLog})
	require.NoError(t, c.do(Command{Elect: late}).Err)
	c.expect(-1, nil, ids{1})

	late.LeaderEpoch = c.partition().LeaderEpoch
	require.NoError(t, c.do(Command{Elect: late}).Err)
	c.expect(2, ids{2}, nil)
}

func TestRequestForAnUncleanElectionLapsesWithTheLastLiveReplica(t *testing.T) {
	for _, next := range (ids{2, 3}) {
		c := newCluster(t, 3)
		c.create(ids{1, 2, 3}, "min.insync.replicas=1")
		c.kill(3, 2, 1)
		c.start(2)
		require.NoError(t, c.do(Command{Elect: &Elect{Partition: c.partition().ID, LeaderEpoch: c.partition().LeaderEpoch, Unclean: true}}).Err)
		if next != 2 { // Broker 2 itself comes back before it is missed.
			c.kill(2)
		}
		c.start(next, wiped)
		c.ask(next, replica.Petition{Plea: replica.ReportLog})
		c.expect(-1, nil, ids{1})
	}
}
