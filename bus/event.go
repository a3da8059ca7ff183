package bus

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"
)

// Summary is what matters about a message or a decision. It never holds a
// record's key or value, or a secret.
type Summary struct {
	// About names what it concerns, such as a topic and a partition.
	About map[string]string `json:"about,omitempty"`
	// Also has what it concerns several of, which About cannot name.
	Also   []Mention `json:"also,omitempty"`
	Detail string    `json:"detail,omitempty"`
	// Heartbeat marks traffic that flows even when nothing happens.
	Heartbeat bool `json:"heartbeat,omitempty"`
	// Dropped marks a message that a fault kept from being sent.
	Dropped bool `json:"dropped,omitempty"`

	// These say in numbers what Detail says in words, for the steps of a write.
	Write   *Write   `json:"write,omitempty"`
	Offsets *Offsets `json:"offsets,omitempty"`
}

// Mention is a name in a role, which is one that About could have as a key.
type Mention struct {
	Role string `json:"role"`
	Name string `json:"name"`
	// Partitions is empty if it is the whole of a topic that is meant.
	Partitions []int32 `json:"partitions,omitempty"`
}

// WriteID ties together a batch's request, append and reply on one broker. It is 0 for a
// batch that came while nobody watched.
type WriteID int64

// Write marks an event of one batch.
type Write struct {
	ID WriteID `json:"id"`
	// Acks is "0", "1" or "all". A reply has none, and only a refusal has an Error.
	Acks  string `json:"acks,omitempty"`
	Error string `json:"error,omitempty"`
}

// Offsets are those from From up to, and without, To.
type Offsets struct {
	LeaderEpoch int32 `json:"leader_epoch"`
	From        int64 `json:"from"`
	To          int64 `json:"to"`
	// Followers are, for an append, all that there are, and for a watermark, those that have acked it.
	Followers []NodeID `json:"followers,omitempty"`
}

// Event is one line of a trace: a message, or a decision with its cause.
type Event struct {
	Time time.Time `json:"time"`
	// Broker is where the event was seen.
	Broker NodeID `json:"broker"`
	From   string `json:"from"`
	// To is empty for a decision, and for a step that a broker takes alone.
	To   string `json:"to,omitempty"`
	Kind string `json:"kind"`
	Summary
	Cause string `json:"cause,omitempty"`
	// Missed is set for KindMissed.
	Missed *Missed `json:"missed,omitempty"`
}

// KindMissed marks a hole in a trace.
const KindMissed = "missed"

// Missed counts the events of a broker that are missing since the last such count.
type Missed struct {
	Count int64 `json:"count"`
	// Exact is false if there may be more, which nobody could count.
	Exact bool `json:"exact"`
}

func (e *Event) encode() []byte {
	encoded, err := json.Marshal(e)
	if err != nil {
		panic(fmt.Sprintf("cannot encode a %s event: %v", e.Kind, err))
	}
	return encoded
}

const (
	// maxText holds the longest name that Kafka allows.
	maxText = 32 << 10
	// maxMentionBytes bounds Also.
	maxMentionBytes = 128 << 10
)

// fit cuts what a client has made too long, and returns about how much memory is left in use.
func (e *Event) fit() (size int) {
	const eventBytes, mentionBytes, partitionBytes = 512, 64, 5
	for i, mention := range e.Also {
		if size += mentionBytes + len(mention.Name) + partitionBytes*len(mention.Partitions); size > maxMentionBytes {
			e.Detail = fmt.Sprintf("%s (%d more names are left out)", e.Detail, len(e.Also)-i)
			e.Also, size = append([]Mention(nil), e.Also[:i]...), maxMentionBytes
			break
		}
	}
	cut := func(text string) string {
		if len(text) > maxText {
			text = text[:maxText] + "…"
		}
		size += len(text)
		return text
	}
	e.Detail, e.Cause = cut(e.Detail), cut(e.Cause)
	for role, name := range e.About {
		if short := cut(name); len(short) != len(name) {
			e.About = maps.Clone(e.About) // A decision's is kept, and logged.
			e.About[role] = short
		}
	}
	return eventBytes + size
}
