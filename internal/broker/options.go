package broker

import (
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/gateway"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
)

// Options describe one broker.
type Options struct {
	ID      catalog.BrokerID
	DataDir string
	// Listen is where Kafka clients connect, and Advertise where they are told to, both
	// for ParseListeners. A listener that Advertise omits goes by the address that it binds.
	Listen, Advertise string
	// ListenFlag is the flag that an error names for the first listener, if not --listen.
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
	// Rack, if set, replaces broker.rack.
	Rack string
	// BootID defaults to the kernel's. Another one after a Kill is a loss of power.
	BootID string
	// Volume holds the data directory, and defaults to the real file system.
	Volume disk.Volume
	// FS, if set, holds the partitions in its place.
	FS disk.FS

	// A Process sets these.
	// listeners replace Listen. The broker closes them, even if Start fails.
	listeners []gateway.Listener
	failed    chan error
	// removed, if set, is told of the broker's removal in place of failed. It must not block.
	removed     func()
	pausable    bool
	impairments []bus.Impairment
	loseReply   func(kmsg.Key) bool
}

// Shared is what the brokers of one process have in common.
type Shared struct {
	Bus      *bus.Server
	Settings *config.Broker
	// Certificates is nil unless the operator has given TLS files.
	Certificates *certificates.Store
	measured     measured
}

// CheckSettings returns what NewShared would find wrong with the settings, and starts nothing.
func CheckSettings(settings map[string]string, clusterSize int) error {
	_, _, err := config.NewBroker(settings, clusterSize)
	return err
}

// NewShared checks the settings, logs their warnings, and starts a bus server that anyone may use.
func NewShared(busAddress string, settings map[string]string, clusterSize int, logger *slog.Logger) (*Shared, error) {
	return newShared(bus.Guard{}, busAddress, settings, clusterSize, logger)
}

func newShared(guard bus.Guard, busAddress string, settings map[string]string, clusterSize int, logger *slog.Logger) (*Shared, error) {
	parsed, warnings, err := config.NewBroker(settings, clusterSize)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		logger.Warn(warning)
	}
	server, err := guard.Listen(busAddress, logger)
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
