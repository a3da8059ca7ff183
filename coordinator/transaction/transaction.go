package transaction

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

// State is where an id's latest transaction stands:
//
//	Empty → Ongoing → PrepareCommit → CompleteCommit → Ongoing …
//	                → PrepareAbort  → CompleteAbort
//
// The outcome is decided when a Prepare state is committed. It is Complete once
// every partition has its marker.
type State = kmsg.TransactionState

const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

// Exhausted reports whether a producer needs a new id for its next epoch. The last
// epoch is kept for fencing it.
func Exhausted(epoch batch.ProducerEpoch) bool { return epoch >= math.MaxInt16-1 }

// place is a partition as the log names it.
type place struct {
	topic string
	index int32
}

// stored is all that the log holds of a transactional id.
type stored struct {
	// producer is NoProducer while the id does not exist.
	producer batch.Producer
	// predecessor is what the same run of the producer was before its last bump, or
	// NoProducer. A request from it is a retry, or is from one that timed out.
	predecessor batch.Producer
	// nextID takes over when the transaction completes, if the epochs are used up.
	nextID batch.ProducerID

	timeout time.Duration
	state   State
	serial  Serial
	// bumpsEpoch means that the transaction follows version 2 of the protocol.
	bumpsEpoch bool
	// partitions loses each one, in memory only, as its marker is committed.
	partitions     map[place]bool
	began, updated batch.Timestamp
}

// Transaction is the rules of one transactional id.
type Transaction struct {
	id       string
	settings *config.Transactions
	// sendMarkers may lose them.
	sendMarkers func(Ending)
	stored

	// These belong to the Prepare states.
	parked   []parked
	resendAt time.Time
	resendIn time.Duration
}

// New returns an id that does not exist yet.
func New(id string, settings *config.Transactions, sendMarkers func(Ending)) *Transaction {
	return &Transaction{id: id, settings: settings, sendMarkers: sendMarkers, stored: absent}
}

var absent = stored{producer: batch.NoProducer, predecessor: batch.NoProducer, nextID: batch.NoProducerID, began: batch.NoTimestamp}

func (t *Transaction) exists() bool { return t.producer != batch.NoProducer }

func (t *Transaction) ending() bool { return t.state == prepareCommit || t.state == prepareAbort }

// Summary implements shard.Machine.
func (t *Transaction) Summary() (Listing, bool) {
	return Listing{Producer: t.producer, State: t.state, Began: t.began}, t.exists()
}

// partitionCost is about what each partition of an open transaction holds.
const partitionCost = 64

// Size implements shard.Machine.
func (t *Transaction) Size() int { return len(t.id) + len(t.partitions)*partitionCost }

// Serve implements shard.Machine.
func (t *Transaction) Serve(request Request, step *shard.Step) {
	switch call := request.(type) {
	case *Describe:
		t.describe(call, step)
	case *marked:
		t.marked(call.In, step)
	default:
		if t.ending() {
			t.park(request, step)
		} else if err := t.act(request, step); err != nil {
			if errors.Is(err, errFenced) {
				step.Decide("refused-producer", fmt.Sprintf("the id has moved on to epoch %d", t.producer.Epoch),
					"a request from an earlier epoch of producer %d is refused", t.producer.ID).Level = slog.LevelDebug
			}
			step.Final = true // A successor may have given the producer the epoch that we do not know.
			request.reject(step, err)
		}
	}
}

func (t *Transaction) act(request Request, step *shard.Step) error {
	switch call := request.(type) {
	case *Init:
		return t.init(call, step)
	case *Enlist:
		return t.enlist(call, step)
	case *End:
		return t.end(call, step)
	}
	panic(fmt.Sprintf("%T is no call of a transaction's", request))
}

func (t *Transaction) describe(call *Describe, step *shard.Step) {
	listing, exists := t.Summary()
	if !exists {
		call.Reject(step, refusal.New(kerr.TransactionalIDNotFound, "there is no such transactional id"))
		return
	}
	call.Answer(step, Description{Listing: listing, Timeout: t.timeout, Partitions: t.byTopic()}, nil)
}

var (
	errOtherProducer = refusal.New(kerr.InvalidProducerIDMapping, "the transactional id does not have this producer id")
	errFenced        = refusal.New(kerr.ProducerFenced, "a later producer has this transactional id, or the transaction timed out")
)

// check refuses any producer but the id's own.
func (t *Transaction) check(producer batch.Producer) error {
	switch {
	case !t.exists() || producer.ID != t.producer.ID:
		return errOtherProducer
	case producer.Epoch != t.producer.Epoch || producer.Epoch == math.MaxInt16:
		return errFenced
	}
	return nil
}

