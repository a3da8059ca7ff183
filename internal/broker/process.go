package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/gateway/web"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/internal/secrets"
	"github.com/troupe/troupe/partitions/catalog"
)

// ProcessOptions describe what the brokers of a process have in common.
type ProcessOptions struct {
	// Bus is where the bus server listens.
	Bus string
	// HTTP is "" for no HTTP port.
	HTTP string
	// HTTPNames are further host names of that port, and Pprof serves Go's profiles there.
	HTTPNames []string
	Pprof     bool
	// Settings are Kafka's broker configs.
	Settings map[string]string
	TLS      certificates.Files
	// Secrets guard the bus and the HTTP port. Without them both must be on loopback, unless Insecure.
	Secrets  secrets.Files
	Insecure bool
	// FirstUser, if set, is created with FirstPassword in a cluster that has no user.
	FirstUser, FirstPassword string
	AllowFaults              bool
	Logger                   *slog.Logger
}

// Process runs the brokers of one process: one for serve, and a whole cluster for dev.
// It outlives them, so its bus and its HTTP port answer for one that has been killed.
type Process struct {
	shared *Shared
	http   *HTTPServer
	logger *slog.Logger
	// firstUser is nil unless one was asked for.
	firstUser *controller.Command
	// seats is in the order of the brokers' ids, and never changes.
	seats      []*seat
	closeDesks []func()
	ready      atomic.Bool
	failed     chan error
	retiring   sync.WaitGroup

	// mu lets one fault at a time be caused.
	mu sync.Mutex
	// kinds are those of the messages between brokers. It is nil until the brokers have been launched.
	kinds []string
	// loseAnyReply is lost by whichever broker next answers a Produce request.
	loseAnyReply atomic.Bool
}

// OpenProcess checks the options and binds every port, but writes nothing, so that
// a taken port leaves no half-made cluster behind. The next step is Start.
func OpenProcess(options ProcessOptions, brokers ...Options) (*Process, error) {
	p := &Process{logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), failed: make(chan error, 1)}
	if err := p.open(options, brokers); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Process) open(options ProcessOptions, brokers []Options) (err error) {
	if p.firstUser, err = options.firstUserCommand(); err != nil {
		return err
	}
	for _, broker := range brokers {
		broker.Logger, broker.failed = p.logger, p.failed
		s, err := p.newSeat(broker, options.AllowFaults)
		if err != nil {
			return err
		}
		if p.seats = append(p.seats, s); len(brokers) > 1 {
			s.options.removed = func() { p.retire(s) }
		}
	}
	store, err := certificates.Open(options.TLS, p.logger)
	if err != nil {
		return err
	}
	guard, err := options.guard(store, p.logger)
	if err != nil {
		return err
	}
	if p.shared, err = newShared(guard, options.Bus, options.Settings, max(len(brokers[0].Peers), len(brokers)), p.logger); err != nil {
		return err
	}
	p.shared.Certificates = store
	first := p.seats[0]
	if err := p.shared.checkListeners(first.endpoints, p.logger); err != nil {
		return err
	}
	site := web.Options{
		Ready: p.Serving, CaughtUp: p.CaughtUp, Metrics: p.shared.Metrics(), Names: options.HTTPNames, Pprof: options.Pprof,
		Bus: p.BusAddr(), WithCredentials: p.WithCredentials, Judge: guard.Judge, TLS: guard.TLS, Logger: p.logger,
	}
	if p.http, err = ServeHTTP(options.HTTP, site, first.endpoints[0].Address(), first.options.Peers[first.options.ID]); err != nil {
		return err
	}
	together := map[catalog.BrokerID]string{}
	for _, s := range p.seats {
		together[s.options.ID] = p.BusAddr()
		if s.options.Shared = p.shared; len(s.options.Peers) == 0 {
			s.options.Peers = together
		}
	}
	var faults fault.Process
	if options.AllowFaults {
		faults = p
	}
	for _, s := range p.seats {
		closeDesk, err := fault.Serve(p.shared.Bus, s.options.ID, faults)
		if err != nil {
			return err
		}
		p.closeDesks = append(p.closeDesks, closeDesk)
	}
	return nil
}

