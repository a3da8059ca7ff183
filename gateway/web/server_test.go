package web

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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

type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Ask sends a request such as "GET /readyz", with headers such as "Host: example.test".
func Ask(t *testing.T, address, request, body string, headers ...string) Answer {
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
	return Answer{response.StatusCode, response.Header, string(text)}
}

func TestProbesAnswerByAnyNameAndOnlyReadyzWaitsForTheBroker(t *testing.T) {
	var ready atomic.Bool
	address := serve(t, Options{Ready: ready.Load})
	require.Equal(t, http.StatusOK, Ask(t, address, "GET /healthz", "", "Host: service.test").Status)
	require.Equal(t, http.StatusServiceUnavailable, Ask(t, address, "GET /readyz", "", "Host: service.test").Status)
	ready.Store(true)
	require.Equal(t, http.StatusOK, Ask(t, address, "GET /readyz", "", "Host: service.test").Status)
}

func TestSynczSaysByAnyNameWhatIsLacking(t *testing.T) {
	var caughtUp atomic.Bool
	address := serve(t, Options{CaughtUp: func() error {
		if !caughtUp.Load() {
			return errors.New("broker 1 is fenced")
		}
		return nil
	}})
	behind := Ask(t, address, "GET /syncz", "", "Host: service.test")
	require.Equal(t, http.StatusServiceUnavailable, behind.Status)
	require.Equal(t, "not caught up: broker 1 is fenced\n", behind.Body)
	caughtUp.Store(true)
	require.Equal(t, http.StatusOK, Ask(t, address, "GET /syncz", "", "Host: service.test").Status)
}

func TestProfilesNeedTheirFlag(t *testing.T) {
	off := Ask(t, serve(t, Options{}), "GET /debug/pprof/goroutine", "")
	require.Equal(t, http.StatusNotFound, off.Status)
	require.Contains(t, off.Body, "--pprof")
	require.Contains(t, Ask(t, serve(t, Options{Pprof: true}), "GET /debug/pprof/goroutine?debug=1", "").Body, "goroutine profile")
}

func TestOnlyKnownNamesGetIn(t *testing.T) {
	machine, err := os.Hostname()
	require.NoError(t, err)
	address := serve(t, Options{Pprof: true, Names: []string{"Kafka.test", "advertised.test:9092"}})
	for _, host := range []string{"127.0.0.1:1", "[::1]:1", "localhost", "a.localhost:1", machine, "kafka.TEST.:443", "advertised.test"} {
		require.Equal(t, http.StatusOK, Ask(t, address, "GET /debug/pprof/", "", "Host: "+host).Status, host)
	}
	for _, host := range []string{"other.test", "localhost.other.test", "127.0.0.1.other.test", "notlocalhost", "a.kafka.test"} {
		for _, request := range []string{"GET /", "GET /debug/pprof/", "GET /console/cluster", "POST /api/faults"} {
			refused := Ask(t, address, request, "", "Host: "+host, "Origin: http://"+host)
			require.Equal(t, http.StatusMisdirectedRequest, refused.Status, host, request)
			require.Contains(t, refused.Body, "--http-name")
		}
	}
}

func TestAScraperGetsMetricsByAnyNameButABrowserDoesNot(t *testing.T) {
	address := serve(t, Options{Metrics: probe("metrics", func() bool { return true })})
	require.Equal(t, "metrics\n", Ask(t, address, "GET /metrics", "", "Host: other.test").Body)
	require.Equal(t, "metrics\n", Ask(t, address, "GET /metrics", "", "Accept-Language: en").Body)
	for _, language := range []string{"en", ""} {
		require.Equal(t, http.StatusMisdirectedRequest, Ask(t, address, "GET /metrics", "", "Host: other.test", "Accept-Language: "+language).Status)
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
		refused := Ask(t, address, c.request, "", c.header)
		require.Equal(t, http.StatusForbidden, refused.Status, c)
		require.Empty(t, refused.Header.Get("Access-Control-Allow-Origin"))
	}
}

func TestALinkOpensThePageWhichRunsNoInlineScriptAndCannotBeFramed(t *testing.T) {
	index := Ask(t, serve(t, Options{}), "GET /", "", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document")
	require.Equal(t, http.StatusOK, index.Status)
	require.Equal(t, "DENY", index.Header.Get("X-Frame-Options"))
	policy := strings.Split(index.Header.Get("Content-Security-Policy"), "; ")
	require.Subset(t, policy, []string{"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"})
}

func TestConnectionsPastTheLimitWaitTheirTurn(t *testing.T) {
	address := serve(t, Options{})
	send := func() net.Conn {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		_, err = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
		require.NoError(t, err)
		return conn
	}
	answered := func(conn net.Conn, within time.Duration) error {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(within)))
		_, err := conn.Read(make([]byte, 1))
		return err
	}
	var served net.Conn
	for range maxConnections {
		served = send()
		require.NoError(t, answered(served, time.Minute))
	}
	waiting := send()
	require.ErrorIs(t, answered(waiting, 50*time.Millisecond), os.ErrDeadlineExceeded)
	served.Close()
	require.NoError(t, answered(waiting, time.Minute))
}
