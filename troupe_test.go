package troupe_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/troupe/troupe"
)

// Every cluster here, whether it started or not, must leave no goroutine behind.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient bounds a test's waits, and only runs out in one that fails.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func start(t *testing.T, config troupe.Config) *troupe.Cluster {
	cluster, err := troupe.Start(patient(t), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Close()) })
	return cluster
}

func refused(t *testing.T, config troupe.Config, words ...string) {
	t.Helper()
	_, err := troupe.Start(patient(t), config)
	for _, word := range words {
		require.ErrorContains(t, err, word)
	}
	require.NotContains(t, err.Error(), "\n")
}

func connect(t *testing.T, addresses []string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addresses...), kgo.AllowAutoTopicCreation(), kgo.MetadataMinAge(10*time.Millisecond))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestRestartKeepsTheData(t *testing.T) {
	config := troupe.Config{DataDir: t.TempDir()}
	var written []string
	for _, value := range []string{"first run", "second run"} {
		cluster, ctx := start(t, config), patient(t)
		client := connect(t, cluster.Addrs(), kgo.ConsumeTopics("t"))
		require.NoError(t, client.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte(value)}).FirstErr())
		written = append(written, value)
		var read []string
		for len(read) < len(written) && ctx.Err() == nil {
			client.PollFetches(ctx).EachRecord(func(record *kgo.Record) { read = append(read, string(record.Value)) })
		}
		require.Equal(t, written, read)
		require.NoError(t, cluster.Close()) // The client still has a fetch waiting.
		client.Close()
	}
}

func TestEveryBrokerKnowsAllTheOthersWhenStartReturns(t *testing.T) {
	for _, address := range start(t, troupe.Config{Brokers: 6}).Addrs() {
		metadata, err := kadm.NewClient(connect(t, []string{address})).BrokerMetadata(patient(t))
		require.NoError(t, err)
		require.Len(t, metadata.Brokers, 6)
	}
}

func TestEveryBrokerGivesTheSameRefusalWhereverTheControllerIs(t *testing.T) {
	client := connect(t, start(t, troupe.Config{}).Addrs())
	for id := 1; id <= 3; id++ {
		topic := kmsg.NewCreateTopicsRequestTopic()
		topic.Topic, topic.NumPartitions, topic.ReplicationFactor = "caf\xe9", 1, 1
		request := kmsg.NewPtrCreateTopicsRequest()
		request.Topics = append(request.Topics, topic)
		response, err := request.RequestWith(patient(t), client.Broker(id))
		require.NoError(t, err)
		require.Equal(t, kerr.InvalidTopicException, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	}
}

func TestCloseFreesThePortsAndRemovesTemporaryData(t *testing.T) {
	cluster := start(t, troupe.Config{HTTP: "127.0.0.1:0"})
	require.DirExists(t, cluster.DataDir())
	response, err := http.Get("http://" + cluster.HTTPAddr() + "/readyz")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)

	require.NoError(t, cluster.Close())
	require.NoDirExists(t, cluster.DataDir())
	for _, address := range append(cluster.Addrs(), cluster.BusAddr(), cluster.HTTPAddr()) {
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		require.NoError(t, listener.Close())
	}
}

func TestDataIsRefusedWhileInUseAndWithAnotherNumberOfBrokers(t *testing.T) {
	config := troupe.Config{Brokers: 1, DataDir: t.TempDir()}
	cluster := start(t, config)
	refused(t, config, "locked by another process")
	require.NoError(t, cluster.Close())
	refused(t, troupe.Config{DataDir: config.DataDir}, "was made with --brokers 1, not 3")
	start(t, config)
}

func TestForeignDirectoryIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "thesis.txt"), nil, 0o600))
	refused(t, troupe.Config{DataDir: dir}, `holds "thesis.txt"`, "choose an empty --data-dir")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestBadConfigIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for remedy, config := range map[string]troupe.Config{
		"choose another with --port":     {Brokers: 1, Port: taken.Addr().(*net.TCPAddr).Port},
		"choose another with --bus":      {Bus: taken.Addr().String()},
		"choose another with --http":     {HTTP: taken.Addr().String()},
		"it is listed twice":             {Topics: []troupe.Topic{{Name: "t"}, {Name: "t"}}},
		"cannot have 4 replicas":         {Topics: []troupe.Topic{{Name: "t", ReplicationFactor: 4}}},
		"retention.ms":                   {Topics: []troupe.Topic{{Name: "t", Settings: map[string]string{"retention.ms": "soon"}}}},
		"choose from 1 to 15":            {Brokers: -1},
		"Troupe knows is num.partitions": {Settings: map[string]string{"num.partition": "3"}},
	} {
		config.DataDir = filepath.Join(t.TempDir(), "data")
		refused(t, config, remedy)
		require.NoDirExists(t, config.DataDir)
	}
}

// Each start is given up later than the last, until one gets through.
func TestStartThatIsGivenUpAtAnyPointLeavesDataThatStartsAgain(t *testing.T) {
	config := troupe.Config{DataDir: t.TempDir()}
	for allowed := time.Millisecond; ; allowed += allowed / 2 {
		require.Less(t, allowed, time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), allowed)
		cluster, err := troupe.Start(ctx, config)
		cancel()
		if err == nil {
			require.NoError(t, cluster.Close())
			return
		}
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
}

func TestTopicsOfAnEarlierRunMustBeAskedForAsTheyAre(t *testing.T) {
	t.Parallel()
	config := troupe.Config{Brokers: 1, DataDir: t.TempDir(), Topics: []troupe.Topic{{Name: "t", Partitions: 2}}}
	require.NoError(t, start(t, config).Close())
	require.NoError(t, start(t, config).Close())
	config.Topics[0].Partitions = 3
	refused(t, config, `topic "t": it exists, with partitions=2`)
	config.Topics[0] = troupe.Topic{Name: "t", Settings: map[string]string{"retention.ms": "5"}}
	refused(t, config, "it exists, without retention.ms=5")
}
