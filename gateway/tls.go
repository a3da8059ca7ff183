package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/troupe/troupe/bus/buffer"
	"github.com/troupe/troupe/gateway/internal/sealing"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/config"
)

// sealedRun is how much is encrypted for one write: eight full records. A client that does
// not read keeps them here.
const sealedRun = 128 << 10

// Certificates gives a listener's TLS configuration, which must have a GetConfigForClient.
type Certificates interface {
	Server(tls.ClientAuthType) *tls.Config
}

func tlsConfigOf(certificates Certificates, security *config.Listener) *tls.Config {
	current := certificates.Server(security.ClientAuth).GetConfigForClient
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := current(hello)
		if err == nil {
			config.MinVersion, config.MaxVersion = security.MinTLSVersion, security.MaxTLSVersion
			// Small records let a browser begin early. A Kafka client waits for the whole reply.
			config.DynamicRecordSizingDisabled = true
		}
		return config, err
	}}
}

// certified tells a connection, before its first request, whose certificate its client has.
type certified struct{ principal access.Principal }

// tlsFailure is a handshake that went wrong for some other reason than that the client left.
type tlsFailure struct{ cause string }

func (f *tlsFailure) Error() string { return "the TLS handshake failed: " + f.cause }

// secure runs on the reader's goroutine.
func (c *connection) secure() error {
	security := &c.listener.security
	state, err := c.tls.Handshake()
	if err != nil {
		return explainHandshake(err, security.Protocol)
	}
	// On a SASL listener, the principal is the user's even if there is a certificate.
	if security.Protocol.UsesSASL() || len(state.PeerCertificates) == 0 {
		return nil
	}
	subject, err := access.Subject(state.PeerCertificates[0])
	if err != nil {
		return &tlsFailure{err.Error()}
	}
	principal, mapped := security.MappingRules.Principal(subject)
	if !mapped {
		return &tlsFailure{fmt.Sprintf("none of ssl.principal.mapping.rules matches the subject %s of the client's certificate", quote(subject))}
	}
	c.certifiedAs = principal
	c.self.Send(certified{principal})
	return nil
}

func explainHandshake(err error, protocol config.Protocol) error {
	_, plaintext := errors.AsType[tls.RecordHeaderError](err)
	unverified, hasCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &tlsFailure{fmt.Sprint("it was not over within ", loginPatience)}
	case plaintext:
		return &tlsFailure{fmt.Sprint("the client does not speak TLS; give it security.protocol=", protocol)}
	case hasCertificate:
		return &tlsFailure{fmt.Sprintf("the client's certificate, for %s, is refused: %v", quote(unverified.UnverifiedCertificates[0].Subject.String()), unverified.Err)}
	case network != nil && (network.Op == "remote error" || network.Op == "local error"):
		// These are alerts. OpenSSL's refusal of a certificate is not encrypted, and so shows as a bad record.
		return &tlsFailure{fmt.Sprintf("%v; check that the client trusts the authority of --tls-cert, and that the certificate names the advertised host", err)}
	case network != nil, errors.Is(err, io.EOF):
		return err
	}
	return &tlsFailure{fmt.Sprintf("%.256s", err)}
}

// sayFarewell is for a socket that is about to be closed. OpenSSL reports an error without it.
func (c *connection) sayFarewell() {
	if c.tls != nil && !c.writing {
		farewell := output{bytes: c.tls.Farewell()}
		farewell.writeNow(c.raw)
	}
}

// sealNow encrypts an output that is small, so that it can leave as most plaintext does.
func (o *output) sealNow(stream *sealing.Stream) error {
	if len(o.splices) > 0 || len(o.bytes) > keptOutput {
		return nil
	}
	scratch := buffer.New(sealing.Size(len(o.bytes)))
	defer scratch.Recycle()
	records, err := stream.Seal(scratch.Bytes[:0], o.bytes)
	o.bytes, o.sealed = append(o.bytes[:0], records...), true
	return err
}

// sealTo is writeTo through TLS. Every record but the last is full, wherever replies and regions end.
func (o *output) sealTo(w io.Writer, stream *sealing.Stream) error {
	parts, from, left := make([]io.Reader, 0, 2*len(o.splices)+1), 0, len(o.bytes)
	for i := range o.splices {
		spliced := &o.splices[i]
		parts = append(parts, bytes.NewReader(o.bytes[from:spliced.at]), io.NewSectionReader(&spliced.region, 0, int64(spliced.region.Size())))
		from, left = spliced.at, left+spliced.region.Size()
	}
	source := io.MultiReader(append(parts, bytes.NewReader(o.bytes[from:]))...)
	scratch := buffer.New(sealing.Size(min(left, sealedRun)))
	defer scratch.Recycle()
	for ; left > 0; left -= sealedRun {
		records, err := sealRun(scratch.Bytes[:0], source, min(left, sealedRun), stream)
		if err != nil {
			return err
		}
		if _, err := w.Write(records); err != nil {
			return err
		}
	}
	return nil
}

func sealRun(records []byte, source io.Reader, size int, stream *sealing.Stream) ([]byte, error) {
	plain := buffer.New(size)
	defer plain.Recycle()
	if _, err := io.ReadFull(source, plain.Bytes); err != nil {
		return nil, fmt.Errorf("cannot send fetched records: %w", err)
	}
	return stream.Seal(records, plain.Bytes)
}
