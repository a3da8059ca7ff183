package checker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Promise is something that Troupe guarantees.
type Promise string

// The promises that Check holds a run to.
const (
	NothingLost     Promise = "no acknowledged record is lost"
	NoCommitLost    Promise = "no acknowledged commit is lost"
	NothingInvented Promise = "every record was sent"
	StoredOnce      Promise = "no idempotent record is stored twice"
	StoredInOrder   Promise = "no idempotent record is stored out of order"
	LogsAgree       Promise = "committed logs agree"
	ReadsStand      Promise = "what a consumer has read never changes"
	Atomic          Promise = "transactions are atomic"
	ExactlyOnce     Promise = "a pipeline handles each record once"
	ServesAgain     Promise = "once faults stop, every partition serves again"
)

// Violation is a broken promise.
type Violation struct {
	Promise Promise
	// Partition is where it shows, which is where to start reading a history.
	Partition Partition
	Detail    string
}

func (v Violation) String() string {
	return fmt.Sprintf("broken: %s. %v: %s", v.Promise, v.Partition, v.Detail)
}

// judge holds one History against its Ending.
type judge struct {
	*History
	ending     *Ending
	violations []Violation
	logs       map[Partition]*finalLog
	// shown and hidden have a write of each transaction that read_committed shows, or hides.
	shown, hidden map[*Transaction]*Write
}

// finalLog indexes a partition's remains.
type finalLog struct {
	*Remains
	Topic
	at        map[Offset]Name
	committed map[Offset]bool
	// replacedBelow gives for each key the offset of the last record that may have replaced others.
	replacedBelow map[string]Offset
	// everDeleted holds the keys for which a tombstone may have counted.
	everDeleted map[string]bool
}

func (j *judge) report(promise Promise, partition Partition, format string, args ...any) {
	j.violations = append(j.violations, Violation{promise, partition, fmt.Sprintf(format, args...)})
}

// Check returns the promises that the run broke. Its clients must have stopped.
func (h *History) Check(ending *Ending) []Violation {
	h.mu.Lock()
	defer h.mu.Unlock()
	j := &judge{History: h, ending: ending, logs: map[Partition]*finalLog{}, shown: map[*Transaction]*Write{}, hidden: map[*Transaction]*Write{}}
	partitions := slices.SortedFunc(maps.Keys(ending.Partitions), comparePartitions)
	for _, partition := range partitions {
		j.checkRest(partition, ending.Partitions[partition])
	}
	if len(j.violations) > 0 {
		return j.violations // What could not be read would pass for lost.
	}
	for _, partition := range partitions {
		j.index(partition)
		j.checkCopies(partition)
	}
	j.noteReplacements()
	for _, partition := range partitions {
		j.checkStored(partition)
	}
	j.checkWrites()
	j.checkReadings()
	j.checkTransactions()
	j.checkCommits()
	for _, pipeline := range h.Pipelines {
		j.checkPipeline(pipeline, partitions)
	}
	return j.violations
}

