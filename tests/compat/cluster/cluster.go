// Package cluster runs three brokers as processes, Troupe's or
// Apache Kafka's, for the compatibility tests, the benchmark and the fault run. Callers
// owe a cluster one Close, and drive each broker from one goroutine at a time.
//
// It is not a supported API; only the root package is.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Size is the number of brokers in a cluster, and of replicas in a partition.
const Size = 3

var actorPanic = regexp.MustCompile(`msg="actor panicked".*`)

// A System is a broker implementation: [Troupe] or [Kafka].
type System interface {
	fmt.Stringer

	// command prepares what one start of the broker needs, and returns how to run it.
	command(ctx context.Context, b *Broker) (*exec.Cmd, error)
	// serving returns nil once the broker takes clients' requests.
	serving(ctx context.Context, b *Broker) error
	// controller returns the id of the active controller, as b knows it.
	controller(ctx context.Context, b *Broker) (int32, error)
	// linkTarget returns where b will take one peer's replication traffic, which may be the free address.
	linkTarget(b *Broker, free string) string
	// partitionGlob matches a partition's folder within a data directory.
	partitionGlob(topic string, partition int32) string
	// cleanExit is the exit status that follows a graceful stop.
	cleanExit() int
}

// A Cluster is three brokers of one system.
type Cluster struct {
	// Brokers holds the brokers in the order of their ids, which start at 1.
	Brokers []*Broker
	// TLS is what clients need, and is nil unless the cluster is secured, as Credentials is empty.
	TLS         *tls.Config
	Credentials Credentials

	system   System
	settings []string
}

// Start runs a new cluster, with its data and logs under dir, and returns once
// every broker serves. Settings are broker configs, each as name=value. The
// caller removes dir after Close.
func Start(ctx context.Context, system System, dir string, settings ...string) (*Cluster, error) {
	c, err := layOut(system, Size, dir, settings)
	if err != nil {
		return nil, err
	}
	return c.start(ctx)
}

// StartAlone is Start for a single broker, which cannot hold the topics of [Cluster.CreateTopic].
func StartAlone(ctx context.Context, system System, dir string, settings ...string) (*Cluster, error) {
	c, err := layOut(system, 1, dir, settings)
	if err != nil {
		return nil, err
	}
	return c.start(ctx)
}

// StartAloneWithSASL is StartAlone, and gives the broker its SASLAddr.
func StartAloneWithSASL(ctx context.Context, system System, dir string, settings ...string) (*Cluster, error) {
	c, err := layOut(system, 1, dir, settings)
	if err != nil {
		return nil, err
	}
	addrs, err := FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	c.Brokers[0].SASLAddr = addrs[0]
	return c.start(ctx)
}

// StartLinked is Start with a [Link] from each broker to each of the others. They carry
// all of Troupe's bus, and Kafka's inter-broker listener but not its controller's.
func StartLinked(ctx context.Context, system System, dir string, settings ...string) (*Cluster, error) {
	c, err := layOut(system, Size, dir, settings)
	if err != nil {
		return nil, err
	}
	for _, b := range c.Brokers {
		b.links = map[*Broker]*Link{}
		for _, dialer := range b.Peers() {
			addrs, err := FreeAddrs(2)
			if err != nil {
				return nil, err
			}
			b.links[dialer] = newLink(addrs[0], system.linkTarget(b, addrs[1]))
		}
	}
	return c.start(ctx)
}

func layOut(system System, size int, dir string, settings []string) (*Cluster, error) {
	addrs, err := FreeAddrs(3 * size)
	if err != nil {
		return nil, err
	}
	c := &Cluster{system: system, settings: settings}
	for i := range size {
		c.Brokers = append(c.Brokers, &Broker{
			ID:        int32(i + 1),
			Addr:      addrs[3*i],
			DataDir:   filepath.Join(dir, fmt.Sprintf("broker-%d", i+1)),
			peerAddr:  addrs[3*i+1],
			spareAddr: addrs[3*i+2],
			cluster:   c,
		})
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (*Cluster, error) {
	if err := c.Each(ctx, (*Broker).Restart); err != nil {
		c.Close()
		return nil, fmt.Errorf("start %s: %w\n%s", c.system, err, c.Logs())
	}
	return c, nil
}

// Each does the same to every broker at once, as starting must: none serves
// without a quorum.
func (c *Cluster) Each(ctx context.Context, action func(*Broker, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, b := range c.Brokers {
		group.Go(func() error { return action(b, ctx) })
	}
	return group.Wait()
}

// System returns what the brokers are.
func (c *Cluster) System() System { return c.system }

// Addrs returns the addresses that clients bootstrap from.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Brokers))
	for i, b := range c.Brokers {
		addrs[i] = b.Addr
	}
	return addrs
}

// Bootstrap returns Addrs in the form of bootstrap.servers.
func (c *Cluster) Bootstrap() string { return strings.Join(c.Addrs(), ",") }

// Crashes reports the brokers that ended without being told to, and the panics
// that Troupe's supervisors would otherwise hide from a test.
func (c *Cluster) Crashes() error {
	var crashes []error
	for _, b := range c.Brokers {
		log, err := b.Log()
		crashes = append(crashes, b.Crash(), err)
		if line := actorPanic.FindString(log); line != "" {
			crashes = append(crashes, fmt.Errorf("%s logged %s", b, line))
		}
	}
	return errors.Join(crashes...)
}

// Logs returns the last lines that each broker printed.
func (c *Cluster) Logs() string {
	const shown = 150
	var text strings.Builder
	for _, b := range c.Brokers {
		log, err := b.Log()
		if err != nil {
			log = err.Error()
		}
		lines := strings.Split(strings.TrimSpace(log), "\n")
		fmt.Fprintf(&text, "--- log of %s ---\n%s\n", b, strings.Join(lines[max(0, len(lines)-shown):], "\n"))
	}
	return text.String()
}

// Close kills every broker that still runs.
func (c *Cluster) Close() {
	for _, b := range c.Brokers {
		b.Kill()
		for _, link := range b.links {
			link.close()
		}
	}
}

// peers lists every broker as id, separator, address.
func (c *Cluster) peers(separator string, addr func(*Broker) string) string {
	peers := make([]string, len(c.Brokers))
	for i, b := range c.Brokers {
		peers[i] = fmt.Sprint(b.ID, separator, addr(b))
	}
	return strings.Join(peers, ",")
}

// Await polls until condition returns nil. When ctx ends first, it returns the
// condition's last complaint, which says more than "deadline exceeded" does.
func Await(ctx context.Context, condition func() error) error {
	return poll(ctx, condition, func(time.Duration) time.Duration { return 100 * time.Millisecond })
}

// AwaitClosely is Await for a wait that is being timed. It adds at most a fortieth.
func AwaitClosely(ctx context.Context, condition func() error) error {
	return poll(ctx, condition, func(waited time.Duration) time.Duration { return max(waited/40, time.Millisecond) })
}

func poll(ctx context.Context, condition func() error, pause func(waited time.Duration) time.Duration) error {
	var complaint error
	for began := time.Now(); ; {
		err := condition()
		if err == nil {
			return nil
		}
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), complaint)
		case <-time.After(pause(time.Since(began))):
		}
	}
}
