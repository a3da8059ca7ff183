package web_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/gateway/web"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
)

const brokers, observer, wrong = "hush-of-the-brokers", "hush-of-the-observer", "hush-of-nobody-at-all"

func TestEachSecretOpensItsOwnRoutesOverTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	authority, err := certificatestest.NewAuthority(dir)
	require.NoError(t, err)
	files, err := authority.Issue("broker")
	require.NoError(t, err)
	var log bytes.Buffer
	config := troupe.Config{
		Brokers: 1, HTTP: "127.0.0.1:0", Pprof: true, TLS: troupe.TLS{Certificate: files.Certificate, Key: files.Key},
		SecretFile: filepath.Join(dir, "brokers"), ObserverSecretFile: filepath.Join(dir, "observer"),
		Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	require.NoError(t, os.WriteFile(config.SecretFile, []byte(brokers), 0o600))
	require.NoError(t, os.WriteFile(config.ObserverSecretFile, []byte(observer), 0o600))
	cluster, err := troupe.Start(t.Context(), config)
	require.NoError(t, err)
	defer cluster.Close()

	trust, err := certificates.Open(certificates.Files{Authorities: authority.File}, nil)
	require.NoError(t, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trust.Client("127.0.0.1")}}
	defer client.CloseIdleConnections()
	ask := func(request, secret string) (status int, body string) {
		method, path, _ := strings.Cut(request, " /")
		r, err := http.NewRequestWithContext(t.Context(), method, cluster.ConsoleURL()+path, strings.NewReader(`{"action": "heal"}`))
		require.NoError(t, err)
		r.Header.Set("Content-Type", "application/json")
		if secret != "" {
			r.SetBasicAuth("anyone", secret)
		}
		response, err := client.Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NotContains(t, string(text), "hush")
		if response.StatusCode == http.StatusUnauthorized {
			require.Equal(t, `Basic realm="Troupe"`, response.Header.Get("WWW-Authenticate"))
			require.True(t, response.Close)
		}
		return response.StatusCode, string(text)
	}

	for request, want := range map[string][3]int{ // For a stranger, the observer and the brokers.
		"GET /healthz": {200, 200, 200}, "GET /readyz": {200, 200, 200}, "GET /syncz": {200, 200, 200},
		"GET /": {401, 200, 200}, "GET /console/page/main.js": {401, 200, 200}, "GET /console/cluster": {401, 200, 200},
		"GET /console/trace": {401, 200, 200}, "GET /metrics": {401, 200, 200}, "GET /absent": {401, 404, 404},
		"GET /api/faults": {401, 200, 200}, "POST /api/faults": {401, 403, 204},
		"GET /debug/pprof/": {401, 403, 200}, "GET /debug/pprof/heap": {401, 403, 200}, "GET /debug/pprof/symbol": {401, 403, 200},
	} {
		status, _ := ask(request, "")
		require.Equal(t, want[0], status, request)
		for i, secret := range []string{wrong, observer, brokers} {
			status, _ := ask(request, secret)
			require.Equal(t, want[i], status, "%s, with %s", request, secret)
		}
	}
	_, faults := ask("GET /console/faults", brokers)
	require.Contains(t, faults, `"allowed":true`)
	_, faults = ask("GET /console/faults", observer)
	require.Contains(t, faults, `"allowed":false,"observer":true`)
	// The port passes its own bus's guard.
	_, survey := ask("GET /console/cluster", observer)
	require.Contains(t, survey, cluster.Addrs()[0])
	require.Equal(t, http.StatusBadRequest, web.Ask(t, cluster.HTTPAddr(), "GET /healthz", "").Status)

	// The Go API passes its own guard.
	require.NoError(t, cluster.Restart(t.Context(), 1))
	require.NoError(t, cluster.Close())
	require.Equal(t, 1, strings.Count(log.String(), `msg="the HTTP port has refused a caller" caller=127.0.0.1`), log.String())
	require.NotContains(t, log.String(), "handshake")
	require.NotContains(t, log.String(), "hush")
}