func comparePartitions(a, b Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

func (j *judge) checkRest(partition Partition, remains *Remains) {
	switch {
	case !remains.Serves:
		j.report(ServesAgain, partition, "it takes no write, or a replica is out of sync")
	case remains.Stable != remains.End:
		j.report(ServesAgain, partition, "a transaction hangs at offset %d, below the high watermark at %d", remains.Stable, remains.End)
	}
}

func (j *judge) index(partition Partition) {
	log := &finalLog{
		Remains: j.ending.Partitions[partition], Topic: j.Topics[partition.Topic],
		at: map[Offset]Name{}, committed: map[Offset]bool{}, replacedBelow: map[string]Offset{}, everDeleted: map[string]bool{},
	}
	j.logs[partition] = log
	for _, record := range log.Uncommitted {
		log.at[record.Offset] = record.Name
	}
	for _, record := range log.Committed {
		log.committed[record.Offset] = true
		if write := j.byName[record.Name]; write != nil {
			log.replacedBelow[write.Key] = record.Offset
		}
	}
}

// noteReplacements allows for tombstones, which compaction removes in their turn. One
// whose offset nobody learned may lie anywhere.
func (j *judge) noteReplacements() {
	for _, write := range j.writes {
		log := j.logs[write.Partition]
		if log == nil || !write.Tombstone || write.Transaction != nil && write.Transaction.outcome == Undone {
			continue
		}
		log.everDeleted[write.Key] = true
		after := log.End
		if len(write.acknowledged) > 0 && write.Producer != "" {
			after = slices.Max(write.acknowledged) + 1
		}
		log.replacedBelow[write.Key] = max(log.replacedBelow[write.Key], after)
	}
}

// mayBeGone reports whether the topic's settings let a record be missing from its offset.
func (l *finalLog) mayBeGone(write *Write, at Offset) bool {
	return at < l.Start || l.Compacted && at < l.replacedBelow[write.Key]
}

// mayBeCleaned also allows for the records of aborted transactions, which compaction removes.
func (l *finalLog) mayBeCleaned(write *Write, at Offset) bool {
	return l.mayBeGone(write, at) || l.Compacted && write.Transaction != nil && write.Transaction.outcome != Done
}

// checkCopies compares the replicas with one another, and with what consumers get.
// Each compacts in its own time, so they may differ in what they have let go.
func (j *judge) checkCopies(partition Partition) {
	log := j.logs[partition]
	seen, holder := map[Offset]Name{}, map[Offset]int32{}
	brokers := slices.Sorted(maps.Keys(log.Copies))
	for _, broker := range brokers {
		for _, record := range log.Copies[broker].Records {
			if other, known := seen[record.Offset]; known && other != record.Name {
				j.report(LogsAgree, partition, "offset %d holds %s on broker %d, and %s on broker %d", record.Offset, other, holder[record.Offset], record.Name, broker)
				return
			}
			seen[record.Offset], holder[record.Offset] = record.Name, broker
		}
	}
	for _, broker := range brokers {
		stored := log.Copies[broker]
		if stored.End != log.End || stored.Start > log.Start && !log.Expires && !log.Lossy {
			j.report(LogsAgree, partition, "broker %d holds [%d,%d) of [%d,%d)", broker, stored.Start, stored.End, log.Start, log.End)
			continue
		}
		has := map[Offset]Name{}
		for _, record := range stored.Records {
			has[record.Offset] = record.Name
		}
		j.checkCopyIsWhole(partition, broker, has)
	}
}

func (j *judge) checkCopyIsWhole(partition Partition, broker int32, has map[Offset]Name) {
	log := j.logs[partition]
	for _, record := range log.Uncommitted {
		write := j.byName[record.Name]
		if has[record.Offset] == record.Name || record.Offset < log.Copies[broker].Start || j.wasGivenUp(partition, record.Offset) {
			continue
		}
		last := write != nil && !write.Tombstone && log.committed[record.Offset] && log.replacedBelow[write.Key] == record.Offset
		if !log.Compacted || last && !log.everDeleted[write.Key] {
			j.report(LogsAgree, partition, "broker %d lacks %s, at offset %d", broker, record.Name, record.Offset)
			return
		}
	}
}

// checkStored goes through a partition's records.
func (j *judge) checkStored(partition Partition) {
	log := j.logs[partition]
	if log.Start > j.deleted[partition] && !log.Expires {
		j.report(NothingLost, partition, "it starts at offset %d, but deletion was asked only below %d", log.Start, j.deleted[partition])
	}
	first, latest := map[Name]Offset{}, map[string]*Write{}
	for _, record := range log.Uncommitted {
		write := j.byName[record.Name]
		if write == nil || write.Partition != partition {
			j.report(NothingInvented, partition, "offset %d holds %q", record.Offset, record.Name)
			continue
		}
		if write.Producer == "" || log.Lossy {
			continue
		}
		if at, again := first[record.Name]; again {
			j.report(StoredOnce, partition, "%s is at offsets %d and %d", record.Name, at, record.Offset)
		} else if before := latest[write.Producer]; before != nil && before.order > write.order {
			j.report(StoredInOrder, partition, "%s, at offset %d, was sent before %s, at %d", record.Name, record.Offset, before.Name, first[before.Name])
		}
		first[record.Name], latest[write.Producer] = record.Offset, write
	}
	j.checkDeletedKeys(partition)
}

// checkDeletedKeys finds a record that has outlived the tombstone after it.
func (j *judge) checkDeletedKeys(partition Partition) {
	log := j.logs[partition]
	if !log.Compacted || log.Lossy {
		return
	}
	lastOfKey := map[string]Record{}
	for _, record := range log.Committed {
		if write := j.byName[record.Name]; write != nil {
			lastOfKey[write.Key] = record
		}
	}
	for _, write := range j.writes {
		last, present := lastOfKey[write.Key]
		if present && write.Partition == partition && write.Tombstone && write.promised() && last.Offset < write.acknowledged[0] {
			j.report(NothingLost, partition, "%s, at offset %d, has outlived its tombstone %s, at %d", last.Name, last.Offset, write.Name, write.acknowledged[0])
		}
	}
}

func (w *Write) promised() bool {
	return w.Durable && len(w.acknowledged) > 0 && (w.Transaction == nil || w.Transaction.outcome == Done)
}

// checkWrites looks for each acknowledged record where it was said to be.
func (j *judge) checkWrites() {
	for _, write := range j.writes {
		log := j.logs[write.Partition]
		if log == nil || log.Lossy || !write.Durable {
			continue
		}
		for _, at := range write.acknowledged {
			switch found, present := log.at[at]; {
			case write.Producer != "" && at != write.acknowledged[0]:
				j.report(StoredOnce, write.Partition, "%s was acknowledged at offsets %d and %d", write.Name, write.acknowledged[0], at)
			case present && found != write.Name:
				j.report(NothingLost, write.Partition, "%s was acknowledged at offset %d, which holds %s", write.Name, at, found)
			case !present && (at >= log.End || !log.mayBeCleaned(write, at)):
				j.report(NothingLost, write.Partition, "%s was acknowledged at offset %d, which holds nothing in [%d,%d)", write.Name, at, log.Start, log.End)
			}
		}
	}
}
