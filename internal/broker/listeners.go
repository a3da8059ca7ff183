package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/troupe/troupe/gateway"
	"github.com/troupe/troupe/partitions/catalog"
)

// DefaultListener is the name of a listener that is given none.
const DefaultListener = "PLAINTEXT"

// NamedAddress is one item of --listen or --advertise.
type NamedAddress struct{ Name, Address string }

var (
	listenerName = regexp.MustCompile(`^[A-Z0-9][A-Z0-9_-]{0,63}$`)
	// hostName is what Kafka allows, which covers IPv6 with a zone.
	hostName = regexp.MustCompile(`^[0-9a-zA-Z%._:-]*$`)
)

// ParseListeners reads a list of HOST:PORT or NAME://HOST:PORT. As in Kafka, a name is in
// any letter case. It does not look into the addresses.
func ParseListeners(flag, text string) (parsed []NamedAddress, err error) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		name, address, named := strings.Cut(item, "://")
		if name = strings.ToUpper(name); !named {
			name, address = DefaultListener, item
		}
		switch {
		case !listenerName.MatchString(name):
			return nil, fmt.Errorf("%s has %q; a listener's name is of letters, digits, '_' and '-', as in DOCKER://HOST:PORT", flag, item)
		case name == "CONTROLLER":
			return nil, fmt.Errorf("%s has %q, but brokers reach each other over --bus, and every listener is for clients; leave it out", flag, item)
		case addressOf(parsed, name) != "":
			return nil, fmt.Errorf("%s has two listeners named %s; name each, as in HOST://127.0.0.1:9092,DOCKER://0.0.0.0:19092", flag, name)
		case address == "":
			return nil, fmt.Errorf("%s needs HOST:PORT after %q", flag, item)
		}
		parsed = append(parsed, NamedAddress{name, address})
	}
	return parsed, nil
}

func addressOf(listeners []NamedAddress, name string) string {
	if at := slices.IndexFunc(listeners, func(l NamedAddress) bool { return l.Name == name }); at >= 0 {
		return listeners[at].Address
	}
	return ""
}

// listen binds every port for Kafka clients, or none.
func (o *Options) listen() (listeners []gateway.Listener, err error) {
	wanted, listenErr := ParseListeners("--listen", o.Listen)
	advertised, advertiseErr := ParseListeners("--advertise", o.Advertise)
	if err := cmp.Or(listenErr, advertiseErr); err != nil {
		return nil, err
	}
	if len(wanted) == 0 {
		return nil, errors.New("--listen needs HOST:PORT")
	}
	for _, each := range advertised {
		if addressOf(wanted, each.Name) == "" {
			return nil, fmt.Errorf("--advertise is for a listener named %s, but --listen has none; write the same NAME:// in both", each.Name)
		}
	}
	flag := cmp.Or(o.ListenFlag, "--listen")
	for _, each := range wanted {
		listener := gateway.Listener{}
		if listener.Listener, err = Listen("Kafka clients", flag, each.Address); err == nil {
			listener.Advertised, err = endpointOf(each, addressOf(advertised, each.Name), listener.Addr().(*net.TCPAddr))
			listeners = append(listeners, listener)
		}
		if err != nil {
			closeAll(listeners)
			return nil, err
		}
		flag = "--listen"
	}
	return listeners, nil
}

// checkListeners refuses a listener whose protocol is in doubt, or that lacks the files for it. It warns of
// one that clients will not trust, or that is more open than the settings suggest.
func (s *Shared) checkListeners(endpoints []catalog.Endpoint, logger *slog.Logger) error {
	var names []string
	for _, endpoint := range endpoints {
		name := endpoint.Listener
		if err := s.Settings.CheckListenerName(name); err != nil {
			return err
		}
		switch security := s.Settings.Listener(name); {
		case security.Protocol.UsesTLS() && !s.Certificates.HasCertificate():
			return fmt.Errorf("the listener %s uses TLS, and so needs a certificate; give --tls-cert and --tls-key", name)
		case security.ClientAuth != tls.NoClientCert && !s.Certificates.HasAuthorities():
			return fmt.Errorf("the listener %s asks clients for certificates, by ssl.client.auth; give --tls-ca, with the authorities that sign them", name)
		case security.Protocol.UsesTLS():
			s.Certificates.ExpectHost(endpoint.Host, func() {
				logger.Warn(fmt.Sprintf("the clients of the listener %s are told to connect to %s, which the certificate does not name, "+
					"so they will refuse it; give --advertise a host that it names", name, endpoint.Host))
			})
		}
		names = append(names, name)
	}
	for _, warning := range s.Settings.ListenerWarnings(names) {
		logger.Warn(warning)
	}
	return nil
}

func closeAll(listeners []gateway.Listener) {
	for _, listener := range listeners {
		_ = listener.Close() // Nothing was written.
	}
}

// endpointOf returns what a listener's clients are told. As in Kafka, a host stays as it was typed, which is
// what a certificate names. One on every interface goes by the machine's name, and port 0 stands for the port that is bound.
func endpointOf(listen NamedAddress, advertise string, bound *net.TCPAddr) (catalog.Endpoint, error) {
	typed, _, _ := net.SplitHostPort(listen.Address) // It has been bound.
	host, portText, err := net.SplitHostPort(cmp.Or(advertise, net.JoinHostPort(typed, "0")))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || !hostName.MatchString(host) {
		return catalog.Endpoint{}, fmt.Errorf("--advertise needs HOST:PORT, not %q", advertise)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		if advertise != "" {
			return catalog.Endpoint{}, fmt.Errorf("clients cannot connect to %q; give --advertise a host that they can reach", advertise)
		}
		if host, err = os.Hostname(); err != nil {
			return catalog.Endpoint{}, fmt.Errorf("cannot learn this machine's name: %w; give --advertise", err)
		}
	}
	return catalog.Endpoint{Listener: listen.Name, Host: host, Port: cmp.Or(int32(port), int32(bound.Port))}, nil
}

func endpointsOf(listeners []gateway.Listener) (endpoints []catalog.Endpoint) {
	for _, listener := range listeners {
		endpoints = append(endpoints, listener.Advertised)
	}
	return endpoints
}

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
