package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/tests/checker"
)

// client is a script that reads as a program would. It runs as a coroutine, and so
// only while the scheduler waits for it. It asks of a broker what the gateway would.
type client struct {
	*world
	name     string
	resume   func() (struct{}, bool)
	stop     func()
	yield    func(struct{}) bool
	finished bool

	// metadata is the latest catalog that it has been told. It may be far behind.
	metadata *catalog.Catalog
	// credulousSince, if set, has it believe a broker whose catalog is older than its own,
	// back to that version. Some real clients do, and so return to a deposed leader.
	credulousSince catalog.Version
	// rack, if set, has it read from any replica, and prefer these brokers. It reads a
	// partition from its leader unless sources has another.
	rack    []catalog.BrokerID
	sources map[checker.Partition]catalog.BrokerID

	connections map[catalog.BrokerID]*connection
	readUpTo    map[checker.Partition]checker.Offset
	named       int
	// abandoned is set when it gives up on a request, which may yet be carried out.
	abandoned bool
}

// connection keeps requests in order. Those that are still in one when the client gives
// it up may arrive after those of the next.
type connection struct {
	run  *run
	free time.Duration
}

var (
	errStopped    = errors.New("the client is stopped")
	errNoAnswer   = fmt.Errorf("no answer: %w", kerr.RequestTimedOut)
	errNotRunning = fmt.Errorf("no connection: %w", kerr.BrokerNotAvailable)
)

func (w *world) spawn(name string, script func(*client)) *client {
	c := &client{world: w, name: name, metadata: w.newest, connections: map[catalog.BrokerID]*connection{}, readUpTo: map[checker.Partition]checker.Offset{}}
	c.resume, c.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if reason := recover(); reason != nil && reason != any(errStopped) {
				panic(reason)
			}
		}()
		c.yield = yield
		script(c)
		c.finished = true
	})
	w.clients = append(w.clients, c)
	w.After(0, c.wake)
	return c
}

func (w *world) stopClients() {
	for _, c := range w.clients {
		c.stop()
	}
	w.clients = nil
}

func (c *client) wake() { c.resume() }

// await returns once done is true, or patience has run out. Whatever makes it true must wake the client.
func (c *client) await(patience time.Duration, done func() bool) {
	deadline := c.Elapsed() + patience
	c.After(patience, c.wake)
	for !done() && c.Elapsed() < deadline {
		if !c.yield(struct{}{}) {
			panic(errStopped)
		}
	}
}

func (c *client) sleep(duration time.Duration) { c.await(duration, func() bool { return false }) }

func (c *client) rest() { c.sleep(c.Between(0, c.plan.pace)) }

func (c *client) mayBeCredulous() {
	if c.Chance(0.5) {
		c.credulousSince = c.metadata.Version
	}
}

func (c *client) mayHaveRack() {
	if c.Chance(0.5) {
		c.rack = []catalog.BrokerID{pick(c.Scheduler, c.machines...).id, pick(c.Scheduler, c.machines...).id}
		c.sources = map[checker.Partition]catalog.BrokerID{}
	}
}

// backOff follows a failure, and asks some broker for its metadata.
func (c *client) backOff() {
	c.sleep(c.Between(time.Millisecond, c.plan.pace/2))
	if m := pick(c.Scheduler, c.machines...); m.serving() {
		if told := m.run.core.Replicas.Served().Current(); told.Version >= cmp.Or(c.credulousSince, c.metadata.Version) {
			c.metadata = told
		}
	}
}

func (c *client) newName() checker.Name {
	c.named++
	return checker.Name(fmt.Sprintf("%s-%d", c.name, c.named))
}

func (c *client) partition(where checker.Partition) *catalog.Partition {
	return c.metadata.TopicNamed(where.Topic).Partition(where.Index)
}

func (c *client) somePartition(topic string) checker.Partition {
	return checker.Partition{Topic: topic, Index: c.Int32N(int32(len(c.metadata.TopicNamed(topic).Partitions)))}
}

// coordinator returns the partition of a coordinator's topic that holds a key.
func (c *client) coordinator(topic, key string) *catalog.Partition {
	return shard.PartitionFor(c.metadata.TopicNamed(topic), key)
}

// answer is the outcome of a request.
type answer[T any] struct {
	to     catalog.BrokerID
	run    *run
	come   bool
	result T
	err    error
}

// handler runs on a broker, in its gateway's place.
type handler[T any] func(core *broker.Core, reply func(T, error))

func send[T any](c *client, to catalog.BrokerID, handle handler[T]) *answer[T] {
	a := &answer[T]{to: to, err: errNoAnswer}
	if to == catalog.NoBroker || c.machine(to).run == nil || c.machine(to).run.epoch == 0 {
		a.come, a.err = true, errNotRunning
		return a
	}
	run := c.machine(to).run
	a.run = run
	if known := c.connections[to]; known == nil || known.run != run {
		c.connections[to] = &connection{run: run}
	}
	conn, weather := c.connections[to], c.network.weather
	if conn.free = max(conn.free, c.Elapsed()+c.network.latency()); c.Chance(weather.delays / 2) {
		conn.free += c.network.lateness()
	}
	c.lastRequest = max(c.lastRequest, conn.free)
	run.process.AfterFunc(conn.free-c.Elapsed(), func() {
		if !run.node.joined {
			return // It is stopping, and has closed its gateway.
		}
		handle(run.core, func(result T, err error) {
			if !run.process.Dead() && !c.Chance(weather.loss/2) {
				c.After(c.network.latency(), func() {
					a.come, a.result, a.err = true, result, err
					c.wake()
				})
			}
		})
	})
	return a
}

// wait gives up the connection, as a real client would, if the answer does not come in time.
func (a *answer[T]) wait(c *client) (T, error) {
	c.await(pick(c.Scheduler, 100*time.Millisecond, 500*time.Millisecond), func() bool { return a.come || a.run.process.Dead() })
	if !a.come {
		c.abandoned = true
		delete(c.connections, a.to)
	}
	return a.result, a.err
}

func call[T any](c *client, to catalog.BrokerID, handle handler[T]) (T, error) {
	return send(c, to, handle).wait(c)
}

func retriable(err error) bool {
	return kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
}

// persist repeats a request for as long as its error is one that clients retry.
func persist[T any](c *client, attempt func() (T, error)) (T, error) {
	for {
		result, err := attempt()
		if !retriable(err) {
			return result, err
		}
		c.backOff()
	}
}
