package config

import "strconv"

// fullSize is the number of brokers from which the defaults no longer change.
const fullSize = 3

// DefaultMinInSyncReplicas is that of a cluster whose operator has named none.
func DefaultMinInSyncReplicas(clusterSize int) int {
	if clusterSize >= fullSize {
		return 2
	}
	return 1
}

func defaultsForSize(clusterSize int) map[string]string {
	fits, minimum := strconv.Itoa(min(clusterSize, fullSize)), strconv.Itoa(DefaultMinInSyncReplicas(clusterSize))
	defaults := map[string]string{
		"min.insync.replicas": minimum, "offsets.topic.replication.factor": fits,
		"transaction.state.log.replication.factor": fits, "transaction.state.log.min.isr": minimum,
	}
	if clusterSize >= fullSize {
		defaults["default.replication.factor"] = fits
	}
	return defaults
}

// ForSize returns the same settings over the defaults for a cluster of so many brokers.
func (b *Broker) ForSize(clusterSize int) *Broker { return b.sizes[min(clusterSize, fullSize)-1] }

// GivenMinInSyncReplicas is what the operator has set at the start, or 0.
func (b *Broker) GivenMinInSyncReplicas() int {
	if value, set := b.given["min.insync.replicas"]; set {
		return int(number(value))
	}
	return 0
}
