package config

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
)

// Protocol is a listener's security protocol.
type Protocol string

// Kafka's security protocols.
const (
	Plaintext     Protocol = "PLAINTEXT"
	SSL           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

// UsesTLS reports whether connections are encrypted.
func (p Protocol) UsesTLS() bool { return p == SSL || p == SASLSSL }

// UsesSASL reports whether clients log in as users.
func (p Protocol) UsesSASL() bool { return p == SASLPlaintext || p == SASLSSL }

func (p Protocol) known() bool { return p == Plaintext || p.UsesTLS() || p.UsesSASL() }

// Listener is how the clients of one listener prove who they are.
type Listener struct {
	Protocol Protocol

	ClientAuth                   tls.ClientAuthType
	MinTLSVersion, MaxTLSVersion uint16
	MappingRules                 access.MappingRules

	Mechanisms []string
	// SessionLifetime is 0 if SASL sessions never end.
	SessionLifetime time.Duration
}

// listenerSettings may be set for one listener, as listener.name.NAME.SETTING. Each has the
// test of whether it bears on a protocol.
var listenerSettings = map[string]func(Protocol) bool{
	"ssl.client.auth":             Protocol.UsesTLS,
	"ssl.enabled.protocols":       Protocol.UsesTLS,
	"ssl.principal.mapping.rules": func(p Protocol) bool { return p == SSL },
	"sasl.enabled.mechanisms":     Protocol.UsesSASL,
	"connections.max.reauth.ms":   Protocol.UsesSASL,
}

const listenerPrefix = "listener.name."

func forListener(listener, name string) string {
	return listenerPrefix + strings.ToLower(listener) + "." + name
}

// splitListenerPrefix returns "" and the name as it is, if that is not a listener's.
func splitListenerPrefix(name string) (listener, rest string) {
	if after, prefixed := strings.CutPrefix(name, listenerPrefix); prefixed {
		if listener, rest, found := strings.Cut(after, "."); found && listener != "" {
			return strings.ToUpper(listener), rest
		}
	}
	return "", name
}

// brokerSetting finds a row by name. That of a listener's setting has the name in canonical form.
func brokerSetting(name string) (_ *setting, known bool) {
	listener, rest := splitListenerPrefix(name)
	if listener == "" || listenerSettings[rest] == nil {
		row, known := brokerTable[name]
		return row, known
	}
	row := *brokerTable[rest]
	row.name = forListener(listener, rest)
	return &row, true
}

var protocolMap = rule{kmsg.ConfigTypeString, "a list of NAME:PROTOCOL, with each name once, and with PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL",
	func(text string) (string, bool) {
		_, ok := parseProtocolMap(text)
		return text, ok
	}}

func parseProtocolMap(text string) (protocols map[string]Protocol, ok bool) {
	protocols = map[string]Protocol{}
	for _, item := range splitList(strings.ToUpper(text)) {
		name, value, _ := strings.Cut(item, ":")
		name, protocol := strings.TrimSpace(name), Protocol(strings.TrimSpace(value))
		if name == "" || !protocol.known() || protocols[name] != "" {
			return nil, false
		}
		protocols[name] = protocol
	}
	return protocols, true
}

// protocolOf reports false for a listener that is plaintext only because nothing says otherwise.
func (b *Broker) protocolOf(listener string) (_ Protocol, stated bool) {
	protocols, _ := parseProtocolMap(b.value("listener.security.protocol.map"))
	for _, protocol := range []Protocol{protocols[listener], Protocol(listener)} {
		if protocol.known() {
			return protocol, true
		}
	}
	return Plaintext, false
}

// CheckListenerName refuses a listener that would be plaintext, though its operator seems to mean otherwise.
func (b *Broker) CheckListenerName(name string) error {
	_, stated := b.protocolOf(name)
	switch {
	case stated:
	case b.given["listener.security.protocol.map"] != "":
		return fmt.Errorf("listener.security.protocol.map does not name the listener %s; add %s:PLAINTEXT, or another protocol", name, name)
	case strings.Contains(name, "SSL") || strings.Contains(name, "TLS") || strings.Contains(name, "SASL"):
		return fmt.Errorf("the listener %s would be plaintext, since no protocol has that name; "+
			"name it SSL, SASL_SSL or SASL_PLAINTEXT, or give it a protocol in listener.security.protocol.map", name)
	}
	return nil
}

var clientAuths = map[string]tls.ClientAuthType{
	"none": tls.NoClientCert, "requested": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert,
}

// Listener returns the settings of a listener, whose name is in upper case.
func (b *Broker) Listener(name string) Listener {
	value := func(setting string) string {
		if own, set := b.given[forListener(name, setting)]; set {
			return own
		}
		return b.value(setting)
	}
	listener := Listener{
		MinTLSVersion: tls.VersionTLS12, MaxTLSVersion: tls.VersionTLS13,
		Mechanisms: splitList(value("sasl.enabled.mechanisms")), SessionLifetime: duration(value("connections.max.reauth.ms"), time.Millisecond),
	}
	listener.MappingRules, _ = access.ParseMappingRules(value("ssl.principal.mapping.rules")) // Its rule has accepted it.
	switch listener.Protocol, _ = b.protocolOf(name); listener.Protocol {
	case SSL:
		listener.ClientAuth = clientAuths[value("ssl.client.auth")]
	case SASLSSL:
		// As in Kafka, only the listener's own setting asks for a certificate beside the password (KIP-684).
		listener.ClientAuth = clientAuths[b.given[forListener(name, "ssl.client.auth")]]
	}
	switch value("ssl.enabled.protocols") {
	case "TLSv1.2":
		listener.MaxTLSVersion = tls.VersionTLS12
	case "TLSv1.3":
		listener.MinTLSVersion = tls.VersionTLS13
	}
	return listener
}

// ListenerWarnings says where a broker with these listeners is more open than its settings suggest.
func (b *Broker) ListenerWarnings(names []string) (warnings []string) {
	protocols := map[string]Protocol{}
	for _, name := range names {
		protocol, _ := b.protocolOf(name)
		_, ownClientAuth := b.given[forListener(name, "ssl.client.auth")]
		protocols[name] = protocol
		if protocol == SASLSSL && !ownClientAuth && b.value("ssl.client.auth") != "none" {
			warnings = append(warnings, fmt.Sprintf("ssl.client.auth does not apply to the listener %s, which is SASL_SSL; "+
				"to ask its clients for certificates too, set %s.", name, forListener(name, "ssl.client.auth")))
		}
	}
	for _, setting := range sortedNames(b.given) {
		listener, rest := splitListenerPrefix(setting)
		applies := listenerSettings[rest]
		switch {
		case applies == nil || b.given[setting] == brokerTable[rest].fallback:
		case listener != "" && !applies(protocols[listener]):
			warnings = append(warnings, fmt.Sprintf("%s has no effect, since --listen has no listener of that name whose protocol it is for.", setting))
		case listener == "" && !slices.ContainsFunc(names, func(name string) bool { return applies(protocols[name]) }):
			warnings = append(warnings, fmt.Sprintf("%s has no effect, since --listen has no listener whose protocol it is for.", setting))
		}
	}
	return warnings
}
