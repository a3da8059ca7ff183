package main

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
)

// secret is the password of these tests, which no message may repeat.
const secret = "s3cr3t,=é"

// guarded is a cluster with ACLs and a listener of each kind. Whoever comes by the plaintext
// one may do anything, and so may the user admin and the certificate of "operator".
type guarded struct {
	authority *certificatestest.Authority
	operator  certificates.Files
	// These are the flags that name a listener.
	plaintext, ssl, saslSSL, saslPlaintext string
	passwordFile                           string
}

func startGuarded(t *testing.T, settings map[string]string) *guarded {
	t.Helper()
	return startGuardedBrokers(t, 1, settings)
}

func startGuardedBrokers(t *testing.T, count int, settings map[string]string) *guarded {
	t.Helper()
	g := &guarded{authority: newAuthority(t), passwordFile: fileOf(t, secret+"\n")}
	g.operator = issue(t, g.authority, "operator")
	config := troupe.Config{Brokers: count, TLS: troupe.TLS(issue(t, g.authority, "broker")), Settings: map[string]string{
		"authorizer.class.name":   "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":             "User:ANONYMOUS;User:admin;User:CN=operator",
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"ssl.client.auth":         "required",
	}}
	maps.Copy(config.Settings, settings)
	for _, name := range []string{"SSL", "SASL_SSL", "SASL_PLAINTEXT"} {
		config.Listeners = append(config.Listeners, troupe.Listener{Name: name, Listen: "127.0.0.1:0"})
	}
	brokers, err := troupe.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, brokers.Close()) })
	flag := func(listener string) string { return " -b " + brokers.ListenerAddrs(listener)[0] }
	g.plaintext, g.ssl, g.saslSSL, g.saslPlaintext = " -b "+brokers.Addrs()[0], flag("SSL"), flag("SASL_SSL"), flag("SASL_PLAINTEXT")
	feed(t, secret, "user create admin"+g.plaintext).succeeds(t)
	return g
}

func (g *guarded) trust() string { return " --tls-ca " + g.authority.File }

func (g *guarded) login(user string) string {
	return " --user " + user + " --password-file " + g.passwordFile
}

// as is the flags of a user over TLS.
func (g *guarded) as(user string) string { return g.saslSSL + g.trust() + g.login(user) }

func certificateFlags(files certificates.Files) string {
	return " --tls-cert " + files.Certificate + " --tls-key " + files.Key
}

func newAuthority(t *testing.T) *certificatestest.Authority {
	t.Helper()
	authority, err := certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	return authority
}

func issue(t *testing.T, authority *certificatestest.Authority, name string) certificates.Files {
	t.Helper()
	files, err := authority.Issue(name)
	require.NoError(t, err)
	return files
}

func fileOf(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// failsDiscreetly is fails, for a message that must not hold the secret.
func (i *invocation) failsDiscreetly(t *testing.T, status int, fragments ...string) {
	t.Helper()
	i.fails(t, status, fragments...)
	require.NotContains(t, i.stderr.String(), "s3cr3t")
}

func TestEveryKindOfCommandWorksOverEveryKindOfListener(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, nil)
	for name, flags := range map[string]string{
		"mutual":    g.ssl + g.trust() + certificateFlags(g.operator),
		"scram-512": g.as("admin"),
		"scram-256": g.saslPlaintext + g.login("admin") + " --sasl-mechanism scram-sha-256",
		"plain":     g.as("admin") + " --sasl-mechanism PLAIN",
	} {
		t.Run(name, func(t *testing.T) {
			output(t, "topic create "+name+flags)
			feed(t, "a\n", "produce "+name+flags).succeeds(t)
			feed(t, "b\n", "produce --max-in-flight 1 --transactional-id "+name+" "+name+flags).succeeds(t)
			require.Equal(t, "a\nb\n", output(t, "consume --until-end "+name+flags))
			require.Equal(t, "a\nb\n", output(t, "consume --until-end --group "+name+" "+name+flags))
			require.Contains(t, output(t, "group list"+flags), name)
			require.Contains(t, output(t, "transaction describe "+name+flags), "CompleteCommit")
			require.True(t, decode[clusterStatus](t, output(t, "cluster status --json"+flags)).Brokers[0].Reachable)
			output(t, "cluster rebalance --execute"+flags)
			start(t, "cluster remove 1"+flags).fails(t, exitFailure, "the last voter")
		})
	}
}

