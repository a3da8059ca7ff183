package config

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/access"
)

func TestEachSecuritySettingReachesItsField(t *testing.T) {
	require.Equal(t, Security{FailedAuthenticationDelay: 100 * time.Millisecond, QuotaBurst: 10 * time.Second}, broker(t, 1).Security)
	require.Equal(t, Security{
		Authorizer:                &access.Authorizer{SuperUsers: map[access.Principal]bool{"User:a": true, "User:CN=b,O=c": true}, AllowIfNoACL: true},
		FailedAuthenticationDelay: time.Second, QuotaBurst: 6 * time.Second,
	}, broker(t, 1, "authorizer.class.name="+StandardAuthorizer, "super.users=User:a; User:CN=b,O=c;", "allow.everyone.if.no.acl.found=true",
		"connection.failed.authentication.delay.ms=1000", "quota.window.num=4", "quota.window.size.seconds=2").Security)
}

func TestAListenersOwnSettingsComeFirst(t *testing.T) {
	b, _, err := NewBroker(map[string]string{
		"listener.security.protocol.map": "inside:ssl, OUTSIDE:SASL_SSL,BOTH:SASL_SSL", "ssl.client.auth": "required",
		"listener.name.BOTH.ssl.client.auth": "requested", "listener.name.outside.sasl.enabled.mechanisms": "SCRAM-SHA-512",
		"listener.name.gone.ssl.client.auth": "required",
	}, 1)
	require.NoError(t, err)
	for name, want := range map[string]tls.ClientAuthType{
		"INSIDE": tls.RequireAndVerifyClientCert, "SSL": tls.RequireAndVerifyClientCert, "OUTSIDE": tls.NoClientCert, "BOTH": tls.VerifyClientCertIfGiven,
	} {
		require.True(t, b.Listener(name).Protocol.UsesTLS(), name)
		require.Equal(t, want, b.Listener(name).ClientAuth, name)
	}
	require.Equal(t, []string{"SCRAM-SHA-512"}, b.Listener("OUTSIDE").Mechanisms)
	require.Len(t, b.Listener("BOTH").Mechanisms, 3)

	warnings := b.ListenerWarnings([]string{"INSIDE", "OUTSIDE", "BOTH"})
	require.Len(t, warnings, 2)
	for i, want := range []string{"does not apply to the listener OUTSIDE", "listener.name.gone.ssl.client.auth has no effect"} {
		require.Contains(t, warnings[i], want)
	}
}

func TestSecuritySettingsThatCannotHoldAreRefused(t *testing.T) {
	for name, value := range map[string]string{
		"authorizer.class.name": "com.example.Authorizer", "super.users": "admin", "sasl.enabled.mechanisms": "GSSAPI",
		"ssl.enabled.protocols": "", "listener.security.protocol.map": "A:TLS", "ssl.principal.mapping.rules": "RULE:(/x/",
	} {
		_, _, err := NewBroker(map[string]string{name: value}, 1)
		require.ErrorContains(t, err, name)
	}
	_, warnings, err := NewBroker(map[string]string{"super.users": "User:admin"}, 1)
	require.NoError(t, err)
	require.Contains(t, strings.Join(warnings, ""), "every client may do anything")
}

func TestACommaBetweenSuperUsersGetsAWarning(t *testing.T) {
	for users, warned := range map[string]bool{"User:a,User:b": true, "User:a;User:b, User:c": true, "User:CN=a,O=b;User:c": false} {
		_, warnings, err := NewBroker(map[string]string{"authorizer.class.name": StandardAuthorizer, "super.users": users}, 1)
		require.NoError(t, err)
		require.Equal(t, warned, strings.Contains(strings.Join(warnings, ""), "put a semicolon"), users)
	}
}

func TestAFileIsRefusedForAnUnknownKeyThatWouldKeepClientsOut(t *testing.T) {
	for key, refused := range map[string]bool{
		"ssl.cipher.suites": true, "authoriser.class.name": true, "listener.name.a.max.connections": true, "principal.builder.class": true,
		"ssl.keystore.password": false, "listener.name.a.plain.sasl.jaas.config": false, "security.inter.broker.protocol": false,
	} {
		path := filepath.Join(t.TempDir(), "server.properties")
		require.NoError(t, os.WriteFile(path, []byte(key+"=hunter2\n"), 0o600))
		_, said, err := ReadProperties(path)
		if require.Equal(t, refused, err != nil, key); refused {
			said = []string{err.Error()}
		}
		require.Contains(t, said[0], key)
		require.NotContains(t, said[0], "hunter2")
	}
}
