package bus

// Backlog is the bytes that a node has for one peer, and that the peer has not yet
// dealt with: those that are queued, on their way, or in its mailboxes.
type Backlog struct{ Control, Data int64 }

// Backlogs returns the backlog for each peer, this node included.
func (n *Node) Backlogs() map[NodeID]Backlog {
	backlogs := map[NodeID]Backlog{}
	for id, peer := range *n.peers.Load() {
		backlogs[id] = Backlog{Control: peer.lanes[controlLane].outbox.backlog(), Data: peer.lanes[dataLane].outbox.backlog()}
	}
	return backlogs
}

func (o *outbox) backlog() (bytes int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, queue := range o.streams {
		for _, message := range queue.messages {
			bytes += int64(message.frame.size - message.frame.offset)
		}
	}
	if o.limit > 0 {
		bytes += int64(o.sent - (o.limit - creditBytes))
	}
	return bytes
}
