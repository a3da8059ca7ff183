package checker

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var in, out = Partition{"in", 0}, Partition{"out", 0}

// run is a small history that keeps every promise, for a test to spoil.
type run struct {
	*History
	*Ending
	committed, aborted *Transaction
}

func newRun() *run {
	r := &run{
		History:   &History{Topics: map[string]Topic{}, Pipelines: []Pipeline{{"g", "in", "out"}}},
		Ending:    &Ending{Partitions: map[Partition]*Remains{in: {Serves: true}, out: {Serves: true}}},
		committed: &Transaction{Name: "t1"}, aborted: &Transaction{Name: "t2"},
	}
	for _, name := range []Name{"a", "b", "c"} {
		r.store(&Write{Name: name, Partition: in, Key: "k", Producer: "p"})
	}
	r.store(&Write{Name: "A", Partition: out, Transaction: r.committed, Source: "a"})
	r.store(&Write{Name: "B", Partition: out, Transaction: r.committed, Source: "b"})
	r.commit(2, r.committed)
	r.End(r.committed, Done)
	r.End(r.aborted, Undone)
	r.store(&Write{Name: "C", Partition: out, Transaction: r.aborted, Source: "c"})
	r.commit(3, r.aborted)
	r.Offsets = map[string]map[Partition]Offset{"g": {in: 2}}
	return r
}

func (r *run) store(write *Write) {
	write.Durable = true
	r.Send(write)
	r.Acknowledge(write, r.Partitions[write.Partition].End)
	r.add(write.Partition, write.Name, write.Transaction != r.aborted)
}

func (r *run) add(partition Partition, name Name, committed bool) {
	log := r.Partitions[partition]
	record := Record{log.End, name}
	if log.Uncommitted = append(log.Uncommitted, record); committed {
		log.Committed = append(log.Committed, record)
	}
	log.End++
	log.Stable++
}

func (r *run) remove(partition Partition, name Name) {
	log, named := r.Partitions[partition], func(record Record) bool { return record.Name == name }
	log.Uncommitted, log.Committed = slices.DeleteFunc(log.Uncommitted, named), slices.DeleteFunc(log.Committed, named)
}

func (r *run) commit(offset Offset, transaction *Transaction) {
	commit := &Commit{Group: "g", Partition: in, Offset: offset, Transaction: transaction}
	r.SendCommit(commit)
	r.AcknowledgeCommit(commit)
}

func TestEachBrokenPromiseIsFound(t *testing.T) {
	const kept Promise = ""
	for _, test := range []struct {
		name   string
		broken Promise
		spoil  func(*run)
	}{
		{"nothing wrong", kept, func(*run) {}},
		{"an acknowledged record is gone", NothingLost, func(r *run) { r.remove(in, "c") }},
		{"the start has moved unasked", NothingLost, func(r *run) { r.Partitions[in].Start = 1 }},
		{"the start has moved as asked", kept, func(r *run) { r.Delete(in, 1); r.Partitions[in].Start = 1; r.remove(in, "a") }},
		{"compaction took a replaced record", kept, func(r *run) { r.Topics["in"] = Topic{Compacted: true}; r.remove(in, "a") }},
		{"compaction took a key's last record", NothingLost, func(r *run) { r.Topics["in"] = Topic{Compacted: true}; r.remove(in, "c") }},
		{"a deleted key is back", NothingLost, func(r *run) {
			r.Topics["in"] = Topic{Compacted: true}
			r.store(&Write{Name: "d", Partition: in, Key: "k", Producer: "p", Tombstone: true})
			r.remove(in, "d")
		}},
		{"a stranger's record", NothingInvented, func(r *run) { r.add(in, "x", true) }},
		{"a retry is stored", StoredOnce, func(r *run) { r.add(in, "c", true) }},
		{"a batch overtakes", StoredInOrder, func(r *run) {
			r.Send(&Write{Name: "d", Partition: in, Producer: "p"})
			r.store(&Write{Name: "e", Partition: in, Producer: "p"})
			r.add(in, "d", true)
		}},
		{"replicas differ", LogsAgree, func(r *run) {
			r.Partitions[in].Copies = map[int32]Copy{1: {0, 3, r.Partitions[in].Uncommitted}, 2: {0, 3, []Record{{0, "a"}, {1, "c"}, {2, "b"}}}}
		}},
		{"a replica has a hole", LogsAgree, func(r *run) { r.Partitions[in].Copies = map[int32]Copy{1: {0, 3, []Record{{0, "a"}, {2, "c"}}}} }},
		{"a replica lacks what it reported as damaged", kept, func(r *run) {
			r.GiveUp(in, 1, 2)
			r.Partitions[in].Copies = map[int32]Copy{1: {0, 3, []Record{{0, "a"}, {2, "c"}}}}
		}},
		{"an acknowledged record was given up", NothingLost, func(r *run) { r.GiveUp(in, 2, 3); r.remove(in, "c") }},
		{"a read is taken back", ReadsStand, func(r *run) { r.Read(Reading{in, ReadUncommitted, 0, 1, []Record{{0, "b"}}}) }},
		{"a read went past the end", ReadsStand, func(r *run) { r.Read(Reading{in, ReadUncommitted, 3, 4, nil}) }},
		{"a read skipped a record", ReadsStand, func(r *run) { r.Read(Reading{in, ReadCommitted, 0, 2, []Record{{1, "b"}}}) }},
		{"an aborted record was read", Atomic, func(r *run) { r.Read(Reading{out, ReadCommitted, 2, 3, []Record{{2, "C"}}}) }},
		{"a committed record is hidden", Atomic, func(r *run) { r.Partitions[out].Committed = nil }},
		{"half of a transaction in doubt shows", Atomic, func(r *run) {
			r.End(r.committed, InDoubt)
			r.Partitions[out].Committed = r.Partitions[out].Committed[:1]
		}},
		{"an aborted commit stands", NoCommitLost, func(r *run) { r.Offsets["g"][in] = 3 }},
		{"a commit is taken back", NoCommitLost, func(r *run) { r.commit(1, nil) }},
		{"a record is handled twice", ExactlyOnce, func(r *run) { r.store(&Write{Name: "B2", Partition: out, Source: "b"}) }},
		{"a partition is offline", ServesAgain, func(r *run) { r.Partitions[in].Serves = false }},
		{"a transaction hangs", ServesAgain, func(r *run) { r.Partitions[out].Stable = 0 }},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRun()
			test.spoil(r)
			var broken []Promise
			for _, violation := range r.Check(r.Ending) {
				broken = append(broken, violation.Promise)
			}
			if test.broken == kept {
				require.Empty(t, broken)
			} else {
				require.Contains(t, broken, test.broken)
			}
		})
	}
}
