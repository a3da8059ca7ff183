package faults_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
)

// prepare gives a broker new ports, and only one peer. The others' lists stay as they are.
func (r *rig) prepare(n, peer id) {
	options := *r.options[peer]
	options.ID, options.Listen, options.Bus = n, freeAddress(), freeAddress()
	options.DataDir = filepath.Join(filepath.Dir(options.DataDir), fmt.Sprint(int(n)))
	options.Peers = map[id]string{n: options.Bus, peer: r.options[peer].Bus}
	r.options[n] = &options
}

// reassign cancels the move if it is given no target.
func (r *rig) reassign(topic string, target ...int32) {
	var request kadm.AlterPartitionAssignmentsReq
	request.Assign(topic, 0, target)
	results, err := kadm.NewClient(r.client()).AlterPartitionAssignments(r.ctx, request)
	require.NoError(r.t, errors.Join(err, results.Error()))
}

func (r *rig) awaitReplicas(topic string, replicas ...id) {
	r.t.Helper()
	r.awaitPartition(topic, fmt.Sprintf("is on %v", replicas), func(p *catalog.Partition) bool { return p.Move == nil && slices.Equal(p.Replicas, replicas) })
}

func (r *rig) throttle(rate string) {
	altered, err := kadm.NewClient(r.client()).AlterBrokerConfigs(r.ctx, []kadm.AlterConfig{{Name: "follower.replication.throttled.rate", Value: &rate}})
	require.NoError(r.t, err)
	require.NoError(r.t, altered[0].Err)
}

func (r *rig) unregister(through, n id) error {
	response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: int32(n)}).RequestWith(r.ctx, r.client().Broker(int(through)))
	require.NoError(r.t, err)
	return kerr.ErrorForCode(response.ErrorCode)
}

func (r *rig) awaitVoters(voters ...id) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("%v vote", voters), func() bool {
		return !slices.ContainsFunc(voters, func(n id) bool { return !slices.Equal(r.running[n].Controller().Voters(), voters) })
	})
}

func (r *rig) awaitRemoved(n id) {
	select {
	case err := <-r.running[n].Failed():
		require.ErrorIs(r.t, err, controller.ErrRemoved)
	case <-r.ctx.Done():
		r.t.Fatalf("%v has not noticed its removal", n)
	}
	r.kill(n)
}

func TestPartitionMovesToOtherBrokersUnderLoad(t *testing.T) {
	underBothRules(t, func(t *testing.T, rule string) {
		r := startRig(t, 5, rule)
		r.create("t", []id{1, 2, 3})
		load := r.load("t")
		r.reassign("t", 4, 5, 2)
		r.awaitReplicas("t", 4, 5, 2)
		r.eventually("the old replicas' folders are gone", func() bool { return r.folder(1, "t")+r.folder(3, "t") == "" })
		r.reassign("t", 1, 3)
		r.awaitReplicas("t", 1, 3)
		load.verify()
		r.awaitSameLogs("t", 1, 3)
		require.False(t, r.logged("damage"))
	})
}

func TestThrottledMoveCanBeCancelledOrSpedUp(t *testing.T) {
	r := startRig(t, 4)
	r.create("t", []id{1, 2, 3}, "follower.replication.throttled.replicas=0:4")
	r.throttle("1")
	large := strings.Repeat("x", 100_000)
	r.write("t", large)
	r.reassign("t", 1, 2, 4)
	r.write("t", "while it moves")
	r.eventually("broker 4 has its folder", func() bool { return r.folder(4, "t") != "" })
	listed, err := kadm.NewClient(r.client()).ListPartitionReassignments(r.ctx, kadm.TopicsSet{"t": {0: {}}})
	require.NoError(t, err)
	require.Equal(t, kadm.ListPartitionReassignmentsResponse{
		Topic: "t", Replicas: []int32{1, 2, 4, 3}, AddingReplicas: []int32{4}, RemovingReplicas: []int32{3},
	}, listed["t"][0])
	require.Empty(t, r.segment(4, "t"))

	r.reassign("t")
	r.awaitReplicas("t", 1, 2, 3)
	r.eventually("broker 4 has no folder", func() bool { return r.folder(4, "t") == "" })
	r.reassign("t", 1, 2, 4)
	r.throttle("1000000")
	r.awaitReplicas("t", 1, 2, 4)
	r.expect("t", large, "while it moves")
}

