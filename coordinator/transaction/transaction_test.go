package transaction

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

const (
	timeout = time.Minute
	week    = 7 * 24 * time.Hour
)

var orders = catalog.PartitionID{Topic: catalog.TopicID{1}}

// stage runs one id's rules. It fails over after every step in which nothing is
// parked, so each test also shows that the log holds all that matters.
type stage struct {
	t       *testing.T
	now     time.Time
	catalog *catalog.Catalog
	rules   *Transaction
	record  batch.Record
	markers []Ending
	spare   batch.ProducerID
}

func newStage(t *testing.T) *stage {
	draft := catalog.Empty().Edit()
	draft.PutTopic(catalog.Topic{ID: orders.Topic, Name: "orders"})
	draft.PutPartition(catalog.Partition{ID: orders})
	s := &stage{t: t, now: time.Unix(1e9, 0), catalog: draft.Catalog}
	s.replay()
	return s
}

func (s *stage) replay() {
	s.rules = New("id", &config.Transactions{MaxTimeout: timeout, IDExpiration: week}, func(e Ending) { s.markers = append(s.markers, e) })
	require.NoError(s.t, s.rules.Replay(s.record))
}

func (s *stage) run(event func(*Transaction, *shard.Step)) {
	step := &shard.Step{Now: s.now, Catalog: s.catalog}
	if event(s.rules, step); len(step.Records) > 0 {
		s.record = step.Records[len(step.Records)-1]
	}
	for _, reply := range step.Replies {
		reply(nil)
	}
	if len(s.rules.parked) == 0 {
		s.replay()
	}
}

func (s *stage) pass(duration time.Duration) {
	s.now = s.now.Add(duration)
	s.run((*Transaction).Tick)
}

type answer[Out any] struct {
	result Out
	err    error
}

var errParked = kerr.UnknownServerError

func call[Out, In any](s *stage, in In) *answer[Out] {
	a, request := &answer[Out]{err: errParked}, &Call[In, Out]{In: in}
	request.Reply = func(result Out, err error) { *a = answer[Out]{result, err} }
	s.run(func(t *Transaction, step *shard.Step) { t.Serve(request, step) })
	return a
}

func (a *answer[Out]) must(t *testing.T) Out {
	t.Helper()
	require.NoError(t, a.err)
	return a.result
}

func (s *stage) init(current batch.Producer) *answer[batch.Producer] {
	s.spare++
	return call[batch.Producer](s, Claim{Timeout: timeout, Current: current, Spare: s.spare})
}

func (s *stage) enlist(producer batch.Producer, manner Manner) error {
	return call[Serial](s, Enlistment{Producer: producer, Partitions: []catalog.PartitionID{orders}, Manner: manner}).err
}

func (s *stage) end(producer batch.Producer, commit, bumps bool) *answer[batch.Producer] {
	s.spare++
	return call[batch.Producer](s, Outcome{Producer: producer, Commit: commit, BumpsEpoch: bumps, Spare: s.spare})
}

// mark acknowledges the latest markers, and returns them.
func (s *stage) mark() batch.Marker {
	last := s.markers[len(s.markers)-1]
	call[struct{}](s, &Marked{Producer: last.Marker.Producer.ID, Serial: last.Serial, Partitions: last.Partitions})
	return last.Marker
}

func (s *stage) state() State { return call[Description](s, struct{}{}).must(s.t).State }

func TestRetriedEndGetsTheSameOutcomeAndTheOppositeIsRefused(t *testing.T) {
	for _, bumps := range []bool{false, true} {
		for _, commit := range []bool{false, true} {
			s := newStage(t)
			producer := s.init(batch.NoProducer).must(t)
			require.ErrorIs(t, s.end(producer, true, bumps).err, kerr.InvalidTxnState)
			require.NoError(t, s.enlist(producer, Announced))
			next := s.end(producer, commit, bumps).must(t)
			require.Equal(t, bumps, next.Epoch == producer.Epoch+1)

			early := s.end(producer, commit, bumps)
			require.Equal(t, batch.Marker{Producer: next, Commit: commit}, s.mark())
			require.Equal(t, next, early.must(t))
			require.Equal(t, next, s.end(producer, commit, bumps).must(t))
			require.ErrorIs(t, s.end(producer, !commit, bumps).err, kerr.InvalidTxnState)
		}
	}
}

func TestLateEndCannotEndTheNextTransactionInVersionTwo(t *testing.T) {
	s := newStage(t)
	first := s.init(batch.NoProducer).must(t)
	require.NoError(t, s.enlist(first, Implied))
	second := s.end(first, true, true).must(t)
	s.mark()
	require.NoError(t, s.enlist(second, Implied))
	require.ErrorIs(t, s.end(first, true, true).err, kerr.ProducerFenced)
	require.Equal(t, ongoing, s.state())
}

func TestNewProducerAbortsItsPredecessorsTransactionAndFencesItForGood(t *testing.T) {
	s := newStage(t)
	zombie := s.init(batch.NoProducer).must(t)
	require.NoError(t, s.enlist(zombie, Implied))
	claim := s.init(batch.NoProducer)
	comeback := s.init(zombie)
	marker := s.mark()
	require.False(t, marker.Commit)
	require.Greater(t, marker.Producer.Epoch, zombie.Epoch)

	heir := claim.must(t)
	require.ErrorIs(t, comeback.err, kerr.ProducerFenced)
	require.NoError(t, s.enlist(heir, Implied))
	for _, err := range []error{s.enlist(zombie, Implied), s.end(zombie, true, false).err, s.end(zombie, false, true).err, s.init(zombie).err} {
		require.ErrorIs(t, err, kerr.ProducerFenced)
	}
	require.Equal(t, ongoing, s.state())
}

