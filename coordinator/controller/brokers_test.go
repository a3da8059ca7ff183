package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus"
)

func TestSilentBrokerIsFencedAfterItsSessionAndLetBackWhenItBeats(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	epoch := c.member(1).Epoch
	c.down[1] = true
	c.pass(sessionTimeout)
	require.True(t, c.catalog.Active(1))
	c.pass(beatInterval)
	require.Contains(t, c.cause("fence"), "no heartbeat")
	c.expect(2, ids{2, 3}, nil)

	c.down[1] = false
	c.pass(beatInterval)
	require.True(t, c.catalog.Active(1))
	require.Equal(t, epoch, c.member(1).Epoch)
	c.expect(2, ids{2, 3}, nil)
}

func TestBrokerThatBeatsButStaysBehindIsFencedUntilItCatchesUp(t *testing.T) {
	c := newCluster(t, 3)
	c.stuck[1] = c.catalog.Version
	c.pass(2 * sessionTimeout)
	require.True(t, c.catalog.Active(1), "it is not behind while nothing changes")

	c.create(ids{1, 2, 3})
	c.pass(sessionTimeout + 2*beatInterval)
	require.Contains(t, c.cause("fence"), "its metadata has been out of date")
	c.stuck[1] = c.catalog.Version - 1
	c.pass(2 * sessionTimeout)
	require.False(t, c.catalog.Active(1), "it has yet to see its own fence")

	delete(c.stuck, 1)
	c.pass(beatInterval)
	require.True(t, c.catalog.Active(1))
}

func TestBrokerThatTrailsASteadyFlowOfChangesIsNotFenced(t *testing.T) {
	c := newCluster(t, 3)
	for range 5 * heartbeatsPerSession {
		c.stuck[1] = c.catalog.Version - 1
		c.do(Command{AllocateProducers: &AllocateProducers{}})
		c.pass(beatInterval)
	}
	require.Empty(t, c.cause("fence"))
}

func TestNewControllerGivesEachReachableBrokerAFullSession(t *testing.T) {
	c := newCluster(t, 3)
	c.now = c.now.Add(time.Minute)
	c.rules = newRules(elsewhere, c.settings, c.now)
	reachableFor := func(duration time.Duration) {
		c.now = c.now.Add(duration)
		c.contacts[1], c.contacts[2] = bus.Contact{Last: c.now}, bus.Contact{Last: c.now}
		c.round()
	}
	reachableFor(0)
	require.False(t, c.catalog.Active(3))
	reachableFor(sessionTimeout)
	require.True(t, c.catalog.Active(1))
	reachableFor(time.Millisecond)
	require.False(t, c.catalog.Active(1))
}

func TestStoppingBrokerHandsOverAndStaysFencedForThatEpochOnly(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	stopping := &heartbeat{Epoch: c.member(1).Epoch, Applied: c.catalog.Version, Stopping: true}
	c.heartbeat(c.catalog, 1, stopping, c.now)
	c.pass(sessionTimeout)
	require.False(t, c.catalog.Active(1))
	c.expect(2, ids{2, 3}, nil)

	c.start(1)
	c.heartbeat(c.catalog, 1, stopping, c.now)
	c.pass(beatInterval)
	require.True(t, c.catalog.Active(1))
}

func TestRestartEndsTheLeaderEpochEvenOfABrokerThatWasNeverFenced(t *testing.T) {
	c := newCluster(t, 1)
	c.create(ids{1})
	again := Command{Register: c.registration(1)}
	require.NoError(t, c.do(again).Err)
	c.expect(1, ids{1}, nil)
	require.EqualValues(t, 1, c.partition().LeaderEpoch)

	version := c.catalog.Version
	require.NoError(t, c.do(again).Err)
	require.Equal(t, version, c.catalog.Version, "a repeat should change nothing")
}

func TestRegistrationFromBeforeTheLatestIsRefused(t *testing.T) {
	c := newCluster(t, 1)
	first := c.registration(2)
	c.start(2, func(command *Register) { *command = *first })
	backup := c.registration(2)
	c.start(2)
	require.ErrorIs(t, c.do(Command{Register: backup}).Err, kerr.StaleBrokerEpoch)
	require.ErrorIs(t, c.do(Command{Register: first}).Err, kerr.StaleBrokerEpoch)
}

func TestProducerBlocksNeverOverlapWithinARoundOrAcrossControllers(t *testing.T) {
	c, allocate := newCluster(t, 1), Command{AllocateProducers: &AllocateProducers{}}
	outcomes := c.round(allocate, allocate)
	c.rules = newRules(elsewhere, c.settings, c.now)
	for i, outcome := range append(outcomes, c.do(allocate)) {
		require.EqualValues(t, i*ProducerBlockSize, outcome.FirstProducerID)
	}
}

func TestLateRegistrationFromADiskThatWasWipedAgainIsRefused(t *testing.T) {
	c := newCluster(t, 3)
	late := c.registration(3)
	wiped(late)
	require.NoError(t, c.do(Command{Register: late}).Err)
	c.start(3, func(command *Register) { command.Broker.RaftID, command.Earlier = command.Broker.RaftID^2, nil })
	current := *c.catalog.Broker(3)

	outcome := c.do(Command{Register: late})
	require.ErrorIs(t, outcome.Err, kerr.InvalidUpdateVersion)
	require.Equal(t, current.Epoch, outcome.Registered)
	require.Equal(t, current, *c.catalog.Broker(3))
}
