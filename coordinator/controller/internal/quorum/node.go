// Package quorum keeps a log of opaque changes among a few members, with etcd's
// raft and a synced store. It has no goroutine, clock or socket: its owner ticks
// it, hands it messages, and calls Advance after either.
package quorum

import (
	"errors"
	"fmt"
	"log/slog"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	// electionTicks is the least silence that starts an election; the most is twice that.
	electionTicks  = 10
	heartbeatTicks = 2
	// snapshotTicks is how long a snapshot may take before it is sent again.
	snapshotTicks = 60
	// The log is compacted into a snapshot when it has this many entries or bytes.
	compactEntries = 512
	compactBytes   = 8 << 20
	// trailingEntries stay in memory, for a member that is only just behind.
	trailingEntries = 32
)

// ID names a member. It is never 0, and never used again once its store is lost.
type ID uint64

// ErrOutdated means that the leader holds acknowledgements from this member for
// entries that its store lacks: the store is an old copy.
var ErrOutdated = errors.New("the metadata store has forgotten entries that it acknowledged")

// Machine is the state that the log describes, and the way to other members.
type Machine interface {
	Restore(snapshot []byte) error
	Apply(change []byte) error
	Snapshot() []byte
	// Send may lose the message.
	Send(*raftpb.Message)
}

// Node is one member. After an error from Advance it must be opened anew.
type Node struct {
	id      ID
	raw     *raft.RawNode
	memory  *raft.MemoryStorage
	store   *Store
	machine Machine

	members *raftpb.ConfState
	applied uint64
	// These count what has been applied since the last snapshot.
	looseEntries, looseBytes int
	membersChanged           bool
	// sending counts the ticks since a snapshot left for each member.
	sending map[uint64]int
}

// Open rebuilds a member from its store, and restores machine from the last snapshot.
func Open(id ID, store *Store, machine Machine, logger *slog.Logger) (*Node, error) {
	memory, err := store.load()
	if err != nil {
		return nil, fmt.Errorf("read the metadata store: %w", err)
	}
	n := &Node{id: id, memory: memory, store: store, machine: machine, sending: map[uint64]int{}}
	snapshot, _ := memory.Snapshot() // A MemoryStorage never fails here.
	if err := n.restore(snapshot); err != nil {
		return nil, err
	}
	n.raw, err = raft.NewRawNode(&raft.Config{
		ID: uint64(id), Storage: memory, Applied: n.applied, Logger: raftLogger(logger),
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, MaxSizePerMsg: 1 << 20, MaxInflightMsgs: 64,
		PreVote: true, CheckQuorum: true, StepDownOnRemoval: true, DisableProposalForwarding: true,
	})
	return n, err
}

// Tick moves the member's clock on.
func (n *Node) Tick() {
	n.raw.Tick()
	for to := range n.sending {
		// Raft sends a member nothing more until it hears how its snapshot went.
		// The report is ignored if the member's own answer came first.
		if n.sending[to]++; n.sending[to] >= snapshotTicks {
			delete(n.sending, to)
			n.raw.ReportSnapshot(to, raft.SnapshotFailure)
		}
	}
}

// Step takes a message from another member.
func (n *Node) Step(message *raftpb.Message) error {
	if ID(message.GetTo()) != n.id {
		return nil // It is for an earlier owner of our broker id.
	}
	if last, _ := n.memory.LastIndex(); message.GetType() == raftpb.MsgHeartbeat && message.GetCommit() > last {
		return ErrOutdated
	}
	_ = n.raw.Step(message) // It fails only for strangers and stray proposals.
	return nil
}

// Leader returns the leader that this member knows of, or 0.
func (n *Node) Leader() ID { return ID(n.raw.BasicStatus().Lead) }

// Term returns this member's term.
func (n *Node) Term() uint64 { return n.raw.BasicStatus().GetTerm() }

// Applied returns the index of the last entry that this member has applied.
func (n *Node) Applied() uint64 { return n.applied }

// Settled reports whether this member leads, and has applied its whole log.
// Then the machine is the latest state there is, and nothing is in flight.
func (n *Node) Settled() bool {
	last, _ := n.memory.LastIndex()
	return n.Leader() == n.id && n.applied == last && !n.raw.HasReady() && n.raw.BasicStatus().LeadTransferee == raft.None
}

// Propose adds a change to a settled leader's log.
func (n *Node) Propose(change []byte) error { return n.raw.Propose(change) }

