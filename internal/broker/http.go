package broker

import (
	"errors"
	"net"

	"github.com/troupe/troupe/gateway/web"
)

// HTTPServer is a process's HTTP port. A nil one is no port.
type HTTPServer struct {
	server  *web.Server
	address net.Addr
	scheme  string
}

// ServeHTTP listens on address, or returns nil if that is "". The port also goes by the
// names in advertised, which are addresses that others were given for this process.
func ServeHTTP(address string, options web.Options, advertised ...string) (*HTTPServer, error) {
	if address == "" {
		if options.Pprof || len(options.Names) > 0 {
			return nil, errors.New("--pprof and --http-name need the HTTP port; give --http a HOST:PORT")
		}
		return nil, nil
	}
	listener, err := Listen("HTTP", "--http", address)
	if err != nil {
		return nil, err
	}
	options.Names = append(append(advertised, address), options.Names...)
	s := &HTTPServer{server: web.Serve(listener, options), address: listener.Addr(), scheme: "http"}
	if options.TLS != nil {
		s.scheme = "https"
	}
	return s, nil
}

// Addr is where the server listens, or "".
func (s *HTTPServer) Addr() string {
	if s == nil {
		return ""
	}
	return s.address.String()
}

// URL is that of the server's root, or "".
func (s *HTTPServer) URL() string {
	if s == nil {
		return ""
	}
	return s.scheme + "://" + s.Addr() + "/"
}

// Close stops the server.
func (s *HTTPServer) Close() {
	if s != nil {
		s.server.Close()
	}
}
