package gateway_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/gatewaytest"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/config"
)

func (g *guarded) certified(name string, changes ...func(*tls.Config)) *peer {
	files, err := g.authority.Issue(name)
	require.NoError(g.t, err)
	return g.dialBare(config.SSL).secure(files, changes...)
}

func TestACertificateGivesItsMappedPrincipal(t *testing.T) {
	g := startGuarded(t, map[string]string{"ssl.principal.mapping.rules": "RULE:^CN=(.*)[.]example$/$1/L"})
	scene := g.newScene()
	g.userWith("writer", writeTopics)
	require.Empty(t, gatewaytest.Codes(g.certified("Writer.example").ask(scene.Produce(oneRecord))))
	require.Equal(t, topicDenied, gatewaytest.Codes(g.certified("other.example").ask(scene.Produce(oneRecord))))

	unmapped := g.certified("writer")
	require.False(t, unmapped.served())
	unmapped.requireOneLine(`none of ssl.principal.mapping.rules matches the subject "CN=writer"`)
}

func TestABadHandshakeGetsOneLine(t *testing.T) {
	g := startGuarded(t, map[string]string{"ssl.enabled.protocols": "TLSv1.3"})
	showing := func(files certificates.Files, err error) *peer {
		require.NoError(t, err)
		pair, err := tls.LoadX509KeyPair(files.Certificate, files.Key)
		require.NoError(t, err)
		return g.certified("unused", func(c *tls.Config) {
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
		})
	}
	foreign, err := certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	for want, p := range map[string]*peer{
		"didn't provide a certificate":     g.dial(config.SSL),
		"expired":                          showing(g.authority.IssueUntil(time.Now().Add(-time.Hour), "late")),
		`for "CN=foreign", is refused`:     showing(foreign.Issue("foreign")),
		"unsupported versions":             g.certified("old", func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 }),
		"trusts the authority of":          g.dialBare(config.SSL).secure(certificates.Files{Authorities: foreign.File}),
		"give it security.protocol=SSL":    g.dialBare(config.SSL),
		"security.protocol=SASL_PLAINTEXT": g.dialBare(config.SASLPlaintext).secure(certificates.Files{Authorities: foreign.File}),
	} {
		require.False(t, p.served(), want)
		p.requireOneLine(want)
	}
}

func TestNewFilesServeNewConnectionsAndOldOnesGoOn(t *testing.T) {
	g := startGuarded(t, nil)
	old := g.certified("client")
	require.True(t, old.served())
	oldFiles, err := g.authority.Issue("former")
	require.NoError(t, err)

	// A new authority, and a certificate of its signing, take the place of the same files.
	g.authority, err = certificatestest.NewAuthority(strings.TrimSuffix(g.authority.File, "ca.pem"))
	require.NoError(t, err)
	_, err = g.authority.Issue("broker")
	require.NoError(t, err)
	g.eventually("the new files", func() bool {
		time.Sleep(20 * time.Millisecond) // Each try costs a key.
		return g.certified("client").served()
	})
	require.False(t, g.dialBare(config.SSL).secure(oldFiles).served())
	require.True(t, old.served())
}

func TestRecordsOfAnySizeCrossTLSWhole(t *testing.T) {
	g := startGuarded(t, map[string]string{"super.users": "User:ANONYMOUS;User:CN=client"})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		scene, p := g.newScene(), g.certified("client", func(c *tls.Config) { c.MaxVersion = version })
		var values []string
		produce := scene.Produce(oneRecord)
		// The replies to these are not read until all have been sent.
		for _, size := range []int{1, 16 << 10, 128 << 10, 900_001, 7} {
			values = append(values, strings.Repeat(string(rune('a'+len(values))), size))
			produce = scene.Produce(batchtest.Spec{Values: values[len(values)-1:]})
			p.send(13, produce)
		}
		for range values {
			require.Empty(t, gatewaytest.Codes(p.receive(produce)))
		}
		for offset := range values {
			records := p.ask(scene.Fetch(int64(offset))).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches
			require.Equal(t, values[offset:], batchtest.Values(records))
		}

		// The broker's close is orderly.
		p.write(bytes.Repeat([]byte{0xff}, 4))
		_, err := p.Read(make([]byte, 1))
		require.Equal(t, io.EOF, err)
	}
}
