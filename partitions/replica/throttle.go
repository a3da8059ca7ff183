package replica

// A throttle limits what is sent to followers outside the ISR. Every broker derives the same
// throttled streams from the catalog, and gives each an equal part of its leader's rate and of its
// follower's. So leaders keep a follower's limit between them, with no word to each other.

import (
	"slices"
	"time"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

// Throttles has the bytes a second that a leader may push to some of its followers.
type Throttles map[catalog.BrokerID]float64

// throttledStream is one follower's copying of one partition.
type throttledStream struct {
	partition *catalog.Partition
	follower  catalog.BrokerID
	// These are the brokers' whole rates, or config.Unthrottled where the replica is not listed.
	leaderRate, followerRate int64
}

// throttlesOn returns those of the partitions that a broker leads.
func throttlesOn(self catalog.BrokerID, c *catalog.Catalog, settings *config.Broker) map[catalog.PartitionID]Throttles {
	streams := throttledStreams(c, settings)
	sending, receiving := 0.0, map[catalog.BrokerID]float64{}
	for _, stream := range streams {
		if stream.partition.Leader == self && stream.leaderRate != config.Unthrottled {
			sending++
		}
		if stream.followerRate != config.Unthrottled {
			receiving[stream.follower]++
		}
	}
	throttles := map[catalog.PartitionID]Throttles{}
	for _, stream := range streams {
		if stream.partition.Leader != self {
			continue
		}
		var limits []float64
		if stream.leaderRate != config.Unthrottled {
			limits = append(limits, float64(stream.leaderRate)/sending)
		}
		if stream.followerRate != config.Unthrottled {
			limits = append(limits, float64(stream.followerRate)/receiving[stream.follower])
		}
		if throttles[stream.partition.ID] == nil {
			throttles[stream.partition.ID] = Throttles{}
		}
		throttles[stream.partition.ID][stream.follower] = slices.Min(limits)
	}
	return throttles
}

func throttledStreams(c *catalog.Catalog, settings *config.Broker) (streams []throttledStream) {
	for topic := range c.UnorderedTopics() {
		if !config.Throttles(topic.Configs) {
			continue
		}
		listed := settings.Topic(topic.Configs)
		for _, partition := range topic.Partitions {
			for _, id := range partition.Replicas {
				if partition.Leader == catalog.NoBroker || !c.Active(id) || slices.Contains(partition.ISR, id) {
					continue
				}
				stream := throttledStream{partition: partition, follower: id}
				if listed.LeaderThrottled.Has(partition.ID.Index, int32(partition.Leader)) {
					stream.leaderRate = c.Settings(partition.Leader, settings).LeaderThrottleRate
				}
				if listed.FollowerThrottled.Has(partition.ID.Index, int32(id)) {
					stream.followerRate = c.Settings(id, settings).FollowerThrottleRate
				}
				if stream.leaderRate != config.Unthrottled || stream.followerRate != config.Unthrottled {
					streams = append(streams, stream)
				}
			}
		}
	}
	return streams
}

// allowance is what a throttled follower has earned. A push is paid for before it leaves, so
// that a thousand streams which begin together send no burst.
type allowance struct {
	bytes float64
	at    time.Time
	// savingFor is the size of a batch that could not be paid for.
	savingFor float64
}

// earn returns how many bytes may be read for a push, or 0. It saves enough to bridge a late tick.
func (a *allowance) earn(rate float64, now time.Time) int {
	if !a.at.IsZero() {
		a.bytes = min(a.bytes+rate*now.Sub(a.at).Seconds(), a.savingFor+rate*2*TickInterval.Seconds())
	}
	if a.at = now; a.bytes < a.savingFor {
		return 0
	}
	return int(min(a.bytes, pushBytes))
}

func (a *allowance) pay(size int) bool {
	if a.savingFor = float64(size); a.bytes < a.savingFor {
		return false
	}
	a.bytes, a.savingFor = a.bytes-a.savingFor, 0
	return true
}
