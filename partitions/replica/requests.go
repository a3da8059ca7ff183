package replica

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// Request is what a client or a coordinator asks of a partition's leader. The
// sender must not touch it once it is sent.
type Request interface {
	actors.Request
	target() catalog.PartitionID
}

// Reply is called at most once, on any goroutine, and must not block. Its error
// carries a Kafka code. It may come late, or for acks=all never: the caller
// owns the deadline.
type Reply[T any] func(T, error)

func (r *Reply[T]) send(result T, err error) {
	if reply := *r; reply != nil {
		*r = nil
		reply(result, err)
	}
}

func (r *Reply[T]) fail(err error) {
	var nothing T
	r.send(nothing, err)
}

var errUnavailable = refusal.New(kerr.NotLeaderForPartition, "this broker has no running replica of the partition")

// Acks says when a write is answered.
type Acks int16

// The rules treat AcksNone as AcksLeader; it is the gateway that keeps quiet.
const (
	AcksNone   Acks = 0
	AcksLeader Acks = 1
	AcksAll    Acks = -1
)

// Produce appends a batch.
type Produce struct {
	Partition catalog.PartitionID
	// Batch has passed batch.Admit. It is changed in place, and the caller may
	// use its memory again once Reply is called.
	Batch batch.Batch
	Acks  Acks
	// Taken, if set, is called if Reply has to wait, once the batch is no longer held here.
	Taken func()
	// Overtaking is set by the producer's session when an earlier batch for
	// this partition is not known to be stored. A replica that knows nothing of
	// the producer must then not start from this one.
	Overtaking bool
	// EnlistedIn is set by the session for a batch of a transaction: the leader
	// epoch in which it found the partition to be part of that. In any other, a
	// marker may have passed it by.
	EnlistedIn *batch.LeaderEpoch
	// TraceID is 0 unless someone was watching when the request came.
	TraceID bus.WriteID
	Reply   Reply[Produced]
}

// release lets go of the batch: a request may outlast its connection, and must not pin the frame.
func (r *Produce) release() {
	if r.Batch = nil; r.Taken != nil {
		r.Taken()
	}
}

// Produced is where a batch was stored.
type Produced struct {
	BaseOffset batch.Offset
	// LogAppendTime is NoTimestamp unless the topic stamps its records.
	LogAppendTime  batch.Timestamp
	LogStartOffset batch.Offset
}

// Isolation says how far a client reads, by Kafka's number.
type Isolation int8

// ReadUncommitted ends at the high watermark, and ReadCommitted at the last stable offset.
const (
	ReadUncommitted Isolation = 0
	ReadCommitted   Isolation = 1
)

// Fetch reads committed batches. It is answered at once, unless that takes a roll call.
// A long poll leaves a Watch, and fetches again when that wakes it.
type Fetch struct {
	Partition catalog.PartitionID
	// CurrentLeaderEpoch is the client's, or NoLeaderEpoch to skip the check.
	CurrentLeaderEpoch batch.LeaderEpoch
	// LastFetchedEpoch is the epoch of the record before Offset, or NoLeaderEpoch.
	LastFetchedEpoch batch.LeaderEpoch
	Isolation        Isolation
	Offset           batch.Offset
	// MaxBytes is passed only by a first batch that is larger.
	MaxBytes int
	// Verified has the replica check the records first, and repair its log if they are damaged.
	Verified bool
	// AnyReplica lets a follower answer.
	AnyReplica bool
	// Nearby lists the brokers that the client would rather read from than this one.
	Nearby []catalog.BrokerID
	Watch  Watch
	Reply  Reply[Fetched]
}

// Watch asks for one call of Wake when the high watermark moves, as it must for a
// transaction to become stable, or when the replica stops serving or restarts. The
// zero Watch asks for nothing.
type Watch struct {
	// A new watch replaces its Owner's last one on the partition.
	Owner WatchOwner
	// Over reports whether the watch may be forgotten. It must not block.
	Over func() bool
	// Wake must not block.
	Wake func()
}

// WatchOwner tells apart those who watch, such as connections.
type WatchOwner uint64

// Fetched is the outcome of a Fetch.
type Fetched struct {
	Records          log.Region
	HighWatermark    batch.Offset
	LastStableOffset batch.Offset
	LogStartOffset   batch.Offset
	// Aborted has, for ReadCommitted, the aborted transactions that overlap Records.
	Aborted []log.AbortedTransaction
	// More means that readable records follow Records, as at a segment's end,
	// so that waiting for fetch.min.bytes would be waiting for nothing.
	More bool
	// Diverged, if set, takes the place of Records: what the client has read
	// is no longer in the log (KIP-320).
	Diverged *EpochEnd
	// Preferred, if set, takes their place too: it is the one of Nearby to ask instead.
	Preferred *catalog.BrokerID
}

// Timestamps that ListOffset gives a meaning of their own.
const (
	Latest                batch.Timestamp = -1
	Earliest              batch.Timestamp = -2
	MaxTimestamp          batch.Timestamp = -3
	EarliestLocal         batch.Timestamp = -4
	LatestTiered          batch.Timestamp = -5
	EarliestPendingUpload batch.Timestamp = -6
)

// ListOffset finds the first readable record at or after a time. Where there
// is none, every field of the answer is -1.
type ListOffset struct {
	Partition          catalog.PartitionID
	CurrentLeaderEpoch batch.LeaderEpoch
	Isolation          Isolation
	Timestamp          batch.Timestamp
	Reply              Reply[log.Found]
}

// EndOfEpoch asks where a leader epoch ends.
type EndOfEpoch struct {
	Partition          catalog.PartitionID
	CurrentLeaderEpoch batch.LeaderEpoch
	Epoch              batch.LeaderEpoch
	Reply              Reply[EpochEnd]
}

// EpochEnd is the greatest epoch not above the one asked for, and its end.
type EpochEnd struct {
	Epoch batch.LeaderEpoch `cbor:"1,keyasint"`
	End   batch.Offset      `cbor:"2,keyasint"`
}

// Compare orders two logs by how complete they are, each given by the latest epoch
// whose start it has reached, and its end.
func (e EpochEnd) Compare(other EpochEnd) int {
	return cmp.Or(cmp.Compare(e.Epoch, other.Epoch), cmp.Compare(e.End, other.End))
}

func (r *Produce) target() catalog.PartitionID    { return r.Partition }
func (r *Fetch) target() catalog.PartitionID      { return r.Partition }
func (r *ListOffset) target() catalog.PartitionID { return r.Partition }
func (r *EndOfEpoch) target() catalog.PartitionID { return r.Partition }

// Refuse implements actors.Request.
func (r *Produce) Refuse() { r.Reply.fail(errUnavailable) }

// Fail answers a batch that is not to reach its replica.
func (r *Produce) Fail(err error) { r.Reply.fail(err) }

// Refuse implements actors.Request.
func (r *Fetch) Refuse() { r.Reply.fail(errUnavailable) }

// Refuse implements actors.Request.
func (r *ListOffset) Refuse() { r.Reply.fail(errUnavailable) }

// Refuse implements actors.Request.
func (r *EndOfEpoch) Refuse() { r.Reply.fail(errUnavailable) }
