package bus

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/troupe/troupe/bus/seldom"
)

// aboutClient matches how nats-server begins a line about one connection from the network.
var aboutClient = regexp.MustCompile(`(?s)^\[?(\S+?)\]?:\d+ - cid:\d+ - (.*)`)

// serverLog passes nats-server's log on.
type serverLog struct {
	logger   *slog.Logger
	warnings *seldom.Log
	// fatal keeps the first such error for Listen, where the stock logger would end the process.
	fatal chan error
}

func newServerLog(logger *slog.Logger) *serverLog {
	return &serverLog{logger: logger, warnings: seldom.New(logger), fatal: make(chan error, 1)}
}

// refused names a caller by its host, and by what it says that it is, if anything.
func (l *serverLog) refused(host, name, cause string) {
	if name != "" {
		host = name + " at " + host
	}
	l.warnings.Warn("the bus has refused a caller", slog.String("caller", host), slog.String("cause", cause))
}

func (l *serverLog) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			err = cause
		}
	}
	select {
	case l.fatal <- err:
	default:
	}
}

// Errorf puts what a caller has done in our own words. The server's would come at each
// redial, and they quote what it could not parse, which may hold a secret.
func (l *serverLog) Errorf(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	about := aboutClient.FindStringSubmatch(line)
	if about == nil {
		l.warnings.Warn("bus server: " + line)
		return
	}
	switch host, text := about[1], about[2]; {
	case strings.Contains(text, server.ErrAuthentication.Error()):
		// The doorkeeper has said who it was.
	case strings.HasPrefix(text, "TLS handshake error: remote error"), strings.HasPrefix(text, "TLS handshake error: local error"):
		l.refused(host, "", "it broke off the TLS handshake; check its --tls-ca, and that our --tls-cert is for the name that it dials")
	case strings.HasPrefix(text, "TLS handshake error"):
		l.logger.Debug("bus server: " + line) // Whatever probes the port ends so.
	case strings.Contains(text, server.ErrTooManyConnections.Error()):
		l.refused(host, "", "the bus has too many connections; look for what else is dialing this port")
	case strings.Contains(text, " Violation - "):
		l.refused(host, "", "it has the observer's secret, and tried more than to trace and ask")
	default:
		l.refused(host, "", "it does not keep to the bus's protocol")
	}
}

func (l *serverLog) Warnf(format string, args ...any) {
	l.logger.Debug("bus server: " + fmt.Sprintf(format, args...))
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}