func TestAClientThatDisagreesWithItsListenerIsToldHow(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, map[string]string{"sasl.enabled.mechanisms": "SCRAM-SHA-512"})
	stranger := newAuthority(t)
	for name, test := range map[string]struct{ flags, want string }{
		"TLS to plaintext":        {g.plaintext + " --tls", "does not speak TLS"},
		"plaintext to TLS":        {g.ssl, "add --tls"},
		"a login without its TLS": {g.saslSSL + g.login("admin"), "add --tls"},
		"TLS turned off":          {g.as("admin") + " --tls=false", "add --tls"},
		"no login":                {g.saslPlaintext, "wants a login with SASL; give --user"},
		"no login over TLS":       {g.saslSSL + g.trust(), "wants a login with SASL; give --user"},
		"a login unasked":         {g.plaintext + g.login("admin"), "takes no login"},
		"a wrong password":        {g.saslPlaintext + " --user admin --password-file " + fileOf(t, secret+"!"), `refused the login of "admin"`},
		"a space after it":        {g.saslPlaintext + " --user admin --password-file " + fileOf(t, secret+" \n"), "a space or a quote at one end"},
		"an unknown user":         {g.as("nobody"), `refused the login of "nobody"`},
		"a mechanism that is off": {g.as("admin") + " --sasl-mechanism SCRAM-SHA-256", "does not take SCRAM-SHA-256; give a --sasl-mechanism"},
		"the system's trust":      {g.saslSSL + " --tls", "give that authority's certificate as --tls-ca"},
		"another authority":       {g.saslSSL + " --tls-ca " + stranger.File, `was issued by "CN=authority `},
		"no certificate":          {g.ssl + g.trust(), "give --tls-cert and --tls-key"},
		"a stranger's":            {g.ssl + g.trust() + certificateFlags(issue(t, stranger, "operator")), "an authority in the broker's --tls-ca"},
		"past a dead server":      {g.saslPlaintext + "," + vacantAddress(t), "wants a login"},
	} {
		t.Run(name, func(t *testing.T) { start(t, "topic list"+test.flags).failsDiscreetly(t, exitFailure, test.want) })
	}
}

func TestACertificateIsPresentedThoughTheBrokerDoesNotListItsAuthority(t *testing.T) {
	t.Parallel()
	var log transcript
	authority := newAuthority(t)
	brokers, err := troupe.Start(t.Context(), troupe.Config{
		Brokers: 1, TLS: troupe.TLS(issue(t, authority, "broker")), Settings: map[string]string{"ssl.client.auth": "required"},
		Listeners: []troupe.Listener{{Name: "SSL", Listen: "127.0.0.1:0"}}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, brokers.Close()) })
	start(t, "topic list -b "+brokers.ListenerAddrs("SSL")[0]+" --tls-ca "+authority.File+certificateFlags(issue(t, newAuthority(t), "stranger"))).
		fails(t, exitFailure, "an authority in the broker's --tls-ca")
	log.await(t, "CN=stranger.*unknown authority")
}

// handshakeWith returns what a client with these settings makes of a server's certificate, if it dialed a host.
func handshakeWith(t *testing.T, s security, host string, server certificates.Files) error {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(server.Certificate, server.Key)
	require.NoError(t, err)
	listener := tls.NewListener(listen(t), &tls.Config{Certificates: []tls.Certificate{pair}})
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = conn.(*tls.Conn).Handshake() // The client says how it went.
			conn.Close()
		}
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), s.tlsConfig(host))
	if err != nil {
		return s.diagnose(greeting{address: host, err: err})
	}
	conn.Close()
	return nil
}

func TestABrokersCertificateIsCheckedInFullUnlessItsHostIsWaived(t *testing.T) {
	t.Parallel()
	authority := newAuthority(t)
	sound, foreign := issue(t, authority, "sound"), issue(t, newAuthority(t), "foreign")
	expired, err := authority.IssueUntil(time.Now().Add(-time.Hour), "expired")
	require.NoError(t, err)
	trust, err := certificates.Open(certificates.Files{Authorities: authority.File}, nil)
	require.NoError(t, err)

	strict, lenient := security{tls: true, files: trust}, security{tls: true, files: trust, anyHost: true}
	require.NoError(t, handshakeWith(t, strict, "localhost", sound))
	require.ErrorContains(t, handshakeWith(t, strict, "other.test", sound), "is for localhost, 127.0.0.1, ::1, and not for other.test")
	require.NoError(t, handshakeWith(t, lenient, "other.test", sound))
	for _, s := range []security{strict, lenient} {
		require.ErrorContains(t, handshakeWith(t, s, "localhost", expired), "is out of date")
		require.ErrorContains(t, handshakeWith(t, s, "localhost", foreign), "is not trusted")
	}
}

func TestAPasswordComesFromAFileOrAVariableAndNeverFromTheCommandLine(t *testing.T) {
	g := startGuarded(t, nil)
	list := "topic list --user admin" + g.saslPlaintext
	start(t, list).fails(t, exitUsage, "--password-file", "TROUPE_PASSWORD")
	for _, line := range []string{list + " --password " + secret, "--password " + secret + " " + list, list + " --password=" + secret} {
		start(t, line).failsDiscreetly(t, exitUsage, "there is no --password")
	}
	start(t, list+" --password-file "+secret).failsDiscreetly(t, exitFailure, "no such file")
	start(t, "topic list --password-file "+g.passwordFile).fails(t, exitUsage, "add --user")

	for _, content := range []string{secret, secret + "\r\n", "\ufeff\n" + secret + "\n \n"} {
		output(t, list+" --password-file "+fileOf(t, content))
	}
	for content, want := range map[string]string{
		"\n": "is empty", "admin\n" + secret: "more than a password", strings.Repeat(secret, 1000): "more than a password", "s3cr3t\xe9": "UTF-8",
	} {
		start(t, list+" --password-file "+fileOf(t, content)).failsDiscreetly(t, exitFailure, want)
	}

	t.Setenv("TROUPE_PASSWORD", secret)
	output(t, list)
	exposed := start(t, list+" --sasl-mechanism plain")
	exposed.succeeds(t)
	require.Contains(t, exposed.stderr.String(), "PLAIN without TLS")
	t.Setenv("TROUPE_PASSWORD", "stale")
	output(t, list+" --password-file "+g.passwordFile)
	t.Setenv("TROUPE_TLS", "")
	output(t, "topic list"+g.as("admin"))
}

