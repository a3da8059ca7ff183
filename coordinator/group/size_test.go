package group

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group/internal/consumer"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

func TestGroupFullOfOffsetsCommitsOnlyThePartitionsThatItHas(t *testing.T) {
	s := newStage(t)
	topic, metadata := s.createTopic("t", 10_000), strings.Repeat("m", 4096)
	commit := func(index int32, producer *batch.Producer) error {
		return call[Done](s, Commit{
			Generation: -1, Producer: producer,
			Partitions: []catalog.PartitionID{{Topic: topic, Index: index}}, Offsets: []Offset{{Metadata: metadata}},
		}).err
	}
	var held int32
	for commit(held, nil) == nil {
		held++
	}
	require.InDelta(t, maxOffsetBytes, s.group.Size(), 5000)
	size, stored := s.group.Size(), len(s.log)
	s.failOver(rand.New(rand.NewPCG(1, 0)))

	producer := &batch.Producer{ID: 7}
	require.ErrorIs(t, commit(held, nil), kerr.InvalidCommitOffsetSize)
	require.ErrorIs(t, commit(held, producer), kerr.InvalidCommitOffsetSize)
	require.Len(t, s.log, stored)
	require.NoError(t, commit(0, nil))
	require.NoError(t, commit(1, producer))
	s.group.EndTransaction(producer.ID, true)
	require.Equal(t, size, s.group.Size())

	s.deleteTopic("t")
	require.Equal(t, len("g"), s.group.Size())
}

func TestClassicGroupFullOfParkedOrPendingMembersTakesNoMoreButKeepsItsOwn(t *testing.T) {
	for name, crowd := range map[string]struct {
		version  int16
		metadata []byte
	}{"parked": {3, make([]byte, 900_000)}, "pending": {9, nil}} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			join := func(version int16, id string, metadata []byte) *outcome[*kmsg.JoinGroupResponse] {
				return call[*kmsg.JoinGroupResponse](s, &kmsg.JoinGroupRequest{
					Version: version, MemberID: id, SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 10_000, ProtocolType: "consumer",
					Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: metadata}},
				})
			}
			first := join(3, "", nil).result.MemberID
			for s.group.Size() < 33<<20 && join(crowd.version, "", crowd.metadata).err == nil {
				continue
			}
			require.ErrorIs(t, join(crowd.version, "", crowd.metadata).err, kerr.GroupMaxSizeReached)
			require.InDelta(t, 32<<20, s.group.Size(), 1<<20)
			require.NoError(t, join(3, first, make([]byte, 900_000)).err)

			s.pass(time.Hour)
			require.Equal(t, len("g"), s.group.Size())
		})
	}
}

func TestConsumerGroupFullOfSubscriptionsTakesNoMoreButKeepsItsOwn(t *testing.T) {
	s := newStage(t)
	var long []string
	for number := range 30 {
		long = append(long, fmt.Sprint(number, strings.Repeat("t", 30_000)))
	}
	s.createTopic("orders", 10)
	join := func(number int, topics []string) error {
		return call[*consumer.Response](s, &consumer.Request{
			MemberID: fmt.Sprint(number), RebalanceTimeoutMillis: 1000, SubscribedTopicNames: topics, SubscribedTopicRegex: new("o.*"),
		}).err
	}
	members := 0
	for members < 100 && join(members, long) == nil {
		members++
	}
	require.InDelta(t, 32<<20, s.group.Size(), 1<<20)
	size := s.group.Size()
	s.failOver(rand.New(rand.NewPCG(1, 0)))
	require.ErrorIs(t, join(members, long), kerr.GroupMaxSizeReached)
	require.NoError(t, join(0, long))
	require.Equal(t, size, s.group.Size())
	require.NoError(t, join(0, append(long, strings.Repeat("u", 30_000))))

	s.pass(time.Hour)
	require.Equal(t, len("g"), s.group.Size())
}
