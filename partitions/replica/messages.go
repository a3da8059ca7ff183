package replica

import (
	"fmt"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
)

// Message passes between the replicas of a partition:
//
//	leader    Invite    →            a new leader, in case it missed a greeting
//	follower  Greeting  →            until it is answered
//	leader    Diverged  →            the follower truncates, and greets again
//	leader    Push      →            batches, or none; the first accepts the greeting
//	follower  Ack       →
type Message interface {
	bus.Message
	route() *Route
}

// Route says which partition a message is for, and in which epoch it was sent.
// A replica drops messages of any epoch but its own.
type Route struct {
	Partition   catalog.PartitionID `cbor:"1,keyasint"`
	LeaderEpoch batch.LeaderEpoch   `cbor:"2,keyasint"`
	// FollowerEpoch ties the message to one run of the follower's broker, since
	// the next may have lost what this one stored. An Invite has none.
	FollowerEpoch catalog.BrokerEpoch `cbor:"3,keyasint,omitempty"`
	// topic is for the sender's trace.
	topic string
}

func (r *Route) route() *Route { return r }

// Topic says whose share of the trace the message takes.
func (r *Route) Topic() string { return r.topic }

func (r *Route) summary(format string, args ...any) bus.Summary {
	return bus.Summary{
		About:  catalog.About(r.topic, r.Partition.Index),
		Detail: fmt.Sprintf("epoch=%d", r.LeaderEpoch) + fmt.Sprintf(format, args...),
	}
}

// Invite asks a follower to greet now. One that learned of the epoch before its
// leader did has greeted in vain, and would otherwise wait to try again.
type Invite struct{ Route }

// Greeting tells a leader where a follower's log ends.
type Greeting struct {
	Route
	Last EpochEnd `cbor:"4,keyasint"`
}

// Diverged answers a greeting from a log that is not a prefix of the leader's.
type Diverged struct {
	Route
	// Greeted echoes the greeting, so that a late copy cannot truncate twice.
	Greeted EpochEnd `cbor:"4,keyasint"`
	// Leader is the leader's greatest epoch not above the greeting's, and its end.
	Leader EpochEnd `cbor:"5,keyasint"`
}

// Round counts the times that a leader has gone back to resend. All the pushes
// behind a lost one are refused, and only the first refusal may cause a resend.
type Round int32

// RollCall counts the times that a leader has asked whether it still is one.
type RollCall int64

// Push carries the batches from From up to To as its body. An empty one carries
// the high watermark, and finds out whether those before it arrived.
type Push struct {
	Route
	Round         Round        `cbor:"4,keyasint"`
	From          batch.Offset `cbor:"5,keyasint"`
	To            batch.Offset `cbor:"6,keyasint"`
	HighWatermark batch.Offset `cbor:"7,keyasint"`
	// EpochStart is where the leader's log ended when it began to lead.
	EpochStart batch.Offset `cbor:"8,keyasint"`
	// Start is the leader's start offset.
	Start batch.Offset `cbor:"9,keyasint,omitempty"`
	// Origin, which is at From, stands in for the segments that the leader has
	// deleted. A follower that lacks any of them goes on from there.
	Origin *log.Origin `cbor:"10,keyasint,omitempty"`
	// Gaps and Purge are the leader's, as of when the batches were read.
	Gaps  log.Gaps  `cbor:"11,keyasint,omitzero"`
	Purge log.Purge `cbor:"12,keyasint,omitzero"`
	// Epochs has the earlier epochs that the batches were written in, since no
	// checksum covers a batch's own word for that.
	Epochs []EpochEnd `cbor:"13,keyasint,omitempty"`
	// RollCall is the leader's latest, which the ack repeats.
	RollCall RollCall `cbor:"14,keyasint,omitempty"`
}

// Ack tells a leader how much of its log a follower has stored.
type Ack struct {
	Route
	Round         Round        `cbor:"4,keyasint"`
	End           batch.Offset `cbor:"5,keyasint"`
	HighWatermark batch.Offset `cbor:"6,keyasint"`
	// Resend says that a push did not start at End, or was not sound, and was dropped.
	Resend bool `cbor:"7,keyasint,omitempty"`
	// Start is the follower's start offset.
	Start    batch.Offset `cbor:"8,keyasint,omitempty"`
	RollCall RollCall     `cbor:"9,keyasint,omitempty"`
	// HasReaders asks to be told at once when the high watermark moves, since consumers wait for that.
	HasReaders bool `cbor:"10,keyasint,omitempty"`
	// last is the End of the ack before, for the sender's trace.
	last batch.Offset
}

// Kind implements bus.Message.
func (*Invite) Kind() string { return "invite" }

// Kind implements bus.Message.
func (*Greeting) Kind() string { return "greeting" }

// Kind implements bus.Message.
func (*Diverged) Kind() string { return "diverged" }

// Kind implements bus.Message.
func (*Push) Kind() string { return "push" }

// Kind implements bus.Message.
func (*Ack) Kind() string { return "ack" }

// Summary implements bus.Message.
func (m *Invite) Summary() bus.Summary { return m.summary("") }

// Summary implements bus.Message.
func (m *Greeting) Summary() bus.Summary {
	return m.summary(" last-epoch=%d end=%d", m.Last.Epoch, m.Last.End)
}

// Summary implements bus.Message.
func (m *Diverged) Summary() bus.Summary {
	return m.summary(" epoch %d ends at %d", m.Leader.Epoch, m.Leader.End)
}

// Summary implements bus.Message.
func (m *Push) Summary() bus.Summary {
	carries := fmt.Sprintf("offsets=[%d,%d)", m.From, m.To)
	if m.Origin != nil {
		carries = fmt.Sprintf("origin=%d", m.From)
	} else if m.From == m.To {
		carries = fmt.Sprintf("at=%d", m.From)
	}
	summary := m.summary(" %s high-watermark=%d%s%s", carries, m.HighWatermark, mention("start", m.Start), mention("purged", m.Gaps.Purged))
	summary.Offsets = traced(m.LeaderEpoch, m.From, m.To)
	return summary
}

// Summary implements bus.Message.
func (m *Ack) Summary() bus.Summary {
	summary := m.summary(" end=%d%s", m.End, mention("start", m.Start))
	if m.Resend {
		summary.Detail += " resend"
	}
	if m.HasReaders {
		summary.Detail += " readers"
	}
	summary.Offsets = traced(m.LeaderEpoch, min(m.last, m.End), m.End)
	return summary
}

// mention leaves out an offset that is 0 in a log which has never lost a record.
func mention(name string, offset batch.Offset) string {
	if offset == 0 {
		return ""
	}
	return fmt.Sprintf(" %s=%d", name, offset)
}