func TestARefusalNamesTheKindOfACLThatIsMissing(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, nil)
	feed(t, secret, "user create alice"+g.plaintext).succeeds(t)
	output(t, "topic create seen"+g.plaintext)
	feed(t, "a\n", "produce seen"+g.plaintext).succeeds(t)
	output(t, "acl add --principal alice --topic seen --operation describe"+g.plaintext)
	for line, resource := range map[string]string{
		"topic create new": "topic", "topic describe hidden": "topic", "topic delete seen": "topic",
		"produce seen": "topic", "consume seen": "topic", "produce seen --transactional-id etl": "transactional-id",
		"consume seen --group billing": "group", "group describe billing": "group", "group delete billing": "group",
		"transaction describe etl": "transactional-id", "user list": "cluster", "user create eve": "cluster", "acl list": "cluster",
		"acl add --principal alice --cluster --operation all": "cluster", "acl delete --principal alice --all": "cluster",
		"cluster rebalance": "cluster", "cluster remove 1": "cluster",
	} {
		t.Run(line, func(t *testing.T) {
			refused := feed(t, "b\n", line+g.as("alice"))
			refused.fails(t, exitFailure, "not authorised", fmt.Sprintf(`"troupe acl add --%s"`, resource))
			require.NotContains(t, refused.stderr.String(), "did not answer")
		})
	}
}

func TestRemovingABrokerEndsIfItHoldsTopicsThatTheUserCannotSee(t *testing.T) {
	t.Parallel()
	g := startGuardedBrokers(t, 2, nil)
	feed(t, secret, "user create alice"+g.plaintext).succeeds(t)
	output(t, "acl add --principal alice --cluster --operation all"+g.plaintext)
	output(t, "topic create hidden --partitions 2 --replication-factor 1"+g.plaintext)
	removal := start(t, "cluster remove 2 --execute"+g.as("alice"))
	require.Equal(t, exitFailure, removal.wait(t))
	require.Contains(t, removal.stderr.String(), "topics that this user cannot see")

	output(t, "acl add --principal alice --topic * --operation describe,alter-configs"+g.plaintext)
	output(t, "cluster remove 2 --execute --throttle 1000000"+g.as("alice"))
}

func TestATopicThatItsCreatorMayNotDescribeIsReportedAsCreated(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, nil)
	feed(t, secret, "user create alice"+g.plaintext).succeeds(t)
	output(t, "acl add --principal alice --cluster --operation create"+g.plaintext)
	start(t, "topic create new"+g.as("alice")).fails(t, exitFailure, "was created, but", "not authorised")
}

// The rows are those of "What a user needs" in docs/cli.md.
func TestEachCommandWorksWithTheOperationsThatTheManualNames(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, nil)
	feed(t, secret, "user create alice"+g.plaintext).succeeds(t)
	output(t, "topic create t"+g.plaintext)
	feed(t, "a\n", "produce t --transactional-id x"+g.plaintext).succeeds(t)
	output(t, "consume t --until-end --group g"+g.plaintext)
	for _, row := range [][]string{
		{"topic create new", "create,describe --topic new"},
		{"topic describe new", "describe,describe-configs --topic new"},
		{"topic alter new --partitions 2", "alter --topic new"},
		{"topic alter new --delete-config retention.ms", "alter-configs --topic new"},
		{"topic delete new", "delete --topic new"},
		{"group describe g", "describe --group g --topic t"},
		{"group reset g --to-earliest --execute", "read --group g --topic t"},
		{"group delete g", "delete --group g"},
		{"transaction describe x", "describe --transactional-id x --topic t"},
		{"user list", "describe --cluster"},
		{"acl list", "describe --cluster"},
		{"user create bob", "alter --cluster"},
		{"acl add --principal bob --cluster --operation all", "alter --cluster"},
		{"cluster rebalance --execute --throttle 1000000", "alter,alter-configs --cluster", "describe,alter-configs --topic *"},
	} {
		for _, grant := range row[1:] {
			output(t, "acl add --principal alice --operation "+grant+g.plaintext)
		}
		t.Run(row[0], func(t *testing.T) { feed(t, secret, row[0]+g.as("alice")).succeeds(t) })
		output(t, "acl delete --principal alice --all"+g.plaintext)
	}
}
