package fetchsession

import (
	"math"
	"strings"
	"testing"
	"time"
	"unique"
	"unsafe"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

// stage is a cache and a clock.
type stage struct {
	*Cache
	t   *testing.T
	now time.Time
}

// newStage takes its limits of memory in partitions.
func newStage(t *testing.T, slots, inAll, each int) *stage {
	return &stage{Cache: NewCache(Limits{Slots: slots, Bytes: inAll * partitionCost, SessionBytes: each * partitionCost}), t: t}
}

// span returns the partitions in [from,to) of a topic with no name.
func span(from, to int32) (partitions []Partition) {
	for index := from; index < to; index++ {
		partitions = append(partitions, Partition{Key: Key{Topic: unique.Make(Topic{}), Index: index}})
	}
	return partitions
}

// consumer keeps to the protocol, on a connection of its own.
type consumer struct {
	*stage
	client *Client
	id     ID
	epoch  Epoch
}

func (s *stage) consumer(partitions int32) *consumer {
	return s.consumerOn(new(Client), span(0, partitions))
}

func (s *stage) consumerOn(client *Client, partitions []Partition) *consumer {
	c := &consumer{stage: s, client: client}
	require.NoError(s.t, c.fetch(partitions))
	return c
}

func (c *consumer) begin(added []Partition, forgotten ...Key) (Turn, error) {
	turn, err := c.Begin(Request{ID: c.id, Epoch: c.epoch, Partitions: added, Forgotten: forgotten}, c.client, c.now)
	c.epoch = c.epoch.next()
	return turn, err
}

func (c *consumer) fetch(added []Partition, forgotten ...Key) error {
	turn, err := c.begin(added, forgotten...)
	if err != nil {
		return err
	}
	partitions, err := turn.Partitions()
	require.NoError(c.t, err)
	c.id, _, err = turn.Finish(make([]Outcome, len(partitions)), c.now)
	return err
}

// kept tells which of the consumers have a session, without using any.
func kept(consumers ...*consumer) (kept []bool) {
	for _, c := range consumers {
		kept = append(kept, c.find(c.id) != nil)
	}
	return kept
}

func TestFullCacheDeclinesUntilASessionIsStale(t *testing.T) {
	s := newStage(t, 2, 100, 100)
	busy, idle := s.consumer(5), s.consumer(5)
	s.now = s.now.Add(grace)
	require.Equal(t, NoSession, s.consumer(50).id)
	require.NoError(t, busy.fetch(nil))

	s.now = s.now.Add(time.Second)
	require.Equal(t, []bool{true, false, true}, kept(busy, idle, s.consumer(1)))
	require.ErrorIs(t, idle.fetch(nil), kerr.FetchSessionIDNotFound)
}

func TestLargerSessionTakesTheSlotOfTheSmallestThatIsPastItsGrace(t *testing.T) {
	s := newStage(t, 3, 100, 100)
	medium, small := s.consumer(5), s.consumer(3)
	s.now = s.now.Add(grace + time.Second)
	young := s.consumer(1)
	require.NoError(t, medium.fetch(nil))
	require.NoError(t, small.fetch(nil))

	require.Equal(t, NoSession, s.consumer(3).id)
	require.Equal(t, []bool{true, false, true, true}, kept(medium, small, young, s.consumer(6)))
}

func TestConnectionThatOpensManySessionsOrHasGoneTakesNobodysSlot(t *testing.T) {
	s := newStage(t, 3, 1000, 1000)
	regular, greedy := s.consumer(1), new(Client)
	var last *consumer
	for range 10 {
		last = s.consumerOn(greedy, span(0, 50))
	}
	newcomer := s.consumer(1)
	require.Equal(t, []bool{true, true, true}, kept(regular, last, newcomer))

	s.Leave(greedy)
	require.Equal(t, []bool{true, false, true, true}, kept(regular, last, newcomer, s.consumer(1)))
}

func TestSessionThatHasMovedToAnotherConnectionOutlivesItsFirst(t *testing.T) {
	s := newStage(t, 1, 100, 100)
	c := s.consumer(1)
	first := c.client
	c.client = new(Client)
	require.NoError(t, c.fetch(nil))
	s.Leave(first)
	require.Equal(t, []bool{true, false}, kept(c, s.consumer(1)))
}

func TestLargestSessionGivesUpMemory(t *testing.T) {
	s := newStage(t, 10, 100, 60)
	small, large, medium := s.consumer(10), s.consumer(50), s.consumer(35)
	require.Equal(t, NoSession, s.consumer(55).id)
	require.Equal(t, []bool{true, true, true}, kept(small, large, medium))

	require.NoError(t, small.fetch(span(10, 20)))
	require.Equal(t, []bool{true, false, true}, kept(small, large, medium))

	require.ErrorIs(t, medium.fetch(span(35, 61)), kerr.FetchSessionIDNotFound, "it has passed the limit for one")
	require.Equal(t, 20*partitionCost, s.bytes)
	require.NoError(t, small.fetch(nil, span(0, 1)[0].Key))
	require.Equal(t, 19*partitionCost, s.bytes)
}

func TestCostCoversWhatASessionHolds(t *testing.T) {
	require.LessOrEqual(t, 2*int(unsafe.Sizeof(Partition{})), partitionCost)
	s := newStage(t, 10, 100, 100)
	named := []Partition{{Key: Key{Topic: unique.Make(Topic{Name: strings.Repeat("n", 100*partitionCost)})}}}
	require.Equal(t, NoSession, s.consumerOn(new(Client), named).id)

	c := s.consumer(100)
	var forgotten []Key
	for _, partition := range span(1, 100) {
		forgotten = append(forgotten, partition.Key)
	}
	require.NoError(t, c.fetch(nil, forgotten...))
	require.LessOrEqual(t, cap(s.find(c.id).partitions), 2)
}

func TestCacheWithNoSlotsDeclinesAll(t *testing.T) {
	require.Equal(t, NoSession, newStage(t, 0, 100, 100).consumer(1).id)
}

func TestEpochWrapsToOne(t *testing.T) {
	s := newStage(t, 1, 100, 100)
	c := s.consumer(1)
	c.epoch, s.find(c.id).epoch = math.MaxInt32, math.MaxInt32
	require.NoError(t, c.fetch(nil))
	require.EqualValues(t, 1, s.find(c.id).epoch)
}

func TestTurnThatIsOvertakenOrEvictedWhileItWaitsReadsNothing(t *testing.T) {
	s := newStage(t, 1, 100, 100)
	c := s.consumer(2)
	first, err := c.begin(nil)
	require.NoError(t, err)
	second, err := c.begin(span(2, 50))
	require.NoError(t, err)
	require.Equal(t, []int{2, 50}, []int{first.Recalled().Partitions, second.Recalled().Partitions})
	_, err = first.Partitions()
	require.ErrorIs(t, err, kerr.InvalidFetchSessionEpoch)

	s.close(c.id)
	_, err = second.Partitions()
	require.ErrorIs(t, err, kerr.FetchSessionIDNotFound)
}