func TestReplicaThatWasMovedWhileItsBrokerWasAwayIsRemovedOnItsReturn(t *testing.T) {
	r := startRig(t, 4)
	r.create("t", []id{1, 2, 3})
	r.write("t", "a")
	r.kill(3)
	r.reassign("t", 1, 2, 4)
	r.awaitReplicas("t", 1, 2, 4)
	require.NotEmpty(t, r.folder(3, "t"))
	r.start(3)
	r.eventually("its folder is gone", func() bool { return r.folder(3, "t") == "" })
}

func TestReplicaThatWasMovedAwayAndBackMeanwhileIsNotTakenForDamaged(t *testing.T) {
	r := startRig(t, 4)
	r.create("t", []id{3, 1, 2})
	r.write("t", "a")
	r.stop(3)
	r.reassign("t", 1, 2, 4)
	r.awaitReplicas("t", 1, 2, 4)
	r.reassign("t", 1, 2, 3)
	r.start(3)
	r.awaitReplicas("t", 1, 2, 3)
	require.False(t, r.logged("damage"))
}

func TestReplacementIsFoundByItsClusterThoughAllThatItListsHaveLeft(t *testing.T) {
	r := startRig(t, 2)
	for _, n := range []id{3, 4} {
		r.prepare(n, 1)
		r.start(n)
	}
	require.NoError(t, r.unregister(1, 2))
	r.awaitRemoved(2)
	r.awaitVoters(1, 3, 4)
	r.kill(1)
	r.restore(1, "")
	r.start(1)
	require.Equal(t, r.running[3].Catalog().Current().Cluster.ID, r.running[1].Catalog().Current().Cluster.ID)
}

func TestNewcomerNeedsOnlyOnePeerWhichNeedNotBeTheController(t *testing.T) {
	r := startRig(t, 3)
	r.prepare(4, others(r.ids(), r.controller())[0])
	r.start(4)
	r.awaitVoters(1, 2, 3, 4)
	require.Equal(t, 2, r.running[4].Catalog().Current().Cluster.MinInSyncReplicas)
	r.create("t", []id{4, 1, 2, 3})
	r.write("t", "a")
	r.awaitSameLogs("t", 1, 2, 3, 4)
}

func TestBrokerMovesToAnotherAddressThoughItsPeersListsAreStale(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{3, 1, 2}, "min.insync.replicas=3")
	r.write("t", "a")
	r.stop(3)
	r.prepare(3, 1)
	r.start(3)
	r.write("t", "b")
	r.stop(2)
	r.start(2)
	r.write("t", "c")
	r.expect("t", "a", "b", "c")
}

func TestSecondProcessWithABrokersIDDoesNotDisplaceIt(t *testing.T) {
	r := startRig(t, 3)
	first, epoch := *r.options[3], r.running[1].Catalog().Current().Broker(3).Epoch
	r.prepare(3, 1)
	second := *r.options[3]
	second.DataDir, r.options[3] = t.TempDir(), &first
	twin, err := broker.Start(second)
	require.NoError(t, err)
	defer twin.Kill()
	r.awaitLog("a second process claims to be broker 3")
	r.create("t", []id{3, 1, 2}, "min.insync.replicas=3")
	r.write("t", "a")
	require.Equal(t, epoch, r.running[1].Catalog().Current().Broker(3).Epoch)
}

