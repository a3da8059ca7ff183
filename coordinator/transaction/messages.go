package transaction

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// These pass between a transaction's coordinator and its producer's sessions,
// over the bus even within a broker:
//
//	session      EnlistRequest →     before the first write to a partition
//	coordinator  EnlistReply   →
//	coordinator  Markers       →     until they are answered
//	session      Marked        →

// Name is a transactional id on the bus. It is bytes because a client need not
// send UTF-8, which CBOR's text must be.
type Name []byte

// Naming lets the sender's trace name a message's topics.
type Naming struct {
	Catalog *catalog.Catalog `cbor:"-"`
}

func (n Naming) summary(id Name, producer batch.ProducerID, partitions []catalog.PartitionID, format string, args ...any) bus.Summary {
	about := map[string]string{noun: string(id), "producer": strconv.FormatInt(int64(producer), 10)}
	summary := bus.Summary{About: about, Detail: fmt.Sprintf(format, args...)}
	if n.Catalog != nil {
		for _, partition := range partitions {
			if topic := n.Catalog.Topic(partition.Topic); topic != nil {
				summary.Also = catalog.Mention(summary.Also, topic.Name, partition.Index)
			}
		}
	}
	return summary
}

// Ticket matches a reply with its request.
type Ticket uint64

// EnlistRequest asks whether partitions may be written to.
type EnlistRequest struct {
	Naming
	ID         Name       `cbor:"1,keyasint"`
	Ticket     Ticket     `cbor:"2,keyasint"`
	Enlistment Enlistment `cbor:"3,keyasint"`
}

// EnlistReply gives the open transaction's serial, or a refusal.
type EnlistReply struct {
	Naming
	ID       Name             `cbor:"1,keyasint"`
	Ticket   Ticket           `cbor:"2,keyasint"`
	Producer batch.ProducerID `cbor:"3,keyasint"`
	Serial   Serial           `cbor:"4,keyasint,omitempty"`
	Code     int16            `cbor:"5,keyasint,omitempty"`
	Message  string           `cbor:"6,keyasint,omitempty"`
	// asked is for the sender's trace.
	asked []catalog.PartitionID
}

// Markers asks a broker to end a transaction in the partitions that it leads.
type Markers struct {
	Naming
	ID      Name         `cbor:"1,keyasint"`
	Serial  Serial       `cbor:"2,keyasint"`
	Marker  batch.Marker `cbor:"3,keyasint"`
	Targets []Target     `cbor:"4,keyasint"`
}

// Target is a partition in one leader epoch. A late marker is refused in any
// other, and so only ever meets a session that has seen its earlier copies.
type Target struct {
	Partition   catalog.PartitionID `cbor:"1,keyasint"`
	LeaderEpoch batch.LeaderEpoch   `cbor:"2,keyasint"`
}

// Marked says that a transaction has ended for good in some partitions.
type Marked struct {
	Naming
	ID         Name                  `cbor:"1,keyasint"`
	Producer   batch.ProducerID      `cbor:"2,keyasint"`
	Serial     Serial                `cbor:"3,keyasint"`
	Partitions []catalog.PartitionID `cbor:"4,keyasint"`
}

// Kind implements bus.Message.
func (*EnlistRequest) Kind() string { return "enlist" }

// Kind implements bus.Message.
func (*EnlistReply) Kind() string { return "enlist-reply" }

// Kind implements bus.Message.
func (*Markers) Kind() string { return "markers" }

// Kind implements bus.Message.
func (*Marked) Kind() string { return "marked" }

// Summary implements bus.Message.
func (m *EnlistRequest) Summary() bus.Summary {
	e := &m.Enlistment
	return m.summary(m.ID, e.Producer.ID, e.Partitions, "epoch=%d partitions=%d verify-only=%t", e.Producer.Epoch, len(e.Partitions), e.Manner == Verified)
}

// Summary implements bus.Message.
func (m *EnlistReply) Summary() bus.Summary {
	if m.Code != 0 {
		return m.summary(m.ID, m.Producer, m.asked, "error=%s", kerr.TypedErrorForCode(m.Code).Message)
	}
	return m.summary(m.ID, m.Producer, m.asked, "serial=%d", m.Serial)
}

// Summary implements bus.Message.
func (m *Markers) Summary() bus.Summary {
	var partitions []catalog.PartitionID
	for _, target := range m.Targets {
		partitions = append(partitions, target.Partition)
	}
	return m.summary(m.ID, m.Marker.Producer.ID, partitions,
		"serial=%d epoch=%d commit=%t partitions=%d", m.Serial, m.Marker.Producer.Epoch, m.Marker.Commit, len(m.Targets))
}

// Summary implements bus.Message.
func (m *Marked) Summary() bus.Summary {
	return m.summary(m.ID, m.Producer, m.Partitions, "serial=%d partitions=%d", m.Serial, len(m.Partitions))
}
