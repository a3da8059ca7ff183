package config

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTopicDefaultsAreSharedAndCostNothing(t *testing.T) {
	b := broker(t, 1)
	require.Equal(t, &Topic{
		SegmentBytes: 1 << 30, SegmentTime: 7 * 24 * time.Hour, IndexIntervalBytes: 4096, MaxMessageBytes: 1<<20 + 12,
		MaxDecompressedMessageBytes: math.MaxInt32 - 8, FlushMessages: math.MaxInt64, FlushTime: math.MaxInt64,
		MinInSyncReplicas: 1, CommitRule: ISRRule, TimestampBeforeMaxMillis: math.MaxInt64, TimestampAfterMaxMillis: 3_600_000,
		Compression: "producer", ProducerIDExpiration: 24 * time.Hour, MaxProducers: 100_000,
		Delete: true, RetentionTime: 7 * 24 * time.Hour, RetentionBytes: -1, FileDeleteDelay: time.Minute,
		DeleteRetention: 24 * time.Hour, MaxCompactionLag: math.MaxInt64, MinDirtyRatio: 0.5,
	}, b.Topic(nil))
	require.Zero(t, testing.AllocsPerRun(10, func() { b.Topic(nil) }))
}

func TestEachOverrideReachesItsField(t *testing.T) {
	overrides := pairs("segment.bytes=2000000", "segment.ms=9223372036854775", "index.interval.bytes=0",
		"max.message.bytes=+500", "max.decompressed.message.bytes=600", "flush.messages=1", "flush.ms=20",
		"min.insync.replicas=3", "troupe.commit.rule=quorum", "unclean.leader.election.enable= TRUE", "message.timestamp.type=LogAppendTime ",
		"message.timestamp.before.max.ms=4", "message.timestamp.after.max.ms=5", "compression.type=lz4",
		"cleanup.policy=delete , compact", "retention.ms=-1", "retention.bytes=6", "file.delete.delay.ms=7",
		"delete.retention.ms=8", "min.compaction.lag.ms=9", "max.compaction.lag.ms=10", "min.cleanable.dirty.ratio=.25")
	require.NoError(t, ValidateTopic(overrides))
	require.Empty(t, Ineffective(pairs("segment.bytes=2000000", "flush.ms=20")))
	require.Equal(t, &Topic{
		SegmentBytes: 2_000_000, SegmentTime: math.MaxInt64, MaxMessageBytes: 500, MaxDecompressedMessageBytes: 600,
		FlushMessages: 1, FlushTime: 20 * time.Millisecond, MinInSyncReplicas: 3, CommitRule: QuorumRule, UncleanLeaderElection: true,
		LogAppendTime: true, TimestampBeforeMaxMillis: 4, TimestampAfterMaxMillis: 5, Compression: "lz4", Compact: true, MaxProducers: 100_000,
		ProducerIDExpiration: time.Second, Delete: true, RetentionTime: math.MaxInt64, RetentionBytes: 6, FileDeleteDelay: 7 * time.Millisecond,
		DeleteRetention: 8 * time.Millisecond, MinCompactionLag: 9 * time.Millisecond, MaxCompactionLag: 10 * time.Millisecond, MinDirtyRatio: 0.25,
	}, broker(t, 3, "message.max.bytes=1", "producer.id.expiration.ms=1000").Topic(overrides))
}

func TestOverridesAreJudgedAsKafkaJudgesThem(t *testing.T) {
	for _, allowed := range []string{
		"segment.bytes=1048576", "retention.ms=-1", "retention.bytes=-7", "cleanup.policy=", "cleanup.policy=compact,compact",
		"min.cleanable.dirty.ratio=1", "compression.gzip.level=-1", "remote.storage.enable=false",
		"leader.replication.throttled.replicas=*", "leader.replication.throttled.replicas=0:1, 2:3",
	} {
		require.NoError(t, ValidateTopic(pairs(allowed)), allowed)
	}
	for _, refused := range []string{
		"segment.bytes=1048575", "segment.bytes=2147483648", "segment.ms=0", "segment.ms=", "retention.ms=-2", "retention.ms=1e3",
		"retention.ms=9223372036854775808", "cleanup.policy=Compact", "cleanup.policy=compact,", "compression.type=none",
		"compression.type=GZIP", "min.cleanable.dirty.ratio=1.1", "min.cleanable.dirty.ratio=NaN", "compression.gzip.level=0",
		"preallocate=1", "remote.storage.enable=True", "leader.replication.throttled.replicas=*,0:1",
		"leader.replication.throttled.replicas=" + strings.Repeat("0:1,", 10_000), "Retention.ms=1",
	} {
		err := ValidateTopic(pairs(refused))
		require.ErrorIs(t, err, kerr.InvalidConfig, refused)
		name, _, _ := strings.Cut(refused, "=")
		require.ErrorContains(t, err, name)
	}
	require.ErrorIs(t, ValidateTopic(pairs("min.compaction.lag.ms=2", "max.compaction.lag.ms=1")), kerr.InvalidConfig)
	require.ErrorContains(t, ValidateTopic(pairs("log.roll.hours=1")), "the nearest is segment.ms")
}

