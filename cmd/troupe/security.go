package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/certificates"
)

// passwordVariable has no flag, since every user of a machine can read a command line.
const passwordVariable = "TROUPE_PASSWORD"

// mechanism is a SASL mechanism, by its registered name.
type mechanism string

const (
	plainMechanism mechanism = "PLAIN"
	scramSHA256    mechanism = "SCRAM-SHA-256"
	scramSHA512    mechanism = "SCRAM-SHA-512"
)

var mechanismNamed = oneOf(map[string]mechanism{"plain": plainMechanism, "scram-sha-256": scramSHA256, "scram-sha-512": scramSHA512})

// security is how a client connects. The zero value is plaintext, as nobody.
type security struct {
	tls bool
	// files are those of the flags. Where they say nothing, stores count.
	files  *certificates.Store
	stores stores
	// anyHost accepts a trusted certificate whichever host it names.
	anyHost bool

	// login is empty without SASL.
	login
}

// stores are the keys and certificates of a client.properties. Either may be nil.
type stores struct {
	identity    []tls.Certificate
	authorities *x509.CertPool
}

type login struct {
	user, password string
	mechanism      mechanism
}

// securityFlags are what the command line says of security.
type securityFlags struct {
	tls          bool
	files        certificates.Files
	user         string
	passwordFile string
	mechanism    mechanism
}

func (f *securityFlags) flags() []cli.Flag {
	return append(append([]cli.Flag{
		toggle(&f.tls, "tls", "connect with TLS, which the other TLS flags imply"),
	}, tlsFlags(&f.files)...),
		option(&f.user, "user", "", someText, "log in with SASL as `NAME`"),
		option(&f.passwordFile, "password-file", "", someText, "read that user's password from `FILE` (default: "+passwordVariable+", or a prompt)"),
		option(&f.mechanism, "sasl-mechanism", "", mechanismNamed, "log in by `MECHANISM`: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 (default: SCRAM-SHA-512)"),
	)
}

// over lays the flags over a client.properties, which may be empty.
func (f *securityFlags) over(c *cli.Context, file *clientProperties) (s security, err error) {
	protocol, err := file.protocol()
	if err != nil {
		return s, err
	}
	if s.tls = protocol.tls || f.files != (certificates.Files{}); f.tls || c.IsSet("tls") && !emptyVariable("tls") {
		s.tls = f.tls
	}
	if s.tls {
		if s.files, err = certificates.Open(f.files, slog.New(slog.DiscardHandler)); err != nil {
			return s, err
		}
		if s.stores, err = file.stores(s.files); err != nil {
			return s, err
		}
		if s.anyHost, err = file.anyHost(); err != nil {
			return s, err
		}
	}
	switch {
	case protocol.sasl || f.user != "":
		s.login, err = f.login(c, file)
	case f.passwordFile != "" || f.mechanism != "":
		err = usagef("--password-file and --sasl-mechanism are for logging in; add --user%s", fromVariables([]string{"password-file", "sasl-mechanism"}))
	}
	if err == nil && s.mechanism == plainMechanism && !s.tls {
		warn(c, "PLAIN without TLS shows the password to the network; use --tls, or a SCRAM mechanism")
	}
	return s, err
}

// emptyVariable is for a toggle, which urfave/cli takes as set to false by one.
func emptyVariable(flag string) bool {
	value, found := os.LookupEnv(variable(flag)[0])
	return found && value == ""
}

func (f *securityFlags) login(c *cli.Context, file *clientProperties) (l login, err error) {
	saved, err := file.login()
	if err != nil {
		return l, err
	}
	l = login{user: cmp.Or(f.user, saved.user), mechanism: cmp.Or(f.mechanism, saved.mechanism, scramSHA512)}
	switch {
	case l.user == "":
		err = file.errorf("security.protocol asks for SASL, and no user is named; add sasl.jaas.config or sasl.username, or give --user")
	case f.passwordFile != "":
		l.password, err = readPasswordFile(f.passwordFile)
	case os.Getenv(passwordVariable) != "":
		l.password = os.Getenv(passwordVariable)
	case saved.password != "" && cmp.Or(saved.user, l.user) == l.user:
		l.password = saved.password
	case isTerminal(c.App.Reader):
		l.password, err = askPassword(c, fmt.Sprintf("Password of %s: ", l.user))
	default:
		err = usagef("user %q needs a password; give --password-file, or set %s", l.user, passwordVariable)
	}
	return l, err
}

func (s *security) options() []kgo.Opt {
	options := []kgo.Opt{kgo.Dialer(s.dial)}
	if s.user != "" {
		options = append(options, kgo.SASL(s.sasl()))
	}
	return options
}

func (l login) sasl() sasl.Mechanism {
	switch l.mechanism {
	case plainMechanism:
		return plain.Auth{User: l.user, Pass: l.password}.AsMechanism()
	case scramSHA256:
		return scram.Auth{User: l.user, Pass: l.password}.AsSha256Mechanism()
	default:
		return scram.Auth{User: l.user, Pass: l.password}.AsSha512Mechanism()
	}
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// handshakeError comes from a port that took the connection, but not TLS.
type handshakeError struct{ error }

func (e handshakeError) Unwrap() error { return e.error }

func (s *security) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil || !s.tls {
		return conn, err
	}
	host, _, _ := net.SplitHostPort(address) // It has just been dialed.
	secured := tls.Client(conn, s.tlsConfig(host))
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, handshakeError{err}
	}
	return secured, nil
}

func (s *security) tlsConfig(host string) *tls.Config {
	config := s.files.Client(host)
	if s.stores.identity != nil {
		config.Certificates = s.stores.identity
	}
	if len(config.Certificates) > 0 {
		// Go would withhold one whose authority the broker does not list, and the broker could only say that there was none.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &config.Certificates[0], nil }
	}
	if s.stores.authorities != nil {
		config.RootCAs = s.stores.authorities
	}
	if s.anyHost {
		// Go can only turn off the whole check, so the rest of it is done again here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			trust := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, intermediate := range state.PeerCertificates[1:] {
				trust.Intermediates.AddCert(intermediate)
			}
			if _, err := state.PeerCertificates[0].Verify(trust); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			return nil
		}
	}
	return config
}
