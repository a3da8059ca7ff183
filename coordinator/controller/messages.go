package controller

import (
	"fmt"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
)

// raftMessage has raft's own protobuf as its body.
type raftMessage struct{ sent *raftpb.Message }

func (*raftMessage) Kind() string { return "raft" }

func (m *raftMessage) Summary() bus.Summary {
	kind := m.sent.GetType()
	detail := fmt.Sprintf("%s term=%d", strings.TrimPrefix(kind.String(), "Msg"), m.sent.GetTerm())
	switch {
	case kind == raftpb.MsgApp:
		detail += fmt.Sprintf(" after=%d entries=%d commit=%d", m.sent.GetIndex(), len(m.sent.GetEntries()), m.sent.GetCommit())
	case m.sent.GetReject():
		detail += " rejected"
	case kind == raftpb.MsgAppResp:
		detail += fmt.Sprintf(" index=%d", m.sent.GetIndex())
	}
	return bus.Summary{Detail: detail, Heartbeat: kind == raftpb.MsgHeartbeat || kind == raftpb.MsgHeartbeatResp}
}

// heartbeat keeps a broker's session alive.
type heartbeat struct {
	Epoch   catalog.BrokerEpoch `cbor:"1,keyasint"`
	Applied catalog.Version     `cbor:"2,keyasint"`
	// Stopping asks the controller to move the broker's work to others.
	Stopping bool `cbor:"3,keyasint,omitempty"`
	// ReplicasStopped asks the same, for a broker that stays on as a member of the quorum.
	ReplicasStopped bool `cbor:"4,keyasint,omitempty"`
}

func (*heartbeat) Kind() string { return "heartbeat" }

func (m *heartbeat) Summary() bus.Summary {
	detail := fmt.Sprintf("broker-epoch=%d applied=%d", m.Epoch, m.Applied)
	if m.Stopping {
		detail += " stopping"
	}
	if m.ReplicasStopped {
		detail += " replicas-stopped"
	}
	return bus.Summary{Detail: detail, Heartbeat: !m.Stopping}
}

// requestID pairs a command with its outcome. Each run of the controller's
// actor counts on from a random one, so a late reply finds no other's request.
type requestID uint64

type request struct {
	ID      requestID `cbor:"1,keyasint"`
	Command Command   `cbor:"2,keyasint"`
	// catalog names the topics in the sender's trace.
	catalog *catalog.Catalog
}

func (*request) Kind() string { return "command" }

func (m *request) Summary() bus.Summary { return m.Command.summary(m.catalog) }

func (c Command) summary(current *catalog.Catalog) bus.Summary {
	name := func(id catalog.TopicID) string {
		if topic := current.Topic(id); topic != nil {
			return topic.Name
		}
		return id.String()
	}
	aboutTopic := func(detail, topic string) bus.Summary {
		return bus.Summary{About: map[string]string{"topic": topic}, Detail: detail}
	}
	switch {
	case c.CreateTopic != nil:
		return aboutTopic("create-topic", c.CreateTopic.Name)
	case c.DeleteTopic != nil:
		return aboutTopic("delete-topic", name(c.DeleteTopic.ID))
	case c.AlterTopic != nil:
		return aboutTopic("alter-topic", c.AlterTopic.Name)
	case c.GrowTopic != nil:
		return aboutTopic("grow-topic", c.GrowTopic.Name)
	case c.AlterBroker != nil:
		return bus.Summary{Detail: "alter-broker"}
	case c.Elect != nil:
		return bus.Summary{About: catalog.About(name(c.Elect.Partition.Topic), c.Elect.Partition.Index), Detail: "elect"}
	case c.Reassign != nil:
		return bus.Summary{About: catalog.About(c.Reassign.Topic, c.Reassign.Index), Detail: "reassign"}
	case c.RemoveBroker != nil:
		return bus.Summary{Detail: fmt.Sprint("remove ", c.RemoveBroker.ID)}
	case c.AlterUser != nil:
		return bus.Summary{Detail: "alter-user"}
	case c.AlterACLs != nil:
		return bus.Summary{Detail: "alter-acls"}
	case c.AlterQuota != nil:
		return bus.Summary{Detail: "alter-quota"}
	case c.DescribeQuorum != nil:
		return bus.Summary{Detail: "describe-quorum"}
	case c.AllocateProducers != nil:
		return bus.Summary{Detail: "allocate-producer-ids"}
	case c.Register != nil:
		return bus.Summary{Detail: "register"}
	case c.Petition != nil:
		return bus.Summary{About: catalog.About(name(c.Petition.Partition.Topic), c.Petition.Partition.Index), Detail: c.Petition.Describe()}
	}
	return bus.Summary{Detail: "unknown command"}
}

type reply struct {
	ID      requestID `cbor:"1,keyasint"`
	Outcome Outcome   `cbor:"2,keyasint"`
	// Code and Message are the outcome's error.
	Code    int16  `cbor:"3,keyasint,omitempty"`
	Message string `cbor:"4,keyasint,omitempty"`
	// answers is the request, for the sender's trace.
	answers *request
}

func (*reply) Kind() string { return "outcome" }

func (m *reply) Summary() bus.Summary {
	summary := m.answers.Summary()
	if m.Code != 0 {
		summary.Detail += " refused: " + m.Message
	} else {
		summary.Detail += fmt.Sprintf(" done, in version %d", m.Outcome.Version)
	}
	return summary
}
