package web_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/gateway/web"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
)

const asJSON = "Content-Type: application/json"

func TestFaultsAreCausedAndListedAsJSON(t *testing.T) {
	t.Parallel()
	cluster, err := troupe.Start(t.Context(), troupe.Config{HTTP: "127.0.0.1:0"})
	require.NoError(t, err)
	defer cluster.Close()
	ask := func(request, body string, headers ...string) web.Answer {
		return web.Ask(t, cluster.HTTPAddr(), request, body, headers...)
	}

	const kill = `{"action": "kill", "broker": 3}`
	for _, c := range []struct {
		request, body, header string
		status                int
		says                  string
	}{
		{"POST /api/faults", kill, "Content-Type: text/plain", 415, "Content-Type: application/json"},
		{"POST /api/faults", "", asJSON, 400, "it is empty"},
		{"POST /api/faults", `[]`, asJSON, 400, "it is a JSON array"},
		{"POST /api/faults", kill + kill, asJSON, 400, "more follows"},
		{"POST /api/faults", `{"action": "kill", "brokers": 3}`, asJSON, 400, `unknown field \"brokers\"`},
		{"POST /api/faults", `{"action": "kill", "broker": "3"}`, asJSON, 400, `\"broker\" cannot be this string`},
		{"POST /api/faults", `{"action": "kil", "broker": 3}`, asJSON, 400, `the nearest are \"kill\"`},
		{"POST /api/faults", `{"action": "kill", "broker": 4}`, asJSON, 400, "the nearest are"},
		{"POST /api/faults", `{"actor": "` + strings.Repeat("x", 512<<10) + `"}`, asJSON, 413, "over 512 KiB"},
		{"DELETE /api/faults", "", asJSON, 405, "heal"},
		{"GET /console/actors?broker=4", "", asJSON, 400, "the nearest are"},
		{"GET /console/trace?kind=psuh", "", asJSON, 404, `\"push\"`},
		{"GET /console/trace?partition=4294967296", "", asJSON, 400, "is not a partition"},
		{"GET /console/why?group=nobody", "", asJSON, 404, "there is no group"},
	} {
		refused := ask(c.request, c.body, c.header)
		require.Equal(t, c.status, refused.Status, refused.Body)
		require.Equal(t, "application/json", refused.Header.Get("Content-Type"))
		require.Contains(t, refused.Body, c.says)
	}
	require.JSONEq(t, `{"faults": []}`, ask("GET /api/faults", "").Body)
	require.NotContains(t, ask("GET /console/cluster", "").Body, "silence")

	require.Equal(t, http.StatusNoContent, ask("POST /api/faults", kill, asJSON+"; charset=utf-8").Status)
	require.JSONEq(t, `{"faults": [`+kill+`]}`, ask("GET /api/faults", "").Body)
	require.Contains(t, ask("GET /console/cluster", "").Body, `"silence":"it is not running"`)

	// The port outlives every broker, or nothing could bring them back.
	for _, id := range []string{"1", "2"} {
		require.Equal(t, http.StatusNoContent, ask("POST /api/faults", strings.Replace(kill, "3", id, 1), asJSON).Status)
	}
	require.Equal(t, 3, strings.Count(ask("GET /console/cluster", "").Body, `"silence"`))
	require.Equal(t, http.StatusNoContent, ask("POST /api/faults", `{"action": "heal"}`, asJSON).Status)
	require.JSONEq(t, `{"faults": []}`, ask("GET /api/faults", "").Body)
}

func TestABrokerThatCannotJoinIsAliveGoesByItsAdvertisedNameAndRefusesFaults(t *testing.T) {
	t.Parallel()
	silent, err := bus.Listen("127.0.0.1:0", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer silent.Close()
	b, err := broker.OpenProcess(broker.ProcessOptions{Bus: "127.0.0.1:0", HTTP: "127.0.0.1:0"}, broker.Options{
		ID: 2, DataDir: t.TempDir(), Listen: "127.0.0.1:0", Advertise: "kafka.test:9092",
		Peers: map[catalog.BrokerID]string{1: silent.Address(), 2: silent.Address()},
	})
	require.NoError(t, err)
	defer b.Close()
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, b.Start(impatient), context.Canceled)
	ask := func(request, body string) web.Answer {
		return web.Ask(t, b.HTTPAddr(), request, body, asJSON, "Host: kafka.test")
	}
	require.Equal(t, http.StatusOK, ask("GET /healthz", "").Status)
	require.Equal(t, http.StatusServiceUnavailable, ask("GET /readyz", "").Status)
	require.Contains(t, ask("GET /console/cluster", "").Body, `"lost":true`)
	for _, refused := range []web.Answer{ask("GET /api/faults", ""), ask("POST /api/faults", `{"action": "kill", "broker": 2}`)} {
		require.Equal(t, http.StatusForbidden, refused.Status)
		require.Contains(t, refused.Body, "--allow-faults")
	}
}

func TestSynczAnswers200OnlyWhileEveryBrokerThatRunsHereIsInSync(t *testing.T) {
	t.Parallel()
	cluster, err := troupe.Start(t.Context(), troupe.Config{
		HTTP: "127.0.0.1:0", Topics: []troupe.Topic{{Name: "private"}},
	})
	require.NoError(t, err)
	defer cluster.Close()
	await := func(status int, says string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			answer := web.Ask(t, cluster.HTTPAddr(), "GET /syncz", "")
			assert.Equal(c, status, answer.Status)
			assert.Contains(c, answer.Body, says)
			assert.NotContains(c, answer.Body, "private")
		}, time.Minute, 10*time.Millisecond)
	}
	await(http.StatusOK, "caught up")

	require.NoError(t, cluster.Kill(t.Context(), 2))
	// It serves again, but no leader learns how far it has come.
	require.NoError(t, cluster.Drop(t.Context(), 2, troupe.Every, "greeting", "ack"))
	require.NoError(t, cluster.Restart(t.Context(), 2))
	await(http.StatusServiceUnavailable, "broker 2 is out of sync in 1 of its 1 partitions")
	require.Equal(t, http.StatusOK, web.Ask(t, cluster.HTTPAddr(), "GET /readyz", "").Status)

	require.NoError(t, cluster.Heal(t.Context()))
	await(http.StatusOK, "caught up")
}
