package broker

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/secrets"
)

// usesTLS is the rule for the bus and the HTTP port. A certificate alone may be meant only for Kafka clients.
func (o *ProcessOptions) usesTLS() bool { return o.Secrets.Own != "" && o.TLS.Certificate != "" }

// guard returns who may use the bus and the HTTP port.
func (o *ProcessOptions) guard(trust *certificates.Store, logger *slog.Logger) (bus.Guard, error) {
	known, err := secrets.Open(o.Secrets, logger)
	if err != nil {
		return bus.Guard{}, err
	}
	guard := bus.Guard{Own: known.Credentials(trust, o.usesTLS())}
	if known != nil {
		guard.Judge = known.Judge
	}
	if o.usesTLS() {
		guard.TLS = trust.Server(tls.NoClientCert)
	}
	return guard, o.checkExposure(logger)
}

// checkExposure comes before the ports are bound, so that one which is refused was never open.
func (o *ProcessOptions) checkExposure(logger *slog.Logger) error {
	var open []string
	for _, port := range []struct{ flag, address string }{{"--bus", o.Bus}, {"--http", o.HTTP}} {
		// An address that cannot be resolved cannot be bound either, and that error says more.
		if resolved, err := net.ResolveTCPAddr("tcp", port.address); port.address != "" && err == nil && !resolved.IP.IsLoopback() {
			open = append(open, port.flag+" "+port.address)
		}
	}
	ports, secret := strings.Join(open, " and "), o.Secrets.Own != ""
	if secret && o.Insecure {
		logger.Warn("--insecure is ignored, since there is a --secret-file")
	}
	switch {
	case len(open) == 0 || o.usesTLS():
	case secret:
		logger.Warn("the secret travels in clear, as does all else; give --tls-cert", "on", ports)
	case o.Insecure:
		logger.Warn("whoever can connect may do all that a broker or its operator can; give --secret-file", "on", ports)
	default:
		return fmt.Errorf("other machines could reach %s, and would need no secret; give --secret-file, or --insecure if you trust them all", ports)
	}
	return nil
}
