package group

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	session       = 10 * time.Second
	rebalanceTime = time.Minute
)

// classicClient does what a consumer does, one request at a time.
type classicClient struct {
	stage      *stage
	version    int16
	instanceID *string
	topics     []string
	protocols  []string

	id         string
	generation int32
	joining    *outcome[*kmsg.JoinGroupResponse]
	syncing    *outcome[*kmsg.SyncGroupResponse]
	// assignment is the id that the leader meant it for. It is "" out of a stable generation.
	assignment string
}

func (s *stage) classicClient(topics ...string) *classicClient {
	return &classicClient{stage: s, version: 9, topics: topics, protocols: []string{"range"}}
}

func (c *classicClient) join() {
	request := &kmsg.JoinGroupRequest{
		Version: c.version, MemberID: c.id, InstanceID: c.instanceID, ProtocolType: "consumer",
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTime.Milliseconds()),
	}
	for _, name := range c.protocols {
		request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: (&kmsg.ConsumerMemberMetadata{Topics: c.topics}).AppendTo(nil)})
	}
	c.assignment, c.joining = "", call[*kmsg.JoinGroupResponse](c.stage, request)
}

func (c *classicClient) beat() error {
	return call[*kmsg.HeartbeatResponse](c.stage, &kmsg.HeartbeatRequest{MemberID: c.id, InstanceID: c.instanceID, Generation: c.generation}).err
}

func (c *classicClient) leave() {
	call[[]error](c.stage, []kmsg.LeaveGroupRequestMember{{MemberID: c.id, InstanceID: c.instanceID}})
}

// act takes the client's next step, unless it is waiting.
func (c *classicClient) act() {
	var err error
	switch {
	case c.joining != nil && c.joining.answered:
		joined := c.joining.result
		if err, c.joining = c.joining.err, nil; err == nil {
			c.joined(joined)
		}
	case c.syncing != nil && c.syncing.answered:
		if err = c.syncing.err; err == nil {
			c.assignment = string(c.syncing.result.MemberAssignment)
			require.NotEmpty(c.stage.t, c.assignment, "%s was assigned nothing", c.id)
		}
		c.syncing = nil
	case c.joining != nil || c.syncing != nil:
	case c.assignment == "":
		c.join()
	default:
		err = c.beat()
	}
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.FencedInstanceID) {
		c.id = ""
	}
	if err != nil {
		c.assignment = ""
	}
}

func (c *classicClient) joined(response *kmsg.JoinGroupResponse) {
	if c.id, c.generation = response.MemberID, response.Generation; response.ErrorCode == kerr.MemberIDRequired.Code {
		return
	}
	request := &kmsg.SyncGroupRequest{MemberID: c.id, InstanceID: c.instanceID, Generation: c.generation}
	for _, m := range response.Members {
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: []byte(m.MemberID)})
	}
	c.syncing = call[*kmsg.SyncGroupResponse](c.stage, request)
}

// settle runs clients until they share a stable generation, and fails if they never do.
func (s *stage) settle(clients ...*classicClient) {
	s.t.Helper()
	unsettled := func(c *classicClient) bool { return c.assignment == "" || c.beat() != nil }
	for began := s.now; s.now.Sub(began) < 10*rebalanceTime; s.pass(time.Second) {
		for range 8 {
			for _, c := range clients {
				c.act()
			}
		}
		if !slices.ContainsFunc(clients, unsettled) {
			return
		}
	}
	require.FailNow(s.t, "the group does not settle", "%s: %v", s.state(), s.decisions)
}

func TestFirstRebalanceWaitsForAsLongAsMembersKeepComing(t *testing.T) {
	s := newStage(t, "group.initial.rebalance.delay.ms=3000")
	a, b := s.classicClient(), s.classicClient()
	a.version, b.version = 3, 3
	a.join()
	s.pass(2 * time.Second)
	b.join()
	s.pass(4*time.Second - time.Millisecond)
	require.False(t, a.joining.answered)
	s.pass(time.Millisecond)
	require.Len(t, a.joining.result.Members, 2)
	require.EqualValues(t, 1, b.joining.result.Generation)
}

