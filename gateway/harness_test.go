package gateway_test

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/gateway/gatewaytest"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
	"github.com/troupe/troupe/partitions/config"
)

// patience bounds every wait, and is reached only by a test that fails.
const patience = 30 * time.Second

const firstUser, firstPassword = "admin", "the first password"

// guarded is one broker with ACLs, and a listener for each protocol. Its plaintext clients are super users.
type guarded struct {
	*troupe.Cluster
	t         *testing.T
	config    troupe.Config
	authority *certificatestest.Authority
	log       logBook
	versions  map[kmsg.Key]kmsg.ApiVersionsResponseApiKey
	admin     *peer
	scenes    int
}

func startGuarded(t *testing.T, settings map[string]string) *guarded {
	t.Parallel()
	authority, err := certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	files, err := authority.Issue("broker")
	require.NoError(t, err)
	g := &guarded{t: t, authority: authority}
	g.config = troupe.Config{
		Brokers: 1, DataDir: t.TempDir(), HTTP: "127.0.0.1:0", TLS: troupe.TLS(files), FirstUser: firstUser, FirstPassword: firstPassword,
		Logger: slog.New(slog.NewTextHandler(&g.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Settings: map[string]string{
			"authorizer.class.name": config.StandardAuthorizer, "super.users": "User:ANONYMOUS;User:" + firstUser,
			"connection.failed.authentication.delay.ms": "1", "ssl.client.auth": "required", "group.consumer.assignment.interval.ms": "0",
			"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
		},
	}
	maps.Copy(g.config.Settings, settings)
	for _, protocol := range []config.Protocol{config.SSL, config.SASLPlaintext, config.SASLSSL} {
		g.config.Listeners = append(g.config.Listeners, troupe.Listener{Name: string(protocol), Listen: "127.0.0.1:0"})
	}
	g.start()
	t.Cleanup(func() { require.NoError(t, g.Close()) })
	return g
}

func (g *guarded) start() {
	var err error
	g.Cluster, err = troupe.Start(g.t.Context(), g.config)
	require.NoError(g.t, err)
	g.admin, g.versions = g.dial(config.Plaintext), map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	for _, api := range g.admin.askAt(0, kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse).ApiKeys {
		g.versions[kmsg.Key(api.ApiKey)] = api
	}
}

func (g *guarded) restart() {
	require.NoError(g.t, g.Close())
	g.start()
}

// must sends a super user's request until it has no error, since a coordinator may be loading.
func (g *guarded) must(request kmsg.Request) (response kmsg.Response) {
	g.t.Helper()
	g.eventually(fmt.Sprintf("%T to succeed", request), func() bool {
		response = g.admin.ask(request)
		return len(gatewaytest.Codes(response)) == 0
	})
	return response
}

func (g *guarded) eventually(what string, holds func() bool) {
	g.t.Helper()
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		require.True(g.t, time.Now().Before(giveUp), "still waiting for %s", what)
	}
}

// newScene creates a topic, and only names a group and a transactional id.
func (g *guarded) newScene() gatewaytest.Scene {
	g.scenes++
	name := fmt.Sprint(gatewaytest.Prefix, g.scenes, "-")
	scene := gatewaytest.Scene{Topic: name + "topic", Group: name + "group", TransactionalID: name + "transaction"}
	create := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: scene.Topic, NumPartitions: 1, ReplicationFactor: 1}}}
	scene.TopicID = g.must(create).(*kmsg.CreateTopicsResponse).Topics[0].TopicID
	return scene
}

func (g *guarded) awaitCoordinators() {
	for kind := range int8(2) {
		g.must(&kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKeys: []string{"any"}})
	}
}

func (g *guarded) enrol(users ...gatewaytest.User) {
	credentials, acls := gatewaytest.Enrol(users...)
	g.must(credentials)
	g.must(acls)
}

// userWith enrols a user, and logs in.
func (g *guarded) userWith(name string, permissions ...gatewaytest.Permission) *peer {
	user := gatewaytest.User{Name: name}
	for _, permission := range permissions {
		user.ACLs = append(user.ACLs, permission.ACL(name, kmsg.ACLPermissionTypeAllow))
	}
	g.enrol(user)
	return g.as(name)
}

// deny keeps a user from one topic.
func (g *guarded) deny(user, topic string) {
	acl := gatewaytest.Permission{Operation: kmsg.ACLOperationAll, On: kmsg.ACLResourceTypeTopic}.ACL(user, kmsg.ACLPermissionTypeDeny)
	acl.ResourceName, acl.ResourcePatternType = topic, kmsg.ACLResourcePatternTypeLiteral
	g.must(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{acl}})
}

