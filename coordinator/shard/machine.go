// Package shard is the runtime of a coordinator: it keeps state machines, such as
// groups, in the partitions of a compacted topic.
//
// The leader of a partition runs its shard, and the shard runs an actor for each
// machine. A machine decides at once, and changes its state as it does; the shard
// appends its records, and holds back its replies until all that it has written is
// committed. So nobody hears of a state that a failover could take back. If a
// write fails, the state is thrown away and replayed from the log.
//
// It is not a supported API; only the root package is.
package shard

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// Machine is the rules and the state that go with one key. It takes requests of
// type R, and is listed as an S. It has no goroutine, lock, clock or socket.
type Machine[R Request, S comparable] interface {
	// Replay applies a stored record. Compaction may have removed any record
	// that a later one replaced, so the order among keys means nothing.
	Replay(record batch.Record) error
	// Resume follows the replay, and any time in which requests were refused.
	// Whoever was silent until now is not to blame for it.
	Resume(step *Step)
	Serve(request R, step *Step)
	// Tick comes at, or before, a time given to Step.WakeAt. It withdraws them
	// all, so the machine must ask again for what it still needs.
	Tick(step *Step)
	// Sweep comes every Options.SweepInterval.
	Sweep(step *Step)
	// TopicsDeleted says that the catalog has lost a topic.
	TopicsDeleted(step *Step)
	// Summary reports false if the machine holds nothing, and may be dropped.
	Summary() (summary S, exists bool)
	// Size is about the bytes that the machine holds. It is asked after each step.
	Size() int
	// Close fails every request that the machine has parked.
	Close(err error)
}

// Request is something asked of one machine.
type Request interface {
	Key() string
	// MayWrite is false for a request that can be served while nothing commits.
	MayWrite() bool
	// Fail answers the request, unless it has been answered.
	Fail(err error)
}

// Step is one event in a machine's life: what it may know, and what it decided.
type Step struct {
	Now     time.Time
	Catalog *catalog.Catalog
	// Epoch is the leader epoch of the machine's partition.
	Epoch batch.LeaderEpoch
	// Full means that the machine may grow by no more than Room.
	Full bool
	Room int

	// Records go into one batch, so they are stored all together or not at all,
	// unless MayCut says otherwise.
	Records []batch.Record
	// cuts are the records with which a new batch may begin, in order.
	cuts []int
	// Replies are called with nil once the records, and all before them, are
	// committed; or with the reason why that will never be known.
	Replies []func(error)
	// Final means that clients act on the replies for good, so that one from a deposed
	// coordinator would do harm. With no records to commit, they wait for a roll call.
	Final bool
	// Decisions are announced along with the replies.
	Decisions []bus.Decision
	// Wake is the earliest time that was asked for, or zero.
	Wake time.Time

	overLimit *refusal.Error
}

// Store writes a record. A nil value deletes the key.
func (s *Step) Store(key, value []byte) {
	s.Records = append(s.Records, batch.Record{Key: key, Value: value})
}

// MayCut says that the records so far make sense without those that follow.
func (s *Step) MayCut() { s.cuts = append(s.cuts, len(s.Records)) }

// Decide announces something that the machine chose to do, and why. The caller may
// add to the result until the next call.
func (s *Step) Decide(kind, cause, format string, args ...any) *bus.Decision {
	s.Decisions = append(s.Decisions, bus.Decision{Kind: kind, Cause: cause, Summary: bus.Summary{Detail: fmt.Sprintf(format, args...)}})
	return &s.Decisions[len(s.Decisions)-1]
}

// WakeAt asks for a Tick no later than a time.
func (s *Step) WakeAt(at time.Time) {
	if s.Wake.IsZero() || at.Before(s.Wake) {
		s.Wake = at
	}
}

// Due reports whether a deadline has come, and asks to be woken for it if not.
func (s *Step) Due(deadline time.Time) bool {
	if s.Now.Before(deadline) {
		s.WakeAt(deadline)
		return false
	}
	return true
}

// Caller waits for one answer. Only the first that it is given counts.
type Caller[T any] struct {
	// Reply runs on any goroutine, and must not block. Its error has a Kafka code.
	Reply    func(T, error)
	answered atomic.Bool
}

// Answer replies with a result or a refusal, once the step is committed.
func (c *Caller[T]) Answer(step *Step, result T, refusal error) {
	step.Replies = append(step.Replies, func(err error) {
		switch {
		case err != nil:
			c.Fail(err)
		case !c.answered.Swap(true):
			c.Reply(result, refusal)
		}
	})
}

// Reject is Answer without a result.
func (c *Caller[T]) Reject(step *Step, refusal error) {
	var nothing T
	c.Answer(step, nothing, refusal)
}

// Fail replies at once, with no result.
func (c *Caller[T]) Fail(err error) {
	if !c.answered.Swap(true) {
		var nothing T
		c.Reply(nothing, err)
	}
}

// Client is who sent a request. Host begins with a slash, as Java spells an address.
type Client struct {
	ID, Host string
	// Principal is set only where a coordinator must apply ACLs itself. No report shows it.
	Principal access.Principal `json:"-"`
}

func (c Client) String() string {
	return fmt.Sprintf("client %.200q at %s", c.ID, strings.TrimPrefix(c.Host, "/"))
}
