package broker_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	anyPort = "127.0.0.1:0"
	// patience bounds every wait. It is only reached by a test that fails.
	patience = time.Minute
)

func alone(t *testing.T) broker.Options {
	return broker.Options{ID: 1, DataDir: t.TempDir(), Listen: anyPort, Bus: anyPort}
}

// withPeer returns the options of two brokers that share a bus.
func withPeer(t *testing.T) (first, second broker.Options) {
	first, second = alone(t), alone(t)
	shared, err := broker.NewShared(anyPort, nil, 2, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(shared.Bus.Close)
	peers := map[catalog.BrokerID]string{1: shared.Bus.Address(), 2: shared.Bus.Address()}
	first.Shared, first.Peers = shared, peers
	second.Shared, second.Peers, second.ID = shared, peers, 2
	return first, second
}

func launch(t *testing.T, options broker.Options) *broker.Broker {
	b, err := broker.Start(options)
	require.NoError(t, err)
	t.Cleanup(b.Kill)
	return b
}

func ready(t *testing.T, b *broker.Broker) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return b.AwaitReady(ctx)
}

func TestBadOptionsGetTheRemedyAndLeaveTheDirectoryEmpty(t *testing.T) {
	for remedy, spoil := range map[string]func(*broker.Options){
		"ids start at 1":              func(o *broker.Options) { o.ID = 0 },
		"add 1=HOST:PORT":             func(o *broker.Options) { o.Peers = map[catalog.BrokerID]string{2: anyPort} },
		"give --listen a HOST:PORT":   func(o *broker.Options) { o.Listen = "127.0.0.1" },
		"give --bus a HOST:PORT":      func(o *broker.Options) { o.Bus = "127.0.0.1:99999" },
		"--advertise needs HOST:PORT": func(o *broker.Options) { o.Advertise = "localhost" },
		"a host that they can reach":  func(o *broker.Options) { o.Advertise = "0.0.0.0:9092" },
	} {
		options := alone(t)
		spoil(&options)
		_, err := broker.Start(options)
		require.ErrorContains(t, err, remedy)
		entries, err := os.ReadDir(options.DataDir)
		require.NoError(t, err)
		require.Empty(t, entries, remedy)
	}
}

func TestDamagedMetadataIsRefusedWithTheRemedy(t *testing.T) {
	options := alone(t)
	b := launch(t, options)
	require.NoError(t, ready(t, b))
	require.NoError(t, b.Close())
	require.NoError(t, os.Truncate(filepath.Join(options.DataDir, "metadata.db"), int64(2*os.Getpagesize())))
	_, err := broker.Start(options)
	require.ErrorContains(t, err, "if it is damaged, remove it")
}

func TestStartEndsWithTheCauseIfTheControllerKeepsFailing(t *testing.T) {
	first, second := withPeer(t)
	b, peer := launch(t, first), launch(t, second)
	require.NoError(t, ready(t, b))
	b.Kill()
	peer.Kill()

	b = launch(t, first) // With no quorum, its start goes on until something ends it.
	require.Eventually(t, func() bool {
		if actor := b.Actors().Find(controller.ActorName); actor != nil {
			actor.Crash()
		}
		return len(b.Failed()) > 0
	}, patience, time.Millisecond)
	require.ErrorContains(t, ready(t, b), "crash requested")
}
