package controller

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestBadTopicIsRefusedWithKafkasCodeAndNothingChanges(t *testing.T) {
	c := newCluster(t, 3)
	require.NoError(t, c.do(Command{CreateTopic: creation("a.b", 1, 1)}).Err)
	require.NotContains(t, c.do(Command{CreateTopic: creation("a_b", 1, 1)}).Err.Error(), "a.b")
	c.kill(3)
	assigned := func(partitions int32, assignment ...ids) *CreateTopic {
		command := creation("t", partitions, -1)
		command.Assignment = assignment
		return command
	}
	configured := creation("t", 1, 1)
	configured.Configs = map[string]string{"retention.ms": "soon"}

	before := c.catalog
	for command, want := range map[*CreateTopic]*kerr.Error{
		creation("a/b", 1, 1):                kerr.InvalidTopicException,
		creation("a_b", 1, 1):                kerr.InvalidTopicException,
		creation("a.b", 1, 1):                kerr.TopicAlreadyExists,
		creation("t", 0, 1):                  kerr.InvalidPartitions,
		creation("t", MaxNewPartitions+1, 1): kerr.PolicyViolation,
		creation("t", 1, 0):                  kerr.InvalidReplicationFactor,
		creation("t", 1, 4):                  kerr.InvalidReplicationFactor,
		configured:                           kerr.InvalidConfig,
		assigned(1, ids{1}):                  kerr.InvalidRequest,
		assigned(-1, ids{}):                  kerr.InvalidReplicaAssignment,
		assigned(-1, ids{1, 1}):              kerr.InvalidReplicaAssignment,
		assigned(-1, ids{1, 9}):              kerr.InvalidReplicaAssignment,
		assigned(-1, ids{1}, ids{1, 2}):      kerr.InvalidReplicaAssignment,
		assigned(-1, ids{3}):                 kerr.InvalidReplicaAssignment,
	} {
		require.ErrorIs(t, c.do(Command{CreateTopic: command}).Err, want, "%+v", command)
	}
	rehearsal := creation("t", -1, -1)
	rehearsal.ValidateOnly = true
	outcome := c.do(Command{CreateTopic: rehearsal})
	require.NoError(t, outcome.Err)
	require.EqualValues(t, 3, outcome.ReplicationFactor)
	require.Same(t, before, c.catalog)
}

func TestNamesThatLookAlikeClashWithinOneRoundToo(t *testing.T) {
	c := newCluster(t, 1)
	old := c.do(Command{CreateTopic: creation("x.y", 1, 1)}).Topic
	outcomes := c.round(
		Command{CreateTopic: creation("a.b", 1, 1)}, Command{CreateTopic: creation("a_b", 1, 1)},
		Command{DeleteTopic: &DeleteTopic{ID: old}}, Command{CreateTopic: creation("x_y", 1, 1)})
	require.ErrorIs(t, outcomes[1].Err, kerr.InvalidTopicException)
	require.NoError(t, outcomes[3].Err)
}

func TestRepeatedCreationSucceedsButNeverRevivesADeletedID(t *testing.T) {
	c, create := newCluster(t, 1), Command{CreateTopic: creation("t", 2, 1)}
	first := c.do(create)
	require.Equal(t, Outcome{Topic: c.partition().ID.Topic, Partitions: 2, ReplicationFactor: 1}, first)
	require.Equal(t, first, c.do(create))

	for range 2 {
		require.NoError(t, c.do(Command{DeleteTopic: &DeleteTopic{ID: first.Topic}}).Err)
	}
	require.NoError(t, c.do(create).Err)
	require.NotEqual(t, first.Topic, c.partition().ID.Topic)
}

// spread returns how far apart the busiest and the idlest broker are.
func (c *cluster) spread(counted func(replicas ids) ids, among ...id) int {
	counts := map[id]int{}
	for _, n := range among {
		counts[n] = 0
	}
	for partition := range c.catalog.Partitions() {
		for _, n := range counted(partition.Replicas) {
			counts[n]++
		}
	}
	sorted := slices.Sorted(maps.Values(counts))
	return sorted[len(sorted)-1] - sorted[0]
}

func leaders(replicas ids) ids { return replicas[:1] }

func everyCopy(replicas ids) ids { return replicas }

func TestPlacementEvensOutLeadersAndReplicas(t *testing.T) {
	all := ids{1, 2, 3, 4, 5, 6, 7}
	for brokers := 1; brokers <= len(all); brokers++ {
		for factor := 1; factor <= min(brokers, 3); factor++ {
			for _, partitions := range []int32{1, 2, 5, 12} {
				c := newCluster(t, brokers)
				for topic := range 20 {
					require.NoError(t, c.do(Command{CreateTopic: creation(fmt.Sprint(topic), partitions, int16(factor))}).Err)
					shape := fmt.Sprintf("%d topics of %d partitions, %d replicas, %d brokers", topic+1, partitions, factor, brokers)
					require.LessOrEqual(t, c.spread(leaders, all[:brokers]...), 1, shape)
					require.LessOrEqual(t, c.spread(everyCopy, all[:brokers]...), 2, shape)
				}
			}
		}
	}
}

func TestFailedBrokersPartitionsPassToAllTheOthers(t *testing.T) {
	for _, partitions := range []int32{1, 12} {
		c := newCluster(t, 4)
		for topic := range 24 / partitions {
			require.NoError(t, c.do(Command{CreateTopic: creation(fmt.Sprint(topic), partitions, 3)}).Err)
		}
		c.kill(1)
		led := map[id]int{}
		for partition := range c.catalog.Partitions() {
			led[partition.Leader]++
		}
		require.Equal(t, map[id]int{2: 8, 3: 8, 4: 8}, led, "with topics of %d partitions", partitions)
	}
}

func TestFencedBrokerMakesUpTheNumberButIsNotInSync(t *testing.T) {
	c := newCluster(t, 3)
	c.kill(1)
	require.NoError(t, c.do(Command{CreateTopic: creation("t", 1, 3)}).Err)
	require.Equal(t, ids{2, 3, 1}, c.partition().Replicas)
	c.expect(2, ids{2, 3}, nil)
}
