package replica

import (
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

const (
	// pushBytes is the most that a push carries, unless one batch is larger.
	pushBytes = 256 << 10
	// maxPushes bounds a follower's unanswered pushes, as bus.StreamWindow does
	// their bytes. Past it, small batches wait and then travel together.
	maxPushes = 32
)

// progress is what a leader knows of one follower, in one leader epoch.
type progress struct {
	id catalog.BrokerID
	// epoch is the broker epoch whose greeting we accepted, or 0 before that.
	epoch catalog.BrokerEpoch
	// end is how much of our log the follower has stored, or NoOffset.
	end batch.Offset
	// acknowledged is end as far as acks have shown it. A greeting will not do: only
	// a push has the follower record our epoch, once it has reached its start.
	acknowledged batch.Offset
	// committedBefore is the high watermark as of this run's first greeting.
	committedBefore batch.Offset
	// movedAt is when end last changed.
	movedAt time.Time
	// start is the follower's start offset, by its last ack.
	start batch.Offset
	// watermark is the follower's, by its last ack. It is NoOffset when we want
	// a sign of life: after a greeting, and after an exit from the ISR.
	watermark batch.Offset
	// rollCall is the latest that it has answered.
	rollCall RollCall
	// hasReaders is as of its last ack, and told is the watermark that our last push gave it.
	hasReaders bool
	told       batch.Offset

	// next is where the next push starts. Those in [end, next) are unanswered.
	next        batch.Offset
	round       Round
	unanswered  []sentPush
	bytesOnWire int
	allowance   allowance
	// pushedAt is when anything was last sent; probing, that a probe is unanswered.
	pushedAt time.Time
	probing  bool

	// caughtUpAt is the latest time at which our log held nothing that the
	// follower now has not. Under steady writes it never holds our very end, so
	// we note a target, and credit the time of that once it is reached.
	caughtUpAt time.Time
	target     batch.Offset
	targetAt   time.Time
}

type sentPush struct {
	end   batch.Offset
	bytes int
}

func (p *progress) greeted() bool { return p.epoch != 0 }

// responsive reports whether the follower has acked since we had cause to doubt it.
func (p *progress) responsive() bool { return p.watermark != batch.NoOffset }

// doubt keeps a follower that has left the ISR from returning on its old acks.
func (p *progress) doubt() { p.watermark = batch.NoOffset }

// begin starts from an accepted greeting.
func (p *progress) begin(epoch catalog.BrokerEpoch, end, committed, leaderEnd batch.Offset, now time.Time) {
	p.epoch, p.start, p.end, p.watermark = epoch, 0, end, batch.NoOffset
	p.acknowledged, p.committedBefore = batch.NoOffset, committed
	p.target, p.targetAt = leaderEnd, now
	p.rewind()
}

// rewind gives up on the unanswered pushes.
func (p *progress) rewind() {
	p.round++
	p.next, p.unanswered, p.bytesOnWire = p.end, nil, 0
}

func (p *progress) hasRoom() bool {
	return p.bytesOnWire < bus.StreamWindow && len(p.unanswered) < maxPushes
}

func (p *progress) sent(end batch.Offset, bytes int) {
	p.next = end
	p.bytesOnWire += bytes
	p.unanswered = append(p.unanswered, sentPush{end: end, bytes: bytes})
}

// stored notes that the follower has the log up to end.
func (p *progress) stored(end batch.Offset) {
	p.end = max(p.end, end)
	p.next = max(p.next, p.end)
	answered := 0
	for ; answered < len(p.unanswered) && p.unanswered[answered].end <= p.end; answered++ {
		p.bytesOnWire -= p.unanswered[answered].bytes
	}
	p.unanswered = append(p.unanswered[:0], p.unanswered[answered:]...)
}

// observe compares the follower with our log. It is called when either moves.
func (p *progress) observe(leaderEnd batch.Offset, now time.Time) {
	switch {
	case p.end >= leaderEnd:
		p.caughtUpAt = now
	case p.greeted() && p.end >= p.target:
		p.caughtUpAt = p.targetAt
	default:
		return
	}
	p.target, p.targetAt = leaderEnd, now
}

// lag is for how long the follower has been behind.
func (p *progress) lag(leaderEnd batch.Offset, now time.Time) time.Duration {
	if p.end >= leaderEnd {
		return 0
	}
	return now.Sub(p.caughtUpAt)
}