func TestOverridesWithoutEffectAreNamed(t *testing.T) {
	require.Equal(t, []string{
		"preallocate is accepted, but Troupe does not preallocate segments.",
		"segment.jitter.ms is accepted, but Troupe rolls segments without jitter.",
	}, Ineffective(pairs("segment.jitter.ms=100", "local.retention.ms= -1", "preallocate=true", "segment.ms=5")))
}

func TestTopicIsDescribedWithKafkasNamesTypesAndDefaults(t *testing.T) {
	want, err := os.ReadFile("testdata/kafka-4.4-topic-defaults.txt")
	require.NoError(t, err)
	var got strings.Builder
	for _, entry := range broker(t, 1).DescribeTopic(nil) {
		if !strings.HasPrefix(entry.Name, "troupe.") {
			fmt.Fprintf(&got, "%v %s=%s\n", entry.Type, entry.Name, *entry.Value)
		}
		require.Equal(t, kmsg.ConfigSourceDefaultConfig, entry.Source, entry.Name)
		require.False(t, entry.ReadOnly, entry.Name)
	}
	require.Equal(t, string(want), got.String())
}

func TestSynonymsAreListedInOrderOfPrecedence(t *testing.T) {
	entry := entryNamed(t, broker(t, 1, "log.roll.hours=2").DescribeTopic(pairs("segment.ms= 05")), "segment.ms")
	require.Equal(t, "5", *entry.Value)
	require.Equal(t, kmsg.ConfigSourceDynamicTopicConfig, entry.Source)
	require.Equal(t, []Synonym{
		{"segment.ms", new("5"), kmsg.ConfigSourceDynamicTopicConfig},
		{"log.roll.hours", new("2"), kmsg.ConfigSourceStaticBrokerConfig},
		{"log.roll.hours", new("168"), kmsg.ConfigSourceDefaultConfig},
	}, entry.Synonyms)
}

func TestAlterationsMakeANewMap(t *testing.T) {
	const policy = "cleanup.policy"
	for _, test := range []struct {
		before []string
		change Alteration
		after  []string
	}{
		{nil, Alteration{"flush.ms", Set, new("5")}, []string{"flush.ms=5"}},
		{[]string{"flush.ms=5", "segment.ms=1"}, Alteration{"flush.ms", Delete, nil}, []string{"segment.ms=1"}},
		{nil, Alteration{"never.heard.of", Delete, nil}, nil},
		{nil, Alteration{policy, Append, new("compact")}, []string{policy + "=delete,compact"}},
		{[]string{policy + "=compact"}, Alteration{policy, Append, new("delete,compact")}, []string{policy + "=compact,delete"}},
		{[]string{policy + "=compact, delete"}, Alteration{policy, Subtract, new("delete,other")}, []string{policy + "=compact"}},
		{nil, Alteration{policy, Subtract, new("delete")}, []string{policy + "="}},
	} {
		encoded, err := cbor.Marshal(test.change)
		require.NoError(t, err)
		var received Alteration
		require.NoError(t, cbor.Unmarshal(encoded, &received))

		before := pairs(test.before...)
		after, err := broker(t, 1).AlterTopic(before, []Alteration{received})
		require.NoError(t, err)
		require.Equal(t, pairs(test.after...), after)
		require.Equal(t, pairs(test.before...), before)
	}
}

func TestBadAlterationsGetKafkasCodes(t *testing.T) {
	for name, test := range map[string]struct {
		changes []Alteration
		want    error
	}{
		"twice":              {[]Alteration{{"flush.ms", Set, new("1")}, {"flush.ms", Delete, nil}}, kerr.InvalidRequest},
		"null":               {[]Alteration{{"flush.ms", Set, nil}}, kerr.InvalidRequest},
		"unknown operation":  {[]Alteration{{"flush.ms", 4, new("1")}}, kerr.InvalidRequest},
		"unknown name":       {[]Alteration{{"flush", Set, new("1")}}, kerr.InvalidConfig},
		"unknown list":       {[]Alteration{{"flush", Append, new("1")}}, kerr.InvalidConfig},
		"not a list":         {[]Alteration{{"flush.ms", Append, new("1")}}, kerr.InvalidConfig},
		"bad item":           {[]Alteration{{"cleanup.policy", Append, new("shred")}}, kerr.InvalidConfig},
		"empty item":         {[]Alteration{{"cleanup.policy", Append, new("")}}, kerr.InvalidConfig},
		"against the broker": {[]Alteration{{"max.compaction.lag.ms", Set, new("9")}}, kerr.InvalidConfig},
	} {
		_, err := broker(t, 1, "log.cleaner.min.compaction.lag.ms=10").AlterTopic(nil, test.changes)
		require.ErrorIs(t, err, test.want, name)
	}
}
