// Package fault names the faults that can be caused in a running cluster, and carries
// them to its brokers. The command line, the HTTP port and the root package share it.
package fault

import "github.com/troupe/troupe/bus"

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

// Fault is a request for one, and also how one that is in force is listed.
type Fault struct {
	Action Action `json:"action"`
	// Broker is the one that suffers it, or that sends what is cut, delayed or dropped.
	// Heal, Delay, Drop and LoseProduceReply take 0 for every broker.
	Broker bus.NodeID `json:"broker,omitempty"`
	// To is the other end of a link, or 0 for every other broker.
	To bus.NodeID `json:"to,omitempty"`
	// OneWay leaves working the direction from To to Broker of a link that is cut.
	OneWay bool `json:"one_way,omitempty"`
	// Kinds are the kinds of message to delay or drop. None means all.
	Kinds   []string `json:"kinds,omitempty"`
	DelayMs int64    `json:"delay_ms,omitempty"`
	// Actor is the name of the actor to crash, such as "replica orders/0".
	Actor string `json:"actor,omitempty"`
}
