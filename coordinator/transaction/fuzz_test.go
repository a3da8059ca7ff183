package transaction

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/internal/fuzztest"
	"github.com/troupe/troupe/partitions/batch"
)

// FuzzReplay requires any record to be refused, or to give a state that is stored
// again as it was read, and from which a new producer can claim the id.
func FuzzReplay(f *testing.F) {
	for state := range kmsg.TransactionStatePrepareEpochFence + 1 {
		seed, step := New("id", nil, nil), &shard.Step{Now: time.Unix(1e9, 0)}
		seed.producer, seed.state, seed.timeout, seed.bumpsEpoch = batch.Producer{ID: 5, Epoch: math.MaxInt16 - 1}, state, timeout, state%2 == 0
		if state == ongoing || seed.ending() {
			seed.began, seed.partitions = timestampOf(step.Now), map[place]bool{{"orders", 0}: true, {"gone", 1}: true}
		}
		seed.store(step)
		f.Add(step.Records[0].Value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		s := newStage(t)
		var err error
		require.Less(t, fuzztest.Allocated(func() { err = s.rules.Replay(batch.Record{Value: value}) }), 64<<10+200*len(value))
		if err != nil {
			return
		}
		read := s.rules.stored
		require.Contains(t, []State{empty, ongoing, prepareCommit, prepareAbort, completeCommit, completeAbort}, read.state)
		s.run((*Transaction).store)
		if read.updated = timestampOf(s.now); value != nil {
			require.Equal(t, read, s.rules.stored)
		}

		claim := s.init(batch.NoProducer)
		if s.run((*Transaction).Resume); len(s.markers) > 0 {
			require.Equal(t, read.state == prepareCommit, s.mark().Commit)
		}
		require.Less(t, claim.must(t).Epoch, batch.ProducerEpoch(math.MaxInt16))
		require.Equal(t, empty, s.state())
	})
}
