package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

func TestLeadersShareAFollowersRateAndEachKeepsItsOwn(t *testing.T) {
	type id = catalog.BrokerID
	draft := catalog.Empty().Edit()
	for n := range id(5) {
		draft.PutBroker(catalog.Broker{ID: n + 1, Fenced: n == 4})
	}
	draft.Override(1, map[string]string{"leader.replication.throttled.rate": "1000"})
	draft.Override(3, map[string]string{"follower.replication.throttled.rate": "600"})
	draft.PutTopic(catalog.Topic{Configs: map[string]string{
		"leader.replication.throttled.replicas": "*", "follower.replication.throttled.replicas": "0:3,1:3,2:3",
	}})
	at := func(index int32) catalog.PartitionID { return catalog.PartitionID{Index: index} }
	for index, replicas := range [][]id{{1, 2, 3, 4, 5}, {2, 1, 3}, {2, 1, 3}, {2, 1, 3}} {
		draft.PutPartition(catalog.Partition{ID: at(int32(index)), Replicas: replicas, Leader: replicas[0], ISR: replicas[:2]})
	}
	settings, _, err := config.NewBroker(nil, 3)
	require.NoError(t, err)
	require.Equal(t, map[catalog.PartitionID]Throttles{at(0): {3: 200, 4: 500}}, throttlesOn(1, draft.Catalog, settings))
	require.Equal(t, map[catalog.PartitionID]Throttles{at(1): {3: 200}, at(2): {3: 200}}, throttlesOn(2, draft.Catalog, settings))
}

func TestAllowanceKeepsTheRateWhateverTheBatchesSize(t *testing.T) {
	const rate, seconds = 100_000, 100
	for _, batchSize := range []int{100, 30_000, 1_000_000} {
		var (
			a    allowance
			sent int
		)
		began := time.Unix(1, 0)
		for elapsed := time.Duration(0); elapsed <= seconds*time.Second; elapsed += TickInterval {
			for limit := a.earn(rate, began.Add(elapsed)); limit > 0; limit = a.earn(rate, began.Add(elapsed)) {
				size := max(limit/batchSize, 1) * batchSize
				if !a.pay(size) {
					break
				}
				sent += size
			}
			require.LessOrEqual(t, float64(sent), rate*elapsed.Seconds()+1)
		}
		require.GreaterOrEqual(t, sent, rate*seconds-batchSize)
	}
}

func TestAllowanceThatIsNotUsedIsNotSavedUp(t *testing.T) {
	var a allowance
	a.earn(1000, time.Unix(1, 0))
	require.Equal(t, 200, a.earn(1000, time.Unix(3600, 0)))
}