// ForgetLeader lets this member vote at once, without waiting out the lease of
// a leader that is known to be dead.
func (n *Node) ForgetLeader() { _ = n.raw.ForgetLeader() }

// Campaign asks for votes, if this member is a voter and no election is under
// way. It begins with a pre-vote, so it cannot unseat a healthy leader.
func (n *Node) Campaign() {
	if n.Leader() == 0 && n.raw.BasicStatus().RaftState != raft.StateCandidate {
		_ = n.raw.Campaign()
	}
}

// TransferTo hands the leadership to another voter.
func (n *Node) TransferTo(id ID) { n.raw.TransferLeader(uint64(id)) }

// Advance stores, sends and applies all that is due, in that order.
func (n *Node) Advance() error {
	for n.raw.HasReady() {
		ready := n.raw.Ready()
		if err := n.save(&ready); err != nil {
			return fmt.Errorf("write the metadata store: %w", err)
		}
		for _, message := range ready.Messages {
			if message.GetType() == raftpb.MsgSnap {
				n.sending[message.GetTo()] = 0
			}
			n.machine.Send(message)
		}
		if !raft.IsEmptySnap(ready.Snapshot) {
			if err := n.restore(ready.Snapshot); err != nil {
				return err
			}
		}
		for _, entry := range ready.CommittedEntries {
			if err := n.apply(entry); err != nil {
				return fmt.Errorf("apply metadata entry %d: %w", entry.GetIndex(), err)
			}
		}
		if err := n.compactIfDue(); err != nil {
			return fmt.Errorf("compact the metadata store: %w", err)
		}
		n.raw.Advance(ready)
	}
	return nil
}

func (n *Node) save(ready *raft.Ready) error {
	if !raft.IsEmptyHardState(ready.HardState) {
		if err := n.memory.SetHardState(ready.HardState); err != nil {
			return err
		}
	}
	w := write{hardState: n.hardState(), entries: ready.Entries}
	if !raft.IsEmptySnap(ready.Snapshot) {
		w.snapshot, w.discardAll = ready.Snapshot, true
		if err := n.memory.ApplySnapshot(ready.Snapshot); err != nil {
			return err
		}
	}
	// A commit index alone is not worth a sync: the next leader repeats it.
	if ready.MustSync || w.snapshot != nil {
		if err := n.store.save(w); err != nil {
			return err
		}
	}
	return n.memory.Append(ready.Entries)
}

func (n *Node) hardState() *raftpb.HardState {
	hardState, _, _ := n.memory.InitialState()
	return hardState
}

func (n *Node) restore(snapshot *raftpb.Snapshot) error {
	n.members, n.applied = snapshot.GetMetadata().GetConfState(), snapshot.GetMetadata().GetIndex()
	n.looseEntries, n.looseBytes = 0, 0
	if n.applied == 0 {
		return nil
	}
	return n.machine.Restore(snapshot.GetData())
}

func (n *Node) apply(entry *raftpb.Entry) error {
	n.applied = entry.GetIndex()
	n.looseEntries++
	n.looseBytes += len(entry.GetData())
	switch {
	case entry.GetType() == raftpb.EntryConfChange:
		change := new(raftpb.ConfChange)
		if err := proto.Unmarshal(entry.GetData(), change); err != nil {
			return err
		}
		n.members, n.membersChanged = n.raw.ApplyConfChange(change), true
	case len(entry.GetData()) > 0: // A new leader's first entry is empty.
		return n.machine.Apply(entry.GetData())
	}
	return nil
}

// compactIfDue also takes a snapshot after each change of members: a newcomer
// accepts only one that names it, and the change must survive a restart even
// though the commit index is not otherwise synced.
func (n *Node) compactIfDue() error {
	if !n.membersChanged && n.looseEntries < compactEntries && n.looseBytes < compactBytes {
		return nil
	}
	n.looseEntries, n.looseBytes, n.membersChanged = 0, 0, false
	snapshot, err := n.memory.CreateSnapshot(n.applied, n.members, n.machine.Snapshot())
	if err != nil {
		return err
	}
	if err := n.store.save(write{hardState: n.hardState(), snapshot: snapshot}); err != nil {
		return err
	}
	if first, _ := n.memory.FirstIndex(); n.applied >= first+trailingEntries {
		return n.memory.Compact(n.applied - trailingEntries)
	}
	return nil
}

// raftLogger sends raft's chatter to the debug log. Its panics stay panics.
func raftLogger(logger *slog.Logger) raft.Logger {
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(logger.With("from", "raft").Handler(), slog.LevelDebug)}
}