func (g *guarded) as(user string) *peer {
	p := g.dial(config.SASLPlaintext)
	require.NoError(g.t, p.logIn(scram.Auth{User: user, Pass: gatewaytest.Password}.AsSha256Mechanism()))
	return p
}

// peer is a client's end of one connection.
type peer struct {
	net.Conn
	g        *guarded
	clientID string
}

// dial trusts the broker on a listener that uses TLS, and shows no certificate.
func (g *guarded) dial(protocol config.Protocol) *peer {
	p := g.dialBare(protocol)
	if protocol.UsesTLS() {
		p.secure(certificates.Files{Authorities: g.authority.File})
	}
	return p
}

func (g *guarded) dialBare(protocol config.Protocol) *peer {
	socket, err := net.Dial("tcp", g.ListenerAddrs(string(protocol))[0])
	require.NoError(g.t, err)
	g.t.Cleanup(func() { _ = socket.Close() })
	return &peer{Conn: socket, g: g, clientID: "tester"}
}

func (p *peer) secure(files certificates.Files, changes ...func(*tls.Config)) *peer {
	store, err := certificates.Open(files, slog.New(slog.DiscardHandler))
	require.NoError(p.g.t, err)
	config := store.Client("localhost")
	for _, change := range changes {
		change(config)
	}
	p.Conn = tls.Client(p.Conn, config)
	return p
}

func (p *peer) write(frame []byte) {
	_ = p.SetDeadline(time.Now().Add(patience))
	_, _ = p.Write(frame) // If either fails, so does the next read.
}

// readFrame returns nil if the broker has hung up.
func (p *peer) readFrame() []byte {
	var size uint32
	err := binary.Read(p, binary.BigEndian, &size)
	if require.NotErrorIs(p.g.t, err, os.ErrDeadlineExceeded); err != nil {
		return nil
	}
	frame := make([]byte, size)
	_, err = io.ReadFull(p, frame)
	require.NoError(p.g.t, err)
	return frame
}

func (p *peer) send(version int16, request kmsg.Request) {
	request.SetVersion(version)
	p.write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(p.clientID)).AppendRequest(nil, request, 1))
}

// receive returns nil if the broker has hung up.
func (p *peer) receive(request kmsg.Request) kmsg.Response {
	frame, response := p.readFrame(), request.ResponseKind()
	if frame == nil {
		return nil
	}
	header := 4
	if response.IsFlexible() && request.Key() != int16(kmsg.ApiVersions) {
		header++
	}
	require.NoError(p.g.t, response.ReadFrom(frame[header:]))
	return response
}

func (p *peer) askAt(version int16, request kmsg.Request) kmsg.Response {
	p.send(version, request)
	return p.receive(request)
}

func (p *peer) ask(request kmsg.Request) kmsg.Response {
	return p.askAt(p.g.versions[kmsg.Key(request.Key())].MaxVersion, request)
}

// served reports whether the connection takes a request that needs a login.
func (p *peer) served() bool { return p.ask(kmsg.NewPtrMetadataRequest()) != nil }

// logIn returns what the broker said, with its words.
func (p *peer) logIn(mechanism sasl.Mechanism) error {
	if code := p.ask(&kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()}).(*kmsg.SASLHandshakeResponse).ErrorCode; code != 0 {
		return kerr.ErrorForCode(code)
	}
	return p.converse(mechanism, func(token []byte) ([]byte, error) {
		response := p.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}).(*kmsg.SASLAuthenticateResponse)
		if response.ErrorCode != 0 {
			return nil, fmt.Errorf("%w: %s", kerr.ErrorForCode(response.ErrorCode), *response.ErrorMessage)
		}
		return response.SASLAuthBytes, nil
	})
}

func (p *peer) converse(mechanism sasl.Mechanism, exchange func([]byte) ([]byte, error)) error {
	session, token, err := mechanism.Authenticate(p.g.t.Context(), "")
	for done := false; err == nil && !done; {
		if token, err = exchange(token); err == nil {
			done, token, err = session.Challenge(token)
		}
	}
	return err
}

// requireOneLine waits for the broker to hang up, and holds its log to a single warning about the connection.
func (p *peer) requireOneLine(want string) {
	p.g.t.Helper()
	require.Nil(p.g.t, p.readFrame())
	var lines []string
	p.g.eventually("the log", func() bool {
		lines = p.g.log.linesWith("address=" + p.LocalAddr().String() + " ")
		return len(lines) > 0
	})
	require.Len(p.g.t, lines, 1)
	require.Contains(p.g.t, lines[0], "level=WARN")
	require.Contains(p.g.t, strings.ReplaceAll(lines[0], `\"`, `"`), want)
}

type logBook struct {
	mu    sync.Mutex
	lines []string
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logBook) linesWith(text string) (found []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.lines {
		if strings.Contains(line, text) {
			found = append(found, line)
		}
	}
	return found
}
