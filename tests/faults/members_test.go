package faults_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe/troupe/coordinator/group"
)

// startGroupRig starts three brokers whose groups do not wait to rebalance, and
// whose requests do not time out. It makes the topic "t" for groups to read.
func startGroupRig(t *testing.T, settings ...string) *rig {
	r := startRig(t, 3, append([]string{
		"group.initial.rebalance.delay.ms=0", "group.min.session.timeout.ms=100", "offsets.commit.timeout.ms=600000",
		"group.consumer.heartbeat.interval.ms=50", "group.consumer.min.heartbeat.interval.ms=50", "group.consumer.min.session.timeout.ms=100",
	}, settings...)...)
	r.create("t", []id{3, 2, 1})
	return r
}

// coordinateOn puts every group in one partition, and returns a line to its leader.
func (r *rig) coordinateOn(replicas ...id) *line {
	r.create(group.Topic, replicas, "cleanup.policy=compact")
	return r.line(replicas[0]).loaded()
}

// line sends requests to one broker, and tries none again. Its methods return the
// connection's error or the answer's, and may be called on any goroutine.
type line struct {
	rig    *rig
	broker id
	client *kgo.Client
}

func (r *rig) line(n id) *line {
	// This release has the consumer protocol, and still names topics by name.
	return &line{r, n, r.client(kgo.SeedBrokers(r.options[n].Listen), kgo.MaxVersions(kversion.V3_9_0()))}
}

// call returns the response, and the error for the code that it finds there.
func call[R kmsg.Response](l *line, request kmsg.Request, code func(R) int16) (response R, err error) {
	answer, err := l.client.SeedBrokers()[0].Request(l.rig.ctx, request)
	if err != nil {
		return response, err
	}
	return answer.(R), kerr.ErrorForCode(code(answer.(R)))
}

// inBackground is for a request that the broker will hold. It needs a line of its own.
func inBackground(request func() error) <-chan error {
	answer := make(chan error, 1)
	go func() { answer <- request() }()
	return answer
}

// position is what is committed for partition 0 of "t".
type position struct {
	offset      int64
	leaderEpoch int32
}

// stamp is a commit's metadata, by which a test finds it in a segment.
func stamp(groupID string, offset int64) string { return fmt.Sprintf("<%s at %d>", groupID, offset) }

func commitRequest(groupID string, at position) *kmsg.OffsetCommitRequest {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = groupID, []kmsg.OffsetCommitRequestTopic{{
		Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: at.offset, LeaderEpoch: at.leaderEpoch, Metadata: new(stamp(groupID, at.offset))}},
	}}
	return request
}

func (l *line) sendCommit(request *kmsg.OffsetCommitRequest) error {
	_, err := call(l, request, func(r *kmsg.OffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	return err
}

// commit is from outside the group.
func (l *line) commit(groupID string, offset int64) error {
	return l.sendCommit(commitRequest(groupID, position{offset, -1}))
}

func (l *line) committed(groupID string) (position, error) {
	wanted := kmsg.NewOffsetFetchRequestGroup()
	wanted.Group, wanted.Topics = groupID, []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: []int32{0}}}
	response, err := call(l, &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{wanted}},
		func(r *kmsg.OffsetFetchResponse) int16 { return r.Groups[0].ErrorCode })
	if err != nil {
		return position{}, err
	}
	found := response.Groups[0].Topics[0].Partitions[0]
	return position{found.Offset, found.LeaderEpoch}, nil
}

// awaitCommitted returns the first position that the broker gives.
func (l *line) awaitCommitted(groupID string) (found position) {
	l.rig.t.Helper()
	l.rig.eventually(fmt.Sprintf("%v coordinates %q", l.broker, groupID), func() bool {
		var err error
		found, err = l.committed(groupID)
		return err == nil
	})
	return found
}

func (l *line) loaded() *line {
	l.rig.t.Helper()
	l.awaitCommitted("any")
	return l
}

// coordinator returns a line to whichever broker leads the groups' partition.
func (r *rig) coordinator() *line {
	r.t.Helper()
	var lines []*line
	for _, n := range r.ids() {
		lines = append(lines, r.line(n))
	}
	turn := 0
	r.eventually("a broker coordinates", func() bool {
		turn++
		_, err := lines[turn%len(lines)].committed("any")
		return err == nil
	})
	return lines[turn%len(lines)]
}

