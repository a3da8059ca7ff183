package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// Serve takes a client's request. If it returns an error, the request is still
// the caller's to refuse.
func (r *Replica) Serve(request Request, now time.Time) error {
	switch request := request.(type) {
	case *Produce:
		if request.EnlistedIn != nil && *request.EnlistedIn != r.view.Partition.LeaderEpoch {
			request.Fail(r.notLeader())
		} else if serving(r, batch.NoLeaderEpoch, &request.Reply) {
			return r.leader.produce(request, now)
		}
	case *WriteMarker:
		if serving(r, request.LeaderEpoch, &request.Reply) {
			return r.leader.writeMarker(request, now)
		}
	case *Append:
		if serving(r, request.LeaderEpoch, &request.Reply) {
			return r.leader.appendForCoordinator(request, now)
		}
	case *Tenure:
		if serving(r, request.LeaderEpoch, &request.Reply) {
			r.leader.tenure = request.Reply
		}
	case *Confirm:
		if serving(r, request.LeaderEpoch, &request.Reply) {
			onceConfirmed(r.leader, &request.Reply, func() { request.Reply.send(struct{}{}, nil) }, now)
		}
	case *Fetch:
		if request.AnyReplica && r.follower != nil {
			return r.follower.fetch(request, now)
		}
		if serving(r, request.CurrentLeaderEpoch, &request.Reply) {
			return r.leader.fetch(request, now)
		}
	case *ListOffset:
		if serving(r, request.CurrentLeaderEpoch, &request.Reply) {
			return r.leader.listOffset(request)
		}
	case *EndOfEpoch:
		if serving(r, request.CurrentLeaderEpoch, &request.Reply) {
			r.leader.tellEndOfEpoch(request, now)
		}
	case *DescribeProducers:
		request.Reply.send(r.log.Producers(now), nil)
	case *inspection:
		request.reply.send(r.report(now), nil)
	case *DeleteRecords:
		if serving(r, batch.NoLeaderEpoch, &request.Reply) {
			return r.leader.deleteRecords(request, now)
		}
	}
	return nil
}

// serving reports whether r leads the epoch that a client believes in. If it
// does not, the client has been told.
func serving[T any](r *Replica, clientEpoch batch.LeaderEpoch, reply *Reply[T]) bool {
	err := r.checkLeaderEpoch(clientEpoch)
	switch {
	case err != nil:
	case r.leader == nil:
		err = r.notLeader()
	default:
		err = r.leader.checkContact()
	}
	if err != nil {
		reply.fail(err)
	}
	return err == nil
}

func (r *Replica) checkLeaderEpoch(clientEpoch batch.LeaderEpoch) error {
	switch epoch := r.view.Partition.LeaderEpoch; {
	case clientEpoch != batch.NoLeaderEpoch && clientEpoch < epoch:
		return refusal.New(kerr.FencedLeaderEpoch, "leader epoch %d has been followed by %d", clientEpoch, epoch)
	case clientEpoch > epoch:
		return refusal.New(kerr.UnknownLeaderEpoch, "this broker knows leader epoch %d, and not yet %d", epoch, clientEpoch)
	}
	return nil
}

func (r *Replica) notLeader() error {
	partition := r.view.Partition
	switch partition.Leader {
	case catalog.NoBroker:
		return refusal.New(kerr.NotLeaderForPartition, "%s/%d has no leader", r.view.Topic, partition.ID.Index)
	case r.view.Self.ID:
		return refusal.New(kerr.NotLeaderForPartition, "the leader of %s/%d is between two epochs", r.view.Topic, partition.ID.Index)
	}
	return refusal.New(kerr.NotLeaderForPartition, "%s/%d is led by %v", r.view.Topic, partition.ID.Index, partition.Leader)
}
