// Package troupe runs a cluster of Kafka-compatible brokers in one process, for
// development and for tests. They are the brokers that `troupe serve` runs one
// to a process: they replicate over a bus, and keep their logs in real files.
package troupe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/gateway/web"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
)

const (
	defaultBrokers = 3
	// maxBrokers keeps a slip of the finger from filling the machine: every
	// broker has links to every other.
	maxBrokers = 15
	loopback   = "127.0.0.1"
)

// Config describes a cluster. Its zero value is three brokers on free loopback
// ports, with temporary data and no log.
type Config struct {
	// Brokers is how many to run, at most 15. It defaults to 3.
	Brokers int
	// Port is the first broker's Kafka port on 127.0.0.1, and the others take
	// the ports after it. With 0, each takes any free port.
	Port int
	// Bus is the HOST:PORT of the bus, which `troupe trace` connects to. It
	// defaults to a free loopback port.
	Bus string
	// HTTP is the HOST:PORT of the console, the probes and the metrics. By default there is none.
	HTTP string
	// HTTPNames are host names by which that port may be reached, such as a
	// proxy's. IP addresses, localhost and the machine's name always work.
	HTTPNames []string
	// Pprof serves Go's profiles on that port, under /debug/pprof/.
	Pprof bool
	// DataDir keeps the data from one run to the next. By default the data goes
	// in a temporary directory, which Close removes.
	DataDir string
	// Settings are Kafka's broker configs, such as "num.partitions". Unless they
	// say otherwise, group.initial.rebalance.delay.ms is 0.
	Settings map[string]string
	// Logger gets the brokers' logs. By default they are discarded.
	Logger *slog.Logger
}

// Cluster is a running cluster.
type Cluster struct {
	dataDir   string
	temporary bool
	shared    *broker.Shared
	http      *broker.HTTPServer
	brokers   []*broker.Broker
	ready     atomic.Bool

	failed   chan error
	closing  chan struct{}
	watching sync.WaitGroup
	close    func() error
}

// Start starts a cluster, and returns once every broker serves. The context
// bounds only the start.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	config.Brokers = cmp.Or(config.Brokers, defaultBrokers)
	if config.Brokers < 1 || config.Brokers > maxBrokers {
		return nil, fmt.Errorf("cannot run %d brokers in one process; choose from 1 to %d", config.Brokers, maxBrokers)
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	c := &Cluster{dataDir: config.DataDir, failed: make(chan error, config.Brokers), closing: make(chan struct{})}
	c.close = sync.OnceValue(c.stop)
	if err := c.start(ctx, config); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, config Config) (err error) {
	// Whoever develops against a cluster should not wait for members that will not come.
	settings := map[string]string{"group.initial.rebalance.delay.ms": "0"}
	maps.Copy(settings, config.Settings)
	if err := broker.CheckSettings(settings, config.Brokers); err != nil {
		return err
	}
	// Every port is bound before anything is written, so a taken one leaves no
	// half-made cluster behind.
	listeners, err := listen(config)
	defer func() {
		for _, unused := range listeners {
			_ = unused.Close()
		}
	}()
	if err != nil {
		return err
	}
	if c.shared, err = broker.NewShared(cmp.Or(config.Bus, loopback+":0"), settings, config.Brokers, config.Logger); err != nil {
		return err
	}
	site := web.Options{Ready: c.ready.Load, Bus: c.BusAddr(), Names: config.HTTPNames, Pprof: config.Pprof, Metrics: c.shared.Metrics()}
	if c.http, err = broker.ServeHTTP(config.HTTP, site); err != nil {
		return err
	}
	if c.dataDir == "" {
		if c.dataDir, err = os.MkdirTemp("", "troupe-"); err != nil {
			return err
		}
		c.temporary = true
	}
	if err := claimDataDir(c.dataDir, config.Brokers); err != nil {
		return err
	}

	peers := map[catalog.BrokerID]string{}
	for id := range catalog.BrokerID(config.Brokers) {
		peers[id+1] = c.shared.Bus.Address()
	}
	for id := catalog.BrokerID(1); len(listeners) > 0; id++ {
		options := broker.Options{ID: id, DataDir: brokerDir(c.dataDir, id), Listener: listeners[0], Shared: c.shared, Peers: peers, Logger: config.Logger}
		listeners = listeners[1:]
		started, err := broker.Start(options)
		if err != nil {
			return err
		}
		c.brokers = append(c.brokers, started)
	}
	return c.awaitReady(ctx)
}

func listen(config Config) (listeners []net.Listener, err error) {
	for i := range config.Brokers {
		port := 0
		if config.Port != 0 {
			port = config.Port + i
		}
		listener, err := broker.Listen("Kafka clients", "--port", net.JoinHostPort(loopback, strconv.Itoa(port)))
		if err != nil {
			return listeners, err
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

// awaitReady also waits until each broker knows all the others as they now are,
// so that a client's first Metadata is whole whichever broker it asks.
func (c *Cluster) awaitReady(ctx context.Context) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for _, b := range c.brokers {
		group.Go(func() error { return b.AwaitReady(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var latest catalog.Version
	for _, b := range c.brokers {
		latest = max(latest, b.Catalog().Current().Version)
	}
	for _, b := range c.brokers {
		if _, err := b.Catalog().Await(ctx, func(known *catalog.Catalog) bool { return known.Version >= latest }); err != nil {
			return err
		}
		c.watching.Go(func() {
			select {
			case err := <-b.Failed():
				c.failed <- err
			case <-c.closing:
			}
		})
	}
	c.ready.Store(true)
	return nil
}

// Addrs returns the brokers' Kafka addresses, by broker id from 1.
func (c *Cluster) Addrs() []string {
	addresses := make([]string, len(c.brokers))
	for i, b := range c.brokers {
		addresses[i] = b.Addr()
	}
	return addresses
}

// BusAddr returns the address of the bus.
func (c *Cluster) BusAddr() string { return c.shared.Bus.Address() }

// HTTPAddr returns the address of the HTTP port, or "" if there is none.
func (c *Cluster) HTTPAddr() string { return c.http.Addr() }

// DataDir returns the directory that holds the brokers' data.
func (c *Cluster) DataDir() string { return c.dataDir }

// Failed delivers the reason if a broker cannot go on. The cluster must still be closed.
func (c *Cluster) Failed() <-chan error { return c.failed }

// Close syncs every log and stops the brokers. Further calls return the same result.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) stop() error {
	c.ready.Store(false)
	close(c.closing)
	c.watching.Wait()
	for _, b := range c.brokers {
		b.Disconnect()
	}
	var group errgroup.Group
	for _, b := range c.brokers {
		group.Go(b.CloseWithCluster)
	}
	err := group.Wait()
	c.http.Close()
	if c.shared != nil {
		c.shared.Bus.Close()
	}
	if c.temporary {
		err = errors.Join(err, os.RemoveAll(c.dataDir))
	}
	return err
}
