package controller

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func (c *cluster) recoverFrom(survivor id) *Recovery {
	var report *Recovery
	c.catalog, report = rebuild(c.catalog, survivor, func() uint64 { c.drawn++; return c.drawn << 32 })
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
		require.Greater(t, int(c.partition().LeaderEpoch), epochLeap)
		require.Greater(t, c.catalog.Cluster.NextProducerID, was.Cluster.NextProducerID+1000*ProducerBlockSize)
		require.NotEqual(t, was.Broker(1).RaftID, c.catalog.Broker(1).RaftID)

		c.start(2, afterPowerLoss)
		c.expect(nobody, nil, nil)
	}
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
