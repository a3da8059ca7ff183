package transaction

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// Request is a Call of one of the types below.
type Request interface {
	shard.Request
	// reject refuses the call once all that came before it is committed.
	reject(step *shard.Step, err error)
}

// Call asks something of one transactional id, which has at most 32,767 bytes.
type Call[In, Out any] struct {
	ID string
	In In
	shard.Caller[Out]
}

// Key implements shard.Request.
func (c *Call[In, Out]) Key() string { return c.ID }

// MayWrite implements shard.Request.
func (c *Call[In, Out]) MayWrite() bool {
	_, reads := Request(c).(*Describe)
	return !reads
}

func (c *Call[In, Out]) reject(step *shard.Step, err error) { c.Reject(step, err) }

// The calls that a transactional id serves.
type (
	// Init returns the producer that now holds the id.
	Init = Call[Claim, batch.Producer]
	// Enlist returns the serial of the open transaction.
	Enlist = Call[Enlistment, Serial]
	// End returns the producer of the next transaction.
	End      = Call[Outcome, batch.Producer]
	Describe = Call[struct{}, Description]

	// marked brings the news that markers are committed.
	marked = Call[*Marked, struct{}]
)

// Serial numbers an id's transactions from 1. Under version 1 of the protocol they
// share an epoch, and only this keeps a late marker from ending the wrong one.
type Serial int64

// Claim is a producer's bid for a transactional id.
type Claim struct {
	Timeout time.Duration
	// Current is NoProducer for a new producer, which fences any other. One that
	// only wants a new epoch names itself, and fences nobody (KIP-360).
	Current batch.Producer
	// Spare is an unused producer id, in case one is needed.
	Spare  batch.ProducerID
	Client shard.Client
}

// Enlistment makes partitions part of a transaction, and opens one if need be.
type Enlistment struct {
	Producer   batch.Producer        `cbor:"1,keyasint"`
	Partitions []catalog.PartitionID `cbor:"2,keyasint"`
	Manner     Manner                `cbor:"3,keyasint"`
	// LeaderEpochs, if a session asks, has the one in which it would write to each partition.
	LeaderEpochs []batch.LeaderEpoch `cbor:"4,keyasint,omitempty"`
}

// Manner is how partitions come to be enlisted.
type Manner int8

// The numbers cross the bus.
const (
	// Announced is by AddPartitionsToTxn or AddOffsetsToTxn, in version 1 of the protocol.
	Announced Manner = 1
	// Verified adds nothing. It checks that partitions were announced, before a first write.
	Verified Manner = 2
	// Implied is by a first write, in version 2 of the protocol (KIP-890).
	Implied Manner = 3
)

// NotEnlistedError refuses a Verified enlistment, for some of its partitions.
type NotEnlistedError struct{ partitions map[catalog.PartitionID]place }

var errNotEnlisted = refusal.New(kerr.TransactionAbortable, "the partition is not part of an open transaction")

func (*NotEnlistedError) Error() string { return errNotEnlisted.Error() }

func (*NotEnlistedError) Unwrap() error { return errNotEnlisted }

// Concerns reports whether a partition is one of those.
func (e *NotEnlistedError) Concerns(id catalog.PartitionID) bool {
	_, found := e.partitions[id]
	return found
}

// Outcome is how a producer wants its transaction to end.
type Outcome struct {
	Producer batch.Producer
	Commit   bool
	// BumpsEpoch is version 2 of the protocol.
	BumpsEpoch bool
	// Spare is an unused producer id, if the producer's epoch is Exhausted.
	Spare batch.ProducerID
}

// Listing is a transactional id as ListTransactions shows it.
type Listing struct {
	Producer batch.Producer
	State    State
	// Began is when the latest transaction did, or NoTimestamp.
	Began batch.Timestamp
}

// Description is a transactional id as DescribeTransactions shows it.
type Description struct {
	Listing
	Timeout time.Duration
	// Partitions are those that still await a marker, by topic.
	Partitions map[string][]int32
}
