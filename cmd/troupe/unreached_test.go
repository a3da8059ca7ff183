package main

import (
	"context"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestABrokerIsNotBlamedForAConnectionThatWeGaveUp(t *testing.T) {
	var u unreached
	broker := kgo.BrokerMetadata{NodeID: 2, Host: "localhost", Port: 9093}
	for _, ours := range []error{context.Canceled, kgo.ErrClientClosed} {
		u.OnBrokerConnect(broker, 0, nil, ours)
		require.Empty(t, u.note())
	}
	u.OnBrokerConnect(broker, 0, nil, syscall.ECONNREFUSED)
	require.Contains(t, u.note(), "broker 2 is advertised at localhost:9093")
}
