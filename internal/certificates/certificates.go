// Package certificates reads the PEM files of TLS, and reads them again when they change.
package certificates

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/troupe/troupe/internal/certificates/watched"
)

// Files are paths. Any may be "".
type Files struct {
	// Certificate holds our own, followed by any intermediate ones.
	Certificate string
	// Key defaults to Certificate, since one file may hold both.
	Key string
	// Authorities vouch for the other end. A client that has none trusts those of the system.
	Authorities string
}

// Store is what the files held when they were last sound. A nil one holds nothing.
// It is safe for concurrent use.
type Store struct {
	files Files
	held  *watched.Files[contents]
}

type contents struct {
	identity    []tls.Certificate
	authorities *x509.CertPool
}

// Open reads the files, or returns nil if there are none.
func Open(files Files, logger *slog.Logger) (*Store, error) {
	switch {
	case files == Files{}:
		return nil, nil
	case files.Certificate == "" && files.Key != "":
		return nil, errors.New("--tls-key needs its certificate; give --tls-cert")
	case files.Key == files.Certificate:
		files.Key = "" // It may be a stream, which can be read only once.
	}
	held, err := watched.Open("TLS", []watched.File{{Path: files.Certificate}, {Path: files.Key, Flag: "--tls-key"}, {Path: files.Authorities}}, files.parse, logger)
	if err != nil {
		return nil, err
	}
	return &Store{files, held}, nil
}

// HasCertificate reports whether we can say who we are.
func (s *Store) HasCertificate() bool { return s != nil && s.files.Certificate != "" }

// ExpectHost calls unnamed if our certificate, which there must be, is not valid for a host: now, and after each change of the files.
func (s *Store) ExpectHost(host string, unnamed func()) {
	s.held.Check(func(held contents) {
		if held.identity[0].Leaf.VerifyHostname(host) != nil {
			unnamed()
		}
	})
}

// HasAuthorities reports whether we were told whom to trust.
func (s *Store) HasAuthorities() bool { return s != nil && s.files.Authorities != "" }

// Server returns the configuration of a listener, which follows the files. No session is
// resumed, so that each connection is judged by the authorities of its own time.
func (s *Store) Server(clients tls.ClientAuthType) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		held := s.held.Current()
		return &tls.Config{Certificates: held.identity, ClientCAs: held.authorities, ClientAuth: clients, SessionTicketsDisabled: true}, nil
	}}
}

// Client returns the configuration for one connection to a host.
func (s *Store) Client(host string) *tls.Config {
	if s == nil {
		return &tls.Config{ServerName: host}
	}
	held := s.held.Current()
	return &tls.Config{ServerName: host, Certificates: held.identity, RootCAs: held.authorities}
}

func (f Files) parse(texts []string) (read contents, err error) {
	certificate, key, authorities := texts[0], texts[1], texts[2]
	if f.Key == "" {
		key = certificate
	}
	if f.Certificate != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return read, fmt.Errorf("%q and %q are not a certificate and its unencrypted key, in PEM (%w); check --tls-cert and --tls-key",
				f.Certificate, cmp.Or(f.Key, f.Certificate), err)
		}
		if end := pair.Leaf.NotAfter; time.Now().After(end) {
			return read, fmt.Errorf("the certificate in %q expired at %s; replace it", f.Certificate, end.UTC().Format(time.RFC3339))
		}
		read.identity = []tls.Certificate{pair}
	}
	if f.Authorities != "" {
		if read.authorities = x509.NewCertPool(); !read.authorities.AppendCertsFromPEM([]byte(authorities)) {
			return read, fmt.Errorf("%q holds no certificate in PEM; check --tls-ca", f.Authorities)
		}
	}
	return read, nil
}
