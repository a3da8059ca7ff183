// Package checker judges what a cluster's clients saw against what Troupe promises.
// The simulator and the fault run on real processes share it, and it knows nothing of
// either: they fill in a History, and Check lists the promises that it breaks.
//
// It does not judge timestamps, the bytes of a record beside its name, or how soon
// anything happened.
package checker

import (
	"fmt"
	"slices"
	"sync"
)

// Partition names a partition.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Offset is a place in a partition.
type Offset int64

// Name tells a record from every other in a run. It travels in the record.
type Name string

// Record is a record as it was read.
type Record struct {
	Offset Offset
	Name   Name
}

// Outcome is what a client knows of something that it asked for.
type Outcome int

const (
	// InDoubt may have happened, or may yet.
	InDoubt Outcome = iota
	// Done was acknowledged.
	Done
	// Undone is known not to happen, as with an aborted transaction.
	Undone
)

// Write is a record that a client has sent, however many times.
type Write struct {
	Name      Name
	Partition Partition
	// Key matters in a compacted topic, where a later record of the key may replace this one.
	Key       string
	Tombstone bool
	// Durable means acks=all.
	Durable bool
	// Producer is set for an idempotent write. A producer's records are stored at most
	// once, and in each partition in the order of History.Send.
	Producer string
	// Transaction is nil outside one.
	Transaction *Transaction
	// Source names the record that this one was made from. Of the committed records
	// in a topic, exactly one comes from each record that its group has consumed.
	Source Name

	order int
	// acknowledged holds the offset of each acknowledgement.
	acknowledged []Offset
}

// Transaction is a set of writes and commits.
type Transaction struct {
	Name    string
	outcome Outcome
}

// Commit is an offset that a group has tried to commit.
type Commit struct {
	Group     string
	Partition Partition
	Offset    Offset
	// Transaction is nil outside one. Within one, the commit counts as done only if the transaction is.
	Transaction *Transaction

	// sent and answered place it among all commits; answered is 0 while it is in doubt.
	sent, answered int
}

// Isolation is how a consumer reads.
type Isolation int

// As Kafka's isolation.level.
const (
	ReadUncommitted Isolation = iota
	ReadCommitted
)

// Reading is all that a consumer was given from one offset up to another.
type Reading struct {
	Partition Partition
	Isolation Isolation
	From, To  Offset
	Records   []Record
}

// Topic says what a topic's settings excuse.
type Topic struct {
	Compacted bool
	// Expires means that retention may move the start of its partitions.
	Expires bool
	// Lossy means that its settings do not promise to survive the run's faults. Its
	// replicas must still come to agree.
	Lossy bool
}

// Pipeline is a group that makes one record in To of each in From, in transactions
// that also commit its offsets.
type Pipeline struct{ Group, From, To string }

// History is what the clients of one run did and saw. It is safe for concurrent use.
type History struct {
	// These are set before the run.
	Topics    map[string]Topic
	Pipelines []Pipeline

	mu       sync.Mutex
	clock    int
	writes   []*Write
	byName   map[Name]*Write
	commits  []*Commit
	readings []Reading
	// deleted holds the highest offset below which a client has asked for deletion.
	deleted map[Partition]Offset
	givenUp []stretch
}

// Send notes a write before it is first sent.
func (h *History) Send(write *Write) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName == nil {
		h.byName = map[Name]*Write{}
	}
	if h.byName[write.Name] != nil {
		panic(fmt.Sprintf("two records are named %s", write.Name))
	}
	write.order = len(h.writes)
	h.writes, h.byName[write.Name] = append(h.writes, write), write
}

// Acknowledge notes where a broker said that it had stored a write.
func (h *History) Acknowledge(write *Write, at Offset) {
	h.mu.Lock()
	defer h.mu.Unlock()
	write.acknowledged = append(write.acknowledged, at)
}

// End notes how a transaction ended: Done once its commit is acknowledged, and Undone
// if no commit was ever asked for, or an abort was acknowledged.
func (h *History) End(transaction *Transaction, outcome Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	transaction.outcome = outcome
}

// SendCommit notes a commit before it is sent. Each retry is a commit of its own.
func (h *History) SendCommit(commit *Commit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	commit.sent, h.commits = h.clock, append(h.commits, commit)
}

// AcknowledgeCommit notes that a commit has succeeded.
func (h *History) AcknowledgeCommit(commit *Commit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	commit.answered = h.clock
}

// Read notes what a consumer was given.
func (h *History) Read(reading Reading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readings = append(h.readings, reading)
}

// Delete notes a DeleteRecords before it is sent.
func (h *History) Delete(partition Partition, below Offset) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.deleted == nil {
		h.deleted = map[Partition]Offset{}
	}
	h.deleted[partition] = max(h.deleted[partition], below)
}

type stretch struct {
	partition Partition
	from, to  Offset
}

// GiveUp notes that a broker has reported some offsets as damaged and lost. A peer that
// has sound copies of a few keeps them, so replicas may differ there. It excuses no loss.
func (h *History) GiveUp(partition Partition, from, to Offset) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.givenUp = append(h.givenUp, stretch{partition, from, to})
}

func (h *History) wasGivenUp(partition Partition, offset Offset) bool {
	return slices.ContainsFunc(h.givenUp, func(s stretch) bool { return s.partition == partition && s.from <= offset && offset < s.to })
}

// Ending is the cluster once the faults and the clients have stopped, and it has come to rest.
type Ending struct {
	Partitions map[Partition]*Remains
	// Offsets holds what each group's coordinator says that it has committed.
	Offsets map[string]map[Partition]Offset
}

// Remains is what is left of one partition.
type Remains struct {
	// Serves means that a write with acks=all has been acknowledged since the faults
	// stopped, and that every replica is in sync.
	Serves bool
	// Start is the log start offset, Stable the last stable offset and End the high watermark.
	Start, Stable, End Offset
	// Uncommitted and Committed are all that a consumer gets at each isolation level.
	Uncommitted, Committed []Record
	// Copies holds what is in each replica's files, by broker.
	Copies map[int32]Copy
}

// Copy is one replica's log.
type Copy struct {
	Start, End Offset
	// Records may also name markers, by anything that tells them apart.
	Records []Record
}
