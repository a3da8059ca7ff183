package bus

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const infoWord = "INFO "

var (
	errNotABus = errors.New("what answers there is not a bus")
	errFull    = errors.New("it has too many connections")
)

// greet reads the line with which a server says what it wants, and makes the TLS handshake if it wants one.
//
// nats.go would do both, but then its TLS would lie above the siphon, which would see only ciphertext.
// A server can also be told to expect the handshake before it says anything. But then it holds up each
// connection within its own process for 50 ms, and a caller that lacks TLS learns only of a timeout.
//
// The line is not authenticated. One that is forged gains nothing, since a caller that needs TLS insists on it.
func (c caller) greet(conn net.Conn, address string) (socket, error) {
	_ = conn.SetDeadline(time.Now().Add(dialTimeout)) // If that fails, so does the read. nats.go lifts it.
	in := bufio.NewReader(conn)
	info, err := readInfo(in)
	if err != nil {
		return socket{}, err
	}
	ahead, _ := in.Peek(in.Buffered())
	stream := &replayed{Conn: conn, plain: conn}
	switch {
	case info.TLSRequired && len(ahead) > 0:
		return socket{}, errFull // That is all that a server says unasked.
	case info.TLSRequired:
		if stream.plain, err = c.handshake(conn, address); err != nil {
			return socket{}, err
		}
	case c.NeedTLS:
		return socket{}, errPlaintext
	case !info.AuthRequired && c.Secret != nil && c.node != 0:
		// A node believes whatever it hears at a peer's server.
		return socket{}, errUnguarded
	}
	info.TLSRequired = false
	line, err := json.Marshal(info)
	stream.unread = fmt.Appendf(nil, "%s%s%s%s", infoWord, line, lineEnd, ahead)

	greeted := socket{Conn: stream}
	if c.node != 0 {
		greeted.name = c.node.String()
	}
	if info.AuthRequired && c.Secret != nil {
		greeted.secret = c.Secret()
	}
	return greeted, err
}

func readInfo(in *bufio.Reader) (info server.Info, err error) {
	line, err := in.ReadSlice('\n')
	if err != nil && len(line) == 0 {
		return info, err
	}
	if text, found := bytes.CutPrefix(line, []byte(infoWord)); !found || json.Unmarshal(text, &info) != nil {
		return info, errNotABus
	}
	return info, nil
}

func (c caller) handshake(conn net.Conn, address string) (*tls.Conn, error) {
	host, _, _ := net.SplitHostPort(address) // It has been dialed.
	config := &tls.Config{ServerName: host}
	if c.TLS != nil {
		config = c.TLS(host)
	}
	secured := tls.Client(conn, config)
	err := secured.Handshake()
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, distrust(failed.Err, failed.UnverifiedCertificates[0], host)
	}
	if failed, ok := errors.AsType[tls.RecordHeaderError](err); ok && bytes.HasPrefix(failed.RecordHeader[:], []byte("-ERR")) {
		return nil, errFull
	}
	return secured, err
}

// distrust words the errors of x509 anew, since those name no remedy, and one holds the present time.
func distrust(cause error, leaf *x509.Certificate, host string) Denial {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](cause)
	switch {
	case errors.As(cause, new(x509.UnknownAuthorityError)), errors.As(cause, new(x509.SystemRootsError)):
		return Denial(fmt.Sprintf("its TLS certificate is signed by %.200q, which is not trusted here; give --tls-ca that authority's certificate",
			leaf.Issuer))
	case errors.As(cause, new(x509.HostnameError)):
		return Denial(fmt.Sprintf("its TLS certificate is not for %s, but for %.200s; dial it by such a name, or give it a certificate with this one",
			host, namesIn(leaf)))
	case isInvalid && invalid.Reason == x509.Expired:
		return Denial(fmt.Sprintf("its TLS certificate, or an authority's, is valid only from %s to %s; replace it, or check the clocks",
			invalid.Cert.NotBefore.UTC().Format(time.RFC3339), invalid.Cert.NotAfter.UTC().Format(time.RFC3339)))
	}
	return Denial(fmt.Sprintf("its TLS certificate is not sound (%v); check its --tls-cert", cause))
}

func namesIn(certificate *x509.Certificate) string {
	names := append([]string(nil), certificate.DNSNames...)
	for _, address := range certificate.IPAddresses {
		names = append(names, address.String())
	}
	return fmt.Sprintf("%q", names)
}

// replayed is a connection in the clear, whose reader is first given the greeting that was taken from it.
type replayed struct {
	// Conn lies below any TLS, so that closing it never waits to say goodbye.
	net.Conn
	plain  io.ReadWriter
	unread []byte
}

func (r *replayed) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		return r.plain.Read(p)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *replayed) Write(p []byte) (int, error) { return r.plain.Write(p) }
