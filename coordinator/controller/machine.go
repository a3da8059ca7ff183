package controller

import (
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/catalog"
)

// Restore implements quorum.Machine.
func (a *controllerActor) Restore(snapshot []byte) error {
	a.catalog = catalog.Empty()
	return a.Apply(snapshot)
}

// Apply implements quorum.Machine. It serves live changes, restarts and
// snapshots alike.
func (a *controllerActor) Apply(encoded []byte) (err error) {
	a.catalog, err = apply(a.catalog, encoded)
	return err
}

func apply(current *catalog.Catalog, encoded []byte) (*catalog.Catalog, error) {
	change, err := catalog.DecodeChange(encoded)
	if err != nil {
		return current, err
	}
	next, applied := current.Apply(change)
	if !applied {
		// A change is proposed only by a leader that has applied its whole log.
		return current, fmt.Errorf("a change decided on version %d does not fit version %d", change.Base, current.Version)
	}
	return next, nil
}

// Snapshot implements quorum.Machine.
func (a *controllerActor) Snapshot() []byte { return a.catalog.Snapshot().Encode() }

// Send implements quorum.Machine.
func (a *controllerActor) Send(message *raftpb.Message) {
	body, err := proto.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("cannot encode %v: %v", message.GetType(), err))
	}
	// The bus cuts a snapshot into pieces, and on its own stream those take
	// turns with the heartbeats.
	stream := bus.Stream("raft")
	if message.GetType() == raftpb.MsgSnap {
		stream = "snapshot"
	}
	a.Node.SendBytes(brokerOf(quorum.ID(message.GetTo())), stream, &raftMessage{sent: message}, body)
}