func TestEpochBumpIsSafeToRetry(t *testing.T) {
	s := newStage(t)
	old := s.init(batch.NoProducer).must(t)
	bumped := s.init(old).must(t)
	require.Equal(t, batch.Producer{ID: old.ID, Epoch: old.Epoch + 1}, bumped)
	require.Equal(t, bumped, s.init(old).must(t))
}

func TestTransactionIsAbortedAtItsTimeoutAndItsProducerMayCarryOn(t *testing.T) {
	s := newStage(t)
	producer := s.init(batch.NoProducer).must(t)
	require.NoError(t, s.enlist(producer, Implied))
	s.pass(timeout - time.Millisecond)
	require.Empty(t, s.markers)
	s.pass(time.Millisecond)
	require.False(t, s.mark().Commit)
	require.ErrorIs(t, s.enlist(producer, Implied), kerr.ProducerFenced)
	require.ErrorIs(t, s.end(producer, true, true).err, kerr.InvalidTxnState)
	require.NoError(t, s.enlist(s.end(producer, false, true).must(t), Implied))
}

func TestMarkersAreSentUntilTheyAreAnsweredOrTheirTopicIsGone(t *testing.T) {
	s := newStage(t)
	producer := s.init(batch.NoProducer).must(t)
	require.NoError(t, s.enlist(producer, Announced))
	s.end(producer, true, false)
	s.run((*Transaction).Resume)
	require.Len(t, s.markers, 2)

	waiting := s.init(batch.NoProducer)
	s.pass(parkPatience)
	require.ErrorIs(t, waiting.err, kerr.ConcurrentTransactions)
	s.catalog = catalog.Empty()
	s.pass(lastResend)
	require.Equal(t, completeCommit, s.state())
}

func TestWriteIsVerifiedOnlyWithinItsTransaction(t *testing.T) {
	s := newStage(t)
	require.ErrorIs(t, s.enlist(batch.NoProducer, Implied), kerr.InvalidProducerIDMapping)
	producer := s.init(batch.NoProducer).must(t)
	require.ErrorIs(t, s.enlist(producer, Verified), kerr.TransactionAbortable)
	require.Equal(t, empty, s.state())
	require.NoError(t, s.enlist(producer, Announced))
	require.NoError(t, s.enlist(producer, Verified))
	s.end(producer, false, false)
	s.mark()
	require.ErrorIs(t, s.enlist(producer, Verified), kerr.TransactionAbortable)
}

func TestPartitionIsNotEnlistedUntilTheCoordinatorCouldSendItAMarker(t *testing.T) {
	s := newStage(t)
	producer := s.init(batch.NoProducer).must(t)
	for _, unknown := range []catalog.PartitionID{{Topic: catalog.TopicID{2}}, {Topic: orders.Topic, Index: 1}} {
		err := call[Serial](s, Enlistment{Producer: producer, Partitions: []catalog.PartitionID{unknown}, Manner: Implied}).err
		require.ErrorIs(t, err, kerr.CoordinatorLoadInProgress)
	}
	require.Equal(t, empty, s.state())
}

func TestProducerGetsANewIDWhenItsEpochsRunOut(t *testing.T) {
	for name, move := range map[string]func(*stage, batch.Producer) *answer[batch.Producer]{
		"a commit": func(s *stage, p batch.Producer) *answer[batch.Producer] { return s.end(p, true, true) },
		"a bump":   (*stage).init,
		"its timeout": func(s *stage, p batch.Producer) *answer[batch.Producer] {
			s.pass(timeout)
			return s.end(p, false, true)
		},
	} {
		s := newStage(t)
		s.init(batch.NoProducer)
		s.rules.producer.Epoch = math.MaxInt16 - 1
		last := s.rules.producer
		require.NoError(t, s.enlist(last, Implied))
		moved := move(s, last)
		require.Equal(t, batch.Producer{ID: last.ID, Epoch: math.MaxInt16}, s.mark().Producer, name)
		next := moved.must(t)
		require.True(t, next.ID != last.ID && next.Epoch == 0, name)
		require.Equal(t, next, move(s, last).must(t), "a retry of %s", name)
		require.NoError(t, s.enlist(next, Implied), name)
	}
}

func TestUnusedIDExpires(t *testing.T) {
	s := newStage(t)
	producer := s.init(batch.NoProducer).must(t)
	s.now = s.now.Add(week - time.Millisecond)
	s.run((*Transaction).Sweep)
	require.Equal(t, empty, s.state())
	s.now = s.now.Add(time.Millisecond)
	s.run((*Transaction).Sweep)
	require.Nil(t, s.record.Value)
	require.ErrorIs(t, s.enlist(producer, Implied), kerr.InvalidProducerIDMapping)
	require.NotEqual(t, producer.ID, s.init(producer).must(t).ID)
}

func TestDeposedLeaderCannotBeginATransactionThatALateMarkerWouldEnd(t *testing.T) {
	s := newStage(t)
	draft := s.catalog.Edit()
	draft.PutPartition(catalog.Partition{ID: orders, LeaderEpoch: 8})
	s.catalog = draft.Catalog
	producer := s.init(batch.NoProducer).must(t)
	require.NoError(t, s.enlist(producer, Announced))
	for epoch, want := range map[batch.LeaderEpoch]error{7: kerr.FencedLeaderEpoch, 8: nil} {
		asked := Enlistment{Producer: producer, Partitions: []catalog.PartitionID{orders}, Manner: Verified, LeaderEpochs: []batch.LeaderEpoch{epoch}}
		require.ErrorIs(t, call[Serial](s, asked).err, want)
	}
}
