package simulator

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/tests/checker"
)

const (
	pipelineGroup = "pipeline"
	memberTimeout = time.Second
)

// worker is a member of the pipeline's group. It makes one result of each event in its
// partitions, and commits its offsets in the same transaction.
type worker struct {
	*transactor
	classic bool

	memberID string
	// generation is the classic group's, or the member's epoch. It is 0 while the worker has to join.
	generation int32
	assigned   []int32
	// positions is nil when it has to be fetched.
	positions map[checker.Partition]checker.Offset
}

func newWorker(c *client, classic bool) *worker {
	w := &worker{transactor: newTransactor(c, c.name), classic: classic}
	if !classic {
		w.memberID = c.name
	}
	return w
}

func (w *worker) work() {
	for ; ; w.rest() {
		err := w.keepPlace()
		if err == nil && w.positions == nil {
			w.positions, err = w.stableOffsets(pipelineGroup)
		}
		switch {
		case err != nil:
			w.positions = nil
			w.backOff()
		case len(w.assigned) > 0:
			w.process(checker.Partition{Topic: events, Index: pick(w.Scheduler, w.assigned...)})
		}
	}
}

func (w *worker) process(where checker.Partition) {
	got, err := w.read(where, w.positions[where], checker.ReadCommitted)
	if err != nil || len(got.visible) == 0 {
		w.backOff()
		return
	}
	if w.Chance(0.03) {
		w.sleep(w.Between(0, 2*memberTimeout)) // It may wake up a zombie.
	}
	records := got.visible[:min(len(got.visible), 3)]
	next := records[len(records)-1].Offset + 1
	w.begin()
	for i := 0; i < len(records) && err == nil; i++ {
		err = w.write(checker.Partition{Topic: results}, records[i].Name)
	}
	if commit := w.newCommit(where, next); err == nil {
		commit.MemberID, commit.Generation = w.memberID, w.generation
		err = w.commitOffset(pipelineGroup, where, commit)
	}
	if w.end(err, w.Chance(0.1)) {
		w.positions[where] = next
		w.result.Tally["records through the pipeline"] += len(records)
		return
	}
	// A commit that is in doubt is settled by the next epoch, and only then are the offsets the truth.
	w.begin()
	w.positions = nil
}

func (w *worker) keepPlace() (err error) {
	switch {
	case !w.classic:
		err = w.consumerHeartbeat()
	case w.generation == 0:
		err = w.join()
	default:
		beat := &kmsg.HeartbeatRequest{Version: 4, Group: pipelineGroup, MemberID: w.memberID, Generation: w.generation}
		var response *kmsg.HeartbeatResponse
		if response, err = call(w.client, w.groupCoordinator(), func(core *broker.Core, reply func(*kmsg.HeartbeatResponse, error)) {
			core.Groups.Heartbeat(shard.Client{ID: w.name}, beat, reply)
		}); err == nil && response != nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
	}
	if err != nil && !retriable(err) {
		w.generation, w.assigned = 0, nil
	}
	if w.classic && errors.Is(err, kerr.UnknownMemberID) {
		w.memberID = ""
	}
	return err
}

func (w *worker) groupCoordinator() catalog.BrokerID {
	return w.coordinator(group.Topic, pipelineGroup).Leader
}

func (w *worker) join() error {
	timeout := int32(memberTimeout.Milliseconds())
	joined, err := askGroup[*kmsg.JoinGroupRequest, *kmsg.JoinGroupResponse](w.client, pipelineGroup, &kmsg.JoinGroupRequest{
		Version: 9, Group: pipelineGroup, MemberID: w.memberID, SessionTimeoutMillis: timeout, RebalanceTimeoutMillis: timeout / 2,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "in turn"}},
	})
	if err != nil {
		return err
	}
	if w.memberID = joined.MemberID; joined.ErrorCode != 0 {
		return kerr.ErrorForCode(joined.ErrorCode)
	}
	// An assignment is a byte for each partition. Only the leader is told the members.
	sync := &kmsg.SyncGroupRequest{Version: 5, Group: pipelineGroup, MemberID: w.memberID, Generation: joined.Generation}
	for _, member := range joined.Members {
		sync.GroupAssignment = append(sync.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.MemberID})
	}
	for index := range w.metadata.TopicNamed(events).Partitions {
		if len(joined.Members) > 0 {
			share := &sync.GroupAssignment[(index+int(joined.Generation))%len(joined.Members)]
			share.MemberAssignment = append(share.MemberAssignment, byte(index))
		}
	}
	synced, err := askGroup[*kmsg.SyncGroupRequest, *kmsg.SyncGroupResponse](w.client, pipelineGroup, sync)
	if err != nil {
		return err
	}
	var assigned []int32
	for _, index := range synced.MemberAssignment {
		assigned = append(assigned, int32(index))
	}
	w.take(joined.Generation, assigned)
	return nil
}

func (w *worker) consumerHeartbeat() error {
	beat := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	beat.Version, beat.Group, beat.MemberID, beat.MemberEpoch = 1, pipelineGroup, w.memberID, w.generation
	beat.RebalanceTimeoutMillis, beat.SubscribedTopicNames = int32(memberTimeout.Milliseconds()), []string{events}
	if beat.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}; len(w.assigned) > 0 {
		beat.Topics = append(beat.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: w.metadata.TopicNamed(events).ID, Partitions: w.assigned})
	}
	response, err := call(w.client, w.groupCoordinator(), func(core *broker.Core, reply func(*kmsg.ConsumerGroupHeartbeatResponse, error)) {
		core.Groups.ConsumerHeartbeat(shard.Client{ID: w.name}, beat, reply)
	})
	if err != nil {
		return err
	}
	var assigned []int32
	for _, topic := range response.Assignment.Topics {
		assigned = topic.Partitions
	}
	w.take(response.MemberEpoch, assigned)
	return nil
}

func (w *worker) take(generation int32, assigned []int32) {
	if generation != w.generation || !slices.Equal(assigned, w.assigned) {
		w.whisper(pipelineGroup, "%s has partitions %v in generation %d", w.name, assigned, generation)
		w.generation, w.assigned, w.positions = generation, assigned, nil
	}
}
