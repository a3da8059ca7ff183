package quorum

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/partitions/disk/disktest"
)

// member is a node whose state is the changes so far, joined.
type member struct {
	*Node
	group *group
	state string
	// cut loses all that it sends and is sent.
	cut bool
}

func (m *member) Restore(snapshot []byte) error {
	m.state = string(snapshot)
	return nil
}

func (m *member) Apply(change []byte) error {
	m.state += string(change)
	return nil
}

func (m *member) Snapshot() []byte { return []byte(m.state) }

func (m *member) Send(message *raftpb.Message) {
	if !m.cut {
		m.group.inFlight = append(m.group.inFlight, proto.CloneOf(message))
	}
}

type group struct {
	t        *testing.T
	members  map[ID]*member
	inFlight []*raftpb.Message
	lose     func(*raftpb.Message) bool
	// refusals holds what Step has said of each member.
	refusals map[ID]error
}

func newStore(t *testing.T, id ID, founding []byte) *Store {
	store, err := OpenStore(disktest.NewMemory(), "/store")
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	require.NoError(t, store.Reset([]byte("identity"), id, founding))
	return store
}

// newGroup returns three voters, led by 1.
func newGroup(t *testing.T) *group {
	g := &group{t: t, members: map[ID]*member{}, refusals: map[ID]error{}, lose: func(*raftpb.Message) bool { return false }}
	g.open(1, newStore(t, 1, []byte(">")))
	g.elect(1)
	for id := ID(2); id <= 3; id++ {
		g.open(id, newStore(t, id, nil))
		for _, step := range []Step{AddLearner, Promote} {
			require.NoError(t, g.members[1].ProposeStep(step, id))
			g.tick(heartbeatTicks, 1)
		}
	}
	return g
}

func (g *group) open(id ID, store *Store) {
	m := &member{group: g}
	var err error
	m.Node, err = Open(id, store, m, slog.New(slog.DiscardHandler))
	require.NoError(g.t, err)
	g.members[id] = m
}

func (g *group) restart(ids ...ID) {
	for _, id := range ids {
		g.open(id, g.members[id].store)
	}
}

func (g *group) settle() {
	for {
		for _, m := range g.members {
			require.NoError(g.t, m.Advance())
		}
		if len(g.inFlight) == 0 {
			return
		}
		arriving := g.inFlight
		g.inFlight = nil
		for _, message := range arriving {
			if to := g.members[ID(message.GetTo())]; !to.cut && !g.lose(message) {
				if err := to.Step(message); err != nil {
					g.refusals[to.id] = err
				}
			}
		}
	}
}

// tick moves one member's clock, so that no election starts by chance.
func (g *group) tick(times int, id ID) {
	for range times {
		g.settle()
		g.members[id].Tick()
	}
	g.settle()
}

func (g *group) elect(id ID) {
	for _, m := range g.members {
		m.ForgetLeader()
	}
	g.members[id].Campaign()
	g.settle()
	require.True(g.t, g.members[id].Settled())
}

func (g *group) propose(leader ID, changes ...string) {
	for _, change := range changes {
		require.NoError(g.t, g.members[leader].Propose([]byte(change)))
	}
	g.settle()
}

func (g *group) expect(state string) {
	g.t.Helper()
	for id, m := range g.members {
		require.Equal(g.t, state, m.state, "member %d", id)
	}
}

func TestChangesAndMembersSurviveARestartOfEveryone(t *testing.T) {
	g := newGroup(t)
	g.propose(1, "a", "b")
	g.restart(1, 2, 3)
	for _, m := range g.members {
		require.Len(t, m.Members(), 3)
	}
	g.members[1].cut = true
	g.elect(3)
	g.members[1].cut = false
	g.tick(heartbeatTicks, 3)
	g.expect(">ab")
}

func TestLeaderIsNotSettledUntilItsChangeIsCommitted(t *testing.T) {
	g := newGroup(t)
	leader := g.members[1]
	leader.cut = true
	g.propose(1, "a")
	require.False(t, leader.Settled())
	g.expect(">")
	leader.cut = false
	g.tick(heartbeatTicks, 1)
	require.True(t, leader.Settled())
	g.expect(">a")
}

func TestOverwrittenEntriesDoNotComeBackFromTheStore(t *testing.T) {
	g := newGroup(t)
	g.members[1].cut = true
	g.propose(1, "lost", "lost", "lost", "lost")
	g.elect(2)
	g.propose(2, "kept")
	g.members[1].cut = false
	g.tick(heartbeatTicks, 2)
	g.restart(1)
	ours, _ := g.members[1].memory.LastIndex()
	leaders, _ := g.members[2].memory.LastIndex()
	require.Equal(t, leaders, ours)
	g.tick(heartbeatTicks, 2)
	g.expect(">kept")
}

func TestLogIsCompactedAndALostSnapshotIsSentAgain(t *testing.T) {
	g := newGroup(t)
	g.members[3].cut = true
	var changes []string
	for i := range compactEntries {
		changes = append(changes, fmt.Sprint(i))
	}
	g.propose(1, changes...)
	stored, err := g.members[1].store.load()
	require.NoError(t, err)
	first, _ := stored.FirstIndex()
	require.Greater(t, first, uint64(compactEntries))

	snapshots := 0
	g.members[3].cut = false
	g.lose = func(message *raftpb.Message) bool {
		if message.GetType() != raftpb.MsgSnap {
			return false
		}
		snapshots++
		return snapshots == 1
	}
	g.tick(snapshotTicks+2*heartbeatTicks, 1)
	require.Equal(t, 2, snapshots)
	g.restart(3)
	g.expect(">" + strings.Join(changes, ""))
}

func TestOldCopyOfAStoreIsToldSoAndDoesNotPanic(t *testing.T) {
	g := newGroup(t)
	g.propose(1, "a")
	g.open(3, newStore(t, 3, nil))
	g.tick(heartbeatTicks, 1)
	require.Equal(t, map[ID]error{3: ErrOutdated}, g.refusals)
}

func TestMessageForAnEarlierOwnerOfTheBrokerIDIsIgnored(t *testing.T) {
	g := newGroup(t)
	m := g.members[2]
	term := m.Term()
	require.NoError(t, m.Step(&raftpb.Message{Type: new(raftpb.MsgHeartbeat), To: new(uint64(9)), From: new(uint64(3)), Term: new(term + 1)}))
	require.Equal(t, term, m.Term())
}
