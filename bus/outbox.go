package bus

import (
	"slices"
	"sync"
	"time"
)

const (
	// creditBytes is how much of a lane's traffic may be on its way to a peer,
	// or waiting in that peer's mailboxes.
	creditBytes = 4 << 20
	// leastPiece is the least that is worth splitting off a message to fill an envelope.
	leastPiece = 32
	// maxSplit is how many messages may be in pieces at once. The receiver keeps
	// their pieces outside the credit, which would otherwise never let a message
	// larger than itself be finished.
	maxSplit = 4
	// maxQueuedBytes bounds the memory that a lane's queue holds. A single
	// larger message is let into an empty queue.
	maxQueuedBytes = 16 << 20
	// queuedOverhead is about what a queued message costs beside its bytes.
	queuedOverhead = 192
	// staleAfter is how long a queue waits for credit. By then its senders have
	// given up on the peer, or will start afresh with it.
	staleAfter = 3 * time.Second
)

type outgoing struct {
	frame  frame // offset is how much has been sent
	header []byte
	body   Body
	// resident is the memory that the message holds while it is queued.
	resident int
}

type streamQueue struct {
	name     Stream
	messages []*outgoing
}

// outbox is one lane's queue to one peer, and its credit. Any goroutine may add
// to it; only the lane's sender packs.
type outbox struct {
	mu      sync.Mutex
	streams map[Stream]*streamQueue
	// turns holds the streams that have something to send, next first.
	turns []*streamQueue
	// split counts the messages that are partly sent. While it is maxSplit, the
	// streams that would start another wait in deferred.
	split    int
	deferred []*streamQueue
	resident int
	nextID   uint64

	sent position
	// limit is the position up to which we may send. It is 0 until the peer
	// shows that it is listening, so nothing is lost while a link comes up.
	limit position
	// blockedSince is when the queue was first found waiting for credit.
	blockedSince time.Time
}

// add queues a message, or reports that there is no room for it.
func (o *outbox) add(stream Stream, message *outgoing) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.resident > 0 && o.resident+message.resident > maxQueuedBytes {
		return false
	}
	queue := o.streams[stream]
	if queue == nil {
		if o.streams == nil {
			o.streams = make(map[Stream]*streamQueue)
		}
		queue = &streamQueue{name: stream}
		o.streams[stream] = queue
		o.turns = append(o.turns, queue)
	}
	o.nextID++
	message.frame.id = o.nextID
	o.resident += message.resident
	queue.messages = append(queue.messages, message)
	return true
}

// grant takes the receiver's report, and says whether it unblocks the queue.
func (o *outbox) grant(freed position) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	blocked := len(o.turns) > 0 && o.sent >= o.limit
	o.limit = freed + creditBytes
	return blocked && o.sent < o.limit
}

func (o *outbox) position() position {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sent
}

// dropIfStale empties a queue that has had no credit for too long.
func (o *outbox) dropIfStale(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case len(o.turns) == 0 || o.sent < o.limit:
		o.blockedSince = time.Time{}
	case o.blockedSince.IsZero():
		o.blockedSince = now
	case now.Sub(o.blockedSince) > staleAfter:
		o.streams, o.turns, o.deferred = nil, nil, nil
		o.split, o.resident, o.blockedSince = 0, 0, time.Time{}
		o.sent++ // The gap makes the receiver discard its pieces.
	}
}

// pack appends frames to an envelope until it is full, or the queue or the
// credit is used up. It never waits for more. Bodies are read outside the lock,
// since one may have to come from disk.
func (o *outbox) pack(envelope []byte) []byte {
	for {
		message, piece, ok := o.nextPiece(envelopeBytes - len(envelope))
		if !ok {
			return envelope
		}
		start := len(envelope)
		envelope = piece.appendTo(envelope)
		at := len(envelope)
		envelope = slices.Grow(envelope, piece.length)[:at+piece.length]
		if message.readAt(envelope[at:], piece.offset) != nil {
			// An empty piece that fits nowhere makes the receiver discard the others.
			piece.offset, piece.length = piece.size, 0
			envelope = piece.appendTo(envelope[:start])
		}
		o.mu.Lock()
		o.sent += position(len(envelope) - start)
		o.mu.Unlock()
	}
}

// sendable reports whether there is a message to pack, and the credit for it.
func (o *outbox) sendable() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.turns) > 0 && o.sent < o.limit
}

// nextPiece takes a frame of up to room bytes from the stream whose turn it is.
func (o *outbox) nextPiece(room int) (*outgoing, frame, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.turns) > 0 && o.sent < o.limit {
		queue := o.turns[0]
		message := queue.messages[0]
		piece := message.frame
		left, fits := piece.size-piece.offset, room-piece.overhead()
		piece.length = min(left, fits)
		crowded := fits < left && piece.offset == 0 && o.split == maxSplit
		if fits < min(left, leastPiece) || crowded && left <= envelopeBytes/2 {
			break // It has the first turn in the next envelope.
		}
		o.turns[0], o.turns = nil, o.turns[1:]
		if crowded {
			o.deferred = append(o.deferred, queue)
			continue
		}
		o.takeLocked(queue, piece)
		return message, piece, true
	}
	return nil, frame{}, false
}

// takeLocked counts a piece of a stream's first message as sent.
func (o *outbox) takeLocked(queue *streamQueue, piece frame) {
	message := queue.messages[0]
	message.frame.offset += piece.length
	o.blockedSince = time.Time{}
	first, last := piece.offset == 0, message.frame.offset == piece.size
	switch {
	case first && !last:
		o.split++
	case last && !first:
		o.split--
		if len(o.deferred) > 0 {
			o.turns, o.deferred = slices.Concat(o.deferred, o.turns), nil
		}
	}
	if last {
		queue.messages[0], queue.messages = nil, queue.messages[1:]
		o.resident -= message.resident
	}
	if len(queue.messages) > 0 {
		o.turns = append(o.turns, queue)
	} else {
		delete(o.streams, queue.name)
	}
}

// readAt fills dst from the header and body, taken as one run of bytes.
func (m *outgoing) readAt(dst []byte, offset int) error {
	copied := copy(dst, m.header[min(offset, len(m.header)):])
	if copied == len(dst) {
		return nil
	}
	_, err := m.body.ReadAt(dst[copied:], int64(offset+copied-len(m.header)))
	return err
}
