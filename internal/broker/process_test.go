package broker_test

import (
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/catalog"
)

func openProcess(t *testing.T, options broker.Options) *broker.Process {
	p, err := broker.OpenProcess(broker.ProcessOptions{Bus: anyPort, HTTP: anyPort, AllowFaults: true}, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func readyz(t *testing.T, p *broker.Process) int {
	response, err := http.Get("http://" + p.HTTPAddr() + "/readyz")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestReadyzAnswers200OnlyWhileTheBrokerServes(t *testing.T) {
	p := openProcess(t, alone(t))
	require.Equal(t, http.StatusServiceUnavailable, readyz(t, p))
	require.NoError(t, p.Start(t.Context()))
	require.Equal(t, http.StatusOK, readyz(t, p))
	for _, action := range []fault.Action{fault.Pause, fault.StopReplicas, fault.Kill} {
		require.NoError(t, fault.Cause(t.Context(), p.BusAddr(), fault.Fault{Action: action, Broker: 1}))
		require.Equal(t, http.StatusServiceUnavailable, readyz(t, p), action)
		require.NoError(t, fault.Cause(t.Context(), p.BusAddr(), fault.Fault{Action: fault.Heal}))
		require.Equal(t, http.StatusOK, readyz(t, p), action)
	}
}

func TestBrokerThatAwaitsItsPeersIsNotReadyAndCannotBeKilled(t *testing.T) {
	silent, err := net.Listen("tcp", anyPort)
	require.NoError(t, err)
	defer silent.Close()
	options := alone(t)
	options.Peers = map[catalog.BrokerID]string{1: silent.Addr().String(), 2: silent.Addr().String()}
	p := openProcess(t, options)
	givenUp, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, p.Start(givenUp), context.Canceled)

	require.Equal(t, http.StatusServiceUnavailable, readyz(t, p))
	require.ErrorContains(t, p.Cause(fault.Fault{Action: fault.Kill, Broker: 1}), "has not finished starting")
	require.NoError(t, p.Cause(fault.Fault{Action: fault.Heal}))
}

func TestFaultsOfLinksHaveABound(t *testing.T) {
	p := openProcess(t, alone(t))
	require.NoError(t, p.Start(t.Context()))
	for to := range catalog.BrokerID(64) {
		require.NoError(t, p.Cause(fault.Fault{Action: fault.Drop, To: to + 2}))
	}
	require.NoError(t, p.Cause(fault.Fault{Action: fault.Drop, To: 2}))
	require.ErrorContains(t, p.Cause(fault.Fault{Action: fault.Drop, To: 100}), "heal it first")
}

func TestAQuestionThatNamesTooMuchIsRefused(t *testing.T) {
	p := openProcess(t, broker.Options{ID: 1, DataDir: t.TempDir(), Listen: anyPort})
	require.NoError(t, p.Start(t.Context()))
	_, err := inspect.Desk.Ask(t.Context(), p.BusAddr(), 1, inspect.Question{Groups: make([]string, inspect.MaxNamed)})
	require.NoError(t, err)
	_, err = inspect.Desk.Ask(t.Context(), p.BusAddr(), 1, inspect.Question{Groups: make([]string, inspect.MaxNamed+1)})
	require.ErrorContains(t, err, "the limit is 256")
}
