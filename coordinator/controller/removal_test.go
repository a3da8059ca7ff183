package controller

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
)

func (c *cluster) removal(n id) Command {
	return Command{RemoveBroker: &RemoveBroker{ID: n, RaftID: c.catalog.LastRegistration(n).RaftID}}
}

func TestBrokerIsNotRemovedWithAReplica(t *testing.T) {
	c := newCluster(t, 4)
	c.create(ids{1, 2, 3})
	require.ErrorContains(t, c.do(c.removal(3)).Err, "broker 3 still holds 1 replica")
	c.move(1, 2, 4)
	require.Error(t, c.do(c.removal(3)).Err)
	c.catchUp(4)
	require.NoError(t, c.do(c.removal(3)).Err)
	require.Nil(t, c.catalog.Broker(3))
	require.NoError(t, c.do(c.removal(3)).Err, "a repeat")
}

func TestBrokerIsNotRemovedAtTheCostOfTheQuorum(t *testing.T) {
	c := newCluster(t, 3)
	c.kill(3)
	require.ErrorContains(t, c.do(c.removal(2)).Err, "no majority while broker 3 cannot be heard")
	require.NoError(t, c.do(c.removal(3)).Err)
	outcomes := c.round(c.removal(2), c.removal(1))
	require.NoError(t, outcomes[0].Err)
	require.ErrorContains(t, outcomes[1].Err, "the last voter")
}

func TestRemovedBrokerLosesItsSeatAndReturnsOnlyWithANewDisk(t *testing.T) {
	c := newCluster(t, 4)
	members, _ := c.seat(c.founder(), true)
	restart, late := c.registration(4), c.removal(4)
	require.NoError(t, c.do(late).Err)
	_, steps := c.seat(members, true)
	require.Equal(t, []string{"broker 4 leaves the metadata quorum"}, steps)
	require.ErrorIs(t, c.do(Command{Register: restart}).Err, kerr.BrokerIDNotRegistered)

	c.start(4, func(command *Register) { command.Replaces = c.catalog.LastRegistration(4).Epoch })
	require.ErrorIs(t, c.do(late).Err, kerr.BrokerIDNotRegistered)
	require.True(t, c.catalog.Active(4))
}

func TestDefaultsFollowTheClustersSizeAndNotANewcomersPeers(t *testing.T) {
	c := newCluster(t, 1)
	unset := func(command *Register) { command.MinInSyncReplicas = 0 }
	expect := func(minimum int, factor int16) {
		require.Equal(t, minimum, c.catalog.Cluster.MinInSyncReplicas)
		require.Equal(t, factor, c.do(Command{CreateTopic: &CreateTopic{Name: "t", Partitions: 1, ReplicationFactor: -1, ValidateOnly: true}}).ReplicationFactor)
	}
	c.start(2, unset)
	expect(1, 1)
	c.start(3, unset)
	expect(2, 3)
	require.NoError(t, c.do(c.removal(3)).Err)
	expect(1, 1)
}

func TestBrokerRemembersTheAddressesThatItHasLeft(t *testing.T) {
	c := newCluster(t, 1)
	for _, address := range []string{"a:1", "b:1", "b:1", "c:1", "a:1"} {
		c.start(2, func(command *Register) { command.Broker.Bus = address })
	}
	require.Equal(t, []string{"b:1", "c:1"}, c.catalog.Broker(2).FormerBuses)
}

func TestRemovedBrokerSurvivesASnapshot(t *testing.T) {
	c := newCluster(t, 4)
	require.NoError(t, c.do(c.removal(4)).Err)
	restored, err := apply(catalog.Empty(), c.catalog.Snapshot().Encode())
	require.NoError(t, err)
	require.True(t, restored.LastRegistration(4).Removed)
	require.Equal(t, 3, restored.Size())
}
