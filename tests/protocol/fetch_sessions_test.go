package protocol

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// session is the client's side of a fetch session.
type session struct {
	*conn
	version   int16
	id, epoch int32
}

func (c *conn) openSession(version int16, request *kmsg.FetchRequest) (*session, *kmsg.FetchResponse) {
	s := &session{conn: c, version: version}
	response := s.next(request)
	requireCode(c.t, nil, response.ErrorCode)
	s.id = response.SessionID
	return s, response
}

// stamp makes a request the session's next.
func (s *session) stamp(request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.SessionID, request.SessionEpoch = s.id, s.epoch
	s.epoch++
	return at(s.version, request)
}

func (s *session) next(request *kmsg.FetchRequest) *kmsg.FetchResponse {
	return ask[*kmsg.FetchResponse](s.conn, s.stamp(request))
}

// news sends the next request, and spells out each partition of its reply.
func (s *session) news(request *kmsg.FetchRequest) []string {
	s.t.Helper()
	response := s.next(request)
	requireCode(s.t, nil, response.ErrorCode)
	require.Equal(s.t, s.id, response.SessionID)
	return spellFetched(response)
}

func spellFetched(response *kmsg.FetchResponse) (partitions []string) {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			text := fmt.Sprintf("%d: %v of [%d,%d)", p.Partition, batchtest.Values(p.RecordBatches), p.LogStartOffset, p.HighWatermark)
			if p.ErrorCode != 0 {
				text = fmt.Sprintf("%d: %s", p.Partition, kerr.TypedErrorForCode(p.ErrorCode).Message)
			}
			partitions = append(partitions, text)
		}
	}
	return partitions
}

func unchanged() *kmsg.FetchRequest { return newest(kmsg.NewPtrFetchRequest()) }

// moving names one partition only.
func (tp topic) moving(index int32, offset int64) *kmsg.FetchRequest {
	request := tp.fetchRequest(offset)
	request.Topics[0].Partitions[0].Partition = index
	return request
}

func (tp topic) forgetting(indexes ...int32) *kmsg.FetchRequest {
	request := unchanged()
	request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: tp.name, TopicID: tp.id, Partitions: indexes}}
	return request
}

func TestSessionCarriesOnlyChanges(t *testing.T) {
	for version := int16(7); version <= served[kmsg.Fetch][1]; version++ {
		t.Run(fmt.Sprintf("v%d", version), func(t *testing.T) {
			c, tp := strict.newTopic(t, 3)
			c.store(tp, values("a"))
			s, full := c.openSession(version, tp.fetchRequest(0, 0))
			require.Positive(t, s.id)
			require.Equal(t, []string{"0: [a] of [0,1)", "1: [] of [0,0)"}, spellFetched(full))

			require.Equal(t, []string{"0: [a] of [0,1)"}, s.news(unchanged()), "only the client moves its offset")
			require.Empty(t, s.next(tp.moving(0, 1)).Topics)
			require.Equal(t, []string{"2: [] of [0,0)"}, s.news(tp.moving(2, 0)), "a new partition is told once")

			c.store(tp, values("b"), values("c"))
			require.Equal(t, []string{"1: [] of [0,1)", "0: [b] of [0,2)"}, s.news(tp.moving(1, 1)))
			require.Empty(t, s.news(tp.forgetting(0, 7)))

			for range 2 {
				require.Equal(t, []string{"1: OFFSET_OUT_OF_RANGE"}, s.news(tp.moving(1, 9)))
			}
			require.Equal(t, []string{"1: [] of [0,1)"}, s.news(tp.moving(1, 1)), "and so is the end of an error")

			emptied := s.next(tp.forgetting(1, 2))
			requireCode(t, nil, emptied.ErrorCode)
			require.Zero(t, emptied.SessionID)
			requireCode(t, kerr.FetchSessionIDNotFound, s.next(unchanged()).ErrorCode)
		})
	}
}

func TestSessionTellsOfANewStartOffset(t *testing.T) {
	c, tp := strict.newTopic(t, 1)
	c.store(tp, values("a", "b"))
	s, _ := c.openSession(18, tp.fetchRequest(2))
	deletion := newest(kmsg.NewPtrDeleteRecordsRequest())
	deletion.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: tp.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}}}
	ask[*kmsg.DeleteRecordsResponse](c, deletion)
	require.Equal(t, []string{"0: [] of [1,2)"}, s.news(unchanged()))
	require.Empty(t, s.news(unchanged()))
}

