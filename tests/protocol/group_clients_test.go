package protocol

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// style is a way in which real consumers share partitions.
type style struct {
	name    string
	options []kgo.Opt
	// stable is how their group is listed once it has settled.
	stable string
}

var styles = []style{
	{"eager", []kgo.Opt{kgo.Balancers(kgo.RangeBalancer())}, "classic consumer Stable"},
	{"cooperative", []kgo.Opt{kgo.Balancers(kgo.CooperativeStickyBalancer())}, "classic consumer Stable"},
	{"consumer protocol", []kgo.Opt{kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer()}, "consumer consumer Stable"},
}

func eachStyle(t *testing.T, test func(t *testing.T, s style)) {
	for _, s := range styles {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// reader is a real consumer of a group's topic, which commits only when it is told to.
type reader struct {
	*kgo.Client
	// crash silences it, without a word to the coordinator.
	crash func()

	mu    sync.Mutex
	owned map[int32]bool
}

func (g *group) newReader(s style, options ...kgo.Opt) *reader {
	ctx, crash := context.WithCancel(context.Background())
	r := &reader{crash: crash, owned: map[int32]bool{}}
	note := func(owned bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, index := range changed[g.topic.name] {
				if r.owned[index] = true; !owned {
					delete(r.owned, index)
				}
			}
		}
	}
	r.Client = g.cluster.client(g.t, slices.Concat([]kgo.Opt{
		kgo.WithContext(ctx), kgo.ConsumerGroup(g.id), kgo.ConsumeTopics(g.topic.name), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(50 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond), kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.OnPartitionsAssigned(note(true)), kgo.OnPartitionsRevoked(note(false)), kgo.OnPartitionsLost(note(false)),
	}, s.options, options)...)
	g.t.Cleanup(crash)
	return r
}

func (r *reader) partitions() []int32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.owned))
}

// awaitShares waits until the readers have the topic's two partitions in equal shares.
func (g *group) awaitShares(s style, readers ...*reader) {
	g.t.Helper()
	eventually(g.t, "the partitions to be shared", func() bool {
		var all []int32
		for _, r := range readers {
			share := r.partitions()
			if all = append(all, share...); len(share) != 2/len(readers) {
				return false
			}
		}
		slices.Sort(all)
		return slices.Equal(all, []int32{0, 1}) && g.listing() == s.stable
	})
}

// next polls so many records, and returns their values in order of value.
func (r *reader) next(t *testing.T, count int) (read []string) {
	for _, record := range poll(t, r.Client, count) {
		read = append(read, string(record.Value))
	}
	slices.Sort(read)
	return read
}

func TestConsumersSharePartitionsAndCarryOnFromEachOthersCommits(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		g := brisk.newGroup(t)
		a := g.newReader(s)
		g.awaitShares(s, a)
		b := g.newReader(s)
		g.awaitShares(s, a, b)

		g.store(g.topic, values("committed"), values("committed"))
		for _, r := range []*reader{a, b} {
			record := poll(t, r.Client, 1)[0]
			require.Equal(t, r.partitions(), []int32{record.Partition})
			require.NoError(t, r.CommitRecords(bounded(t), record))
		}
		require.Equal(t, offsets{g.topic.name: {0: 1, 1: 1}}, g.offsets())
		b.Close()
		g.awaitShares(s, a)
		g.store(g.topic, values("later 0"), values("later 1"))
		require.Equal(t, []string{"later 0", "later 1"}, a.next(t, 2))
	})
}

func TestConsumersOfOlderReleasesJoinCommitAndResume(t *testing.T) {
	for release, versions := range map[string]*kversion.Versions{
		"0.11": kversion.V0_11_0(), "2.1": kversion.V2_1_0(), "2.8": kversion.V2_8_0(), "3.9": kversion.V3_9_0(),
	} {
		t.Run(release, func(t *testing.T) {
			g := brisk.newGroup(t)
			for _, value := range []string{"first run", "second run"} {
				g.store(g.topic, values(value))
				r := g.newReader(styles[0], kgo.MaxVersions(versions))
				require.Equal(t, []string{value}, r.next(t, 1))
				require.NoError(t, r.CommitUncommittedOffsets(bounded(t)))
				r.Close()
			}
		})
	}
}

