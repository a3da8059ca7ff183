package group

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/internal/fuzztest"
	"github.com/troupe/troupe/partitions/batch"
)

// replayed returns a stage whose group has taken over a log.
func replayed(t testing.TB, log []batch.Record) (*stage, error) {
	s := newStage(t)
	s.createTopic("t", 2)
	for _, record := range log {
		if err := s.group.Replay(record); err != nil {
			return nil, err
		}
	}
	s.log = slices.Clone(log)
	s.run(s.group.Resume)
	return s, nil
}

// view is all that clients can learn of the group.
func (s *stage) view() []any {
	return []any{s.state(), s.offsets(), s.describeConsumers(), call[*kmsg.DescribeGroupsResponseGroup](s, Done{}).result}
}

// FuzzReplay requires any records to be refused, or to give a group that does not
// depend on compaction, drops its silent members, and can then be deleted.
func FuzzReplay(f *testing.F) {
	for _, history := range []func(*stage){
		func(s *stage) { s.commit("", -1, s.catalog.TopicNamed("t").ID) },
		func(s *stage) { s.settle(s.classicClient("t"), s.classicClient("t")) },
		func(s *stage) {
			a, b := s.consumerClient("t"), s.consumerClient("t")
			a.instanceID, b.pattern = new("a"), "t.*"
			s.converge(a)
			s.converge(a, b)
			b.send(-1)
		},
		func(s *stage) {
			leaderless := kmsg.GroupMetadataValue{Version: 3, Members: []kmsg.GroupMetadataValueMember{{MemberID: "m"}}}
			s.log = []batch.Record{{Key: (&kmsg.GroupMetadataKey{Version: 2, Group: "g"}).AppendTo(nil), Value: leaderless.AppendTo(nil)}}
		},
	} {
		s, _ := replayed(f, nil)
		history(s)
		var parts [][]byte
		for _, record := range s.log {
			parts = append(parts, record.Key, record.Value)
		}
		f.Add(fuzztest.Join(parts...))
	}

	f.Fuzz(func(t *testing.T, input []byte) {
		var log, compacted []batch.Record
		for pair := range slices.Chunk(fuzztest.Split(input), 2) {
			if owner, known := Owner(pair[0]); known && owner == "g" && len(pair) == 2 {
				record := batch.Record{Key: pair[0], Value: pair[1]}
				log = append(log, record)
				compacted = append(slices.DeleteFunc(compacted, func(old batch.Record) bool { return slices.Equal(old.Key, record.Key) }), record)
			}
		}
		var (
			s   *stage
			err error
		)
		require.Less(t, fuzztest.Allocated(func() { s, err = replayed(t, log) }), 1<<20+500*len(input))
		if err != nil {
			return
		}
		other, err := replayed(t, compacted)
		require.NoError(t, err)
		require.Equal(t, s.view(), other.view())

		s.pass(30 * 24 * time.Hour) // No timeout is longer.
		if s.state() != "Dead" {
			require.Equal(t, "Empty", s.state())
			s.run(func(step *shard.Step) { require.NoError(t, s.group.delete(step)) })
		}
		require.Equal(t, "Dead", s.state())
		_, err = replayed(t, s.log)
		require.NoError(t, err)
	})
}
