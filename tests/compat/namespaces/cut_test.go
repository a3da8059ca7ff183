// Package namespaces_test runs brokers as if on machines of their own, in Linux's network namespaces.
package namespaces_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const topic = "ledger"

func TestThreeBrokersWithTLSRideOutCutLinks(t *testing.T) {
	troupe, inside := isolated(t)
	if !inside {
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	network := newNetwork(t, cluster.Size)
	troupe.LogLevel = "debug"
	c, err := cluster.StartOn(ctx, troupe, t.TempDir(), network.hosts[1:])
	require.NoError(t, err)
	defer func() {
		if c.Close(); t.Failed() {
			t.Log(c.Logs())
		}
	}()
	requireLockedDown(ctx, t, troupe, c)
	firstSecret := secretIn(t, c.Credentials.Secret)

	require.NoError(t, c.CreateTopic(ctx, topic, load.Partitions, nil))
	// With the default 20 s, the client would sit out a cut and never retry.
	producer, err := load.NewProducer(c, kgo.ProduceRequestTimeout(2*time.Second), kgo.RequestTimeoutOverhead(2*time.Second))
	require.NoError(t, err)
	defer producer.Close()
	writing := load.Start(ctx, producer, topic, 5*time.Millisecond)
	require.NoError(t, writing.AwaitAcks(ctx))

	rideOut := func(victim *cluster.Broker, lost []*cluster.Broker, until func() error) {
		for _, other := range lost {
			require.NoError(t, cluster.Await(ctx, func() error { return linked(network, victim, other) }))
			network.cut(victim, other)
		}
		require.NoError(t, cluster.Await(ctx, until))
		for range 5 {
			require.NoError(t, writing.AwaitAcks(ctx), "while %v is cut off from %v", victim, lost)
		}
		for _, other := range lost {
			network.mend(victim, other)
		}
		require.NoError(t, c.AwaitInSync(ctx, topic))
		require.NoError(t, cluster.Await(ctx, func() error { return c.CaughtUp(ctx) }))
		require.NoError(t, writing.AwaitAcks(ctx), "once %v is back", victim)
	}
	controller, err := c.Controller(ctx)
	require.NoError(t, err)
	// First the controller hears two brokers that do not hear each other.
	others := controller.Peers()
	rideOut(others[0], others[1:], func() error { return noticed(ctx, controller, others[0], others[1]) })
	// Then it is alone but for its clients, and for so long that every link must be made anew.
	rideOut(controller, others, func() error {
		for _, other := range others {
			if network.connected(other, controller) || network.connected(controller, other) {
				return fmt.Errorf("%v and %v have not given up their connections", other, controller)
			}
		}
		return noticed(ctx, others[0], controller, others[0])
	})
	rotateSecret(ctx, t, troupe, c, writing)

	ledger, err := writing.Finish(ctx)
	require.NoError(t, err)
	stored, err := load.ReadAll(ctx, c, topic)
	require.NoError(t, err)
	require.NoError(t, ledger.Judge(stored))
	require.NoError(t, c.Crashes())
	requireDiscreetLogs(t, c, firstSecret, secretIn(t, c.Credentials.Secret), secretIn(t, c.Credentials.ObserverSecret))
	t.Logf("%d records; the longest stall was %s", ledger.Len(), ledger.LongestStall(time.Time{}).Round(time.Millisecond))
}

func linked(n network, one, other *cluster.Broker) error {
	if !n.connected(one, other) || !n.connected(other, one) {
		return fmt.Errorf("%v and %v are not linked both ways", one, other)
	}
	return nil
}

// noticed returns nil once a witness knows of a partition in whose ISR two brokers are no longer together.
func noticed(ctx context.Context, witness, one, other *cluster.Broker) error {
	metadata, err := witness.Metadata(ctx, kmsg.MetadataRequestTopic{Topic: new(topic)})
	if err != nil {
		return err
	}
	for _, partition := range metadata.Topics[0].Partitions {
		if !slices.Contains(partition.ISR, one.ID) || !slices.Contains(partition.ISR, other.ID) {
			return nil
		}
	}
	return errors.New("every replica is still in sync")
}

// requireLockedDown shows that the run is of what it claims to be: no port answers in clear, and the bus wants its secret.
func requireLockedDown(ctx context.Context, t *testing.T, troupe cluster.Troupe, c *cluster.Cluster) {
	first := c.Brokers[0]
	for says, flags := range map[string][]string{
		"not trusted here":  {"--secret-file", c.Credentials.Secret},
		"it wants a secret": {"--tls-ca", c.Credentials.Authority},
	} {
		said, err := clusterStatus(troupe, c, flags...)
		require.Error(t, err, flags)
		require.Contains(t, said, says)
	}
	require.ErrorContains(t, cluster.Ready(ctx, first.HTTPAddr()), "400")
	inClear, err := kgo.NewClient(kgo.SeedBrokers(first.Addr))
	require.NoError(t, err)
	defer inClear.Close()
	require.Error(t, inClear.Ping(ctx))

	said, err := clusterStatus(troupe, c, "--secret-file", c.Credentials.ObserverSecret, "--tls-ca", c.Credentials.Authority)
	require.NoError(t, err, said)
	for _, b := range c.Brokers {
		require.Regexp(t, fmt.Sprintf(`%d +%s +serving`, b.ID, b.Addr), said)
	}
}

// rotateSecret takes the three steps of the manual, while the load goes on.
func rotateSecret(ctx context.Context, t *testing.T, troupe cluster.Troupe, c *cluster.Cluster, writing *load.Load) {
	old, next := secretIn(t, c.Credentials.Secret), rand.Text()
	for step, lines := range [][]string{{old, next}, {next, old}, {next}} {
		require.NoError(t, os.WriteFile(c.Credentials.Secret, []byte(strings.Join(lines, "\n")), 0o600))
		for _, b := range c.Brokers {
			require.NoError(t, cluster.Await(ctx, func() error {
				log, err := b.Log()
				if err == nil && strings.Count(log, "the secret files have changed") <= step {
					err = fmt.Errorf("%v has not taken step %d", b, step+1)
				}
				return err
			}))
		}
		require.NoError(t, writing.AwaitAcks(ctx), "after step %d", step+1)
	}
	withdrawn := filepath.Join(t.TempDir(), "withdrawn")
	require.NoError(t, os.WriteFile(withdrawn, []byte(old), 0o600))
	said, err := clusterStatus(troupe, c, "--secret-file", withdrawn, "--tls-ca", c.Credentials.Authority)
	require.Error(t, err)
	require.Contains(t, said, "it refuses our secret")
	require.NoError(t, cluster.Await(ctx, func() error { return c.CaughtUp(ctx) }))
}

func clusterStatus(troupe cluster.Troupe, c *cluster.Cluster, flags ...string) (string, error) {
	said, err := troupe.Command(append([]string{"cluster", "status", "--bus", c.Brokers[0].BusAddr()}, flags...)...).CombinedOutput()
	return string(said), err
}

func secretIn(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.TrimSpace(string(text))
}

func requireDiscreetLogs(t *testing.T, c *cluster.Cluster, secrets ...string) {
	for _, b := range c.Brokers {
		log, err := b.Log()
		require.NoError(t, err)
		require.NotContains(t, log, "in clear")
		for _, secret := range secrets {
			require.NotContains(t, log, secret)
		}
	}
}