func TestSessionServesItsPartitionsInTurn(t *testing.T) {
	c, first := strict.newTopic(t, 2)
	_, second := strict.newTopic(t, 1)
	request := first.fetchRequest(0, 0)
	request.Topics = append(request.Topics, second.fetchRequest(0).Topics...)
	s, _ := c.openSession(18, request)
	c.store(first, values("a"), values("b"))
	c.store(second, values("c"))

	var got []string
	for range 6 {
		request := unchanged()
		request.MaxBytes = 1
		for _, topic := range s.next(request).Topics {
			for _, partition := range topic.Partitions {
				for _, value := range batchtest.Values(partition.RecordBatches) {
					require.Equal(t, value == "c", topic.TopicID == second.id)
					got = append(got, value)
				}
			}
		}
	}
	require.Equal(t, []string{"a", "b", "c", "a", "b", "c"}, got)
}

func TestSessionRefusesARequestThatIsNotItsNext(t *testing.T) {
	c, tp := strict.newTopic(t, 1)
	for _, versions := range [][2]int16{{12, 13}, {13, 12}} {
		s, _ := c.openSession(versions[0], tp.fetchRequest(0))
		for code, astray := range map[*kerr.Error]session{
			kerr.FetchSessionIDNotFound:   {c, s.version, -s.id, 1},
			kerr.InvalidFetchSessionEpoch: {c, s.version, s.id, 2},
			kerr.FetchSessionTopicIDError: {c, versions[1], s.id, 1},
		} {
			response := astray.next(polling(1, tp.moving(0, 5)))
			requireCode(t, code, response.ErrorCode)
			require.Zero(t, response.SessionID)
			require.Empty(t, response.Topics)
		}
		require.Empty(t, s.news(unchanged()), "a refused request changes nothing")
	}
}

func TestFullFetchClosesTheSessionThatItNames(t *testing.T) {
	c, tp := strict.newTopic(t, 1)
	for _, epoch := range []int32{0, -1} {
		s, _ := c.openSession(18, tp.fetchRequest(0))
		response := (&session{c, 18, s.id, epoch}).next(tp.fetchRequest(0))
		require.Equal(t, []string{"0: [] of [0,0)"}, spellFetched(response))
		require.Equal(t, epoch == 0, response.SessionID != 0)
		requireCode(t, kerr.FetchSessionIDNotFound, s.next(unchanged()).ErrorCode)
	}
}

func TestPartitionThatIsNamedTwiceIsReadOnceFromItsLastOffset(t *testing.T) {
	c, tp := strict.newTopic(t, 2)
	c.store(tp, values("a"))
	request := tp.fetchRequest(1, 0)
	request.Topics = append(request.Topics, tp.fetchRequest(0).Topics...)
	require.Equal(t, []string{"0: [a] of [0,1)", "1: [] of [0,0)"}, spellFetched(ask[*kmsg.FetchResponse](c, request)))
}

func TestLongPollOfASessionWakesForAPartitionThatItDoesNotName(t *testing.T) {
	producer, tp := strict.newTopic(t, 2)
	s, _ := strict.dial(t, 1).openSession(18, tp.fetchRequest(0, 0))
	s.send(s.stamp(polling(1, unchanged())))
	s.requireQuiet()
	producer.store(tp, values("a"))
	require.Equal(t, []string{"0: [a] of [0,1)"}, spellFetched(receive[*kmsg.FetchResponse](s.conn)))
}

func TestLongPollThatItsSessionHasOvertakenGivesNoRecords(t *testing.T) {
	producer, tp := strict.newTopic(t, 1)
	s, _ := strict.dial(t, 1).openSession(18, tp.fetchRequest(0))
	s.send(s.stamp(polling(1, unchanged())))
	eventually(t, "the poll to have begun", func() bool {
		return (&session{producer, 18, s.id, s.epoch}).next(unchanged()).ErrorCode == 0
	})
	producer.store(tp, values("a"))
	response := receive[*kmsg.FetchResponse](s.conn)
	requireCode(t, kerr.InvalidFetchSessionEpoch, response.ErrorCode)
	require.Empty(t, response.Topics)
}