// Start starts the brokers, and has the first user and the topics created that are not there yet. It returns
// once each broker serves, and knows all that the others do, so that a client's first
// Metadata is whole whichever it asks.
func (p *Process) Start(ctx context.Context, topics ...Topic) error {
	if err := p.launch(); err != nil {
		return err
	}
	brokers := p.Brokers()
	group, groupCtx := errgroup.WithContext(ctx)
	for _, b := range brokers {
		group.Go(func() error { return b.AwaitReady(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	latest, err := brokers[0].createTopics(ctx, topics)
	if err != nil {
		return err
	}
	if err := brokers[0].createFirstUser(ctx, p.firstUser); err != nil {
		return err
	}
	for _, b := range brokers {
		latest = max(latest, b.Catalog().Current().Version)
	}
	for _, b := range brokers {
		if _, err := b.Catalog().Await(ctx, func(known *catalog.Catalog) bool { return known.Version >= latest }); err != nil {
			return err
		}
	}
	p.ready.Store(true)
	return nil
}

func (p *Process) launch() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.seats {
		if err := s.start(); err != nil {
			return err
		}
	}
	p.kinds = p.seats[0].broker.Load().node.Kinds()
	return nil
}

// Brokers returns those that now exist, in the order of their ids. One may be starting or
// paused, or have its replicas stopped, and may be killed at any time.
func (p *Process) Brokers() (brokers []*Broker) {
	for _, s := range p.seats {
		if b := s.broker.Load(); b != nil {
			brokers = append(brokers, b)
		}
	}
	return brokers
}

// Serving reports whether the start is over, and some broker here answers clients.
func (p *Process) Serving() bool {
	return p.ready.Load() && slices.ContainsFunc(p.Brokers(), func(b *Broker) bool { return b.Serving() && !b.Paused() })
}

// Addrs returns the addresses that the clients of the first listener are told. They last through restarts.
func (p *Process) Addrs() []string { return p.ListenerAddrs(p.Listeners()[0]) }

// Listeners returns the names of the listeners.
func (p *Process) Listeners() (names []string) {
	for _, endpoint := range p.seats[0].endpoints {
		names = append(names, endpoint.Listener)
	}
	return names
}

// ListenerAddrs is Addrs for the listener of that name.
func (p *Process) ListenerAddrs(name string) (addresses []string) {
	for _, s := range p.seats {
		for _, endpoint := range s.endpoints {
			if endpoint.Listener == name {
				addresses = append(addresses, endpoint.Address())
			}
		}
	}
	return addresses
}

// BusAddr is where the bus server listens.
func (p *Process) BusAddr() string { return p.shared.Bus.Address() }

// WithCredentials returns a context in which the process may use its own bus, and those of its peers.
func (p *Process) WithCredentials(ctx context.Context) context.Context {
	return p.shared.Bus.WithCredentials(ctx)
}

// HTTPAddr is where the HTTP port listens, or "".
func (p *Process) HTTPAddr() string { return p.http.Addr() }

// ConsoleURL is where a browser finds the console, or "".
func (p *Process) ConsoleURL() string { return p.http.URL() }

// Failed delivers the reason if a broker cannot go on. The process must still be closed.
func (p *Process) Failed() <-chan error { return p.failed }

// Close stops the brokers cleanly, paused ones too. One that is alone here first hands
// its work to its peers. Close is called once.
func (p *Process) Close() error {
	p.ready.Store(false)
	for _, closeDesk := range p.closeDesks {
		closeDesk()
	}
	brokers, stop := p.Brokers(), (*Broker).Close
	for _, b := range brokers {
		if b.node.Impair(); len(p.seats) > 1 {
			b.Disconnect()
			stop = (*Broker).CloseWithCluster
		}
	}
	var group errgroup.Group
	for _, b := range brokers {
		group.Go(func() error { return stop(b) })
	}
	err := group.Wait()
	p.retiring.Wait()
	for _, s := range p.seats {
		s.releasePorts()
	}
	p.http.Close()
	if p.shared != nil {
		p.shared.Bus.Close()
	}
	return err
}
