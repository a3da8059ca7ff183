package gateway_test

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/gateway/gatewaytest"
	"github.com/troupe/troupe/partitions/config"
)

func mechanisms(user, password string) []sasl.Mechanism {
	login := scram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{plain.Auth{User: user, Pass: password}.AsMechanism(), login.AsSha256Mechanism(), login.AsSha512Mechanism()}
}

// logInUnframed is for version 0 of the handshake.
func (p *peer) logInUnframed(mechanism sasl.Mechanism) error {
	p.askAt(0, &kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()})
	return p.converse(mechanism, func(token []byte) ([]byte, error) {
		p.write(kbin.AppendBytes(nil, token))
		if answer := p.readFrame(); answer != nil {
			return answer, nil
		}
		return nil, io.EOF
	})
}

func (g *guarded) metrics() string {
	response, err := http.Get("http://" + g.HTTPAddr() + "/metrics")
	require.NoError(g.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(g.t, err)
	return string(text)
}

// watch gathers the trace from now on.
func (g *guarded) watch() *logBook {
	observer, err := bus.Observe(g.t.Context(), g.BusAddr(), false)
	require.NoError(g.t, err)
	context.AfterFunc(g.t.Context(), observer.Close)
	trace := new(logBook)
	go func() {
		for events, err := observer.Next(); err == nil; events, err = observer.Next() {
			fmt.Fprintf(trace, "%+v", events)
		}
	}()
	return trace
}

func TestEveryMechanismLogsInWithEitherHandshake(t *testing.T) {
	g := startGuarded(t, nil)
	for _, protocol := range []config.Protocol{config.SASLPlaintext, config.SASLSSL} {
		for _, mechanism := range mechanisms(firstUser, firstPassword) {
			for _, logIn := range []func(*peer, sasl.Mechanism) error{(*peer).logIn, (*peer).logInUnframed} {
				p := g.dial(protocol)
				require.NoError(t, logIn(p, mechanism), mechanism.Name())
				require.Empty(t, gatewaytest.Codes(p.ask(new(kmsg.DescribeUserSCRAMCredentialsRequest))))
			}
		}
	}
}

func TestAWrongPasswordAndAnUnknownUserAreRefusedAlike(t *testing.T) {
	g := startGuarded(t, nil)
	for i, mechanism := range mechanisms(firstUser, "wrong") {
		wrong, unknown, old := g.dial(config.SASLSSL), g.dial(config.SASLSSL), g.dial(config.SASLPlaintext)
		err := wrong.logIn(mechanism)
		require.ErrorIs(t, err, kerr.SaslAuthenticationFailed)
		require.EqualError(t, unknown.logIn(mechanisms("ghost", "wrong")[i]), err.Error())
		require.ErrorIs(t, old.logInUnframed(mechanism), io.EOF)
		wrong.requireOneLine(`the password of the user "admin" is wrong, with ` + mechanism.Name())
		old.requireOneLine("is wrong")
		unknown.requireOneLine("a user who does not exist")
	}
	require.Contains(t, g.metrics(), `troupe_authentication_failures_total{broker="1"} 9`)
}

func TestAStrangerIsHeldToTheExchange(t *testing.T) {
	g := startGuarded(t, map[string]string{"sasl.enabled.mechanisms": "SCRAM-SHA-256"})
	handshake := &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"}
	for want, misbehave := range map[string]func(*peer){
		"sent Metadata before it had logged in; give it security.protocol=SASL_PLAINTEXT": func(p *peer) { p.served() },
		"sent SASLAuthenticate before": func(p *peer) { p.ask(new(kmsg.SASLAuthenticateRequest)) },
		"sent Fetch before": func(p *peer) {
			p.send(1, handshake)
			p.send(4, kmsg.NewPtrFetchRequest())
			require.NotNil(t, p.receive(handshake))
		},
		"asked for ApiVersions over": func(p *peer) {
			for p.askAt(0, kmsg.NewPtrApiVersionsRequest()) != nil {
			}
		},
		"over the limit of 8192 for a client that has not logged in": func(p *peer) {
			p.ask(handshake)
			p.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: make([]byte, 8192)})
		},
		"a frame of 4294967295 bytes": func(p *peer) {
			p.askAt(0, handshake)
			p.write(kbin.AppendInt32(nil, -1))
		},
		"a second SaslHandshake": func(p *peer) {
			p.ask(handshake)
			require.Equal(t, []string{kerr.IllegalSaslState.Message}, gatewaytest.Codes(p.ask(handshake)))
		},
		"give it a sasl.mechanism from SCRAM-SHA-256": func(p *peer) {
			response := p.ask(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).(*kmsg.SASLHandshakeResponse)
			require.Equal(t, kerr.UnsupportedSaslMechanism.Code, response.ErrorCode)
			require.Equal(t, []string{"SCRAM-SHA-256"}, response.SupportedMechanisms)
		},
	} {
		p := g.dial(config.SASLPlaintext)
		misbehave(p)
		p.requireOneLine(want)
	}
	require.Contains(t, g.metrics(), `troupe_authentication_failures_total{broker="1"} 8`)
}

