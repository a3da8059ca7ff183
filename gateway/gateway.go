// Package gateway is where the outside world meets a broker: the Kafka listeners,
// an actor for each connection, a file for each API, and the HTTP port.
//
// It owns the wire format, the order of replies, every deadline, the bound on the memory
// that requests hold, and who may ask what.
// Its caller owes it a catalog whose partitions
// already have their replica actors, and a call to Close.
//
// It is not a supported API; only the root package is.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/gateway/internal/admission"
	"github.com/troupe/troupe/gateway/internal/fetchsession"
	"github.com/troupe/troupe/gateway/internal/throttle"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/replica"
)

// Options is what a gateway needs from the rest of its broker.
type Options struct {
	Broker    catalog.BrokerID
	Listeners []Listener
	Settings  *config.Broker
	// Certificates is needed only by listeners that use TLS.
	Certificates Certificates
	System       *actors.System
	Tracer       *bus.Tracer
	Logger       *slog.Logger
	Catalog      *catalog.Feed
	Replicas     *replica.Service
	Producers    *producer.Service
	Groups       *group.Service
	Transactions *transaction.Service
	Controller   *controller.Service
}

// Gateway serves Kafka's protocol on a broker's listeners.
type Gateway struct {
	options Options
	// apis is reached through the gateway because ApiVersions, one of its rows,
	// reads it.
	apis          []api
	door          *admission.Door
	memory        *memory
	fetchSessions *fetchsession.Cache
	stuck         stuckPartitions
	topicSettings topicSettings
	topicCounters topicCounters
	latencies     [kmsg.MaxKey + 1]latencyCounter
	lose          atomic.Pointer[func(kmsg.Key) bool]

	quotas *throttle.Ledger
	// derivations holds a token for each password that is being checked.
	derivations chan struct{}
	deniedLines *rate.Limiter
	refusals    refusalCounters

	actor       *actors.Ref
	connections atomic.Uint64
	arrivals    arrivals
	// hidden has each hiddenBroker that has been logged.
	hidden sync.Map
	// lastRefusal is the second in which one was last logged.
	lastRefusal   atomic.Int64
	accepting     context.Context
	stopAccepting context.CancelFunc
	goroutines    sync.WaitGroup
}

// Start begins to accept connections. The gateway owns the listeners from here on.
func Start(options Options) *Gateway {
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gateway{
		options: options, apis: apis, accepting: ctx, stopAccepting: cancel,
		door:   admission.NewDoor(options.Settings.MaxConnections, options.Settings.MaxConnectionsPerIP, openFileLimit()),
		memory: newMemory(options.Settings.QueuedMaxRequestBytes),
		fetchSessions: fetchsession.NewCache(fetchsession.Limits{
			Slots: options.Settings.FetchSessionSlots, Bytes: allSessionBytes, SessionBytes: sessionBytes,
		}),
		quotas:      throttle.NewLedger(options.Settings.Security.QuotaBurst),
		derivations: make(chan struct{}, derivationSlots()),
		deniedLines: rate.NewLimiter(deniedLinesPerSecond, deniedLinesAtOnce),
	}
	g.actor = options.System.Spawn(actors.Spec{Name: "gateway", New: func() actors.Actor { return &parent{gateway: g} }})
	for _, listener := range options.Listeners {
		if listener.security = options.Settings.Listener(listener.Advertised.Listener); listener.security.Protocol.UsesTLS() {
			listener.tls = tlsConfigOf(options.Certificates, &listener.security)
		}
		g.goroutines.Go(func() { g.accept(ctx, &listener) })
	}
	return g
}

// settings are those in force, where options.Settings are those of the start.
func (g *Gateway) settings(view *catalog.Catalog) *config.Broker {
	return view.Settings(g.options.Broker, g.options.Settings)
}

func openFileLimit() uint64 {
	limit := syscall.Rlimit{Cur: math.MaxInt64}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for an unknown resource.
	return limit.Cur
}

// Close closes the listeners and every connection, with no reply to what is in
// flight, and waits for every goroutine.
func (g *Gateway) Close() {
	g.stopAccepting()
	for _, listener := range g.options.Listeners {
		_ = listener.Close() // It can only be closed already.
	}
	<-g.actor.Stop()
	g.goroutines.Wait()
}

// LoseReplies injects a fault: a request for which lose returns true is carried
// out, but its connection closes in place of the reply. Nil ends the fault.
func (g *Gateway) LoseReplies(lose func(key kmsg.Key) bool) { g.lose.Store(&lose) }

func (g *Gateway) loses(key kmsg.Key) bool {
	lose := g.lose.Load()
	return lose != nil && *lose != nil && (*lose)(key)
}

// acceptPause is how long the listener rests after a failure, such as running out
// of file descriptors.
const acceptPause = 250 * time.Millisecond

func (g *Gateway) accept(ctx context.Context, listener *Listener) {
	for {
		socket, err := listener.Accept()
		if err == nil {
			g.welcome(socket, listener)
			continue
		}
		if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
			return
		}
		g.options.Logger.Warn("cannot accept a client; if too many files are open, raise the limit with ulimit -n", "cause", err)
		select {
		case <-ctx.Done():
		case <-time.After(acceptPause):
		}
	}
}

// welcome closes a socket that is past the limits. Kafka would leave it waiting
// in the listener's queue, where its client learns nothing.
func (g *Gateway) welcome(socket net.Conn, listener *Listener) {
	address := socket.RemoteAddr().String()
	host, _, _ := net.SplitHostPort(address)
	settings := g.settings(g.options.Catalog.Current())
	g.door.SetLimits(settings.MaxConnections, settings.MaxConnectionsPerIP)
	err := g.door.Enter(host)
	if err == nil {
		g.actor.Send(accepted{socket, listener, host, g.door})
		return
	}
	if now := time.Now().Unix(); g.lastRefusal.Swap(now) != now {
		g.options.Logger.Warn("refusing a client's connection", "address", address, "cause", err)
	}
	_ = socket.Close() // Nothing was written.
}

// accepted is a socket that has passed the door, and has no actor yet.
type accepted struct {
	socket   net.Conn
	listener *Listener
	host     string
	door     *admission.Door
}

// Refuse implements actors.Request.
func (a accepted) Refuse() {
	reset(a.socket)
	a.door.Leave(a.host)
}

// reset is how a broker that stops ends a connection which it has not served yet. franz-go takes
// an orderly close there for a want of TLS or SASL, and fails its writes; after a reset it retries.
func reset(socket net.Conn) {
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // It may be closed already.
	}
	_ = socket.Close()
}

// parent is the "gateway" actor, which supervises the connections.
type parent struct {
	gateway *Gateway
	actor   *actors.Context
}

func (p *parent) Start(ctx *actors.Context) error {
	p.actor = ctx
	return nil
}

func (p *parent) Receive(message any) error {
	if client, ok := message.(accepted); ok {
		id := p.gateway.connections.Add(1)
		p.actor.Spawn(actors.Spec{
			Name:      fmt.Sprintf("connection %d", id),
			New:       func() actors.Actor { return newConnection(p.gateway, id, client) },
			Temporary: true,
		})
	}
	return nil
}

func (*parent) Stop(error) {}
