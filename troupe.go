// Package troupe runs a cluster of Kafka-compatible brokers in one process, for
// development and for tests. They are the brokers that `troupe serve` runs one
// to a process: they replicate over a bus, and keep their logs in real files.
// A test can kill them, pause them, cut their links and take their power.
package troupe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/secrets"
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
	// Listeners are further Kafka ports.
	Listeners []Listener
	// TLS is for those of them whose security protocol is SSL or SASL_SSL. With
	// a SecretFile, the bus and the HTTP port use its certificate too.
	TLS TLS
	// FirstUser is created, with FirstPassword, if the cluster has no user. It can log in
	// on a SASL listener by any mechanism. Only super.users or ACLs give it any rights.
	FirstUser, FirstPassword string
	// Racks gives each broker its broker.rack, by broker id from 1. By default they have none.
	Racks []string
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
	// SecretFile holds the secret that the bus and the HTTP port ask for, and ObserverSecretFile
	// one that can only trace and ask. They are read again when they change.
	SecretFile, ObserverSecretFile string
	// Insecure lets the bus and the HTTP port be off loopback with no secret.
	Insecure bool
	// DataDir keeps the data from one run to the next. By default the data goes
	// in a temporary directory, which Close removes.
	DataDir string
	// Settings are Kafka's broker configs, such as "num.partitions". Unless they
	// say otherwise, group.initial.rebalance.delay.ms is 0.
	Settings map[string]string
	// Topics are created before Start returns, unless an earlier run has done so.
	Topics []Topic
	// Logger gets the brokers' logs. By default they are discarded.
	Logger *slog.Logger
}

// TLS names PEM files, which are read again when they change.
type TLS struct {
	// Certificate is the brokers'. Key defaults to the same file.
	Certificate, Key string
	// Authorities vouch for clients' certificates.
	Authorities string
}

// Topic describes a topic.
type Topic struct {
	Name string
	// Partitions defaults to num.partitions, and ReplicationFactor to default.replication.factor.
	Partitions, ReplicationFactor int
	// Settings are Kafka's topic configs, such as "min.insync.replicas".
	Settings map[string]string
}

// Cluster is a running cluster. It is safe for concurrent use.
//
// Its brokers have ids from 1. A method that takes one away or brings one back waits for
// the others to act on that, so that a test need not. But they can do so only while a
// majority of them runs, and no Cut, Drop or Delay touches their metadata messages.
// Otherwise the method returns as soon as the fault is in force. None waits over a minute.
type Cluster struct {
	dataDir   string
	temporary bool
	process   *broker.Process
	closed    atomic.Bool
	close     func() error
}

var errClosed = errors.New("the cluster is closed")

// Start starts a cluster, and returns once every broker serves and every topic is there.
// The context bounds only the start.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	config.Brokers = cmp.Or(config.Brokers, defaultBrokers)
	if config.Brokers < 1 || config.Brokers > maxBrokers {
		return nil, fmt.Errorf("cannot run %d brokers in one process; choose from 1 to %d", config.Brokers, maxBrokers)
	}
	if len(config.Racks) > 0 && len(config.Racks) != config.Brokers {
		return nil, fmt.Errorf("there are %d racks for %d brokers; name one for each, or none", len(config.Racks), config.Brokers)
	}
	c := &Cluster{dataDir: config.DataDir}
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
	topics := make([]broker.Topic, len(config.Topics))
	for i, topic := range config.Topics {
		topics[i] = broker.Topic(topic)
	}
	for _, rack := range config.Racks {
		if err := broker.CheckSettings(map[string]string{"broker.rack": rack}, config.Brokers); err != nil {
			return err
		}
	}
	if err := cmp.Or(broker.CheckSettings(settings, config.Brokers), broker.CheckTopics(topics, config.Brokers)); err != nil {
		return err
	}
	if c.dataDir == "" {
		if c.dataDir, err = os.MkdirTemp("", "troupe-"); err != nil {
			return err
		}
		c.temporary = true
	}
	brokers := make([]broker.Options, config.Brokers)
	for i := range brokers {
		if brokers[i], err = config.brokerOptions(catalog.BrokerID(i+1), c.dataDir); err != nil {
			return err
		}
	}
	c.process, err = broker.OpenProcess(broker.ProcessOptions{
		Bus: cmp.Or(config.Bus, loopback+":0"), HTTP: config.HTTP, HTTPNames: config.HTTPNames, Pprof: config.Pprof,
		Secrets: secrets.Files{Own: config.SecretFile, Observer: config.ObserverSecretFile}, Insecure: config.Insecure,
		FirstUser: config.FirstUser, FirstPassword: config.FirstPassword,
		Settings: settings, TLS: certificates.Files(config.TLS), AllowFaults: true, Logger: config.Logger,
	}, brokers...)
	if err != nil {
		return err
	}
	if err := claimDataDir(c.dataDir, config.Brokers); err != nil {
		return err
	}
	return c.process.Start(ctx, topics...)
}

// Addrs returns the brokers' Kafka addresses, by broker id from 1.
func (c *Cluster) Addrs() []string { return c.process.Addrs() }

// BusAddr returns the address of the bus.
func (c *Cluster) BusAddr() string { return c.process.BusAddr() }

// HTTPAddr returns the address of the HTTP port, or "" if there is none.
func (c *Cluster) HTTPAddr() string { return c.process.HTTPAddr() }

// ConsoleURL returns where a browser finds the console, or "" if there is no HTTP port.
func (c *Cluster) ConsoleURL() string { return c.process.ConsoleURL() }

// DataDir returns the directory that holds the brokers' data.
func (c *Cluster) DataDir() string { return c.dataDir }

// Failed delivers the reason if a broker cannot go on. The cluster must still be closed.
func (c *Cluster) Failed() <-chan error { return c.process.Failed() }

// Close syncs every log and stops the brokers, whatever faults are in force. Further calls return the same result.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) stop() (err error) {
	c.closed.Store(true)
	if c.process != nil {
		err = c.process.Close()
	}
	if c.temporary {
		err = errors.Join(err, os.RemoveAll(c.dataDir))
	}
	return err
}
