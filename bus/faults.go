package bus

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Impairment is something wrong with a node's links.
type Impairment struct {
	// Peer is the other end, or 0 for every node.
	Peer NodeID
	// Mute loses all that is sent to the peer, and Deaf all that comes from it, the
	// lanes' beats included. Neither touches what a node sends itself.
	Mute, Deaf bool
	// Drop loses, and Delay holds, each message to the peer that is of one of Kinds, or
	// of any kind if there are none.
	Drop  bool
	Delay time.Duration
	Kinds []string
}

// impairments is nil for a node whose links are sound.
type impairments []Impairment

// Impair replaces the node's impairments. With none it heals. A delayed message
// leaves at once if no delay applies to it any more.
func (n *Node) Impair(all ...Impairment) {
	if len(all) == 0 {
		n.impairments.Store(nil)
	} else {
		n.impairments.Store(new(impairments(all)))
	}
	n.releaseHealed()
}

func (n *Node) releaseHealed() {
	n.delayed.release(func(held *delayedMessage) bool {
		_, delay := n.impairments.Load().fate(held.lane.peer.id, held.message.frame.kind)
		return delay == 0
	})
}

func (all *impairments) cut(p *peer) (mute, deaf bool) {
	if all == nil || p.id == p.node.id {
		return false, false
	}
	for _, one := range *all {
		if one.Peer == 0 || one.Peer == p.id {
			mute, deaf = mute || one.Mute, deaf || one.Deaf
		}
	}
	return mute, deaf
}

func (all *impairments) fate(to NodeID, kind string) (dropped bool, delay time.Duration) {
	if all == nil {
		return false, 0
	}
	for _, one := range *all {
		if (one.Peer == 0 || one.Peer == to) && (len(one.Kinds) == 0 || slices.Contains(one.Kinds, kind)) {
			dropped, delay = dropped || one.Drop, max(delay, one.Delay)
		}
	}
	return dropped, delay
}

// Drop loses each outgoing message for which lose returns true. Nil heals.
func (n *Node) Drop(lose func(to NodeID, message Message) bool) {
	if lose == nil {
		n.drop.Store(nil)
		return
	}
	n.drop.Store(&lose)
}

// Gate pauses the node while it is shut: nothing leaves it, what comes waits in its
// connections, and it tells no peer that it is there. Its trace goes on.
func (n *Node) Gate() *Gate { return &n.gate }

// Kinds lists the kinds of message that the node takes, sorted.
func (n *Node) Kinds() []string { return slices.Sorted(maps.Keys(n.handlers)) }

// delayLine holds a node's delayed messages. As a lane's queue does, it loses those
// that would take it past maxQueuedBytes.
type delayLine struct {
	mu sync.Mutex
	// held is in the order of falling due, and otherwise of sending.
	held     []*delayedMessage
	resident int
	timer    *time.Timer
}

type delayedMessage struct {
	due     time.Time
	lane    *lane
	stream  Stream
	message *outgoing
}

func (d *delayLine) add(delayed *delayedMessage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.resident > 0 && d.resident+delayed.message.resident > maxQueuedBytes {
		return
	}
	d.resident += delayed.message.resident
	at, _ := slices.BinarySearchFunc(d.held, delayed.due, func(held *delayedMessage, due time.Time) int {
		if held.due.After(due) {
			return 1
		}
		return -1
	})
	if d.held = slices.Insert(d.held, at, delayed); at == 0 {
		d.setTimerLocked()
	}
}

func (d *delayLine) setTimerLocked() {
	if d.timer != nil {
		d.timer.Stop()
	}
	if len(d.held) > 0 {
		d.timer = time.AfterFunc(time.Until(d.held[0].due), d.releaseDue)
	}
}

func (d *delayLine) releaseDue() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for now := time.Now(); len(d.held) > 0 && !d.held[0].due.After(now); {
		d.sendLocked(d.held[0])
		d.held[0], d.held = nil, d.held[1:]
	}
	d.setTimerLocked()
}

// release sends early the messages that are chosen.
func (d *delayLine) release(chosen func(*delayedMessage) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var kept []*delayedMessage
	for _, held := range d.held {
		if chosen(held) {
			d.sendLocked(held)
		} else {
			kept = append(kept, held)
		}
	}
	d.held = kept
	d.setTimerLocked()
}

func (d *delayLine) sendLocked(held *delayedMessage) {
	d.resident -= held.message.resident
	held.lane.queue(held.stream, held.message)
}
