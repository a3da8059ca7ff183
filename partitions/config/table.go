package config

import (
	"math"
	"time"
)

const (
	longest = "9223372036854775807"
	// rackAwareSelector is the one selector that Kafka ships.
	rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
)

var (
	noTiering     = gap{reason: "Troupe has no tiered storage"}
	noLevels      = gap{reason: "Troupe recompresses at each codec's default level"}
	noJitter      = gap{reason: "Troupe rolls segments without jitter"}
	noIndexLimit  = gap{reason: "Troupe does not roll a segment for the size of its index"}
	noPreallocate = gap{reason: "Troupe does not preallocate segments"}
	noShareGroups = gap{reason: "Troupe has no share groups"}
)

// topicSettings is every topic setting of Kafka 4.4, and Troupe's own.
var topicSettings = []setting{
	// Segments.
	{name: "segment.bytes", rule: intFrom(1 << 20), fallback: "1073741824", inherits: from("log.segment.bytes"),
		doc: "The size at which a new segment starts."},
	{name: "internal.segment.bytes", rule: intFrom(1), optional: true,
		doc: "For tests: stands in for segment.bytes, and may be smaller than its minimum."},
	{name: "segment.ms", rule: longFrom(1), fallback: "604800000",
		inherits: []synonym{{name: "log.roll.ms"}, {"log.roll.hours", time.Hour, new(intFrom(1))}},
		doc:      "The age at which a new segment starts."},
	{name: "segment.jitter.ms", rule: longFrom(0), fallback: "0", ignored: noJitter.unless("0"),
		inherits: []synonym{{name: "log.roll.jitter.ms"}, {"log.roll.jitter.hours", time.Hour, new(intFrom(0))}},
		doc:      "The most that a segment's age limit is cut at random."},
	{name: "segment.index.bytes", rule: intFrom(4), fallback: "10485760", inherits: from("log.index.size.max.bytes"),
		ignored: &noIndexLimit, doc: "The size of index at which a new segment starts."},
	{name: "index.interval.bytes", rule: intFrom(0), fallback: "4096", inherits: from("log.index.interval.bytes"),
		doc: "The bytes of log between two index entries."},
	{name: "preallocate", rule: boolean, fallback: "false", inherits: from("log.preallocate"),
		ignored: noPreallocate.unless("false"), doc: "Whether a new segment takes its full size on disk at once."},
	{name: "file.delete.delay.ms", rule: longFrom(0), fallback: "60000", inherits: from("log.segment.delete.delay.ms"),
		doc: "How long a deleted segment keeps its space, for the fetches that are reading it."},

	// Durability.
	{name: "flush.messages", rule: longFrom(1), fallback: longest, inherits: from("log.flush.interval.messages"),
		doc: "How many records are written between two syncs to disk."},
	{name: "flush.ms", rule: longFrom(0), fallback: longest,
		inherits: []synonym{{name: "log.flush.interval.ms"}, {name: "log.flush.scheduler.interval.ms"}},
		doc:      "How long a record may wait to be synced to disk."},
	{name: "min.insync.replicas", rule: intFrom(1), fallback: "1", inherits: from("min.insync.replicas"),
		doc: "The fewest in-sync replicas with which records commit."},
	{name: "troupe.commit.rule", rule: oneOf(string(ISRRule), string(QuorumRule)), fallback: string(ISRRule), inherits: from("troupe.commit.rule"),
		doc: "Whether a record commits once all in-sync replicas hold it, or once any min.insync.replicas do."},
	{name: "unclean.leader.election.enable", rule: boolean, fallback: "false",
		inherits: from("unclean.leader.election.enable"),
		doc:      "Whether a replica that may lack committed records can lead when no other can."},

	// What a producer may write.
	{name: "max.message.bytes", rule: intFrom(0), fallback: "1048588", inherits: from("message.max.bytes"),
		doc: "The largest record batch, as compressed."},
	{name: "max.decompressed.message.bytes", rule: intBetween(1, 2147483639), fallback: "2147483639",
		inherits: from("max.decompressed.message.bytes"),
		doc:      "The largest record that a compressed batch may hold."},
	{name: "message.timestamp.type", rule: oneOf("CreateTime", "LogAppendTime"), fallback: "CreateTime",
		inherits: from("log.message.timestamp.type"),
		doc:      "Whether records carry the producer's time or the leader's."},
	{name: "message.timestamp.before.max.ms", rule: longFrom(0), fallback: longest,
		inherits: from("log.message.timestamp.before.max.ms"),
		doc:      "How far a producer's timestamp may lie in the past."},
	{name: "message.timestamp.after.max.ms", rule: longFrom(0), fallback: "3600000",
		inherits: from("log.message.timestamp.after.max.ms"),
		doc:      "How far a producer's timestamp may lie in the future."},

	// Compression.
	{name: "compression.type", rule: oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
		fallback: "producer", inherits: from("compression.type"),
		doc: "The codec in which batches are stored; producer keeps the one they came in."},
	{name: "compression.gzip.level", rule: gzipLevel, fallback: "-1", inherits: from("compression.gzip.level"),
		ignored: noLevels.unless("-1"), doc: "The level at which the broker recompresses to gzip."},
	{name: "compression.lz4.level", rule: intBetween(1, 17), fallback: "9", inherits: from("compression.lz4.level"),
		ignored: noLevels.unless("9"), doc: "The level at which the broker recompresses to lz4."},
	{name: "compression.zstd.level", rule: intBetween(-131072, 22), fallback: "3", inherits: from("compression.zstd.level"),
		ignored: noLevels.unless("3"), doc: "The level at which the broker recompresses to zstd."},

	// Retention.
	{name: "cleanup.policy", rule: listOf("compact", "delete"), fallback: "delete", inherits: from("log.cleanup.policy"),
		doc: "Whether old records are deleted, compacted by key, both or neither."},
	{name: "retention.ms", rule: longFrom(-1), fallback: "604800000",
		inherits: []synonym{
			{name: "log.retention.ms", rule: &anyLong},
			{"log.retention.minutes", time.Minute, new(intFrom(math.MinInt32))},
			{"log.retention.hours", time.Hour, new(intFrom(math.MinInt32))},
		},
		doc: "How long records are kept; -1 keeps them for ever."},
	{name: "retention.bytes", rule: anyLong, fallback: "-1", inherits: from("log.retention.bytes"),
		doc: "How much of a partition is kept; -1 keeps it all."},

	// Compaction.
	{name: "delete.retention.ms", rule: longFrom(0), fallback: "86400000", inherits: from("log.cleaner.delete.retention.ms"),
		doc: "How long compaction keeps a tombstone."},
	{name: "min.compaction.lag.ms", rule: longFrom(0), fallback: "0", inherits: from("log.cleaner.min.compaction.lag.ms"),
		doc: "How long a record is safe from compaction."},
	{name: "max.compaction.lag.ms", rule: longFrom(1), fallback: longest, inherits: from("log.cleaner.max.compaction.lag.ms"),
		doc: "How long a record may wait for compaction."},
	{name: "min.cleanable.dirty.ratio", rule: ratio, fallback: "0.5", inherits: from("log.cleaner.min.cleanable.ratio"),
		doc: "The share of a log that is uncompacted when compaction starts."},

	// Tiered storage.
	{name: "remote.storage.enable", rule: boolean, fallback: "false",
		ignored: noTiering.unless("false"), doc: "Whether old segments move to remote storage."},
	{name: "remote.log.copy.disable", rule: boolean, fallback: "false",
		ignored: noTiering.unless("true"), doc: "Whether copying to remote storage is paused."},
	{name: "remote.log.delete.on.disable", rule: boolean, fallback: "false",
		ignored: noTiering.unless("false"), doc: "Whether turning remote storage off deletes what it holds."},
	{name: "remote.copy.lag.ms", rule: longFrom(-1), fallback: "0", inherits: from("log.remote.copy.lag.ms"),
		ignored: &noTiering, doc: "How old a segment is when it is copied to remote storage."},
	{name: "remote.copy.lag.bytes", rule: longFrom(-1), fallback: "-1", inherits: from("log.remote.copy.lag.bytes"),
		ignored: &noTiering, doc: "How much log follows a segment when it is copied to remote storage."},
	{name: "local.retention.ms", rule: longFrom(-2), fallback: "-2", inherits: from("log.local.retention.ms"),
		ignored: noTiering.unless("-1", "-2"), doc: "How long a copied segment stays on local disk; -2 follows retention.ms."},
	{name: "local.retention.bytes", rule: longFrom(-2), fallback: "-2", inherits: from("log.local.retention.bytes"),
		ignored: noTiering.unless("-1", "-2"), doc: "How much of a partition stays on local disk; -2 follows retention.bytes."},

	// Reassignment and share groups.
	{name: "leader.replication.throttled.replicas", rule: replicaList,
		doc: "The replicas that are throttled when they send records."},
	{name: "follower.replication.throttled.replicas", rule: replicaList,
		doc: "The replicas that are throttled when they receive records."},
	{name: "errors.deadletterqueue.group.enable", rule: boolean, fallback: "false",
		ignored: noShareGroups.unless("false"), doc: "Whether share groups may use the topic for records they give up on."},
}

