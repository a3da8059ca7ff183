package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/catalog"
)

func (c *cluster) recoverFrom(survivor id) *Recovery {
	var report *Recovery
	c.catalog, report = rebuild(c.catalog, survivor, func(*catalog.Partition) bool { return true }, c.now, func() uint64 { c.drawn++; return c.drawn << 32 })
	for _, broker := range c.catalog.Brokers() {
		c.down[broker.ID] = true
	}
	return report
}

func TestSurvivorThatWasInSyncLeadsAtOnceWhateverItsRule(t *testing.T) {
	for rule, want := range map[string]Copy{"isr": InSync, "quorum": InQuorum} {
		c := newCluster(t, 3)
		c.create(ids{1, 2, 3}, "troupe.commit.rule="+rule)
		was := c.catalog
		report := c.recoverFrom(2)
		require.Equal(t, &Recovery{Others: ids{1, 3}, Partitions: []RecoveredPartition{{"t", 0, ids{1, 2, 3}, want}}}, report)
		c.start(2, afterPowerLoss)
		c.expect(2, ids{2}, nil)
		require.Greater(t, int(c.partition().LeaderEpoch), leastLeap)
		require.Greater(t, c.catalog.Cluster.NextProducerID, was.Cluster.NextProducerID+1000*ProducerBlockSize)
		require.NotEqual(t, was.Broker(1).RaftID, c.catalog.Broker(1).RaftID)

		c.start(2, afterPowerLoss)
		c.expect(nobody, nil, nil)
	}
}

func TestRecoveriesFromOneBackupShareNoEpochAndTimeCountsOnce(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	backup := c.catalog
	recoverAfter := func(seconds int64) (epoch int) {
		c.now = time.Unix(firstRecovery+seconds, 0)
		c.recoverFrom(1)
		return int(c.partition().LeaderEpoch)
	}
	require.Equal(t, leastLeap+5000, recoverAfter(5000))
	first := c.catalog
	c.catalog = backup
	require.Equal(t, leastLeap+5060, recoverAfter(5060))
	require.Equal(t, first.Version+60*versionLeap, c.catalog.Version)
	require.Equal(t, first.Cluster.NextProducerID+60*producerIDLeap, c.catalog.Cluster.NextProducerID)
	require.Equal(t, 2*leastLeap+5070, recoverAfter(5070))
	require.Equal(t, 3*leastLeap+5070, recoverAfter(0), "a clock that has gone back")
}

func TestSurvivorThatWasBehindWaitsForABetterCopy(t *testing.T) {
	c := newCluster(t, 3)
	c.create(ids{1, 2, 3})
	c.kill(3)
	require.Equal(t, Behind, c.recoverFrom(3).Partitions[0].Copy)
	c.start(3)
	c.answer(3, 0, 5)
	c.expect(nobody, nil, nil)
	c.start(1, wiped)
	c.start(2, wiped)
	c.answer(1, -1, 0)
	c.answer(2, 0, 9)
	c.expect(2, ids{2}, nil)
}
