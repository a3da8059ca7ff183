package bus

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
)

// A log that leaks any of the tests' secrets has this word in it.
const (
	secretWord     = "hush"
	brokerSecret   = secretWord + "-of-the-brokers"
	observerSecret = secretWord + "-of-the-observer"
	otherSecret    = secretWord + "-of-another-cluster"
)

func presenting(secret string) Credentials {
	return Credentials{Secret: func() string { return secret }}
}

func secretGuard(own string) Guard {
	roles := map[string]Role{observerSecret: RoleObserver, own: RoleBroker}
	return Guard{Own: presenting(own), Judge: func(secret string) Role { return roles[secret] }}
}

// trust is a certificate authority.
type trust struct {
	t testing.TB
	*certificatestest.Authority
}

func newTrust(t testing.TB) trust {
	authority, err := certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	return trust{t, authority}
}

// guard is secretGuard with a certificate of this authority, which it trusts.
func (a trust) guard(name, secret string) Guard {
	files, err := a.Issue(name)
	require.NoError(a.t, err)
	store, err := certificates.Open(files, slog.New(slog.DiscardHandler))
	require.NoError(a.t, err)
	guard := secretGuard(secret)
	guard.TLS, guard.Own.TLS, guard.Own.NeedTLS = store.Server(tls.NoClientCert), store.Client, true
	return guard
}

// overhear relays one connection after another to target, and keeps all that passes either way.
func overhear(t *testing.T, target string) (address string, heard *transcript) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	heard = new(transcript)
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(io.MultiWriter(heard, to), from)
		to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", target); err == nil {
				go relay(near, far)
				go relay(far, near)
			} else {
				near.Close()
			}
		}
	}()
	return listener.Addr().String(), heard
}

func TestWithTLSNeitherTheSecretNorTheRecordsCanBeOverheard(t *testing.T) {
	for inClear, guard := range map[bool]Guard{true: secretGuard(brokerSecret), false: newTrust(t).guard("broker", brokerSecret)} {
		one, two := newGuardedStation(t, 1, "ours", guard), newGuardedStation(t, 2, "ours", guard)
		detour, heard := overhear(t, one.address)
		one.start(two)
		require.NoError(t, two.Start(map[NodeID]string{1: detour}))
		one.SendData(2, "s", &note{Text: "the records"}, bodyOf(2*creditBytes))
		require.True(t, bytes.Equal(patterned(2*creditBytes), next(t, two.arrivals).Body))
		two.reach(two)
		require.Equal(t, inClear, strings.Contains(heard.String(), brokerSecret))
		require.Equal(t, inClear, strings.Contains(heard.String(), "the records"))
		require.NotContains(t, one.log.String()+two.log.String(), "level=WARN")
	}
}

func TestAPeerThatIsDeniedIsNamedOnceAndNotTakenForDead(t *testing.T) {
	ours := newTrust(t)
	changed := func(guard Guard, change func(*Guard)) Guard {
		change(&guard)
		return guard
	}
	withTLS, inClear := ours.guard("one", brokerSecret), secretGuard(brokerSecret)
	for name, c := range map[string]struct {
		one, two Guard
		// dialing is what the first logs of its link, and dialed what the second logs of its caller.
		dialing, dialed string
	}{
		"another secret": {withTLS, ours.guard("two", otherSecret), "it refuses our secret", `"broker 1 at 127.0.0.1" cause="its secret is not one of ours`},
		"no secret here": {Guard{}, inClear, "it wants a secret; give --secret-file", `"broker 1 at 127.0.0.1" cause="it has no secret`},
		"none there":     {inClear, Guard{}, "it has no secret, so anyone could speak for it", ""},
		"the observer's": {secretGuard(observerSecret), inClear, "the observer's secret can only trace and ask", "tried more than to trace and ask"},
		"no TLS there":   {withTLS, inClear, "it does not use TLS", ""},
		"another authority": {
			withTLS, newTrust(t).guard("two", brokerSecret), "which is not trusted here; give --tls-ca", `127.0.0.1 cause="it broke off the TLS handshake`,
		},
		"another name": {
			changed(withTLS, func(g *Guard) { g.Own.TLS = func(string) *tls.Config { return withTLS.Own.TLS("elsewhere.test") } }), withTLS,
			`its TLS certificate is not for 127.0.0.1, but for [\"localhost\"`, "it broke off the TLS handshake",
		},
		"expired": {
			changed(withTLS, func(g *Guard) {
				g.Own.TLS = func(host string) *tls.Config {
					config := withTLS.Own.TLS(host)
					late := time.Now().Add(time.Duration(48+reaches.Add(1)) * time.Hour)
					config.Time = func() time.Time { return late }
					return config
				}
			}), withTLS, "is valid only from", "it broke off the TLS handshake",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			one, two := newGuardedStation(t, 1, "ours", c.one), newGuardedStation(t, 2, "ours", c.two)
			two.start()
			one.start(two)
			one.log.await(t, c.dialing)
			two.log.await(t, c.dialed)
			two.awaitDials(3)
			_, err := one.ask(t.Context(), 2)
			require.ErrorAs(t, err, new(Denial))
			require.NotErrorIs(t, err, syscall.ECONNREFUSED)

			require.Contains(t, one.log.String(), "peer=2 address="+two.address)
			require.Equal(t, 1, strings.Count(one.log.String(), "level=WARN"), one.log.String())
			require.Equal(t, min(len(c.dialed), 1), strings.Count(two.log.String(), "level=WARN"), two.log.String())
			require.NotContains(t, one.log.String()+two.log.String(), secretWord)
			require.False(t, one.Contacts()[2].Refused)
			require.Empty(t, one.refusals)
			require.Empty(t, two.Contacts())
		})
	}
}

