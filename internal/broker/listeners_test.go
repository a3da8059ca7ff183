package broker_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
)

// lines is a log whose reader can wait for the next line.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "--listen") {
		l <- string(line)
	}
	return len(line), nil
}

func metadataAt(t *testing.T, address string) *kmsg.MetadataResponse {
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	require.NoError(t, err)
	defer client.Close()
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client.SeedBrokers()[0])
	require.NoError(t, err)
	return response
}

func TestBrokerThatLacksAListenerIsHiddenFromItsClients(t *testing.T) {
	log := make(lines, 8)
	p, err := broker.OpenProcess(broker.ProcessOptions{Bus: anyPort, Logger: slog.New(slog.NewTextHandler(log, nil))},
		broker.Options{ID: 1, DataDir: t.TempDir(), Listen: anyPort + ", inner://" + anyPort}, broker.Options{ID: 2, DataDir: t.TempDir(), Listen: anyPort})
	require.NoError(t, err)
	defer func() { require.NoError(t, p.Close()) }()
	require.NoError(t, p.Start(t.Context(), broker.Topic{Name: "t", Partitions: 2}))

	metadata := metadataAt(t, p.ListenerAddrs("INNER")[0])
	require.Len(t, metadata.Brokers, 1)
	require.EqualValues(t, 1, metadata.ControllerID)
	leaders := map[int32]int16{}
	for _, partition := range metadata.Topics[0].Partitions {
		leaders[partition.Leader] = partition.ErrorCode
	}
	require.Equal(t, map[int32]int16{1: 0, -1: kerr.ListenerNotFound.Code}, leaders)

	metadataAt(t, p.ListenerAddrs("INNER")[0])
	require.Contains(t, <-log, "broker 2 has no listener named INNER")
	require.Empty(t, log)
}

func TestClientThatIsSentElsewhereIsWarnedOfOnce(t *testing.T) {
	log := make(lines, 8)
	options := broker.Options{ID: 1, DataDir: t.TempDir(), Listen: anyPort, Advertise: "127.0.0.2:0"}
	p, err := broker.OpenProcess(broker.ProcessOptions{Bus: anyPort, Logger: slog.New(slog.NewTextHandler(log, nil))}, options)
	require.NoError(t, err)
	require.NoError(t, p.Start(t.Context()))
	told := p.Addrs()[0]
	bound := strings.Replace(told, "127.0.0.2", "127.0.0.1", 1)
	metadataAt(t, bound)
	metadataAt(t, bound)
	require.Contains(t, <-log, "a client came to "+bound+", but is told to connect to "+told)
	require.NoError(t, p.Close())
	require.Empty(t, log)
}

func TestBadListenersAreRefusedWithTheRemedy(t *testing.T) {
	for want, options := range map[string]broker.Options{
		"two listeners named PLAINTEXT":   {Listen: anyPort + "," + anyPort},
		"give --tls-cert and --tls-key":   {Listen: "ssl://" + anyPort},
		"a listener's name is of letters": {Listen: "a b://" + anyPort},
		"every listener is for clients":   {Listen: "controller://" + anyPort},
		`not "local host:1"`:              {Listen: anyPort, Advertise: "local host:1"},
		"needs HOST:PORT after":           {Listen: "A://"},
		"write the same NAME:// in both":  {Listen: "A://" + anyPort, Advertise: "localhost:9092"},
		"a host that they can reach":      {Listen: anyPort + ",B://" + anyPort, Advertise: "b://:9092"},
	} {
		options.ID, options.DataDir = 1, t.TempDir()
		_, err := broker.OpenProcess(broker.ProcessOptions{Bus: anyPort}, options)
		require.ErrorContains(t, err, want)
	}
}

func TestAnAdvertisedHostThatTheCertificateLacksIsWarnedOf(t *testing.T) {
	authority, err := certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	files, err := authority.Issue("broker", "named.example")
	require.NoError(t, err)
	for host, warned := range map[string]bool{"named.example": false, "other.example": true} {
		var log strings.Builder
		p, err := broker.OpenProcess(broker.ProcessOptions{Bus: anyPort, TLS: files, Logger: slog.New(slog.NewTextHandler(&log, nil))},
			broker.Options{ID: 1, DataDir: t.TempDir(), Listen: "SSL://" + anyPort, Advertise: "SSL://" + host + ":9093"})
		require.NoError(t, err)
		require.NoError(t, p.Close())
		require.Equal(t, warned, strings.Contains(log.String(), host+", which the certificate does not name"))
	}
}

func TestListenerThatMayNotBeMeantAsPlaintextIsRefused(t *testing.T) {
	for _, c := range []struct{ name, protocols, refusal string }{
		{name: "SASL-SSL", refusal: "would be plaintext"},
		{name: "tls", refusal: "would be plaintext"},
		{name: "SASL", refusal: "would be plaintext"},
		{name: "DOCKER", protocols: "OTHER:SSL", refusal: "does not name the listener DOCKER"},
		{name: "DOCKER"},
		{name: "NO_TLS", protocols: "NO_TLS:PLAINTEXT"},
		{name: "PLAINTEXT", protocols: "OTHER:SSL"},
	} {
		options := broker.ProcessOptions{Bus: anyPort}
		if c.protocols != "" {
			options.Settings = map[string]string{"listener.security.protocol.map": c.protocols}
		}
		p, err := broker.OpenProcess(options, broker.Options{ID: 1, DataDir: t.TempDir(), Listen: c.name + "://" + anyPort})
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal)
			continue
		}
		require.NoError(t, err, c.name)
		require.NoError(t, p.Close())
	}
}

func TestHostIsAdvertisedAsItWasTyped(t *testing.T) {
	log := make(lines, 8)
	p, err := broker.OpenProcess(broker.ProcessOptions{Bus: anyPort, Logger: slog.New(slog.NewTextHandler(log, nil))},
		broker.Options{ID: 1, DataDir: t.TempDir(), Listen: "localhost:0"})
	require.NoError(t, err)
	defer func() { require.NoError(t, p.Close()) }()
	require.NoError(t, p.Start(t.Context()))
	require.Equal(t, "localhost", metadataAt(t, p.Addrs()[0]).Brokers[0].Host)
	require.Empty(t, log)
}