// member is the one member of a stable group.
type member struct {
	group, id string
	// epoch is its generation, in a classic group.
	epoch int32
	// session is zero under the consumer protocol, where the broker sets it.
	session time.Duration
	// maxPoll is its rebalance timeout, or zero for a long one.
	maxPoll time.Duration
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, SessionTimeoutMillis: int32(m.session.Milliseconds()), RebalanceTimeoutMillis: int32(cmp.Or(m.maxPoll, 2*patience).Milliseconds()),
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}).AppendTo(nil)}},
	}
}

func (l *line) join(m *member) error {
	response, err := call(l, m.joinRequest(), func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
	if errors.Is(err, kerr.MemberIDRequired) {
		m.id = response.MemberID
		return l.join(m)
	}
	if err == nil {
		m.epoch = response.Generation
	}
	return err
}

// sync assigns the member its own id, and checks that this is what it has.
func (l *line) sync(m *member) error {
	request := &kmsg.SyncGroupRequest{Group: m.group, MemberID: m.id, Generation: m.epoch, ProtocolType: new("consumer"), Protocol: new("range")}
	request.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: []byte(m.id)}}
	response, err := call(l, request, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
	if err == nil && string(response.MemberAssignment) != m.id {
		return fmt.Errorf("the assignment is %q", response.MemberAssignment)
	}
	return err
}

func (l *line) classicMember(groupID string, session time.Duration) *member {
	m := &member{group: groupID, session: session}
	require.NoError(l.rig.t, cmp.Or(l.join(m), l.sync(m)))
	return m
}

// consumerHeartbeat sends every field, so that the answer has the assignment.
func (l *line) consumerHeartbeat(m *member) (epoch int32, err error) {
	request := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: m.group, MemberID: m.id, MemberEpoch: m.epoch, RebalanceTimeoutMillis: int32(2 * patience.Milliseconds()),
		SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	response, err := call(l, request, func(r *kmsg.ConsumerGroupHeartbeatResponse) int16 { return r.ErrorCode })
	switch {
	case err != nil:
		return 0, err
	case response.Assignment == nil || len(response.Assignment.Topics) != 1:
		return 0, fmt.Errorf("the assignment is %v", response.Assignment)
	}
	return response.MemberEpoch, nil
}

func (l *line) consumerMember(groupID string) *member {
	m := &member{group: groupID, id: "only"}
	var err error
	m.epoch, err = l.consumerHeartbeat(m)
	require.NoError(l.rig.t, err)
	return m
}

// heartbeat fails unless the member is still in its generation or epoch.
func (l *line) heartbeat(m *member) error {
	if m.session > 0 {
		_, err := call(l, &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, Generation: m.epoch}, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode })
		return err
	}
	epoch, err := l.consumerHeartbeat(m)
	if err == nil && epoch != m.epoch {
		return fmt.Errorf("the epoch has gone from %d to %d", m.epoch, epoch)
	}
	return err
}

func (l *line) commitAs(m *member, at position) error {
	request := commitRequest(m.group, at)
	request.MemberID, request.Generation = m.id, m.epoch
	return l.sendCommit(request)
}

// requireIntact checks that a group is as its member left it.
func (l *line) requireIntact(m *member, at position) {
	l.rig.t.Helper()
	require.Equal(l.rig.t, at, l.awaitCommitted(m.group), m.group)
	require.NoError(l.rig.t, l.heartbeat(m), m.group)
	if m.session > 0 {
		require.NoError(l.rig.t, l.sync(m), m.group)
	}
}

// parkJoin has a newcomer wait for a classic group's member to join again.
func (l *line) parkJoin(m *member) <-chan error {
	own := l.rig.line(l.broker)
	answer := inBackground(func() error { return own.join(&member{group: m.group, session: m.session}) })
	l.rig.eventually("the group rebalances", func() bool { return errors.Is(l.heartbeat(m), kerr.RebalanceInProgress) })
	return answer
}

// repeat runs a step over and over, with a pause, until it is stopped.
func (r *rig) repeat(pause time.Duration, step func()) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			step()
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}