func TestACommandTellsItsSecretOnlyToABusThatAsksForItInTheRightWay(t *testing.T) {
	insisting := presenting(brokerSecret)
	insisting.NeedTLS = true
	for _, c := range []struct {
		guard       Guard
		credentials Credentials
		err         error
	}{{Guard{}, presenting(brokerSecret), nil}, {secretGuard(brokerSecret), insisting, errPlaintext}} {
		detour, heard := overhear(t, newGuardedStation(t, 1, "ours", c.guard).address)
		_, err := Roster(WithCredentials(t.Context(), c.credentials), detour)
		require.Equal(t, c.err, err)
		require.NotContains(t, heard.String(), secretWord)
	}
}

func TestWithinAProcessTLSIsSkippedButNotTheSecret(t *testing.T) {
	guard := newTrust(t).guard("one", brokerSecret)
	guard.Own.TLS = nil // It could not trust its own certificate.
	one := newGuardedStation(t, 1, "ours", guard)
	one.start()
	roster, err := Roster(one.server.WithCredentials(t.Context()), one.address)
	require.NoError(t, err)
	require.Equal(t, map[NodeID]string{1: one.address}, roster)

	within, err := one.server.dialWithin()
	require.NoError(t, err)
	defer within.Close()
	go func() { _, _ = io.WriteString(within, "CONNECT {}\r\n") }()
	said, err := io.ReadAll(within)
	require.NoError(t, err)
	require.Contains(t, string(said), "-ERR 'Authorization Violation'")
}

func TestASecretThatIsWithdrawnEndsItsConnectionsAndAPeerComesBackWithTheNext(t *testing.T) {
	t.Parallel()
	var accepted, presented atomic.Value
	accepted.Store(brokerSecret + " " + otherSecret)
	presented.Store(brokerSecret)
	guard := Guard{Own: Credentials{Secret: func() string { return presented.Load().(string) }}, Judge: func(secret string) Role {
		if secret != "" && strings.Contains(accepted.Load().(string), secret) {
			return RoleBroker
		}
		return RoleNone
	}}
	one, two := startGuardedPair(t, guard, guard)
	one.reach(two)
	two.reach(one)
	old, kept := dialAs(t, one, brokerSecret), dialAs(t, one, otherSecret)

	presented.Store(otherSecret)
	accepted.Store(otherSecret)
	eventually(t, old.IsClosed)
	one.reach(two)
	two.reach(one)
	require.NoError(t, kept.Flush())
	require.Empty(t, one.refusals)
	require.Empty(t, two.refusals)
}

func TestTheSecretsAreReadThoughNobodyCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(2*reviewInterval, cancel).Stop()
		read := false
		door := doorkeeper{judge: func(string) Role {
			read = true
			return RoleNone
		}}
		door.review(ctx)
		require.True(t, read)
	})
}

func TestWhatACallerGarblesIsNotLogged(t *testing.T) {
	one := newGuardedStation(t, 1, "ours", secretGuard(brokerSecret))
	for _, said := range []string{
		"CONX " + brokerSecret, fmt.Sprintf(`CONNECT {"user":%q,"name":%[1]q}`, brokerSecret),
		fmt.Sprintf(`CONNECT {"pass":%q,"name":"%s"}`, brokerSecret, strings.Repeat("x", 8<<10)),
		fmt.Sprintf(`CONNECT {"pass":%q,"name":%[1]q}`+"\r\nSUB", brokerSecret),
	} {
		conn, err := net.Dial("tcp", one.address)
		require.NoError(t, err)
		_, err = io.WriteString(conn, said+"\r\n")
		require.NoError(t, err)
		_, _ = io.Copy(io.Discard, conn) // The server hangs up, or resets.
		conn.Close()
	}
	one.log.await(t, "it does not keep to the bus's protocol")
	require.NotContains(t, one.log.String(), secretWord)
}

func TestACallerThatSaysNothingIsDropped(t *testing.T) {
	t.Parallel()
	var silent []net.Conn
	for _, guard := range []Guard{secretGuard(brokerSecret), newTrust(t).guard("one", brokerSecret)} {
		conn, err := net.Dial("tcp", newGuardedStation(t, 1, "ours", guard).address)
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(patience)))
		silent = append(silent, conn)
	}
	for _, conn := range silent {
		_, err := io.ReadAll(conn)
		require.NoError(t, err)
	}
}

func TestAFullBusSaysSoAndIsNotTakenForDead(t *testing.T) {
	for _, guard := range []Guard{secretGuard(brokerSecret), newTrust(t).guard("one", brokerSecret)} {
		guard.maxConnections = 1 // The server's own desk has that.
		one := newGuardedStation(t, 1, "ours", guard)
		_, err := Roster(WithCredentials(t.Context(), guard.Own), one.address)
		require.Error(t, err)
		require.NotErrorIs(t, err, syscall.ECONNREFUSED)
		one.log.await(t, "the bus has too many connections")
	}
}

func TestWhatIsNoBusIsSaidToBeNone(t *testing.T) {
	for _, said := range []string{"SSH-2.0-OpenSSH\r\n", "INFO [\r\n", strings.Repeat("x", 8<<10)} {
		near, far := net.Pipe()
		go func() { _, _ = io.WriteString(far, said) }()
		_, err := caller{}.greet(near, "127.0.0.1:1")
		require.Equal(t, errNotABus, err)
		near.Close()
	}
}
