package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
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

const (
	// maxConnections counts those within the process too. Each peer takes four, and 15 brokers in one process about 1,000.
	maxConnections = 4096
	// maxSubscriptions of one connection leaves room for the desks of all the brokers of a process.
	maxSubscriptions = 256
	// admissionTimeout is how long a caller has for the TLS handshake, and then again to give its secret.
	admissionTimeout = 5 * time.Second
)

// Guard says who may use a server, and what its process brings to the servers of others.
// The zero value lets anyone in.
type Guard struct {
	// Judge returns what a secret allows. It is asked again for as long as a connection lasts.
	Judge func(secret string) Role
	// TLS, unless it is nil, is required of every connection from another process.
	TLS *tls.Config
	Own Credentials

	// maxConnections, unless it is 0, takes the constant's place.
	maxConnections int
}

// Server is a process's embedded NATS server. Several nodes may share one.
type Server struct {
	nats    *server.Server
	address string
	log     *serverLog
	// caller is this process.
	caller caller
	// innerSecret admits the connections within the process, which a rotation must not break. It never leaves memory.
	innerSecret string
	// desk answers the question of who is here.
	desk *nats.Conn

	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	nodes map[NodeID]*Node
	// departed holds the last word of each node that has closed, and not come back.
	departed map[NodeID]Presence
}

// Listen starts a server on address, which anyone may use. Port 0 picks a free port.
func Listen(address string, logger *slog.Logger) (*Server, error) {
	return Guard{}.Listen(address, logger)
}

// Listen is the function of that name, for a server with this guard.
func (g Guard) Listen(address string, logger *slog.Logger) (*Server, error) {
	options, err := g.serverOptions(address)
	if err != nil {
		return nil, err
	}
	s := &Server{log: newServerLog(logger), innerSecret: rand.Text(), nodes: map[NodeID]*Node{}, departed: map[NodeID]Presence{}}
	s.caller = caller{Credentials: g.Own, home: s}
	door := &doorkeeper{server: s, judge: g.Judge, admitted: map[uint64]admission{}}
	if g.Judge != nil {
		options.CustomClientAuthentication = door
	}
	if s.nats, err = server.NewServer(options); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	s.nats.SetLogger(s.log, false, false)
	s.nats.Start() // It has bound its port, or reported why not, when it returns.
	select {
	case err = <-s.log.fatal:
	default:
		bound := s.nats.Addr().(*net.TCPAddr).AddrPort()
		s.address = netip.AddrPortFrom(bound.Addr().Unmap(), bound.Port()).String()
		err = s.openDesk()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if g.Judge != nil {
		s.running.Go(func() { door.review(ctx) })
	}
	return s, nil
}

func (g Guard) serverOptions(address string) (*server.Options, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	options := &server.Options{
		Port: resolved.Port, NoSigs: true, NoSystemAccount: true, MaxConn: cmp.Or(g.maxConnections, maxConnections), MaxSubs: maxSubscriptions,
		TLSConfig: g.TLS, TLSTimeout: admissionTimeout.Seconds(), AuthTimeout: admissionTimeout.Seconds(),
	}
	if resolved.IP != nil {
		options.Host = resolved.IP.String()
	}
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	return options, nil
}

// Address is the host and port that the server is bound to.
func (s *Server) Address() string { return s.address }

// Close stops the server. Its nodes are closed first.
func (s *Server) Close() {
	s.cancel()
	s.running.Wait()
	if s.desk != nil {
		s.desk.Close()
	}
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// local makes a connection to this server that needs no socket, and is made again if it breaks.
func (s *Server) local() (*nats.Conn, error) {
	return nats.Connect("", nats.InProcessServer(s.nats), nats.UserInfo("", s.innerSecret), nats.Timeout(10*time.Second),
		nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0), nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

// dialWithin skips TLS, but not the secret.
func (s *Server) dialWithin() (socket, error) {
	conn, err := s.nats.InProcessConn()
	return socket{Conn: conn, secret: s.innerSecret}, err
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
