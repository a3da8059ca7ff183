// Package certificates reads the PEM files of TLS, and reads them again when they change.
package certificates

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// lookInterval is how long handshakes go by what the files last held.
	lookInterval = time.Second
	// maxFileBytes is several times the bundle of all public authorities.
	maxFileBytes = 4 << 20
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
	files  Files
	logger *slog.Logger

	mu       sync.Mutex
	lookedAt time.Time
	held     *contents
	// complaint is the last that was logged.
	complaint string
}

type contents struct {
	// text is that of the certificate, the key and the authorities.
	text        [3][]byte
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
	case files.Key == "":
		files.Key = files.Certificate
	}
	s := &Store{files: files, logger: logger, lookedAt: time.Now(), held: new(contents)}
	held, err := s.read()
	if err != nil {
		return nil, err
	}
	s.held = held
	return s, nil
}

// HasCertificate reports whether we can say who we are.
func (s *Store) HasCertificate() bool { return s != nil && s.files.Certificate != "" }

// HasAuthorities reports whether we were told whom to trust.
func (s *Store) HasAuthorities() bool { return s != nil && s.files.Authorities != "" }

// Server returns the configuration of a listener, which follows the files. No session is
// resumed, so that each connection is judged by the authorities of its own time.
func (s *Store) Server(clients tls.ClientAuthType) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		held := s.current()
		return &tls.Config{Certificates: held.identity, ClientCAs: held.authorities, ClientAuth: clients, SessionTicketsDisabled: true}, nil
	}}
}

// Client returns the configuration for one connection to a host.
func (s *Store) Client(host string) *tls.Config {
	if s == nil {
		return &tls.Config{ServerName: host}
	}
	held := s.current()
	return &tls.Config{ServerName: host, Certificates: held.identity, RootCAs: held.authorities}
}

// current compares contents and not times, which a copy or a swapped link may keep. Files that
// are not sound change nothing, since a certificate and its key are seldom replaced in one step.
func (s *Store) current() *contents {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.lookedAt) < lookInterval {
		return s.held
	}
	s.lookedAt = time.Now()
	switch held, err := s.read(); {
	case err != nil && err.Error() != s.complaint:
		s.complaint = err.Error()
		s.logger.Warn("keeping the earlier TLS files", "cause", err)
	case err == nil && held != s.held:
		s.held, s.complaint = held, ""
		s.logger.Info("the TLS files have changed, and new connections use them")
	}
	return s.held
}

// read returns what is held if the files are as they were.
func (s *Store) read() (_ *contents, err error) {
	read := new(contents)
	for i, path := range []string{s.files.Certificate, s.files.Key, s.files.Authorities} {
		if read.text[i], err = readFile(path); err != nil {
			return nil, err
		}
	}
	if slices.EqualFunc(read.text[:], s.held.text[:], bytes.Equal) && (s.held.identity != nil || s.held.authorities != nil) {
		return s.held, nil
	}
	if s.HasCertificate() {
		pair, err := tls.X509KeyPair(read.text[0], read.text[1])
		if err != nil {
			return nil, fmt.Errorf("%q and %q are not a certificate and its unencrypted key, in PEM (%w); check --tls-cert and --tls-key",
				s.files.Certificate, s.files.Key, err)
		}
		if end := pair.Leaf.NotAfter; time.Now().After(end) {
			return nil, fmt.Errorf("the certificate in %q expired at %s; replace it", s.files.Certificate, end.UTC().Format(time.RFC3339))
		}
		read.identity = []tls.Certificate{pair}
	}
	if s.HasAuthorities() {
		if read.authorities = x509.NewCertPool(); !read.authorities.AppendCertsFromPEM(read.text[2]) {
			return nil, fmt.Errorf("%q holds no certificate in PEM; check --tls-ca", s.files.Authorities)
		}
	}
	return read, nil
}

func readFile(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read a TLS file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read a TLS file: %w", err)
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%q is over %d bytes; check that it is a PEM file", path, maxFileBytes)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}
