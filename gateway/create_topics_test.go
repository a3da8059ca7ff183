package gateway

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAFlawedTopicKeepsTheAssignmentThatItWasCountedBy(t *testing.T) {
	create, flaw := newCreateTopic(kmsg.CreateTopicsRequestTopic{
		Topic: "t", NumPartitions: 10_000, ReplicationFactor: 1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}},
		Configs:           []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms"}},
	})
	require.ErrorIs(t, flaw, kerr.InvalidConfig)
	require.Len(t, create.Assignment, 1, "without it the controller places all 10,000")
}
