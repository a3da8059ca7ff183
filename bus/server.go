package bus

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Server is a process's embedded NATS server. Several nodes may share one.
type Server struct {
	nats    *server.Server
	address string
	// desk answers the question of who is here.
	desk *nats.Conn

	mu    sync.Mutex
	nodes map[NodeID]*Node
	// departed holds the last word of each node that has closed, and not come back.
	departed map[NodeID]Presence
}

// Listen starts a server on address. Port 0 picks a free port.
func Listen(address string, logger *slog.Logger) (*Server, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	options := &server.Options{Port: resolved.Port, NoSigs: true, NoSystemAccount: true}
	if resolved.IP != nil {
		options.Host = resolved.IP.String()
	}
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	embedded, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	log := &serverLog{logger: logger}
	embedded.SetLogger(log, false, false)
	embedded.Start() // It has bound its port, or reported why not, when it returns.

	s := &Server{nats: embedded, nodes: map[NodeID]*Node{}, departed: map[NodeID]Presence{}}
	if err = log.fatal(); err == nil {
		bound := embedded.Addr().(*net.TCPAddr).AddrPort()
		s.address = netip.AddrPortFrom(bound.Addr().Unmap(), bound.Port()).String()
		err = s.openDesk()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Address is the host and port that the server is bound to.
func (s *Server) Address() string { return s.address }

// Close stops the server. Its nodes are closed first.
func (s *Server) Close() {
	if s.desk != nil {
		s.desk.Close()
	}
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// local makes a connection to this server that needs no socket.
func (s *Server) local() (*nats.Conn, error) {
	return nats.Connect("", nats.InProcessServer(s.nats), nats.Timeout(10*time.Second),
		nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0), nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func (s *Server) node(id NodeID) *Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes[id]
}

// departureSubject tells a node's peers to break their connections with its server.
func departureSubject(node NodeID) string { return fmt.Sprintf("troupe.departed.%d", node) }

func notRunning(node NodeID) error {
	return fmt.Errorf("%v is not running: %w", node, syscall.ECONNREFUSED)
}

// dial connects to the server of peer, with no socket if that is this one.
func (s *Server) dial(ctx context.Context, peer NodeID, address string) (net.Conn, error) {
	if address != s.address {
		return dialTCP(address)(ctx)
	}
	if s.node(peer) == nil {
		return nil, notRunning(peer)
	}
	return s.nats.InProcessConn()
}

// serverLog passes nats-server's log on, and keeps a fatal error for Listen,
// where the stock logger would end the process.
type serverLog struct {
	logger *slog.Logger

	mu  sync.Mutex
	err error
}

func (l *serverLog) fatal() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = fmt.Errorf(format, args...)
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			l.err = cause
		}
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.logger.Warn("bus server: " + fmt.Sprintf(format, args...))
}

func (l *serverLog) Warnf(format string, args ...any) {
	l.logger.Debug("bus server: " + fmt.Sprintf(format, args...))
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}
