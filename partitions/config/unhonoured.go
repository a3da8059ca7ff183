package config

import (
	"slices"
	"strings"
)

// securityAdvice says what stands in for a security setting of Kafka's, or returns "".
func securityAdvice(name string) string {
	switch _, name = splitListenerPrefix(name); {
	case strings.HasPrefix(name, "ssl.keystore."), name == "ssl.key.password":
		return "give the certificate and its unencrypted key, in PEM, with --tls-cert and --tls-key"
	case strings.HasPrefix(name, "ssl.truststore."):
		return "give the authorities, in PEM, with --tls-ca"
	case strings.HasSuffix(name, "sasl.jaas.config"):
		return "users are kept with the cluster's metadata, so create them with troupe user or kafka-configs"
	}
	return ""
}

var (
	// restrictive are parts of the names of Kafka's settings that can keep clients out, or hold them back.
	restrictive = []string{
		"ssl.", "sasl.", "security.", "authorizer", "principal.builder.", ".policy.class.name", "quota.callback.",
		"connections.max.reauth.", "max.connection", "listener.security.",
	}
	// harmless are parts of the names of those among them that only let clients in, or are
	// about brokers' own connections, or about mechanisms that cannot be enabled here.
	harmless = []string{
		".inter.broker.", ".controller.protocol", "sasl.kerberos.", "sasl.oauthbearer.", "sasl.login.", "sasl.client.",
		"ssl.protocol", "ssl.endpoint.identification.", "ssl.keymanager.", "ssl.secure.random.",
	}
)

// restrictsClients reports whether a key that Troupe does not know may be meant to keep clients
// out: by what it does in Kafka, or as a misspelling of a key that does so here.
func restrictsClients(key, value string) bool {
	listener, name := splitListenerPrefix(strings.ToLower(key))
	contains := func(part string) bool { return strings.Contains(name, part) }
	switch {
	case value == "", listener == "CONTROLLER", securityAdvice(name) != "", slices.ContainsFunc(harmless, contains):
		return false
	case name == "principal.builder.class":
		return !strings.HasSuffix(value, ".DefaultKafkaPrincipalBuilder")
	}
	nearest := brokerTable.nearest(name, maxTypoEdits)
	return slices.ContainsFunc(restrictive, contains) || slices.ContainsFunc(securitySettings, func(row setting) bool { return row.name == nearest })
}