func TestASessionIsRenewedOrEnds(t *testing.T) {
	g := startGuarded(t, map[string]string{"listener.name.sasl_plaintext.connections.max.reauth.ms": "3600000", "listener.name.sasl_ssl.connections.max.reauth.ms": "1"})
	mechanism := mechanisms(firstUser, firstPassword)[0]
	lasting, brief := g.dial(config.SASLPlaintext), g.dial(config.SASLSSL)
	lasting.ask(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	first := lasting.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + firstUser + "\x00" + firstPassword)})
	require.EqualValues(t, 3600000, first.(*kmsg.SASLAuthenticateResponse).SessionLifetimeMillis)
	require.NoError(t, lasting.logIn(mechanism))
	require.True(t, lasting.served())

	require.NoError(t, brief.logIn(mechanism))
	g.eventually("the session to end", func() bool { return !brief.served() })
	brief.requireOneLine("connections.max.reauth.ms")
	require.Contains(t, g.metrics(), `troupe_authentication_failures_total{broker="1"} 1`)
}

func TestTheFirstUserIsMadeOnlyInAClusterThatHasNone(t *testing.T) {
	g := startGuarded(t, nil)
	g.config.FirstPassword = "another"
	g.restart()
	require.NoError(t, g.dial(config.SASLPlaintext).logIn(mechanisms(firstUser, firstPassword)[1]))

	g.config.FirstUser = "second"
	g.restart()
	users := g.must(new(kmsg.DescribeUserSCRAMCredentialsRequest)).(*kmsg.DescribeUserSCRAMCredentialsResponse).Results
	require.Len(t, users, 1)
	require.Equal(t, firstUser, users[0].User)
}

func TestNoSecretReachesALogATraceAMetricOrAConfig(t *testing.T) {
	g := startGuarded(t, nil)
	trace := g.watch()
	const mistyped = "a password in the wrong field"
	g.userWith("user")
	for _, mechanism := range append(mechanisms(firstUser, firstPassword), append(mechanisms(firstUser, mistyped), mechanisms(mistyped, firstPassword)...)...) {
		_, _ = g.dial(config.SASLSSL).logIn(mechanism), g.dial(config.SASLPlaintext).logInUnframed(mechanism) // Some are meant to fail.
	}
	described := g.must(&kmsg.DescribeConfigsRequest{IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
	}})
	g.eventually("the trace", func() bool { return len(trace.linesWith("describe-configs-reply")) > 0 })
	require.NotEmpty(t, trace.linesWith("sasl-authenticate-reply"))
	require.NotEmpty(t, trace.linesWith("alter-user"))

	shown := fmt.Sprint(g.log.linesWith(""), trace.linesWith(""), g.metrics(), string(described.AppendTo(nil)))
	credential := gatewaytest.Credential("user")
	for _, secret := range [][]byte{[]byte(firstPassword), []byte(gatewaytest.Password), []byte(mistyped), credential.Salt, credential.SaltedPassword, []byte("PRIVATE KEY")} {
		for _, spelling := range []string{string(secret), hex.EncodeToString(secret), base64.RawStdEncoding.EncodeToString(secret), fmt.Sprintf("%d", secret)} {
			require.NotContains(t, shown, spelling)
		}
	}
}
