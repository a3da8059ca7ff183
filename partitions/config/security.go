package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
)

// StandardAuthorizer is the value of authorizer.class.name that turns ACLs on.
const StandardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

// Security is the settings that hold for the clients of every listener.
type Security struct {
	// Authorizer is nil unless ACLs are enforced.
	Authorizer                *access.Authorizer
	FailedAuthenticationDelay time.Duration
	// QuotaBurst is how much of its rate a client that has been quiet may use at once.
	QuotaBurst time.Duration
}

var securitySettings = []setting{
	{name: "listener.security.protocol.map", rule: protocolMap,
		fallback: "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT",
		doc:      "The security protocol of each listener whose name is not that of one."},
	{name: "ssl.client.auth", rule: oneOf("required", "requested", "none"), fallback: "none",
		doc: "Whether the clients of an SSL listener must, or may, show a certificate."},
	{name: "ssl.enabled.protocols", rule: someOf("TLSv1.2", "TLSv1.3"), fallback: "TLSv1.2,TLSv1.3",
		doc: "The versions of TLS that clients may use."},
	{name: "ssl.principal.mapping.rules", rule: mappingRules, fallback: "DEFAULT",
		doc: "How the subject of a client's certificate becomes its principal."},
	{name: "sasl.enabled.mechanisms", rule: someOf("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"), fallback: "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		doc: "The SASL mechanisms that clients may use."},
	{name: "connections.max.reauth.ms", rule: longFrom(0), fallback: "0",
		doc: "How long a SASL session lasts before its client must authenticate again; 0 is for ever."},
	{name: "connection.failed.authentication.delay.ms", rule: intFrom(0), fallback: "100",
		doc: "How long a client that has failed to authenticate waits to be told."},

	{name: "authorizer.class.name", rule: authorizerName,
		doc: "If it names Kafka's StandardAuthorizer, every request is checked against the ACLs."},
	{name: "super.users", rule: principalList, optional: true,
		doc: "The principals, separated by semicolons, that may do anything."},
	{name: "allow.everyone.if.no.acl.found", rule: boolean, fallback: "false",
		doc: "Whether a resource that no ACL covers is open to all."},

	{name: "quota.window.num", rule: intBetween(1, 10_000), fallback: "11",
		doc: "One more than the windows whose quota a client that has been quiet may use at once."},
	{name: "quota.window.size.seconds", rule: intBetween(1, 86_400), fallback: "1",
		doc: "The length of such a window."},
}

var (
	authorizerName = rule{kmsg.ConfigTypeString, StandardAuthorizer + ", or empty for none", func(text string) (string, bool) {
		return text, text == "" || text == StandardAuthorizer
	}}

	principalList = rule{kmsg.ConfigTypeString, "principals separated by semicolons, as in User:alice;User:bob", func(text string) (string, bool) {
		return text, !slices.ContainsFunc(principals(text), func(p access.Principal) bool { return !p.Valid() })
	}}

	mappingRules = rule{kmsg.ConfigTypeString, "a list of DEFAULT and RULE:PATTERN/REPLACEMENT/, which may end in L or U, with patterns in RE2",
		func(text string) (string, bool) {
			_, err := access.ParseMappingRules(text)
			return text, err == nil
		}}
)

// someOf is listOf, for a list that cannot be empty.
func someOf(choices ...string) rule {
	list := listOf(choices...)
	return rule{list.kind, list.allowed, func(text string) (string, bool) {
		value, ok := list.canonical(text)
		return value, ok && value != ""
	}}
}

// principals splits at semicolons, since a certificate's subject has commas.
func principals(text string) (list []access.Principal) {
	for item := range strings.SplitSeq(text, ";") {
		if item = strings.TrimSpace(item); item != "" {
			list = append(list, access.Principal(item))
		}
	}
	return list
}

func (b *Broker) resolveSecurity() {
	windows := max(number(b.value("quota.window.num"))-1, 1)
	b.Security = Security{
		FailedAuthenticationDelay: duration(b.value("connection.failed.authentication.delay.ms"), time.Millisecond),
		QuotaBurst:                time.Duration(windows) * duration(b.value("quota.window.size.seconds"), time.Second),
	}
	if b.value("authorizer.class.name") == "" {
		return
	}
	b.Security.Authorizer = &access.Authorizer{SuperUsers: map[access.Principal]bool{}, AllowIfNoACL: b.value("allow.everyone.if.no.acl.found") == "true"}
	for _, principal := range principals(b.value("super.users")) {
		b.Security.Authorizer.SuperUsers[principal] = true
	}
}

// commaBeforeUser is more than a comma, which a certificate's subject has too.
var commaBeforeUser = regexp.MustCompile(`,\s*User:`)

func (b *Broker) authorizerWarnings() (warnings []string) {
	authorizer := b.Security.Authorizer
	for _, name := range []string{"super.users", "allow.everyone.if.no.acl.found"} {
		if _, set := b.given[name]; set && authorizer == nil {
			warnings = append(warnings, name+" has no effect, and every client may do anything, until authorizer.class.name is "+StandardAuthorizer+".")
		}
	}
	for _, principal := range principals(b.value("super.users")) {
		if commaBeforeUser.MatchString(string(principal)) {
			warnings = append(warnings, fmt.Sprintf("super.users takes %q as one principal; put a semicolon between two, not a comma.", principal))
		}
	}
	if authorizer != nil && len(authorizer.SuperUsers) == 0 && !authorizer.AllowIfNoACL {
		warnings = append(warnings, "super.users is empty, so nobody can create an ACL unless one allows it already.")
	}
	return warnings
}
