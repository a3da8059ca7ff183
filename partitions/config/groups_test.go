package config

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestGroupDefaultsFitTheCluster(t *testing.T) {
	require.Equal(t, Groups{
		TopicPartitions: 50, TopicReplicationFactor: 2, TopicSegmentBytes: 2 << 20,
		MaxBytes:      1 << 30,
		CommitTimeout: 5 * time.Second, MaxOffsetMetadataBytes: 4096, OffsetRetention: 7 * 24 * time.Hour, RetentionCheckInterval: 10 * time.Minute,
		Classic: ClassicGroups{MinSessionTimeout: 6 * time.Second, MaxSessionTimeout: 30 * time.Minute, InitialRebalanceDelay: 3 * time.Second, MaxSize: math.MaxInt32, NewcomerPatience: 5 * time.Minute},
		Consumer: ConsumerGroups{
			SessionTimeout: 45 * time.Second, HeartbeatInterval: 5 * time.Second, AssignmentInterval: time.Second,
			MaxSize: math.MaxInt32, Assignors: []string{"uniform", "range"},
		},
	}, broker(t, 2).Groups)
	require.EqualValues(t, 3, broker(t, 7).Groups.TopicReplicationFactor)
}

func TestGroupSettingsThatContradictEachOtherAreRefused(t *testing.T) {
	for setting, want := range map[string]string{
		"group.max.session.timeout.ms=5000":          "group.min.session.timeout.ms (6000) is more than group.max.session.timeout.ms (5000)",
		"group.consumer.session.timeout.ms=10000":    "group.consumer.min.session.timeout.ms (45000) is more than",
		"group.consumer.heartbeat.interval.ms=45000": "must be less than group.consumer.session.timeout.ms",
		"group.consumer.assignors=":                  "group.consumer.assignors is empty",
	} {
		_, _, err := NewBroker(pairs(setting), 3)
		require.ErrorContains(t, err, want)
	}
}
