package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
)

// Options describe one broker.
type Options struct {
	ID      catalog.BrokerID
	DataDir string
	// Listen is where Kafka clients connect, and Advertise where they are told
	// to; it defaults to the address that Listen binds.
	Listen, Advertise string
	// ListenFlag is the flag that an error names for Listen, if not --listen.
	ListenFlag string
	// Bus is where this broker's bus server listens.
	Bus string
	// Peers holds the bus addresses of the cluster's first brokers, this one's
	// included. Without it the broker stands alone.
	Peers map[catalog.BrokerID]string
	// Settings are Kafka's broker configs.
	Settings map[string]string
	Logger   *slog.Logger

	// Shared, if set, replaces Bus and Settings.
	Shared *Shared
	// Listener, if set, replaces Listen. The broker closes it, even if Start fails.
	Listener net.Listener
	// BootID defaults to the kernel's. Another one after a Kill is a loss of power.
	BootID string
	// Volume holds the data directory, and defaults to the real file system.
	Volume disk.Volume
	// FS, if set, holds the partitions in its place.
	FS disk.FS

	// A Process sets these.
	failed      chan error
	pausable    bool
	impairments []bus.Impairment
	loseReply   func(kmsg.Key) bool
}

// Shared is what the brokers of one process have in common.
type Shared struct {
	Bus      *bus.Server
	Settings *config.Broker
	measured measured
}

// CheckSettings returns what NewShared would find wrong with the settings, and starts nothing.
func CheckSettings(settings map[string]string, clusterSize int) error {
	_, _, err := config.NewBroker(settings, clusterSize)
	return err
}

// NewShared checks the settings, logs their warnings, and starts a bus server.
func NewShared(busAddress string, settings map[string]string, clusterSize int, logger *slog.Logger) (*Shared, error) {
	parsed, warnings, err := config.NewBroker(settings, clusterSize)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		logger.Warn(warning)
	}
	server, err := bus.Listen(busAddress, logger)
	if err != nil {
		return nil, listenError("the bus", "--bus", busAddress, err)
	}
	return &Shared{Bus: server, Settings: parsed}, nil
}

func (o *Options) validate() error {
	if o.ID < 1 {
		return fmt.Errorf("broker id %d is not allowed; ids start at 1", o.ID)
	}
	if _, listed := o.Peers[o.ID]; len(o.Peers) > 0 && !listed {
		return fmt.Errorf("--peers does not list %v; add %d=HOST:PORT, with the address at which its peers reach its --bus", o.ID, o.ID)
	}
	return nil
}

func (o *Options) listenFlag() string { return cmp.Or(o.ListenFlag, "--listen") }

// Listen binds a port, or says which flag would move it.
func Listen(what, flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, listenError(what, flag, address, err)
	}
	return listener, nil
}

func listenError(what, flag, address string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen for %s on %s: %w; stop the program that has that port, or choose another with %s",
			what, address, syscall.EADDRINUSE, flag)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot listen for %s on %s: %w; give %s a HOST:PORT of this machine", what, address, err, flag)
}

// advertised returns the host and port that clients are told. As in Kafka, a
// listener on every interface goes by the machine's name.
func (o *Options) advertised(bound net.Addr) (host string, port int32, err error) {
	host, portText, err := net.SplitHostPort(cmp.Or(o.Advertise, bound.String()))
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || number == 0 {
		return "", 0, fmt.Errorf("--advertise needs HOST:PORT, not %q", o.Advertise)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		if o.Advertise != "" {
			return "", 0, fmt.Errorf("clients cannot connect to %q; give --advertise a host that they can reach", o.Advertise)
		}
		if host, err = os.Hostname(); err != nil {
			return "", 0, fmt.Errorf("cannot learn this machine's name: %w; give --advertise", err)
		}
	}
	return host, int32(number), nil
}
