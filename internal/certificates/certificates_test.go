package certificates_test

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
	"github.com/troupe/troupe/internal/certificates/watched"
)

var discard = slog.New(slog.DiscardHandler)

func issue(t *testing.T, name string) (*certificatestest.Authority, certificates.Files) {
	authority, err := certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	files, err := authority.Issue(name)
	require.NoError(t, err)
	return authority, files
}

func open(t *testing.T, files certificates.Files) *certificates.Store {
	store, err := certificates.Open(files, discard)
	require.NoError(t, err)
	return store
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) string {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// handshake returns the common name that the server has shown.
func handshake(server, client *tls.Config) (string, error) {
	near, far := net.Pipe()
	defer near.Close()
	served := make(chan error)
	go func() {
		conn := tls.Server(far, server)
		_, err := conn.Write([]byte{0})
		far.Close()
		served <- err
	}()
	conn := tls.Client(near, client)
	_ = near.SetDeadline(time.Now().Add(time.Minute)) // On a pipe, both may wait to say that they give up.
	_, err := conn.Read(make([]byte, 1))
	near.Close()
	if err = errors.Join(err, <-served); err != nil {
		return "", err
	}
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, nil
}

func TestAListenerFollowsItsFilesAndKeepsTheEarlierWhileTheyDoNotMatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, files := issue(t, "old")
		renewed, err := authority.Issue("new")
		require.NoError(t, err)
		var log strings.Builder
		store, err := certificates.Open(files, slog.New(slog.NewTextHandler(&log, nil)))
		require.NoError(t, err)
		server, client := store.Server(tls.NoClientCert), open(t, certificates.Files{Authorities: authority.File})
		shown := func() string {
			time.Sleep(watched.Interval)
			name, err := handshake(server, client.Client("localhost"))
			require.NoError(t, err)
			return name
		}

		write(t, files.Certificate, read(t, renewed.Certificate))
		require.Equal(t, "old", shown())
		require.Equal(t, "old", shown())
		require.Equal(t, 1, strings.Count(log.String(), "keeping the earlier TLS files"))
		write(t, files.Key, read(t, renewed.Key))
		require.Equal(t, "new", shown())
		require.Equal(t, "new", shown())
		require.Equal(t, 1, strings.Count(log.String(), "the TLS files have changed"))
	})
}

func TestEachRenewalIsCheckedForAnExpectedHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, _ := issue(t, "unused")
		files, err := authority.Issue("broker", "named.example")
		require.NoError(t, err)
		store, warnings := open(t, files), 0
		store.ExpectHost("named.example", func() { warnings++ })
		for want, host := range []string{"named.example", "other.example"} {
			_, err := authority.Issue("broker", host)
			require.NoError(t, err)
			for range 2 {
				time.Sleep(watched.Interval)
				store.Client("localhost")
				require.Equal(t, want, warnings)
			}
		}
	})
}

func TestAnAuthorityThatIsTakenOutVouchesForNoFurtherConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, files := issue(t, "broker")
		theirs, clientFiles := issue(t, "client")
		files.Authorities = write(t, filepath.Join(t.TempDir(), "both.pem"), read(t, ours.File)+read(t, theirs.File))
		clientFiles.Authorities = ours.File
		server, client := open(t, files).Server(tls.RequireAndVerifyClientCert), open(t, clientFiles).Client("localhost")
		client.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		_, err := handshake(server, client)
		require.NoError(t, err)

		write(t, files.Authorities, read(t, ours.File))
		time.Sleep(watched.Interval)
		_, err = handshake(server, client)
		require.ErrorContains(t, err, "certificate")
	})
}

func TestOneFileMayHoldTheKeyAndTheCertificateWithAnySystemsLineEnds(t *testing.T) {
	_, files := issue(t, "broker")
	both := "\ufeff" + strings.ReplaceAll(read(t, files.Key)+read(t, files.Certificate), "\n", "\r\n")
	authorities := write(t, files.Authorities, strings.ReplaceAll(read(t, files.Authorities), "\n", "\r"))
	store := open(t, certificates.Files{Certificate: write(t, files.Certificate, both), Authorities: authorities})
	name, err := handshake(store.Server(tls.RequireAndVerifyClientCert), store.Client("127.0.0.1"))
	require.NoError(t, err)
	require.Equal(t, "broker", name)
}

func TestFilesThatCannotServeAreRefusedWithTheRemedy(t *testing.T) {
	authority, good := issue(t, "good")
	expired, err := authority.IssueUntil(time.Now().Add(-time.Hour), "expired")
	require.NoError(t, err)
	for says, files := range map[string]certificates.Files{
		"give --tls-cert":                  {Key: good.Key},
		"check --tls-cert and --tls-key":   {Certificate: good.Certificate},
		"private key does not match":       {Certificate: good.Certificate, Key: expired.Key},
		"expired at":                       expired,
		"no certificate in PEM; check --t": {Authorities: good.Key},
		"cannot read a TLS file: open":     {Authorities: good.Key + ".absent"},
	} {
		_, err := certificates.Open(files, discard)
		require.ErrorContains(t, err, says)
	}
}

func TestWithNoFilesAClientTrustsTheSystem(t *testing.T) {
	none := open(t, certificates.Files{})
	require.False(t, none.HasCertificate() || none.HasAuthorities())
	require.Equal(t, &tls.Config{ServerName: "localhost"}, none.Client("localhost"))
}
