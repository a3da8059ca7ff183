package fault

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
)

const (
	// maxVoters is the most brokers that vote on metadata.
	maxVoters = 5
	// The pause between two looks grows, since a large log may take long to catch up.
	firstLook, lastLook = 2 * time.Millisecond, 100 * time.Millisecond
)

// metadataKinds are the kinds of message on which fencing and registration depend.
var metadataKinds = []string{"raft", "heartbeat", "command", "outcome"}

// settle waits until nothing is awaited. It looks at the faults anew each time, since
// someone else may cause another meanwhile.
func (c cluster) settle(ctx context.Context, f Fault) error {
	for pause := firstLook; ; pause = min(pause+pause/2, lastLook) {
		awaited := c.awaited()
		if awaited == "" {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
			c.refresh(ctx)
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%v, but %s: %w", f, awaited, context.Cause(ctx))
		}
	}
}

// awaited names something that is bound to happen and has not, or is "". Nothing is bound
// to happen unless a metadata quorum can be counted on.
func (c cluster) awaited() string {
	faults, all, answering := c.inForce(), c.brokers(), c.answering().brokers()
	suffers := func(id bus.NodeID, actions ...Action) bool {
		return slices.ContainsFunc(faults, func(f Fault) bool { return f.Broker == id && slices.Contains(actions, f.Action) })
	}
	voting := slices.DeleteFunc(slices.Clone(answering), func(id bus.NodeID) bool { return suffers(id, Kill, LosePower, Pause) })
	if 2*(len(all)-len(voting)) >= min(len(all), maxVoters) || slices.ContainsFunc(faults, Fault.hindersMetadata) {
		return ""
	}

	var witnesses []BrokerStatus
	for _, p := range c {
		for _, status := range p.state.Brokers {
			if slices.Contains(voting, status.ID) {
				witnesses = append(witnesses, status)
			}
		}
	}
	for _, witness := range witnesses {
		if witness.Epoch == 0 && !suffers(witness.ID, StopReplicas) {
			return fmt.Sprintf("%v does not serve yet", witness.ID)
		}
	}
	whole := len(answering) == len(all) && !slices.ContainsFunc(faults, func(f Fault) bool { return f.Action != LoseProduceReply })
	for _, witness := range witnesses {
		for id := range witness.Active {
			// A broker that was paused has no say, and is left to its session.
			if suffers(id, Kill, LosePower) || suffers(id, StopReplicas) && !suffers(id, Pause) {
				return fmt.Sprintf("%v is not fenced yet", id)
			}
		}
		for _, other := range witnesses {
			if other.Epoch != 0 && witness.Active[other.ID] != other.Epoch {
				return fmt.Sprintf("%v is still fenced", other.ID)
			}
		}
		if whole && witness.OutOfSync != "" {
			return witness.OutOfSync + " is not in sync yet"
		}
	}
	return ""
}

func (f Fault) hindersMetadata() bool {
	return slices.Contains([]Action{Cut, Delay, Drop}, f.Action) &&
		(len(f.Kinds) == 0 || slices.ContainsFunc(f.Kinds, func(kind string) bool { return slices.Contains(metadataKinds, kind) }))
}