func TestSessionFollowsATopicsNameButNotItsIDToANewTopic(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	byName, _ := c.openSession(12, tp.fetchRequest(0))
	byID, _ := c.openSession(13, tp.fetchRequest(0))
	requireCode(t, nil, c.delete(deleteRequest(tp.name))[0].ErrorCode)
	require.Equal(t, []string{"0: UNKNOWN_TOPIC_OR_PARTITION"}, byName.news(unchanged()))

	again := topicSpec(tp.name, -1, -1)
	again.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}}
	c.store(topic{tp.name, c.create(createRequest(again))[0].TopicID}, values("new"))
	require.Equal(t, []string{"0: [new] of [0,1)"}, byName.news(unchanged()))
	require.Equal(t, []string{"0: UNKNOWN_TOPIC_ID"}, byID.news(unchanged()))
}

func TestFetchPastTheSlotsHasNoSessionUntilAConnectionGoes(t *testing.T) {
	alone := startAlone(t, "max.incremental.fetch.session.cache.slots=1")
	c, tp := alone.newTopic(t, 1)
	c.store(tp, values("a"))
	holder, _ := alone.dial(t, 1).openSession(18, tp.fetchRequest(1))
	declined, response := c.openSession(18, tp.fetchRequest(0))
	require.Zero(t, declined.id)
	require.Equal(t, []string{"0: [a] of [0,1)"}, spellFetched(response))
	require.Empty(t, holder.news(unchanged()))

	require.NoError(t, holder.Close())
	eventually(t, "its slot", func() bool {
		s, _ := c.openSession(18, tp.fetchRequest(0))
		return s.id != 0
	})
}

func TestWideSessionsTakeTurnsAndOneThatKeepsGrowingIsClosed(t *testing.T) {
	const width = 25_000 // Five fetches of this many fill their share of memory.
	alone := startAlone(t)
	c, tp := alone.newTopic(t, 1)
	narrow, _ := c.openSession(18, tp.fetchRequest(0))
	wide := make([]*session, 7)
	for i := range wide {
		wide[i], _ = alone.dial(t, 1).openSession(18, tp.fetchRequest(make([]int64, width)...))
	}
	for _, s := range wide {
		s.send(s.stamp(unchanged()))
	}
	require.Empty(t, narrow.news(unchanged()))
	for _, s := range wide {
		require.Len(t, receive[*kmsg.FetchResponse](s.conn).Topics[0].Partitions, width-1, "all but one do not exist")
	}

	for i, want := range []*kerr.Error{nil, kerr.FetchSessionIDNotFound} {
		requireCode(t, want, wide[0].next(topic{id: [16]byte{byte(i + 1)}}.fetchRequest(make([]int64, width)...)).ErrorCode)
	}
	require.Empty(t, narrow.news(unchanged()))
}

// fetchSizes notes the size of each Fetch that a client writes.
type fetchSizes struct {
	mu    sync.Mutex
	sizes []int
}

func (f *fetchSizes) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, size int, _, _ time.Duration, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if kmsg.Key(key) == kmsg.Fetch {
		f.sizes = append(f.sizes, size)
	}
}

func TestClientReadsThroughASessionWithSmallRequests(t *testing.T) {
	const partitions = 20
	for name, versions := range map[string]*kversion.Versions{"by name": kversion.V2_1_0(), "by id": kversion.Stable()} {
		t.Run(name, func(t *testing.T) {
			c, tp := strict.newTopic(t, partitions)
			written := new(fetchSizes)
			client := strict.client(t, kgo.MaxVersions(versions), kgo.WithHooks(written),
				reading(tp.name, slices.Repeat([]kgo.Offset{kgo.NewOffset().At(0)}, partitions)...))
			c.store(tp, slices.Repeat([][]byte{values("first")}, partitions)...)
			poll(t, client, partitions)
			for i := range 5 {
				c.store(tp, values(fmt.Sprint(i)))
				require.Equal(t, fmt.Sprint(i), string(poll(t, client, 1)[0].Value))
			}
			written.mu.Lock()
			defer written.mu.Unlock()
			require.Less(t, written.sizes[len(written.sizes)-1], slices.Max(written.sizes)/4)
		})
	}
}
