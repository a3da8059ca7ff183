package config

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// pairs reads NAME=VALUE arguments.
func pairs(assignments ...string) map[string]string {
	values := map[string]string{}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		values[name] = value
	}
	return values
}

func broker(t *testing.T, clusterSize int, assignments ...string) *Broker {
	t.Helper()
	b, _, err := NewBroker(pairs(assignments...), clusterSize)
	require.NoError(t, err)
	return b
}

func exported(b *Broker) Broker {
	fields := *b
	fields.given, fields.defaults, fields.defaultTopic, fields.size, fields.sizes = nil, nil, nil, 0, nil
	fields.Security, fields.Groups, fields.Transactions = Security{}, Groups{}, Transactions{} // They have tests of their own.
	return fields
}

func entryNamed(t *testing.T, entries []Entry, name string) Entry {
	t.Helper()
	for _, entry := range entries {
		if entry.Name == name {
			return entry
		}
	}
	require.FailNow(t, "not described", name)
	return Entry{}
}

func TestBrokerDefaults(t *testing.T) {
	require.Equal(t, Broker{
		NumPartitions: 1, DefaultReplicationFactor: 1, AutoCreateTopics: true, DeleteTopics: true,
		SessionTimeout: 3 * time.Second, ReplicaLagTime: 30 * time.Second, AutoLeaderRebalance: true,
		LeaderImbalanceCheckInterval: 5 * time.Minute, ControlledShutdown: true, HighWatermarkCheckpointInterval: 5 * time.Second,
		SocketRequestMaxBytes: 100 << 20, FetchMaxBytes: 55 << 20, ConnectionsMaxIdle: 10 * time.Minute, QueuedMaxRequestBytes: 128 << 20,
		RetentionCheckInterval: 5 * time.Minute, CleanerBackoff: 15 * time.Second, CleanerKeyBytes: 128 << 20,
		DiskReserve: 256 << 20, ScrubRate: 8 << 20, ScrubInterval: 24 * time.Hour,
		MaxConnections: 50_000, MaxConnectionsPerIP: 10_000, MaxPartitions: 100_000, FetchSessionSlots: 1000,
	}, exported(broker(t, 2)))
}

func TestEachBrokerSettingReachesItsField(t *testing.T) {
	require.Equal(t, Broker{
		NumPartitions: 12, DefaultReplicationFactor: 2, SessionTimeout: 300 * time.Millisecond, ReplicaLagTime: time.Second,
		LeaderImbalanceCheckInterval: 7 * time.Second, HighWatermarkCheckpointInterval: 9 * time.Millisecond,
		SocketRequestMaxBytes: 5000, FetchMaxBytes: 2048, ConnectionsMaxIdle: math.MaxInt64, QueuedMaxRequestBytes: -1,
		RetentionCheckInterval: 11 * time.Millisecond, CleanerBackoff: 13 * time.Millisecond, CleanerKeyBytes: 4096,
		DiskReserve: 70000, ScrubRate: 17, ScrubInterval: 19 * time.Millisecond,
		MaxConnections: 21, MaxConnectionsPerIP: 22, MaxPartitions: 23, FetchSessionSlots: 24, Rack: "east", RackAwareReads: true,
	}, exported(broker(t, 3,
		"troupe.disk.reserve.bytes=70000", "troupe.scrub.bytes.per.second=17", "troupe.scrub.interval.ms=19",
		"max.connections=21", "max.connections.per.ip=22", "troupe.max.partitions=23",
		"max.incremental.fetch.session.cache.slots=24", "broker.rack=east", "replica.selector.class="+rackAwareSelector,
		"log.retention.check.interval.ms=11", "log.cleaner.backoff.ms=13", "log.cleaner.dedupe.buffer.size=4096",
		"num.partitions= 012 ", "default.replication.factor=2", "auto.create.topics.enable=FALSE", "delete.topic.enable=false",
		"broker.session.timeout.ms=300", "replica.lag.time.max.ms=1000", "auto.leader.rebalance.enable=False",
		"leader.imbalance.check.interval.seconds=7", "controlled.shutdown.enable=false",
		"replica.high.watermark.checkpoint.interval.ms=9", "socket.request.max.bytes=5000", "fetch.max.bytes=2048",
		"connections.max.idle.ms=-1", "queued.max.request.bytes=-1")))
}

func TestThreeBrokersReplicateByDefault(t *testing.T) {
	b := broker(t, 3)
	require.Equal(t, int16(3), b.DefaultReplicationFactor)
	require.Equal(t, 2, b.Topic(nil).MinInSyncReplicas)
	require.Equal(t, 1, broker(t, 3, "min.insync.replicas=1").Topic(nil).MinInSyncReplicas)
}

