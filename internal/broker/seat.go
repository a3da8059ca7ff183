package broker

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway"
	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
)

// seat is what outlives the runs of one broker, as its machine would: its ports, its
// disk, and what is wrong with its links.
type seat struct {
	options Options
	// bound are the Kafka ports, and endpoints what clients are told of them.
	bound     []*net.TCPAddr
	endpoints []catalog.Endpoint
	// volume is nil unless faults are allowed.
	volume *disk.Volatile
	// broker is nil between runs.
	broker    atomic.Pointer[Broker]
	loseReply atomic.Bool

	// The process's mutex guards the rest.

	// unused keeps the Kafka ports until the first run, and held between runs.
	unused []gateway.Listener
	held   []io.Closer
	// down is Kill, LosePower, StopReplicas or "".
	down  fault.Action
	links []fault.Fault
}

func (p *Process) newSeat(options Options, allowFaults bool) (*seat, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	listeners, err := options.listen()
	if err != nil {
		return nil, err
	}
	s := &seat{endpoints: endpointsOf(listeners), unused: listeners}
	options.Listen = ""
	for _, listener := range listeners {
		s.bound = append(s.bound, listener.Addr().(*net.TCPAddr))
		options.Listen += listener.Advertised.Listener + "://" + listener.Addr().String() + ","
	}
	if allowFaults {
		s.volume = disk.NewVolatile(disk.OS, options.DataDir)
		options.Volume, options.pausable = s.volume, true
		options.loseReply = func(key kmsg.Key) bool { return key == kmsg.Produce && p.losesReply(s) }
	}
	s.options = options
	return s, nil
}

// start begins a run, and does not wait for the broker to serve.
func (s *seat) start() error {
	options := s.options
	options.listeners, s.unused = s.unused, nil
	s.releasePorts()
	options.impairments = s.impairments()
	b, err := Start(options)
	if err != nil {
		s.keepPorts()
		return err
	}
	s.broker.Store(b)
	s.down = ""
	return nil
}

// stop ends the run, if there is one.
func (s *seat) stop(how manner) (err error) {
	if b := s.broker.Load(); b != nil {
		err = b.stop(how)
		s.broker.Store(nil)
		s.keepPorts()
	}
	s.down = fault.Kill
	return err
}

func (s *seat) keepPorts() {
	if s.held != nil {
		return
	}
	for _, address := range s.bound {
		if port := holdPort(address); port != nil {
			s.held = append(s.held, port)
		}
	}
}

func (s *seat) releasePorts() {
	closeAll(s.unused)
	for _, port := range s.held {
		_ = port.Close() // Nothing was written.
	}
	s.unused, s.held = nil, nil
}

// holdPort binds a port without listening on it. Connections are refused, and yet the
// kernel gives the port to nobody who asks for a free one. It returns nil if it cannot,
// and the restart then says whether the port is still to be had.
func holdPort(address *net.TCPAddr) io.Closer {
	family, place := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Port: address.Port, Addr: address.AddrPort().Addr().As16()})
	if ip := address.IP.To4(); ip != nil {
		family, place = syscall.AF_INET, &syscall.SockaddrInet4{Port: address.Port, Addr: [4]byte(ip)}
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil
	}
	syscall.CloseOnExec(socket)
	held := os.NewFile(uintptr(socket), "held port")
	// The connections that have just been closed linger on the port.
	if errors.Join(syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1), syscall.Bind(socket, place)) != nil {
		_ = held.Close()
		return nil
	}
	return held
}