func TestSilentMemberIsDroppedAndTheOthersGetItsPartitions(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		g := startAlone(t, "group.consumer.session.timeout.ms=1000").newGroup(t)
		survivor, silent := g.newReader(s), g.newReader(s, kgo.SessionTimeout(time.Second))
		g.awaitShares(s, survivor, silent)
		silent.crash()
		g.awaitShares(s, survivor)
		require.True(t, g.logged("sent no heartbeat for"), "it must have been dropped, and not have left")
		g.store(g.topic, values("0"), values("1"))
		require.Equal(t, []string{"0", "1"}, survivor.next(t, 2))
	})
}

func TestMemberThatBeatsButDoesNotPollIsDroppedAndItsLateCommitRefused(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		g := brisk.newGroup(t)
		g.store(g.topic, values("0"), values("1"))
		// The sessions outlast the test, so only max.poll.interval.ms can drop a member.
		timeouts := []kgo.Opt{kgo.SessionTimeout(2 * patience), kgo.RebalanceTimeout(time.Second)}
		stuck := g.newReader(s, append(timeouts, kgo.BlockRebalanceOnPoll())...)
		t.Cleanup(stuck.AllowRebalance)
		held := poll(t, stuck.Client, 2)

		other := g.newReader(s, timeouts...)
		g.awaitShares(s, other)
		require.True(t, g.logged("within max.poll.interval.ms"))
		require.ErrorIs(t, stuck.CommitRecords(bounded(t), held...), kerr.UnknownMemberID)
		require.Empty(t, g.offsets())
		require.Equal(t, []string{"0", "1"}, other.next(t, 2))
	})
}

func TestConsumerWithNoValidOffsetGoesByAutoOffsetReset(t *testing.T) {
	// The records are stamped years ago, and the default retention would take them all.
	alone := startAlone(t, "log.retention.check.interval.ms=20", "log.retention.ms=-1")
	// Each takes offsets 0 and 1 from the log.
	for cause, remove := range map[string]func(*group){
		"never committed": nil,
		"DeleteRecords":   func(g *group) { requireCode(g.t, nil, g.deleteRecords(g.topic.deleteRecordsRequest(0, 2)).ErrorCode) },
		"retention": func(g *group) {
			altered, err := kadm.NewClient(alone.client(g.t)).AlterTopicConfigs(bounded(g.t), []kadm.AlterConfig{{Name: "retention.ms", Value: new("1")}}, g.topic.name)
			require.NoError(g.t, cmp.Or(err, altered[0].Err))
			eventually(g.t, "the records to expire", func() bool { return g.listOffset(g.topic.offsetRequest(-2)).Offset == 2 })
		},
	} {
		t.Run(cause, func(t *testing.T) {
			eachStyle(t, func(t *testing.T, s style) {
				source := alone.newGroup(t)
				source.store(source.topic, values("0", "1"))
				// These are stamped in the future, so that no retention reaches them.
				add := func() int64 {
					later := batch.Timestamp(time.Now().Add(10 * patience).UnixMilli())
					return source.store(source.topic, batchtest.Build(batchtest.Spec{Values: []string{"kept"}, Timestamps: []batch.Timestamp{later}}))
				}
				resetting := func(to kgo.Offset) *reader {
					g := *source
					if g.id = "readers-of-" + freshName(); remove != nil {
						g.mustCommit(g.topic, 1, 0)
					}
					return g.newReader(s, kgo.ConsumeResetOffset(to))
				}
				first := int64(0)
				if remove != nil {
					remove(source)
					first = 2
				}
				last := add()

				require.Equal(t, first, poll(t, resetting(start).Client, 1)[0].Offset, "earliest")

				none := resetting(kgo.NewOffset().AtCommitted()).PollFetches(bounded(t))
				require.Zero(t, none.NumRecords())
				if remove == nil {
					require.ErrorContains(t, none.Err(), "no prior committed offset")
				} else {
					require.ErrorIs(t, none.Err(), kerr.OffsetOutOfRange)
				}

				latest := resetting(kgo.NewOffset().AtEnd())
				var read []*kgo.Record
				eventually(t, "a new record to be read", func() bool {
					add()
					read = latest.PollFetches(nil).Records() //nolint:staticcheck // A nil context is how kgo is told not to wait.
					return len(read) > 0
				})
				require.Greater(t, read[0].Offset, last, "latest")
			})
		})
	}
}

func TestConsumerIsGivenAPartitionThatIsAdded(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		g := brisk.newGroup(t)
		r := g.newReader(s, kgo.MetadataMaxAge(100*time.Millisecond))
		g.awaitShares(s, r)
		requireCode(t, nil, brisk.dial(t, 1).grow(growRequest(g.topic.name, 3)))
		eventually(t, "the new partition", func() bool { return len(r.partitions()) == 3 })
	})
}
