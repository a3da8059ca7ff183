package web

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T, options Options) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(Serve(listener, options).Close)
	return listener.Addr().String()
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask sends a request such as "GET /readyz", with headers such as "Host: example.test".
func ask(t *testing.T, address, request, body string, headers ...string) answer {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+path, strings.NewReader(body))
	require.NoError(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	r.Host, r.Close = r.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

func TestProbesAnswerByAnyNameAndOnlyReadyzWaitsForTheBroker(t *testing.T) {
	var ready atomic.Bool
	address := serve(t, Options{Ready: ready.Load})
	require.Equal(t, http.StatusOK, ask(t, address, "GET /healthz", "", "Host: service.test").status)
	require.Equal(t, http.StatusServiceUnavailable, ask(t, address, "GET /readyz", "", "Host: service.test").status)
	ready.Store(true)
	require.Equal(t, http.StatusOK, ask(t, address, "GET /readyz", "", "Host: service.test").status)
}

func TestProfilesNeedTheirFlag(t *testing.T) {
	off := ask(t, serve(t, Options{}), "GET /debug/pprof/goroutine", "")
	require.Equal(t, http.StatusNotFound, off.status)
	require.Contains(t, off.body, "--pprof")
	require.Contains(t, ask(t, serve(t, Options{Pprof: true}), "GET /debug/pprof/goroutine?debug=1", "").body, "goroutine profile")
}

func TestOnlyKnownNamesGetIn(t *testing.T) {
	machine, err := os.Hostname()
	require.NoError(t, err)
	address := serve(t, Options{Pprof: true, Names: []string{"Kafka.test", "advertised.test:9092"}})
	for _, host := range []string{"127.0.0.1:1", "[::1]:1", "localhost", "a.localhost:1", machine, "kafka.TEST.:443", "advertised.test"} {
		require.Equal(t, http.StatusOK, ask(t, address, "GET /debug/pprof/", "", "Host: "+host).status, host)
	}
	for _, host := range []string{"other.test", "localhost.other.test", "127.0.0.1.other.test", "notlocalhost", "a.kafka.test"} {
		for _, request := range []string{"GET /", "GET /debug/pprof/", "GET /console/cluster", "POST /api/faults"} {
			refused := ask(t, address, request, "", "Host: "+host, "Origin: http://"+host)
			require.Equal(t, http.StatusMisdirectedRequest, refused.status, host, request)
			require.Contains(t, refused.body, "--http-name")
		}
	}
}

func TestAScraperGetsMetricsByAnyNameButABrowserDoesNot(t *testing.T) {
	address := serve(t, Options{Metrics: probe("metrics", func() bool { return true })})
	require.Equal(t, "metrics\n", ask(t, address, "GET /metrics", "", "Host: other.test").body)
	require.Equal(t, "metrics\n", ask(t, address, "GET /metrics", "", "Accept-Language: en").body)
	for _, language := range []string{"en", ""} {
		require.Equal(t, http.StatusMisdirectedRequest, ask(t, address, "GET /metrics", "", "Host: other.test", "Accept-Language: "+language).status)
	}
}

func TestAnotherSitesRequestsAreRefused(t *testing.T) {
	address := serve(t, Options{})
	for _, c := range []struct{ request, header string }{
		{"POST /api/faults", "Origin: http://127.0.0.1:1"},
		{"POST /api/faults", "Origin: null"},
		{"POST /api/faults", "Sec-Fetch-Site: cross-site"},
		{"GET /api/faults", "Sec-Fetch-Site: cross-site"},
		{"GET /console/trace", "Sec-Fetch-Site: same-site"},
		{"GET /", "Sec-Fetch-Site: cross-site"},
	} {
		refused := ask(t, address, c.request, "", c.header)
		require.Equal(t, http.StatusForbidden, refused.status, c)
		require.Empty(t, refused.header.Get("Access-Control-Allow-Origin"))
	}
}
