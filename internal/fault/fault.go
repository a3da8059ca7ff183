// Package fault names the faults that can be caused in a running cluster, and carries
// them to its brokers. The command line, the HTTP port and the root package share it.
package fault

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/nearest"
)

// Action is what a request does.
type Action string

// The actions.
const (
	Kill             Action = "kill"
	Restart          Action = "restart"
	Pause            Action = "pause"
	Resume           Action = "resume"
	LosePower        Action = "lose-power"
	StopReplicas     Action = "stop-replicas"
	Cut              Action = "cut"
	Delay            Action = "delay"
	Drop             Action = "drop"
	LoseProduceReply Action = "lose-produce-reply"
	Crash            Action = "crash"
	Heal             Action = "heal"
)

// MaxDelay is the longest that a message can be held.
const MaxDelay = 10 * time.Minute

// Fault is a request for one, and also how one that is in force is listed.
type Fault struct {
	Action Action `json:"action"`
	// Broker is the one that suffers it, or that sends what is cut, delayed or dropped.
	// Heal, Delay, Drop and LoseProduceReply take 0 for every broker.
	Broker bus.NodeID `json:"broker,omitempty"`
	// To is the other end of a link, or 0 for every broker. A broker is never cut off from itself.
	To bus.NodeID `json:"to,omitempty"`
	// OneWay leaves working the direction from To to Broker of a link that is cut.
	OneWay bool `json:"one_way,omitempty"`
	// Kinds are the kinds of message to delay or drop. None means all.
	Kinds   []string `json:"kinds,omitempty"`
	DelayMs int64    `json:"delay_ms,omitempty"`
	// Actor is the name of the actor to crash, such as "replica orders/0".
	Actor string `json:"actor,omitempty"`
}

// ErrNotAllowed is the answer of a broker that takes no faults.
var ErrNotAllowed = errors.New("faults are not allowed there; start troupe serve with --allow-faults")

// BadRequest is a fault that cannot be caused as it stands. Nothing was done.
type BadRequest string

func (b BadRequest) Error() string { return string(b) }

// BadRequestf formats a BadRequest.
func BadRequestf(format string, args ...any) error { return BadRequest(fmt.Sprintf(format, args...)) }

// fields lists what each action takes beside a broker, and what of all that it needs.
var fields = map[Action]struct{ takes, needs string }{
	Kill: {needs: "broker"}, Restart: {needs: "broker"}, Pause: {needs: "broker"}, Resume: {needs: "broker"},
	LosePower: {needs: "broker"}, StopReplicas: {needs: "broker"},
	Cut:              {takes: "to one_way", needs: "broker"},
	Delay:            {takes: "to kinds delay_ms", needs: "delay_ms"},
	Drop:             {takes: "to kinds"},
	Crash:            {takes: "actor", needs: "broker actor"},
	LoseProduceReply: {}, Heal: {},
}

// check finds what is wrong with a fault in any cluster.
func (f Fault) check() error {
	allowed, known := fields[f.Action]
	if !known {
		return Unknown("fault", f.Action, slices.Collect(maps.Keys(fields)))
	}
	given := map[string]bool{
		"broker": f.Broker != 0, "to": f.To != 0, "one_way": f.OneWay, "kinds": len(f.Kinds) > 0, "delay_ms": f.DelayMs != 0, "actor": f.Actor != "",
	}
	for _, field := range slices.Sorted(maps.Keys(given)) {
		switch {
		case given[field] && field != "broker" && !slices.Contains(strings.Fields(allowed.takes), field):
			return BadRequestf("%s takes no %q; leave it out", f.Action, field)
		case !given[field] && slices.Contains(strings.Fields(allowed.needs), field):
			return BadRequestf("%s needs %q", f.Action, field)
		}
	}
	switch {
	case f.DelayMs < 0 || f.DelayMs > MaxDelay.Milliseconds():
		return BadRequestf("cannot delay messages by %d ms; choose from 1 ms to %.0f minutes", f.DelayMs, MaxDelay.Minutes())
	case f.Action == Cut && f.To == f.Broker:
		return BadRequestf("%v cannot be cut off from itself; name another broker", f.Broker)
	case len(f.Kinds) > maxKinds || len(f.Actor)+len(strings.Join(f.Kinds, "")) > maxNameBytes:
		return BadRequestf("a fault takes at most %d kinds, and %d KiB of names", maxKinds, maxNameBytes>>10)
	}
	return nil
}

const (
	maxKinds = 100
	// maxNameBytes has room for the actor of a group with the longest of ids.
	maxNameBytes = 256 << 10
)

// Unknown is the BadRequest for a name that is not among those known.
func Unknown[T ~string](noun string, name T, known []T) error {
	names := make([]string, len(known))
	for i, one := range known {
		names[i] = string(one)
	}
	return BadRequest(nearest.Unknown(noun, string(name), names).Error())
}

// String says what the fault has done, such as "broker 1 is killed".
func (f Fault) String() string {
	from, to := orEvery(f.Broker, "every broker"), orEvery(f.To, "every broker")
	messages := "every message"
	if len(f.Kinds) > 0 {
		messages = "every " + strings.Join(f.Kinds, " or ") + " message"
	}
	switch f.Action {
	case Kill:
		return from + " is killed"
	case Restart:
		return from + " is restarted"
	case Pause:
		return from + " is paused"
	case Resume:
		return from + " is resumed"
	case LosePower:
		return from + " has lost power"
	case StopReplicas:
		return from + " has its replicas stopped, and still votes"
	case Cut:
		if to = orEvery(f.To, "every other broker"); f.OneWay {
			return fmt.Sprintf("the link from %s to %s is cut, in that direction only", from, to)
		}
		return fmt.Sprintf("the link between %s and %s is cut", from, to)
	case Delay:
		return fmt.Sprintf("%s from %s to %s is delayed by %v", messages, from, to, time.Duration(f.DelayMs)*time.Millisecond)
	case Drop:
		return fmt.Sprintf("%s from %s to %s is dropped", messages, from, to)
	case LoseProduceReply:
		return fmt.Sprintf("the next Produce reply of %s will be lost", orEvery(f.Broker, "any broker"))
	case Crash:
		return fmt.Sprintf("the actor %q of %s is crashed", f.Actor, from)
	case Heal:
		return from + " is healed"
	}
	return string(f.Action)
}

func orEvery(broker bus.NodeID, every string) string {
	if broker == 0 {
		return every
	}
	return broker.String()
}
