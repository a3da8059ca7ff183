package troupe

import (
	"context"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/fault"
)

// Every stands for every broker, where a fault says that it may.
const Every = 0

// Kill stops a broker as SIGKILL would stop its process. Its connections break, new
// ones are refused, and its files stay as they are. Kill returns once the other brokers
// have fenced it.
func (c *Cluster) Kill(ctx context.Context, broker int) error {
	return c.cause(ctx, broker, Every, fault.Fault{Action: fault.Kill})
}

// LosePower is Kill, and also takes from the broker's files whatever it had not synced.
// When it restarts it knows that it may have lost data.
func (c *Cluster) LosePower(ctx context.Context, broker int) error {
	return c.cause(ctx, broker, Every, fault.Fault{Action: fault.LosePower})
}

// StopReplicas is Kill for all of a broker but its vote on metadata, as if the controllers
// ran on machines of their own. So two of three brokers can be down, and the in-sync
// replicas still shrink.
func (c *Cluster) StopReplicas(ctx context.Context, broker int) error {
	return c.cause(ctx, broker, Every, fault.Fault{Action: fault.StopReplicas})
}

// Restart starts a broker again from its files, on the same port. One that is serving first
// stops as on SIGTERM. Restart returns once it serves and, if no other fault is in force,
// every replica is in sync.
func (c *Cluster) Restart(ctx context.Context, broker int) error {
	return c.cause(ctx, broker, Every, fault.Fault{Action: fault.Restart})
}

// Pause freezes a broker as SIGSTOP would: its connections stay open, and nothing comes
// from it. Pause returns at once, and the others fence it after broker.session.timeout.ms.
func (c *Cluster) Pause(ctx context.Context, broker int) error {
	return c.cause(ctx, broker, Every, fault.Fault{Action: fault.Pause})
}

// Resume lets a paused broker go on, and returns as Restart does. It fails for one that is not paused.
func (c *Cluster) Resume(ctx context.Context, broker int) error {
	return c.cause(ctx, broker, Every, fault.Fault{Action: fault.Resume})
}

// Cut loses all that passes between two brokers, until Heal. The other may be Every.
// Clients still reach both.
func (c *Cluster) Cut(ctx context.Context, broker, other int) error {
	return c.cause(ctx, broker, other, fault.Fault{Action: fault.Cut})
}

// CutOneWay is Cut for one direction.
func (c *Cluster) CutOneWay(ctx context.Context, from, to int) error {
	return c.cause(ctx, from, to, fault.Fault{Action: fault.Cut, OneWay: true})
}

// Drop loses the messages between brokers that are of these kinds, such as "push" or "ack",
// or with none of any kind, until Heal. Either end may be Every.
func (c *Cluster) Drop(ctx context.Context, from, to int, kinds ...string) error {
	return c.cause(ctx, from, to, fault.Fault{Action: fault.Drop, Kinds: kinds})
}

// Delay is like Drop, but holds each message for a time, from 1 ms to 10 minutes.
func (c *Cluster) Delay(ctx context.Context, from, to int, delay time.Duration, kinds ...string) error {
	if delay < time.Millisecond {
		return fault.BadRequestf("cannot delay messages by %v; choose 1ms or more", delay)
	}
	return c.cause(ctx, from, to, fault.Fault{Action: fault.Delay, DelayMs: delay.Milliseconds(), Kinds: kinds})
}

// LoseProduceReply makes a broker carry out its next Produce request, and then close the
// connection in place of the reply. With Every it is whichever broker replies first.
func (c *Cluster) LoseProduceReply(ctx context.Context, broker int) error {
	return c.cause(ctx, broker, Every, fault.Fault{Action: fault.LoseProduceReply})
}

// Crash makes one of a broker's actors panic, such as "replica orders/0" or "controller",
// after the messages that it already has. Its supervisor restarts it.
func (c *Cluster) Crash(ctx context.Context, broker int, actor string) error {
	return c.cause(ctx, broker, Every, fault.Fault{Action: fault.Crash, Actor: actor})
}

// Heal ends every fault, and returns once every broker serves and every replica is in sync.
func (c *Cluster) Heal(ctx context.Context) error {
	return c.cause(ctx, Every, Every, fault.Fault{Action: fault.Heal})
}

// Faults describes those that are in force, for people to read.
func (c *Cluster) Faults(ctx context.Context) ([]string, error) {
	if c.closed.Load() {
		return nil, errClosed
	}
	faults, err := fault.List(c.process.WithCredentials(ctx), c.BusAddr())
	var descriptions []string
	for _, f := range faults {
		descriptions = append(descriptions, f.String())
	}
	return descriptions, err
}

// Leader returns the broker that leads a partition. It waits while there is none, or while
// that one is down or paused.
func (c *Cluster) Leader(ctx context.Context, topic string, partition int) (broker int, err error) {
	leader, err := c.process.Leader(ctx, topic, partition)
	return int(leader), err
}

// cause goes over the bus, so that a test and the command line do the very same thing.
func (c *Cluster) cause(ctx context.Context, broker, to int, f fault.Fault) error {
	if c.closed.Load() {
		return errClosed // The port may be another cluster's by now.
	}
	if f.Broker, f.To = bus.NodeID(broker), bus.NodeID(to); int(f.Broker) != broker || int(f.To) != to {
		return fault.BadRequestf("a broker's id is from 1 to %d", len(c.Addrs()))
	}
	return fault.Cause(c.process.WithCredentials(ctx), c.BusAddr(), f)
}
