package shard

import (
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// machineCost is about what a machine and its actor hold beside Machine.Size.
	machineCost = 4 << 10
	// leastCeiling is a size that any machine which exists may reach.
	leastCeiling = 64 << 10
)

// room is the memory of a runtime's machines. Once it is full no machine is made,
// but those that exist may still double, as they need to when their clients restart.
// A replay is never refused, so a broker that takes over a shard may be overfull.
type room struct {
	used atomic.Int64
	// warnedAt is the Unix second in which a refusal was last announced.
	warnedAt atomic.Int64
}

// share is one machine's part of a room.
type share struct{ size, ceiling int }

// offer tells a step how far its machine may grow.
func (r *room) offer(s *share, limit int64, step *Step) {
	step.Full, step.Room = r.used.Load() >= limit, s.ceiling-s.size
}

// settle notes what a step has left a machine holding, which is 0 if it is gone.
func (r *room) settle(s *share, size int, full bool) {
	r.used.Add(int64(size - s.size))
	if s.size = size; size > 0 && (!full || s.ceiling == 0) {
		s.ceiling = max(s.ceiling, 2*size, leastCeiling)
	}
}

// announce adds a step's refusal to its decisions, but only one a second, or a
// client could fill the log.
func (r *room) announce(step *Step) {
	if now := step.Now.Unix(); step.overLimit != nil && r.warnedAt.Swap(now) != now {
		step.Decisions = append(step.Decisions, bus.Decision{
			Kind: "limit", Level: slog.LevelWarn, Cause: step.overLimit.Message,
			Summary: bus.Summary{Detail: fmt.Sprint("a request was refused with ", step.overLimit.Code.Message)},
		})
	}
}

// CheckGrowth refuses to let the machine grow by that many bytes, if it may not.
func (s *Step) CheckGrowth(bytes int) error {
	if s.Full && bytes > max(s.Room, 0) {
		return s.OverLimit(kerr.PolicyViolation, "the coordinator is full; delete what is not needed, or raise troupe.coordinator.max.bytes")
	}
	return nil
}

// OverLimit returns a refusal, and tells the operator: few replies can carry its words.
func (s *Step) OverLimit(code *kerr.Error, format string, args ...any) error {
	s.overLimit = &refusal.Error{Code: code, Message: fmt.Sprintf(format, args...)}
	return s.overLimit
}
