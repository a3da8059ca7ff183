package config

import (
	"strconv"
	"strings"
)

// ThrottledReplicas is a topic's list of PARTITION:BROKER pairs, or of all.
type ThrottledReplicas struct {
	all   bool
	pairs map[[2]int32]bool
}

func throttledReplicas(value string) ThrottledReplicas {
	if value == "*" || value == "" {
		return ThrottledReplicas{all: value == "*"}
	}
	listed := ThrottledReplicas{pairs: map[[2]int32]bool{}}
	for _, item := range splitList(value) {
		partitionText, brokerText, _ := strings.Cut(item, ":")
		partition, partitionErr := strconv.ParseInt(partitionText, 10, 32)
		broker, brokerErr := strconv.ParseInt(brokerText, 10, 32)
		if partitionErr == nil && brokerErr == nil { // Any other names no replica.
			listed.pairs[[2]int32{int32(partition), int32(broker)}] = true
		}
	}
	return listed
}

// Has reports whether a broker's replica of a partition is listed.
func (t ThrottledReplicas) Has(partition, broker int32) bool {
	return t.all || t.pairs[[2]int32{partition, broker}]
}

// Unthrottled is the rate of a broker that has no throttle.
const Unthrottled = 0

// throttleRate takes Kafka's 0 for the slowest rate there is.
func (b *Broker) throttleRate(name string) int64 {
	if value := b.value(name); value != "" {
		return max(number(value), 1)
	}
	return Unthrottled
}

// Throttles reports, without resolving them, whether a topic's overrides list any replica.
func Throttles(overrides map[string]string) bool {
	return overrides["leader.replication.throttled.replicas"] != "" || overrides["follower.replication.throttled.replicas"] != ""
}
