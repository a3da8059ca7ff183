package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// versionsAnswered notes whether ApiVersions got its answer, which a listener gives before any login.
// A broker hangs up both on a client that lacks TLS and on one that lacks SASL, and only this tells them apart.
type versionsAnswered struct{ atomic.Bool }

func (v *versionsAnswered) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.ApiVersions.Int16() && err == nil {
		v.Store(true)
	}
}

// diagnose says how these settings disagree with a listener that failed a greeting, or is nil if they are not to blame.
func (s *security) diagnose(failed greeting) error {
	at, err := failed.address, failed.err
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	inHandshake := errors.As(err, new(handshakeError))
	alert, isAlert := errors.AsType[*net.OpError](err)
	isAlert = isAlert && alert.Op == "remote error" // crypto/tls has no type for the other end's alerts.
	unverified, isUnverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isUnverified:
		return fmt.Errorf("the certificate of the broker at %s %s", at, distrust(unverified))
	case inHandshake && (hungUp || errors.As(err, new(tls.RecordHeaderError))):
		return fmt.Errorf("the listener at %s does not speak TLS; give the address of one that does, or turn TLS off with --tls=false", at)
	case isAlert:
		return fmt.Errorf("the broker at %s refused the TLS connection (%w); %s", at, alert.Err, s.certificateAdvice())
	case s.tls && hungUp && !failed.answered:
		// In TLS 1.3 a client's certificate is judged after the handshake, and a reset may overtake the alert.
		return fmt.Errorf("the broker at %s closed the TLS connection; %s", at, s.certificateAdvice())
	case !s.tls && !failed.answered && (hungUp || strings.Contains(err.Error(), "tls alert record")):
		return fmt.Errorf("the broker at %s closed the connection unanswered, as a listener with TLS does; add --tls, or --tls-ca for an authority of your own", at)
	case s.user == "" && failed.answered && (hungUp || errors.Is(err, kerr.IllegalSaslState)):
		return fmt.Errorf("the listener at %s wants a login with SASL; give --user and --password-file, or --command-config", at)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the broker at %s refused the login of %q by %s; %s", at, s.user, s.mechanism, s.loginAdvice())
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("the listener at %s does not take %s; give a --sasl-mechanism that is in its sasl.enabled.mechanisms", at, s.mechanism)
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the listener at %s takes no login; give the address of one with SASL, or leave out the user%s", at, fromVariables([]string{"user"}))
	}
	return nil
}

func distrust(failure *tls.CertificateVerificationError) string {
	certificate := failure.UnverifiedCertificates[0]
	if mismatch, ok := errors.AsType[x509.HostnameError](failure.Err); ok {
		hosts := append([]string{}, certificate.DNSNames...)
		for _, address := range certificate.IPAddresses {
			hosts = append(hosts, address.String())
		}
		if len(hosts) == 0 {
			return "names no host; give the broker one with a subjectAltName"
		}
		return fmt.Sprintf("is for %s, and not for %s; connect by one of those names, or give the broker a certificate for this one", someOf(hosts), mismatch.Host)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](failure.Err); ok && invalid.Reason == x509.Expired {
		return fmt.Sprintf("is out of date (%s); renew it, or check this machine's clock", invalid.Detail)
	}
	// The verifier of macOS has errors of its own for an unknown authority.
	return fmt.Sprintf("was issued by %q, and is not trusted (%v); give that authority's certificate as --tls-ca", certificate.Issuer, failure.Err)
}

func (l login) loginAdvice() string {
	if strings.Trim(l.password, " \t\"'") != l.password {
		return "check the password, which was given with a space or a quote at one end"
	}
	return "check the name and the password, and that the user has one for this --sasl-mechanism"
}

func (s *security) certificateAdvice() string {
	if s.files.HasCertificate() || s.stores.identity != nil {
		return "check that the client's certificate is valid, and from an authority in the broker's --tls-ca"
	}
	return "if it wants a client's certificate, give --tls-cert and --tls-key"
}