func (t *Transaction) init(call *Init, step *shard.Step) error {
	claim := &call.In
	named := claim.Current != batch.NoProducer
	switch {
	case claim.Timeout <= 0 || claim.Timeout > t.settings.MaxTimeout:
		return refusal.New(kerr.InvalidTransactionTimeout, "transaction.timeout.ms is %v; it must be above 0, and at most transaction.max.timeout.ms (%v)",
			claim.Timeout, t.settings.MaxTimeout)
	case !t.exists():
		if err := step.CheckGrowth(len(t.id)); err != nil {
			return err
		}
		t.producer = batch.Producer{ID: claim.Spare}
	case t.state == ongoing && (!named || claim.Current == t.producer):
		trigger := Claimed
		if named {
			trigger = Renewed
		}
		t.abort("a producer has claimed its transactional id", t.interruption(trigger, claim.Client), claim.Current, step)
		t.Serve(call, step) // It waits for the markers, if there are any to wait for.
		return nil
	case named && claim.Current == t.predecessor && t.state != ongoing:
		t.renewIfExhausted(claim.Spare) // The producer has not heard of its last bump.
	case named && claim.Current != t.producer:
		return errFenced
	default:
		if !named {
			step.Decide("producer-fenced", fmt.Sprintf("%v has claimed its transactional id", claim.Client),
				"epoch %d of producer %d ends", t.producer.Epoch, t.producer.ID).Facts = t.interruption(Claimed, claim.Client)
		}
		t.producer.Epoch = min(t.producer.Epoch, math.MaxInt16-1) + 1
		t.renewIfExhausted(claim.Spare)
	}
	t.predecessor, t.timeout, t.state, t.began = claim.Current, claim.Timeout, empty, batch.NoTimestamp
	t.store(step)
	call.Answer(step, t.producer, nil)
	return nil
}

// renewIfExhausted moves on from the epoch that no producer may use.
func (t *Transaction) renewIfExhausted(spare batch.ProducerID) (renewed bool) {
	if renewed = t.producer.Epoch == math.MaxInt16; renewed {
		t.producer = batch.Producer{ID: spare}
	}
	return renewed
}

func (t *Transaction) enlist(call *Enlist, step *shard.Step) error {
	if err := t.check(call.In.Producer); err != nil {
		return err
	}
	added := map[catalog.PartitionID]place{}
	for i, id := range call.In.Partitions {
		// Markers go to the partitions that our catalog knows, so it must know this one.
		topic := step.Catalog.Topic(id.Topic)
		if topic == nil || topic.Partition(id.Index) == nil {
			return refusal.New(kerr.CoordinatorLoadInProgress, "the coordinator does not know partition %d of topic %v", id.Index, id.Topic)
		}
		// The last transaction's marker may be on its way to that leader's successor,
		// which would know nothing of this one, and end it.
		if epoch := topic.Partition(id.Index).LeaderEpoch; i < len(call.In.LeaderEpochs) && call.In.LeaderEpochs[i] < epoch {
			return refusal.New(kerr.FencedLeaderEpoch, "partition %d of %s is now in leader epoch %d", id.Index, topic.Name, epoch)
		}
		if where := (place{topic.Name, id.Index}); !t.partitions[where] {
			added[id] = where
		}
	}
	if len(added) > 0 && call.In.Manner == Verified {
		return &NotEnlistedError{added}
	}
	if err := step.CheckGrowth(len(added) * partitionCost); err != nil {
		return err
	}
	if len(added) > 0 {
		if t.state != ongoing {
			t.state, t.serial, t.began, t.partitions = ongoing, t.serial+1, timestampOf(step.Now), map[place]bool{}
			step.WakeAt(t.deadline())
		}
		for _, where := range added {
			t.partitions[where] = true
		}
		t.bumpsEpoch = call.In.Manner == Implied
		t.store(step)
	}
	call.Answer(step, t.serial, nil)
	return nil
}

func (t *Transaction) deadline() time.Time { return time.UnixMilli(int64(t.began)).Add(t.timeout) }

// Resume implements shard.Machine. It carries on with an end that was decided.
func (t *Transaction) Resume(step *shard.Step) {
	t.resendAt, t.resendIn = time.Time{}, firstResend
	t.Tick(step)
}

// Tick implements shard.Machine.
func (t *Transaction) Tick(step *shard.Step) {
	switch {
	case t.state == ongoing && step.Due(t.deadline()):
		t.abort(fmt.Sprintf("it was open for transaction.timeout.ms (%v)", words.Duration(t.timeout)), t.interruption(TimedOut, shard.Client{}), t.producer, step)
	case t.ending():
		t.expireParked(step)
		if step.Due(t.resendAt) {
			t.drive(step)
		}
	}
}

// TopicsDeleted implements shard.Machine. The next round of markers leaves them out.
func (*Transaction) TopicsDeleted(*shard.Step) {}

// Sweep implements shard.Machine.
func (t *Transaction) Sweep(step *shard.Step) {
	idle := step.Now.Sub(time.UnixMilli(int64(t.updated)))
	if t.exists() && t.state != ongoing && !t.ending() && idle >= t.settings.IDExpiration {
		step.Decide("transactional-id-expired", fmt.Sprintf("it was unused for transactional.id.expiration.ms (%v)", words.Duration(t.settings.IDExpiration)),
			"producer %d is forgotten", t.producer.ID)
		t.stored = absent
		step.Store(t.key(), nil)
	}
}

func timestampOf(t time.Time) batch.Timestamp { return batch.Timestamp(t.UnixMilli()) }