func TestDefaultQueueHoldsTheLargestRequest(t *testing.T) {
	require.Equal(t, int64(200<<20), broker(t, 1, "socket.request.max.bytes=209715200").QueuedMaxRequestBytes)
}

func TestFinerSynonymWins(t *testing.T) {
	for _, test := range []struct {
		name, want string
		given      []string
	}{
		{"segment.ms", "7200000", []string{"log.roll.hours=2"}},
		{"segment.ms", "5", []string{"log.roll.hours=2", "log.roll.ms=5"}},
		{"retention.ms", "120000", []string{"log.retention.hours=1", "log.retention.minutes=2"}},
		{"retention.ms", "3", []string{"log.retention.minutes=2", "log.retention.ms=3"}},
		{"retention.ms", "-1", []string{"log.retention.hours=-1"}},
		{"flush.ms", "8", []string{"log.flush.scheduler.interval.ms=8"}},
		{"flush.ms", "0", []string{"log.flush.scheduler.interval.ms=8", "log.flush.interval.ms=0"}},
		{"max.message.bytes", "99", []string{"message.max.bytes=99"}},
	} {
		entry := entryNamed(t, broker(t, 1, test.given...).DescribeTopic(nil), test.name)
		require.Equal(t, test.want, *entry.Value, test.given)
		require.Equal(t, kmsg.ConfigSourceStaticBrokerConfig, entry.Source, test.given)
	}
}

func TestBadBrokerSettingGetsOneLineWithTheRemedy(t *testing.T) {
	for given, want := range map[string]string{
		"num.partition=3":               "the nearest that Troupe knows is num.partitions",
		"num.io.threads=3":              "Troupe has no such setting",
		"NUM_PARTITIONS=3":              "the nearest that Troupe knows is num.partitions",
		"a\nb\x1b=3":                    `"a\nb\x1b"`,
		"listeners=:9092":               "use --listen",
		"max.message.bytes=1":           "use message.max.bytes",
		"num.partitions=many\nmore":     "num.partitions: it must be a whole number from 1 to 2147483647",
		"broker.session.timeout.ms=299": "from 300",
		"delete.topic.enable=yes":       "true or false",
		"queued.max.request.bytes=1000": "less than socket.request.max.bytes",
	} {
		_, _, err := NewBroker(pairs(given), 1)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "\n")
	}
}

func TestBrokerSettingWithoutEffectIsWarnedOf(t *testing.T) {
	_, warnings, err := NewBroker(pairs("log.roll.jitter.hours=24", "log.preallocate=false", "num.partitions=2"), 1)
	require.NoError(t, err)
	require.Equal(t, []string{"log.roll.jitter.hours is accepted, but Troupe rolls segments without jitter."}, warnings)
}

func TestBrokerIsDescribedWithSourcesAndNulls(t *testing.T) {
	entries := broker(t, 3, "log.roll.hours=2").Describe()
	for _, entry := range entries {
		require.NotEmpty(t, entry.Documentation, entry.Name)
	}
	require.Nil(t, entryNamed(t, entries, "log.roll.ms").Value)
	require.False(t, entryNamed(t, entries, "log.roll.ms").ReadOnly)
	require.True(t, entryNamed(t, entries, "log.roll.hours").ReadOnly)
	require.Equal(t, "168", *entryNamed(t, entries, "log.retention.hours").Value)
	require.Equal(t, kmsg.ConfigSourceStaticBrokerConfig, entryNamed(t, entries, "log.roll.hours").Source)
	require.Equal(t, []Synonym{{"min.insync.replicas", new("2"), kmsg.ConfigSourceDefaultConfig}},
		entryNamed(t, entries, "min.insync.replicas").Synonyms)
}

func TestTableAgreesWithItself(t *testing.T) {
	require.Len(t, topicTable, len(topicSettings), "a name appears twice")
	require.Len(t, brokerTable, len(brokerSettings)+len(securitySettings)+len(groupSettings)+len(transactionSettings)+len(inheritedSettings()), "a name appears twice")
	for _, rows := range []table{topicTable, brokerTable} {
		for name, row := range rows {
			var spellings []string
			if !row.optional {
				spellings = append(spellings, row.fallback)
			}
			if row.ignored != nil {
				spellings = append(spellings, row.ignored.harmless...)
			}
			for _, spelling := range spellings {
				value, err := row.parse(spelling)
				require.NoError(t, err, name)
				require.Equal(t, spelling, value, name)
			}
		}
	}
}
