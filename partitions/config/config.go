// Package config owns the table of Kafka's settings: their names, types,
// defaults and ranges, and which of them have an effect in Troupe.
//
// Callers store a topic's overrides as text, pass them through ValidateTopic or
// AlterTopic first, and never change a Broker or a Topic that they were given.
//
// It is not a supported API; only the root package is.
package config

import (
	"math"
	"time"
)

// CommitRule says when a record is committed.
type CommitRule string

const (
	// ISRRule waits for every in-sync replica, as Kafka does.
	ISRRule CommitRule = "isr"
	// QuorumRule waits for any min.insync.replicas of the replicas.
	QuorumRule CommitRule = "quorum"
)

// Topic is a topic's settings, with its overrides laid over the broker's.
// A time too long for a Duration is the longest Duration, which means never.
type Topic struct {
	SegmentBytes       int64
	SegmentTime        time.Duration
	IndexIntervalBytes int
	MaxMessageBytes    int

	MaxDecompressedMessageBytes int // of one record in a compressed batch

	FlushMessages int64 // the largest int64 means never
	FlushTime     time.Duration

	MinInSyncReplicas     int // not capped at the number of replicas
	UncleanLeaderElection bool
	CommitRule            CommitRule

	LeaderThrottled, FollowerThrottled ThrottledReplicas

	LogAppendTime            bool
	TimestampBeforeMaxMillis int64
	TimestampAfterMaxMillis  int64

	Compression string // producer, uncompressed, gzip, snappy, lz4 or zstd

	Delete, Compact bool // the cleanup policies; with Compact every record needs a key
	RetentionTime   time.Duration
	RetentionBytes  int64 // negative for no limit
	FileDeleteDelay time.Duration

	DeleteRetention                    time.Duration // of a tombstone
	MinCompactionLag, MaxCompactionLag time.Duration
	MinDirtyRatio                      float64

	ProducerIDExpiration time.Duration
	MaxProducers         int // of one partition
}

// Flushes reports whether the topic asks for its records ever to be synced.
func (t *Topic) Flushes() bool {
	return t.FlushMessages != math.MaxInt64 || t.FlushTime != math.MaxInt64
}

// Broker is a broker's settings. Only NewBroker makes a usable one.
type Broker struct {
	NumPartitions            int32
	DefaultReplicationFactor int16
	MaxPartitions            int // of the cluster
	AutoCreateTopics         bool
	DeleteTopics             bool

	Rack string
	// RackAwareReads sends a consumer to an in-sync replica in its own rack (KIP-392).
	RackAwareReads bool

	SessionTimeout                  time.Duration
	ReplicaLagTime                  time.Duration
	AutoLeaderRebalance             bool
	LeaderImbalanceCheckInterval    time.Duration
	ControlledShutdown              bool
	HighWatermarkCheckpointInterval time.Duration

	LeaderThrottleRate, FollowerThrottleRate int64 // in bytes a second, or Unthrottled

	RetentionCheckInterval time.Duration
	CleanerBackoff         time.Duration
	CleanerKeyBytes        int64

	DiskReserve   int64
	ScrubRate     int64 // in bytes a second, or 0 for no scrub
	ScrubInterval time.Duration

	MaxConnections, MaxConnectionsPerIP int

	SocketRequestMaxBytes int
	FetchMaxBytes         int
	FetchSessionSlots     int
	ConnectionsMaxIdle    time.Duration // always positive; the longest Duration means never
	QueuedMaxRequestBytes int64         // positive, or -1 for no limit

	Security     Security
	Groups       Groups
	Transactions Transactions

	given        map[string]string // what the operator set, in canonical form
	defaults     map[string]string // the defaults that differ from the table's
	shared, own  map[string]string // the live overrides
	defaultTopic *Topic
	size         int                // of the cluster that the defaults are for
	sizes        *[fullSize]*Broker // the same settings for each size, from 1
}