func TestSilentMemberIsDroppedAtTheEndOfItsSessionAndNoSooner(t *testing.T) {
	s := newStage(t)
	a, b := s.classicClient(), s.classicClient()
	s.settle(a, b)
	s.pass(session - time.Millisecond)
	require.NoError(t, a.beat())
	s.pass(time.Millisecond)
	require.ErrorIs(t, a.beat(), kerr.RebalanceInProgress)
	require.ErrorIs(t, b.beat(), kerr.UnknownMemberID)
	s.requireDecided("rebalance", "session.timeout.ms (10s)")
}

func TestMemberThatBeatsButNeverSyncsIsDropped(t *testing.T) {
	s := newStage(t)
	a := s.classicClient()
	a.version = 3
	a.join()
	a.id, a.generation = a.joining.result.MemberID, a.joining.result.Generation
	for range rebalanceTime / time.Second {
		require.NoError(t, a.beat())
		s.pass(time.Second)
	}
	require.Equal(t, "Empty", s.state())
	s.requireDecided("member-dropped", "sent no SyncGroup")
}

func TestGroupTakesTheProtocolThatMostPreferOfThoseAllKnow(t *testing.T) {
	s := newStage(t)
	a, b, c := s.classicClient(), s.classicClient(), s.classicClient()
	a.protocols, b.protocols, c.protocols = []string{"range", "sticky"}, []string{"own", "sticky", "sticky", "range"}, []string{"sticky", "range"}
	s.settle(a, b, c)
	require.Equal(t, "sticky", call[*kmsg.DescribeGroupsResponseGroup](s, Done{}).result.Protocol)

	stranger := s.classicClient()
	stranger.protocols = []string{"own"}
	stranger.join()
	require.ErrorIs(t, stranger.joining.err, kerr.InconsistentGroupProtocol)
	require.Equal(t, "Stable", s.state())
}

func TestGroupOverALoweredLimitShrinksOnItsNewCoordinator(t *testing.T) {
	s := newStage(t)
	a, b := s.classicClient(), s.classicClient()
	s.settle(a, b)
	s.settings.Classic.MaxSize = 1
	s.failOver(rand.New(rand.NewPCG(0, 0)))
	a.join()
	b.join()
	require.ErrorIs(t, b.joining.err, kerr.GroupMaxSizeReached)
	require.True(t, a.joining.answered, "the rebalance must not wait for the member that was refused")
	s.settle(a)
}

func TestClassicGroupSettlesWhateverHappensAndAFailoverLeavesItSo(t *testing.T) {
	eachSeed(t, 150, func(t *testing.T, random *rand.Rand) {
		s := newStage(t, "group.initial.rebalance.delay.ms="+[]string{"0", "3000"}[random.IntN(2)])
		clients := make([]*classicClient, 1+random.IntN(5))
		var abandoned []*classicClient
		start := func(at int) {
			clients[at] = s.classicClient("t")
			if clients[at].version = []int16{0, 3, 5, 9}[random.IntN(4)]; at%2 == 1 {
				clients[at].version, clients[at].instanceID = max(clients[at].version, 5), new(string(rune('a'+at)))
			}
		}
		for at := range clients {
			start(at)
		}
		for range 200 {
			switch at := random.IntN(len(clients)); random.IntN(30) {
			case 0:
				clients[at].leave()
				fallthrough
			case 1:
				abandoned = append(abandoned, clients[at])
				start(at)
			case 2:
				s.failOver(random)
			case 3:
				clients[at].topics, clients[at].assignment = append(clients[at].topics, "u"), ""
			case 4, 5:
				s.pass(time.Duration(random.IntN(12_000)) * time.Millisecond)
			default:
				clients[at].act()
			}
		}

		s.settle(clients...)
		for range 2 * rebalanceTime / time.Second { // Those who vanished are dropped by now.
			s.pass(time.Second)
			s.settle(clients...)
		}
		for _, c := range abandoned {
			require.True(t, (c.joining == nil || c.joining.answered) && (c.syncing == nil || c.syncing.answered), "a request is still parked")
		}
		before := call[*kmsg.DescribeGroupsResponseGroup](s, Done{}).result
		require.Len(t, before.Members, len(clients))
		s.failOver(random)
		require.Equal(t, before, call[*kmsg.DescribeGroupsResponseGroup](s, Done{}).result)
		for _, c := range clients {
			require.NoError(t, c.beat())
		}
		s.pass(session)
		require.Equal(t, "Empty", s.state(), "the new coordinator keeps the sessions")
	})
}
