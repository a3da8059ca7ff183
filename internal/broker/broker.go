// Package broker assembles one broker from its parts, and starts and stops them
// in order.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/gateway"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
)

// Broker is one running broker.
type Broker struct {
	id         catalog.BrokerID
	logger     *slog.Logger
	shared     *Shared
	ownsShared bool
	listeners  []gateway.Listener
	loseReply  func(kmsg.Key) bool

	node *bus.Node
	core *Core
	// pausable is nil unless faults are allowed.
	pausable *actors.Pausable
	// closeDesk ends the answers to surveys.
	closeDesk func()
	// gateway starts once the broker has joined its cluster.
	gateway *gateway.Gateway

	// started is closed when the start is over, with startErr if it failed.
	started  chan struct{}
	startErr error
	// epoch is set before serving is.
	epoch                    catalog.BrokerEpoch
	serving, replicasStopped atomic.Bool
	failed                   chan error
	removed                  func()

	cancel   context.CancelCauseFunc
	running  sync.WaitGroup
	stopOnce sync.Once
	stopErr  error
}

// Start takes the broker's ports and data directory, and begins to join its
// cluster. Its errors are one line, with the cause and the remedy.
func Start(options Options) (*Broker, error) {
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	b := &Broker{
		id: options.ID, logger: logger.With("broker", int32(options.ID)), shared: options.Shared, listeners: options.listeners,
		started: make(chan struct{}), failed: cmp.Or(options.failed, make(chan error, 1)), removed: options.removed, loseReply: options.loseReply,
	}
	var ctx context.Context
	ctx, b.cancel = context.WithCancelCause(context.Background())
	if err := b.open(&options, logger); err != nil {
		return nil, errors.Join(err, b.stop(orderly))
	}
	b.running.Go(func() { b.run(ctx) })
	return b, nil
}

func (b *Broker) open(options *Options, logger *slog.Logger) (err error) {
	if err := options.validate(); err != nil {
		return err
	}
	if b.shared == nil {
		if b.shared, err = NewShared(options.Bus, options.Settings, max(len(options.Peers), 1), logger); err != nil {
			return err
		}
		b.ownsShared = true
	}
	if b.listeners == nil {
		if b.listeners, err = options.listen(); err != nil {
			return err
		}
	}
	if b.ownsShared {
		if err := b.shared.checkListeners(endpointsOf(b.listeners), logger); err != nil {
			return err
		}
	}

	peers := options.Peers
	if len(peers) == 0 {
		peers = map[catalog.BrokerID]string{b.id: b.shared.Bus.Address()}
	}
	b.node = bus.NewNode(b.shared.Bus, b.id, peers[b.id], b.logger)
	b.node.Impair(options.impairments...)
	runner, volume := actors.Goroutines, cmp.Or(options.Volume, disk.OS)
	if options.pausable {
		b.pausable = actors.NewPausable(b.node.Gate())
		runner = b.pausable
	}
	bootID := cmp.Or(options.BootID, disk.BootIDOf(volume, options.DataDir, disk.BootID()))
	b.core, err = OpenCore(World{
		Host: runner, Node: b.node, Volume: volume, PartitionsFS: options.FS,
		DataDir: options.DataDir, BootID: bootID, Settings: b.shared.Settings.InRack(options.Rack), Logger: b.logger,
		Peers: slices.Sorted(maps.Keys(peers)), Advertised: catalog.Broker{Endpoints: endpointsOf(b.listeners), Bus: peers[b.id]},
		Removed: func() { b.cancel(controller.ErrRemoved) },
	})
	if err != nil {
		return err
	}
	if b.closeDesk, err = b.openDesk(); err != nil {
		return err
	}
	b.measure()
	b.node.ComeFrom(b.core.directory.ClusterID())
	return b.node.Start(peers)
}

func (b *Broker) run(ctx context.Context) {
	epoch, err := b.serve(ctx)
	b.startErr = err
	close(b.started)
	if err == nil {
		_, ended := b.core.Controller.Applied().Await(ctx, func(c *catalog.Catalog) bool {
			err = b.core.Controller.Replaced(c, epoch)
			return err != nil
		})
		err = cmp.Or(err, ended)
	}
	if errors.Is(err, controller.ErrRemoved) && b.removed != nil {
		b.removed()
	} else if !errors.Is(context.Cause(ctx), context.Canceled) {
		select {
		case b.failed <- err:
		default: // Another broker of this process has failed first.
		}
	}
}

// serve answers no client until the broker has applied its own registration,
// since any earlier catalog might name it as a leader that it no longer is.
func (b *Broker) serve(ctx context.Context) (catalog.BrokerEpoch, error) {
	epoch, err := b.join(ctx)
	if err != nil {
		return 0, err
	}
	core := b.core
	core.Serve(epoch)
	if _, err := b.Catalog().Await(ctx, func(c *catalog.Catalog) bool { return c.Version >= catalog.Version(epoch) }); err != nil {
		return 0, err
	}
	b.gateway = gateway.Start(gateway.Options{
		Broker: b.id, Listeners: b.listeners, Settings: core.Controller.Settings, System: core.System, Tracer: b.node.Tracer(), Logger: b.logger,
		Catalog: b.Catalog(), Replicas: core.Replicas, Producers: core.Producers, Groups: core.Groups, Transactions: core.Transactions,
		Controller: core.Controller, Certificates: b.shared.Certificates,
	})
	b.gateway.LoseReplies(b.loseReply)
	b.epoch = epoch
	b.serving.Store(true)
	return epoch, nil
}

func (b *Broker) join(ctx context.Context) (catalog.BrokerEpoch, error) {
	type outcome struct {
		epoch catalog.BrokerEpoch
		err   error
	}
	joined := make(chan outcome, 1)
	b.core.Controller.Join(func(epoch catalog.BrokerEpoch, err error) { joined <- outcome{epoch, err} })
	select {
	case result := <-joined:
		return result.epoch, result.err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// AwaitReady returns once the broker serves clients, or cannot.
func (b *Broker) AwaitReady(ctx context.Context) error {
	select {
	case <-b.started:
		return b.startErr
	case <-ctx.Done():
		return fmt.Errorf("%v is not ready: %w", b.id, context.Cause(ctx))
	}
}

// Serving reports whether the broker has started, and not begun to stop.
func (b *Broker) Serving() bool { return b.serving.Load() }

// Failed delivers the reason if the broker cannot go on. It must still be closed.
func (b *Broker) Failed() <-chan error { return b.failed }

// Addr is the address that the clients of the first listener are told.
func (b *Broker) Addr() string { return b.listeners[0].Advertised.Address() }

// Catalog is the metadata by which the broker serves.
func (b *Broker) Catalog() *catalog.Feed { return b.core.Replicas.Served() }
