// Package web is the HTTP port: the probes, the metrics, the route for faults, and the console.
// It learns everything over the bus, so any broker's port shows the whole cluster.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/seldom"
)

const (
	// maxConnections are served at once, and further ones wait in the kernel.
	maxConnections = 256
	maxHeaderBytes = 128 << 10
	maxBodyBytes   = 512 << 10
	readTimeout    = 10 * time.Second
	// writeTimeout outlasts the wait for a cluster to settle after a fault.
	writeTimeout = 2 * time.Minute
	idleTimeout  = 30 * time.Second
)

// Options describe the HTTP port of a process.
type Options struct {
	// Ready reports whether Kafka clients are being served.
	Ready func() bool
	// CaughtUp says what the brokers here still lack before another may be stopped, or is nil.
	CaughtUp func() error
	// Bus is the address of this process's bus.
	Bus string
	// WithCredentials returns a context in which the bus may be used. It is nil if that needs none.
	WithCredentials func(context.Context) context.Context
	// Judge returns what a secret allows. If it is nil, anyone may do anything.
	Judge func(secret string) bus.Role
	// TLS, unless it is nil, is required of every connection.
	TLS *tls.Config
	// Names are the host names by which the port may be reached, besides localhost and the machine's own.
	Names []string
	// Metrics answers GET /metrics, unless it is nil.
	Metrics http.Handler
	// Pprof serves Go's profiles under /debug/pprof/.
	Pprof  bool
	Logger *slog.Logger
}

// Server is a running HTTP port.
type Server struct {
	server  http.Server
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Serve answers on listener until Close, which closes it.
func Serve(listener net.Listener, options Options) *Server {
	ctx, cancel := context.WithCancel(context.Background())
	if options.WithCredentials != nil {
		ctx = options.WithCredentials(ctx)
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Server{cancel: cancel}
	s.server = http.Server{
		Handler:     withPolicy(http.MaxBytesHandler(s.routes(ctx, options), maxBodyBytes)),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState:   s.count,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(serverLog{options.Logger.Handler()}, slog.LevelError),
	}
	if listener = netutil.LimitListener(listener, maxConnections); options.TLS != nil {
		listener = tls.NewListener(listener, options.TLS)
	}
	s.running.Go(func() { _ = s.server.Serve(listener) }) // It returns only once closed.
	return s
}

// serverLog leaves out failed handshakes. Any probe of the port causes one, and a caller knows better why.
type serverLog struct{ slog.Handler }

func (l serverLog) Handle(ctx context.Context, record slog.Record) error {
	if strings.HasPrefix(record.Message, "http: TLS handshake error") {
		return nil
	}
	return l.Handler.Handle(ctx, record)
}

// count lets Close wait for the handlers, which http.Server's own does not.
func (s *Server) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.running.Add(1)
	case http.StateClosed:
		s.running.Done()
	}
}

// Close returns once nothing of the server is running.
func (s *Server) Close() {
	s.cancel()
	_ = s.server.Close() // It fails only if the listener was closed before.
	s.running.Wait()
}

func (s *Server) routes(ctx context.Context, options Options) http.Handler {
	guard, login := newGuard(options.Names), login{options.Judge, seldom.New(options.Logger)}
	guarded, memo := http.NewServeMux(), newMemo(ctx)
	console{bus: options.Bus, memo: memo}.register(guarded, newWatch(ctx, options.Bus, &s.running))
	faults := faultsRoute{bus: options.Bus, caused: memo.forget}
	guarded.Handle("GET /api/faults", faults)
	guarded.Handle("/api/faults", notForObservers(faults))
	guarded.Handle("/debug/pprof/", notForObservers(profiles(options.Pprof)))

	mux := http.NewServeMux()
	mux.Handle("/", guard.everyone(login.required(guarded)))
	mux.Handle("GET /healthz", probe("alive", func() bool { return true }))
	mux.Handle("GET /readyz", probe("ready", options.Ready))
	if options.CaughtUp != nil {
		mux.HandleFunc("GET /syncz", func(w http.ResponseWriter, _ *http.Request) {
			if err := options.CaughtUp(); err != nil {
				http.Error(w, "not caught up: "+err.Error(), http.StatusServiceUnavailable)
				return
			}
			_, _ = io.WriteString(w, "caught up\n") // A caller that has gone needs no answer.
		})
	}
	if options.Metrics != nil {
		mux.Handle("GET /metrics", guard.browsers(login.required(options.Metrics)))
	}
	return mux
}

func profiles(on bool) http.Handler {
	if !on {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fail(w, refusal{http.StatusNotFound, "profiles are off; start the broker with --pprof"})
		})
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}

func probe(state string, holds func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !holds() {
			http.Error(w, "not "+state, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, state+"\n") // A caller that has gone needs no answer.
	}
}