func TestControllerIsRemovedAndReturnsOnlyWithAnEmptyDisk(t *testing.T) {
	r := startRig(t, 3)
	leaving := r.controller()
	staying := others(r.ids(), leaving)
	r.create("t", staying)
	require.NoError(t, r.unregister(staying[0], leaving))
	r.awaitRemoved(leaving)
	r.awaitVoters(staying...)
	r.write("t", "a")

	r.launch(leaving)
	r.awaitRemoved(leaving)
	require.NoError(t, os.RemoveAll(r.options[leaving].DataDir))
	r.start(leaving)
	r.awaitVoters(1, 2, 3)
}

func TestBrokerThatWasRemovedWhileAwayLearnsOfIt(t *testing.T) {
	r := startRig(t, 5, "broker.session.timeout.ms=600")
	away := others(r.ids(), r.controller())[:2]
	staying, dead, cutOff := others(r.ids(), away...), away[0], away[1]
	r.kill(dead)
	r.cut(cutOff, staying...)
	for _, n := range away {
		r.eventually("it is removed", func() bool { return r.unregister(staying[0], n) == nil })
	}
	r.awaitVoters(staying...)
	r.awaitRemoved(cutOff) // The cut is of the lanes alone, and so is as if the others had forgotten it.
	r.eventually("the others have stopped dialing both", func() bool {
		return slices.Equal(slices.Sorted(maps.Keys(r.running[staying[0]].Node().Contacts())), staying[1:])
	})
	r.launch(dead)
	r.awaitRemoved(dead)
}

func TestRollingRestartGatedByCatchingUpFailsNoWrite(t *testing.T) {
	underBothRules(t, func(t *testing.T, rule string) {
		r := startRig(t, 3, rule)
		r.create("t", []id{1, 2, 3}, "follower.replication.throttled.replicas=*")
		load := r.load("t")
		for _, n := range []id{1, 2, 3, 1} {
			r.stop(n)
			r.throttle("1")
			load.awaitProgress()
			r.start(n)
			require.ErrorContains(t, r.running[n].CaughtUp(), "out of sync in 1 of its 1 partitions")
			r.throttle("100000000")
			r.eventually("it has caught up", func() bool { return r.running[n].CaughtUp() == nil })
		}
		load.verify()
		require.False(t, r.logged("eligible="), "the ISR fell below its minimum")
		require.False(t, r.logged("offline:"))
	})
}

func TestWhyTellsWhatAMoveWaitsFor(t *testing.T) {
	r := startRig(t, 4)
	r.create("t", []id{1, 2, 3}, "follower.replication.throttled.replicas=*")
	r.throttle("1")
	r.write("t", strings.Repeat("x", 1000), "b")
	r.reassign("t", 1, 2, 4)
	copying := r.explained(firstPartition, "t", "being moved from brokers 1, 2 and 3 to brokers 1, 2 and 4", "Broker 4 has 2 records left to copy", "HISTORY", "moves from")
	require.True(t, copying.Healthy)
	r.kill(4)
	require.False(t, r.explained(firstPartition, "t", "The move waits for broker 4", "ADVICE", "--cancel").Healthy)
}

func TestStoppingBrokerResetsOnlyTheConnectionsThatItHasNotServed(t *testing.T) {
	r := startRig(t, 1)
	ends := map[net.Conn]error{}
	for request, want := range map[kmsg.Request]error{&kmsg.ApiVersionsRequest{}: syscall.ECONNRESET, &kmsg.MetadataRequest{}: nil} {
		socket, err := net.Dial("tcp", r.options[1].Listen)
		require.NoError(t, err)
		defer socket.Close()
		_, err = socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 1))
		require.NoError(t, err)
		_, err = socket.Read(make([]byte, 1))
		require.NoError(t, err)
		ends[socket] = want
	}
	r.stop(1)
	for socket, want := range ends {
		_, err := io.ReadAll(socket)
		require.ErrorIs(t, err, want)
	}
}
