// Package protocol tests what brokers say on the wire, with raw requests and with
// a real client, against clusters that the tests share.
package protocol

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe"
)

// patience bounds every wait, and is reached only by a test that fails.
const patience = 30 * time.Second

// The limits of strict.
const (
	strictFrameBytes = 4 << 20
	strictFetchBytes = 256 << 10
)

var (
	// trio has three brokers and the default settings.
	trio *cluster
	// strict has one broker, with low limits and nothing optional allowed.
	strict *cluster
	// brisk has three brokers, whose groups do not wait before they rebalance.
	brisk *cluster
)

func TestMain(m *testing.M) {
	trio = mustStart(3, nil)
	defer trio.mustClose()
	strict = mustStart(1, map[string]string{
		"socket.request.max.bytes":  fmt.Sprint(strictFrameBytes),
		"queued.max.request.bytes":  fmt.Sprint(strictFrameBytes),
		"fetch.max.bytes":           fmt.Sprint(strictFetchBytes),
		"auto.create.topics.enable": "false",
		"delete.topic.enable":       "false",
	})
	defer strict.mustClose()
	brisk = mustStart(3, briskSettings())
	defer brisk.mustClose()
	m.Run()
}

type cluster struct {
	*troupe.Cluster
	log *transcript
}

func mustStart(brokers int, settings map[string]string) *cluster {
	return mustStartWith(troupe.Config{Brokers: brokers, Settings: settings})
}

// ownCluster is for a test that changes what the others would see.
func ownCluster(t *testing.T, brokers int, settings map[string]string) *cluster {
	c := mustStart(brokers, settings)
	t.Cleanup(c.mustClose)
	return c
}

func mustStartWith(config troupe.Config) *cluster {
	log := new(transcript)
	config.Logger = slog.New(slog.NewTextHandler(log, nil))
	started, err := troupe.Start(context.Background(), config)
	if err != nil {
		panic(err)
	}
	return &cluster{started, log}
}

func (c *cluster) mustClose() {
	if err := c.Close(); err != nil {
		panic(err)
	}
}

// client returns a real client, which writes to the partition that a record names.
func (c *cluster) client(t *testing.T, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// transcript is what a cluster has logged.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *transcript) await(t *testing.T, text string) {
	eventually(t, text, func() bool { return strings.Contains(l.String(), text) })
}

// about returns the lines that mention a connection.
func (l *transcript) about(c *conn) (lines string) {
	for line := range strings.Lines(l.String()) {
		if strings.Contains(line, "address="+c.LocalAddr().String()+" ") {
			lines += line
		}
	}
	return lines
}