// brokerSettings is the broker settings that stand behind no topic setting.
var brokerSettings = []setting{
	{name: "num.partitions", rule: intFrom(1), fallback: "1",
		doc: "The partitions of a topic that is created without a count."},
	{name: "default.replication.factor", rule: intBetween(1, math.MaxInt16), fallback: "1",
		doc: "The replicas of a topic that is created without a count."},
	{name: "auto.create.topics.enable", rule: boolean, fallback: "true",
		doc: "Whether a client that asks about a missing topic may create it."},
	{name: "delete.topic.enable", rule: boolean, fallback: "true",
		doc: "Whether topics may be deleted."},

	{name: "broker.rack", rule: label, optional: true,
		doc: "The rack or zone that the broker is in. A partition's replicas are placed in as many racks as can be."},
	{name: "replica.selector.class", rule: oneOf(rackAwareSelector), optional: true,
		doc: "If set, a consumer with a client.rack is sent to an in-sync replica in that rack."},

	{name: "broker.session.timeout.ms", rule: intFrom(300), fallback: "3000",
		doc: "How long a broker may be silent before it is fenced."},
	{name: "replica.lag.time.max.ms", rule: longFrom(1), fallback: "30000",
		doc: "How long a follower may lag before it leaves the in-sync replicas."},
	{name: "auto.leader.rebalance.enable", rule: boolean, fallback: "true",
		doc: "Whether leadership returns by itself to each partition's preferred replica."},
	{name: "leader.imbalance.check.interval.seconds", rule: longFrom(1), fallback: "300",
		doc: "How often leadership returns to the preferred replicas."},
	{name: "controlled.shutdown.enable", rule: boolean, fallback: "true",
		doc: "Whether a broker hands its leaderships over before it stops."},
	{name: "replica.high.watermark.checkpoint.interval.ms", rule: longFrom(1), fallback: "5000",
		doc: "How often high watermarks are saved to disk."},
	{name: "leader.replication.throttled.rate", rule: longFrom(0), optional: true, live: true,
		doc: "The bytes a second that a broker's throttled replicas may send to followers that are not in sync."},
	{name: "follower.replication.throttled.rate", rule: longFrom(0), optional: true, live: true,
		doc: "The bytes a second that a broker's throttled replicas may receive while they are not in sync."},
	{name: "producer.id.expiration.ms", rule: intFrom(1), fallback: "86400000", live: true,
		doc: "How long a partition remembers an idle producer's sequence."},

	{name: "troupe.max.partitions", rule: intFrom(1), fallback: "100000",
		doc: "The most partitions that the cluster's topics may have together."},
	{name: "troupe.partition.max.producers", rule: intFrom(1), fallback: "100000",
		doc: "The producer ids at which a partition takes no new one."},
	{name: "troupe.coordinator.max.bytes", rule: longFrom(1), fallback: "1073741824",
		doc: "The memory at which a broker takes no new group, and the same for transactional ids."},

	{name: "max.connections", rule: intFrom(1), fallback: "50000", live: true,
		doc: "The most connections that clients may have to a broker."},
	{name: "max.connections.per.ip", rule: intFrom(1), fallback: "10000", live: true,
		doc: "The most connections that a broker takes from one address."},
	{name: "socket.request.max.bytes", rule: intFrom(1), fallback: "104857600",
		doc: "The largest request."},
	{name: "fetch.max.bytes", rule: intFrom(1024), fallback: "57671680",
		doc: "The most records, in bytes, that one fetch returns, unless its first batch is larger."},
	{name: "max.incremental.fetch.session.cache.slots", rule: intFrom(0), fallback: "1000",
		doc: "The most fetch sessions that a broker keeps."},
	{name: "connections.max.idle.ms", rule: limit, fallback: "600000",
		doc: "How long a connection may be idle before it is closed."},
	{name: "queued.max.request.bytes", rule: limit, fallback: "134217728",
		doc: "The bytes of unanswered requests at which a broker stops reading more."},

	{name: "log.retention.check.interval.ms", rule: longFrom(1), fallback: "300000",
		doc: "How often old segments are looked for."},
	{name: "log.cleaner.backoff.ms", rule: longFrom(0), fallback: "15000", live: true,
		doc: "How often every compacted log is considered for cleaning; one that rolls a segment is considered at once."},
	{name: "log.cleaner.dedupe.buffer.size", rule: longFrom(1024), fallback: "134217728", live: true,
		doc: "The most memory in which the cleaner keeps keys; a log with more of them takes several passes."},

	{name: "troupe.disk.reserve.bytes", rule: longFrom(64 << 10), fallback: "268435456",
		doc: "The free space below which a broker takes no more records from producers."},
	{name: "troupe.scrub.bytes.per.second", rule: longFrom(0), fallback: "8388608",
		doc: "How fast a broker reads its logs again to look for damage; 0 turns that off."},
	{name: "troupe.scrub.interval.ms", rule: longFrom(1), fallback: "86400000",
		doc: "How often each log is queued to be read again."},
}
