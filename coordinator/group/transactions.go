package group

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/group/internal/classic"
	"github.com/troupe/troupe/coordinator/group/internal/consumer"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
)

// firstModernTransactionalCommit is the first TxnOffsetCommit that can say
// GROUP_ID_NOT_FOUND or STALE_MEMBER_EPOCH.
const firstModernTransactionalCommit = 6

var unstable = Offset{Offset: batch.NoOffset, LeaderEpoch: batch.NoLeaderEpoch, Unstable: true}

// admitTransactionalCommit fences a producer whose consumer has lost its place in
// the group (KIP-447). One that names no consumer relies on its transactional id.
func (g *Group) admitTransactionalCommit(commit *Commit, _ *shard.Step) (err error) {
	switch anonymous := commit.MemberID == "" && commit.InstanceID == nil; {
	case commit.Generation < 0 && (anonymous || g.empty()):
	case g.isConsumer():
		err = g.consumer.AdmitCommit(commit.MemberID, consumer.Epoch(commit.Generation), true, commit.Partitions)
	case g.exists():
		err = g.classic.CheckMember(commit.MemberID, commit.InstanceID, classic.Generation(commit.Generation))
	default:
		err = g.notFound("")
	}
	if commit.Version < firstModernTransactionalCommit && (errors.Is(err, kerr.StaleMemberEpoch) || errors.Is(err, kerr.GroupIDNotFound)) {
		return errNoSuchGeneration
	}
	return err
}

func (g *Group) isPending(where place) bool {
	for _, held := range g.pending {
		if _, found := held[where]; found {
			return true
		}
	}
	return false
}

// ReplayPending implements shard.Participant.
func (g *Group) ReplayPending(producer batch.ProducerID, record batch.Record) error {
	return g.replayOffset(producer, record)
}

// EndTransaction implements shard.Participant. Of two commits the one that was
// stored later wins, whenever its marker comes, since compaction keeps that one.
func (g *Group) EndTransaction(producer batch.ProducerID, commit bool) {
	for where, offset := range g.pending[producer] {
		g.pendingBytes -= g.offsetSize(where, offset.Offset)
		if commit && offset.order > g.offsets[where].order {
			g.setOffset(where, offset)
		}
	}
	delete(g.pending, producer)
}
